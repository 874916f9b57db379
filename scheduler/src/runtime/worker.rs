//! What a CPU or I/O worker's thread knows, and how the rest of the runtime finds out which thread it is on.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::sync::Arc;

use cerium_pool::{Executor, PoolKind, ThreadStart, WorkerThread};
use crossbeam_utils::CachePadded;

use super::Runtime;
use super::dispatch::{Destination, Finisher};
use super::execute::execute;
use super::wait::wait_for_children;
use crate::error::{Result, contain};
use crate::failure::Failure;
use crate::graph::family::Family;
use crate::graph::node::NodeRef;
use crate::graph::node::ready::{Arrivals, Ready};
use crate::graph::route::Route;
use crate::task::args::WorkerLocals;
use crate::task::scratch::ScratchCache;
use crate::worker_id::WorkerId;

/// The most tasks that are nested on one stack, each waiting for its children. With the default stack, each has 128 KiB.
const DEEPEST_NESTING: u32 = 64;

thread_local! {
    static CURRENT: Cell<*const WorkerContext<'static>> = const { Cell::new(std::ptr::null()) };
    static SCHEDULER_DEPTH: Cell<u32> = const { Cell::new(0) };
}

/// Clears [`CURRENT`], even on a panic.
struct ClearCurrent;

impl Drop for ClearCurrent {
    fn drop(&mut self) {
        CURRENT.set(std::ptr::null());
    }
}

pub(crate) struct WorkerContext<'a> {
    pub(super) runtime: &'a Runtime,
    pub(super) thread: WorkerThread<'a, Ready>,
    /// The handle that this thread's tasks spawn children with.
    handle: &'a dyn Any,
    /// The first worker of the thread's pool.
    first: WorkerId,
    scratch: &'a [CachePadded<ScratchCache>],
    /// The task whose body is running. It is set only while that cannot finish.
    task: Cell<Option<NodeRef<'static>>>,
    /// That task's children, once it has any.
    children: RefCell<Option<Arc<Family>>>,
    /// How many tasks, or pieces of the scheduler's own work, are suspended on this stack.
    depth: Cell<u32>,
    /// The tasks that have finished here, and that the throttle has not been told of.
    finished: Cell<u32>,
    arrivals: RefCell<Option<Arrivals>>,
}

