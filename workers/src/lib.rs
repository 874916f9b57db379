//! The OpenCL worker of Cerium.
//!
//! Programs use it through the `cerium` library, which re-exports it.

#![warn(missing_debug_implementations, clippy::print_stdout, clippy::print_stderr)]
#![deny(unsafe_code)]

mod host_memory;
pub mod opencl;
