//! Where a node goes when its turn has come, and what happens when it ends.

use std::sync::Arc;

use cerium_pool::Pool;

use super::Runtime;
use super::action::act_soon;
use super::controls::{pass_controls, release_limits, retry};
use super::worker::WorkerContext;
use crate::data::access::{Access, Mode};
use crate::data::coherence::{DeviceSet, WriteBack};
use crate::data::storage::Storage;
use crate::device::client::{DriverClient, GiveBack};
use crate::device::message::{Message, WriteBackWaiter};
use crate::error::{Error, Result, contain};
use crate::events::report;
use crate::failure::Failure;
use crate::graph::node::NodeRef;
use crate::graph::node::ready::{Arrivals, Ready};
use crate::graph::route::Route;
use crate::placement::Placement;
use crate::placement::booking::Booking;
use crate::placement::decision::Request;
use crate::placement::opening::OpeningAdvice;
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
    /// Nothing yet: the node waits for the devices to be opened, and is then dispatched again.
    Opening,
}

impl Destination {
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

    fn place(&self, job: &mut Ready, is_queued: bool) -> Destination {
        let refused_by = self.cancel_booking(job);
        let is_before_opening = self.devices.opened().is_none();
        if job.route().has(Route::PLACEABLE) && !self.devices.may_exist() {
            return Destination::AnyCpuWorker;
        }
        // An I/O worker, which may block, opens the devices for a node that needs one, or fails it if there is none.
        let without_device =
            if job.route().has(Route::DEVICE) { Destination::AnyIoWorker } else { Destination::AnyCpuWorker };
        if job.task().is_none() {
            return self.device_for_prefetch(job).map_or(without_device, Destination::Device);
        }
        let Some(request) = self.request(job, refused_by) else { return without_device };
        let decision = self.placement.decide(request, || 0.0);
        if is_before_opening && decision.device().is_none() {
            match self.placement.advise_on_opening(&decision) {
                OpeningAdvice::NotYet => {}
                OpeningAdvice::InBackground => _ = self.opener.start(self),
                OpeningAdvice::BeforeThisCall if self.opener.start(self) => return Destination::Opening,
                OpeningAdvice::BeforeThisCall => {}
            }
        }
        let destination = decision.device().map_or(Destination::AnyCpuWorker, Destination::Device);
        let booking = self.placement.book(decision, is_queued, refused_by);
        job.set_booking(booking);
        destination
    }

    /// What placement is to choose among for a task, if there is anything.
    fn request<'a>(&self, job: &'a Ready, refused_by: DeviceSet) -> Option<Request<'a>> {
        let devices = self.devices.opened().map(|opened| opened.candidates(job.node(), refused_by));
        let mut request = Request {
            shapes: job.shapes()?,
            may_use_cpu: !job.route().has(Route::DEVICE),
            devices: devices.unwrap_or_default(),
        };
        // Private copies are combined where the later one is, since moving it would cost more than combining it.
        if job.route().has(Route::COMBINES) {
            let Access { storage, region, .. } = job.args.access(1);
            let sources = storage.coherence().write_backs_before(region, Mode::Read, None);
            request.devices.retain(|device| sources >> *device & 1 == 1);
            request.may_use_cpu = false;
        }
        (request.may_use_cpu || !request.devices.is_empty()).then_some(request)
    }

    /// A device that has the data, or else the least busy.
    fn device_for_prefetch(&self, job: &Ready) -> Option<usize> {
        let opened = self.devices.opened()?;
        let rank = |&device: &usize| {
            (self.placement.must_move(job.accesses(), device), opened.devices[device].load())
        };
        opened.candidates(job.node(), 0).into_iter().min_by_key(rank)
    }

    /// Takes a task out of its place's queue, if it is in one. Returns the devices that have refused it.
    fn cancel_booking(&self, job: &mut Ready) -> DeviceSet {
        let Some(booking) = job.take_booking() else { return 0 };
        self.placement.end_booking(&booking, None);
        booking.refused_by
    }

    /// Sends a task that a device did not launch to the CPU if it may run there, or else to a device that has not
    /// refused it. It fails if there is nowhere else.
    fn redirect_refused(&self, mut job: Ready, error: &Error) {
        let refused_by = job.booking_mut().map(|booking| {
            booking.note_refusal();
            booking.refused_by
        });
        let needs_device = job.route().has(Route::DEVICE);
        let has_alternative = |refused_by| !needs_device || self.request(&job, refused_by).is_some();
        if !refused_by.is_some_and(has_alternative) {
            job.set_worker(None);
            let failure = self.record_failure(Some(job.node()), error.for_task(job.name()));
            return self.finish(job, Some(failure));
        }
        if job.booking().is_some_and(Booking::is_first_warning) {
            report(
                || tracing::warn!(task = job.name(), %error, "a device refused a task, which runs elsewhere"),
            );
        } else {
            report(|| tracing::debug!(task = job.name(), %error, "a device refused a task again"));
        }
        if needs_device {
            self.dispatch(job);
        } else {
            self.cancel_booking(&mut job);
            self.send_to_host(job);
        }
    }

    /// Has devices write data back, after which the job is sent to `device`, or else to the host.
    pub(super) fn write_back(&self, write_backs: Vec<WriteBack>, job: Ready, device: Option<usize>) {
        self.devices
            .write_back(write_backs, WriteBackWaiter { client: self.share(), job: Some(job), device });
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
    fn take_back(&self, job: Ready, why: GiveBack) {
        match why {
            GiveBack::Finished(failure) => self.finish(job, failure),
            GiveBack::Refused(error) => self.redirect_refused(job, &error),
            GiveBack::Unplaced => self.dispatch(job),
            GiveBack::NeedsWriteBacks { write_backs, device } => {
                self.write_back(write_backs, job, Some(device))
            }
            GiveBack::WrittenBack { device: Some(device) } => self.send(job, Destination::Device(device)),
            GiveBack::WrittenBack { device: None } => self.send_to_host(job),
        }
    }

    fn book_behind(&self, job: &mut Ready, device: usize, ahead: &dyn Fn() -> f64) -> bool {
        let decision = self.request(job, 0).map(|request| self.placement.decide(request, ahead));
        let decision = decision.filter(|decision| decision.device() == Some(device));
        let booking = decision.map(|decision| self.placement.book(decision, false, 0));
        booking.map(|booking| job.set_booking(booking)).is_some()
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
