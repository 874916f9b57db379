//! The children of one running task.
//!
//! Children are ordered only among themselves, over buffers that their parent made or lent them. That is their
//! *domain*. When the parent ends, what it made passes to the domain that it was in itself.

use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::task::Waker;

use super::node::{NodeId, NodeRef};
use super::wait::{Goal, WakerSet};
use super::wait_graph::Need;
use crate::data::storage::Maker;
use crate::failure::FailureLog;
use crate::raw::fork::new_domain;
use crate::worker_id::On;

pub(crate) struct Family {
    pub domain: u64,
    /// The parent, which is unfinished while the family is open.
    pub task: NodeId,
    /// The family that the parent is a child in.
    outer: Option<Arc<Family>>,
    pub failures: FailureLog,
    is_open: AtomicBool,
    unfinished: AtomicUsize,
    has_children_elsewhere: AtomicBool,
    waiters: WakerSet,
}

impl Family {
    pub fn of(task: NodeRef<'_>) -> Arc<Self> {
        Arc::new(Self {
            domain: new_domain(),
            task: task.id(),
            outer: task.family().cloned(),
            failures: FailureLog::default(),
            is_open: AtomicBool::new(true),
            unfinished: AtomicUsize::new(0),
            has_children_elsewhere: AtomicBool::new(false),
            waiters: WakerSet::default(),
        })
    }

    /// This family, the family of its parent, and so on.
    pub fn ancestry(&self) -> impl Iterator<Item = &Family> {
        std::iter::successors(Some(self), |family| family.outer.as_deref())
    }

    pub fn add_child(&self, child: NodeRef<'_>) {
        self.unfinished.fetch_add(1, Relaxed);
        if child.route().priority() != 0 || matches!(child.place(), On::Worker(_)) {
            self.has_children_elsewhere.store(true, Relaxed);
        }
    }

    /// Whether any child had a priority or a worker of its own, and so is not in the deque of its parent's thread.
    pub fn has_children_elsewhere(&self) -> bool {
        self.has_children_elsewhere.load(Relaxed)
    }

    pub fn child_finished(&self) {
        if self.unfinished.fetch_sub(1, AcqRel) == 1 {
            self.waiters.wake();
        }
    }

    pub fn unfinished(&self) -> usize {
        self.unfinished.load(Acquire)
    }

    pub fn is_open(&self) -> bool {
        self.is_open.load(Acquire)
    }

    /// Before the parent finishes.
    pub fn close(&self) {
        self.is_open.store(false, Release);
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

impl Maker for Family {
    fn open_domain(&self) -> Option<u64> {
        self.ancestry().find(|family| family.is_open()).map(|family| family.domain)
    }
}

impl Goal for Family {
    fn is_reached(&self) -> bool {
        self.unfinished() == 0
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

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use crate::graph::action::Action;
    use crate::graph::call_builder::CallBuilder;
    use crate::graph::node::draft::Draft;
    use crate::graph::route::Route;
    use crate::graph::split::{SplitRun, plan_chunks};
    use crate::task::Task;

    /// The parent may finish, and its node be reused, while the helper is still queued.
    #[test]
    fn a_helper_of_a_split_child_does_not_lead_to_the_parent() {
        let task = Task::builder("split").range(|_| [4, 1, 1]).cpu(|_| Ok(())).build().unwrap();
        let job = CallBuilder::new(&task).finish().unwrap().follow(&[], |_| ()).1.unwrap();
        let (division, grid) = plan_chunks(&job, 2).unwrap().unwrap();
        let split = SplitRun::new(job, division, grid, 2, None);
        let (parent, mut child) = (Draft::join(), Draft::new(Route::default()));
        child.extra_mut().family = Some(Family::of(parent.node()));
        assert_eq!(child.node().ancestors().count(), 1);
        child.extra_mut().action = Action::Help(Arc::new(split));
        assert_eq!(child.node().ancestors().count(), 0);
    }
}
