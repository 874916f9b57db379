//! Runs one job on a CPU or I/O worker: a task's whole body, or chunks of a split task.

use std::sync::Arc;

use super::action::{NotOnHost, act, hold_for_memory, use_on_host};
use super::dispatch::Destination;
use super::worker::WorkerContext;
use crate::data::storage::MemoryInUse;
use crate::data::view::BufferTile;
use crate::error::{BoxError, Error, Result, contain, contain_in_task};
use crate::events::{Entered, Span};
use crate::failure::Failure;
use crate::graph::action::Action;
use crate::graph::node::NodeRef;
use crate::graph::node::draft::Draft;
use crate::graph::node::ready::Ready;
use crate::graph::route::Route;
use crate::graph::split::{ChunkCopies, ChunkResults, SplitRun, identities, plan_chunks};
use crate::task::args::{Args, ChunkArgs};
use crate::task::split::Chunk;
use crate::task::{Output, Task};

/// Returns a successor to run next, if `keeps_next`.
#[inline]
pub(super) fn execute(worker: &WorkerContext<'_>, mut job: Ready, keeps_next: bool) -> Option<Ready> {
    let (runtime, route) = (worker.runtime, job.route());
    job.prefetch_successors();
    worker.deliver_arrivals_before(Some(&job));
    if job.task().is_none() || route.has(Route::DEVICE) {
        return execute_other(worker, job, keeps_next);
    }
    if let Some(failure) = job.reason_to_skip() {
        return skip(worker, job, failure, keeps_next);
    }
    // A task that has waited for a CPU worker is placed once more, with what has been learnt and opened meanwhile.
    if route.has(Route::PLACEABLE) && job.booking().is_some_and(|booking| booking.is_provisional) {
        let destination = runtime.choose_destination(&mut job, false);
        if destination != Destination::AnyCpuWorker {
            runtime.send(job, destination);
            return None;
        }
    }
    let mut in_use = None;
    if !job.uses_plain_host_memory() {
        if !runtime.run_ahead.try_admit(&job) {
            hold_for_memory(runtime, job);
            return None;
        }
        match use_on_host(runtime, &job) {
            Ok(begun) => in_use = Some(begun),
            Err(NotOnHost::Failed(failure)) => return skip(worker, job, failure, keeps_next),
            Err(NotOnHost::Elsewhere(write_backs)) => {
                runtime.write_back(write_backs, job, None);
                return None;
            }
        }
    }
    job.set_worker(Some(worker.id()));
    if route.has(Route::PLACEABLE)
        && let Some(booking) = job.booking_mut()
    {
        runtime.placement.start_on_cpu(booking);
    }
    if job.task().is_some_and(|task| task.0.has_range) {
        // SAFETY: its data is on the host.
        return unsafe { execute_split(worker, job, in_use, keeps_next) };
    }
    // SAFETY: its turn has come, and its data is on the host.
    let outcome = unsafe { call_body(worker, job.node(), None) };
    conclude(worker, job, outcome, in_use, keeps_next)
}

/// For a node that has no body to run here.
#[inline(never)]
fn execute_other(worker: &WorkerContext<'_>, job: Ready, keeps_next: bool) -> Option<Ready> {
    let runtime = worker.runtime;
    if job.route().has(Route::DEVICE) {
        match runtime.open_devices().require_one_for(job.node()) {
            Ok(()) => runtime.dispatch(job),
            Err(error) => {
                let failure = job.reason_to_skip().or_else(|| job.skipped_for_invalid_input());
                let failure = failure.unwrap_or_else(|| runtime.record_failure(Some(job.node()), error));
                runtime.finish(job, Some(failure));
            }
        }
        return None;
    }
    if let Some(Action::Help(split)) = job.action() {
        let split = split.clone();
        job.discard();
        return take_chunks(worker, &split, keeps_next);
    }
    act(runtime, job);
    None
}