impl WorkerContext<'_> {
    /// The life of a worker thread.
    pub(super) fn run_thread(runtime: &Arc<Runtime>, start: ThreadStart<Ready>) {
        let (cpu_scratch, io_scratch) = runtime.scratch.split_at(runtime.cpu.slots());
        let (pool, scratch) = match start.kind {
            PoolKind::Cpu => (&runtime.cpu, cpu_scratch),
            PoolKind::Io => (&runtime.io, io_scratch),
        };
        let handle = (runtime.make_handle)(runtime.clone());
        let worker = WorkerContext {
            runtime,
            first: WorkerId::new(start.kind.name(), 0),
            thread: WorkerThread::new(pool, start),
            handle: &*handle,
            scratch,
            task: Cell::new(None),
            children: RefCell::new(None),
            depth: Cell::new(0),
            finished: Cell::new(0),
            arrivals: RefCell::new(None),
        };
        CURRENT.set(std::ptr::from_ref(&worker).cast());
        let _clear = ClearCurrent;
        worker.thread.run(&worker);
    }

    /// With this thread's context, if it is a worker of any scheduler.
    #[inline]
    pub fn with_current<R>(with: impl FnOnce(Option<&WorkerContext<'_>>) -> R) -> R {
        // SAFETY: it is set only while `run_thread`, which owns the context, is below on this thread's stack.
        with(unsafe { CURRENT.get().as_ref() })
    }

    /// With this thread's context, if it is one of `runtime`'s workers.
    #[inline]
    pub fn with_own<R>(runtime: &Runtime, with: impl FnOnce(Option<&WorkerContext<'_>>) -> R) -> R {
        Self::with_current(|worker| with(worker.filter(|worker| std::ptr::eq(worker.runtime, runtime))))
    }

    /// The worker that the thread is now. It can change when a task waits.
    #[inline]
    pub fn id(&self) -> WorkerId {
        self.first.sibling(self.thread.index())
    }

    #[inline]
    pub(super) fn locals(&self) -> WorkerLocals<'_> {
        WorkerLocals { scheduler: self.handle, scratch: &self.scratch[self.thread.index()] }
    }

    /// With the task whose body is running on this thread, if one is.
    #[inline]
    pub fn with_task<R>(&self, with: impl FnOnce(Option<NodeRef<'_>>) -> R) -> R {
        with(self.task.get())
    }

    /// Runs a task's body, and then waits for its children. Gives its panic, and their unseen failure, too.
    #[inline]
    pub(super) fn run_as<R>(
        &self,
        task: NodeRef<'_>,
        body: impl FnOnce() -> R,
    ) -> (Result<R, String>, Result<()>) {
        // SAFETY: it is taken out again before the borrow ends.
        self.task.set(Some(unsafe { NodeRef::new(task.id().node) }));
        let returned = contain(body);
        let children = if self.children.borrow().is_some() { self.end_family(task) } else { Ok(()) };
        self.task.set(None);
        (returned, children)
    }

    /// A body may go on without a slot, and so may the one that it is nested in, but what follows needs one.
    #[inline]
    pub(super) fn reclaim_slot(&self) {
        if self.depth.get() == 0 {
            self.thread.reclaim_slot();
        }
    }

    /// The children of the running task. A continuation has none: it adds to its own family.
    pub fn family(&self) -> Option<Arc<Family>> {
        let task = self.task.get()?;
        if task.route().has(Route::CONTINUATION) {
            return task.family().cloned();
        }
        Some(self.children.borrow_mut().get_or_insert_with(|| Family::of(task)).clone())
    }

    /// Whether `domain` is that of the running task's children.
    pub(super) fn is_parent_of(&self, domain: u64) -> bool {
        self.children.borrow().as_ref().is_some_and(|family| family.domain == domain)
    }

    fn end_family(&self, task: NodeRef<'_>) -> Result<()> {
        let Some(family) = self.family() else { return Ok(()) };
        if let Some(booking) = task.body().booking() {
            booking.note_workers_used(self.runtime.cpu.slots());
        }
        let outcome =
            wait_for_children(&family, &self.runtime.devices.polling).and_then(|()| family.failures.report());
        family.close();
        self.children.take();
        outcome
    }

    /// Does work that is no part of the running task.
    fn apart_from_task<R>(&self, work: impl FnOnce() -> R) -> R {
        let (task, children) = (self.task.take(), self.children.take());
        let depth = self.depth.replace(self.depth.get() + 1);
        let result = work();
        self.task.set(task);
        self.children.replace(children);
        self.depth.set(depth);
        result
    }

    /// Runs one descendant of the running task, if there is one at hand. It need not be what a wait is for: picking
    /// that out would give the slot away far oftener, with a thread for each task that is then left waiting.
    pub(super) fn help(&self) -> bool {
        let own =
            self.children.borrow().as_ref().map(|family| (family.domain, family.has_children_elsewhere()));
        let Some((own, is_elsewhere)) = own.filter(|_| self.depth.get() < DEEPEST_NESTING) else {
            return false;
        };
        let is_descendant =
            |job: &Ready| job.node().family().is_some_and(|it| it.ancestry().any(|it| it.domain == own));
        let combines = |job: &Ready| job.route().has(Route::COMBINES);
        let in_deque = || self.thread.pop_if(|job| is_descendant(job) || combines(job));
        let job = if is_elsewhere {
            self.thread
                .take_pressing_if(is_descendant)
                .or_else(in_deque)
                .or_else(|| self.thread.take_deferred_if(is_descendant))
        } else {
            in_deque()
        };
        let Some(job) = job else { return false };
        let reduces = job.task().is_some_and(|task| task.0.has_reduction);
        self.apart_from_task(|| {
            self.execute(job, false);
            // A task that never leaves its slot would bury these, each with a private copy, under its next child.
            while reduces && let Some(job) = self.thread.pop_if(combines) {
                self.execute(job, false);
            }
            self.flush();
        });
        true
    }

    /// Delivers the arrivals that are held back, unless they are for the parent of the job that is about to run.
    #[inline]
    pub(super) fn deliver_arrivals_before(&self, next: Option<&Ready>) {
        let is_due = |arrivals: &mut Arrivals| next.is_none_or(|next| !arrivals.are_for_parent_of(next));
        let due = self.arrivals.borrow_mut().take_if(is_due);
        if let Some(arrivals) = due {
            Finisher::arrive(&mut { self.runtime }, arrivals);
        }
    }

    /// Finishes a job. Returns a successor to run next, if `keeps_next`.
    #[inline]
    pub(super) fn finish(
        &self,
        job: Ready,
        failure: Option<Arc<Failure>>,
        keeps_next: bool,
    ) -> Option<Ready> {
        self.thread.count_progress();
        let mut finisher = WorkerFinisher { worker: self, keeps_next, next: None };
        self.runtime.finish_as(&mut finisher, job, failure);
        finisher.next
    }
}

impl Executor<Ready> for WorkerContext<'_> {
    #[inline]
    fn execute(&self, job: Ready, keeps_next: bool) -> Option<Ready> {
        execute(self, job, keeps_next)
    }

    fn flush(&self) {
        self.deliver_arrivals_before(None);
        if let count @ 1.. = self.finished.take() {
            self.runtime.throttle.count_finished(count);
        }
    }

    fn submitted(&self) -> u64 {
        self.runtime.throttle.submitted()
    }
}

