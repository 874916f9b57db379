//! Runs a split task: workers take chunks from a counter, and the one that ends the last finishes the task.

use std::collections::BTreeMap;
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
use crate::{Chunk, Error, ErrorKind, Result, Shapes, Task};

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

#[derive(Default)]
struct Ending {
    job: Option<Ready>,
    /// With the number of their chunk.
    errors: Vec<(usize, Error)>,
    /// Copies that wait for their sibling in the tree, by height and position. At the end, the root.
    copies: BTreeMap<(u32, usize), Copies>,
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
        let ending = Mutex::new(Ending { job: Some(job), ..Ending::default() });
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
        let Ending { job, errors, copies } = std::mem::take(&mut *chunks.ending.lock());
        let job = job?;
        let outcome = match contain(|| errors.into_iter().min_by_key(|error| error.0)) {
            Ok(Some((_, error))) => Err(error),
            _ => contain(|| copies.values().for_each(|total| add_to_own(&job, total)))
                .map(|()| None)
                .map_err(|panic| panicked(job.name(), &panic)),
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
            unsafe { self.call(chunks.node, Some(&share)) }?;
            if copies.is_empty() {
                return Ok(());
            }
            contain(|| chunks.combine_upwards(shapes.task, number, copies))
                .map_err(|panic| panicked(shapes.task.name(), &panic))
        });
        if let Err(error) = outcome {
            chunks.has_failed.store(true, Relaxed);
            chunks.ending.lock().errors.push((number, error));
        }
    }
}

impl Chunks {
    /// Combines a chunk's copies with their siblings in a fixed binary tree, as far as those are done, so that
    /// few copies are alive at once.
    fn combine_upwards(&self, task: &Task, number: usize, mut copies: Copies) {
        let levels = self.grid.count().next_power_of_two().ilog2();
        for height in 0..levels {
            let (position, sibling) = (number >> height, (number >> height) ^ 1);
            if sibling << height >= self.grid.count() {
                continue;
            }
            let mut ending = self.ending.lock();
            let Some(mut other) = ending.copies.remove(&(height, sibling)) else {
                ending.copies.insert((height, position), copies);
                return;
            };
            drop(ending);
            if sibling < position {
                std::mem::swap(&mut copies, &mut other);
            }
            for ((index, earlier), (_, later)) in copies.iter_mut().zip(&other) {
                combine(task, *index, earlier, later);
            }
        }
        self.ending.lock().copies.insert((levels, 0), copies);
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

fn combine(task: &Task, index: usize, earlier: &mut [u8], later: &[u8]) {
    task.parameters()[index].combiner.inspect(|combiner| (combiner.combine)(earlier, later));
}

/// Combines the total of the chunks' copies into the task's own.
fn add_to_own(job: &Ready, totals: &Copies) {
    let Some(task) = job.args.task() else { return };
    for (index, total) in totals.iter().filter(|copy| !copy.1.is_empty()) {
        let Some(own) = job.args.rectangle(*index).map(|own| own.row) else { continue };
        // SAFETY: the task's own copy, which is as long as the chunks' and which none of them was lent.
        let own = unsafe { std::slice::from_raw_parts_mut(own.storage.host().add(own.start), total.len()) };
        combine(task, *index, own, total);
    }
}
