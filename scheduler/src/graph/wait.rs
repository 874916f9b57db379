//! Things to wait for.

use std::future::poll_fn;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::task::{Poll, Waker};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::node::NodeId;
use super::wait_graph::Need;
use crate::error::contain;

/// Something to wait for.
pub(crate) trait Goal {
    fn is_reached(&self) -> bool;

    /// Has `waker` woken when the goal may have been reached. The caller then looks once more before it sleeps.
    fn subscribe(&self, waker: &Waker);

    /// What the goal cannot be reached without.
    fn need(&self) -> Need;

    /// The domain of the tasks that the goal waits for.
    fn domain(&self) -> u64;
}

#[derive(Default)]
struct Wakers {
    /// Most goals have one waiter, who then needs no allocation.
    first: Option<Waker>,
    /// By what tells wakers apart.
    others: FxHashMap<[usize; 2], Waker>,
    /// How often the set has been woken.
    wakes: u64,
}

/// The wakers to wake, each once.
#[derive(Default)]
pub(crate) struct WakerSet(Mutex<Wakers>);

impl WakerSet {
    pub fn add(&self, waker: &Waker) {
        // An executor's `clone` and `drop` are user code, so they happen outside the lock.
        let waker = waker.clone();
        let key = [waker.data().addr(), std::ptr::from_ref(waker.vtable()).addr()];
        let _repeated = match &mut *self.0.lock() {
            Wakers { first: Some(first), others, .. } if !first.will_wake(&waker) => {
                others.insert(key, waker)
            }
            Wakers { first, .. } => first.replace(waker),
        };
    }

    pub fn wake(&self) {
        let mut wakers = self.0.lock();
        wakers.wakes += 1;
        let (first, others) = (wakers.first.take(), std::mem::take(&mut wakers.others));
        drop(wakers);
        for waker in first.into_iter().chain(others.into_values()) {
            let _ = contain(|| waker.wake());
        }
    }

    /// Awaits a goal that wakes this set, but no longer than until it next does. Many futures that await room would
    /// otherwise all be woken for each one that gets it.
    pub async fn reached_or_woken(&self, goal: &impl Goal) {
        if goal.is_reached() {
            return;
        }
        let wakes = self.0.lock().wakes;
        let is_over = || goal.is_reached() || self.0.lock().wakes != wakes;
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
    waiters: WakerSet,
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

/// The goal that a signal fires, which it does in the turn of `node`.
pub(crate) struct SignalGoal<'a> {
    pub signal: &'a Signal,
    pub node: NodeId,
    pub domain: u64,
}

impl Goal for SignalGoal<'_> {
    fn is_reached(&self) -> bool {
        self.signal.has_fired()
    }

    fn subscribe(&self, waker: &Waker) {
        self.signal.subscribe(waker);
    }

    fn need(&self) -> Need {
        Need::Node(self.node.dependency())
    }

    fn domain(&self) -> u64 {
        self.domain
    }
}
