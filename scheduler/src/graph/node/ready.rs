//! A node whose turn has come, and how it finishes.

use std::any::Any;
use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use cerium_pool::Job;

use super::body::Body;
use super::{Node, NodeRef};
use crate::data::storage::Storage;
use crate::error::{Error, ErrorKind, Result, contain};
use crate::failure::Failure;
use crate::graph::action::{Action, Grantee};
use crate::graph::controls::{Controls, LateBuffer};
use crate::graph::recording::run::Run;
use crate::graph::route::Route;
use crate::graph::verify::has_conflict;
use crate::placement::booking::Booking;
use crate::raw::links::{ClosedEdges, Edge};
use crate::raw::prefetch;
use crate::task::indirect::TaskResult;
use crate::task::packed::Packed;
use crate::worker_id::{On, WorkerId};

/// The right, and the duty, to finish a node.
pub(crate) struct Ready(&'static Node);

impl Ready {
    /// Counts `count` predecessors of a node as done. The last to arrive gets the node.
    ///
    /// # Safety
    /// The caller owes the node that many arrivals.
    #[inline]
    pub(in crate::graph) unsafe fn arrive(node: &'static Node, count: u32) -> Option<Self> {
        node.links.arrive(count).then_some(Self(node))
    }

    /// Takes a node early, if the `ours` arrivals are all that it still waits for. See [`Links::claim`].
    ///
    /// # Safety
    /// The caller holds the tokens of that many of the node's predecessors. It either [unclaims](Self::unclaim) the
    /// node, or finishes it after them and runs nothing of it that could overtake them.
    pub unsafe fn claim(node: &'static Node, ours: u32) -> Option<Self> {
        node.links.claim(ours).then_some(Self(node))
    }

    /// Gives back a claimed node. Returns it if its predecessors have all arrived meanwhile.
    ///
    /// # Safety
    /// The token came from [`claim`](Self::claim).
    pub unsafe fn unclaim(self) -> Option<Self> {
        // SAFETY: a claim adds one arrival, which is the claimer's to make.
        unsafe { Self::arrive(self.0, 1) }
    }

    /// # Safety
    /// The caller has the only claim to run or change the node.
    pub(in crate::graph) unsafe fn assume(node: &'static Node) -> Self {
        Self(node)
    }

    #[inline]
    pub fn node(&self) -> NodeRef<'_> {
        NodeRef(self.0, PhantomData)
    }

    #[inline]
    pub fn route(&self) -> Route {
        self.0.route()
    }

    /// # Safety
    /// The arguments that it is left with are ordered as those that it had, and their buffers are kept.
    pub(in crate::graph) unsafe fn args_mut(&mut self) -> &mut Packed {
        &mut self.body_mut().args
    }

    #[inline]
    fn body_mut(&mut self) -> &mut Body {
        // SAFETY: others read a body only while its node waits, or from inside its running task.
        unsafe { &mut *self.0.body.get() }
    }

    /// Asks for the cache lines of the first few nodes that wait for this one.
    #[inline]
    pub fn prefetch_successors(&self) {
        self.0.links.likely_successors(Node::prefetch_to_run);
    }

    /// Asks for the cache lines of the next three jobs of a queue: one step further for each, as it nears the front.
    pub(in crate::graph) fn prefetch_queue<'a>(mut jobs: impl Iterator<Item = &'a Self>) {
        jobs.next().and_then(|job| job.controls()).iter().for_each(prefetch::all_of);
        jobs.next().and_then(|job| job.extra.as_ref()).into_iter().for_each(prefetch::all_of);
        jobs.next().into_iter().for_each(|job| Node::prefetch_to_run(std::ptr::from_ref(job.0).cast()));
    }

    pub fn set_booking(&mut self, booking: Box<Booking>) {
        self.body_mut().extra_mut().booking = Some(booking);
    }

    #[inline]
    pub fn booking_mut(&mut self) -> Option<&mut Booking> {
        self.body_mut().extra.as_mut()?.booking.as_deref_mut()
    }

    #[inline]
    pub fn take_booking(&mut self) -> Option<Box<Booking>> {
        self.body_mut().extra.as_mut()?.booking.take()
    }

    pub fn controls_mut(&mut self) -> Option<&mut Controls> {
        self.body_mut().extra.as_mut()?.controls.as_deref_mut()
    }

    /// Gives a task that has been tried the worker that its call named, if any, for another attempt.
    pub fn restore_place(&self) {
        let pinned = self
            .controls()
            .and_then(|controls| if let On::Worker(worker) = controls.place { Some(worker) } else { None });
        self.set_worker(pinned);
    }

    /// Points the arguments that are other tasks' results at the buffers that those returned, and runs the task's checks.
    /// After an error the task must not run.
    pub fn resolve_late_buffers(&mut self, root_domain: u64) -> Result<()> {
        let Some(controls) = self.controls_mut().filter(|it| !it.is_resolved && !it.late_buffers.is_empty())
        else {
            return Ok(());
        };
        controls.is_resolved = true;
        let mut why = None;
        for LateBuffer { argument, result, find } in controls.late_buffers.clone() {
            match result.get().and_then(find) {
                Some(slice) if result.is_exclusive(slice.storage(), root_domain) => {
                    // SAFETY: `find` checks the type, and the controls keep the result. The token orders all the buffer's
                    // users, since nothing else has it. A conflict between two arguments is found below.
                    unsafe { self.args_mut().replace_slice(argument, slice) }
                }
                Some(_) => {
                    why = Some(
                        "the buffer that a task returned has a clone or unfinished tasks, or is another scheduler's",
                    )
                }
                None => why = Some("it was given the handle of a task that returns no such buffer"),
            }
        }
        if has_conflict(&self.sorted_accesses()) {
            why = Some("it was given one task's buffer twice, and writes it");
        }
        match why {
            _ if self.0.has_failure() => Ok(()),
            Some(why) => Err(Error::refused(self.name(), why)),
            None => self.shapes().map_or(Ok(()), |shapes| shapes.check()),
        }
    }

    /// A returned buffer whose earlier users the task has yet to wait for: such as the copies that its maker's children
    /// reduced into, which are combined only when it is next used. Each is given once.
    pub fn take_unsettled_buffer(&mut self) -> Option<Arc<Storage>> {
        while let Some(controls) = self.controls_mut()
            && let Some(&LateBuffer { argument, .. }) = controls.late_buffers.get(controls.settled)
        {
            controls.settled += 1;
            let storage = self.args.tile(argument)?.first_row().storage();
            // A token has no owner, and is still in place if the task will be skipped.
            if storage.owners.load(Relaxed) > 0 && !storage.is_idle() {
                return Some(storage.share());
            }
        }
        None
    }

    /// The state of an [`Action::Run`].
    pub fn run_mut(&mut self) -> Option<&mut Run> {
        if let Action::Run(run) = &mut self.body_mut().extra.as_mut()?.action { Some(run) } else { None }
    }

    /// Has a recorded node run another graph, or the same with other buffers.
    ///
    /// # Safety
    /// As [`args_mut`](Self::args_mut).
    pub(in crate::graph) unsafe fn set_run(&mut self, run: Run) {
        let extra = self.body_mut().extra_mut();
        extra.accesses = Some(run.accesses());
        extra.action = Action::Run(Box::new(run));
    }

    /// The callback of an [`Action::Grant`], once.
    pub fn take_grantee(&mut self) -> Option<Grantee> {
        match &mut self.body_mut().extra.as_mut()?.action {
            Action::Grant(grantee) => grantee.take(),
            _ => None,
        }
    }

    /// The task that an [`Action::Resume`] holds, once.
    pub fn take_resumed(&mut self) -> Option<Self> {
        match &mut self.body_mut().extra.as_mut()?.action {
            Action::Resume(task) => task.take(),
            _ => None,
        }
    }

    /// Keeps what the body returned, for the handle. A recorded task has none.
    pub fn set_output(&mut self, output: Box<dyn Any + Send>) {
        if self.route().has(Route::RECORDED) {
            let _ = contain(|| drop(output));
        } else {
            self.body_mut().extra_mut().output = Some(output);
        }
    }

    /// Says which worker runs the task, for the handle. A recorded task keeps its place for the next run.
    #[inline]
    pub fn set_worker(&self, worker: Option<WorkerId>) {
        if !self.route().has(Route::RECORDED) {
            self.0.set_worker(worker);
        }
    }

    /// The failure that a predecessor or a member left here.
    #[inline]
    pub fn take_failure(&self) -> Option<Arc<Failure>> {
        self.0.take_failure()
    }

    /// Why the node must not run, apart from its data: a failure behind an explicit edge, or a cancellation.
    #[inline]
    pub fn reason_to_skip(&self) -> Option<Arc<Failure>> {
        (self.0.has_failure() || self.node().is_cancelled()).then(|| self.explain_skip())
    }

    #[cold]
    fn explain_skip(&self) -> Arc<Failure> {
        match self.take_failure() {
            Some(cause) => self.skipped(&cause),
            None => {
                let is_late = self.node().deadline().is_some_and(|deadline| Instant::now() >= deadline);
                let what =
                    if is_late { "was cancelled, since its deadline had passed" } else { "was cancelled" };
                Failure::quiet(Error::of_task(ErrorKind::Cancelled, self.name(), what))
            }
        }
    }

    /// Ends the node, and calls `release` with each successor that this makes ready. Returns what it owes its parent.
    #[inline(always)]
    pub fn finish(
        mut self,
        failure: Option<&Arc<Failure>>,
        mut release: impl FnMut(Ready),
    ) -> Option<Arrivals> {
        let (node, route) = (self.0, self.route());
        let parent = node.parent().filter(|_| route.has(Route::REPORTS));
        if let Some(failure) = failure {
            self.leave_failure(failure);
        }
        let arrive = |edge: Edge| {
            let successor = Node::behind(edge);
            if let Some(failure) = failure.filter(|_| edge.is_explicit()) {
                successor.set_failure(failure);
            }
            // SAFETY: each edge is visited once, and stands for one arrival.
            if let Some(successor) = unsafe { Self::arrive(successor, 1) } {
                release(successor);
            }
        };
        if route.has(Route::RECORDED) {
            // SAFETY: a graph that runs is complete, and lives until the successors of this node have finished.
            unsafe { node.links.rewind(arrive) };
        } else {
            // Whoever waits for the task finds that it has let go of its values and buffers.
            let body = self.body_mut();
            body.args.clear();
            if route.has(Route::ACTION | Route::CONTROLLED)
                && let Some(extra) = &mut body.extra
            {
                let action = std::mem::take(&mut extra.action);
                let _ = contain(|| drop((extra.accesses.take(), action)));
                extra.clear_controls();
            }
            self.close().iter().copied().for_each(arrive);
        }
        parent.map(|parent| Arrivals { parent, count: 1 })
    }

    /// Ends a node that nothing waits for, and that is not counted anywhere.
    pub fn discard(self) {
        let owed = self.finish(None, |_| debug_assert!(false, "nothing waits for it"));
        debug_assert!(owed.is_none());
    }

    /// Ends the node for good, and returns its edges.
    #[inline]
    pub(in crate::graph) fn close(self) -> ClosedEdges {
        // SAFETY: this uses up the only token.
        let (edges, is_unheld) = unsafe { self.0.links.close() };
        if is_unheld {
            // SAFETY: the node is closed, and no handle holds it.
            unsafe { self.0.recycle() }
        }
        edges
    }

    /// Leaves a failure with the node's data, its scope, its parent and its handle.
    #[cold]
    fn leave_failure(&self, failure: &Arc<Failure>) {
        // A graph's own tasks have marked exactly what they wrote, a prefetch writes nothing, and a part leaves it to
        // its parent.
        if !matches!(self.action(), Some(Action::Run(_) | Action::Prefetch)) && self.part().is_none() {
            self.poison_writes(failure);
        }
        if let Some(scope) = self.extra.as_ref().and_then(|extra| extra.scope.as_ref()) {
            scope.add(self.0.id(), failure);
        }
        if let Some(parent) = self.0.parent() {
            parent.set_failure(failure);
        }
        drop(self.take_failure());
        if !self.route().has(Route::RECORDED) {
            self.0.set_failure(failure);
        }
    }
}

