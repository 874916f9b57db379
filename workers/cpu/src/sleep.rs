//! The sleep protocol: no job is left waiting while a slot that could run it is idle.
//!
//! A slot is *busy*, *searching* (its thread has no job and is looking) or *idle* (it has no thread).
//!
//! * Whoever adds a job then calls [`wake_one`](Sleep::wake_one), which fills an idle slot unless some slot is
//!   searching already. That is what makes a stream of jobs cheap.
//! * So a slot that stops searching inherits the duty: after it has changed the counts, it looks at every queue
//!   once more and, if a job is there, calls `wake_one` itself.
//! * Each side has a sequentially consistent fence between its write and its read, so either the adder sees the
//!   new counts or the slot sees the job.
//! * A job for one particular slot cannot rely on others' searches. Its adder calls [`wake_slot`](Sleep::wake_slot)
//!   whatever the counts, and a slot that becomes idle looks at its own inbox after the same fence.

use std::sync::PoisonError;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
#[cfg(not(loom))]
use std::sync::{Mutex, atomic::AtomicU64, atomic::fence};

#[cfg(loom)]
use loom::sync::{Mutex, atomic::AtomicU64, atomic::fence};

const SEARCHING: u64 = 1;
const IDLE: u64 = 1 << 32;

pub(crate) struct Sleep<S> {
    counts: AtomicU64,
    /// The slot that was vacated last, and so has the warmest cache, is filled first.
    idle: Mutex<Vec<S>>,
}

impl<S> Sleep<S> {
    pub fn new(slots: Vec<S>) -> Self {
        Self { counts: AtomicU64::new(slots.len() as u64 * IDLE), idle: Mutex::new(slots) }
    }

    /// After adding a job: the slot, now searching, that the caller must give a thread.
    #[inline]
    pub fn wake_one(&self) -> Option<S> {
        fence(SeqCst);
        let wanted = || matches!(self.counts.load(Relaxed), counts if counts >= IDLE && counts % IDLE == 0);
        if wanted() { self.take(|idle| idle.len().checked_sub(1).filter(|_| wanted())) } else { None }
    }

    /// After adding a job for one slot: that slot, now searching, if it was idle.
    pub fn wake_slot(&self, is_it: impl Fn(&S) -> bool) -> Option<S> {
        fence(SeqCst);
        if self.counts.load(Relaxed) >= IDLE { self.take(|idle| idle.iter().rposition(is_it)) } else { None }
    }

    #[cold]
    fn take(&self, choose: impl FnOnce(&[S]) -> Option<usize>) -> Option<S> {
        let mut idle = self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let at = choose(&idle)?;
        self.counts.fetch_sub(IDLE - SEARCHING, Relaxed);
        Some(idle.remove(at))
    }

    #[inline]
    pub fn start_searching(&self) {
        self.counts.fetch_add(SEARCHING, Relaxed);
    }

    /// Tells whether the caller was the last to search, and so must look at the queues once more.
    #[inline]
    pub fn stop_searching(&self) -> bool {
        let was_last = self.counts.fetch_sub(SEARCHING, Relaxed) % IDLE == SEARCHING;
        fence(SeqCst);
        was_last
    }

    /// Makes a searching slot idle. The caller must then look at the queues, and the slot's inbox, once more.
    pub fn vacate(&self, slot: S) {
        let mut idle = self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        idle.push(slot);
        self.counts.fetch_add(IDLE - SEARCHING, Relaxed);
        drop(idle);
        fence(SeqCst);
    }

    pub fn is_idle(&self, is_it: impl Fn(&S) -> bool) -> bool {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner).iter().any(is_it)
    }

    pub fn idle_slots(&self) -> usize {
        (self.counts.load(Relaxed) / IDLE) as usize
    }
}

#[cfg(all(test, loom))]
#[path = "sleep_model.rs"]
mod model;
