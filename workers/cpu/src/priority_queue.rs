//! A queue of jobs that have priorities.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use crate::Job;

/// How many of the newest jobs of one priority are looked through, which bounds the time under the lock.
const SEARCH_LIMIT: usize = 1024;

struct Jobs<J> {
    by_rank: BTreeMap<(Reverse<i8>, u64), J>,
    arrivals: u64,
}

/// Jobs by priority, and then in order of arrival.
pub(crate) struct PriorityQueue<J> {
    len: AtomicUsize,
    jobs: Mutex<Jobs<J>>,
}

impl<J: Job> PriorityQueue<J> {
    pub fn new() -> Self {
        Self { len: AtomicUsize::new(0), jobs: Mutex::new(Jobs { by_rank: BTreeMap::new(), arrivals: 0 }) }
    }

    pub fn push(&self, job: J) {
        let Jobs { by_rank, arrivals } = &mut *self.jobs.lock();
        *arrivals += 1;
        by_rank.insert((Reverse(job.priority()), *arrivals), job);
        self.len.store(by_rank.len(), Relaxed);
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len.load(Relaxed) == 0
    }

    #[inline]
    pub fn pop(&self) -> Option<J> {
        if self.is_empty() { None } else { self.pop_locked() }
    }

    fn pop_locked(&self) -> Option<J> {
        let jobs = &mut self.jobs.lock().by_rank;
        let (_, job) = jobs.pop_first()?;
        self.len.store(jobs.len(), Relaxed);
        Some(job)
    }

    /// The newest wanted job of the highest priority that has one within the limit of the search.
    pub fn take_newest(&self, is_wanted: impl Fn(&J) -> bool) -> Option<J> {
        if self.is_empty() {
            return None;
        }
        let jobs = &mut self.jobs.lock().by_rank;
        let (mut priority, _) = *jobs.keys().next()?;
        loop {
            let mut newest = jobs.range((priority, 0)..(priority, u64::MAX)).rev().take(SEARCH_LIMIT);
            if let Some((&rank, _)) = newest.find(|(_, job)| is_wanted(job)) {
                self.len.store(jobs.len() - 1, Relaxed);
                return jobs.remove(&rank);
            }
            (priority, _) = *jobs.range((priority, u64::MAX)..).next()?.0;
        }
    }
}
