//! A thread of a pool: how it finds jobs, and how it lends its slot while a job waits.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::queues::Slot;
use crate::threads::{Parker, Role};
use crate::{Backoff, Job, Pool, PoolKind, ThreadStart, Urgency};

/// How long a job whose wait is over queues for a slot before it goes on without one. The jobs that hold the slots
/// may be waiting for it, unknown to us. It is as long as blocked workers get before they are replaced.
const RESUME_PATIENCE: Duration = crate::stall::CPU_PATIENCE;

/// Runs the jobs of one thread.
pub trait Executor<J> {
    /// Runs a job. If `keeps_next`, it may return a job that this made ready, which then skips the queues.
    fn execute(&self, job: J, keeps_next: bool) -> Option<J>;

    /// Publishes whatever it has been counting in batches. The thread has no job at hand.
    fn flush(&self);

    /// A count that grows as other threads submit work.
    fn submitted(&self) -> u64;
}

/// The calling thread, as a part of a pool.
pub struct WorkerThread<'a, J> {
    pub(crate) pool: &'a Pool<J>,
    /// `None` while its job waits, and for the rest of a job that then found no slot.
    pub(crate) slot: RefCell<Option<Slot<J>>>,
    index: Cell<usize>,
    progress: Cell<&'a AtomicU64>,
    role: Role,
    parker: Arc<Parker<J>>,
}

impl<'a, J: Job> WorkerThread<'a, J> {
    /// For the thread that `pool` has just started.
    pub fn new(pool: &'a Pool<J>, start: ThreadStart<J>) -> Self {
        Self {
            pool,
            slot: RefCell::new(start.slot),
            index: Cell::new(0),
            progress: Cell::new(&pool.progress[0]),
            role: start.role,
            parker: Parker::of_this_thread(),
        }
    }

