//! A task in the graph, and the tokens that say who may touch it.
//!
//! A node's body belongs to a [`Draft`] until it is submitted. Then it is only read, until the last
//! predecessor to arrive gets the [`Ready`] token. What a finished node leaves belongs to its [`Hold`].

use std::any::Any;
use std::cell::UnsafeCell;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicPtr, AtomicU32};

use super::action::Action;
use super::family::Family;
use super::group::Group;
use super::links::{Edge, Generation, Links};
use super::route::Route;
use super::stock;
use crate::error::contain;
use crate::failure::Failure;
use crate::memory::access::Access;
use crate::prefetch;
use crate::task::packed::Packed;
use crate::{Error, ErrorKind, On, WorkerId};

/// The first cache line is what other tasks touch; the other two are the arguments.
#[repr(C, align(64))]
pub(crate) struct Node {
    pub links: Links<Node>,
    /// Before the task runs, the failure behind an explicit edge. Afterwards, its own.
    failure: AtomicPtr<Failure>,
    /// The end of its task array or recorded graph.
    parent: AtomicPtr<Node>,
    route: AtomicU32,
    worker: AtomicU32,
    body: UnsafeCell<Body>,
}

#[cfg(all(target_pointer_width = "64", not(loom)))]
const _: () = assert!(size_of::<Node>() == 192);

// SAFETY: the tokens below give the body to one thread at a time, or to several for reading, and all that
// it holds is `Send`. Readers use only its `Sync` parts.
unsafe impl Sync for Node {}

#[repr(C)]
#[derive(Default)]
pub(crate) struct Body {
    pub extra: Option<Box<Extra>>,
    pub args: Packed,
}

/// An explicit edge, until submission. The task's handle is alive until then.
#[derive(Clone, Copy)]
pub(crate) struct After {
    pub task: NodeId,
    pub domain: u64,
    pub carries_failure: bool,
}

/// What most tasks do without.
#[derive(Default)]
pub(crate) struct Extra {
    pub refusal: Option<Error>,
    pub after: Vec<After>,
    /// What it uses besides its arguments.
    pub accesses: Vec<Access>,
    pub action: Action,
    pub family: Option<Arc<Family>>,
    pub group: Option<Group>,
    /// Where the scope of a closure that borrows learns of its failure.
    pub scope: Option<Arc<crate::memory::scope::Failures>>,
    pub ticket: Option<Box<crate::placement::Ticket>>,
    pub output: Option<Box<dyn Any + Send>>,
}

impl Body {
    pub fn extra_mut(&mut self) -> &mut Extra {
        self.extra.get_or_insert_default()
    }

    pub fn action(&self) -> Option<&Action> {
        self.extra.as_ref().map(|extra| &extra.action)
    }

    pub fn name(&self) -> &str {
        self.args.task().map_or_else(|| self.action().unwrap_or(&Action::Join).name(), |task| task.name())
    }

    /// Its failure, when an earlier one keeps it from running.
    pub fn skipped(&self, cause: &Arc<Failure>) -> Arc<Failure> {
        Failure::skipped(self.args.task().map(|task| task.name()), cause)
    }

    /// Drops what the node owns, which can run user code.
    #[inline]
    fn empty(&mut self) {
        self.args.clear();
        if let Some(extra) = self.extra.take() {
            let _ = contain(|| drop(extra));
        }
    }
}

impl Node {
    pub(super) fn new() -> Self {
        let (failure, parent, route, worker, body) = Default::default();
        Self { links: Links::new(), failure, parent, route, worker, body }
    }

    /// Asks for the node's cache lines, to fill it in.
    #[inline]
    pub fn prefetch(&self) {
        [0, 64, 128]
            .into_iter()
            .for_each(|line| prefetch::for_writing(std::ptr::from_ref(self).wrapping_byte_add(line)));
    }

    /// Asks for the node's cache lines, to arrive at it and run it.
    #[inline]
    pub fn prefetch_to_run(node: *const Self) {
        prefetch::for_writing(node);
        [64, 128].into_iter().for_each(|line| prefetch::for_reading(node.wrapping_byte_add(line)));
    }

    #[inline]
    pub fn id(&'static self) -> NodeId {
        NodeId { node: self, generation: self.links.generation() }
    }

    #[inline]
    pub fn route(&self) -> Route {
        Route(self.route.load(Relaxed))
    }

    #[inline]
    pub fn set_route(&self, route: Route) {
        self.route.store(route.0, Relaxed);
    }

    #[inline]
    pub fn place(&self) -> On {
        self.route().place(|| self.worker())
    }

    /// The worker that it is pinned to, and then the one that ran it.
    #[inline]
    pub fn worker(&self) -> Option<WorkerId> {
        WorkerId::unpack(self.worker.load(Relaxed))
    }

    #[inline]
    pub fn set_worker(&self, worker: Option<WorkerId>) {
        self.worker.store(WorkerId::pack(worker), Relaxed);
    }

