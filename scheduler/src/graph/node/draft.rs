//! A node that is being filled in, and how it enters the graph.

use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::sync::Arc;

use super::body::{After, Body, Extra};
use super::hold::Hold;
use super::ready::Ready;
use super::{Node, NodeId, NodeRef};
use crate::data::access::OwnedAccess;
use crate::data::storage::Storage;
use crate::error::Result;
use crate::graph::action::Action;
use crate::graph::controls::Controls;
use crate::graph::free_list::Reusable;
use crate::graph::route::Route;
use crate::raw::links::{Dependency, Edge};
use crate::task::indirect::TaskResult;
use crate::task::indirect::ValueSource;
use crate::task::packed::Packed;
use crate::worker_id::On;

/// What a task array's end waits for until its length is known, and so more than it can hold.
const ARRAY_OPEN: u32 = u32::MAX;

/// A node that nothing else uses. Its buffers, and the handles that it is to run after, are borrowed for `'a`.
pub(crate) struct Draft<'a>(UnusedNode, PhantomData<&'a ()>);

/// Recycles a draft's node. That touches no buffer, so it has no lifetime, and a call may be dropped after its buffers.
struct UnusedNode(&'static Node);

impl<'a> Draft<'a> {
    #[inline]
    pub fn new(route: Route) -> Self {
        assert!(!route.has(Route::RECORDED | Route::REPORTS));
        let node = <&Node>::take_free();
        node.set_route(route);
        node.set_worker(None);
        // SAFETY: there is no parent.
        unsafe { node.set_parent(None) };
        Self(UnusedNode(node), PhantomData)
    }

    /// An [`Action::Join`], which needs no allocation.
    pub fn join() -> Self {
        Self::new(Route::default().with(Route::ACTION))
    }

    /// An action that takes its turn among the users of these regions.
    pub fn action(action: Action, accesses: Arc<[OwnedAccess]>) -> Self {
        let mut draft = Self::join();
        let extra = draft.extra_mut();
        extra.action = action;
        extra.accesses = Some(accesses);
        draft
    }

    #[inline]
    pub fn node(&self) -> NodeRef<'_> {
        NodeRef(self.0.0, PhantomData)
    }

    #[inline]
    fn body_mut(&mut self) -> &mut Body {
        // SAFETY: a draft is the node's only user.
        unsafe { &mut *self.0.0.body.get() }
    }

    pub fn extra_mut(&mut self) -> &mut Extra {
        self.body_mut().extra_mut()
    }

    /// # Safety
    /// Whatever arguments it is left with are borrowed for `'a`.
    #[inline]
    pub(in crate::graph) unsafe fn args_mut(&mut self) -> &mut Packed {
        &mut self.body_mut().args
    }

    pub fn controls_mut(&mut self) -> &mut Controls {
        self.mark(Route::CONTROLLED);
        let place = self.node().place();
        let controls = self.extra_mut().controls.get_or_insert_with(Box::take_free);
        controls.place = place;
        controls
    }

    /// Notes the node as a borrower of each result that it takes. It must have been published.
    fn borrow_results(&self) {
        let values = self.args.indirect_arguments().flat_map(|(_, _, argument)| argument.values());
        for value in values {
            if let ValueSource::Result(result) = value {
                result.add_borrower(self.node().id().dependency());
            }
        }
        for late in self.controls().into_iter().flat_map(|controls| &controls.late_buffers) {
            late.result.add_borrower(self.node().id().dependency());
        }
    }

    /// Adds flags to the route.
    #[inline]
    pub fn mark(&self, flags: u32) {
        assert!(flags & (Route::RECORDED | Route::REPORTS) == 0);
        self.0.0.set_route(self.0.0.route().with(flags));
    }

    #[inline]
    pub fn set_place(&mut self, place: On) {
        self.0.0.set_route(self.0.0.route().with_place(place));
        if let Some(controls) = self.body_mut().extra.as_mut().and_then(|extra| extra.controls.as_mut()) {
            controls.place = place;
        }
        self.0.0.set_worker(if let On::Worker(worker) = place { Some(worker) } else { None });
    }

    pub fn set_priority(&mut self, priority: i8) {
        self.0.0.set_route(self.0.0.route().with_priority(priority));
    }

    /// Makes the node wait for a task, and be skipped if that does not succeed.
    pub fn run_after(&mut self, task: &'a Hold, domain: u64) {
        self.extra_mut().after.push(After { task: task.id(), domain, carries_failure: true });
    }

    /// Makes the node wait for a task, however that ends.
    pub fn run_after_end_of(&mut self, task: NodeId, domain: u64) {
        self.extra_mut().after.push(After { task, domain, carries_failure: false });
    }

    /// Gives the reduction at `index` a private copy in place of its target.
    pub fn divert(&mut self, index: usize, copy: &'a Storage) {
        assert!(self.args.storages().all(|used| used.id() != copy.id()));
        // SAFETY: the copy is borrowed as the other buffers are, and no other argument uses it.
        unsafe { self.args_mut().redirect(index, copy, true) }
    }

    /// Gives the node a new id, by which buffers can note it as their user. If `is_held`, it is not recycled before
    /// the hold is dropped.
    ///
    /// # Safety
    /// This is called once, and [`link`](Self::link) follows.
    #[inline]
    pub unsafe fn publish(&self, is_held: bool) -> (NodeId, Option<Hold>) {
        let id = NodeId { node: self.0.0, generation: self.0.0.links.renew(is_held) };
        // SAFETY: this is called once.
        (id, is_held.then(|| unsafe { Hold::new(id) }))
    }

    /// Makes the node wait for its predecessors. Returns it if they have all finished.
    ///
    /// # Safety
    /// The node is published, its accesses are [verified](crate::graph::verify) and tracked, and `predecessors` is what
    /// that found. From here on it is the order of accesses that keeps its buffers.
    #[inline]
    pub unsafe fn link(mut self, predecessors: &[Dependency]) -> Option<Ready> {
        let (count, mut finished) = if self.extra.as_ref().is_some_and(|extra| !extra.after.is_empty()) {
            self.link_explicit_edges(predecessors.len())
        } else {
            self.0.0.links.expect(predecessors.len() as u32);
            (predecessors.len() as u32, 0)
        };
        let node = ManuallyDrop::new(self).0.0;
        for predecessor in predecessors {
            // SAFETY: the node expects an arrival for each predecessor.
            finished += u32::from(!unsafe { predecessor.link(Edge::new(node, false)) });
        }
        // Otherwise the node is its predecessors' now, and may be gone already.
        if finished == 0 && count > 0 {
            return None;
        }
        // SAFETY: these arrivals stand for the links that failed.
        unsafe { Ready::arrive(node, finished) }
    }

    /// Has the node expect its explicit edges and `others` more, and links the first. Returns how many arrivals it
    /// expects, and how many of those tasks have finished. The node may start, and be gone, once the last is linked.
    #[inline(never)]
    fn link_explicit_edges(&mut self, others: usize) -> (u32, u32) {
        self.borrow_results();
        let (node, after) = (self.0.0, std::mem::take(&mut self.extra_mut().after));
        let (count, mut finished) = ((after.len() + others) as u32, 0);
        node.links.expect(count);
        for After { task, carries_failure, .. } in after {
            // SAFETY: the node expects an arrival for each edge.
            if unsafe { task.dependency().link(Edge::new(node, carries_failure)) } {
                continue;
            }
            finished += 1;
            // SAFETY: `run_after` borrowed the hold for as long as the draft.
            if carries_failure && let Some(failure) = unsafe { Hold::failure_of(task) } {
                node.set_failure(&failure);
            }
        }
        (count, finished)
    }

    /// Submits a node that uses no buffer. `published` sees it before it can start. Returns its id, and the node if
    /// the tasks have all finished.
    pub fn follow(
        self,
        tasks: &[Dependency],
        published: impl FnOnce(NodeRef<'_>),
    ) -> (NodeId, Option<Ready>) {
        assert!(self.accesses().next().is_none());
        // SAFETY: it is linked just below, and has no accesses to track.
        unsafe {
            let (id, _) = self.publish(false);
            published(self.node());
            (id, self.link(tasks))
        }
    }

    /// Starts a node that does some of the work of `parent`, in that one's turn, once the tasks have finished. Returns its
    /// id, and the node if they have.
    ///
    /// # Safety
    /// The parent does not finish before it. Its accesses lie within the parent's, and conflict with no other node's
    /// that it is not ordered with.
    pub(in crate::graph) unsafe fn start_within(
        self,
        parent: &'static Node,
        tasks: &[Dependency],
    ) -> (Dependency, Option<Ready>) {
        // SAFETY: by the caller's promise, the parent's turn is this node's too.
        unsafe {
            self.0.0.set_parent(Some(parent));
            let (id, _) = self.publish(false);
            (id.dependency(), self.link(tasks))
        }
    }

    /// Gives up the token of a node that a recording owns from now on.
    pub(in crate::graph) fn into_recorded(self) -> NodeId {
        let node = ManuallyDrop::new(self).0.0;
        node.set_route(node.route().with(Route::RECORDED));
        node.links.set_inputs(0);
        NodeId { node, generation: node.links.renew(false) }
    }
}

impl Deref for Draft<'_> {
    type Target = Body;

    #[inline]
    fn deref(&self) -> &Body {
        self.node().body()
    }
}

