//! Applies a task's controls: before it is dispatched, and when an attempt ends.

use std::sync::Arc;

use super::Runtime;
use crate::data::access::Mode;
use crate::error::ErrorKind;
use crate::events::report;
use crate::failure::Failure;
use crate::graph::action::Action;
use crate::graph::controls::Controls;
use crate::graph::node::ready::Ready;
use crate::trace::Obstacle;

/// Puts the buffers that other tasks have returned in place, and takes the task's limits. Returns the task unless it
/// waits for one of those, or has failed.
pub(super) fn pass_controls(runtime: &Runtime, mut job: Ready) -> Option<Ready> {
    if let Err(error) = job.resolve_late_buffers(runtime.domain) {
        // It is skipped by a worker, since a long chain of these would otherwise fill this thread's stack.
        job.node().set_failure(&runtime.record_failure(Some(job.node()), error));
    }
    if let Some(buffer) = job.take_unsettled_buffer() {
        runtime.submit_action(Action::Resume(Some(job)), buffer.whole(Mode::Write), false);
        return None;
    }
    acquire_limits(runtime, job)
}

/// Returns the job once it holds all its limits. Otherwise one of them keeps it, and returns it when it is released.
fn acquire_limits(runtime: &Runtime, mut job: Ready) -> Option<Ready> {
    while let Some(limit) = job.controls_mut().and_then(Controls::next_limit) {
        if limit.is_turn() {
            note_obstacle(runtime, &job, Some(Obstacle::Commuting));
            job = limit.acquire(job)?;
        } else if !will_be_skipped(&job) {
            note_obstacle(runtime, &job, Some(Obstacle::Limit));
            let has_deadline = job.node().deadline().is_some();
            let Some(permitted) = limit.acquire(job) else {
                runtime.delayed.watch(limit, has_deadline, &runtime.resources.alarm);
                return None;
            };
            job = permitted;
        }
    }
    note_obstacle(runtime, &job, None);
    Some(job)
}

/// A graph's run goes ahead with invalid data, since that skips only some of its tasks.
pub(super) fn will_be_skipped(job: &Ready) -> bool {
    let has_invalid_input = || job.task().is_some() && job.skipped_for_invalid_input().is_some();
    job.node().has_failure() || job.node().is_cancelled() || has_invalid_input()
}

fn note_obstacle(runtime: &Runtime, job: &Ready, obstacle: Option<Obstacle>) {
    if let Some(log) = &runtime.log {
        log.held_by(job.node(), obstacle);
    }
}

/// Gives a task's permits back, and calls `release` with each job that gets one.
pub(super) fn release_limits(job: &mut Ready, mut release: impl FnMut(Ready)) {
    let task = job.node().id().dependency();
    for limit in job.controls_mut().map(Controls::take_acquired).unwrap_or_default() {
        limit.release(task).into_iter().for_each(&mut release);
    }
}

/// Has a task that has failed run again, if it asked for that. Otherwise returns it.
#[cold]
pub(super) fn retry(runtime: &Runtime, mut job: Ready, failure: &Arc<Failure>) -> Option<Ready> {
    let is_own =
        !matches!(failure.kind(), ErrorKind::Skipped | ErrorKind::Cancelled) && !job.node().is_cancelled();
    let Some(Controls { retry: Some(retry), failed_attempts, .. }) = job.controls_mut() else {
        return Some(job);
    };
    if !is_own || *failed_attempts == retry.times {
        return Some(job);
    }
    // The pause doubles, so that a service that is down is not kept down.
    let pause = retry.pause.saturating_mul(2u32.saturating_pow(*failed_attempts));
    *failed_attempts += 1;
    let error = failure.observe();
    report(|| tracing::debug!(%error, "a task is retried"));
    job.restore_place();
    if let Some(log) = &runtime.log {
        log.attempt_failed(job.node(), failure.kind());
    }
    release_limits(&mut job, |next| runtime.dispatch(next));
    runtime.delayed.pause(job, pause, &runtime.resources.alarm);
    None
}
