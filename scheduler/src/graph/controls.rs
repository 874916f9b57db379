//! What a call may ask for beyond its turn: limits, retries, a deadline, and buffers that are not known yet.

use std::any::Any;
use std::sync::Arc;
use std::time::{Duration, Instant};

use smallvec::SmallVec;

use super::action::Action;
use super::limit::Limit;
use super::node::NodeRef;
use super::node::hold::SharedResult;
use super::node::ready::Ready;
use crate::data::access::Mode;
use crate::data::view::BufferSlice;
use crate::task::parameter::{Parameter, ParameterKind};
use crate::worker_id::On;

/// Finds the slice of a `Buffer` in a task's result.
pub(crate) type FindBuffer = for<'a> fn(&'a dyn Any) -> Option<BufferSlice<'a>>;

/// An argument that is the buffer that another task returns.
#[derive(Clone)]
pub(crate) struct LateBuffer {
    pub argument: usize,
    pub result: Arc<SharedResult>,
    pub find: FindBuffer,
}

#[derive(Clone, Copy)]
pub(crate) struct Retry {
    pub times: u32,
    pub pause: Duration,
}

#[derive(Clone, Default)]
pub(crate) struct Controls {
    /// In the order in which they are taken.
    limits: Vec<Limit>,
    pub deadline: Option<Instant>,
    pub retry: Option<Retry>,
    pub late_buffers: Vec<LateBuffer>,
    /// The place that the call was given, for its next attempt.
    pub place: On,
    /// How many of the limits the task holds, or is queued for.
    acquired: usize,
    /// The attempts that have failed.
    pub failed_attempts: u32,
    /// The late buffers have been put in place.
    pub is_resolved: bool,
}

impl Controls {
    pub fn limits(&self) -> &[Limit] {
        &self.limits
    }

    pub fn add_limit(&mut self, limit: Limit) {
        if let Err(at) = self.limits.binary_search_by_key(&limit.address(), Limit::address) {
            self.limits.insert(at, limit);
        }
    }

    #[inline]
    pub fn is_past_deadline(&self) -> bool {
        self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }

    /// Readies a task that is about to finish for another run. Returns the limits that it must then release.
    pub fn end(&mut self) -> SmallVec<[Limit; 2]> {
        self.failed_attempts = 0;
        self.limits[..std::mem::take(&mut self.acquired)].iter().cloned().collect()
    }
}

/// Returns the job once it holds all its limits. Otherwise one of them keeps it, and returns it when it is released.
pub(crate) fn acquire_limits(mut job: Ready) -> Option<Ready> {
    while let Some(controls) = job.controls_mut()
        && let Some(limit) = controls.limits.get(controls.acquired).cloned()
    {
        controls.acquired += 1;
        job = limit.acquire(job)?;
    }
    Some(job)
}

/// Why a call's controls cannot be honoured, by the scheduler with this root domain.
pub(crate) fn why_uncontrollable(node: NodeRef<'_>, scheduler: u64) -> Option<String> {
    let body = node.body();
    let own = body.controls().map_or(&[][..], Controls::limits);
    let inner = if let Some(Action::Run(run)) = body.action() { run.limits() } else { &[] };
    if let Some(why) = own.iter().find_map(|limit| limit.why_unusable(scheduler)) {
        return Some(why.into());
    }
    let is_among =
        |limit: &Limit, others: &[Limit]| others.iter().any(|other| other.address() == limit.address());
    let is_held_outside = |limit: &Limit| {
        let mut holders = node.ancestors().flat_map(NodeRef::lineage);
        holders
            .any(|holder| holder.body().controls().is_some_and(|controls| is_among(limit, controls.limits())))
    };
    if own.iter().chain(inner).any(is_held_outside) || inner.iter().any(|limit| is_among(limit, own)) {
        return Some(
            "a task that it is part of is under the same limit, so they could wait for each other".into(),
        );
    }
    body.controls()?.retry?;
    let Some(task) = body.task().filter(|task| !task.0.runs_once) else {
        return Some(
            "only a named task can be retried, since a closure or a graph is used up by running".into(),
        );
    };
    let is_spoilt = |it: &&Parameter| it.mode() == Some(Mode::Write) || it.kind() == ParameterKind::Owned;
    let spoilt = task.parameters().iter().find(is_spoilt)?;
    Some(format!("it cannot be retried, since a failed attempt may have changed `{spoilt}`"))
}