impl Drop for UnusedNode {
    fn drop(&mut self) {
        // SAFETY: a draft is the node's only user.
        unsafe { self.0.recycle() }
    }
}

/// The end of a task array that is still being submitted.
pub(crate) struct OpenArray {
    end: &'static Node,
    members: u32,
}

impl OpenArray {
    pub const MOST_MEMBERS: u32 = ARRAY_OPEN - 1;

    pub fn new() -> (Self, Hold) {
        let end = ManuallyDrop::new(Draft::join()).0.0;
        // SAFETY: it is published as held here.
        let hold = unsafe { Hold::new(NodeId { node: end, generation: end.links.renew(true) }) };
        end.links.expect(ARRAY_OPEN);
        (Self { end, members: 0 }, hold)
    }

    pub fn end(&self) -> NodeRef<'_> {
        NodeRef(self.end, PhantomData)
    }

    pub fn is_full(&self) -> bool {
        self.members == Self::MOST_MEMBERS
    }

    /// Has `submit` submit a member. The array must not be full.
    ///
    /// # Safety
    /// `submit` links the draft if it succeeds, and otherwise drops it.
    pub unsafe fn add<'a>(
        &mut self,
        draft: Draft<'a>,
        submit: impl FnOnce(Draft<'a>) -> Result<()>,
    ) -> Result<()> {
        // SAFETY: the end waits for an arrival from each member that is counted.
        unsafe { draft.0.0.set_parent(Some(self.end)) };
        draft.0.0.set_route(draft.0.0.route().with(Route::REPORTS));
        submit(draft)?;
        self.members += 1;
        Ok(())
    }

    /// Returns the end if the members have all finished.
    pub fn close(self) -> Option<Ready> {
        // SAFETY: these are the arrivals that no member will make.
        unsafe { Ready::arrive(self.end, ARRAY_OPEN - self.members) }
    }
}
