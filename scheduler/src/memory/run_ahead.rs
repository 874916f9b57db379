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

use super::storage::{Hot, Storage, StorageRef, irregular};
use crate::core::Core;
use crate::graph::node::Ready;
use crate::graph::wait::{Goal, Waiters};
use crate::graph::wait_graph::Need;

/// Smaller buffers are left to the limit on tasks, which at its default keeps them within 128 MiB.
pub(crate) const SMALLEST: usize = 4096;

/// Some orphans.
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

/// What a storage notes of being an orphan. It changes only under the lock.
#[derive(Default)]
pub(crate) struct Orphan {
    /// The clock's time, or 0 while it has an owner.
    dropped_at: AtomicU64,
    domain: AtomicU64,
    has_memory: AtomicBool,
}

/// The orphans and held tasks of one domain.
#[derive(Default)]
struct Window {
    within: Amount,
    /// The sizes of the later orphans, by when they were dropped.
    beyond: BTreeMap<u64, usize>,
    /// By the earliest time at which they can have been submitted, and then in order of arrival.
    held: BTreeMap<(u64, u64), Ready>,
}

impl Window {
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
    windows: FxHashMap<u64, Window>,
    /// Those that have memory.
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
}

fn count_memory(live: &mut Amount, storage: &Hot) {
    if !storage.orphan.has_memory.swap(true, Relaxed) {
        live.add(storage.bytes);
    }
}

/// The orphans that `job` would give their memory.
fn to_allocate(job: &Ready) -> impl Iterator<Item = StorageRef> {
    job.args.storages().filter(|storage| storage.is_orphan() && !storage.orphan.has_memory.load(Relaxed))
}

pub(crate) struct RunAhead {
    limit: Amount,
    /// Counts the orphans that were made.
    clock: AtomicU64,
    holds_submitters: AtomicBool,
    orphans: Mutex<Orphans>,
    submitters: Waiters,
}

