//! Bounds the memory of work that runs ahead of its consumers.
//!
//! A buffer that the program has dropped, and that only unfinished tasks keep, is an *orphan*. The private copies
//! of reductions become orphans too. Run one by one, the tasks would free each orphan before any later task began.
//!
//! A task that would give an orphan its memory may start if the orphans that have memory are within the limit, or
//! if those that were dropped before it was submitted are: that is the *window*. Otherwise it is held. The window's
//! orphans depend only on tasks that are older still, so the oldest work is never held. Children have a window for each
//! family, since older orphans outside it may wait for their parent.
//!
//! Memory that a buffer had before it was dropped comes from a submitter that is ahead, so then the submitter waits.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, fence};
use std::task::Waker;

use parking_lot::{Mutex, MutexGuard};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::node::ready::Ready;
use super::wait::{Goal, WakerSet};
use super::wait_graph::Need;
use crate::data::storage::{Storage, flags};
use crate::error::Result;

/// Smaller buffers are left to the limit on tasks, which at its default keeps them within 128 MiB.
pub(crate) const SMALLEST_ORPHAN: usize = 4096;

/// A number of orphans, and their size.
#[derive(Clone, Copy, Default)]
pub(crate) struct Amount {
    pub bytes: usize,
    pub buffers: usize,
}

impl Amount {
    fn add(&mut self, bytes: usize) {
        *self = Self { bytes: self.bytes.wrapping_add(bytes), buffers: self.buffers + 1 };
    }

    fn remove(&mut self, bytes: usize) {
        *self = Self { bytes: self.bytes.wrapping_sub(bytes), buffers: self.buffers - 1 };
    }

    /// A limit has a number of buffers too, so that large ones still keep every worker busy.
    fn reaches(self, limit: Self) -> bool {
        self.bytes >= limit.bytes && self.buffers >= limit.buffers
    }
}

/// The orphans and held tasks of one domain.
#[derive(Default)]
struct DomainWindow {
    within: Amount,
    /// The sizes of the later orphans, by when they were dropped.
    beyond: BTreeMap<u64, usize>,
    /// By the earliest time at which they can have been submitted, and then in order of arrival.
    held: BTreeMap<(u64, u64), Ready>,
}

impl DomainWindow {
    fn includes(&self, submitted_at: u64) -> bool {
        self.beyond.first_key_value().is_none_or(|(&dropped_at, _)| submitted_at < dropped_at)
    }

    fn advance(&mut self, limit: Amount) {
        while !self.within.reaches(limit)
            && let Some((_, bytes)) = self.beyond.pop_first()
        {
            self.within.add(bytes);
        }
    }
}

#[derive(Default)]
struct Orphans {
    windows: FxHashMap<u64, DomainWindow>,
    /// The orphans that have memory.
    live: Amount,
    /// Bytes that were let through past the limit, and have not been freed since.
    excess: usize,
    held: usize,
    arrivals: u64,
    freed: u64,
}

impl Orphans {
    fn is_full(&self, limit: Amount) -> bool {
        self.live.reaches(Amount { bytes: limit.bytes.saturating_add(self.excess), ..limit })
    }

    /// Counts the memory of a job that may start. Otherwise gives the domain whose window it is beyond, and the earliest
    /// time at which it can have been submitted.
    fn admit(&mut self, job: &Ready, limit: Amount) -> Result<(), (u64, u64)> {
        let Some(domain) = to_allocate(job).next().map(|first| first.orphan.domain.load(Relaxed)) else {
            return Ok(());
        };
        let submitted_at =
            job.args.accesses().filter_map(|access| access.storage.first_used_at()).max().unwrap_or(0);
        if self.is_full(limit)
            && self.windows.get(&domain).is_some_and(|window| !window.includes(submitted_at))
        {
            return Err((domain, submitted_at));
        }
        to_allocate(job).for_each(|storage| count_memory(&mut self.live, storage));
        Ok(())
    }
}

/// Jobs that were held, and may now start.
pub(crate) type Resumed = SmallVec<[Ready; 4]>;

fn is_orphan(storage: &Storage) -> bool {
    storage.orphan.dropped_at.load(Relaxed) != 0
}

