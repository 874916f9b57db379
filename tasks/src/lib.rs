//! The built-in tasks of Cerium. Programs use them through the `cerium` library.

#![warn(missing_debug_implementations, clippy::print_stdout, clippy::print_stderr)]
#![deny(unsafe_code)]

#[cfg(feature = "algorithms")]
pub mod algorithms;
#[cfg(any(feature = "dot", feature = "morphology"))]
mod budget;
#[cfg(feature = "dot")]
pub mod dot;
#[cfg(feature = "fft")]
pub mod fft;
#[cfg(feature = "formula")]
pub mod formula;
#[cfg(feature = "morphology")]
pub mod morphology;
#[cfg(feature = "polynomial")]
pub mod polynomial;
#[cfg(feature = "stream")]
pub mod stream;

/// What users have, which is all that the built-in tasks use.
#[allow(unused_imports, reason = "each family of tasks uses its own part")]
mod api {
    pub use cerium_kernel::{Number, kernel, opencl};
    pub use cerium_macros::task;
    pub use cerium_scheduler::*;
}