impl RunAhead {
    pub fn new(limit: Amount) -> Self {
        Self {
            limit,
            clock: AtomicU64::new(0),
            holds_submitters: AtomicBool::new(false),
            orphans: Mutex::default(),
            submitters: Waiters::default(),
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

    /// That a submitter in `domain` may go on.
    pub fn room(&self, domain: u64) -> Room<'_> {
        Room { run_ahead: self, domain }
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
}

impl Hot {
    fn is_orphan(&self) -> bool {
        self.orphan.dropped_at.load(Relaxed) != 0
    }

    /// After it was given its memory, by a task that began before it was dropped or by a device.
    pub(super) fn count_if_orphan(&self) {
        // With the fence in `adopt`, one of the two sees that it is an orphan with memory.
        fence(SeqCst);
        if self.is_orphan() && !self.orphan.has_memory.load(Relaxed) {
            let mut orphans = self.core.run_ahead.orphans.lock();
            if self.is_orphan() {
                count_memory(&mut orphans.live, self);
            }
        }
    }
}

impl Core {
    /// Takes note of a storage that has lost its last owner while tasks use it.
    pub(super) fn adopt(&self, storage: &Storage) {
        if storage.bytes < SMALLEST {
            return;
        }
        let (run_ahead, domain) = (&self.run_ahead, storage.current_domain());
        let mut orphans = run_ahead.orphans.lock();
        let now = run_ahead.clock.fetch_add(1, Relaxed) + 1;
        storage.orphan.domain.store(domain, Relaxed);
        storage.orphan.dropped_at.store(now, Relaxed);
        let window = orphans.windows.entry(domain).or_default();
        window.beyond.insert(now, storage.bytes);
        window.advance(run_ahead.limit);
        fence(SeqCst);
        if storage.irregular() & irregular::UNALLOCATED == 0 {
            count_memory(&mut orphans.live, storage);
            if orphans.is_full(run_ahead.limit) {
                run_ahead.holds_submitters.store(true, Relaxed);
                drop(orphans);
                self.monitor.hurry();
            }
        }
    }

    /// Returns the job unless it is held. Then it is dispatched again in its turn.
    pub(crate) fn hold_if_ahead(&self, job: Ready) -> Option<Ready> {
        let Some(first) = to_allocate(&job).next() else { return Some(job) };
        let submitted_at = job.args.storages().map(|storage| storage.first_used_at()).max().unwrap_or(0);
        let mut guard = self.run_ahead.orphans.lock();
        let (is_full, orphans) = (guard.is_full(self.run_ahead.limit), &mut *guard);
        match orphans.windows.get_mut(&first.orphan.domain.load(Relaxed)) {
            Some(window) if is_full && !window.includes(submitted_at) => {
                orphans.arrivals += 1;
                orphans.held += 1;
                window.held.insert((submitted_at, orphans.arrivals), job);
                drop(guard);
                self.monitor.hurry();
                None
            }
            _ => {
                to_allocate(&job).for_each(|storage| count_memory(&mut orphans.live, &storage));
                Some(job)
            }
        }
    }

    /// After the last task that used a storage.
    pub(crate) fn forget_orphan(&self, storage: &Storage) {
        if !storage.is_orphan() {
            return;
        }
        let mut guard = self.run_ahead.orphans.lock();
        let orphans = &mut *guard;
        let (dropped_at, domain) =
            (storage.orphan.dropped_at.swap(0, Relaxed), storage.orphan.domain.load(Relaxed));
        orphans.freed += 1;
        if storage.orphan.has_memory.load(Relaxed) {
            orphans.live.remove(storage.bytes);
        }
        if let Some(window) = orphans.windows.get_mut(&domain) {
            if window.beyond.remove(&dropped_at).is_none() {
                window.within.remove(storage.bytes);
                window.advance(self.run_ahead.limit);
                // Only the oldest work pays the excess back. Later work that overtakes it may use that again.
                orphans.excess = orphans.excess.saturating_sub(storage.bytes);
            }
            if window.within.buffers == 0 {
                orphans.windows.remove(&domain);
            }
        }
        if !orphans.live.reaches(self.run_ahead.limit) {
            orphans.excess = 0;
        }
        self.resume_held(guard);
    }

    /// Raises the limit for a while. What the orphans wait for may be waiting for later work, unknown to the graph.
    pub(crate) fn let_bytes_through(&self, bytes: usize) {
        let mut orphans = self.run_ahead.orphans.lock();
        orphans.excess = orphans.live.bytes.saturating_sub(self.run_ahead.limit.bytes).saturating_add(bytes);
        self.resume_held(orphans);
    }

    fn resume_held(&self, mut guard: MutexGuard<'_, Orphans>) {
        let (run_ahead, orphans, mut resumed) = (&self.run_ahead, &mut *guard, SmallVec::<[Ready; 4]>::new());
        let wakes_submitters = run_ahead.holds_submitters();
        if wakes_submitters && !orphans.is_full(run_ahead.limit) {
            run_ahead.holds_submitters.store(false, Relaxed);
        }
        if orphans.held > 0 {
            let limit =
                Amount { bytes: run_ahead.limit.bytes.saturating_add(orphans.excess), ..run_ahead.limit };
            for window in orphans.windows.values_mut() {
                while let Some(&(submitted_at, _)) = window.held.keys().next()
                    && (window.includes(submitted_at) || !orphans.live.reaches(limit))
                    && let Some((_, job)) = window.held.pop_first()
                {
                    to_allocate(&job).for_each(|storage| count_memory(&mut orphans.live, &storage));
                    resumed.push(job);
                }
            }
            orphans.held -= resumed.len();
        }
        drop(guard);
        // A worker takes its newest job first.
        resumed.into_iter().rev().for_each(|job| self.dispatch_on_host(job));
        if wakes_submitters {
            run_ahead.submitters.wake();
        }
    }
}

pub(crate) struct Room<'a> {
    run_ahead: &'a RunAhead,
    domain: u64,
}

impl Room<'_> {
    pub fn waiters(&self) -> &Waiters {
        &self.run_ahead.submitters
    }
}

impl Goal for Room<'_> {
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
