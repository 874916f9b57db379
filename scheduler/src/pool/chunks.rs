//! Runs a split task: workers take chunks from a counter, and the one that ends the last finishes the task.

use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicUsize};

use parking_lot::Mutex;

use super::runner::Runner;
use crate::error::contain;
use crate::graph::action::Action;
use crate::graph::node::{Draft, Node, Ready};
use crate::graph::route::Route;
use crate::memory::host::Aligned;
use crate::task::args::Share;
use crate::task::split::{Division, Grid};
use crate::{Chunk, Error, ErrorKind, Result, Shapes};

/// Enough that a slow worker delays little, and few enough to cost little.
const PER_WORKER: usize = 8;
/// With a reduction, the chunks must not depend on the number of workers.
const WITH_REDUCTION: usize = 64;

/// One chunk's copy of each reduction, with the argument's index.
type Copies = Vec<(usize, Aligned)>;

pub(crate) struct Chunks {
    node: &'static Node,
    division: Division,
    grid: Grid,
    next: AtomicUsize,
    unfinished: AtomicUsize,
    has_failed: AtomicBool,
    entered: bool,
    ending: Mutex<Ending>,
}

struct Ending {
    job: Option<Ready>,
    /// With the number of their chunk.
    errors: Vec<(usize, Error)>,
    copies: Vec<(usize, Copies)>,
}

fn offers_no_more(job: &Ready) -> bool {
    matches!(job.action(), Some(Action::Help(chunks)) if chunks.next.load(Relaxed) >= chunks.grid.count())
}

impl Runner<'_> {
    pub(super) fn run_split(&self, job: Ready, entered: bool, keeps_next: bool) -> Option<Ready> {
        let node = job.node();
        let workers = if node.route().has(Route::PINNED) { 1 } else { self.pool.seats() };
        let (division, grid) = match Shapes::of(&job.args).map(|shapes| plan(&shapes, workers)) {
            Some(Ok(Some(plan))) => plan,
            Some(Err(error)) => return self.conclude(job, Err(error), entered, keeps_next),
            _ => return self.conclude(job, Ok(None), entered, keeps_next),
        };
        let count = grid.count();
        if count == 1 {
            let share = Share { division: &division, chunk: Chunk::whole(division.range), copies: &[] };
            // SAFETY: its turn has come, its data is on the host, and this is the only chunk.
            let outcome = unsafe { self.call(node, Some(&share)) };
            return self.conclude(job, outcome, entered, keeps_next);
        }
        let ending = Mutex::new(Ending { job: Some(job), errors: Vec::new(), copies: Vec::new() });
        let (next, has_failed, unfinished) = (0.into(), false.into(), count.into());
        let chunks = Arc::new(Chunks { node, division, grid, next, unfinished, has_failed, entered, ending });
        let (helpers, family) = (workers.min(count) - 1, node.family().cloned());
        node.spread_over(helpers + 1);
        let route = Route::default().with_priority(node.route().priority());
        for _ in 0..helpers {
            let mut helper = Draft::new(route);
            helper.extra_mut().action = Action::Help(chunks.clone());
            helper.extra_mut().family.clone_from(&family);
            // SAFETY: it waits for nothing, and nothing else knows of it.
            let helper = unsafe { helper.publish(false).node.assume_ready() };
            Self::with_seat_in(self.pool, |seat| self.pool.queues.push(helper, seat));
        }
        self.pool.wake_many(helpers);
        self.take_chunks(&chunks, keeps_next)
    }

    pub(super) fn take_chunks(&self, chunks: &Chunks, keeps_next: bool) -> Option<Ready> {
        let taken = std::iter::repeat_with(|| chunks.next.fetch_add(1, Relaxed));
        let done = taken
            .take_while(|&number| number < chunks.grid.count())
            .map(|number| self.run_chunk(chunks, number))
            .count();
        // Where every worker has a chain of split tasks of its own, nobody would ever steal these.
        std::iter::from_fn(|| self.pop_if(offers_no_more)).for_each(|helper| drop(helper.close()));
        if done == 0 || chunks.unfinished.fetch_sub(done, AcqRel) > done {
            return None;
        }
        let Ending { job, errors, copies } = {
            let empty = Ending { job: None, errors: Vec::new(), copies: Vec::new() };
            std::mem::replace(&mut *chunks.ending.lock(), empty)
        };
        let job = job?;
        let outcome = match contain(|| errors.into_iter().min_by_key(|error| error.0)) {
            Ok(Some((_, error))) => Err(error),
            _ => {
                contain(|| combine(&job, copies)).map(|()| None).map_err(|panic| panicked(job.name(), &panic))
            }
        };
        self.conclude(job, outcome, chunks.entered, keeps_next)
    }

    fn run_chunk(&self, chunks: &Chunks, number: usize) {
        // SAFETY: the task does not finish before this chunk is counted.
        let Some(shapes) =
            Shapes::of(&unsafe { chunks.node.body() }.args).filter(|_| !chunks.has_failed.load(Relaxed))
        else {
            return;
        };
        let outcome = identities(&shapes).and_then(|mut copies| {
            let addresses = Vec::from_iter(copies.iter_mut().map(|(index, copy)| (*index, copy.address())));
            let share =
                Share { division: &chunks.division, chunk: chunks.grid.chunk(number), copies: &addresses };
            // SAFETY: its turn has come, its data is on the host, and each number is taken once.
            unsafe { self.call(chunks.node, Some(&share)) }.map(|_| copies)
        });
        match outcome {
            Ok(copies) if copies.is_empty() => {}
            Ok(copies) => chunks.ending.lock().copies.push((number, copies)),
            Err(error) => {
                chunks.has_failed.store(true, Relaxed);
                chunks.ending.lock().errors.push((number, error));
            }
        }
    }
}

