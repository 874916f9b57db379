//! Carries out the nodes that are the scheduler's own, and brings a node's data to the host.

use std::sync::Arc;

use cerium_pool::Urgency;

use super::Runtime;
use super::controls::release_limits;
use super::dispatch::Destination;
use super::divide::end_share;
use super::grant::grant;
use super::rounds::{begin_round, end_round};
use super::worker::{as_scheduler, scheduler_depth};
use crate::data::coherence::WriteBack;
use crate::data::storage::MemoryInUse;
use crate::error::Result;
use crate::failure::Failure;
use crate::graph::action::Action;
use crate::graph::node::ready::Ready;
use crate::graph::route::Route;
use crate::graph::run_ahead::Resumed;

/// An action may release another, which is carried out at once, but only this deep: a few kilobytes of a stack that
/// may be the program's. Then a worker takes over.
const DEEPEST_ACTION: u32 = 16;

pub(super) fn act_soon(runtime: &Runtime, job: Ready) {
    // A lease that was granted and dropped on a thread that is unwinding would take that panic for its holder's.
    let is_for_worker = scheduler_depth() > DEEPEST_ACTION || std::thread::panicking();
    // Once the pool has stopped there are only guards, and those do not chain.
    if is_for_worker && !runtime.cpu.is_stopped() {
        runtime.send(job, Destination::AnyCpuWorker);
        act_on_leftovers(runtime);
    } else {
        act(runtime, job);
    }
}

/// Carries out the actions that were queued too late for the workers.
pub(super) fn act_on_leftovers(runtime: &Runtime) {
    while let Some(job) = runtime.cpu.take_leftover() {
        act(runtime, job);
    }
}

pub(super) fn act(runtime: &Runtime, mut job: Ready) {
    as_scheduler(|| match job.action().unwrap_or(&Action::Join) {
        Action::Join | Action::Help(_) => {
            let failure = job.take_failure();
            runtime.finish(job, failure);
        }
        Action::Wake(signal) => {
            signal.fire();
            runtime.finish(job, None);
        }
        Action::Resume(_) => {
            let task = job.take_resumed();
            runtime.finish(job, None);
            task.into_iter().for_each(|task| runtime.dispatch(task));
        }
        Action::Grant(_) => grant(runtime, job),
        Action::Prefetch => prefetch_to_host(runtime, job),
        Action::Release => {
            let storage = &job.other_accesses()[0].storage;
            runtime.devices.forget(storage);
            resume(runtime, runtime.run_ahead.remove_orphan(storage));
            runtime.finish(job, None);
        }
        Action::Run(_) => begin_round(runtime, job),
        Action::End => end_round(runtime, job),
        Action::EndShare(parted, index) => {
            end_share(runtime, parted, *index);
            job.discard();
        }
    });
}

/// Leaves a job with the bound on run-ahead. It keeps no limit, since the work that frees the memory may need that.
#[cold]
pub(super) fn hold_for_memory(runtime: &Runtime, mut job: Ready) {
    release_limits(&mut job, |next| runtime.dispatch(next));
    match runtime.run_ahead.admit_or_hold(job) {
        Some(job) => resume(runtime, Resumed::from_iter([job])),
        None => runtime.resources.alarm.raise(Urgency::Urgent),
    }
}

/// Queues the jobs that the bound on run-ahead has let go.
pub(super) fn resume(runtime: &Runtime, jobs: Resumed) {
    // A worker takes its newest job first.
    for job in jobs.into_iter().rev() {
        // One with controls has its limits to take again.
        if job.route().has(Route::CONTROLLED) { runtime.dispatch(job) } else { runtime.send_to_host(job) }
    }
}

/// It moves invalid data too, so that a scope leaves nothing of borrowed memory on a device.
fn prefetch_to_host(runtime: &Runtime, job: Ready) {
    if let Some(failure) = job.reason_to_skip() {
        return runtime.finish(job, Some(failure));
    }
    let write_backs = job.prepare_copies(None);
    if write_backs.is_empty() {
        runtime.finish(job, None)
    } else {
        runtime.write_back(write_backs, job, None)
    }
}

/// Why a node's data is not on the host.
pub(super) enum NotOnHost {
    /// Devices must write it back first.
    Elsewhere(Vec<WriteBack>),
    Failed(Arc<Failure>),
}

/// Makes the host's copy of all that `job` uses the one to use.
pub(super) fn use_on_host(runtime: &Runtime, job: &Ready) -> Result<MemoryInUse, NotOnHost> {
    let require_valid_input =
        || job.skipped_for_invalid_input().map_or(Ok(()), |failure| Err(NotOnHost::Failed(failure)));
    let fail = |error| NotOnHost::Failed(runtime.record_failure(Some(job.node()), error));
    require_valid_input()?;
    // This comes first, since preparing the copies forgets a device's.
    for access in job.accesses() {
        runtime.run_ahead.allocate(access.storage).map_err(|error| fail(error.for_task(job.name())))?;
    }
    let write_backs = job.prepare_copies(None);
    if !write_backs.is_empty() {
        return Err(NotOnHost::Elsewhere(write_backs));
    }
    // A device that is lost poisons its data before it lets go of it.
    require_valid_input()?;
    let in_use = job.begin_use().map_err(fail)?;
    job.clear_poison_of_overwrites();
    Ok(in_use)
}