fn count_memory(live: &mut Amount, storage: &Storage) {
    if !storage.orphan.has_memory.swap(true, Relaxed) {
        live.add(storage.bytes);
    }
}

/// The orphans that `job` would give their memory.
fn to_allocate(job: &Ready) -> impl Iterator<Item = &Storage> {
    job.args
        .accesses()
        .map(|access| access.storage)
        .filter(|storage| is_orphan(storage) && !storage.orphan.has_memory.load(Relaxed))
}

pub(crate) struct RunAhead {
    limit: Amount,
    /// Counts the orphans that were made.
    clock: AtomicU64,
    holds_submitters: AtomicBool,
    orphans: Mutex<Orphans>,
    submitters: WakerSet,
}

impl RunAhead {
    pub fn new(limit: Amount) -> Self {
        Self {
            limit,
            clock: AtomicU64::new(0),
            holds_submitters: AtomicBool::new(false),
            orphans: Mutex::default(),
            submitters: WakerSet::default(),
        }
    }

    #[inline]
    pub fn now(&self) -> u64 {
        self.clock.load(Relaxed)
    }

    #[inline]
    pub fn holds_submitters(&self) -> bool {
        self.holds_submitters.load(Relaxed)
    }

    /// The goal that a submitter in `domain` may go on.
    pub fn room(&self, domain: u64) -> RoomForBytes<'_> {
        RoomForBytes { run_ahead: self, domain }
    }

    /// Whether the limit is still raised.
    pub fn has_excess(&self) -> bool {
        self.orphans.lock().excess > 0
    }

    /// How many orphans have been freed, if anything is waiting for more to be.
    pub fn progress_if_holding(&self) -> Option<u64> {
        let orphans = self.orphans.lock();
        (orphans.held > 0 || self.holds_submitters()).then_some(orphans.freed)
    }

    /// Gives a storage its host copy, if it has none, and counts that if it is an orphan's.
    pub fn allocate(&self, storage: &Storage) -> Result<()> {
        if !storage.has(flags::UNALLOCATED) {
            return Ok(());
        }
        storage.allocate()?;
        // With the fence in `add_orphan`, one of the two sees that it is an orphan with memory.
        fence(SeqCst);
        if is_orphan(storage) && !storage.orphan.has_memory.load(Relaxed) {
            let mut orphans = self.orphans.lock();
            if is_orphan(storage) {
                count_memory(&mut orphans.live, storage);
            }
        }
        Ok(())
    }

    /// Takes note of a storage that has lost its last owner while tasks use it. Tells whether submitters must wait.
    pub fn add_orphan(&self, storage: &Storage) -> bool {
        if storage.bytes < SMALLEST_ORPHAN {
            return false;
        }
        let domain = storage.domain();
        let mut orphans = self.orphans.lock();
        let now = self.clock.fetch_add(1, Relaxed) + 1;
        storage.orphan.domain.store(domain, Relaxed);
        storage.orphan.dropped_at.store(now, Relaxed);
        let window = orphans.windows.entry(domain).or_default();
        window.beyond.insert(now, storage.bytes);
        window.advance(self.limit);
        fence(SeqCst);
        if storage.has(flags::UNALLOCATED) {
            return false;
        }
        count_memory(&mut orphans.live, storage);
        let is_full = orphans.is_full(self.limit);
        if is_full {
            self.holds_submitters.store(true, Relaxed);
        }
        is_full
    }

    /// Tells whether the job may start now. If so, the memory that it will take is counted.
    pub fn try_admit(&self, job: &Ready) -> bool {
        to_allocate(job).next().is_none() || self.orphans.lock().admit(job, self.limit).is_ok()
    }

    /// Returns the job unless it is held. A later call then returns it, in its turn.
    pub fn admit_or_hold(&self, job: Ready) -> Option<Ready> {
        let orphans = &mut *self.orphans.lock();
        let Err((domain, submitted_at)) = orphans.admit(&job, self.limit) else { return Some(job) };
        orphans.arrivals += 1;
        orphans.held += 1;
        orphans.windows.entry(domain).or_default().held.insert((submitted_at, orphans.arrivals), job);
        None
    }

    /// After the last task that used a storage. Returns the jobs that may now start, oldest first.
    pub fn remove_orphan(&self, storage: &Storage) -> Resumed {
        if !is_orphan(storage) {
            return Resumed::new();
        }
        let mut guard = self.orphans.lock();
        let orphans = &mut *guard;
        let dropped_at = storage.orphan.dropped_at.swap(0, Relaxed);
        let domain = storage.orphan.domain.load(Relaxed);
        orphans.freed += 1;
        if storage.orphan.has_memory.load(Relaxed) {
            orphans.live.remove(storage.bytes);
        }
        if let Some(window) = orphans.windows.get_mut(&domain) {
            if window.beyond.remove(&dropped_at).is_none() {
                window.within.remove(storage.bytes);
                window.advance(self.limit);
                // Only the oldest work pays the excess back. Later work that overtakes it may use that again.
                orphans.excess = orphans.excess.saturating_sub(storage.bytes);
            }
            if window.within.buffers == 0 {
                orphans.windows.remove(&domain);
            }
        }
        if !orphans.live.reaches(self.limit) {
            orphans.excess = 0;
        }
        self.resume_held(guard)
    }

    /// Raises the limit for a while. What the orphans wait for may be waiting for later work, unknown to the graph.
    pub fn let_through(&self, bytes: usize) -> Resumed {
        let mut orphans = self.orphans.lock();
        orphans.excess = orphans.live.bytes.saturating_sub(self.limit.bytes).saturating_add(bytes);
        self.resume_held(orphans)
    }

    fn resume_held(&self, mut guard: MutexGuard<'_, Orphans>) -> Resumed {
        let (orphans, mut resumed) = (&mut *guard, Resumed::new());
        let wakes_submitters = self.holds_submitters();
        if wakes_submitters && !orphans.is_full(self.limit) {
            self.holds_submitters.store(false, Relaxed);
        }
        if orphans.held > 0 {
            let limit = Amount { bytes: self.limit.bytes.saturating_add(orphans.excess), ..self.limit };
            for window in orphans.windows.values_mut() {
                while let Some(&(submitted_at, _)) = window.held.keys().next()
                    && (window.includes(submitted_at) || !orphans.live.reaches(limit))
                    && let Some((_, job)) = window.held.pop_first()
                {
                    to_allocate(&job).for_each(|storage| count_memory(&mut orphans.live, storage));
                    resumed.push(job);
                }
            }
            orphans.held -= resumed.len();
        }
        drop(guard);
        if wakes_submitters {
            self.submitters.wake();
        }
        resumed
    }
}

