//! A task in the graph, and the tokens that say who may touch it.
//!
//! A node is a [`Draft`] until it is submitted. It then waits, and is only read, until the last predecessor to arrive
//! gets the [`Ready`] token. What a finished node leaves belongs to its [`Hold`]. A [`NodeRef`] is the right to read it.
//!
//! | Field | Draft | Waiting | Ready | Finished |
//! |---|---|---|---|---|
//! | `links` | anyone with an old id | submitters link, predecessors arrive, the hold cancels | the token closes | anyone asks |
//! | `failure` | nobody | predecessors set it, once | the token takes it, and sets its own | the hold reads it |
//! | `parent` | the draft sets it | anyone reads | anyone reads | nobody |
//! | `route` | the draft sets it | anyone reads | anyone reads | nobody |
//! | `worker` | the draft pins it | anyone reads | the token sets who ran it | the hold reads it |
//! | `body` | the draft | a [`NodeRef`] reads | the token; while it runs, its chunks and children read | the hold |
//!
//! A recorded node never finishes: it goes from ready back to waiting. Between runs, and before the roots of one are
//! released, the run may change its arguments and the `parent` of the graph's end.

pub(crate) mod body;
pub(crate) mod draft;
pub(crate) mod hold;
pub(crate) mod ready;

use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicPtr, AtomicU32};
use std::time::Instant;

use super::action::Action;
use super::family::Family;
use super::free_list::Reusable;
use super::route::Route;
use crate::error::contain;
use crate::failure::Failure;
use crate::raw::links::{Dependency, Edge, Generation, Links};
use crate::raw::prefetch;
use crate::raw::prefetch::CACHE_LINE;
use crate::worker_id::{On, WorkerId};
use body::Body;

/// The first cache line is what other tasks touch; the other two are the arguments.
#[repr(C, align(64))]
pub(crate) struct Node {
    pub(super) links: Links,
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

// SAFETY: the tokens give the body to one thread at a time, or to several for reading, and all that it holds is
// `Send`. Readers use only its `Sync` parts.
unsafe impl Sync for Node {}

impl Node {
    pub(super) fn new() -> Self {
        Self {
            links: Links::new(),
            failure: AtomicPtr::default(),
            parent: AtomicPtr::default(),
            route: AtomicU32::default(),
            worker: AtomicU32::default(),
            body: UnsafeCell::default(),
        }
    }

    /// The node that one of a node's own edges leads to.
    #[inline]
    fn behind(edge: Edge) -> &'static Self {
        // SAFETY: every edge in a node's links was made from a node.
        unsafe { edge.target() }
    }

    /// Asks for a node's cache lines, to arrive at it and run it.
    #[inline]
    fn prefetch_to_run(node: *const ()) {
        prefetch::for_writing(node);
        for line in 1..3 {
            prefetch::for_reading(node.wrapping_byte_add(line * CACHE_LINE));
        }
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
    pub(super) fn set_route(&self, route: Route) {
        self.route.store(route.0, Relaxed);
    }

    /// The worker that the task is pinned to, and then the one that ran it.
    #[inline]
    fn worker(&self) -> Option<WorkerId> {
        WorkerId::unpack(self.worker.load(Relaxed))
    }

    #[inline]
    fn set_worker(&self, worker: Option<WorkerId>) {
        self.worker.store(WorkerId::pack(worker), Relaxed);
    }

    #[inline]
    pub(super) fn parent(&self) -> Option<&'static Node> {
        // SAFETY: only `set_parent` writes it, and nodes are never freed.
        unsafe { self.parent.load(Relaxed).as_ref() }
    }

    /// # Safety
    /// The parent does not finish before this node.
    #[inline]
    pub(super) unsafe fn set_parent(&self, parent: Option<&'static Node>) {
        self.parent.store(parent.map_or(std::ptr::null(), std::ptr::from_ref).cast_mut(), Relaxed);
    }

    #[inline]
    fn has_failure(&self) -> bool {
        !self.failure.load(Relaxed).is_null()
    }

    /// Leaves a failure with an unfinished node, unless it has one.
    pub(super) fn set_failure(&self, failure: &Arc<Failure>) {
        let raw = Arc::into_raw(failure.clone()).cast_mut();
        if self.failure.compare_exchange(std::ptr::null_mut(), raw, AcqRel, Relaxed).is_err() {
            // SAFETY: made by `into_raw` just above, and not stored.
            drop(unsafe { Arc::from_raw(raw) });
        }
    }