/// Runs the body on all its arguments, or on one chunk's, and then waits for its children.
///
/// # Safety
/// As [`Args::new`].
#[inline(always)]
unsafe fn call_body(
    worker: &WorkerContext<'_>,
    node: NodeRef<'_>,
    chunk: Option<&ChunkArgs<'_>>,
) -> Result<Output> {
    let Some(shapes) = node.body().shapes() else { return Ok(None) };
    let Some(body) = &shapes.task.0.cpu else { return Ok(None) };
    let locals = worker.locals();
    // SAFETY: by the caller's promise.
    let args = unsafe { Args::new(shapes, &locals, chunk) };
    let traced = worker.runtime.log.as_deref().map(|log| (log, worker.id()));
    if let Some((log, id)) = traced {
        log.began(node, id);
    }
    let span = tracing::level_enabled!(tracing::Level::TRACE).then(|| enter_span(worker, shapes.task));
    // Most bodies return nothing. Copying that from one wrapper to the next stalls the processor several times.
    let mut returned = None;
    let (ended, children) = worker.run_as(node, || match body(&args) {
        Ok(None) => {}
        other => returned = Some(other),
    });
    drop(span);
    let is_plain = returned.is_none() && ended.is_ok() && children.is_ok();
    let outcome = if is_plain {
        Ok(None)
    } else {
        outcome_of(shapes.task, ended.map(|()| returned.take().unwrap_or(Ok(None))), children)
    };
    if let Some((log, id)) = traced {
        log.returned(node, id);
    }
    worker.reclaim_slot();
    outcome
}

#[cold]
fn enter_span(worker: &WorkerContext<'_>, task: &Task) -> Entered {
    Span::new(|| tracing::trace_span!("task", name = task.name(), worker = %worker.id())).entered()
}

/// A child's failure that the body did not look at is the parent's, unless that has one of its own.
#[inline(never)]
fn outcome_of(
    task: &Task,
    returned: Result<Result<Output, BoxError>, String>,
    children: Result<()>,
) -> Result<Output> {
    match (returned, children) {
        (Ok(Ok(output)), Ok(())) => Ok(output),
        (Err(panic), _) => Err(Error::panicked(task.name(), &panic)),
        (Ok(Err(error)), _) => Err(Error::returned(task.name(), error)),
        (Ok(Ok(output)), Err(error)) => {
            let _ = contain(|| drop(output));
            Err(Error::returned(task.name(), error.into()))
        }
    }
}

#[cold]
fn skip(worker: &WorkerContext<'_>, job: Ready, failure: Arc<Failure>, keeps_next: bool) -> Option<Ready> {
    job.set_worker(None);
    worker.finish(job, Some(failure), keeps_next)
}

#[inline(always)]
fn conclude(
    worker: &WorkerContext<'_>,
    mut job: Ready,
    outcome: Result<Output>,
    in_use: Option<MemoryInUse>,
    keeps_next: bool,
) -> Option<Ready> {
    drop(in_use);
    let mut failure = None;
    match outcome {
        Ok(None) => {}
        Ok(Some(output)) => job.set_output(output),
        Err(error) => failure = Some(worker.runtime.record_failure(Some(job.node()), error)),
    }
    worker.finish(job, failure, keeps_next)
}

/// Cuts a task into chunks, and has idle workers help with them.
///
/// # Safety
/// The task's data is on the host.
#[inline(never)]
unsafe fn execute_split(
    worker: &WorkerContext<'_>,
    job: Ready,
    in_use: Option<MemoryInUse>,
    keeps_next: bool,
) -> Option<Ready> {
    let workers = if job.route().has(Route::PINNED) { 1 } else { worker.thread.pool().slots() };
    let (division, grid) = match job.shapes().map_or(Ok(None), |shapes| plan_chunks(&shapes, workers)) {
        Ok(Some(plan)) => plan,
        nothing_to_run => {
            return conclude(worker, job, nothing_to_run.map(|_| None), in_use, keeps_next);
        }
    };
    if grid.count() == 1 {
        let whole = ChunkArgs { division: &division, chunk: Chunk::whole(division.range), copies: &[] };
        // SAFETY: its turn has come, its data is on the host, and this is the only chunk.
        let outcome = unsafe { call_body(worker, job.node(), Some(&whole)) };
        return conclude(worker, job, outcome, in_use, keeps_next);
    }
    let helpers = workers.min(grid.count()) - 1;
    if let Some(booking) = job.booking() {
        booking.note_workers_used(helpers + 1);
    }
    let (route, family) =
        (Route::default().with_priority(job.route().priority()), job.node().family().cloned());
    let split = Arc::new(SplitRun::new(job, division, grid, in_use));
    worker.thread.push_many((0..helpers).map(|_| {
        let mut helper = Draft::new(route);
        helper.extra_mut().action = Action::Help(split.clone());
        helper.extra_mut().family.clone_from(&family);
        helper.follow(&[], |_| ()).1.expect("it waits for nothing")
    }));
    take_chunks(worker, &split, keeps_next)
}

