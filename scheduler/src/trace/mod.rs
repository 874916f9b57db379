//! Shows what a scheduler did, and what it is waiting for.

mod dot;
pub(crate) mod log;
mod statistics;
pub(crate) mod subscriber;
mod timeline;

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use crate::device::Counters;
use crate::placement::Verdict;
use crate::{Error, Result, Scheduler, WorkerId};
use log::{Entry, History, Interval, Log};
pub use statistics::{Statistics, TaskRun, TaskStatistics};

/// What a scheduler has done so far. It holds the first million tasks, and as many transfers.
pub struct Trace {
    history: History,
    elapsed: Duration,
    /// Those that ran nothing too.
    workers: Vec<WorkerId>,
    counters: Counters,
    verdicts: Vec<Verdict>,
}

/// A task, or a host access, that has not finished.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Unfinished {
    /// Its number in the order of submission, as a trace has it.
    pub number: u64,
    /// The task's name.
    pub name: String,
    /// The numbers and names of the unfinished tasks that it waits for, its children included.
    pub waits_for: Vec<(u64, String)>,
    /// The worker that has begun it.
    pub worker: Option<WorkerId>,
}

impl Scheduler {
    fn log(&self) -> Result<&Log> {
        self.core
            .log
            .as_deref()
            .ok_or_else(|| Error::invalid("the scheduler is not traced: start it with `trace(true)`"))
    }

    /// A copy of what has happened so far.
    ///
    /// # Errors
    /// If the scheduler was not started with tracing on.
    pub fn trace(&self) -> Result<Trace> {
        let log = self.log()?;
        let devices =
            self.core.devices.opened().into_iter().flat_map(|opened| &opened.infos).map(|info| info.id);
        let workers = (0..self.threads()).map(|index| WorkerId::new("cpu", index)).chain(devices).collect();
        let (history, verdicts) = (log.read(History::clone), self.core.placement.verdicts());
        Ok(Trace { history, elapsed: log.now(), workers, counters: self.counters(), verdicts })
    }

    /// The unfinished tasks, in the order of submission, each with what it waits for.
    ///
    /// # Errors
    /// If the scheduler was not started with tracing on.
    pub fn unfinished(&self) -> Result<Vec<Unfinished>> {
        Ok(self.log()?.read(|history| {
            let open = BTreeMap::from_iter(history.entries.iter().filter(|(_, entry)| entry.end.is_none()));
            let describe = |(&&number, entry): (&&u64, &&Entry)| {
                let waits_for = entry
                    .waits_for
                    .iter()
                    .filter_map(|other| Some((*other, open.get(other)?.name.to_string())));
                let worker = entry.spans.first().map(|span| span.0);
                (
                    number,
                    Unfinished {
                        number,
                        name: entry.name.to_string(),
                        waits_for: waits_for.collect(),
                        worker,
                    },
                )
            };
            let mut tasks = BTreeMap::from_iter(open.iter().map(describe));
            for (&&number, child) in &open {
                let parent = child.parent.and_then(|parent| tasks.get_mut(&parent));
                parent.into_iter().for_each(|parent| parent.waits_for.push((number, child.name.to_string())));
            }
            tasks.into_values().collect()
        }))
    }
}

impl Entry {
    /// From the start of its first span to the end of its last.
    fn time(&self) -> Option<Interval> {
        let spans = || self.spans.iter().map(|span| &span.1);
        Some(spans().map(|span| span.start).min()?..spans().map(|span| span.end).max()?)
    }

    fn duration(&self) -> Duration {
        self.time().map_or(Duration::ZERO, |time| time.end - time.start)
    }
}

impl History {
    /// The finished entries, each after all that it waited for.
    fn in_order_of_finishing(&self) -> Vec<(u64, &Entry)> {
        let mut finished = Vec::from_iter(
            self.entries.iter().filter(|it| it.1.end.is_some()).map(|(number, entry)| (*number, entry)),
        );
        finished.sort_unstable_by_key(|(_, entry)| entry.end.map(|end| end.rank));
        finished
    }
}

impl fmt::Debug for Trace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Trace({} entries in {:?})", self.history.entries.len(), self.elapsed)
    }
}

impl fmt::Display for Unfinished {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "#{} {:?}", self.number, self.name)?;
        let others =
            Vec::from_iter(self.waits_for.iter().map(|(number, name)| format!("#{number} {name:?}")))
                .join(", ");
        match (self.worker, others.is_empty()) {
            (Some(worker), true) => write!(f, " is running on {worker}"),
            (Some(worker), false) => write!(f, " is running on {worker}, and waits for {others}"),
            (None, true) => write!(f, " waits for no task"),
            (None, false) => write!(f, " waits for {others}"),
        }
    }
}
