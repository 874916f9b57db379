//! Counts the unfinished tasks, for the limit on them and for waiting until there are none.
//!
//! Submitters and workers each write a counter of their own, workers in batches. A waiter lowers `wake_at` and
//! then reads `finished`; a worker raises `finished` and then reads `wake_at`. All four are sequentially
//! consistent, so one sees the other.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::task::Waker;

use cerium_pool::{Alarm, Urgency};
use crossbeam_utils::CachePadded;

use super::wait::{Goal, WakerSet};
use super::wait_graph::Need;
use crate::error::{Error, ErrorKind, Result};

const CLOSED: u64 = 1 << 63;

/// What a submitter does at the limit.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Admission {
    Wait,
    Refuse,
    /// Goes past it, and never blocks.
    Exempt,
}

struct SubmitterCounts {
    submitted: AtomicU64,
    /// `submitted` may rise to this without a look at `finished`.
    ceiling: AtomicU64,
}

struct WorkerCounts {
    finished: AtomicU64,
    wake_at: AtomicU64,
}

pub(crate) struct Throttle {
    submitters: CachePadded<SubmitterCounts>,
    workers: CachePadded<WorkerCounts>,
    waiters: WakerSet,
    pub limit: u64,
    /// `submitted` may rise to this whatever the limit.
    let_through: AtomicU64,
    /// A submitter has begun to wait for room, since it was last seen that there is some.
    has_waiting_submitter: AtomicBool,
    domain: u64,
    /// How many finished tasks a worker may keep to itself: together they then hide an eighth of the limit at most.
    pub batch: u32,
}

/// The goal that no more than this many tasks are unfinished.
pub(crate) struct AtMost<'a>(&'a Throttle, u64);

/// The goal that a submitter may go on. The monitor sees to it that this comes about.
pub(crate) struct RoomForTask<'a>(&'a Throttle, &'a Alarm);

impl Throttle {
    pub fn new(limit: usize, workers: usize, domain: u64) -> Self {
        let limit = (limit as u64).min(CLOSED / 2);
        Self {
            submitters: SubmitterCounts { submitted: AtomicU64::new(0), ceiling: AtomicU64::new(limit) }
                .into(),
            workers: WorkerCounts { finished: AtomicU64::new(0), wake_at: AtomicU64::new(u64::MAX) }.into(),
            waiters: WakerSet::default(),
            limit,
            let_through: AtomicU64::new(0),
            has_waiting_submitter: AtomicBool::new(false),
            domain,
            batch: (limit / (8 * workers as u64)).clamp(1, 64) as u32,
        }
    }

    /// Counts a task that the scheduler's own threads submit, even while it drains.
    pub fn count_one(&self) {
        self.submitters.submitted.fetch_add(1, SeqCst);
    }

    /// Counts one of the program's tasks, unless there is no room for it. `may_exceed` is asked only then.
    ///
    /// # Errors
    /// If the throttle is closed.
    #[inline]
    pub fn try_admit(&self, may_exceed: impl FnOnce() -> bool) -> Result<bool> {
        let before = self.submitters.submitted.fetch_add(1, SeqCst);
        if before < self.submitters.ceiling.load(Relaxed) {
            Ok(true)
        } else {
            self.admit_at_ceiling(before, may_exceed())
        }
    }

    #[cold]
    fn admit_at_ceiling(&self, before: u64, may_exceed: bool) -> Result<bool> {
        let ceiling = (self.workers.finished.load(SeqCst) + self.limit).max(self.let_through.load(SeqCst));
        self.submitters.ceiling.store(ceiling, Relaxed);
        let is_closed = before & CLOSED != 0;
        if !is_closed && (before < ceiling || may_exceed) {
            return Ok(true);
        }
        self.count_finished(1);
        if is_closed {
            Err(Error::new(ErrorKind::ShutDown, "the scheduler has been shut down"))
        } else {
            Ok(false)
        }
    }

    pub fn count_finished(&self, count: u32) {
        let finished = self.workers.finished.fetch_add(count.into(), SeqCst) + u64::from(count);
        if finished >= self.workers.wake_at.load(SeqCst) {
            self.workers.wake_at.store(u64::MAX, SeqCst);
            self.waiters.wake();
        }
    }

    pub fn idle(&self) -> AtMost<'_> {
        AtMost(self, 0)
    }

    /// That half the limit has drained. Waking a submitter for every task would cost more than the tasks.
    pub fn half_empty(&self) -> AtMost<'_> {
        AtMost(self, self.limit / 2)
    }

    pub fn room<'a>(&'a self, alarm: &'a Alarm) -> RoomForTask<'a> {
        RoomForTask(self, alarm)
    }

    pub fn is_below_limit(&self) -> bool {
        AtMost(self, self.limit - 1).is_reached()
    }

    fn has_room(&self) -> bool {
        self.is_below_limit() || self.submitted() < self.let_through.load(SeqCst)
    }

    /// For the alarm: whether a submitter may be waiting for room.
    pub fn holds_submitters(&self) -> bool {
        // One that finds the room taken must say again that it waits.
        if self.has_room() && self.has_waiting_submitter.swap(false, SeqCst) {
            self.waiters.wake();
        }
        self.has_waiting_submitter.load(SeqCst)
    }

    /// Admits `count` tasks past the limit. Their submitter may hold the lease that all the others wait for.
    pub fn let_through(&self, count: usize) {
        self.let_through.store(self.submitted() + count as u64, SeqCst);
        self.waiters.wake();
    }

    /// Refuses the program's tasks from now on.
    pub fn close(&self) {
        self.submitters.submitted.fetch_or(CLOSED, SeqCst);
    }

    pub fn submitted(&self) -> u64 {
        self.submitters.submitted.load(SeqCst) & !CLOSED
    }
}

impl Goal for AtMost<'_> {
    fn is_reached(&self) -> bool {
        // In this order, so that the difference is never too small.
        let finished = self.0.workers.finished.load(SeqCst);
        self.0.submitted() - finished <= self.1
    }

    fn subscribe(&self, waker: &Waker) {
        loop {
            self.0.waiters.add(waker);
            let enough = self.0.submitted().saturating_sub(self.1);
            self.0.workers.wake_at.fetch_min(enough, SeqCst);
            // If the count has passed it already, later tasks are what is left, and they need a new mark.
            if self.0.workers.finished.load(SeqCst) < enough || self.is_reached() {
                return;
            }
        }
    }

    fn need(&self) -> Need {
        if self.1 == 0 { Need::All(self.0.domain) } else { Need::Room }
    }

    fn domain(&self) -> u64 {
        self.0.domain
    }
}

impl RoomForTask<'_> {
    pub fn waiters(&self) -> &WakerSet {
        &self.0.waiters
    }
}

impl Goal for RoomForTask<'_> {
    fn is_reached(&self) -> bool {
        self.0.has_room()
    }

    fn subscribe(&self, waker: &Waker) {
        AtMost(self.0, self.0.limit - 1).subscribe(waker);
        self.0.has_waiting_submitter.store(true, SeqCst);
        self.1.raise(Urgency::Urgent);
    }

    fn need(&self) -> Need {
        Need::Room
    }

    fn domain(&self) -> u64 {
        self.0.domain
    }
}
