//! Watches one pool from another thread: ready jobs get a thread when the workers are blocked or all wait.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::thread::ThreadId;
use std::time::{Duration, Instant};

use crate::threads::NoThread;
use crate::{Job, Pool, PoolKind, PoolOwner, Urgency};

/// How long jobs wait, with none finishing, before the workers count as blocked: longer than a lock or a disk
/// usually takes. I/O workers are meant to block, so they get longer.
pub(crate) const CPU_PATIENCE: Duration = Duration::from_millis(250);
const IO_PATIENCE: Duration = Duration::from_secs(1);
/// The patience once a CPU worker was added and still nothing has finished. It spans a tick of a coarse CPU clock.
const REPEATED_PATIENCE: Duration = Duration::from_millis(25);
/// A thread that ran for less than this part of the time is blocked, or polls between naps.
const BUSY_PART: u32 = 25;
/// A search that found nothing is not repeated for this many times as long as it took.
const SEARCH_REST: u32 = 8;

struct CpuTimes {
    at: Instant,
    cpu_times: HashMap<ThreadId, Option<Duration>>,
}

impl CpuTimes {
    fn of<J: Job>(pool: &Pool<J>) -> Self {
        Self { cpu_times: pool.threads.cpu_times(), at: Instant::now() }
    }

    /// A thread whose time the system does not tell counts as busy.
    fn shows_work_since(&self, earlier: &Self) -> bool {
        self.cpu_times.iter().any(|(thread, time)| {
            let before = earlier.cpu_times.get(thread).copied().flatten().unwrap_or_default();
            time.is_none_or(|time| time.saturating_sub(before) * BUSY_PART > self.at - earlier.at)
        })
    }
}

/// Tells blocked workers from busy ones by their threads' CPU time, and finds threads for the jobs that wait.
pub struct StallDetector<'a, J> {
    pool: &'a Pool<J>,
    finished: u64,
    /// Taken when jobs were first seen to wait with none finishing.
    sample: Option<CpuTimes>,
    /// It stays set for as long as threads are lacking, so that the next rescue need not wait for another stall.
    has_stalled: bool,
    next_search: Instant,
    /// The slots are replaced in turn.
    next_slot: usize,
}

impl<'a, J: Job> StallDetector<'a, J> {
    /// A detector that has not looked yet.
    pub fn new(pool: &'a Pool<J>) -> Self {
        Self {
            pool,
            finished: 0,
            sample: None,
            has_stalled: false,
            next_search: Instant::now(),
            next_slot: 0,
        }
    }

    /// Does what the pool needs, and tells how soon to look again.
    pub fn look(&mut self) -> Urgency {
        let pool = self.pool;
        // The other pool, or another process, may have given a thread back.
        if pool.lacks_threads.swap(false, SeqCst) {
            pool.threads.try_the_system_again();
            self.wake_for_waiting_jobs();
        }
        let (lacks_threads, finished) = (pool.lacks_threads.load(SeqCst), pool.progress());
        let has_moved = std::mem::replace(&mut self.finished, finished) != finished;
        let is_waiting = pool.wants_a_slot() || self.slots_with_pinned_jobs().next().is_some();
        if has_moved || !is_waiting {
            (self.sample, self.has_stalled) = (None, self.has_stalled && lacks_threads);
        }
        let are_blocked = is_waiting && !has_moved && self.are_all_blocked();
        if are_blocked {
            self.replace_a_blocked_worker();
        }
        let may_search = are_blocked || pool.is_idle() && Instant::now() >= self.next_search;
        if lacks_threads && may_search && pool.running_rescues.load(Relaxed) == 0 {
            self.rescue_most_needed();
        }
        if self.has_stalled || pool.lacks_threads.load(SeqCst) {
            Urgency::Urgent
        } else if has_moved || !pool.is_idle() {
            Urgency::Routine
        } else {
            Urgency::Idle
        }
    }

    fn are_all_blocked(&mut self) -> bool {
        let patience = match self.pool.kind {
            PoolKind::Io => IO_PATIENCE,
            PoolKind::Cpu if self.has_stalled => REPEATED_PATIENCE,
            PoolKind::Cpu => CPU_PATIENCE,
        };
        let earlier = self.sample.get_or_insert_with(|| CpuTimes::of(self.pool));
        if earlier.at.elapsed() < patience {
            return false;
        }
        let sample = CpuTimes::of(self.pool);
        self.has_stalled = !sample.shows_work_since(earlier);
        self.sample = Some(sample);
        self.has_stalled
    }

    /// Gives a blocked worker's place to a new slot. The old one is retired when its thread is done with it.
    fn replace_a_blocked_worker(&mut self) {
        let pool = self.pool;
        let for_pinned =
            self.slots_with_pinned_jobs().find(|&index| !pool.sleep.is_idle(|slot| slot.index == index));
        let for_any = (pool.sleep.idle_slots() == 0).then_some(self.next_slot);
        if let Some(slot) = for_pinned.or(for_any).and_then(|index| pool.queues.replace_slot(index)) {
            self.next_slot = (slot.index + 1) % pool.slots();
            pool.sleep.start_searching();
            pool.fill(slot);
        }
    }

    /// With no thread to spare, starts only the job that a waiter cannot do without. After a stall it also guesses,
    /// since a waiter may need a job that nothing shows it to need.
    fn rescue_most_needed(&mut self) {
        let (pool, began) = (self.pool, Instant::now());
        let Some(owner) = pool.owner.upgrade() else { return };
        let mut jobs = pool.queues.take_all();
        // A pool that never got a thread has no waiters of its own to make room.
        let chosen = if pool.threads.is_empty() && !jobs.is_empty() {
            Some(0)
        } else {
            owner.job_to_rescue(&jobs, self.has_stalled)
        };
        let chosen = chosen.map(|index| jobs.remove(index));
        for job in jobs {
            pool.queues.put_back(job);
        }
        match chosen {
            Some(job) => self.rescue(&owner, job),
            None => self.next_search = Instant::now() + began.elapsed() * SEARCH_REST,
        }
        self.wake_for_waiting_jobs();
    }

    /// Runs one job on a thread beyond the bound, or gives it back if the system has none.
    fn rescue(&self, owner: &Arc<dyn PoolOwner<J>>, job: J) {
        let (pool, pinned) = (self.pool, job.pinned_slot());
        let slot = pool.sleep.wake_slot(|slot| pinned.is_none_or(|index| index == slot.index));
        let Some(mut slot) = slot else { return pool.queues.put_back(job) };
        slot.rescued = Some(job);
        pool.running_rescues.fetch_add(1, Relaxed);
        let Err((mut slot, cause)) = pool.threads.fill(owner, slot) else { return };
        pool.running_rescues.fetch_sub(1, Relaxed);
        let job = slot.rescued.take();
        pool.vacate(slot);
        if let (Some(job), NoThread::Refused(error)) = (job, cause) {
            owner.abandon(job, error);
        }
    }

    fn slots_with_pinned_jobs(&self) -> impl Iterator<Item = usize> + use<'a, J> {
        let pool = self.pool;
        (0..pool.slots()).filter(|&index| pool.queues.has_pinned(index))
    }

    fn wake_for_waiting_jobs(&self) {
        for index in self.slots_with_pinned_jobs() {
            self.pool.wake_slot(index);
        }
        if self.pool.wants_a_slot() {
            self.pool.notify();
        }
    }
}
