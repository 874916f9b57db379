//! Keeps a finished node's outcome.

use std::sync::Arc;
use std::sync::atomic::Ordering::Acquire;

use super::NodeId;
use crate::failure::Failure;
use crate::task::Output;
use crate::worker_id::WorkerId;

/// Keeps a node from being recycled. A node has one at most.
pub(crate) struct Hold(pub(super) NodeId);

impl Hold {
    #[inline]
    pub fn id(&self) -> NodeId {
        self.0
    }

    /// Has the task skipped, if it has not started.
    pub fn cancel(&self) {
        self.0.node.links.cancel();
    }

    /// The worker that ran the task, once it has finished.
    pub fn worker(&self) -> Option<WorkerId> {
        self.0.is_finished().then(|| self.0.node.worker())?
    }

    /// The task's failure, if it has finished with one.
    pub fn failure(&self) -> Option<Arc<Failure>> {
        // SAFETY: this is the hold.
        unsafe { Self::failure_of(self.0) }
    }

    /// # Safety
    /// The task's hold is alive.
    pub(super) unsafe fn failure_of(id: NodeId) -> Option<Arc<Failure>> {
        let raw = id.is_finished().then(|| id.node.failure.load(Acquire)).filter(|raw| !raw.is_null())?;
        // SAFETY: a finished node keeps its failure until it is recycled, which the hold prevents.
        unsafe {
            Arc::increment_strong_count(raw);
            Some(Arc::from_raw(raw))
        }
    }

    /// What the task's body returned, if it has finished.
    pub fn take_output(&mut self) -> Output {
        // SAFETY: the body of a finished node is its hold's.
        let body = self.0.is_finished().then(|| unsafe { &mut *self.0.node.body.get() })?;
        body.extra.as_mut()?.output.take()
    }
}

impl Drop for Hold {
    #[inline]
    fn drop(&mut self) {
        if self.0.node.links.let_go() {
            // SAFETY: the node is closed, and this was its hold.
            unsafe { self.0.node.recycle() }
        }
    }
}
