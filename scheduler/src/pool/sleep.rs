//! The sleep protocol: no job is left waiting while a seat that could run it is idle.
//!
//! A seat is *busy*, *searching* (its thread has no job and is looking) or *idle* (it has no thread).
//!
//! * Whoever adds a job then calls [`wake_one`](Sleep::wake_one), which fills an idle seat unless some seat is
//!   searching already. That is what makes a stream of jobs cheap.
//! * So a seat that stops searching inherits the duty: after it has changed the counts, it looks at every queue
//!   once more and, if a job is there, calls `wake_one` itself.
//! * Each side has a sequentially consistent fence between its write and its read, so either the adder sees the
//!   new counts or the seat sees the job.
//! * A job for one particular seat cannot rely on others' searches. Its adder calls [`wake_seat`](Sleep::wake_seat)
//!   whatever the counts, and a seat that becomes idle looks at its own inbox after the same fence.

use std::sync::PoisonError;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use crate::sync::{AtomicU64, Mutex, fence};

const SEARCHING: u64 = 1;
const IDLE: u64 = 1 << 32;

pub(super) struct Sleep<S> {
    counts: AtomicU64,
    /// The seat that was vacated last, and so has the warmest cache, is filled first.
    idle: Mutex<Vec<S>>,
}

impl<S> Sleep<S> {
    pub fn new(seats: Vec<S>) -> Self {
        Self { counts: AtomicU64::new(seats.len() as u64 * IDLE), idle: Mutex::new(seats) }
    }

    /// After adding a job: the seat, now searching, that the caller must give a thread.
    #[inline]
    pub fn wake_one(&self) -> Option<S> {
        fence(SeqCst);
        let wanted = || matches!(self.counts.load(Relaxed), counts if counts >= IDLE && counts % IDLE == 0);
        if wanted() { self.take(|idle| idle.len().checked_sub(1).filter(|_| wanted())) } else { None }
    }

    /// After adding a job for one seat: that seat, now searching, if it was idle.
    pub fn wake_seat(&self, is_it: impl Fn(&S) -> bool) -> Option<S> {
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

    /// Makes a searching seat idle. The caller must then look at the queues, and the seat's inbox, once more.
    pub fn vacate(&self, seat: S) {
        let mut idle = self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        idle.push(seat);
        self.counts.fetch_add(IDLE - SEARCHING, Relaxed);
        drop(idle);
        fence(SeqCst);
    }

    pub fn is_idle(&self, is_it: impl Fn(&S) -> bool) -> bool {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner).iter().any(is_it)
    }

    pub fn idle_seats(&self) -> usize {
        (self.counts.load(Relaxed) / IDLE) as usize
    }
}

#[cfg(all(test, loom))]
#[path = "sleep_model.rs"]
mod model;
