//! Runs one job on a CPU or I/O worker: a task's whole body, or chunks of a split task.

use std::sync::Arc;

use smallvec::SmallVec;

use super::action::{NotOnHost, act, hold_for_memory, use_on_host};
use super::dispatch::Destination;
use super::worker::WorkerContext;
use crate::data::storage::MemoryInUse;
use crate::data::view::BufferTile;
use crate::error::{BoxError, Error, Result, contain, contain_in_task};
use crate::events::{Entered, Span};
use crate::failure::Failure;
use crate::graph::access::BodyErrors;
use crate::graph::action::Action;
use crate::graph::node::NodeRef;
use crate::graph::node::draft::Draft;
use crate::graph::node::ready::Ready;
use crate::graph::route::Route;
use crate::graph::split::{ChunkCopies, SplitRun, identities, plan_chunks};
use crate::task::args::{Args, ChunkArgs};
use crate::task::fusion::MemberSet;
use crate::task::packed::MemberCall;
use crate::task::shapes::Shapes;
use crate::task::split::Division;
use crate::task::{Output, Task};

/// Returns a successor to run next, if `keeps_next`.
#[inline]
pub(super) fn execute(worker: &WorkerContext<'_>, mut job: Ready, keeps_next: bool) -> Option<Ready> {
    let (runtime, route) = (worker.runtime, job.route());
    job.prefetch_successors();
    worker.deliver_arrivals_before(Some(&job));
    if job.task().is_none() || route.has(Route::DEVICE) && !job.has_members_to_skip() {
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
    let outcome =
        job.shapes().map_or(Ok(None), |shapes| unsafe { call_body(worker, job.node(), shapes, None) });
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

/// Runs a node's body, or one of its members', on all the arguments or on one chunk's, and then waits for its children.
///
/// # Safety
/// As [`Args::new`].
#[inline(always)]
unsafe fn call_body(
    worker: &WorkerContext<'_>,
    node: NodeRef<'_>,
    shapes: Shapes<'_>,
    chunk: Option<&ChunkArgs<'_>>,
) -> Result<Output> {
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
    let (division, grid) = match plan_chunks(&job, workers) {
        Ok(Some(plan)) => plan,
        nothing_to_run => {
            return conclude(worker, job, nothing_to_run.map(|_| None), in_use, keeps_next);
        }
    };
    if let Some(shapes) = job.shapes().filter(|_| grid.count() == 1 && !job.is_fused()) {
        let whole = ChunkArgs { division: &division, chunk: grid.chunk(0), copies: &[] };
        // SAFETY: its turn has come, its data is on the host, and this is the only chunk.
        return match unsafe { call_body(worker, job.node(), shapes, Some(&whole)) } {
            Err(error) => conclude_bodies(worker, job, vec![(0, error)], in_use, keeps_next),
            returned => conclude(worker, job, returned, in_use, keeps_next),
        };
    }
    let workers = workers.min(grid.count());
    if let Some(booking) = job.booking() {
        booking.note_workers_used(workers);
    }
    let (route, family) =
        (Route::default().with_priority(job.route().priority()), job.node().family().cloned());
    let split = Arc::new(SplitRun::new(job, division, grid, workers, in_use));
    worker.thread.push_many((1..workers).map(|_| {
        let mut helper = Draft::new(route);
        helper.extra_mut().action = Action::Help(split.clone());
        helper.extra_mut().family.clone_from(&family);
        helper.follow(&[], |_| ()).1.expect("it waits for nothing")
    }));
    take_chunks(worker, &split, keeps_next)
}

fn conclude_bodies(
    worker: &WorkerContext<'_>,
    job: Ready,
    errors: BodyErrors,
    in_use: Option<MemoryInUse>,
    keeps_next: bool,
) -> Option<Ready> {
    drop(in_use);
    let failure = worker.runtime.failure_from(&job, errors);
    worker.finish(job, failure, keeps_next)
}

/// Runs chunks until none is left, and finishes the task if its last was among them.
fn take_chunks(worker: &WorkerContext<'_>, split: &SplitRun, keeps_next: bool) -> Option<Ready> {
    let (mut done, mut members) = (0, Vec::new());
    for number in split.chunks_for(worker.thread.index(), worker.thread.pool().slots()) {
        // SAFETY: the task does not finish before this chunk is counted, and its members are dropped before that.
        let node = unsafe { NodeRef::new(split.node) };
        if done == 0 {
            members.extend(node.body().shapes().into_iter().flat_map(Shapes::members));
        }
        done += 1;
        // SAFETY: only `execute_split` makes a run, each number is taken once, and this one is counted below.
        unsafe { run_chunk(worker, node, &members, split, number) };
    }
    drop(members);
    // Where every worker has a chain of split tasks of its own, nobody would ever steal these.
    let is_needless = |job: &Ready| matches!(job.action(), Some(Action::Help(split)) if split.is_all_taken());
    while let Some(helper) = worker.thread.pop_if(is_needless) {
        helper.discard();
    }
    // SAFETY: this thread took that many, and has ended them.
    let mut results = unsafe { split.count_done(done) }?;
    let (job, mut errors) = (results.job.take()?, results.take_errors());
    // SAFETY: its data is on the host, and every chunk has ended.
    let added = contain_in_task(job.name(), || unsafe { add_to_own_copy(&job, &results.totals) });
    errors.extend(added.err().map(|error| (0, error)));
    conclude_bodies(worker, job, errors, results.in_use, keeps_next)
}

/// Runs a task's body on one chunk, or each of its `members` in turn.
///
/// # Safety
/// The task's data is on the host, nobody else runs this chunk, and the task does not finish meanwhile.
unsafe fn run_chunk(
    worker: &WorkerContext<'_>,
    node: NodeRef<'_>,
    members: &[MemberCall<'_>],
    split: &SplitRun,
    number: usize,
) {
    let Some(shapes) = node.body().shapes().filter(|_| !members.is_empty() || split.should_run(0, 0, number))
    else {
        return;
    };
    let fail_all =
        |error: Error| (0..members.len().max(1)).for_each(|body| split.fail(body, number, error.clone()));
    // The only chunk of a task reduces into the task's own copy.
    let copies = if split.grid.count() > 1 { identities(&shapes) } else { Ok(ChunkCopies::new()) };
    let Ok(mut copies) = copies.map_err(fail_all) else { return };
    let addresses: SmallVec<[_; 2]> =
        copies.iter_mut().map(|(index, copy)| (*index, copy.address())).collect();
    let chunk = split.grid.chunk(number);
    let run = |body: usize,
               sources: MemberSet,
               shapes: Shapes<'_>,
               division: &Division,
               copies: &[(usize, *mut u8)]| {
        // SAFETY: by the caller's promise. Members take turns with the chunk's part of what they share.
        let call =
            || unsafe { call_body(worker, node, shapes, Some(&ChunkArgs { division, chunk, copies })) };
        if let Some(Err(error)) = split.should_run(body, sources, number).then(call) {
            split.fail(body, number, error);
        }
    };
    if members.is_empty() {
        run(0, 0, shapes, &split.division, &addresses);
    }
    for (body, (call, member)) in members.iter().zip(shapes.task.members()).enumerate() {
        let own = |&(index, address): &(usize, _)| {
            Some((member.arguments.iter().position(|&it| it == index)?, address))
        };
        let copies: SmallVec<[_; 2]> = addresses.iter().filter_map(own).collect();
        run(body, member.sources, call.shapes(), &split.member_divisions[body], &copies);
    }
    if !copies.is_empty() {
        let _ = contain_in_task(shapes.task.name(), || split.combine_upwards(shapes.task, number, copies))
            .map_err(fail_all);
    }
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
