//! OpenCL devices as workers.

mod brevity;
mod build_log;
mod clock;
mod compiler;
mod context;
mod discovery;
mod driver;
mod feeder;
mod hazards;
mod identity;
mod kernel;
mod operation;
mod pinned;
mod platform;
mod queue;
#[cfg_attr(not(unix), path = "no_signals.rs")]
mod signals;
mod staging;
mod streaming;
mod worker;

use cerium_kernel::worker::OPENCL as KIND;
pub use discovery::{Survey, survey};
pub use platform::{Devices, Platform};
