//! Bounds how many tasks use a resource at once.
//!
//! A task takes its limits one by one and keeps each while it waits for the next, so it is never starved. That is free
//! of deadlock as long as all take them in one order. A task takes its turns with commuting data first, and then its
//! limits in the order in which they were made. Its children, or a run's tasks, take theirs after that. Each limit
//! remembers those that come after it, and a call that goes against that is refused.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};

use super::node::NodeId;
use super::node::ready::Ready;
use crate::raw::links::Dependency;

/// Set in the rank of each of the program's limits.
const AFTER_TURNS: u64 = 1 << 63;

#[derive(Default)]
struct Permits {
    holders: FxHashSet<Dependency>,
    /// The tasks whose turn has come, by priority and then in order of arrival.
    queues: BTreeMap<Reverse<i8>, VecDeque<Ready>>,
}

impl Permits {
    fn has_queue(&self) -> bool {
        self.queues.values().any(|queue| !queue.is_empty())
    }
}

struct Shared {
    count: usize,
    rank: u64,
    /// The root domain of the scheduler that first used the limit, which alone may: it runs whatever gets a permit.
    scheduler: OnceLock<u64>,
    permits: Mutex<Permits>,
    /// The limits that are taken while this one is held, by rank.
    later: Mutex<FxHashMap<u64, Weak<Shared>>>,
}

/// A bound on how many tasks run at once, such as those that use one database. A clone is the same limit.
///
/// [`Call::limit`](crate::Call::limit) puts a task under it. A task that waits for its turn holds no worker, and a
/// task gives its turn back however it ends.
///
/// ```
/// # let scheduler = cerium::start()?;
/// let connections = cerium::Limit::new(2);
/// let fetch = |page: u32| cerium::closure("fetch", (), move |()| Ok(page)).limit(&connections);
/// scheduler.spawn_all((0..10).map(fetch))?.wait()?;
/// # Ok::<(), cerium::Error>(())
/// ```
#[derive(Clone)]
pub struct Limit(Arc<Shared>);

impl Limit {
    /// A limit of `count` tasks. A call under a limit of 0 is refused.
    pub fn new(count: usize) -> Self {
        Self::ranked(count, AFTER_TURNS)
    }

    /// What keeps the tasks that commute on one region apart.
    pub(super) fn turn() -> Self {
        Self::ranked(1, 0)
    }

    fn ranked(count: usize, class: u64) -> Self {
        static MADE: AtomicU64 = AtomicU64::new(0);
        Self(Arc::new(Shared {
            count,
            rank: class | MADE.fetch_add(1, Relaxed),
            scheduler: OnceLock::new(),
            permits: Mutex::default(),
            later: Mutex::default(),
        }))
    }

    /// Tells limits apart, and gives the order in which a task takes its own.
    pub(crate) fn rank(&self) -> u64 {
        self.0.rank
    }

    /// Whether it is a [`turn`](Self::turn), which is part of the order of accesses.
    pub(crate) fn is_turn(&self) -> bool {
        self.rank() < AFTER_TURNS
    }

    /// Why the scheduler with this root domain cannot use the limit.
    pub(super) fn why_unusable(&self, scheduler: u64) -> Option<&'static str> {
        if self.0.count == 0 {
            return Some("its limit is 0, so it could never run");
        }
        (*self.0.scheduler.get_or_init(|| scheduler) != scheduler)
            .then_some("its limit belongs to another scheduler")
    }

    /// Notes that `next` is taken while this limit is held. Otherwise, says why it must not be.
    pub(super) fn precede(&self, next: &Self) -> Result<(), &'static str> {
        static CHANGING_ORDER: Mutex<()> = Mutex::new(());
        if self.rank() == next.rank() {
            return Err(
                "a task that it is part of is under the same limit, so they could wait for each other",
            );
        } else if self.0.later.lock().contains_key(&next.rank()) {
            return Ok(());
        }
        let _changing = CHANGING_ORDER.lock();
        if next.leads_to(self) {
            return Err(
                "other tasks take two of its limits in the opposite order, so they could wait for each other: \
                 a parent's come before its children's, and one call's in the order in which they were made",
            );
        }
        let mut later = self.0.later.lock();
        if later.len() == later.capacity() {
            later.retain(|_, limit| limit.strong_count() > 0);
            // Room for as many again, so that the search is not repeated for every limit.
            let kept = later.len();
            later.reserve(kept);
        }
        later.insert(next.rank(), Arc::downgrade(&next.0));
        Ok(())
    }

    fn leads_to(&self, other: &Self) -> bool {
        let (mut seen, mut next) = (FxHashSet::default(), vec![self.0.clone()]);
        while let Some(limit) = next.pop() {
            for (&rank, later) in limit.later.lock().iter() {
                if seen.insert(rank) {
                    next.extend(later.upgrade());
                }
            }
        }
        seen.contains(&other.rank())
    }

    /// Returns the job with a permit, or keeps it until there is one.
    pub(crate) fn acquire(&self, job: Ready) -> Option<Ready> {
        let mut permits = self.0.permits.lock();
        if permits.holders.len() < self.0.count {
            permits.holders.insert(job.node().id().dependency());
            return Some(job);
        }
        permits.queues.entry(Reverse(job.route().priority())).or_default().push_back(job);
        None
    }

    /// Takes a task's permit back, if it has one. Returns the job that has it now.
    pub(crate) fn release(&self, task: Dependency) -> Option<Ready> {
        let mut permits = self.0.permits.lock();
        if !permits.holders.remove(&task) {
            return None;
        }
        let next = permits.queues.values_mut().find_map(VecDeque::pop_front)?;
        permits.holders.insert(next.node().id().dependency());
        Ready::prefetch_queue(permits.queues.values().flatten());
        Some(next)
    }

    /// Takes the `chosen` jobs out of the queue, without a permit. Tells whether any are left.
    ///
    /// It is for [`between_searches`](super::wait_graph::between_searches), since a search reads the queued nodes.
    pub(crate) fn withdraw(&self, mut chosen: impl FnMut(&Ready) -> bool, into: &mut Vec<Ready>) -> bool {
        let mut permits = self.0.permits.lock();
        for queue in permits.queues.values_mut() {
            for job in std::mem::take(queue) {
                if chosen(&job) { into.push(job) } else { queue.push_back(job) }
            }
        }
        permits.has_queue()
    }

    /// The tasks that cannot leave the queue before `task` gives its permit back. `None` if that depends on another
    /// holder, which is not known to be stuck.
    pub(super) fn queued_behind(
        &self,
        task: Dependency,
        is_stuck: impl Fn(&Dependency) -> bool,
    ) -> Option<Vec<NodeId>> {
        let permits = self.0.permits.lock();
        if !permits.has_queue() || !permits.holders.contains(&task) {
            return Some(Vec::new());
        }
        let stays =
            |job: &&Ready| self.is_turn() || !job.node().is_cancelled() && job.node().deadline().is_none();
        let queued = || permits.queues.values().flatten().filter(stays).map(|job| job.node().id()).collect();
        permits.holders.iter().all(is_stuck).then(queued)
    }
}

impl fmt::Debug for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Limit").field(&self.0.count).finish()
    }
}
