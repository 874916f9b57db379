//! The children of one running task.
//!
//! Children are ordered only among themselves, over buffers that their parent made or lent them. That is their
//! *domain*. When the parent ends, what it made passes to the domain that it was in itself.

use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::task::Waker;
use std::time::{Duration, Instant};

use super::node::{Node, NodeId};
use super::wait::{Goal, Waiters, block};
use super::wait_graph::Need;
use crate::failure::Ledger;
use crate::memory::guard;
use crate::memory::storage::Storage;
use crate::os::new_domain;
use crate::{On, Result};

pub(crate) struct Family {
    pub domain: u64,
    /// The parent, which is unfinished while the family is open.
    pub task: NodeId,
    /// The family that the parent is a child in.
    pub outer: Option<Arc<Family>>,
    pub ledger: Ledger,
    open: AtomicBool,
    unfinished: AtomicUsize,
    has_ranked: AtomicBool,
    waiters: Waiters,
}

impl Family {
    pub fn of(task: &'static Node) -> Arc<Self> {
        let (ledger, unfinished, has_ranked, waiters) = Default::default();
        let (outer, open) = (task.family().cloned(), AtomicBool::new(true));
        Arc::new(Self {
            domain: new_domain(),
            task: task.id(),
            outer,
            ledger,
            open,
            unfinished,
            has_ranked,
            waiters,
        })
    }

    /// It, the family of its parent, and so on.
    pub fn ancestry(&self) -> impl Iterator<Item = &Family> {
        std::iter::successors(Some(self), |family| family.outer.as_deref())
    }

    pub fn add_child(&self, child: &Node) {
        self.unfinished.fetch_add(1, Relaxed);
        if child.route().priority() != 0 || matches!(child.place(), On::Worker(_)) {
            self.has_ranked.store(true, Relaxed);
        }
    }

    /// Whether any child had a priority or a worker of its own, and so is not queued with its parent's seat.
    pub fn has_ranked_children(&self) -> bool {
        self.has_ranked.load(Relaxed)
    }

    pub fn child_finished(&self) {
        if self.unfinished.fetch_sub(1, AcqRel) == 1 {
            self.waiters.wake();
        }
    }

    /// Fails if children are behind a guard that the parent forgot. Those cannot start while this thread is here.
    pub fn wait_for_all_that_can_run(&self) -> Result<()> {
        let Err(error) = block(self, None) else { return Ok(()) };
        let stuck = || self.need().count_behind(&guard::held());
        // In this order, since a child that runs can add one that is stuck.
        while stuck() < self.unfinished.load(Acquire) {
            let _ = block(self, Some(Instant::now() + Duration::from_millis(5)));
        }
        Err(error)
    }

    pub fn close(&self) {
        self.open.store(false, Release);
    }
}

impl Drop for Family {
    /// In a loop, since nesting can be deeper than a stack.
    fn drop(&mut self) {
        let mut outer = self.outer.take();
        while let Some(mut last) = outer.and_then(Arc::into_inner) {
            outer = last.outer.take();
        }
    }
}

impl Node {
    /// The running tasks that it descends from, and that so cannot finish before it.
    pub fn ancestors(&self) -> impl Iterator<Item = NodeId> {
        let families = self.family().into_iter().flat_map(|family| family.ancestry());
        families.take_while(|family| family.open.load(Acquire)).map(|family| family.task)
    }
}

impl Goal for Family {
    fn is_reached(&self) -> bool {
        self.unfinished.load(Acquire) == 0
    }

    fn subscribe(&self, waker: &Waker) {
        self.waiters.add(waker);
    }

    fn need(&self) -> Need {
        Need::Children(self.domain)
    }

    fn domain(&self) -> u64 {
        self.domain
    }
}

impl Storage {
    /// The domain whose tasks may use it now.
    #[cold]
    pub fn current_domain(&self) -> u64 {
        let maker =
            self.maker.iter().flat_map(|maker| maker.ancestry()).find(|family| family.open.load(Acquire));
        let domain = self.core.domain_of(maker);
        self.domain.store(domain, Relaxed);
        domain
    }
}
