//! Applies a task's controls: before it is dispatched, and when an attempt ends.

use std::sync::Arc;

use super::Runtime;
use crate::error::ErrorKind;
use crate::events::report;
use crate::failure::Failure;
use crate::graph::controls::{Controls, acquire_limits};
use crate::graph::node::ready::Ready;

/// Puts the buffers that other tasks have returned in place, and takes the task's limits. Returns the task unless it
/// waits for one of those, or has failed.
pub(super) fn pass_controls(runtime: &Runtime, mut job: Ready) -> Option<Ready> {
    if let Err(error) = job.resolve_late_buffers(runtime.domain) {
        // It is skipped by a worker, since a long chain of these would otherwise fill this thread's stack.
        job.node().set_failure(&runtime.record_failure(Some(job.node()), error));
    }
    acquire_limits(job)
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
    runtime.monitor.dispatch_after(job, pause, &runtime.resources.alarm);
    None
}
