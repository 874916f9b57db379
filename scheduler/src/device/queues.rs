//! The commands that are under way on a device's three queues.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use super::cache::ResidentId;
use super::message::Waiter;
use super::{Fault, Progress, Tag, Worker};
use crate::error::contain;
use crate::memory::region::Region;
use crate::trace::subscriber::Span;

/// Calls a worker. One that panics is in no known state, so it counts as lost.
pub(super) fn guarded<R>(call: impl FnOnce() -> Result<R, Fault>) -> Result<R, Fault> {
    contain(call).unwrap_or_else(|panic| Err(Fault::Lost(format!("its worker panicked: {panic}"))))
}

/// When a timed command ran.
pub(super) type Times = Option<Range<Instant>>;

/// A command of the flight with this number.
#[derive(Clone, Copy)]
pub(super) struct Command {
    pub flight: u64,
    /// It is a load, a copy or a clear, which later flights may rely on.
    pub fills: bool,
    /// What it loads.
    pub bytes: usize,
}

pub(super) struct Store {
    pub resident: ResidentId,
    pub piece: Region,
    pub waiters: Vec<Arc<Waiter>>,
}

/// An in-order queue.
pub(super) struct Queue<T> {
    commands: VecDeque<(Tag, T, Instant, Span)>,
    ended: u64,
    /// When the command that ended last ran, by the device's clock if it was timed, and otherwise by the host's.
    pub last_ran: Range<Instant>,
}

impl<T> Default for Queue<T> {
    fn default() -> Self {
        Self { commands: VecDeque::new(), ended: 0, last_ran: Instant::now()..Instant::now() }
    }
}

impl<T> Queue<T> {
    /// Returns the command's number, from 1. The span lasts until it has ended.
    pub fn push(&mut self, tag: Tag, command: T, span: Span) -> u64 {
        self.commands.push_back((tag, command, Instant::now(), span));
        self.ended + self.commands.len() as u64
    }

    pub fn is_empty(&self) -> bool {
        self.commands.is_empty()
    }

    pub fn last_mut(&mut self) -> Option<&mut T> {
        self.commands.back_mut().map(|(_, command, ..)| command)
    }

    /// The tag of the command with this number, unless that has ended.
    pub fn unfinished(&self, number: u64) -> Option<Tag> {
        Some(self.commands.get(number.checked_sub(self.ended + 1)? as usize)?.0)
    }

    /// Takes the oldest command, if it has ended.
    pub fn pop(&mut self, worker: &mut dyn Worker) -> Option<(T, Result<Times, Fault>)> {
        let tag = self.commands.front()?.0;
        let outcome = match guarded(|| worker.test(tag)) {
            Ok(Progress::Pending) => return None,
            Ok(Progress::Done(times)) => Ok(times),
            Err(fault) => Err(fault),
        };
        self.ended += 1;
        let (_, command, queued, _) = self.commands.pop_front()?;
        let timed = outcome.as_ref().ok().and_then(Clone::clone);
        self.last_ran = timed.unwrap_or_else(|| queued.max(self.last_ran.end)..Instant::now());
        Some((command, outcome))
    }
}
