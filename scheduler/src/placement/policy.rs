//! The rule that picks a place, and the two that are built in.

use std::fmt;
use std::time::Duration;

use crate::task::shapes::Shapes;
use crate::worker_id::{On, WorkerId};

/// Picks where a task runs, when its turn has come and more than one place can run it.
///
/// It is called on any of the scheduler's threads, with no lock held, and perhaps more than once for one task.
/// It should be quick, and must not wait for tasks.
pub trait Policy: Send + Sync + 'static {
    /// Returns an index into `places`. There are at least two, and the CPU workers come first if they are among them.
    /// After a panic, or an index out of bounds, the task goes to the first.
    fn place(&self, task: &Shapes<'_>, places: &[Estimate]) -> usize;

    /// Whether the scheduler may leave small work on the CPU without asking: tasks that take less than their launch,
    /// and all tasks until they have cost as much as opening the devices or while their kernels are built. It may then also
    /// ask about a whole recorded graph as one task, called `graph`, and share a split task among idle places.
    /// It is asked once, at the start.
    fn skips_small_work(&self) -> bool {
        false
    }
}

/// What running one task in one place is expected to take. The CPU workers together are one place.
#[derive(Clone, Copy)]
pub struct Estimate {
    pub(super) device: Option<WorkerId>,
    pub(super) workers: usize,
    pub(super) queued: usize,
    /// These five are in seconds.
    pub(super) wait: f64,
    pub(super) transfer: f64,
    pub(super) overlap: f64,
    pub(super) build: f64,
    pub(super) run: Option<f64>,
    pub(super) is_due: bool,
    /// Other tasks wait for this one.
    pub(super) is_awaited: bool,
}

fn duration(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)
}

impl Estimate {
    /// [`On::Cpu`], or a device's [`On::Worker`].
    pub fn place(&self) -> On {
        self.device.map_or(On::Cpu, On::Worker)
    }

    /// The number of workers there: 1 for a device.
    pub fn workers(&self) -> usize {
        self.workers
    }

    /// The tasks that have been placed there and have not finished.
    pub fn queued(&self) -> usize {
        self.queued
    }

    /// How long those would keep it waiting.
    pub fn wait(&self) -> Duration {
        duration(self.wait)
    }

    /// The time to bring its data there and its results back, less what later tasks are expected to gain by that.
    pub fn transfer(&self) -> Duration {
        duration(self.transfer)
    }

    /// The time to build its kernel, less what has been spent on this task elsewhere.
    pub fn build(&self) -> Duration {
        duration(self.build)
    }

    /// The time that it would run, if that has been measured or hinted at.
    pub fn run(&self) -> Option<Duration> {
        self.run.map(duration)
    }

    /// The sum of the four times.
    pub fn finish(&self) -> Duration {
        duration(self.end())
    }

    /// Whether the time there should be measured now: it is unknown or old, and finding out costs little.
    pub fn is_due(&self) -> bool {
        self.is_due
    }

    /// The task's time in a place that is idle and has built it.
    pub(super) fn cost(&self) -> Option<f64> {
        self.run.map(|run| self.transfer + run)
    }

    pub(super) fn end(&self) -> f64 {
        self.wait + self.transfer + self.build + self.run.unwrap_or(0.0)
    }
}

impl fmt::Debug for Estimate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Estimate")
            .field("place", &self.place())
            .field("wait", &self.wait())
            .field("transfer", &self.transfer())
            .field("build", &self.build())
            .field("run", &self.run())
            .field("is_due", &self.is_due)
            .finish_non_exhaustive()
    }
}

/// A place is far slower if a task runs there this many times as long as elsewhere, or once for each of its workers.
/// Its run then counts this many times more.
const FAR_SLOWER: f64 = 4.0;

/// The default policy: the place where the task is expected to finish first. If other tasks wait for it, a place
/// that is far slower than another must be first by a margin.
#[derive(Clone, Copy, Debug, Default)]
pub struct EarliestFinish;

impl Policy for EarliestFinish {
    fn place(&self, _: &Shapes<'_>, places: &[Estimate]) -> usize {
        // However long a queue is, moving data that takes longer than its task only makes more work.
        let is_worth_moving = |place: &Estimate| {
            let moving = place.transfer - place.overlap;
            places.iter().all(|other| other.cost().is_none_or(|cost| moving <= cost + other.build))
        };
        // A slow run holds up the tasks that wait for it, which may be all that the quick place has left to do.
        let quickest =
            places.iter().filter_map(|it| Some(it.cost()? + it.build)).fold(f64::INFINITY, f64::min);
        let end = |place: &Estimate| match place.run {
            Some(run) if place.is_awaited && run > FAR_SLOWER.max(place.workers as f64) * quickest => {
                place.end() + FAR_SLOWER * run
            }
            _ => place.end(),
        };
        let indexed = || places.iter().enumerate();
        let earliest = || {
            let eligible = indexed().filter(|(_, place)| place.run.is_some() && is_worth_moving(place));
            eligible.min_by(|(_, a), (_, b)| end(a).total_cmp(&end(b)))
        };
        // With nothing measured: the CPU, or else the device that has the data, or else the shortest queue.
        let blindly = || indexed().min_by_key(|(_, it)| (it.device.is_some(), it.transfer > 0.0, it.queued));
        indexed()
            .find(|(_, place)| place.is_due)
            .or_else(earliest)
            .or_else(blindly)
            .map_or(0, |(index, _)| index)
    }

    fn skips_small_work(&self) -> bool {
        true
    }
}

/// A plain policy that ignores costs: a device that has nothing to do next, or else the CPU workers.
#[derive(Clone, Copy, Debug, Default)]
pub struct Eager;

impl Policy for Eager {
    fn place(&self, _: &Shapes<'_>, places: &[Estimate]) -> usize {
        // One task that runs, and one whose data is loaded meanwhile.
        const BUSY: usize = 2;
        let rank = |place: &Estimate| match place.place() {
            On::Cpu => BUSY,
            _ => place.queued(),
        };
        (0..places.len()).min_by_key(|&index| rank(&places[index])).unwrap_or(0)
    }
}