    #[inline]
    pub fn parent(&self) -> Option<&'static Node> {
        // SAFETY: only `set_parent` writes it, and nodes are never freed.
        unsafe { self.parent.load(Relaxed).as_ref() }
    }

    pub fn set_parent(&self, parent: Option<&'static Node>) {
        self.parent.store(parent.map_or(std::ptr::null(), std::ptr::from_ref).cast_mut(), Relaxed);
    }

    /// It, its task array or graph, and so on outwards. For a node that is unfinished, as those then are too.
    #[inline]
    pub fn lineage(&self) -> impl Iterator<Item = (&Node, Option<&Extra>)> {
        // SAFETY: `extra` is set before submission, and its family and group stay until the node finishes.
        std::iter::successors(Some(self), |node| node.parent())
            .map(|node| (node, unsafe { (*node.body.get()).extra.as_deref() }))
    }

    /// Whether anything in its [`lineage`](Self::lineage) was cancelled, or is in a group that was.
    #[inline]
    pub fn is_cancelled(&self) -> bool {
        let in_cancelled_group = |extra: &Extra| extra.group.as_ref().is_some_and(Group::is_cancelled);
        self.lineage().any(|(node, extra)| node.links.is_cancelled() || extra.is_some_and(in_cancelled_group))
    }

    /// The children that it, or its graph's run, is one of.
    pub fn family(&self) -> Option<&Arc<Family>> {
        self.lineage().find_map(|(_, extra)| extra?.family.as_ref())
    }

    #[inline]
    pub fn is_blamed(&self) -> bool {
        !self.failure.load(Relaxed).is_null()
    }

    /// Leaves a failure with an unfinished node, unless it has one.
    pub fn blame(&self, failure: &Arc<Failure>) {
        let raw = Arc::into_raw(failure.clone()).cast_mut();
        if self.failure.compare_exchange(std::ptr::null_mut(), raw, AcqRel, Relaxed).is_err() {
            // SAFETY: made by `into_raw` just above, and not stored.
            drop(unsafe { Arc::from_raw(raw) });
        }
    }

    #[inline]
    pub fn take_blame(&self) -> Option<Arc<Failure>> {
        if !self.is_blamed() {
            return None;
        }
        let raw = self.failure.swap(std::ptr::null_mut(), Acquire);
        // SAFETY: `blame` stored it from `into_raw`, and the swap made it ours alone.
        (!raw.is_null()).then(|| unsafe { Arc::from_raw(raw) })
    }

    /// Counts `count` predecessors as done. The last to arrive gets the task.
    #[inline]
    pub fn arrive(&'static self, count: u32) -> Option<Ready> {
        self.links.arrive(count).then_some(Ready(self))
    }

    /// See [`Links::claim`]. The token is given back with [`Ready::unclaim`], or finished after those arrivals.
    pub fn claim(&'static self, ours: u32) -> Option<Ready> {
        self.links.claim(ours).then_some(Ready(self))
    }

    /// # Safety
    /// The node is submitted or recorded, and is neither finished nor changed while the reference lives.
    pub unsafe fn body(&self) -> &Body {
        // SAFETY: by the caller's promise.
        unsafe { &*self.body.get() }
    }

    /// # Safety
    /// The caller has the only claim to run or change the node.
    pub unsafe fn assume_ready(&'static self) -> Ready {
        Ready(self)
    }

    /// # Safety
    /// Nothing else will touch this use of the node, other than through its links.
    #[inline]
    unsafe fn recycle(&'static self) {
        // SAFETY: by the caller's promise.
        unsafe { &mut *self.body.get() }.empty();
        if let Some(failure) = self.take_blame() {
            let _ = contain(|| drop(failure));
        }
        stock::put(self);
    }
}

/// Names one task for ever, without keeping it.
#[derive(Clone, Copy)]
pub(crate) struct NodeId {
    pub node: &'static Node,
    pub generation: Generation,
}

impl PartialEq for NodeId {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.node, other.node) && self.generation == other.generation
    }
}

impl Eq for NodeId {}

impl std::hash::Hash for NodeId {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        (std::ptr::from_ref(self.node), self.generation).hash(state);
    }
}

impl NodeId {
    #[inline]
    pub fn is_finished(self) -> bool {
        self.node.links.is_finished(self.generation)
    }

    /// For a task that has failed: whether its handle has yet to be dropped.
    pub fn is_failure_held(self) -> bool {
        self.node.links.was_held(self.generation) && self.node.is_blamed()
    }

    /// Makes `successor` wait for this task, unless it has finished.
    #[inline]
    pub fn link(self, successor: &'static Node, explicit: bool) -> bool {
        self.node.links.link(self.generation, Edge::new(successor, explicit))
    }

    pub fn peek(self, skip: usize, most: usize, into: &mut Vec<Edge<Node>>) {
        self.node.links.peek(self.generation, skip, most, into);
    }
}

