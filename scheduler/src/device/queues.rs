//! The commands that are under way on a device's queues.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use smallvec::SmallVec;

use super::cache::BlockId;
use super::contract::Worker;
use super::message::WriteBackWaiter;
use crate::data::dma::{Fault, Progress, Report, Tag};
use crate::data::region::Region;
use crate::data::storage::MemoryInUse;
use crate::error::{Result, contain};
use crate::events::Span;
use crate::placement::timer::Ended;

/// Calls a worker. One that panics is in no known state, so it counts as lost.
pub(super) fn guarded<R>(call: impl FnOnce() -> Result<R, Fault>) -> Result<R, Fault> {
    contain(call).unwrap_or_else(|panic| Err(Fault::Lost(format!("its worker panicked: {panic}"))))
}

/// A command of a task in flight.
#[derive(Clone, Copy)]
pub(super) struct Command {
    /// The number of the task.
    pub task: u64,
    /// How many tasks, from that one on, share the command.
    pub tasks: usize,
    /// The command is a load, a copy or a clear, which later tasks may rely on.
    pub fills: bool,
    /// The bytes that it loads.
    pub bytes: usize,
}

impl Command {
    pub fn launch(task: u64) -> Self {
        Self { task, tasks: 1, fills: false, bytes: 0 }
    }

    pub fn fill(task: u64, bytes: usize) -> Self {
        Self { task, tasks: 1, fills: true, bytes }
    }
}

pub(super) struct Store {
    pub block: BlockId,
    pub piece: Region,
    pub _in_use: MemoryInUse,
    pub waiters: Vec<Arc<WriteBackWaiter>>,
}

struct Queued<T> {
    tag: Tag,
    command: T,
    at: Instant,
    _span: Span,
}

/// What testing a queue's oldest command has shown.
pub(super) enum Tested<T> {
    Pending,
    Advanced,
    Ended(T, Ended, Result<Option<Box<Report>>, Fault>),
}

/// An in-order queue.
pub(super) struct CommandQueue<T> {
    commands: VecDeque<Queued<T>>,
    ended: u64,
    last_end: Instant,
}

impl<T> CommandQueue<T> {
    pub fn new() -> Self {
        Self { commands: VecDeque::new(), ended: 0, last_end: Instant::now() }
    }

    /// Adds a command that was started `at` this time, and returns its number, from 1. The span lasts until it has ended.
    pub fn push(&mut self, tag: Tag, command: T, at: Instant, span: Span) -> u64 {
        self.commands.push_back(Queued { tag, command, at, _span: span });
        self.last()
    }

    fn last(&self) -> u64 {
        self.ended + self.commands.len() as u64
    }

    pub fn is_empty(&self) -> bool {
        self.commands.is_empty()
    }

    pub fn last_mut(&mut self) -> Option<&mut T> {
        self.commands.back_mut().map(|queued| &mut queued.command)
    }

    /// The tag of the command with this number, unless that has ended.
    pub fn unfinished(&self, number: u64) -> Option<Tag> {
        Some(self.commands.get(number.checked_sub(self.ended + 1)? as usize)?.tag)
    }

    /// Tests the oldest command, and takes it if it has ended.
    pub fn test(&mut self, worker: &mut dyn Worker) -> Tested<T> {
        let Some(&Queued { tag, .. }) = self.commands.front() else { return Tested::Pending };
        let (times, outcome) = match guarded(|| worker.test(tag)) {
            Ok(Progress::Pending) => return Tested::Pending,
            Ok(Progress::Advanced) => return Tested::Advanced,
            Ok(Progress::Done(times)) => (times, Ok(None)),
            Ok(Progress::Reported(report)) => {
                let (starts, ends) =
                    (report.times.iter().map(|it| it.start), report.times.iter().map(|it| it.end));
                (starts.min().zip(ends.max()).map(|(start, end)| start..end), Ok(Some(report)))
            }
            Err(fault) => (None, Err(fault)),
        };
        self.ended += 1;
        let Some(Queued { command, at, .. }) = self.commands.pop_front() else { return Tested::Pending };
        let is_by_device = times.is_some();
        let ran = times.unwrap_or_else(|| at.max(self.last_end)..Instant::now());
        self.last_end = ran.end;
        let has_failed = !outcome.as_ref().is_ok_and(|report| report.iter().all(|it| it.panics.is_empty()));
        Tested::Ended(command, Ended { has_failed, ran, is_by_device }, outcome)
    }
}

/// A compute queue, and the number of a command on it.
pub(super) type Position = (usize, u64);

/// The commands that all of a task's, and of its predecessors', end no later than.
pub(super) type Frontier = SmallVec<[Position; 2]>;

/// A device's queues for launches, copies and clears.
pub(super) struct ComputeQueues {
    pub queues: Vec<CommandQueue<Command>>,
    /// For each, whether its last task is one that gains from running beside others.
    ends_narrow: Vec<bool>,
}

impl ComputeQueues {
    pub fn new(count: usize) -> Self {
        Self { queues: (0..count).map(|_| CommandQueue::new()).collect(), ends_narrow: vec![false; count] }
    }

    pub fn busy(&self) -> usize {
        self.queues.iter().filter(|queue| !queue.is_empty()).count()
    }

    /// The number of a queue's commands, or 0 unless its last task is narrow.
    pub fn narrow_depth(&self, queue: usize) -> usize {
        if self.ends_narrow[queue] { self.queues[queue].commands.len() } else { 0 }
    }

    /// The queue for a task that is to run after these commands. A chain stays on its queue, and a narrow task gets one of
    /// its own. The others gather on one, where they need no events and share their temporaries.
    pub fn choose(&mut self, after: &[Position], is_narrow: bool) -> usize {
        let is_last = |&&(queue, number): &&Position| {
            !self.queues[queue].is_empty() && self.queues[queue].last() == number
        };
        let chain = after.iter().find(is_last).map(|&(queue, _)| queue);
        let is_free =
            |&queue: &usize| self.queues[queue].is_empty() || !is_narrow && !self.ends_narrow[queue];
        let shortest = || (0..self.queues.len()).min_by_key(|&queue| self.queues[queue].commands.len());
        let chosen = chain.filter(|&queue| is_narrow || self.ends_narrow[queue]);
        let chosen = chosen.or_else(|| (0..self.queues.len()).find(is_free)).or_else(shortest).unwrap_or(0);
        self.ends_narrow[chosen] = is_narrow && self.queues.len() > 1;
        chosen
    }

    /// The tags of the latest of these commands on each queue but `own`, where those have not ended.
    pub fn unfinished(&self, own: usize, positions: impl Iterator<Item = Position>) -> SmallVec<[Tag; 4]> {
        let mut others: SmallVec<[Position; 4]> = positions.filter(|position| position.0 != own).collect();
        others.sort_unstable_by(|a, b| b.cmp(a));
        others.dedup_by_key(|position| position.0);
        others.into_iter().filter_map(|(queue, number)| self.queues[queue].unfinished(number)).collect()
    }
}