struct WorkerFinisher<'a, 'worker> {
    worker: &'a WorkerContext<'worker>,
    keeps_next: bool,
    next: Option<Ready>,
}

impl Finisher for WorkerFinisher<'_, '_> {
    #[inline]
    fn release(&mut self, mut job: Ready) {
        let runtime = self.worker.runtime;
        if !self.keeps_next || self.next.is_some() || !job.route().is_plain_on_cpu() {
            return runtime.dispatch(job);
        }
        let destination = if job.route().is_plain() {
            Destination::AnyCpuWorker
        } else {
            runtime.choose_destination(&mut job, true)
        };
        match destination {
            Destination::AnyCpuWorker => self.next = Some(job),
            elsewhere => runtime.send(job, elsewhere),
        }
    }

    #[inline]
    fn arrive(&mut self, new: Arrivals) {
        let mut held = self.worker.arrivals.borrow_mut();
        let unmerged = match &mut *held {
            Some(held) => held.merge(new),
            None => Some(new),
        };
        let earlier = unmerged.and_then(|new| held.replace(new));
        drop(held);
        if let Some(earlier) = earlier {
            Finisher::arrive(&mut { self.worker.runtime }, earlier);
        }
    }

    #[inline]
    fn count(&mut self) {
        let worker = self.worker;
        worker.finished.set(worker.finished.get() + 1);
        if worker.finished.get() >= worker.runtime.throttle.batch {
            worker.flush();
        }
    }
}

/// Does the scheduler's own work, which tasks may be waiting for, on a thread that need not be a worker.
/// The callbacks and wakers that it calls are no part of a task that this thread may be running.
pub(super) fn as_scheduler<R>(work: impl FnOnce() -> R) -> R {
    let depth = SCHEDULER_DEPTH.replace(SCHEDULER_DEPTH.get() + 1);
    let result = WorkerContext::with_current(|worker| match worker {
        Some(worker) => worker.apart_from_task(work),
        None => work(),
    });
    SCHEDULER_DEPTH.set(depth);
    result
}

/// How deeply [`as_scheduler`] is nested on this thread.
pub(super) fn scheduler_depth() -> u32 {
    SCHEDULER_DEPTH.get()
}

/// Whether this thread is doing the scheduler's own work, which any task may be waiting for.
pub(super) fn is_scheduler_at_work() -> bool {
    scheduler_depth() > 0
        || WorkerContext::with_current(|worker| worker.is_some_and(|it| it.task.get().is_none()))
}

/// Whether some task may be waiting for this thread, so that it must not wait for them all.
pub(super) fn may_be_awaited() -> bool {
    scheduler_depth() > 0 || WorkerContext::with_current(|worker| worker.is_some())
}
