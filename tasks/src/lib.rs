//! The built-in tasks of Cerium. Programs use them through the `cerium` library.

#![warn(missing_debug_implementations, clippy::print_stdout, clippy::print_stderr)]

mod budget;
pub mod dot;
pub mod fft;
pub mod formula;
pub mod morphology;

/// What users have, which is all that the built-in tasks use.
#[allow(unused_imports)]
mod api {
    pub use cerium_scheduler::*;
    pub use cerium_workers::*;
}

pub mod polynomial;
pub mod stream;
