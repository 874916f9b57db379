//! Fourier transforms and filters of any size, on the CPU and on OpenCL devices.
//!
//! Make a [`Transform`] or a [`Filter`] once for a shape of frame, and spawn the calls that its methods return.
//! Each call is one task, so it is placed, ordered, recorded and cancelled as any other is.
//!
//! Frames are stored row by row, with no padding, and a one-dimensional signal is a frame of height 1.
//! A buffer may hold any number of frames, one after another, and each is treated on its own.

mod calls;
mod cpu;
mod device;
mod frame;
mod mask;
mod plan;
mod roots;
pub mod staged;
mod tasks;

pub use calls::{Filter, Real, Transform};
pub use mask::{Mask, default_radius};
pub use num_complex::{Complex, Complex32, Complex64};
