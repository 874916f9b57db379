//! Runs one job on a CPU or I/O worker.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::chunks::Chunks;
use super::runner::{Handover, Runner};
use crate::error::contain;
use crate::failure::Failure;
use crate::graph::action::Action;
use crate::graph::node::{Node, Ready};
use crate::graph::route::Route;
use crate::memory::access::OnHost;
use crate::task::Output;
use crate::task::args::Share;
use crate::trace::subscriber::{Entered, Span};
use crate::{Args, Error, ErrorKind, Result, Shapes};

impl Runner<'_> {
    /// Returns a successor to run next, if `keeps_next`.
    #[inline]
    pub(super) fn run(&self, mut job: Ready, keeps_next: bool) -> Option<Ready> {
        let (core, node) = (self.core(), job.node());
        node.links.likely_successors(Node::prefetch_to_run);
        self.flush_reports_unless_for(node.parent());
        if job.args.task().is_none() || node.route().has(Route::DEVICE) {
            return self.run_other(job, keeps_next);
        }
        if let Some(failure) = job.objection() {
            return self.skip(job, failure, keeps_next);
        }
        let is_placed = node.route().has(Route::PLACEABLE) && job.ticket().is_some();
        if is_placed {
            job = core.confirm_on_cpu(job)?;
        }
        let is_irregular = job.extra.as_ref().is_some_and(|extra| !extra.accesses.is_empty())
            || job.args.storages().any(|storage| storage.irregular() != 0);
        if is_irregular {
            job = core.hold_if_ahead(job)?;
            job = match core.bring_to_host(job) {
                OnHost::Ready(job) => job,
                OnHost::Fetching => return None,
                OnHost::Failed(job, failure) => return self.skip(job, failure, keeps_next),
            };
        }
        if !node.route().has(Route::RECORDED) {
            node.set_worker(Some(self.worker()));
        }
        if is_placed {
            core.start_booked(&mut job);
        }
        if job.args.task().is_some_and(|task| task.0.ranged) {
            return self.run_split(job, is_irregular, keeps_next);
        }
        // SAFETY: its turn has come, and its data is on the host.
        let outcome = unsafe { self.call(node, None) };
        self.conclude(job, outcome, is_irregular, keeps_next)
    }

    fn run_other(&self, job: Ready, keeps_next: bool) -> Option<Ready> {
        if job.node().route().has(Route::DEVICE) {
            self.core().place_after_opening(job);
            return None;
        }
        if let Some(Action::Help(chunks)) = job.action() {
            let chunks: Arc<Chunks> = chunks.clone();
            drop(job.close());
            return self.take_chunks(&chunks, keeps_next);
        }
        self.core().act(job);
        None
    }

    /// Runs the body on all its arguments, or on a share, and then waits for its children.
    ///
    /// # Safety
    /// As [`Args::new`]. The node does not finish before this returns.
    #[inline]
    pub(super) unsafe fn call(&self, node: &'static Node, share: Option<&Share<'_>>) -> Result<Output> {
        // SAFETY: by the caller's promise.
        let Some(shapes) = Shapes::of(&unsafe { node.body() }.args) else { return Ok(None) };
        let Some(body) = &shapes.task.0.cpu else { return Ok(None) };
        // SAFETY: by the caller's promise.
        let args = unsafe { Args::new(shapes, &self.scheduler, share) };
        self.task.set(Some(node));
        let traced = self.core().log.as_deref().map(|log| (log, self.worker()));
        traced.inspect(|(log, worker)| log.began(node, *worker));
        let span = tracing::level_enabled!(tracing::Level::TRACE).then(|| self.span(shapes.task.name()));
        let returned = contain(|| body(&args));
        drop(span);
        let outcome = match returned {
            Ok(Ok(output)) => Ok(output),
            Ok(Err(error)) => Err(Error::returned(shapes.task.name(), error)),
            Err(panic) => Err(Error::of_task(
                ErrorKind::Panicked,
                shapes.task.name(),
                format_args!("panicked: {panic}"),
            )),
        };
        let outcome = if self.children.borrow().is_some() {
            self.end_family(shapes.task.name(), outcome)
        } else {
            outcome
        };
        traced.inspect(|(log, worker)| log.returned(node, *worker));
        self.task.set(None);
        self.insist_on_seat();
        outcome
    }

    #[cold]
    fn span(&self, name: &str) -> Entered {
        Span::new(|| tracing::trace_span!("task", name, worker = %self.worker())).entered()
    }

    /// A child's failure that the body did not look at is the parent's.
    fn end_family(&self, name: &str, outcome: Result<Output>) -> Result<Output> {
        let Some(family) = self.family() else { return outcome };
        family.task.node.spread_over(self.core().cpu.seats());
        let children = family.wait_for_all_that_can_run().and_then(|()| family.ledger.report());
        family.close();
        self.children.take();
        match (outcome, children) {
            (Ok(output), Err(error)) => {
                let _ = contain(|| drop(output));
                Err(Error::returned(name, error.into()))
            }
            (outcome, _) => outcome,
        }
    }

    #[cold]
    fn skip(&self, job: Ready, failure: Arc<Failure>, keeps_next: bool) -> Option<Ready> {
        if !job.node().route().has(Route::RECORDED) {
            job.node().set_worker(None);
        }
        self.hand_over(job, Some(failure), keeps_next)
    }

    #[inline]
    pub(super) fn conclude(
        &self,
        mut job: Ready,
        outcome: Result<Output>,
        entered: bool,
        keeps_next: bool,
    ) -> Option<Ready> {
        if entered {
            job.leave();
        }
        let failure = match outcome {
            Ok(None) => None,
            Ok(output) if job.node().route().has(Route::RECORDED) => {
                let _ = contain(|| drop(output));
                None
            }
            Ok(output) => {
                job.extra_mut().output = output;
                None
            }
            Err(error) => Some(self.core().record_failure(job.node(), error)),
        };
        self.hand_over(job, failure, keeps_next)
    }

    #[inline]
    fn hand_over(&self, job: Ready, failure: Option<Arc<Failure>>, keeps_next: bool) -> Option<Ready> {
        let finished = &self.pool.workers[self.index.get()].finished;
        finished.store(finished.load(Relaxed) + 1, Relaxed);
        let mut handover =
            Handover { runner: self, keeps_next: keeps_next && !self.pool.first.is_io(), next: None };
        self.core().finish_as(&mut handover, job, failure);
        handover.next
    }
}