impl Deref for Ready {
    type Target = Body;

    #[inline]
    fn deref(&self) -> &Body {
        self.node().body()
    }
}

impl Job for Ready {
    #[inline]
    fn priority(&self) -> i8 {
        self.route().priority()
    }

    fn pinned_slot(&self) -> Option<usize> {
        match self.node().place() {
            On::Worker(worker) if self.route().has(Route::PINNED) => Some(worker.index()),
            _ => None,
        }
    }

    #[inline]
    fn is_nested(&self) -> bool {
        self.node().family().is_some()
    }

    /// In three passes, since each needs the lines of the one before.
    fn prefetch(jobs: &[Self]) {
        for job in jobs {
            Node::prefetch_to_run(std::ptr::from_ref(job.0).cast());
        }
        for job in &jobs[1..] {
            job.args.storages().for_each(Storage::prefetch_to_run);
            job.extra.iter().for_each(prefetch::all_of);
        }
        for job in &jobs[1..] {
            job.args.prefetch_data();
            job.controls().iter().for_each(prefetch::all_of);
        }
    }
}

/// Arrivals that finished members owe the end of their task array or graph. A worker adds them up, since they would
/// otherwise all write one cache line.
#[must_use]
pub(crate) struct Arrivals {
    parent: &'static Node,
    count: u32,
}

impl Arrivals {
    /// Whether they are for the parent of this node.
    #[inline]
    pub fn are_for_parent_of(&self, job: &Ready) -> bool {
        job.0.parent().is_some_and(|parent| std::ptr::eq(parent, self.parent))
    }

    /// Adds others, or returns them if they are for another parent.
    #[inline]
    pub fn merge(&mut self, others: Self) -> Option<Self> {
        if !std::ptr::eq(self.parent, others.parent) {
            return Some(others);
        }
        self.count += others.count;
        None
    }

    /// Returns the parent if these were the last.
    pub fn deliver(self) -> Option<Ready> {
        // SAFETY: each was owed by a member that has finished.
        unsafe { Ready::arrive(self.parent, self.count) }
    }
}