/// A node that is being filled in.
pub(crate) struct Draft(&'static Node);

impl Draft {
    #[inline]
    pub fn new(route: Route) -> Self {
        let node = stock::take();
        node.set_route(route);
        node.set_worker(None);
        node.set_parent(None);
        Self(node)
    }

    /// An [`Action::Join`], which needs no allocation.
    pub fn join() -> Self {
        Self::new(Route::default().with(Route::ACTION))
    }

    pub fn action(action: Action) -> Self {
        let mut draft = Self::join();
        draft.extra_mut().action = action;
        draft
    }

    /// Makes the node part of the graph. It is recycled once it has finished and, if `held`, been let go.
    #[inline]
    pub fn publish(self, held: bool) -> NodeId {
        let node = std::mem::ManuallyDrop::new(self).0;
        NodeId { node, generation: node.links.renew(held) }
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        // SAFETY: a draft is the node's only user.
        unsafe { self.0.recycle() }
    }
}

/// The right, and the duty, to finish a node whose turn has come.
pub(crate) struct Ready(&'static Node);

impl Ready {
    /// Why it must not run, apart from its data.
    #[inline]
    pub fn objection(&self) -> Option<Arc<Failure>> {
        (self.0.is_blamed() || self.0.is_cancelled()).then(|| self.explain_objection())
    }

    #[cold]
    fn explain_objection(&self) -> Arc<Failure> {
        match self.0.take_blame() {
            Some(cause) => self.skipped(&cause),
            None => Failure::quiet(Error::of_task(ErrorKind::Cancelled, self.name(), "was cancelled")),
        }
    }

    /// Gives back a task that was claimed early. Returns it if its predecessors have all arrived meanwhile.
    pub fn unclaim(self) -> Option<Ready> {
        self.0.arrive(1)
    }

    /// Finishes a node that is not recorded, and returns the edges to arrive at.
    #[inline]
    pub fn close(self) -> super::links::Successors<Node> {
        let (successors, unheld) = self.0.links.close();
        if unheld {
            // SAFETY: it is closed, and no handle holds it.
            unsafe { self.0.recycle() }
        }
        successors
    }

    /// Finishes one run of a recorded node, and visits the edges to arrive at.
    #[inline]
    pub fn rewind(self, visit: impl FnMut(Edge<Node>)) {
        // SAFETY: a graph that runs is complete, and lives until the successors of this node have finished.
        unsafe { self.0.links.rewind(visit) }
    }
}

macro_rules! owns_its_body {
    ($($token:ty),*) => {$(
        impl $token {
            #[inline]
            pub fn node(&self) -> &'static Node {
                self.0
            }
        }

        impl std::ops::Deref for $token {
            type Target = Body;

            #[inline]
            fn deref(&self) -> &Body {
                // SAFETY: only this token can change the body.
                unsafe { &*self.0.body.get() }
            }
        }

        impl std::ops::DerefMut for $token {
            #[inline]
            fn deref_mut(&mut self) -> &mut Body {
                // SAFETY: others read a body only while its node waits, or from inside its running task.
                unsafe { &mut *self.0.body.get() }
            }
        }
    )*};
}

owns_its_body!(Draft, Ready);

/// Keeps a node, and so its outcome, after it has finished.
pub(crate) struct Hold(NodeId);

impl Hold {
    /// # Safety
    /// `id` was published as held, and this is its only hold.
    #[inline]
    pub unsafe fn new(id: NodeId) -> Self {
        Self(id)
    }

    #[inline]
    pub fn id(&self) -> NodeId {
        self.0
    }

    pub fn failure(&self) -> Option<Arc<Failure>> {
        // SAFETY: this is the hold.
        unsafe { failure_of_held(self.0) }
    }

    pub fn take_output(&mut self) -> Option<Box<dyn Any + Send>> {
        // SAFETY: the body of a finished node is its hold's.
        let body = self.0.is_finished().then(|| unsafe { &mut *self.0.node.body.get() })?;
        body.extra.as_mut()?.output.take()
    }
}

impl Drop for Hold {
    #[inline]
    fn drop(&mut self) {
        if self.0.node.links.let_go() {
            // SAFETY: it is closed, and this was the hold.
            unsafe { self.0.node.recycle() }
        }
    }
}

/// The failure of a task, if it has finished with one.
///
/// # Safety
/// The task's [`Hold`] is alive.
pub(crate) unsafe fn failure_of_held(id: NodeId) -> Option<Arc<Failure>> {
    let raw = id.is_finished().then(|| id.node.failure.load(Acquire)).filter(|raw| !raw.is_null())?;
    // SAFETY: a finished node keeps its failure until it is recycled, which the hold prevents.
    unsafe {
        Arc::increment_strong_count(raw);
        Some(Arc::from_raw(raw))
    }
}
