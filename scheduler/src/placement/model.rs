//! What has been measured: of each task in each place, and of the link to each device.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::{Mutex, RwLock};
use smallvec::SmallVec;

use super::curve::{Curve, Samples, class_of};
use super::exploration::{Exploration, TRIAL_RUNS};
use super::policy::Estimate;
use super::retry::RetryDelay;
use super::sharing::Sharing;
use crate::data::usage::{ChainGains, Direction};

/// Numbers the CPU workers and every device that has been seen, in this process or an earlier one.
pub(super) type Label = usize;
pub(super) const CPU: Label = 0;

/// A program that makes up ever more names starts afresh after this many, which take a few megabytes.
pub(super) const MOST_TASKS: usize = 2048;

/// What a GPU is taken to need until it has been measured: the figures of a card on PCIe 4, rounded in its favour.
const GUESSED_LATENCY: f64 = 10e-6;
const GUESSED_PAGEABLE_RATE: f64 = 16e9;
const GUESSED_PINNED_RATE: f64 = 25e9;
const GUESSED_ROUND_TRIP: f64 = 20e-6;
pub(super) const GUESSED_BUILD: f64 = 0.1;

/// What it takes to use one device.
#[derive(Clone, Default)]
pub(super) struct LinkModel {
    /// By direction, and then pageable or pinned.
    pub transfers: [[Curve; 2]; 2],
    /// From placing a task on the idle device to its end, without its loads and its kernel.
    pub round_trip: Samples,
    /// The first build of a task.
    pub builds: Samples,
}

impl LinkModel {
    pub fn transfer(&self, direction: Direction, is_pinned: bool, bytes: usize) -> f64 {
        let (curve, size) = (&self.transfers[direction as usize][usize::from(is_pinned)], bytes as f64);
        let guess =
            GUESSED_LATENCY + size / if is_pinned { GUESSED_PINNED_RATE } else { GUESSED_PAGEABLE_RATE };
        match curve.predict(size) {
            Some(prediction) if prediction.samples >= TRIAL_RUNS => prediction.seconds,
            // Hoping too much is soon corrected by a measurement. Fearing too much never would be, and a link's first
            // uses take ten times as long as the later ones.
            Some(prediction) if prediction.samples > 1 => prediction.fastest,
            Some(prediction) if prediction.samples > 0 => prediction.seconds.min(guess),
            Some(prediction) => prediction.seconds.clamp(GUESSED_LATENCY, guess),
            None => guess,
        }
    }

    pub fn round_trip(&self) -> f64 {
        let most = if self.round_trip.len() < TRIAL_RUNS { GUESSED_ROUND_TRIP } else { f64::INFINITY };
        self.round_trip.median().unwrap_or(most).min(most)
    }

    pub fn build(&self) -> f64 {
        self.builds.median().unwrap_or(GUESSED_BUILD)
    }
}

/// What is known of one class of sizes of a task in one place, apart from its time.
#[derive(Clone, Copy, Default)]
pub(super) struct SizeClass {
    /// Timed tasks that have not ended.
    pub pending: u32,
    /// Seconds that have been run here since a task was last timed.
    pub untimed: f64,
    pub exploration: Exploration,
    pub is_built: bool,
    /// Its kernel has been asked for by a task that did not wait for it.
    pub is_asked: bool,
    /// From a refusal until the next task that succeeds there.
    pub retry: Option<RetryDelay>,
}

/// One task in one place.
#[derive(Clone, Default)]
pub(super) struct PlaceModel {
    pub times: Curve,
    pub classes: BTreeMap<i16, SizeClass>,
    /// The seconds of the task's first build in a process.
    pub first_build: Option<f64>,
    /// The seconds of its latest build for a further class of sizes.
    pub next_build: Option<f64>,
    /// The program has been warned that the device refused the task.
    pub has_warned: bool,
    /// The latest choice of this place.
    pub choice: Option<Choice>,
}

impl PlaceModel {
    pub fn class(&mut self, size: f64) -> &mut SizeClass {
        self.classes.entry(class_of(size)).or_default()
    }
}

/// One task in every place.
#[derive(Default)]
pub(super) struct PlaceModels {
    pub by_label: Vec<PlaceModel>,
    /// Seconds that the task has cost in this process, which is what justifies a build.
    pub spent: f64,
    sharing: BTreeMap<i16, [Sharing; 2]>,
}

impl PlaceModels {
    pub fn sharing(&mut self, size: f64, has_cpu: bool) -> &mut Sharing {
        &mut self.sharing.entry(class_of(size)).or_default()[usize::from(has_cpu)]
    }

    pub fn at(&mut self, label: Label) -> &mut PlaceModel {
        if label >= self.by_label.len() {
            self.by_label.resize_with(label + 1, PlaceModel::default);
        }
        &mut self.by_label[label]
    }
}

#[derive(Default)]
pub(super) struct TaskModel {
    pub places: Mutex<PlaceModels>,
    pub gains: Arc<ChainGains>,
}

/// Stands between a name and its variant in the key of a model.
const VARIANT_MARK: char = '\0';

/// Why a task went where it did.
#[derive(Clone)]
pub(crate) struct Choice {
    /// The call's `work`, or else its bytes.
    pub size: f64,
    pub estimates: SmallVec<[Estimate; 3]>,
    /// An index into those.
    pub chosen: usize,
}

#[derive(Default)]
pub(super) struct Models {
    /// By qualified name and variant.
    pub tasks: RwLock<HashMap<String, Arc<TaskModel>>>,
    /// The first has the label 1.
    pub devices: Mutex<Vec<(String, Arc<Mutex<LinkModel>>)>>,
    /// The seconds that opening the devices last took.
    pub opening: Mutex<Option<f64>>,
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

    pub fn device(&self, description: &str) -> (Label, Arc<Mutex<LinkModel>>) {
        let mut devices = self.devices.lock();
        let at = devices.iter().position(|(known, _)| known == description).unwrap_or_else(|| {
            devices.push((description.to_owned(), Arc::default()));
            devices.len() - 1
        });
        (at + 1, devices[at].1.clone())
    }

    pub fn note_change(&self) {
        if !self.is_changed.load(Relaxed) {
            self.is_changed.store(true, Relaxed);
        }
    }

    /// Each with its task's qualified name, and in the order of those.
    pub fn choices(&self) -> Vec<(String, Choice)> {
        let mut choices = Vec::new();
        for (key, task) in self.tasks.read().iter() {
            let name = key.split_once(VARIANT_MARK).map_or(key.as_str(), |(name, _)| name);
            for model in &task.places.lock().by_label {
                choices.extend(model.choice.clone().map(|choice| (name.to_owned(), choice)));
            }
        }
        choices.sort_by(|a, b| a.0.cmp(&b.0));
        choices
    }
}
