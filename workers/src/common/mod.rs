//! The worker that every kind of device shares: its queues, staging, failure words and sequences. A [`Backend`] makes
//! the driver's calls for it.

mod choice;
mod clock;
mod command;
mod hazards;
#[cfg(not(feature = "disk-cache"))]
mod no_disk_cache;
pub(crate) mod program_cache;

// These pass on the scheduler's promise that a command's memory lives until the command is reported.
#[allow(unsafe_code)]
mod backend;
#[allow(unsafe_code)]
mod context;
#[allow(unsafe_code)]
mod feeder;
#[allow(unsafe_code)]
mod operation;
#[allow(unsafe_code)]
mod queue;
#[allow(unsafe_code)]
mod queues;
#[allow(unsafe_code)]
mod sequence;
#[allow(unsafe_code)]
mod staging;
#[allow(unsafe_code)]
mod transfer;
#[allow(unsafe_code)]
mod underway;
#[allow(unsafe_code)]
mod words;
#[allow(unsafe_code)]
mod worker;

pub(crate) use backend::*;
#[cfg(feature = "disk-cache")]
pub(crate) use cerium_scheduler::device::DiskCache;
pub(crate) use choice::hardware_id;
pub use choice::{Devices, Survey};
pub(crate) use context::Context;
#[cfg(not(feature = "disk-cache"))]
pub(crate) use no_disk_cache::DiskCache;
pub(crate) use transfer::{Direction, Rows, Transfer};
pub(crate) use worker::Worker;
