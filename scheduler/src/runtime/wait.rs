//! How a thread waits, and how it finds out that the wait could never end.

use std::sync::Arc;
use std::task::{Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use cerium_pool::{Backoff, Executor};

use super::Runtime;
use super::worker::{WorkerContext, is_scheduler_at_work};
use crate::data::storage::Storage;
use crate::device::devices::BusyPolling;
use crate::error::{Error, ErrorKind, Result};
use crate::graph::family::Family;
use crate::graph::node::{NodeId, NodeRef};
use crate::graph::route::Route;
use crate::graph::wait::Goal;
use crate::graph::wait_graph::{HeldGuard, Need, while_listed};
use crate::raw::fork::refuse_inherited;

/// The search for a deadlock walks the graph, so it is made only once a wait has lasted, and ever more rarely.
const FIRST_SEARCH: Duration = Duration::from_millis(1);
const RAREST_SEARCH: Duration = Duration::from_secs(1);

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

thread_local! {
    /// One for all of a thread's waits, so that those that time out do not add up in a set of wakers.
    static UNPARK: Waker = unpark_this_thread();
}

fn unpark_this_thread() -> Waker {
    Waker::from(Arc::new(Unpark(thread::current())))
}

/// Waits, and tells whether the goal was reached by the deadline. A worker meanwhile runs its task's descendants, or
/// lends its slot to another thread. The thread stays awake for as long as a device would be polled, if one is.
pub(crate) fn wait_for(
    goal: &impl Goal,
    deadline: Option<Instant>,
    devices: Option<&BusyPolling>,
) -> Result<bool> {
    if goal.is_reached() {
        return Ok(true);
    }
    refuse_inherited(goal.domain())?;
    if deadline.is_none() && is_scheduler_at_work() {
        let message = "a destructor or a callback that the scheduler runs cannot wait: spawn a task for that";
        return Err(Error::new(ErrorKind::Deadlock, message));
    }
    // A task that ran on this stack could need one of its guards.
    let may_help = deadline.is_none() && !HeldGuard::any();
    WorkerContext::with_current(|worker| {
        let (mut backoff, mut like_device) = (Backoff::before_parking(), Backoff::new());
        while !goal.is_reached() {
            if may_help && worker.is_some_and(WorkerContext::help) {
                backoff.reset();
                continue;
            }
            if devices.is_some_and(BusyPolling::is_under_way) && like_device.is_spinning() {
                backoff.reset();
            }
            if !backoff.is_spinning() || deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                return sleep(goal, deadline, worker);
            }
            // The workers may need this very core.
            thread::yield_now();
        }
        Ok(true)
    })
}

fn sleep(goal: &impl Goal, deadline: Option<Instant>, worker: Option<&WorkerContext<'_>>) -> Result<bool> {
    let waker = UNPARK.try_with(Waker::clone).unwrap_or_else(|_| unpark_this_thread());
    // Waits for one's own children only lead downwards, so a cycle has another kind of wait, and that finds it.
    let may_be_in_cycle =
        HeldGuard::any() || worker.is_some_and(|worker| !worker.is_parent_of(goal.domain()));
    // This can run callbacks, which must not find the thread listed.
    worker.inspect(|worker| worker.flush());
    // The slot comes back after the waiter has left the list.
    let mut _lent_slot = None;
    let park_until_reached = |find_deadlock: &dyn Fn() -> Option<Error>| {
        // Only now, since this may be when the monitor looks for what the waiter needs.
        _lent_slot = worker.map(|worker| worker.thread.lend_slot(worker.with_task(|task| task.is_some())));
        let (mut interval, mut search_at) = (FIRST_SEARCH, Instant::now() + FIRST_SEARCH);
        loop {
            goal.subscribe(&waker);
            if goal.is_reached() {
                return Ok(true);
            }
            let now = Instant::now();
            match deadline {
                Some(deadline) if now >= deadline => return Ok(false),
                Some(deadline) => thread::park_timeout(deadline - now),
                None if !may_be_in_cycle => thread::park(),
                None if now < search_at => thread::park_timeout(search_at - now),
                None => {
                    find_deadlock().map_or(Ok(()), Err)?;
                    interval = RAREST_SEARCH.min(interval * 4);
                    search_at = Instant::now() + interval;
                }
            }
        }
    };
    // SAFETY: it runs none of the program's code, which alone has the guards.
    unsafe { as_waiter(goal.need(), deadline.is_some(), park_until_reached) }
}

/// Revokes borrowed memory after a wait for `node` has failed. A running task that is part of the same cycle must be
/// able to find this thread in it, or it would never end.
pub(crate) fn revoke_as_waiter(storage: &Storage, node: NodeId) {
    // SAFETY: revoking only waits.
    unsafe { as_waiter(Need::Node(node.dependency()), false, |_| storage.revoke()) }
}

/// # Safety
/// As [`while_listed`].
unsafe fn as_waiter<R>(
    need: Need,
    has_deadline: bool,
    wait: impl FnOnce(&dyn Fn() -> Option<Error>) -> R,
) -> R {
    // SAFETY: by the caller's promise.
    let listed = |task: Option<(NodeRef<'_>, u64)>| unsafe { while_listed(need, task, has_deadline, wait) };
    WorkerContext::with_current(|worker| match worker {
        Some(worker) => worker.with_task(|task| listed(task.zip(Some(worker.runtime.domain)))),
        None => listed(None),
    })
}

/// Fails if children are behind a guard that their parent forgot. Those cannot start while this thread is here, and the
/// others are waited for.
pub(super) fn wait_for_children(family: &Family, devices: &BusyPolling) -> Result<()> {
    let Err(error) = wait_for(family, None, Some(devices)) else { return Ok(()) };
    // In this order, since a child that runs can add one that is stuck.
    while family.need().count_behind_own_guards() < family.unfinished() {
        let _ = wait_for(family, Some(Instant::now() + 5 * FIRST_SEARCH), None);
    }
    Err(error)
}

/// Waits until no task is unfinished or, inside a task, none of its children. Reports the failures that nobody saw.
pub(crate) fn wait_for_all(runtime: &Runtime) -> Result<()> {
    let has_no_children =
        |task: Option<NodeRef<'_>>| task.is_none_or(|task| task.route().has(Route::CONTINUATION));
    if WorkerContext::with_own(runtime, |worker| {
        worker.is_some_and(|worker| worker.with_task(has_no_children))
    }) {
        let message = "a continuation or a callback cannot wait for all tasks, since they wait for it";
        return Err(Error::new(ErrorKind::Deadlock, message));
    }
    let devices = Some(&*runtime.devices.polling);
    match runtime.current_family() {
        Some(family) => wait_for(&*family, None, devices).and_then(|_| family.failures.report()),
        None => wait_for(&runtime.throttle.idle(), None, devices).and_then(|_| runtime.failures.report()),
    }
}
