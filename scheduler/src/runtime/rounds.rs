//! Runs a recorded graph: once, or round after round while its flag is not zero.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::Runtime;
use super::action::NotOnHost;
use super::stints::{end_stint, place_stint};
use crate::data::access::{Access, Mode};
use crate::data::coherence::WriteBack;
use crate::data::storage::MemoryInUse;
use crate::error::{Error, ErrorKind, Result};
use crate::failure::Failure;
use crate::graph::node::ready::Ready;
use crate::graph::recording::round::{end_of_round, idle_nodes, start_round};
use crate::graph::recording::run::{Condition, Run};

/// Carries out an [`Action::Run`](crate::graph::action::Action::Run), each time that it is dispatched.
pub(super) fn begin_round(runtime: &Runtime, mut job: Ready) {
    if let Some(destination) = place_stint(runtime, &mut job) {
        return runtime.send(job, destination);
    }
    match wants_another_round(runtime, &job) {
        Ok(true) => {}
        Ok(false) => return finish_run(runtime, job, None),
        Err(NotOnHost::Elsewhere(write_backs)) => return runtime.write_back(write_backs, job, None),
        // The round's tasks are then skipped, which is how what they were to write becomes invalid.
        Err(NotOnHost::Failed(cause)) => job.node().set_failure(&cause),
    }
    let began = |job: &Ready| {
        if let Some(log) = &runtime.log {
            log.began_run(job.node().id(), idle_nodes(job).into_iter().map(|(node, _)| node));
        }
    };
    if let Some(empty) = start_round(job, began, |root| runtime.dispatch(root)) {
        let failure = empty.reason_to_skip();
        finish_run(runtime, empty, failure);
    }
}

/// Carries out an [`Action::End`](crate::graph::action::Action::End).
pub(super) fn end_round(runtime: &Runtime, end: Ready) {
    let (mut job, failure) = end_of_round(end);
    let goes_on = match &failure {
        None => job.run().is_some_and(|run| run.condition.is_some()),
        Some(failure) => {
            let is_cancelled = failure.kind() == ErrorKind::Cancelled && job.node().is_cancelled();
            is_cancelled && job.run_mut().is_some_and(Run::cut_short)
        }
    };
    if goes_on {
        runtime.send_to_host(job);
    } else {
        finish_run(runtime, job, failure);
    }
}

pub(super) fn finish_run(runtime: &Runtime, mut job: Ready, failure: Option<Arc<Failure>>) {
    end_stint(runtime, &mut job, failure.is_none());
    let rounds = job.run_mut().map_or(0, Run::take_rounds);
    if let Some(run) = job.run().filter(|run| run.condition.is_some()) {
        run.whole().inspect(|whole| whole.last_rounds.store(rounds, Relaxed));
        job.set_output(Box::new(rounds));
    }
    runtime.finish(job, failure);
}

fn wants_another_round(runtime: &Runtime, job: &Ready) -> Result<bool, NotOnHost> {
    let Some(run) = job.run() else { return Ok(true) };
    let Some(Condition { flag, most_rounds }) = &run.condition else { return Ok(true) };
    // Such a round is skipped, whatever the flag says.
    if job.node().has_failure() || run.is_cut_short || run.rounds == 0 && job.node().is_cancelled() {
        return Ok(true);
    } else if run.rounds >= *most_rounds {
        return Ok(false);
    }
    let Access { storage, region, .. } = flag.get();
    let fail = |error| NotOnHost::Failed(runtime.record_failure(Some(job.node()), error));
    runtime.run_ahead.allocate(storage).map_err(fail)?;
    let devices = storage.coherence().write_backs_before(region, Mode::Read, None);
    if devices != 0 {
        return Err(NotOnHost::Elsewhere(vec![WriteBack { devices, storage: storage.share(), region }]));
    }
    // After the write-backs, since a device that is lost poisons its data before it lets go of it.
    if let Some(cause) = storage.poison_in(region) {
        return Err(NotOnHost::Failed(cause));
    }
    let _in_use = MemoryInUse::begin([storage])
        .ok_or_else(|| fail(Error::invalid("the scope of a graph's flag has ended")))?;
    // SAFETY: the flag is on the host and in use. It is the run's turn with it, and none of the run's tasks is under way.
    let bytes = unsafe { std::slice::from_raw_parts(storage.host().add(region.start), region.width) };
    Ok(bytes.iter().any(|&byte| byte != 0))
}