    #[inline]
    fn take_failure(&self) -> Option<Arc<Failure>> {
        if !self.has_failure() {
            return None;
        }
        let raw = self.failure.swap(std::ptr::null_mut(), Acquire);
        // SAFETY: `set_failure` stored it from `into_raw`, and the swap made it ours alone.
        (!raw.is_null()).then(|| unsafe { Arc::from_raw(raw) })
    }

    /// # Safety
    /// Nothing else will touch this use of the node, other than through its links.
    #[inline]
    unsafe fn recycle(&'static self) {
        // SAFETY: by the caller's promise.
        unsafe { &mut *self.body.get() }.clear();
        if let Some(failure) = self.take_failure() {
            let _ = contain(|| drop(failure));
        }
        self.free();
    }
}

/// Names one task for ever, without keeping it.
#[derive(Clone, Copy)]
pub(crate) struct NodeId {
    pub node: &'static Node,
    generation: Generation,
}

impl NodeId {
    #[inline]
    pub fn dependency(self) -> Dependency {
        Dependency::new(&self.node.links, self.generation)
    }

    #[inline]
    pub fn is_finished(self) -> bool {
        self.dependency().is_finished()
    }

    /// For a task that has failed: whether its handle has yet to be dropped.
    pub fn is_failure_held(self) -> bool {
        self.node.links.was_held(self.generation) && self.node.has_failure()
    }

    /// Adds up to `most` of the nodes that wait for this one, after the first `skip`, unless it has finished.
    pub fn successors(self, skip: usize, most: usize, into: &mut Vec<&'static Node>) {
        self.node.links.peek(self.generation, skip, most, |edge| into.push(Node::behind(edge)));
    }

    pub fn has_successors(self) -> bool {
        let mut has_any = false;
        self.node.links.peek(self.generation, 0, 1, |_| has_any = true);
        has_any
    }
}

/// A node that does not finish, and whose body does not change, during `'a`.
#[derive(Clone, Copy)]
pub(crate) struct NodeRef<'a>(&'static Node, PhantomData<&'a Body>);

// SAFETY: as for the node.
unsafe impl Send for NodeRef<'_> {}
// SAFETY: as for the node.
unsafe impl Sync for NodeRef<'_> {}

impl<'a> NodeRef<'a> {
    /// # Safety
    /// The node does not finish, and its body does not change, for as long as the result is used.
    #[inline]
    pub unsafe fn new(node: &'static Node) -> Self {
        Self(node, PhantomData)
    }

    #[inline]
    pub fn body(self) -> &'a Body {
        // SAFETY: this is what the type stands for.
        unsafe { &*self.0.body.get() }
    }

    #[inline]
    pub fn id(self) -> NodeId {
        self.0.id()
    }

    #[inline]
    pub fn route(self) -> Route {
        self.0.route()
    }

    #[inline]
    pub fn place(self) -> On {
        self.route().place(|| self.0.worker())
    }

    /// The end of the task array or recorded graph that the node is in, which cannot finish before it.
    #[inline]
    pub fn parent(self) -> Option<Self> {
        self.0.parent().map(|parent| Self(parent, PhantomData))
    }

    /// The node, its parent, and so on outwards.
    #[inline]
    pub fn lineage(self) -> impl Iterator<Item = Self> {
        std::iter::successors(Some(self), |node| node.parent())
    }

    /// Whether the node or one of its parents was cancelled, is in a group that was, or is past its deadline.
    #[inline]
    pub fn is_cancelled(self) -> bool {
        self.lineage().any(|node| node.0.links.is_cancelled() || node.body().is_called_off())
    }

    /// The earliest deadline of the node and its parents.
    pub fn deadline(self) -> Option<Instant> {
        self.lineage().filter_map(|node| node.body().controls()?.deadline).min()
    }

    /// The family that the node, or its graph's run, is a child in.
    #[inline]
    pub fn family(self) -> Option<&'a Arc<Family>> {
        self.lineage().find_map(|node| node.body().extra.as_ref()?.family.as_ref())
    }

    /// The running tasks that the node descends from, and that so cannot finish before it.
    pub fn ancestors(self) -> impl Iterator<Item = Self> {
        // A split task's helper has a family too, but is not waited for.
        let family = self.family().filter(|_| !matches!(self.body().action(), Some(Action::Help(_))));
        let families = family.into_iter().flat_map(|family| family.ancestry());
        families.take_while(|family| family.is_open()).map(|family| Self(family.task.node, PhantomData))
    }

    /// Whether a predecessor has left the node a failure.
    #[inline]
    pub fn has_failure(self) -> bool {
        self.0.has_failure()
    }

    /// Has the node skipped because of `failure`, unless it has another already.
    pub fn set_failure(self, failure: &Arc<Failure>) {
        self.0.set_failure(failure);
    }
}
