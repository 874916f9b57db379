//! Buffers: who uses each part, where its valid copies are, and how the program reaches them.

pub(crate) mod access;
pub(crate) mod buffer;
pub(crate) mod coherence;
pub(crate) mod guard;
pub(crate) mod host;
pub(crate) mod lease;
pub(crate) mod reduction;
pub(crate) mod region;
mod region_map;
pub(crate) mod run_ahead;
mod runs;
pub(crate) mod scope;
pub(crate) mod storage;
pub(crate) mod tile_view;
pub(crate) mod tracker;
pub(crate) mod view;
