//! Bounds how many tasks use a resource at once.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;

use super::node::NodeId;
use super::node::ready::Ready;
use crate::raw::links::Dependency;

struct Permits {
    count: usize,
    /// The root domain of the scheduler that first used the limit, which alone may: it runs whatever gets a permit.
    scheduler: Option<u64>,
    holders: Vec<Dependency>,
    /// The tasks whose turn has come, by priority and then in order of arrival.
    queue: BTreeMap<(Reverse<i8>, u64), Ready>,
    arrivals: u64,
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
pub struct Limit(Arc<Mutex<Permits>>);

impl Limit {
    /// A limit of `count` tasks. A call under a limit of 0 is refused.
    pub fn new(count: usize) -> Self {
        let permits =
            Permits { count, scheduler: None, holders: Vec::new(), queue: BTreeMap::new(), arrivals: 0 };
        Self(Arc::new(Mutex::new(permits)))
    }

    /// The order in which a task takes its limits, so that no two tasks wait for each other's.
    pub(crate) fn address(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    /// Why the scheduler with this root domain cannot use the limit.
    pub(crate) fn why_unusable(&self, scheduler: u64) -> Option<&'static str> {
        let mut permits = self.0.lock();
        if permits.count == 0 {
            return Some("its limit is 0, so it could never run");
        }
        (*permits.scheduler.get_or_insert(scheduler) != scheduler)
            .then_some("its limit belongs to another scheduler")
    }

    /// Returns the job with a permit, or keeps it until there is one.
    pub(super) fn acquire(&self, job: Ready) -> Option<Ready> {
        let mut permits = self.0.lock();
        if permits.holders.len() < permits.count {
            permits.holders.push(job.node().id().dependency());
            return Some(job);
        }
        permits.arrivals += 1;
        let turn = (Reverse(job.route().priority()), permits.arrivals);
        permits.queue.insert(turn, job);
        None
    }

    /// Takes a task's permit back. Returns the job that has it now.
    pub(crate) fn release(&self, task: Dependency) -> Option<Ready> {
        let mut permits = self.0.lock();
        let at = permits.holders.iter().position(|holder| *holder == task)?;
        permits.holders.swap_remove(at);
        let (_, next) = permits.queue.pop_first()?;
        permits.holders.push(next.node().id().dependency());
        Some(next)
    }

    /// The tasks in the queue, if `task` holds a permit and every holder `is_stuck`.
    pub(super) fn queued_behind(
        &self,
        task: Dependency,
        is_stuck: impl Fn(&Dependency) -> bool,
    ) -> Vec<NodeId> {
        let permits = self.0.lock();
        // Only for the last holder to be found, so that a search passes a long queue once.
        if !permits.holders.contains(&task) || !permits.holders.iter().all(is_stuck) {
            return Vec::new();
        }
        permits.queue.values().map(|job| job.node().id()).collect()
    }
}

impl fmt::Debug for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let count = self.0.lock().count;
        f.debug_tuple("Limit").field(&count).finish()
    }
}
