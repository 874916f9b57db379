//! Shows what a scheduler did, and what it is waiting for.

pub(crate) mod counters;
mod dot;
pub(crate) mod log;
pub(crate) mod statistics;
mod timeline;

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use crate::placement::model::Choice;
use crate::worker_id::WorkerId;
use counters::Counters;
use log::{Entry, History, Interval, Log};

/// What a scheduler has done so far. It holds the first million tasks, and as many transfers.
pub struct Trace {
    history: History,
    elapsed: Duration,
    /// Every worker, whether or not it ran anything.
    workers: Vec<WorkerId>,
    counters: Counters,
    choices: Vec<(String, Choice)>,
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
    obstacle: Option<Obstacle>,
}

/// What keeps a task whose turn has come from starting.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Obstacle {
    Limit,
    Commuting,
    Pause,
}

impl Log {
    /// A copy of what has happened so far.
    pub fn trace(&self, workers: Vec<WorkerId>, counters: Counters, choices: Vec<(String, Choice)>) -> Trace {
        Trace { history: self.read(History::clone), elapsed: self.now(), workers, counters, choices }
    }

    /// The unfinished tasks, in the order of submission, each with what it waits for.
    pub fn unfinished(&self) -> Vec<Unfinished> {
        self.read(|history| {
            let open = |number: &u64| history.entries.get(number).filter(|entry| entry.end.is_none());
            let mut tasks = BTreeMap::<u64, Unfinished>::new();
            for (&number, entry) in history.entries.iter().filter(|(_, entry)| entry.end.is_none()) {
                let name = entry.name.to_string();
                if let Some(parent) = entry.parent.and_then(|parent| tasks.get_mut(&parent)) {
                    parent.waits_for.push((number, name.clone()));
                }
                let named = |other: &u64| Some((*other, open(other)?.name.to_string()));
                let waits_for = entry.waits_for.iter().filter_map(named).collect();
                let worker = entry.spans.first().map(|span| span.0);
                tasks
                    .insert(number, Unfinished { number, name, waits_for, worker, obstacle: entry.obstacle });
            }
            tasks.into_values().collect()
        })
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
            (None, true) => f.write_str(match self.obstacle {
                Some(Obstacle::Limit) => " waits for a limit",
                Some(Obstacle::Commuting) => " waits for a task that it commutes with",
                Some(Obstacle::Pause) => " waits for its next attempt",
                None => " waits for no task",
            }),
            (None, false) => write!(f, " waits for {others}"),
        }
    }
}