/// Runs chunks until none is left, and finishes the task if its last was among them.
fn take_chunks(worker: &WorkerContext<'_>, split: &SplitRun, keeps_next: bool) -> Option<Ready> {
    let mut done = 0;
    while let Some(number) = split.take_chunk() {
        done += 1;
        if split.has_failed() {
            continue;
        }
        // SAFETY: only `execute_split` makes a run, each number is taken once, and this one is counted below.
        if let Err(error) = unsafe { run_chunk(worker, split, number) } {
            split.fail(number, error);
        }
    }
    // Where every worker has a chain of split tasks of its own, nobody would ever steal these.
    let is_needless = |job: &Ready| matches!(job.action(), Some(Action::Help(split)) if split.is_all_taken());
    while let Some(helper) = worker.thread.pop_if(is_needless) {
        helper.discard();
    }
    // SAFETY: this thread took that many, and has ended them.
    let ChunkResults { job, in_use, errors, copies } = unsafe { split.count_done(done) }?;
    let job = job?;
    let outcome = match contain(|| errors.into_iter().min_by_key(|error| error.0)) {
        Ok(Some((_, first))) => Err(first),
        _ => contain_in_task(job.name(), || {
            for totals in copies.values() {
                // SAFETY: its data is on the host, and every chunk has ended.
                unsafe { add_to_own_copy(&job, totals) };
            }
        }),
    };
    conclude(worker, job, outcome.map(|()| None), in_use, keeps_next)
}

/// # Safety
/// The task's data is on the host, nobody else runs this chunk, and the task does not finish meanwhile.
unsafe fn run_chunk(worker: &WorkerContext<'_>, split: &SplitRun, number: usize) -> Result<()> {
    // SAFETY: by the caller's promise.
    let node = unsafe { NodeRef::new(split.node) };
    let Some(shapes) = node.body().shapes() else { return Ok(()) };
    let mut copies = identities(&shapes)?;
    let addresses: Vec<_> = copies.iter_mut().map(|(index, copy)| (*index, copy.address())).collect();
    let chunk = ChunkArgs { division: &split.division, chunk: split.grid.chunk(number), copies: &addresses };
    // SAFETY: by the caller's promise.
    unsafe { call_body(worker, node, Some(&chunk)) }?;
    if copies.is_empty() {
        return Ok(());
    }
    contain_in_task(shapes.task.name(), || split.combine_upwards(shapes.task, number, copies))
}

/// Combines the total of the chunks' copies into the task's own.
///
/// # Safety
/// The task's data is on the host, and none of it is lent.
unsafe fn add_to_own_copy(job: &Ready, totals: &ChunkCopies) {
    for (index, total) in totals.iter().filter(|(_, total)| !total.is_empty()) {
        let (Some(task), Some(own)) = (job.task(), job.args.tile(*index).map(BufferTile::first_row)) else {
            continue;
        };
        // SAFETY: by the caller's promise. The task's own copy has no gaps, and is as long as the chunks'.
        let own =
            unsafe { std::slice::from_raw_parts_mut(own.storage().host().add(own.start()), total.len()) };
        task.parameters()[*index].combine(own, total);
    }
}