pub(crate) struct RoomForBytes<'a> {
    run_ahead: &'a RunAhead,
    domain: u64,
}

impl RoomForBytes<'_> {
    pub fn waiters(&self) -> &WakerSet {
        &self.run_ahead.submitters
    }
}

impl Goal for RoomForBytes<'_> {
    fn is_reached(&self) -> bool {
        let is_past_window =
            |orphans: &Orphans| orphans.windows.get(&self.domain).is_some_and(|it| !it.beyond.is_empty());
        !self.run_ahead.holds_submitters() || !is_past_window(&self.run_ahead.orphans.lock())
    }

    fn subscribe(&self, waker: &Waker) {
        self.run_ahead.submitters.add(waker);
    }

    fn need(&self) -> Need {
        Need::Room
    }

    fn domain(&self) -> u64 {
        self.domain
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use crate::data::storage::Home;

    #[test]
    fn later_work_may_use_the_excess_again_and_only_the_oldest_pays_it_back() {
        let run_ahead = RunAhead::new(Amount { bytes: 2 * SMALLEST_ORPHAN, buffers: 2 });
        let drop_one = || {
            let storage = Storage::from_vec(Home { root_domain: 0, maker: None }, vec![0u8; SMALLEST_ORPHAN]);
            (run_ahead.add_orphan(&storage), storage)
        };
        let [(_, oldest), (is_full, _stuck)] = [drop_one(), drop_one()];
        assert!(is_full);
        run_ahead.let_through(2 * SMALLEST_ORPHAN);
        for _ in 0..10 {
            let (is_full, overtaker) = drop_one();
            assert!(!is_full);
            run_ahead.remove_orphan(&overtaker);
        }
        let _later = drop_one();
        run_ahead.remove_orphan(&oldest);
        assert!(drop_one().0);
    }
}
