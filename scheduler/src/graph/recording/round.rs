//! One round of a recorded graph's run, in which each node takes its turn.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use smallvec::SmallVec;

use super::Recording;
use super::builder::FAN_OUT;
use crate::failure::Failure;
use crate::graph::action::Action;
use crate::graph::node::NodeRef;
use crate::graph::node::ready::Ready;
use crate::graph::route::Route;

impl Recording {
    /// Has the tasks that a device could run placed, or else kept on the CPU. No round is under way.
    fn keep_on_host(&self, is_kept: bool) {
        if self.is_kept_on_host.swap(is_kept, Relaxed) == is_kept {
            return;
        }
        let [old, new] = if is_kept {
            [Route::PLACEABLE, Route::KEPT_ON_HOST]
        } else {
            [Route::KEPT_ON_HOST, Route::PLACEABLE]
        };
        for node in self.nodes.0.iter().map(|id| id.node).filter(|node| node.route().has(old)) {
            node.set_route(node.route().without(old).with(new));
        }
    }
}

/// The working nodes of the graph that `job` runs, in an order in which they could run, each with the index of its call
/// if it is one. No round is under way, since that would have the token.
pub(crate) fn idle_nodes(job: &Ready) -> Vec<(NodeRef<'_>, Option<usize>)> {
    let Some(recording) = job.run().map(|run| &run.recording) else { return Vec::new() };
    let working = &recording.nodes.0[..recording.working_nodes];
    // SAFETY: only a run whose turn it is changes them, and the job is borrowed.
    let mut nodes = Vec::from_iter(working.iter().map(|id| (unsafe { NodeRef::new(id.node) }, None)));
    for (call, &node) in recording.node_of_call.iter().enumerate() {
        nodes[node].1 = Some(call);
    }
    nodes
}

/// Starts a round of the run that `job` is, and releases its first nodes. `began` sees the job before that.
/// Returns the job if there is nothing to run.
pub(crate) fn start_round(
    mut job: Ready,
    began: impl FnOnce(&Ready),
    mut release: impl FnMut(Ready),
) -> Option<Ready> {
    let Some(run) = job.run_mut() else { return Some(job) };
    run.rounds += 1;
    run.stint.rounds_left = run.stint.rounds_left.saturating_sub(1);
    let recording = run.recording.clone();
    if recording.roots.is_empty() {
        return Some(job);
    }
    // SAFETY: it is this run's turn, and none of its nodes has been released.
    unsafe { run.bind_nodes() };
    recording.keep_on_host(run.stint.is_on_host);
    // Each task is skipped in its turn, which is how what it was to write becomes invalid.
    if let Some(cause) = job.take_failure() {
        for task in &recording.nodes.0[..recording.working_nodes] {
            task.node.set_failure(&cause);
        }
    }
    began(&job);
    // SAFETY: the token passes to `end_of_round` through this, so the run finishes after the end.
    unsafe { recording.end.set_parent(Some(job.node().id().node)) };
    // The run may end, and its graph be expected to be gone, as soon as the last root is released.
    let roots = SmallVec::<[_; FAN_OUT]>::from_slice(&recording.roots);
    drop(recording);
    for root in roots {
        // SAFETY: each root waits for the start of the run.
        if let Some(root) = unsafe { Ready::arrive(root, 1) } {
            release(root);
        }
    }
    None
}

/// Rewinds a graph's end. Returns the run, with the first failure of its tasks.
pub(crate) fn end_of_round(end: Ready) -> (Ready, Option<Arc<Failure>>) {
    assert!(matches!(end.action(), Some(Action::End)));
    let run = end.node().parent().expect("`start_round` gave the end its parent").id().node;
    let failure = end.take_failure();
    end.discard();
    // SAFETY: `start_round` gave the run's token up, and this is reached once for each.
    (unsafe { Ready::assume(run) }, failure)
}