    /// The thread's pool.
    pub fn pool(&self) -> &'a Pool<J> {
        self.pool
    }

    /// The index of the slot that the thread holds, or held last.
    #[inline]
    pub fn index(&self) -> usize {
        self.index.get()
    }

    /// The life of the thread: it runs jobs in each slot that it is given, and parks between them.
    pub fn run(&self, executor: &impl Executor<J>) {
        let mut given = self.slot.take();
        loop {
            if let Some(slot) = given {
                self.use_slot(slot, executor);
            }
            // In this order, so that a slot that is wanted at once comes back to this thread.
            let stays = self.pool.threads.offer(&self.parker, self.role);
            self.vacate();
            given = if stays { self.parker.park() } else { None };
            if given.is_none() {
                return self.pool.threads.join_ended();
            }
        }
    }

    /// The slot is searching before and after.
    fn use_slot(&self, mut slot: Slot<J>, executor: &impl Executor<J>) {
        let (pool, rescued) = (self.pool, slot.rescued.take());
        self.hold(slot);
        if let Some(job) = rescued {
            pool.stop_searching();
            executor.execute(job, false);
            executor.flush();
            pool.running_rescues.fetch_sub(1, Relaxed);
            return pool.sleep.start_searching();
        }
        while let Some(job) = self.search(executor) {
            pool.stop_searching();
            self.run_from(job, executor);
            executor.flush();
            pool.sleep.start_searching();
        }
    }

    /// Runs jobs until there is none at hand, or the slot must be given up.
    fn run_from(&self, mut job: J, executor: &impl Executor<J>) {
        let keeps_next = self.pool.kind == PoolKind::Cpu;
        loop {
            let successor = executor.execute(job, keeps_next);
            let Some(next) = self.next_job(successor) else { return };
            job = next;
        }
    }

    #[inline]
    fn next_job(&self, successor: Option<J>) -> Option<J> {
        let (queues, slot) = (&self.pool.queues, self.slot.borrow());
        let Some(slot) = slot.as_ref().filter(|slot| !self.must_give_up(slot)) else {
            self.push_back(successor?);
            return None;
        };
        let job = match successor {
            Some(successor) if !queues.has_pressing(slot) => successor,
            Some(successor) => {
                self.push_back(successor);
                queues.pop(slot)?
            }
            None => queues.pop(slot)?,
        };
        Some(self.or_old_job(job, slot))
    }

    /// The job to run now. Every job passes here, so that old ones get their turn even if the slot keeps changing hands.
    #[inline]
    fn or_old_job(&self, job: J, slot: &Slot<J>) -> J {
        let Some(old) = self.pool.queues.take_old_before(&job, slot) else { return job };
        self.push_back(job);
        old
    }

    #[cold]
    fn push_back(&self, job: J) {
        self.pool.push(job, Some(self));
    }

    /// Whether another thread wants the slot back, or it was replaced while this thread was blocked.
    #[inline]
    fn must_give_up(&self, slot: &Slot<J>) -> bool {
        self.pool.threads.is_any_resuming() || self.pool.queues.is_replaced(slot)
    }

    /// Looks through the queues for a while.
    fn search(&self, executor: &impl Executor<J>) -> Option<J> {
        let Pool { queues, head_start, kind, .. } = self.pool;
        let slot = self.slot.borrow();
        let (slot, mut backoff) = (slot.as_ref()?, Backoff::before_parking());
        while !self.must_give_up(slot) {
            let gives_head_start = *kind == PoolKind::Cpu && head_start.is_running(|| executor.submitted());
            let mut found = queues.pop(slot).or_else(|| queues.take_nested());
            if gives_head_start {
                found = found.or_else(|| queues.steal(slot));
                // Jobs that are left alone are work all the same.
                backoff.reset();
            } else {
                found = found.or_else(|| queues.take_submitted(slot));
                if !queues.has_submitted() {
                    head_start.begin_if_streaming();
                }
                found = found.or_else(|| queues.steal(slot)).or_else(|| queues.take_deferred());
            }
            if found.is_some() || *kind == PoolKind::Io || !backoff.is_spinning() {
                return found.map(|job| self.or_old_job(job, slot));
            }
            backoff.spin();
        }
        None
    }

    fn hold(&self, slot: Slot<J>) {
        self.index.set(slot.index);
        self.progress.set(&self.pool.progress[slot.index]);
        self.slot.replace(Some(slot));
    }

    fn vacate(&self) {
        if let Some(slot) = self.slot.take() {
            self.pool.vacate(slot);
        }
    }

    /// Shows the stall detector that a job has finished.
    #[inline]
    pub fn count_progress(&self) {
        let finished = self.progress.get();
        finished.store(finished.load(Relaxed) + 1, Relaxed);
    }

    /// Queues jobs, and wakes a slot for each at once instead of having each wake the next.
    pub fn push_many(&self, jobs: impl ExactSizeIterator<Item = J>) {
        let (pool, count) = (self.pool, jobs.len());
        for job in jobs {
            pool.queues.push(job, self.slot.borrow().as_ref());
        }
        for slot in std::iter::from_fn(|| pool.sleep.wake_slot(|_| true)).take(count) {
            pool.fill(slot);
        }
    }

    /// The newest job in this thread's deque, if it is wanted.
    #[inline]
    pub fn pop_if(&self, is_wanted: impl Fn(&J) -> bool) -> Option<J> {
        let job = self.slot.borrow().as_ref()?.deque.pop()?;
        if is_wanted(&job) {
            return Some(job);
        }
        self.pool.push(job, Some(self));
        None
    }

    /// The newest wanted job that has a priority above 0 or is pinned to this slot.
    pub fn take_pressing_if(&self, is_wanted: impl Fn(&J) -> bool) -> Option<J> {
        self.pool.queues.take_newest_pressing(self.slot.borrow().as_ref()?, is_wanted)
    }

    /// The newest wanted job that has a priority below 0.
    pub fn take_deferred_if(&self, is_wanted: impl Fn(&J) -> bool) -> Option<J> {
        self.slot.borrow().as_ref()?;
        self.pool.queues.take_newest_deferred(is_wanted)
    }

    /// Lets another thread have the slot until the result is dropped. If `may_go_without`, the job then goes on even
    /// if no slot comes free, and must [`reclaim_slot`](Self::reclaim_slot) before it returns.
    pub fn lend_slot(&self, may_go_without: bool) -> LentSlot<'_, 'a, J> {
        self.pool.running_rescues.fetch_sub(usize::from(self.role == Role::Rescuer), Relaxed);
        if self.slot.borrow().is_some() {
            self.pool.sleep.start_searching();
            self.vacate();
        }
        LentSlot { thread: self, patience: may_go_without.then_some(RESUME_PATIENCE) }
    }

    /// Waits for a slot, if the thread has none.
    #[inline]
    pub fn reclaim_slot(&self) {
        if self.slot.borrow().is_none() {
            self.resume(None);
        }
    }

    #[cold]
    fn resume(&self, patience: Option<Duration>) {
        let Self { pool, parker, .. } = self;
        let slot = pool.sleep.wake_slot(|_| true).or_else(|| {
            pool.threads.queue_to_resume(parker);
            pool.notify();
            let has_timed_out = patience.is_some_and(|patience| !parker.is_woken_within(patience));
            if has_timed_out && pool.threads.leave_queue(parker) { None } else { parker.park() }
        });
        if let Some(slot) = slot {
            self.hold(slot);
            pool.resources.alarm.raise(Urgency::Routine);
            pool.stop_searching();
        }
    }
}

/// Gets a waiting thread a slot again when it is dropped.
pub struct LentSlot<'thread, 'pool, J: Job> {
    thread: &'thread WorkerThread<'pool, J>,
    patience: Option<Duration>,
}

impl<J: Job> Drop for LentSlot<'_, '_, J> {
    fn drop(&mut self) {
        let thread = self.thread;
        thread.pool.running_rescues.fetch_add(usize::from(thread.role == Role::Rescuer), Relaxed);
        thread.resume(self.patience);
    }
}
