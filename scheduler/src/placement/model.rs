//! What has been measured: of each task in each place, and of the link to each device.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use parking_lot::{Mutex, RwLock};
use smallvec::SmallVec;

use super::Estimate;
use super::curve::{Curve, Window};
use super::refusal::Backoff;
use crate::Shapes;
use crate::error::contain;

/// Numbers the CPU workers and every device that has been seen, in this process or an earlier one.
pub(super) type Label = usize;
pub(super) const CPU: Label = 0;

/// A program that makes up ever more names starts afresh after this many.
pub(super) const MOST_TASKS: usize = 2048;
/// Parameters beyond these share the last one's record.
const PARAMETERS: usize = 8;

/// What a GPU is taken to need until it has been measured.
const TRANSFER_LATENCY: f64 = 10e-6;
const PAGEABLE_RATE: f64 = 16e9;
const PINNED_RATE: f64 = 25e9;
const ROUND_TRIP: f64 = 20e-6;
pub(super) const BUILD: f64 = 0.1;

/// The way that a transfer goes.
#[derive(Clone, Copy)]
pub(crate) enum Direction {
    Up,
    Down,
}

/// What it takes to use one device.
#[derive(Clone, Default)]
pub(super) struct Link {
    /// By direction, and then pageable or pinned.
    pub transfers: [[Curve; 2]; 2],
    /// From placing a task on the idle device to its end, without its loads and its kernel.
    pub round_trip: Window,
    /// The first build of a task.
    pub builds: Window,
}

impl Link {
    pub fn transfer(&self, direction: Direction, is_pinned: bool, bytes: usize) -> f64 {
        let (curve, size) = (&self.transfers[direction as usize][usize::from(is_pinned)], bytes as f64);
        let guess = TRANSFER_LATENCY + size / if is_pinned { PINNED_RATE } else { PAGEABLE_RATE };
        match curve.read(size) {
            _ if bytes == 0 => 0.0,
            Some(reading) if reading.samples > 0 => reading.seconds,
            // Hoping too much is soon corrected by a measurement. Fearing too much never would be.
            Some(reading) => reading.seconds.clamp(TRANSFER_LATENCY, guess),
            None => guess,
        }
    }

    pub fn round_trip(&self) -> f64 {
        self.round_trip.median().unwrap_or(ROUND_TRIP)
    }

    pub fn build(&self) -> f64 {
        self.builds.median().unwrap_or(BUILD)
    }
}

/// When one class of sizes is to be timed in one place.
#[derive(Clone, Copy, Default)]
pub(super) struct Sampling {
    /// Timed tasks that have not ended.
    pub pending: u32,
    /// Seconds that have been run here since a task was last timed.
    pub untimed: f64,
    /// Seconds that have been spent elsewhere since a task last came here.
    pub neglect: f64,
    /// What is left of a series of trials.
    pub trials: u32,
    /// The shortest time seen, doubled for each series since. A bad spell is not believed for long.
    pub hope: Option<f64>,
    pub is_built: bool,
    /// From a refusal until the next task that succeeds there.
    pub backoff: Option<Backoff>,
}

/// One task in one place.
#[derive(Clone, Default)]
pub(super) struct Record {
    pub times: Curve,
    pub classes: BTreeMap<i16, Sampling>,
    /// Its first build in a process, and the latest for a further class of sizes.
    pub first_build: Option<f64>,
    pub next_build: Option<f64>,
    /// The program has been warned that the device refused it.
    pub has_warned: bool,
    /// The latest choice of this place: the size, the estimates, and its index among them.
    pub verdict: Option<(f64, SmallVec<[Estimate; 3]>, usize)>,
}

/// One task in every place.
#[derive(Default)]
pub(super) struct Records {
    pub by_label: Vec<Record>,
    /// Seconds that it has cost in this process, which is what justifies a build.
    pub spent: f64,
}

impl Records {
    pub fn at(&mut self, label: Label) -> &mut Record {
        if label >= self.by_label.len() {
            self.by_label.resize_with(label + 1, Record::default);
        }
        &mut self.by_label[label]
    }
}

#[derive(Default)]
pub(super) struct TaskModel {
    pub records: Mutex<Records>,
    /// For each buffer parameter, the bits of an `f32`: what a device gained, in seconds a byte, on the latest
    /// chain of tasks that began with it.
    gains: [AtomicU32; PARAMETERS],
}

impl TaskModel {
    pub fn chain_gain(&self, parameter: usize) -> f64 {
        f32::from_bits(self.gains[parameter.min(PARAMETERS - 1)].load(Relaxed)).into()
    }

    pub fn set_chain_gain(&self, parameter: usize, gain: f64) {
        self.gains[parameter.min(PARAMETERS - 1)].store((gain as f32).to_bits(), Relaxed);
    }
}

/// The hash of the call's [`variant`](crate::TaskBuilder::variant), or 0 if it has none.
#[inline]
pub(super) fn variant_of(shapes: &Shapes<'_>) -> u64 {
    shapes.task.0.variant.as_ref().and_then(|variant| contain(|| variant(shapes)).ok()).unwrap_or(0)
}

/// Stands between a name and its variant in the key of a model.
const VARIANT_MARK: char = '\0';

/// Why a task went where it did.
pub(crate) struct Verdict {
    /// Its qualified name.
    pub task: String,
    /// Its `work`, or else its bytes.
    pub size: f64,
    pub estimates: Vec<Estimate>,
    /// An index into those.
    pub chosen: usize,
}

#[derive(Default)]
pub(super) struct Models {
    /// By qualified name and variant.
    pub tasks: RwLock<HashMap<String, Arc<TaskModel>>>,
    /// The first has the label 1.
    pub devices: Mutex<Vec<(String, Arc<Mutex<Link>>)>>,
    /// The seconds that opening the devices took in an earlier process.
    pub opening: Option<f64>,
    pub is_changed: AtomicBool,
}

impl Models {
    pub fn task(&self, name: &str, variant: u64) -> Arc<TaskModel> {
        match variant {
            0 => self.by_key(name),
            _ => self.by_key(&format!("{name}{VARIANT_MARK}{variant:x}")),
        }
    }

    pub fn by_key(&self, key: &str) -> Arc<TaskModel> {
        if let Some(model) = self.tasks.read().get(key) {
            return model.clone();
        }
        let mut tasks = self.tasks.write();
        if tasks.len() >= MOST_TASKS {
            tasks.clear();
        }
        tasks.entry(key.into()).or_default().clone()
    }

    pub fn device(&self, description: String) -> (Label, Arc<Mutex<Link>>) {
        let mut devices = self.devices.lock();
        let at = devices.iter().position(|(known, _)| *known == description).unwrap_or_else(|| {
            devices.push((description, Arc::default()));
            devices.len() - 1
        });
        (at + 1, devices[at].1.clone())
    }

    pub fn note_change(&self) {
        if !self.is_changed.load(Relaxed) {
            self.is_changed.store(true, Relaxed);
        }
    }

    pub fn verdicts(&self) -> Vec<Verdict> {
        let mut verdicts = Vec::new();
        for (key, model) in self.tasks.read().iter() {
            let task = key.split_once(VARIANT_MARK).map_or(key.as_str(), |(name, _)| name);
            let records = model.records.lock();
            for (size, estimates, chosen) in records.by_label.iter().filter_map(|it| it.verdict.clone()) {
                verdicts.push(Verdict { task: task.into(), size, estimates: estimates.into_vec(), chosen });
            }
        }
        verdicts.sort_by(|a, b| a.task.cmp(&b.task));
        verdicts
    }
}
