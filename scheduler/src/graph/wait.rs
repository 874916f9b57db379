//! How a thread waits, and how it finds out that the wait could never end.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::task::{Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::wait_graph::{Listed, Need, Waiter};
use crate::core::is_between_tasks;
use crate::device::Vigil;
use crate::memory::guard;
use crate::os::refuse_inherited;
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

    /// What it cannot be reached without.
    fn need(&self) -> Need;

    /// The domain of the tasks that it waits for.
    fn domain(&self) -> u64;
}

#[derive(Default)]
struct Wakers {
    first: Option<Waker>,
    /// By what tells wakers apart.
    others: FxHashMap<[usize; 2], Waker>,
}

/// Those to wake, each once, and how often that has happened.
#[derive(Default)]
pub(crate) struct Waiters(Mutex<(Wakers, u64)>);

impl Waiters {
    pub fn add(&self, waker: &Waker) {
        // An executor's `clone` and `drop` are user code, so they happen outside the lock.
        let waker = waker.clone();
        let key = [waker.data().addr(), std::ptr::from_ref(waker.vtable()).addr()];
        let _repeated = match &mut self.0.lock().0 {
            Wakers { first: Some(first), others } if !first.will_wake(&waker) => others.insert(key, waker),
            Wakers { first, .. } => first.replace(waker),
        };
    }

    pub fn wake(&self) {
        let mut state = self.0.lock();
        state.1 += 1;
        let Wakers { first, others } = std::mem::take(&mut state.0);
        drop(state);
        for waker in first.into_iter().chain(others.into_values()) {
            let _ = crate::error::contain(|| waker.wake());
        }
    }

    /// Awaits a goal that wakes these waiters, but no longer than until it next does. Many futures that await room
    /// would otherwise all be woken for each one that gets it.
    pub async fn reached_or_woken(&self, goal: &impl Goal) {
        let wakes = self.0.lock().1;
        let is_over = || goal.is_reached() || self.0.lock().1 != wakes;
        poll_fn(|context| {
            if !is_over() {
                goal.subscribe(context.waker());
            }
            if is_over() { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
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
    refuse_inherited(goal.domain())?;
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
                return sleep(goal, deadline, runner);
            }
        }
        Ok(true)
    })
}

fn sleep(goal: &impl Goal, deadline: Option<Instant>, runner: Option<&Runner<'_>>) -> Result<bool> {
    let waker = UNPARK.try_with(Waker::clone).unwrap_or_else(|_| unpark_this_thread());
    // Waits for one's own children only lead downwards, so a cycle has another kind of wait, and that finds it.
    let may_be_in_cycle =
        guard::any_held() || runner.is_some_and(|runner| !runner.is_parent_of(goal.domain()));
    // Listed before the seat is given up, since that may be when the monitor looks for what this needs.
    let listed = Listed::new(Waiter::here(goal.need(), deadline.is_some()));
    let away = runner.map(Runner::step_away);
    let (mut interval, mut search_at) = (FIRST_SEARCH, Instant::now() + FIRST_SEARCH);
    let outcome = loop {
        goal.subscribe(&waker);
        if goal.is_reached() {
            break Ok(true);
        }
        let now = Instant::now();
        match deadline {
            Some(deadline) if now >= deadline => break Ok(false),
            Some(deadline) => thread::park_timeout(deadline - now),
            None if !may_be_in_cycle => thread::park(),
            None if now < search_at => thread::park_timeout(search_at - now),
            None => {
                if let Some(error) = listed.find_deadlock() {
                    break Err(error);
                }
                interval = RAREST_SEARCH.min(interval * 4);
                search_at = Instant::now() + interval;
            }
        }
    };
    drop((listed, away));
    outcome
}
