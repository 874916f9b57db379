//! The OpenCL worker of Cerium.
//!
//! Programs use it through the `cerium` library, which re-exports it.

pub mod opencl;
