//! A queue of jobs that have priorities.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use crate::graph::node::Ready;

/// How many of the newest jobs of one priority a waiting task looks through for its descendants.
const REACH: usize = 1024;

type Rank = (Reverse<i8>, u64);

/// Jobs by priority, and then in order of arrival.
#[derive(Default)]
pub(super) struct Ranked {
    len: AtomicUsize,
    /// With the number that have ever arrived.
    jobs: Mutex<(BTreeMap<Rank, Ready>, u64)>,
}

impl Ranked {
    pub fn push(&self, job: Ready) {
        let (jobs, arrivals) = &mut *self.jobs.lock();
        *arrivals += 1;
        jobs.insert((Reverse(job.node().route().priority()), *arrivals), job);
        self.len.store(jobs.len(), Relaxed);
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len.load(Relaxed) == 0
    }

    #[inline]
    pub fn pop(&self) -> Option<Ready> {
        if self.is_empty() {
            return None;
        }
        let (jobs, _) = &mut *self.jobs.lock();
        let (_, job) = jobs.pop_first()?;
        self.len.store(jobs.len(), Relaxed);
        Some(job)
    }

    /// The newest wanted job of the highest priority that has one within reach.
    #[inline]
    pub fn take_newest(&self, is_wanted: impl Fn(&Ready) -> bool) -> Option<Ready> {
        if self.is_empty() {
            return None;
        }
        let (jobs, _) = &mut *self.jobs.lock();
        let after = |priority| Some(jobs.range((priority, u64::MAX)..).next()?.0.0);
        let mut priorities = std::iter::successors(Some(jobs.first_key_value()?.0.0), |&last| after(last));
        let (&rank, _) = priorities.find_map(|priority| {
            jobs.range((priority, 0)..(priority, u64::MAX)).rev().take(REACH).find(|(_, job)| is_wanted(job))
        })?;
        let job = jobs.remove(&rank);
        self.len.store(jobs.len(), Relaxed);
        job
    }
}
