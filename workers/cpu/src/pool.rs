//! A pool: its queues, its slots, and the threads that fill them.

use std::io;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, fence};
use std::sync::{Arc, Weak};

use crossbeam_utils::CachePadded;

use crate::head_start::HeadStart;
use crate::queues::{Queues, Slot};
use crate::sleep::Sleep;
use crate::threads::{NoThread, ThreadBudget, Threads};
use crate::{Alarm, Job, PoolOwner, Spawner, Urgency, WorkerThread};

/// What a pool's jobs mostly do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PoolKind {
    /// They compute, so a thread spins for its next job.
    Cpu,
    /// They block, so a thread with no job parks at once.
    Io,
}

impl PoolKind {
    /// `cpu` or `io`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::Io => "io",
        }
    }
}

/// What the pools of one scheduler share.
pub struct Resources {
    /// Starts their threads.
    pub spawner: Spawner,
    /// Wakes the thread that runs their [`StallDetector`](crate::StallDetector)s.
    pub alarm: Alarm,
    pub(crate) extra_threads: ThreadBudget,
}

impl Resources {
    /// For pools that together have at most `extra_threads` beyond one for each slot.
    pub fn new(stack_size: usize, extra_threads: usize) -> Self {
        Self {
            spawner: Spawner::new(stack_size),
            alarm: Alarm::default(),
            extra_threads: ThreadBudget::new(extra_threads),
        }
    }
}

/// A fixed number of slots, filled by threads that steal jobs from each other.
pub struct Pool<J> {
    pub(crate) kind: PoolKind,
    pub(crate) queues: Queues<J>,
    pub(crate) sleep: CachePadded<Sleep<Slot<J>>>,
    pub(crate) threads: CachePadded<Threads<J>>,
    pub(crate) head_start: CachePadded<HeadStart>,
    /// The jobs that each slot has finished. Two threads that share an index may lose a count.
    pub(crate) progress: Box<[CachePadded<AtomicU64>]>,
    /// A slot was left idle for want of a thread, so the stall detector must see to the jobs.
    pub(crate) lacks_threads: AtomicBool,
    /// The rescued jobs that have begun, and are not waiting.
    pub(crate) running_rescues: AtomicUsize,
    pub(crate) resources: Arc<Resources>,
    pub(crate) owner: Weak<dyn PoolOwner<J>>,
    is_stopped: AtomicBool,
}

impl<J: Job> Pool<J> {
    /// A pool with no threads yet. They are started when jobs need them.
    pub fn new(
        kind: PoolKind,
        slots: usize,
        resources: Arc<Resources>,
        owner: Weak<dyn PoolOwner<J>>,
    ) -> Self {
        // Each blocked thread keeps a slot, and a rescue needs one more.
        let (queues, mut idle) = Queues::new(slots, resources.extra_threads.most + 1);
        idle.reverse();
        Self {
            kind,
            queues,
            sleep: Sleep::new(idle).into(),
            threads: Threads::new(kind, slots, resources.clone()).into(),
            head_start: HeadStart::new().into(),
            progress: (0..slots).map(|_| CachePadded::default()).collect(),
            lacks_threads: AtomicBool::new(false),
            running_rescues: AtomicUsize::new(0),
            resources,
            owner,
            is_stopped: AtomicBool::new(false),
        }
    }

    /// The most jobs that run at once.
    pub fn slots(&self) -> usize {
        self.queues.slots()
    }

    /// Whether no thread runs a job or looks for one.
    pub fn is_idle(&self) -> bool {
        self.sleep.idle_slots() >= self.slots()
    }

    /// A count that grows as jobs finish.
    pub fn progress(&self) -> u64 {
        self.progress.iter().map(|finished| finished.load(Relaxed)).sum()
    }

    /// Starts one thread now, so that a system that allows none is an error at the start.
    pub fn start(&self) -> io::Result<()> {
        let (Some(owner), Some(slot)) = (self.owner.upgrade(), self.sleep.wake_one()) else { return Ok(()) };
        match self.threads.fill(&owner, slot) {
            Err((_, NoThread::Refused(error))) => Err(error),
            _ => Ok(()),
        }
    }

    /// Queues a job that any slot may run. If the `current` thread is one of this pool's, it will probably run it.
    #[inline]
    pub fn push(&self, job: J, current: Option<&WorkerThread<'_, J>>) {
        match current.filter(|thread| std::ptr::eq(thread.pool, self)) {
            Some(thread) => self.queues.push(job, thread.slot.borrow().as_ref()),
            None => self.queues.push(job, None),
        }
        self.notify();
    }

    /// Queues a job that only the slot at `index` may run.
    pub fn push_to(&self, index: usize, job: J) {
        self.queues.push_to(index, job);
        self.wake_slot(index);
    }

    /// After a job was queued.
    #[inline]
    pub(crate) fn notify(&self) {
        if let Some(slot) = self.sleep.wake_one() {
            self.fill(slot);
        }
    }

    pub(crate) fn wake_slot(&self, index: usize) {
        if let Some(slot) = self.sleep.wake_slot(|slot| slot.index == index) {
            self.fill(slot);
        }
    }

    /// Finds a searching slot a thread, or leaves it idle.
    #[cold]
    pub(crate) fn fill(&self, mut slot: Slot<J>) {
        let Some(owner) = self.owner.upgrade().filter(|owner| !owner.is_forked()) else { return };
        let alarm = &self.resources.alarm;
        while let Err((unfilled, _)) = self.threads.fill(&owner, slot) {
            let index = unfilled.index;
            self.sleep.vacate(unfilled);
            self.lacks_threads.store(true, SeqCst);
            // A thread that parked meanwhile saw this slot searching, and so took none.
            let again = self.threads.has_parked().then(|| self.sleep.wake_slot(|slot| slot.index == index));
            let Some(again) = again.flatten() else {
                return if self.is_idle() { alarm.ring() } else { alarm.raise(Urgency::Urgent) };
            };
            slot = again;
        }
        alarm.raise(Urgency::Routine);
    }

    /// Makes a searching slot busy.
    #[inline]
    pub(crate) fn stop_searching(&self) {
        if self.sleep.stop_searching() && self.sleep.idle_slots() > 0 && self.wants_a_slot() {
            self.notify();
        }
    }

    /// Makes a searching slot idle, or retires it if it was replaced.
    pub(crate) fn vacate(&self, slot: Slot<J>) {
        let index = slot.index;
        if self.queues.is_replaced(&slot) {
            self.queues.retire(slot);
            self.sleep.stop_searching();
        } else {
            self.sleep.vacate(slot);
        }
        if self.queues.has_pinned(index) {
            self.wake_slot(index);
        }
        if self.wants_a_slot() {
            self.notify();
        }
    }

    /// A thread that wants its slot back counts as a job, since the same protocol gets it one.
    pub(crate) fn wants_a_slot(&self) -> bool {
        self.threads.is_any_resuming() || self.queues.has_job()
    }

    /// Whether [`stop`](Self::stop) has been called.
    pub fn is_stopped(&self) -> bool {
        self.is_stopped.load(Acquire)
    }

    /// A job that was pushed too late for the threads. Whoever pushes one that a stop does not wait for, and whoever
    /// stops the pool, must then ask for these; the fence makes one of them see it.
    pub fn take_leftover(&self) -> Option<J> {
        fence(SeqCst);
        self.is_stopped().then(|| self.queues.take_one_submitted())?
    }

    /// Ends the threads, which must have no more jobs.
    pub fn stop(&self) {
        self.is_stopped.store(true, Release);
        self.threads.stop();
    }
}
