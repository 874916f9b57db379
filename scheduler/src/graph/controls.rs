//! What a call may ask for beyond its turn: limits, retries, a deadline, and buffers that are not known yet.

use std::any::Any;
use std::sync::Arc;
use std::time::{Duration, Instant};

use smallvec::SmallVec;

use super::action::Action;
use super::limit::Limit;
use super::node::NodeRef;
use super::node::body::Body;
use super::node::hold::SharedResult;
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
    limits: SmallVec<[Limit; 2]>,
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
    /// How many of the late buffers are known to have no earlier users left.
    pub settled: usize,
}

impl Controls {
    pub fn limits(&self) -> &[Limit] {
        &self.limits
    }

    pub fn add_limits(&mut self, limits: impl IntoIterator<Item = Limit>) {
        self.limits.extend(limits);
        self.limits.sort_by_key(Limit::rank);
        self.limits.dedup_by_key(|limit| limit.rank());
    }

    /// The next limit for the task to take. It counts as held from here on.
    pub fn next_limit(&mut self) -> Option<Limit> {
        let limit = self.limits.get(self.acquired)?.clone();
        self.acquired += 1;
        Some(limit)
    }

    /// The limits that the task must release. It takes them again if it is dispatched again.
    pub fn take_acquired(&mut self) -> &[Limit] {
        &self.limits[..std::mem::take(&mut self.acquired)]
    }

    #[inline]
    pub fn is_past_deadline(&self) -> bool {
        self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }
}

/// Notes the order in which a call's limits are taken: after those of the tasks that it is part of, and before those of
/// the graph that it runs.
fn order_limits(node: NodeRef<'_>, own: &[Limit], inner: &[Limit]) -> Result<(), &'static str> {
    if own.is_empty() && inner.is_empty() {
        return Ok(());
    }
    let holders = node.ancestors().flat_map(NodeRef::lineage);
    for outer in holders.filter_map(|holder| holder.body().controls()).flat_map(Controls::limits) {
        if !outer.is_turn() {
            own.iter().chain(inner).try_for_each(|limit| outer.precede(limit))?;
        }
    }
    for (at, earlier) in own.iter().enumerate() {
        own[at + 1..].iter().chain(inner).try_for_each(|limit| earlier.precede(limit))?;
    }
    Ok(())
}

/// Why a call's controls cannot be honoured, by the scheduler with this root domain.
pub(crate) fn why_uncontrollable(node: NodeRef<'_>, scheduler: u64) -> Option<String> {
    let body = node.body();
    let own = body.controls().map_or(&[][..], Controls::limits);
    let inner = if let Some(Action::Run(run)) = body.action() { run.limits() } else { &[] };
    if let Some(why) = own.iter().find_map(|limit| limit.why_unusable(scheduler)) {
        return Some(why.into());
    }
    // The order is noted last, so that a call that is refused here binds no later one.
    why_unrepeatable(body).or_else(|| order_limits(node, own, inner).err().map(Into::into))
}

/// Why a call cannot have the retries that it asks for.
fn why_unrepeatable(body: &Body) -> Option<String> {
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
