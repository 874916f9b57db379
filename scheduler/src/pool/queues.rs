//! Where ready jobs wait for a thread.

use std::cell::Cell;

use crossbeam_deque::{Injector, Steal, Stealer, Worker};
use crossbeam_utils::CachePadded;
use smallvec::SmallVec;

use super::ranked::Ranked;
use crate::On;
use crate::graph::node::{Node, Ready};
use crate::memory::storage::StorageRef;

/// One job in this many is an old one, so that work that renews itself cannot keep other work waiting for ever.
const OLD_EVERY: u32 = 256;

/// The right to run jobs as one worker. It passes from thread to thread.
pub(crate) struct Seat {
    pub index: usize,
    pub local: Worker<Ready>,
    /// Empty, except while a batch is being taken.
    intake: Worker<Ready>,
    /// Where its last theft succeeded.
    victim: Cell<usize>,
    /// The jobs that it has run since it last took submitted or old ones, and how often it has looked for the old.
    turns: Cell<u32>,
    rounds: Cell<usize>,
}

pub(super) struct Queues {
    /// From threads that have no seat.
    shared: Injector<Ready>,
    stealers: Box<[Stealer<Ready>]>,
    inboxes: Box<[CachePadded<Ranked>]>,
    urgent: CachePadded<Ranked>,
    deferred: CachePadded<Ranked>,
}

fn settle(mut attempt: impl FnMut() -> Steal<Ready>) -> Option<Ready> {
    std::iter::repeat_with(&mut attempt).find(|outcome| !outcome.is_retry())?.success()
}

impl Queues {
    pub fn new(count: usize) -> (Self, Vec<Seat>) {
        let seat = |index| Seat {
            index,
            local: Worker::new_lifo(),
            intake: Worker::new_fifo(),
            victim: index.into(),
            turns: 0.into(),
            rounds: 0.into(),
        };
        let seats = Vec::from_iter((0..count).map(seat));
        let stealers = seats.iter().map(|seat| seat.local.stealer()).collect();
        let inboxes = seats.iter().map(|_| CachePadded::default()).collect();
        let (shared, urgent, deferred) = Default::default();
        (Self { shared, stealers, inboxes, urgent, deferred }, seats)
    }

    pub fn seats(&self) -> usize {
        self.stealers.len()
    }

    #[inline]
    pub fn push(&self, job: Ready, seat: Option<&Seat>) {
        match (job.node().route().priority(), seat) {
            (0, Some(seat)) => seat.local.push(job),
            (0, None) => self.shared.push(job),
            (1.., _) => self.urgent.push(job),
            _ => self.deferred.push(job),
        }
    }

    pub fn push_to(&self, seat: usize, job: Ready) {
        self.inboxes[seat].push(job);
    }

    /// Whether something should go before the seat's own jobs.
    #[inline]
    pub fn is_pressing(&self, seat: &Seat) -> bool {
        !self.urgent.is_empty() || self.has_mail(seat.index)
    }

    #[inline]
    pub fn has_mail(&self, seat: usize) -> bool {
        !self.inboxes[seat].is_empty()
    }

    /// The seat's next job, without touching what other threads are writing.
    #[inline]
    pub fn pop(&self, seat: &Seat) -> Option<Ready> {
        self.urgent.pop().or_else(|| self.inboxes[seat.index].pop()).or_else(|| seat.local.pop())
    }

    /// A batch of another seat's jobs.
    pub fn steal(&self, seat: &Seat) -> Option<Ready> {
        let (first, count) = (seat.victim.get(), self.seats());
        (first..count).chain(0..first).filter(|&victim| victim != seat.index).find_map(|victim| {
            let stealer = &self.stealers[victim];
            let job =
                (!stealer.is_empty()).then(|| settle(|| stealer.steal_batch_and_pop(&seat.local)))??;
            seat.victim.set(victim);
            Some(job)
        })
    }

    /// Counts a job that the seat is about to run, and now and then gives one to run first.
    #[inline]
    pub fn take_old_before(&self, job: &Ready, seat: &Seat) -> Option<Ready> {
        let turns = seat.turns.replace(seat.turns.get().saturating_add(1));
        if turns < OLD_EVERY { None } else { self.take_old(job, seat) }
    }

    /// The oldest job of one queue: the submitters' in every other round, and each seat's in turn between.
    #[cold]
    fn take_old(&self, job: &Ready, seat: &Seat) -> Option<Ready> {
        // A child is part of a task that has begun. That holds a thread, and perhaps a lock that an old job wants.
        // A pinned job that stood back could not be taken by another seat.
        let node = job.node();
        if node.family().is_some() || node.route().priority() > 0 || matches!(node.place(), On::Worker(_)) {
            return None;
        }
        seat.turns.set(0);
        match seat.rounds.replace(seat.rounds.get().wrapping_add(1)) {
            round if round.is_multiple_of(2) => self.take_one_submitted(),
            round => settle(|| self.stealers[(seat.index + round / 2) % self.seats()].steal()),
        }
    }

    #[inline]
    pub fn take_newest_pressing(&self, seat: &Seat, is_wanted: impl Fn(&Ready) -> bool) -> Option<Ready> {
        self.urgent.take_newest(&is_wanted).or_else(|| self.inboxes[seat.index].take_newest(is_wanted))
    }

    pub fn take_newest_deferred(&self, is_wanted: impl Fn(&Ready) -> bool) -> Option<Ready> {
        self.deferred.take_newest(is_wanted)
    }

    pub fn take_one_submitted(&self) -> Option<Ready> {
        settle(|| self.shared.steal())
    }

    pub fn take_deferred(&self) -> Option<Ready> {
        self.deferred.pop()
    }

    pub fn has_submitted(&self) -> bool {
        !self.shared.is_empty()
    }

    /// Takes a batch of the submitters' jobs, and has its cache misses overlap instead of each task meeting them in turn.
    pub fn take_submitted(&self, seat: &Seat) -> Option<Ready> {
        if self.shared.is_empty() {
            return None;
        }
        let first = settle(|| self.shared.steal_batch_and_pop(&seat.intake))?;
        seat.turns.set(0);
        Node::prefetch_to_run(first.node());
        let mut batch = SmallVec::<[Ready; 32]>::new();
        while let Some(job) = seat.intake.pop() {
            Node::prefetch_to_run(job.node());
            batch.push(job);
        }
        batch.iter().for_each(|job| job.args.storages().for_each(StorageRef::prefetch_to_run));
        for job in batch.into_iter().rev() {
            job.args.prefetch_data();
            seat.local.push(job);
        }
        Some(first)
    }

    /// Whether there is a job that any seat may take.
    pub fn has_job(&self) -> bool {
        !(self.shared.is_empty()
            && self.urgent.is_empty()
            && self.deferred.is_empty()
            && self.stealers.iter().all(Stealer::is_empty))
    }
}
