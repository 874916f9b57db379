//! Gives a head start to a thread that is submitting as fast as it can.
//!
//! Workers that keep up with a submitter take every cache line that it is about to use, and slow it several times
//! over. So once they have run out of jobs, they leave its new ones alone for a moment, but only while it keeps its
//! rate: a job that is submitted alone, or last, is delayed by one measurement of the rate at most.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Instant;

/// Long enough for about a thousand submissions, which then share the cost of moving the queue's lines.
const HEAD_START_NS: u64 = 200_000;
/// Reading the submitter's count costs it a cache miss of some 100 ns, which is then under 3% of its time.
const MEASURE_EVERY_NS: u64 = 4_000;
/// About what a submission costs when every line is taken from it. A slower submitter is held up by something else.
const SLOWEST_SUBMISSION_NS: u64 = 1_500;

pub(crate) struct HeadStart {
    epoch: Instant,
    measured_at: AtomicU64,
    submitted: AtomicU64,
    is_streaming: AtomicBool,
    lasts_until: AtomicU64,
}

impl HeadStart {
    pub fn new() -> Self {
        Self {
            epoch: Instant::now(),
            measured_at: AtomicU64::new(0),
            submitted: AtomicU64::new(0),
            is_streaming: AtomicBool::new(false),
            lasts_until: AtomicU64::new(0),
        }
    }

    fn now(&self) -> u64 {
        self.epoch.elapsed().as_nanos() as u64
    }

    /// Whether submitted jobs are to be left alone. `submitted` reads the submitters' count.
    pub fn is_running(&self, submitted: impl FnOnce() -> u64) -> bool {
        let (now, last) = (self.now(), self.measured_at.load(Relaxed));
        if now >= last + MEASURE_EVERY_NS
            && self.measured_at.compare_exchange(last, now, Relaxed, Relaxed).is_ok()
        {
            let submitted = submitted();
            let new = submitted.saturating_sub(self.submitted.swap(submitted, Relaxed));
            self.is_streaming.store(new * SLOWEST_SUBMISSION_NS >= now - last, Relaxed);
        }
        self.is_streaming.load(Relaxed) && now < self.lasts_until.load(Relaxed)
    }

    /// After the workers have taken every submitted job.
    pub fn begin_if_streaming(&self) {
        if self.is_streaming.load(Relaxed) {
            self.lasts_until.store(self.now() + HEAD_START_NS, Relaxed);
        }
    }
}
