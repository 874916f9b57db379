//! Chooses between the CPU workers and the devices: measurements go in, and a choice comes out.
//!
//! A call gets an [`Estimate`] for each place that can run it (`decision`), from what has been measured (`model`)
//! and from where its data is (`residence`). The [`Policy`] picks one. The call then carries a [`Booking`], which counts
//! it in that place's queue until it ends, and now and then has it timed. Nothing here knows a node or a thread.

pub(crate) mod booking;
pub(crate) mod builds;
mod curve;
pub(crate) mod decision;
mod exploration;
pub(crate) mod model;
pub(crate) mod opening;
pub(crate) mod policy;
mod residence;
mod retry;
#[cfg(feature = "disk-cache")]
mod saved;
pub(crate) mod sharing;
mod shortcut;
#[cfg(all(test, not(loom)))]
mod tests;
pub(crate) mod timer;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use crossbeam_utils::CachePadded;
use parking_lot::Mutex;

use crate::events::report;
use crate::task::shapes::Shapes;
use crate::worker_id::WorkerId;
use model::{CPU, Choice, Label, LinkModel, Models};
use opening::SpentBeforeOpening;
use policy::Policy;
use shortcut::CpuShortcut;

#[cfg(feature = "disk-cache")]
use crate::disk_cache::DiskCache;

/// The least that a launch occupies a device and its thread, in seconds. NVIDIA's driver takes 7 to 11 µs.
const LAUNCH: f64 = 10e-6;
/// A run is *short* if it is expected to take fewer seconds than this. The bookkeeping around a run, which costs about
/// as much as a launch, is then over a tenth of it, and so is left out where it can be.
pub(crate) const SHORT: f64 = 10.0 * LAUNCH;

/// What placement knows of an open device.
pub(crate) struct DeviceFacts {
    pub id: WorkerId,
    /// What its measurements are kept under.
    pub description: String,
    pub memory: usize,
    pub max_allocation: usize,
    /// The device addresses host memory.
    pub shares_host_memory: bool,
}

/// The CPU workers, or one device, with the tasks that are booked there.
pub(crate) struct Place {
    /// `None` for the CPU workers.
    device: Option<DeviceFacts>,
    label: Label,
    workers: usize,
    link: Arc<Mutex<LinkModel>>,
    /// The unfinished tasks.
    queued: AtomicU32,
    /// The workers that those want.
    wanted: AtomicU32,
    /// The nanoseconds that they are expected to take of those workers.
    backlog: AtomicU64,
    /// The workers that the tasks that have started want.
    running: AtomicU32,
    /// The bits of an `f32`: how many tasks the place has lately been running at once, if it is a device.
    concurrency: AtomicU32,
    background_builds: Arc<AtomicU32>,
}

impl Place {
    fn new(device: Option<DeviceFacts>, label: Label, workers: usize, link: Arc<Mutex<LinkModel>>) -> Self {
        Self {
            device,
            label,
            workers,
            link,
            queued: AtomicU32::new(0),
            wanted: AtomicU32::new(0),
            backlog: AtomicU64::new(0),
            running: AtomicU32::new(0),
            concurrency: AtomicU32::new((workers as f32).to_bits()),
            background_builds: Arc::default(),
        }
    }

    /// The seconds until a task that wants `width` workers gets them.
    fn wait(&self, width: u32) -> f64 {
        let workers = f64::from(f32::from_bits(self.concurrency.load(Relaxed)));
        let is_free = f64::from(self.wanted.load(Relaxed) + width) <= workers;
        if is_free { 0.0 } else { self.backlog.load(Relaxed) as f64 * 1e-9 / workers }
    }
}

/// What one scheduler has measured, and has booked.
pub(crate) struct Placement {
    policy: Box<dyn Policy>,
    skips_small_work: bool,
    shortcut: CpuShortcut,
    #[cfg(feature = "disk-cache")]
    cache: Option<DiskCache>,
    /// Read from the cache when a task is first placed.
    models: OnceLock<Models>,
    cpu: CachePadded<Place>,
    devices: OnceLock<Vec<CachePadded<Place>>>,
    before_opening: SpentBeforeOpening,
}

impl Placement {
    pub fn new(policy: Box<dyn Policy>, cpu_workers: usize) -> Self {
        Self {
            skips_small_work: policy.skips_small_work(),
            policy,
            shortcut: CpuShortcut::new(),
            #[cfg(feature = "disk-cache")]
            cache: None,
            models: OnceLock::new(),
            cpu: Place::new(None, CPU, cpu_workers, Arc::default()).into(),
            devices: OnceLock::new(),
            before_opening: SpentBeforeOpening::default(),
        }
    }

    /// Keeps the models in a cache, for later processes.
    #[cfg(feature = "disk-cache")]
    pub fn with_cache(self, cache: Option<DiskCache>) -> Self {
        Self { cache, ..self }
    }

    fn models(&self) -> &Models {
        self.models.get_or_init(|| {
            #[cfg(feature = "disk-cache")]
            if let Some(saved) = self.cache.as_ref().and_then(|cache| saved::load(cache, self.cpu.workers)) {
                return saved;
            }
            Models::default()
        })
    }

    /// Once, when the devices have been opened, which `took` this long. They are known by their index from then on.
    pub fn add_devices(&self, devices: Vec<DeviceFacts>, took: Duration) {
        if !devices.is_empty() {
            *self.models().opening.lock() = Some(took.as_secs_f64());
        }
        let place = |device: DeviceFacts| {
            let (label, link) = self.models().device(&device.description);
            Place::new(Some(device), label, 1, link).into()
        };
        self.devices.get_or_init(|| devices.into_iter().map(place).collect());
    }

    /// The device at this index, or else the CPU workers.
    fn place(&self, device: Option<usize>) -> &Place {
        device.map_or(&self.cpu, |device| {
            &self.devices.get().expect("devices are added before they are used")[device]
        })
    }

    /// Whether the policy lets the scheduler place a graph as one, and share a task among places.
    pub fn may_regroup(&self) -> bool {
        self.skips_small_work
    }

    /// Whether a call that may run on the CPU can go there with no estimate and no booking.
    #[inline]
    pub fn is_plainly_for_cpu(&self, shapes: &Shapes<'_>) -> bool {
        self.shortcut.covers(shapes)
    }

    /// For each task's name, and each place that it was sent to, the latest estimates that sent it there.
    pub fn choices(&self) -> Vec<(String, Choice)> {
        self.models.get().map(Models::choices).unwrap_or_default()
    }

    /// Logs the choices and saves the models. No task is left.
    pub fn end(&self) {
        report(|| {
            if tracing::enabled!(tracing::Level::DEBUG) {
                for (task, Choice { size, estimates, chosen }) in self.choices() {
                    let estimates = &estimates[..];
                    tracing::debug!(task, size, place = ?estimates[chosen].place(), ?estimates, "placed");
                }
            }
        });
        #[cfg(feature = "disk-cache")]
        if let (Some(cache), Some(models)) = (&self.cache, self.models.get()) {
            saved::save(cache, self.cpu.workers, models);
        }
    }
}
