//! Keeps a finished node's outcome, for its handle and for the tasks that borrow its result.

use std::any::Any;
use std::sync::atomic::Ordering::Acquire;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use smallvec::SmallVec;

use super::NodeId;
use super::draft::Draft;
use crate::data::storage::Storage;
use crate::failure::Failure;
use crate::graph::action::Action;
use crate::graph::wait::Signal;
use crate::raw::links::Dependency;
use crate::task::Output;
use crate::task::indirect::TaskResult;
use crate::worker_id::WorkerId;

/// Keeps a node from being recycled. A node has one at most.
pub(crate) struct Hold {
    id: NodeId,
    /// Once the result is shared, the last reference to this lets go of the node.
    shared: OnceLock<Arc<SharedResult>>,
}

impl Hold {
    /// # Safety
    /// The node was published as held, and this is its only hold.
    #[inline]
    pub(super) unsafe fn new(id: NodeId) -> Self {
        Self { id, shared: OnceLock::new() }
    }

    #[inline]
    pub fn id(&self) -> NodeId {
        self.id
    }

    /// Has the task skipped, if it has not started.
    pub fn cancel(&self) {
        self.id.node.links.cancel();
    }

    /// The worker that ran the task, once it has finished.
    pub fn worker(&self) -> Option<WorkerId> {
        self.id.is_finished().then(|| self.id.node.worker())?
    }

    /// The task's failure, if it has finished with one.
    pub fn failure(&self) -> Option<Arc<Failure>> {
        // SAFETY: this is the hold.
        unsafe { Self::failure_of(self.id) }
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

    /// The result, for other tasks to borrow as a value or, if `as_buffer`, to use as their buffer. `None` if it has
    /// been shared the other way: a task that borrowed a `Buffer` could use it behind the others' backs.
    pub fn share(&self, as_buffer: bool) -> Option<Arc<SharedResult>> {
        let new = || SharedResult {
            id: self.id,
            as_buffer,
            token: OnceLock::new(),
            is_exclusive: OnceLock::new(),
            borrowers: Mutex::default(),
        };
        Some(self.shared.get_or_init(|| Arc::new(new())))
            .filter(|shared| shared.as_buffer == as_buffer)
            .cloned()
    }

    /// A node that fires its signal once the tasks that borrow the result have finished, unless they all have.
    pub fn unfinished_borrowers(&self) -> Option<(NodeId, Arc<Signal>)> {
        let mut borrowers = self.shared.get()?.borrowers.lock();
        let Borrowers { tasks, awaited } = &mut *borrowers;
        if awaited.as_ref().is_none_or(|(_, signal)| signal.has_fired()) {
            *awaited = signal_after(&std::mem::take(tasks));
        }
        awaited.clone()
    }

    /// Whether a call, spawned or not, has the result as an argument.
    pub fn is_borrowed(&mut self) -> bool {
        self.shared.get_mut().is_some_and(|shared| Arc::get_mut(shared).is_none())
    }

    /// What the task's body returned, if it has finished and nothing borrows that.
    pub fn take_output(&mut self) -> Output {
        let is_borrowed = self.is_borrowed();
        // SAFETY: the body of a finished node is its hold's.
        let body =
            (self.id.is_finished() && !is_borrowed).then(|| unsafe { &mut *self.id.node.body.get() })?;
        body.extra.as_mut()?.output.take()
    }
}

impl Drop for Hold {
    #[inline]
    fn drop(&mut self) {
        if self.shared.get_mut().is_none() {
            // SAFETY: this was the hold, and it has not passed that on.
            unsafe { let_go(self.id) }
        }
    }
}

/// # Safety
/// The caller holds the node, and nothing uses its outcome afterwards.
#[inline]
unsafe fn let_go(id: NodeId) {
    if id.node.links.let_go() {
        // SAFETY: the node is closed, and this was its hold.
        unsafe { id.node.recycle() }
    }
}

/// A node that fires its signal once these tasks have finished, unless they all have.
pub(crate) fn signal_after(tasks: &[Dependency]) -> Option<(NodeId, Arc<Signal>)> {
    let (signal, mut wake) = (Arc::<Signal>::default(), Draft::join());
    wake.extra_mut().action = Action::Wake(signal.clone());
    match wake.follow(tasks, |_| ()) {
        (id, None) => Some((id, signal)),
        (_, Some(needless)) => {
            needless.discard();
            None
        }
    }
}

#[derive(Default)]
struct Borrowers {
    tasks: SmallVec<[Dependency; 1]>,
    /// The wait for those that were listed before.
    awaited: Option<(NodeId, Arc<Signal>)>,
}

/// A task's result, which is dropped with the last of its handle and the tasks that borrow it.
pub(crate) struct SharedResult {
    id: NodeId,
    as_buffer: bool,
    /// Stands for a returned buffer in the order of accesses, since that is not known when its users are submitted.
    pub token: OnceLock<Arc<Storage>>,
    is_exclusive: OnceLock<bool>,
    borrowers: Mutex<Borrowers>,
}

impl SharedResult {
    /// Whether nothing but this result has the returned buffer. It is decided once, so that all its users agree.
    ///
    /// Its users wait for what a task's children have left under way on it, but not for the program's own tasks, which
    /// could be waiting for them.
    pub fn is_exclusive(&self, buffer: &Storage, root_domain: u64) -> bool {
        let decide = || buffer.owners.load(Acquire) == 1 && (buffer.home.maker.is_some() || buffer.is_idle());
        buffer.home.root_domain == root_domain && *self.is_exclusive.get_or_init(decide)
    }
}

impl TaskResult for SharedResult {
    fn get(&self) -> Option<&dyn Any> {
        // SAFETY: the body of a finished node changes only in `take_output`, which sees that this is borrowed.
        let body = self.id.is_finished().then(|| unsafe { &*self.id.node.body.get() })?;
        Some(body.extra.as_ref().and_then(|extra| extra.output.as_deref()).map_or(&(), |output| output))
    }

    fn add_borrower(&self, task: Dependency) {
        let tasks = &mut self.borrowers.lock().tasks;
        if tasks.len() == tasks.capacity() {
            tasks.retain(|task| !task.is_finished());
            // Room for as many again, so that the search is not repeated for every borrower.
            tasks.reserve(tasks.len());
        }
        tasks.push(task);
    }
}

impl Drop for SharedResult {
    fn drop(&mut self) {
        // SAFETY: the hold passed the node on to this.
        unsafe { let_go(self.id) }
    }
}
