//! Places a recorded graph as a whole, a *stint* of rounds at a time, and accounts for the rounds that a device has run.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::Runtime;
use super::dispatch::Destination;
use super::rounds::finish_run;
use crate::data::storage::flags;
use crate::device::client::{RanGraph, panicked_on};
use crate::error::Error;
use crate::events::report;
use crate::failure::Failure;
use crate::graph::access::{BodyFailures, settle};
use crate::graph::node::ready::Ready;
use crate::graph::recording::round::idle_nodes;
use crate::graph::recording::run::Stint;
use crate::trace::log::Log;
use crate::worker_id::On;

/// The rounds of a stint that is too small to be placed. They take under a millisecond.
const UNPLACED_ROUNDS: usize = 64;

/// Places the next rounds of a run, if that is due. Gives where the run is to go, unless they run node by node.
pub(super) fn place_stint(runtime: &Runtime, job: &mut Ready) -> Option<Destination> {
    job.run().filter(|run| run.whole().is_some() && run.stint.rounds_left == 0)?;
    end_stint(runtime, job, true);
    let (run, whole) = (job.run()?, job.run()?.whole()?);
    let mut stint = Stint { first_round: run.rounds, ..Stint::default() };
    let is_over = job.node().has_failure() || job.node().is_cancelled() || run.most_rounds_left() == 0;
    let is_small = whole.place == On::Any
        && runtime.placement.is_plainly_for_cpu(&whole.stand_in())
        && !job.used().iter().any(|access| access.storage.has(flags::ON_DEVICE));
    let (is_before_opening, mut booking) = (runtime.devices.opened().is_none(), None);
    if is_small {
        stint = Stint { rounds_left: UNPLACED_ROUNDS, is_on_host: true, ..stint };
    } else if let Some(request) = runtime.request(job, 0).filter(|_| !is_over) {
        let decision = runtime.placement.decide(request, || 0.0);
        if is_before_opening && runtime.opens_devices_first(&decision) {
            return Some(Destination::Opening);
        }
        let has_long_tasks = decision.has_long_tasks();
        let was_long = whole.is_long.fetch_or(has_long_tasks == Some(true), Relaxed);
        let booked = booking.insert(runtime.placement.book(decision, false, 0));
        if booked.device().is_none() {
            runtime.placement.start_on_cpu(booked);
            stint = Stint {
                rounds_left: booked.rounds,
                is_on_host: !was_long && has_long_tasks == Some(false),
                ..stint
            };
        }
    }
    job.run_mut()?.stint = stint;
    let device = booking.as_ref()?.device();
    job.set_booking(booking?);
    device.map(Destination::Device)
}

/// Ends the booking of a run's latest rounds, if it has one. They are learnt from if they `succeeded`.
pub(super) fn end_stint(runtime: &Runtime, job: &mut Ready, succeeded: bool) {
    let Some((mut booking, run)) = job.take_booking().zip(job.run()) else { return };
    booking.rounds = run.rounds - run.stint.first_round;
    let stand_in = run.whole().map(|whole| whole.stand_in());
    runtime.placement.end_booking(&booking, stand_in.filter(|_| succeeded));
}

/// Has a run that a device did not take go on node by node: for one round, or with a `refusal` for good.
pub(super) fn decline(runtime: &Runtime, mut job: Ready, refusal: Option<&Error>) {
    let device = job.booking().and_then(|booking| booking.device());
    end_stint(runtime, &mut job, false);
    if let (Some(error), Some(device), Some(whole)) = (refusal, device, job.run().and_then(|run| run.whole()))
    {
        report(
            || tracing::debug!(%error, "a device refused a whole graph, whose tasks are placed one by one"),
        );
        whole.refused_by.fetch_or(1 << device, Relaxed);
    } else if let Some(run) = job.run_mut() {
        run.stint = Stint { first_round: run.rounds, rounds_left: 1, is_on_host: false };
    }
    runtime.send_to_host(job);
}

