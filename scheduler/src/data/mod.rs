//! The state behind buffers: who uses each part, and where its valid copies are. It knows no task and no thread.

pub(crate) mod access;
pub(crate) mod brick;
pub(crate) mod coherence;
#[expect(unsafe_code, reason = "it declares the unsafe traits")]
pub(crate) mod dma;
pub(crate) mod host;
#[expect(unsafe_code, reason = "its blocks are addresses")]
pub(crate) mod host_dma;
pub(crate) mod region;
mod region_map;
mod runs;
#[expect(unsafe_code, reason = "a spin lock, memory that is borrowed, and typed views of it")]
pub(crate) mod storage;
pub(crate) mod tracker;
pub(crate) mod usage;
pub(crate) mod view;
