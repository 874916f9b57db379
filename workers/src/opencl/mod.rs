//! OpenCL devices as workers, and the kernels that tasks run on them.
//!
//! The OpenCL library is loaded when a device is first wanted, so a program builds and runs without it.
//! `docs/kernels.md` gives the calling convention.

mod brevity;
mod clock;
mod context;
mod discovery;
mod driver;
mod feeder;
mod hazards;
mod helper;
mod identity;
mod kernel;
mod launcher;
mod operation;
mod pinned;
mod platform;
mod program;
mod programs;
mod queue;
#[cfg_attr(not(unix), path = "no_signals.rs")]
mod signals;
mod signature;
mod source;
mod staging;
mod step;
mod streaming;
mod work_group;
mod worker;

pub use discovery::{Limits, Survey, survey};
pub use helper::Helper;
pub use kernel::Kernel;
pub use launcher::{Enqueue, Launcher, Location, Memory};
pub use platform::{Devices, Platform};
pub use program::{Entry, Program};
pub use source::{Define, Source};

#[doc(inline)]
pub use crate::register_helper;

/// What [`register_helper!`] expands to. Not part of the public API.
#[doc(hidden)]
pub mod __private {
    pub use super::helper::Registered;
    pub use inventory;
}

/// The kind of these workers, and of their implementations.
const KIND: &str = "opencl";
