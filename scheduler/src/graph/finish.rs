//! What happens when a node ends, and where the nodes that it releases go.

use std::sync::Arc;

use super::links::Edge;
use super::node::{Node, Ready};
use super::route::Route;
use crate::core::Core;
use crate::failure::Failure;
use crate::trace::subscriber::tell;
use crate::{Error, On};

/// The thread that finishes a node. A worker keeps one successor for itself, and counts in batches.
pub(crate) trait Finisher {
    fn release(&mut self, core: &Core, job: Ready) {
        core.dispatch(job);
    }

    fn report_to(&mut self, core: &Core, parent: &'static Node) {
        if let Some(job) = parent.arrive(1) {
            core.dispatch(job);
        }
    }

    fn count(&mut self, core: &Core) {
        core.throttle.count_finished(1);
    }
}

struct Anyone;

impl Finisher for Anyone {}

impl Core {
    /// Sends a node whose turn has come to whatever runs it.
    #[inline]
    pub(crate) fn dispatch(&self, job: Ready) {
        if job.node().route().is_plain() { self.cpu.push(job) } else { self.dispatch_special(job) }
    }

    fn dispatch_special(&self, job: Ready) {
        let route = job.node().route();
        if route.has(Route::DEVICE | Route::PLACEABLE) {
            self.place(job);
        } else {
            self.dispatch_on_host(job);
        }
    }

    pub(crate) fn dispatch_on_host(&self, job: Ready) {
        if job.node().route().has(Route::ACTION) {
            return self.act_soon(job);
        }
        match job.node().place() {
            On::Io => self.io.push(job),
            On::Worker(worker) if worker.is_io() => self.io.push_to(worker.index(), job),
            On::Worker(worker) if worker.is_cpu() => self.cpu.push_to(worker.index(), job),
            _ => self.cpu.push(job),
        }
    }

    /// Notes the failure of an unfinished node, for whoever waits for everything that it is part of.
    #[cold]
    pub(crate) fn record_failure(&self, node: &Node, error: Error) -> Arc<Failure> {
        tell(|| tracing::debug!(%error, "task failed"));
        node.family().map_or(&self.ledger, |family| &family.ledger).record(error)
    }

    pub(crate) fn finish(&self, job: Ready, failure: Option<Arc<Failure>>) {
        self.finish_as(&mut Anyone, job, failure);
    }

    #[inline]
    pub(crate) fn finish_as(
        &self,
        finisher: &mut impl Finisher,
        mut job: Ready,
        failure: Option<Arc<Failure>>,
    ) {
        let (node, route) = (job.node(), job.node().route());
        if route.has(Route::DEVICE | Route::PLACEABLE) {
            self.end_booking(&mut job, failure.is_none());
        }
        let parent = node.parent().filter(|_| route.has(Route::REPORTS));
        if let Some(log) = &self.log {
            log.finished(node, failure.as_ref().map(|failure| failure.kind()));
        }
        if let Some(failure) = &failure {
            leave_failure(&job, failure);
        }
        let family = if route.has(Route::CHILD) { node.family().cloned() } else { None };
        let arrive = |edge: Edge<Node>| {
            if let (Some(failure), true) = (&failure, edge.is_explicit()) {
                edge.target().blame(failure);
            }
            if let Some(successor) = edge.target().arrive(1) {
                finisher.release(self, successor);
            }
        };
        if route.has(Route::RECORDED) {
            job.rewind(arrive);
        } else {
            // Whoever waits for the task finds that it has let go of its values.
            job.args.clear();
            job.close().iter().copied().for_each(arrive);
        }
        if let Some(parent) = parent {
            finisher.report_to(self, parent);
        }
        if let Some(failure) = failure {
            let _ = crate::error::contain(|| drop(failure));
        }
        if route.has(Route::COUNTED) {
            finisher.count(self);
        } else if let Some(family) = family {
            family.child_finished();
        }
    }
}

#[cold]
fn leave_failure(job: &Ready, failure: &Arc<Failure>) {
    use super::action::Action;
    let node = job.node();
    // A graph's own tasks have marked exactly what they wrote, and a prefetch writes nothing.
    if !matches!(job.action(), Some(Action::Run(_) | Action::Prefetch)) {
        job.poison_writes(failure);
    }
    if let Some(scope) = job.extra.as_ref().and_then(|extra| extra.scope.as_ref()) {
        scope.add(node.id(), failure);
    }
    if let Some(parent) = node.parent() {
        parent.blame(failure);
    }
    drop(node.take_blame());
    if !node.route().has(Route::RECORDED) {
        node.blame(failure);
    }
}
