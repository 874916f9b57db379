//! How much of a job one task may hold, for the built-in tasks that cut themselves to fit a device.

use crate::api::device::{Class, DeviceInfo};
use crate::api::{Call, Error, ErrorKind, On, Result, Scheduler};

/// The memory of the smallest device that a placement allows.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Budget {
    memory: usize,
    max_allocation: usize,
}

/// Room for a device to round each allocation up, in bytes: the alignment of a GPU's allocations.
const ROUNDING: usize = 256;

impl Budget {
    /// `None` unless `on` pins work to a device: other work that does not fit runs on the CPU.
    pub fn of(scheduler: &Scheduler, on: On) -> Option<Self> {
        let allows = |device: &&DeviceInfo| match on {
            On::Gpu => device.class != Class::Cpu,
            On::Worker(id) => device.id == id,
            _ => true,
        };
        match on {
            On::Worker(id) if matches!(id.kind(), "cpu" | "io") => None,
            On::Gpu | On::Device | On::Worker(_) => {
                let devices = || scheduler.devices().iter().filter(allows);
                let memory = devices().map(|device| device.memory).min()?;
                Some(Self { memory, max_allocation: devices().map(|device| device.max_allocation).min()? })
            }
            _ => None,
        }
    }

    /// Whether a task with allocations of these sizes in bytes fits.
    pub fn holds(self, allocations: &[usize]) -> bool {
        allocations.iter().all(|&bytes| bytes <= self.max_allocation)
            && allocations.iter().map(|bytes| bytes + ROUNDING).sum::<usize>() <= self.memory
    }

    /// What each of many pieces may take, so that one is loaded while another runs.
    pub fn for_pieces(self) -> Self {
        Self { memory: self.memory / 2, ..self }
    }

    /// The error for a job whose smallest piece does not fit.
    pub fn too_small(self, job: &str) -> Error {
        let message =
            format!("{} bytes of device memory are too few for {job}: raise the budget", self.memory);
        Error::new(ErrorKind::OutOfMemory, message)
    }
}

/// Checks a job that is about to be cut, since its pieces could each pass what it would not: an overlap, say.
pub(crate) fn check_whole(scheduler: &Scheduler, job: Call) -> Result<()> {
    scheduler.check(&job.on(On::Cpu))
}
