//! What programs use: thin types over the runtime, with their documentation.

pub(crate) mod argument;
#[cfg(any(feature = "faer", feature = "ndarray"))]
#[expect(unsafe_code, reason = "it passes memory to and from other crates' types")]
pub(crate) mod arrays;
pub(crate) mod brick_view;
#[expect(unsafe_code, reason = "it gives memory its type")]
pub(crate) mod buffer;
pub(crate) mod call;
pub(crate) mod closure;
pub(crate) mod graph;
pub(crate) mod guard;
pub(crate) mod handle;
pub(crate) mod lease;
mod map;
pub(crate) mod per_worker;
pub(crate) mod scheduler;
#[expect(unsafe_code, reason = "it lends borrowed memory to other threads")]
pub(crate) mod scope;
pub(crate) mod tile_view;
#[expect(unsafe_code, reason = "a tracked value is a cell")]
pub(crate) mod value;
pub(crate) mod view;
