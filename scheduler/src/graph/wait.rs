//! How a thread waits, and how it finds out that the wait could never end.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::task::{Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use smallvec::SmallVec;

use super::node::NodeId;
use crate::core::is_between_tasks;
use crate::device::Vigil;
use crate::memory::guard;
use crate::pool::runner::Runner;
use crate::{Error, ErrorKind, Result};

/// Waking a thread takes about this long, so a shorter wait is cheaper spun out.
const SPIN: Duration = Duration::from_micros(50);
/// The search for a deadlock walks the graph, so it is made only once a wait has lasted, and ever more rarely.
const FIRST_SEARCH: Duration = Duration::from_millis(1);
const RAREST_SEARCH: Duration = Duration::from_secs(1);

/// Something to wait for.
pub(crate) trait Goal {
    fn is_reached(&self) -> bool;

    /// Has `waker` woken when the goal may have been reached. The caller then looks once more before it sleeps.
    fn subscribe(&self, waker: &Waker);

    /// Whether it cannot be reached before `node`, which is waiting, has finished.
    fn needs(&self, node: NodeId) -> bool;

    /// The domain of the tasks that it waits for.
    fn domain(&self) -> u64;
}

#[derive(Default)]
pub(crate) struct Waiters(Mutex<SmallVec<[Waker; 1]>>);

impl Waiters {
    pub fn add(&self, waker: &Waker) {
        // An executor's `clone` and `drop` are user code, so they happen outside the lock.
        let waker = waker.clone();
        let mut wakers = self.0.lock();
        if !wakers.iter().any(|known| known.will_wake(&waker)) {
            wakers.push(waker);
        }
    }

    pub fn wake(&self) {
        let wakers = std::mem::take(&mut *self.0.lock());
        for waker in wakers {
            let _ = crate::error::contain(|| waker.wake());
        }
    }
}

/// Something that happens once.
#[derive(Default)]
pub(crate) struct Signal {
    fired: AtomicBool,
    waiters: Waiters,
}

impl Signal {
    pub fn fire(&self) {
        self.fired.store(true, Release);
        self.waiters.wake();
    }

    pub fn has_fired(&self) -> bool {
        self.fired.load(Acquire)
    }

    pub fn subscribe(&self, waker: &Waker) {
        self.waiters.add(waker);
    }
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

thread_local! {
    /// One for all of a thread's waits, so that those that time out do not add up in a list of waiters.
    static UNPARK: Waker = unpark_this_thread();
}

fn unpark_this_thread() -> Waker {
    Waker::from(Arc::new(Unpark(thread::current())))
}

/// Waits, and tells whether the goal was reached by the deadline.
/// A worker meanwhile runs its task's descendants, or gives its seat to another thread.
pub(crate) fn block(goal: &impl Goal, deadline: Option<Instant>) -> Result<bool> {
    if goal.is_reached() {
        return Ok(true);
    }
    if deadline.is_none() && is_between_tasks() {
        let message = "a destructor or a callback that the scheduler runs cannot wait: spawn a task for that";
        return Err(Error::new(ErrorKind::Deadlock, message));
    }
    // A task that ran on this stack could need one of its guards.
    let may_help = deadline.is_none() && !guard::any_held();
    Runner::with_current(|runner| {
        let began = Instant::now();
        let mut spin_until = began + SPIN;
        while !goal.is_reached() {
            if Vigil::is_worth_joining(began) {
                spin_until = Instant::now() + SPIN;
            }
            if may_help && runner.is_some_and(Runner::help) {
                spin_until = Instant::now() + SPIN;
            } else if Instant::now() < deadline.map_or(spin_until, |deadline| deadline.min(spin_until)) {
                thread::yield_now();
            } else {
                let running = runner.map(|runner| runner.waiting_tasks(goal.domain())).unwrap_or_default();
                let _away = runner.map(Runner::step_away);
                return sleep(goal, deadline, running);
            }
        }
        Ok(true)
    })
}

/// `stuck` are the tasks that cannot finish while this thread waits.
fn sleep(goal: &impl Goal, deadline: Option<Instant>, mut stuck: Vec<NodeId>) -> Result<bool> {
    let waker = UNPARK.try_with(Waker::clone).unwrap_or_else(|_| unpark_this_thread());
    stuck.extend(guard::held());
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
            None if stuck.is_empty() => thread::park(),
            None if now < search_at => thread::park_timeout(search_at - now),
            None if is_behind(goal, &stuck) => {
                let message = "this wait would never end: it needs the task that is waiting, or a guard that this thread should drop first";
                return Err(Error::new(ErrorKind::Deadlock, message));
            }
            None => {
                interval = RAREST_SEARCH.min(interval * 4);
                search_at = Instant::now() + interval;
            }
        }
    }
}

/// Whether the goal needs any of `stuck`, or a node that waits for one.
pub(crate) fn is_behind(goal: &impl Goal, stuck: &[NodeId]) -> bool {
    behind(stuck).any(|id| goal.needs(id))
}

/// `stuck`, and each node that waits for one of them. Those nodes cannot change meanwhile.
pub(crate) fn behind(stuck: &[NodeId]) -> impl Iterator<Item = NodeId> {
    let (mut seen, mut next, mut edges) = (HashSet::new(), stuck.to_vec(), Vec::new());
    std::iter::from_fn(move || {
        let id = std::iter::from_fn(|| next.pop()).find(|id| seen.insert(*id))?;
        id.peek(0, usize::MAX, &mut edges);
        next.extend(edges.drain(..).map(|edge| edge.target()).chain(id.node.parent()).map(|node| node.id()));
        Some(id)
    })
}
