//! Keeps workers off the heels of a thread that is submitting as fast as it can.
//!
//! Workers that keep up with a submitter take every cache line that it is about to use, and slow it several times
//! over. So once they have run dry, they leave its new jobs alone for a moment, but only while it keeps its pace:
//! a task that is submitted alone, or last, is not delayed by more than one judgement.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Instant;

/// All in nanoseconds.
const HEAD_START: u64 = 200_000;
const JUDGE_EVERY: u64 = 4_000;
const SLOWEST_STREAM: u64 = 1_500;

pub(super) struct Headway {
    epoch: Instant,
    judged_at: AtomicU64,
    submitted: AtomicU64,
    is_streaming: AtomicBool,
    held_until: AtomicU64,
}

impl Headway {
    pub fn new() -> Self {
        let (judged_at, submitted, is_streaming, held_until) = Default::default();
        Self { epoch: Instant::now(), judged_at, submitted, is_streaming, held_until }
    }

    pub fn now(&self) -> u64 {
        self.epoch.elapsed().as_nanos() as u64
    }

    /// `submitted` reads the submitters' own count, which costs them a miss, so only one worker does, and rarely.
    pub fn is_held(&self, now: u64, submitted: impl FnOnce() -> u64) -> bool {
        let last = self.judged_at.load(Relaxed);
        if now >= last + JUDGE_EVERY && self.judged_at.compare_exchange(last, now, Relaxed, Relaxed).is_ok() {
            let submitted = submitted();
            let new = submitted.saturating_sub(self.submitted.swap(submitted, Relaxed));
            self.is_streaming.store(new * SLOWEST_STREAM >= now - last, Relaxed);
        }
        self.is_streaming.load(Relaxed) && now < self.held_until.load(Relaxed)
    }

    pub fn ran_dry(&self, now: u64) {
        if self.is_streaming.load(Relaxed) {
            self.held_until.store(now + HEAD_START, Relaxed);
        }
    }
}