/// Goes on with a run after a device has run rounds of it.
pub(super) fn end_on_device(runtime: &Runtime, mut job: Ready, mut ran: RanGraph) {
    if job.run().is_some_and(|run| run.condition.is_none()) {
        ran.report.rounds = 1;
    }
    // One of its kernels may be more than the device can launch, which shows only when they go one by one.
    let whole = job.run().and_then(|run| run.whole()).filter(|_| ran.fault.is_some());
    if let Some((whole, device)) = whole.zip(job.booking().and_then(|booking| booking.device())) {
        whole.refused_by.fetch_or(1 << device, Relaxed);
    }
    let fault =
        ran.fault.take().map(|error| runtime.record_failure(Some(job.node()), error.for_task(job.name())));
    let failures = settle_round(runtime, &job, &ran, fault);
    if let Some(log) = &runtime.log {
        log_rounds(log, &job, &ran, &failures);
    }
    let failure = failures.into_iter().flatten().flatten().next();
    end_stint(runtime, &mut job, failure.is_none());
    let Some(run) = job.run_mut() else { return };
    run.rounds += ran.report.rounds;
    if failure.is_none() && !ran.report.has_stopped && run.most_rounds_left() > 0 {
        runtime.send_to_host(job);
    } else {
        finish_run(runtime, job, failure);
    }
}

/// Marks what the last round has left invalid, and gives the failures of each call; none if all is well.
fn settle_round(
    runtime: &Runtime,
    job: &Ready,
    ran: &RanGraph,
    fault: Option<Arc<Failure>>,
) -> Vec<BodyFailures> {
    // A run that was queued behind other tasks learns of their failures only now.
    let (cause, RanGraph { device, report, .. }) = (job.take_failure(), ran);
    let meets_poison =
        report.rounds > 0 && job.used().iter().any(|access| access.storage.has(flags::POISONED));
    let is_well = cause.is_none() && fault.is_none() && report.panics.is_empty() && !meets_poison;
    let Some(run) = job.run().filter(|_| !is_well) else { return Vec::new() };
    let panics =
        report.panics.iter().filter_map(|it| Some(((*ran.calls.get(it.call)?, it.member), &it.message)));
    let (panics, calls) = (std::collections::HashMap::<_, _>::from_iter(panics), run.calls());
    let settle_call = |call: usize| {
        let Some(shapes) = calls.get(call) else { return BodyFailures::new() };
        settle(shapes, |body| {
            let name = shapes.task.name_of_body(body);
            let skipped = cause.as_ref().map(|cause| Failure::skipped(Some(name), cause));
            skipped.or_else(|| fault.clone()).or_else(|| {
                let error = panicked_on(*device, name, panics.get(&(call, body))?);
                Some(runtime.record_failure(Some(job.node()), error))
            })
        })
    };
    (0..calls.len()).map(settle_call).collect()
}

fn log_rounds(log: &Log, job: &Ready, ran: &RanGraph, failures: &[BodyFailures]) {
    let (nodes, rounds) = (idle_nodes(job), ran.report.rounds.max(usize::from(!failures.is_empty())));
    let of_calls = Vec::from_iter(nodes.iter().filter(|(_, call)| call.is_some()).map(|&(node, _)| node));
    let mut times = ran.report.times.chunks(ran.calls.len().max(1));
    for round in 0..rounds {
        log.began_run(job.node().id(), nodes.iter().map(|&(node, _)| node));
        let timed = ran.calls.iter().zip(times.next().unwrap_or_default());
        log.ran_on_device(ran.device, timed.map(|(&call, time)| (of_calls[call], time.clone())).collect());
        for &(node, call) in &nodes {
            let own = call.and_then(|call| failures.get(call)).filter(|_| round + 1 == rounds);
            let mut kinds =
                own.into_iter().flatten().map(|failure| failure.as_ref().map(|failure| failure.kind()));
            if node.body().is_fused() {
                log.members_ended(node, &mut kinds);
            }
            log.finished(node, kinds.next().flatten());
        }
    }
}
