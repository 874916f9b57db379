//! The commands that are under way on a device's three queues.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use super::cache::BlockId;
use super::contract::Worker;
use super::message::WriteBackWaiter;
use crate::data::dma::{Fault, Progress, Tag};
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
    /// The command is a load, a copy or a clear, which later tasks may rely on.
    pub fills: bool,
    /// The bytes that it loads.
    pub bytes: usize,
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

    /// Returns the command's number, from 1. The span lasts until it has ended.
    pub fn push(&mut self, tag: Tag, command: T, span: Span) -> u64 {
        self.commands.push_back(Queued { tag, command, at: Instant::now(), _span: span });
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

    /// Takes the oldest command, if it has ended.
    pub fn pop(&mut self, worker: &mut dyn Worker) -> Option<(T, Ended, Result<(), Fault>)> {
        let tag = self.commands.front()?.tag;
        let (times, outcome) = match guarded(|| worker.test(tag)) {
            Ok(Progress::Pending) => return None,
            Ok(Progress::Done(times)) => (times, Ok(())),
            Err(fault) => (None, Err(fault)),
        };
        self.ended += 1;
        let Queued { command, at, .. } = self.commands.pop_front()?;
        let is_by_device = times.is_some();
        let ran = times.unwrap_or_else(|| at.max(self.last_end)..Instant::now());
        self.last_end = ran.end;
        Some((command, Ended { has_failed: outcome.is_err(), ran, is_by_device }, outcome))
    }
}
