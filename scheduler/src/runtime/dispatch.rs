//! Where a node goes when its turn has come, and what happens when it ends.

use std::sync::Arc;

use cerium_pool::Pool;

use super::Runtime;
use super::action::act_soon;
use super::controls::{pass_controls, release_limits, retry};
use super::divide::divide;
use super::stints::{decline, end_on_device};
use super::worker::WorkerContext;
use crate::data::coherence::WriteBack;
use crate::data::storage::Storage;
use crate::device::client::{DriverClient, GiveBack};
use crate::device::message::{Message, WriteBackWaiter};
use crate::error::{Error, Result, contain};
use crate::failure::Failure;
use crate::graph::access::{BodyErrors, settle};
use crate::graph::node::NodeRef;
use crate::graph::node::ready::{Arrivals, Ready};
use crate::graph::route::Route;
use crate::placement::Placement;
use crate::trace::counters::SharedCounters;
use crate::trace::log::Log;
use crate::worker_id::{On, WorkerId};

/// What runs a node.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Destination {
    /// The scheduler itself, at once.
    Action,
    AnyCpuWorker,
    AnyIoWorker,
    Worker(WorkerId),
    Device(usize),
    /// The places that the task's booking gives shares to.
    Parts,
    /// Nothing yet: the node waits for the devices to be opened, and is then dispatched again.
    Opening,
}

impl Destination {
    /// The device at this index, or else the CPU workers.
    pub fn of(device: Option<usize>) -> Self {
        device.map_or(Self::AnyCpuWorker, Self::Device)
    }

    /// Where a node goes when no device runs it.
    pub fn on_host(job: &Ready) -> Self {
        match job.node().place() {
            _ if job.route().has(Route::ACTION) => Self::Action,
            On::Io => Self::AnyIoWorker,
            On::Worker(worker) if worker.is_cpu() || worker.is_io() => Self::Worker(worker),
            _ => Self::AnyCpuWorker,
        }
    }
}

/// The thread that finishes a node. A worker keeps one successor for itself, and counts in batches.
pub(super) trait Finisher {
    fn release(&mut self, job: Ready);
    fn arrive(&mut self, arrivals: Arrivals);
    fn count(&mut self);
}

impl Finisher for &Runtime {
    fn release(&mut self, job: Ready) {
        self.dispatch(job);
    }

    fn arrive(&mut self, arrivals: Arrivals) {
        if let Some(parent) = arrivals.deliver() {
            self.dispatch(parent);
        }
    }

    fn count(&mut self) {
        self.throttle.count_finished(1);
    }
}

impl Runtime {
    /// Sends a node whose turn has come to whatever runs it.
    #[inline]
    pub fn dispatch(&self, job: Ready) {
        if job.route().is_plain() { push(&self.cpu, job) } else { self.dispatch_by_route(job) }
    }

    fn dispatch_by_route(&self, job: Ready) {
        let job = if job.route().has(Route::CONTROLLED) { pass_controls(self, job) } else { Some(job) };
        let Some(mut job) = job else { return };
        let destination = self.choose_destination(&mut job, true);
        self.send(job, destination);
    }

    pub(super) fn send(&self, job: Ready, destination: Destination) {
        match destination {
            Destination::Action => act_soon(self, job),
            Destination::AnyCpuWorker => push(&self.cpu, job),
            Destination::AnyIoWorker => push(&self.io, job),
            Destination::Worker(worker) if worker.is_io() => self.io.push_to(worker.index(), job),
            Destination::Worker(worker) => self.cpu.push_to(worker.index(), job),
            Destination::Device(index) => self.devices.send(index, Message::Run(job)),
            Destination::Parts => divide(self, job),
            Destination::Opening => self.opener.hold(self, job),
        }
    }

    /// Sends a node that is not for a device, or no longer, to the workers that it is for.
    pub(super) fn send_to_host(&self, job: Ready) {
        let destination = Destination::on_host(&job);
        self.send(job, destination);
    }

    /// Chooses where a node runs, and books it there. If `is_queued`, a task for the CPU has yet to wait for its turn.
    #[inline]
    pub(super) fn choose_destination(&self, job: &mut Ready, is_queued: bool) -> Destination {
        let route = job.route();
        let takes_shortcut = || {
            job.booking().is_none() && job.shapes().is_some_and(|it| self.placement.is_plainly_for_cpu(&it))
        };
        if !route.has(Route::DEVICE | Route::PLACEABLE) {
            Destination::on_host(job)
        } else if route.has(Route::PLACEABLE) && takes_shortcut() {
            Destination::AnyCpuWorker
        } else {
            self.place(job, is_queued)
        }
    }

    /// Has devices write data back, after which the job is sent to `device`, or else to the host.
    pub(super) fn write_back(&self, write_backs: Vec<WriteBack>, job: Ready, device: Option<usize>) {
        self.devices
            .write_back(write_backs, WriteBackWaiter { client: self.share(), job: Some(job), device });
    }

