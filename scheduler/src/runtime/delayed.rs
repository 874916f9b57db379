//! Tasks whose turn has come, but that pause between two attempts or are queued for a limit.
//!
//! The monitor ends the pauses. It also dispatches the tasks that are cancelled meanwhile, which it has to look for,
//! since a cancellation only sets a flag and a deadline only passes.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use cerium_pool::{Alarm, Urgency};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::Runtime;
use crate::graph::limit::Limit;
use crate::graph::node::ready::Ready;
use crate::graph::wait_graph::between_searches;

/// However often a pause has doubled, it is no longer than this.
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);
/// The least time between two sweeps for cancelled tasks, since each looks at them all. It is a few time slices.
const SWEEP_INTERVAL: Duration = Duration::from_millis(10);
/// However long the queues are, sweeps take one part in so many of the time at most.
const SWEEP_SHARE: u32 = 20;

#[derive(Default)]
pub(super) struct Delayed {
    /// By when they go on.
    paused: Mutex<BTreeMap<Instant, Vec<Ready>>>,
    /// The program's limits that may have a queue, by rank.
    limits: Mutex<FxHashMap<u64, Limit>>,
}

impl Delayed {
    pub fn pause(&self, job: Ready, pause: Duration, alarm: &Alarm) {
        self.paused.lock().entry(Instant::now() + pause.min(LONGEST_PAUSE)).or_default().push(job);
        alarm.ring();
    }

    /// After a task has been queued for the limit.
    pub fn watch(&self, limit: Limit, has_deadline: bool, alarm: &Alarm) {
        self.limits.lock().insert(limit.rank(), limit);
        alarm.raise(if has_deadline { Urgency::Urgent } else { Urgency::Routine });
    }

    /// Takes out the tasks that have been cancelled. Returns the earliest deadline of the others.
    fn sweep(&self, cancelled: &mut Vec<Ready>) -> Option<Instant> {
        let mut earliest = None;
        let mut is_cancelled = |job: &Ready| {
            let is_cancelled = job.node().is_cancelled();
            if !is_cancelled {
                earliest = earliest.into_iter().chain(job.node().deadline()).min();
            }
            is_cancelled
        };
        self.paused.lock().retain(|_, jobs| {
            cancelled.extend(jobs.extract_if(.., |job| is_cancelled(job)));
            !jobs.is_empty()
        });
        let limits = std::mem::take(&mut *self.limits.lock());
        for (rank, limit) in limits {
            if between_searches(|| limit.withdraw(&mut is_cancelled, cancelled)) {
                self.limits.lock().insert(rank, limit);
            }
        }
        earliest
    }
}

/// What the monitor remembers of delayed tasks.
pub(super) struct DelayWatch {
    earliest_sweep: Instant,
}

impl DelayWatch {
    pub fn new() -> Self {
        Self { earliest_sweep: Instant::now() }
    }

    /// Dispatches the tasks whose delay is over. If any are left, tells how soon to look again at the latest.
    pub fn look(&mut self, runtime: &Runtime) -> Option<Duration> {
        let (Delayed { paused, limits }, now) = (&runtime.delayed, Instant::now());
        let mut due = Vec::new();
        while let Some(jobs) = paused.lock().first_entry().filter(|it| *it.key() <= now).map(|it| it.remove())
        {
            due.extend(jobs);
        }
        let mut next_sweep = Some(self.earliest_sweep);
        if now >= self.earliest_sweep {
            let deadline = runtime.delayed.sweep(&mut due);
            self.earliest_sweep = now + SWEEP_INTERVAL.max(now.elapsed() * SWEEP_SHARE);
            next_sweep = deadline.map(|deadline| deadline.max(self.earliest_sweep));
        }
        for job in due {
            runtime.dispatch(job);
        }
        let pause_ends = paused.lock().first_key_value().map(|(until, _)| *until);
        if pause_ends.is_none() && limits.lock().is_empty() {
            return None;
        }
        let next = pause_ends.into_iter().chain(next_sweep).min();
        Some(next.map_or(Duration::MAX, |next| next.saturating_duration_since(now)))
    }
}