fn panicked(task: &str, panic: &str) -> Error {
    Error::of_task(ErrorKind::Panicked, task, format_args!("panicked: {panic}"))
}

/// `None` for an empty range.
fn plan(shapes: &Shapes<'_>, workers: usize) -> Result<Option<(Division, Grid)>> {
    let most = match workers {
        _ if shapes.task.0.reduces => WITH_REDUCTION,
        1 => 1,
        _ => PER_WORKER * workers,
    };
    let planned = contain(|| {
        let division = shapes.division().map_err(|why| Error::refused(shapes.task.name(), why))?;
        let grid = (!division.is_empty()).then(|| division.grid(shapes, most));
        Ok(grid.map(|grid| (division, grid)))
    });
    planned.unwrap_or_else(|panic| Err(panicked(shapes.task.name(), &panic)))
}

fn identities(shapes: &Shapes<'_>) -> Result<Copies> {
    let mut copies = Copies::new();
    for (index, parameter) in shapes.parameters().iter().enumerate().filter(|_| shapes.task.0.reduces) {
        let Some(combiner) = parameter.combiner else { continue };
        let bytes = shapes.shape(index).len() * parameter.element.size;
        let mut copy = Aligned::zeroed(bytes, parameter.element.align)
            .map_err(|error| error.for_task(shapes.task.name()))?;
        contain(|| (combiner.fill)(&mut copy)).map_err(|panic| panicked(shapes.task.name(), &panic))?;
        copies.push((index, copy));
    }
    Ok(copies)
}

/// Combines the chunks' copies pairwise, in their order, into the task's own.
fn combine(job: &Ready, mut chunks: Vec<(usize, Copies)>) {
    let Some(task) = job.args.task() else { return };
    let combine = |index: usize, earlier: &mut [u8], later: &[u8]| {
        task.parameters()[index].combiner.inspect(|combiner| (combiner.combine)(earlier, later));
    };
    chunks.sort_unstable_by_key(|chunk| chunk.0);
    while chunks.len() > 1 {
        for pair in chunks.chunks_exact_mut(2) {
            let [(_, earlier), (_, later)] = pair else { continue };
            earlier
                .iter_mut()
                .zip(later)
                .for_each(|((index, earlier), (_, later))| combine(*index, earlier, later));
        }
        chunks = chunks.into_iter().step_by(2).collect();
    }
    for (index, total) in chunks.iter().flat_map(|chunk| &chunk.1).filter(|copy| !copy.1.is_empty()) {
        let Some(own) = job.args.rectangle(*index).map(|own| own.row) else { continue };
        // SAFETY: the task's own copy, which is as long as the chunks' and which none of them was lent.
        combine(
            *index,
            unsafe { std::slice::from_raw_parts_mut(own.storage.host().add(own.start), total.len()) },
            total,
        );
    }
}