    /// The failure that a task which has run is to finish with, given the errors of its bodies, of which each one's first
    /// counts. A part leaves them to its parent, and a fused task has settled them when this returns.
    pub(super) fn failure_from(&self, job: &Ready, mut errors: BodyErrors) -> Option<Arc<Failure>> {
        if let Some(part) = job.part() {
            part.report(errors);
            return None;
        }
        if errors.is_empty() && !(job.is_fused() && job.may_meet_poison()) {
            return None;
        }
        let mut record = |body: usize| {
            let (_, error) = errors.remove(errors.iter().position(|error| error.0 == body)?);
            Some(self.record_failure(Some(job.node()), error))
        };
        let failure = match job.shapes().filter(|_| job.is_fused()) {
            None => record(0),
            Some(shapes) => {
                let failures = settle(shapes, record);
                if let Some(log) = &self.log {
                    log.members_ended(job.node(), failures.iter().map(|it| it.as_ref().map(|it| it.kind())));
                }
                // Only a recorded graph has fused tasks, and its run fails with the first of its tasks.
                if let (Some(first), Some(end)) = (failures.iter().flatten().next(), job.node().parent()) {
                    end.set_failure(first);
                }
                None
            }
        };
        let _ = contain(|| drop(errors));
        failure
    }

    /// Ends a node, and dispatches those that this makes ready.
    pub fn finish(&self, job: Ready, failure: Option<Arc<Failure>>) {
        self.finish_as(&mut { self }, job, failure);
    }

    #[inline(always)]
    pub(super) fn finish_as(
        &self,
        finisher: &mut impl Finisher,
        mut job: Ready,
        failure: Option<Arc<Failure>>,
    ) {
        let route = job.route();
        if route.has(Route::DEVICE | Route::PLACEABLE)
            && let Some(booking) = job.take_booking()
        {
            self.placement.end_booking(&booking, job.shapes().filter(|_| failure.is_none()));
        }
        if route.has(Route::CONTROLLED) {
            return self.finish_controlled(finisher, job, failure);
        }
        self.retire(finisher, job, failure);
    }

    #[inline(never)]
    fn finish_controlled(&self, finisher: &mut impl Finisher, job: Ready, failure: Option<Arc<Failure>>) {
        let job = if let Some(failure) = &failure { retry(self, job, failure) } else { Some(job) };
        let Some(mut job) = job else { return };
        if let Some(controls) = job.controls_mut() {
            controls.failed_attempts = 0;
        }
        // The next to commute must find the data invalid, and the node may be run again as soon as it has finished.
        if let Some(failure) = failure.as_ref().filter(|_| job.task().is_some()) {
            job.poison_writes(failure);
        }
        release_limits(&mut job, |next| finisher.release(next));
        self.retire(finisher, job, failure);
    }

    #[inline(always)]
    fn retire(&self, finisher: &mut impl Finisher, job: Ready, failure: Option<Arc<Failure>>) {
        let route = job.route();
        if let Some(log) = &self.log {
            log.finished(job.node(), failure.as_ref().map(|failure| failure.kind()));
        }
        let family = if route.has(Route::CHILD) { job.node().family().cloned() } else { None };
        if let Some(arrivals) = job.finish(failure.as_ref(), |successor| finisher.release(successor)) {
            finisher.arrive(arrivals);
        }
        if let Some(failure) = failure {
            let _ = contain(|| drop(failure));
        }
        if route.has(Route::COUNTED) {
            finisher.count();
        } else if let Some(family) = family {
            family.child_finished();
        }
    }
}

/// Queues a job, in this thread's own deque if it is one of the pool's.
#[inline]
fn push(pool: &Pool<Ready>, job: Ready) {
    WorkerContext::with_current(|worker| pool.push(job, worker.map(|worker| &worker.thread)));
}

impl DriverClient for Runtime {
    fn take_back(&self, mut job: Ready, why: GiveBack) {
        match why {
            GiveBack::Finished(failure) => self.finish(job, failure),
            GiveBack::Ran(ran) => end_on_device(self, job, *ran),
            GiveBack::Unfit if job.run().is_some() => decline(self, job, None),
            GiveBack::Refused(error) if job.run().is_some() => decline(self, job, Some(&error)),
            GiveBack::Refused(error) => self.redirect_refused(job, &error),
            GiveBack::Unplaced => self.dispatch(job),
            GiveBack::Unbuilt if job.part().is_none() => self.dispatch(job),
            GiveBack::Unbuilt | GiveBack::Unfit => {
                self.cancel_booking(&mut job);
                self.send_to_host(job);
            }
            GiveBack::NeedsWriteBacks { write_backs, device } => {
                self.write_back(write_backs, job, Some(device))
            }
            GiveBack::WrittenBack { device: Some(device) } => self.send(job, Destination::Device(device)),
            GiveBack::WrittenBack { device: None } => self.send_to_host(job),
        }
    }

    fn book_behind(&self, job: &mut Ready, device: usize, ahead: &dyn Fn() -> f64) -> bool {
        let decision = self.request(job, 0).map(|request| self.placement.decide(request, ahead));
        let decision =
            decision.filter(|decision| decision.device() == Some(device) && !decision.is_divided());
        let booking = decision.map(|decision| self.placement.book(decision, false, 0));
        booking.map(|booking| job.set_booking(booking)).is_some()
    }

    fn failure_from(&self, job: &Ready, errors: BodyErrors) -> Option<Arc<Failure>> {
        self.failure_from(job, errors)
    }

    fn record_failure(&self, task: Option<NodeRef<'_>>, error: Error) -> Arc<Failure> {
        self.record_failure(task, error)
    }

    fn allocate_on_host(&self, storage: &Storage) -> Result<()> {
        self.run_ahead.allocate(storage)
    }

    fn are_cpu_workers_idle(&self) -> bool {
        self.cpu.is_idle()
    }

    fn placement(&self) -> &Placement {
        &self.placement
    }

    fn log(&self) -> Option<&Log> {
        self.log.as_deref()
    }

    fn counters(&self) -> &SharedCounters {
        &self.counters
    }
}
