//! Asks placement where a node that a device could run should go, and what to do when a device gives it back.

use std::sync::atomic::Ordering::Relaxed;

use super::Runtime;
use super::dispatch::Destination;
use crate::data::access::{Access, Mode};
use crate::data::coherence::DeviceSet;
use crate::error::Error;
use crate::events::report;
use crate::graph::node::ready::Ready;
use crate::graph::recording::run::Run;
use crate::graph::route::Route;
use crate::placement::booking::Booking;
use crate::placement::decision::{Decision, Request, Rounds, Subject};
use crate::placement::opening::OpeningAdvice;
use crate::worker_id::On;

/// The fewest rounds that a loop is expected to have left.
const FEWEST_ROUNDS: usize = 4;

impl Runtime {
    pub(super) fn place(&self, job: &mut Ready, is_queued: bool) -> Destination {
        let refused_by = self.cancel_booking(job);
        if job.route().has(Route::PLACEABLE) && !self.devices.may_exist() {
            return Destination::AnyCpuWorker;
        }
        // An I/O worker, which may block, opens the devices for a node that needs one, or fails it if there is none.
        let without_device =
            if job.route().has(Route::DEVICE) { Destination::AnyIoWorker } else { Destination::AnyCpuWorker };
        if job.task().is_none() {
            return self.device_for_prefetch(job).map_or(without_device, Destination::Device);
        }
        let is_before_opening = self.devices.opened().is_none();
        let Some(request) = self.request(job, refused_by) else { return without_device };
        let decision = self.placement.decide(request, || 0.0);
        if is_before_opening && self.opens_devices_first(&decision) {
            return Destination::Opening;
        }
        let destination =
            if decision.is_divided() { Destination::Parts } else { Destination::of(decision.device()) };
        let booking = self.placement.book(decision, is_queued, refused_by);
        job.set_booking(booking);
        destination
    }

    /// Starts opening the devices if a call that was placed without them justifies that. Tells whether it is to wait.
    pub(super) fn opens_devices_first(&self, decision: &Decision<'_>) -> bool {
        match decision
            .device()
            .map_or_else(|| self.placement.advise_on_opening(decision), |_| OpeningAdvice::NotYet)
        {
            OpeningAdvice::NotYet => false,
            advice => self.opener.start(self) && advice == OpeningAdvice::BeforeThisCall,
        }
    }

    /// What placement is to choose among for a task or a whole graph, if there is anything.
    pub(super) fn request<'a>(&self, job: &'a Ready, refused_by: DeviceSet) -> Option<Request<'a>> {
        if let Some(run) = job.run() {
            return self.request_for_graph(job, run);
        }
        let devices = self.devices.opened().map(|opened| opened.candidates(job.node(), refused_by));
        let mut request = Request {
            shapes: job.shapes()?,
            subject: if job.part().is_some() { Subject::Part } else { Subject::Task },
            accesses: job.used(),
            may_use_cpu: !job.route().has(Route::DEVICE),
            is_awaited: false,
            devices: devices.unwrap_or_default(),
        };
        // Private copies are combined where the later one is, since moving it would cost more than combining it.
        if job.route().has(Route::COMBINES) {
            let Access { storage, region, .. } = job.args.access(1);
            let sources = storage.coherence().write_backs_before(region, Mode::Read, None);
            request.devices.retain(|device| sources >> *device & 1 == 1);
            request.may_use_cpu = false;
        }
        let places = usize::from(request.may_use_cpu) + request.devices.len();
        // Looking locks the node's links, and matters only to a choice.
        request.is_awaited = places > 1 && job.node().id().has_successors();
        (places > 0).then_some(request)
    }

    fn request_for_graph<'a>(&self, job: &'a Ready, run: &'a Run) -> Option<Request<'a>> {
        let (whole, opened) = (run.whole()?, self.devices.opened());
        let devices = opened.map(|opened| opened.candidates(job.node(), whole.refused_by.load(Relaxed)));
        let (may_use_cpu, count) = (whole.place == On::Any, devices.as_ref().map(|devices| devices.len()));
        // A policy of the program's own is asked about each task, if there is anything to ask.
        if count == Some(0) || !self.placement.may_regroup() && (may_use_cpu || count != Some(1)) {
            return None;
        }
        // A loop is expected to be as long as the last, or to go on for half as long again.
        let to_last = whole.last_rounds.load(Relaxed).saturating_sub(run.rounds);
        let expected = if may_use_cpu { FEWEST_ROUNDS.max(to_last).max(run.rounds / 2) } else { usize::MAX };
        let rounds = Rounds {
            tasks: whole.tasks,
            is_long: whole.is_long.load(Relaxed),
            expected: expected.min(run.most_rounds_left()),
        };
        Some(Request {
            shapes: whole.stand_in(),
            subject: Subject::Graph(rounds),
            accesses: job.used(),
            may_use_cpu,
            is_awaited: false,
            devices: devices.or(may_use_cpu.then(Default::default))?,
        })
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
    pub(super) fn cancel_booking(&self, job: &mut Ready) -> DeviceSet {
        let Some(booking) = job.take_booking() else { return 0 };
        job.part().inspect(|part| part.note_moved());
        self.placement.end_booking(&booking, None);
        booking.refused_by
    }

    /// Sends a task that a device did not launch to the CPU if it may run there, or else to a device that has not
    /// refused it. It fails if there is nowhere else.
    pub(super) fn redirect_refused(&self, mut job: Ready, error: &Error) {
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
}
