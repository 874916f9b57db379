//! Chooses and opens the devices that a scheduler uses.

use cerium_scheduler::device::{self, Class, Span, report};

use super::discovery::{FoundDevice, MACHINE};
use super::worker::Worker;
use super::{DiskCache, KIND, signals};

/// Which OpenCL devices to use. A device has the same number whichever are chosen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Devices {
    /// GPUs and accelerators. Drivers that run on the CPU would compete with the CPU workers.
    #[default]
    Gpus,
    /// None: OpenCL is never loaded.
    None,
    /// Every device, those that run on the CPU too.
    All,
    /// `opencl:0`: a GPU if there is one, or else whatever there is.
    Best,
    /// The device with this number in the [`survey`](super::survey).
    Index(usize),
}

impl Devices {
    fn include(self, found: &FoundDevice) -> bool {
        match self {
            Self::Gpus => found.info.class != Class::Cpu,
            Self::None => false,
            Self::All => true,
            Self::Best => found.info.id.index() == 0,
            Self::Index(index) => found.info.id.index() == index,
        }
    }
}

/// OpenCL as a source of workers.
#[derive(Clone, Debug)]
pub struct Platform {
    devices: Devices,
    disk_cache: Option<DiskCache>,
    allows_fp64: bool,
}

impl Platform {
    /// Offers these devices. Nothing is loaded until one is wanted.
    pub fn new(devices: Devices) -> Self {
        Self { devices, disk_cache: None, allows_fp64: true }
    }

    /// Keeps built kernels in this folder, for later runs.
    #[must_use]
    #[cfg(feature = "disk-cache")]
    pub fn cache_dir(mut self, path: impl Into<std::path::PathBuf>) -> Self {
        self.disk_cache = Some(DiskCache::new(path));
        self
    }

    /// Treats the devices as having no fp64, to test a program for the many integrated GPUs that have none.
    #[must_use]
    pub fn without_fp64(mut self) -> Self {
        self.allows_fp64 = false;
        self
    }

    /// Says why the choice matches none of the devices that there are.
    fn mismatch(&self) -> String {
        let found: Vec<_> =
            MACHINE.devices.iter().map(|d| format!("{} ({})", d.info.id, d.info.name)).collect();
        match self.devices {
            Devices::Index(index) => format!("there is no {KIND}:{index}, only {}", found.join(", ")),
            _ => format!(
                "no OpenCL GPU was found: install its driver, or use a device that runs on the CPU, with `Devices::Best` or `--on opencl`: {}",
                found.join(", ")
            ),
        }
    }
}

impl device::Platform for Platform {
    fn kind(&self) -> &'static str {
        KIND
    }

    fn open(&self) -> Result<Vec<Box<dyn device::Worker>>, String> {
        if self.devices == Devices::None {
            return Err("OpenCL is turned off for this scheduler".into());
        }
        let mut workers = Vec::<Box<dyn device::Worker>>::new();
        let mut problems = Vec::new();
        let chosen = || MACHINE.devices.iter().filter(|found| self.devices.include(found));
        for found in chosen() {
            let _span = Span::new(|| tracing::debug_span!("open_device", device = %found.info.id)).entered();
            let mut found = found.clone();
            if found.shares_host_memory {
                found.info.max_default_budget /= chosen().filter(|other| other.shares_host_memory).count();
            }
            if !self.allows_fp64 {
                found.limits.fp64 = false;
                found.info.features.retain(|&feature| feature != "fp64");
            }
            match signals::preserving(|| Worker::open(&found, self.disk_cache.clone())) {
                Ok(worker) => workers.push(Box::new(worker)),
                Err(fault) => {
                    report(|| tracing::warn!(%fault, "the device could not be opened"));
                    problems.push(format!(
                        "{} ({}) could not be opened: {fault}",
                        found.info.id, found.info.name
                    ));
                }
            }
        }
        if !workers.is_empty() {
            return Ok(workers);
        }
        if problems.is_empty() && !MACHINE.devices.is_empty() {
            problems.push(self.mismatch());
        }
        problems.extend_from_slice(&MACHINE.problems);
        Err(problems.join("; "))
    }
}
