//! OpenCL devices as workers.

mod build_log;
mod clock;
mod command;
mod discovery;
mod hazards;
mod identity;
#[cfg(not(feature = "disk-cache"))]
mod no_disk_cache;
mod platform;

// These call the driver or the system with raw handles and pointers.
#[allow(unsafe_code)]
mod compiler;
#[allow(unsafe_code)]
mod context;
#[allow(unsafe_code)]
mod driver;
#[allow(unsafe_code)]
mod kernel;
#[allow(unsafe_code)]
mod operation;
#[allow(unsafe_code)]
mod pinned;
#[allow(unsafe_code)]
#[cfg_attr(not(unix), path = "no_signals.rs")]
mod signals;
#[allow(unsafe_code)]
mod words;

// These pass on the scheduler's promise that a command's memory lives until the command is reported.
#[allow(unsafe_code)]
mod feeder;
#[allow(unsafe_code)]
mod queue;
#[allow(unsafe_code)]
mod queues;
#[allow(unsafe_code)]
mod sequence;
#[allow(unsafe_code)]
mod staging;
#[allow(unsafe_code)]
mod underway;
#[allow(unsafe_code)]
mod worker;

use cerium_kernel::worker::OPENCL as KIND;
#[cfg(feature = "disk-cache")]
use cerium_scheduler::device::DiskCache;
pub use discovery::{Survey, survey};
#[cfg(not(feature = "disk-cache"))]
use no_disk_cache::DiskCache;
pub use platform::{Devices, Platform};
