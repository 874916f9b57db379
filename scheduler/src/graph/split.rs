//! One run of a split task: workers take chunks from a counter, and the one that ends the last finishes the task.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicUsize};

use parking_lot::Mutex;

use super::node::Node;
use super::node::ready::Ready;
use crate::data::host::AlignedBytes;
use crate::data::storage::MemoryInUse;
use crate::error::{Error, Result, contain_in_task};
use crate::task::Task;
use crate::task::shapes::Shapes;
use crate::task::split::{Division, Grid};

/// Chunks for each worker: a slow one then delays the task by an eighth at most.
const CHUNKS_PER_WORKER: usize = 8;
/// With a reduction, the chunks must not depend on the number of workers. This many keep 16 cores evenly busy.
const CHUNKS_WITH_REDUCTION: usize = 64;

/// One chunk's copy of each reduction, with the argument's index.
pub(crate) type ChunkCopies = Vec<(usize, AlignedBytes)>;

pub(crate) struct SplitRun {
    /// The task, which does not finish while a chunk that was taken has not been counted.
    pub node: &'static Node,
    pub division: Division,
    pub grid: Grid,
    next: AtomicUsize,
    unfinished: AtomicUsize,
    has_failed: AtomicBool,
    results: Mutex<ChunkResults>,
}

#[derive(Default)]
pub(crate) struct ChunkResults {
    pub job: Option<Ready>,
    pub in_use: Option<MemoryInUse>,
    /// With the number of their chunk.
    pub errors: Vec<(usize, Error)>,
    /// Copies that wait for their sibling in the tree, by height and position. At the end, the root.
    pub copies: BTreeMap<(u32, usize), ChunkCopies>,
}

/// How a call is cut for this many workers, or `None` if its range is empty.
pub(crate) fn plan_chunks(shapes: &Shapes<'_>, workers: usize) -> Result<Option<(Division, Grid)>> {
    let most = match workers {
        _ if shapes.task.0.has_reduction => CHUNKS_WITH_REDUCTION,
        1 => 1,
        _ => CHUNKS_PER_WORKER * workers,
    };
    contain_in_task(shapes.task.name(), || {
        let division = shapes.division().map_err(|why| Error::refused(shapes.task.name(), why))?;
        let grid = (!division.is_empty()).then(|| division.grid(shapes, most));
        Ok(grid.map(|grid| (division, grid)))
    })?
}

/// A copy of each reduction for one chunk, filled with the identity.
pub(crate) fn identities(shapes: &Shapes<'_>) -> Result<ChunkCopies> {
    let (mut copies, name) = (ChunkCopies::new(), shapes.task.name());
    if !shapes.task.0.has_reduction {
        return Ok(copies);
    }
    for (index, parameter) in shapes.parameters().iter().enumerate() {
        let Some(combiner) = parameter.combiner else { continue };
        let layout = parameter.element.array(shapes.shape(index).len());
        let mut copy =
            AlignedBytes::zeroed(layout.size(), layout.align()).map_err(|error| error.for_task(name))?;
        contain_in_task(name, || (combiner.fill)(&mut copy))?;
        copies.push((index, copy));
    }
    Ok(copies)
}

impl SplitRun {
    pub fn new(job: Ready, division: Division, grid: Grid, in_use: Option<MemoryInUse>) -> Self {
        Self {
            node: job.node().id().node,
            division,
            unfinished: AtomicUsize::new(grid.count()),
            grid,
            next: AtomicUsize::new(0),
            has_failed: AtomicBool::new(false),
            results: Mutex::new(ChunkResults { job: Some(job), in_use, ..ChunkResults::default() }),
        }
    }

    /// The number of a chunk that nobody else gets.
    pub fn take_chunk(&self) -> Option<usize> {
        Some(self.next.fetch_add(1, Relaxed)).filter(|&number| number < self.grid.count())
    }

    pub fn is_all_taken(&self) -> bool {
        self.next.load(Relaxed) >= self.grid.count()
    }

    pub fn has_failed(&self) -> bool {
        self.has_failed.load(Relaxed)
    }

    pub fn fail(&self, chunk: usize, error: Error) {
        self.has_failed.store(true, Relaxed);
        self.results.lock().errors.push((chunk, error));
    }

    /// Counts chunks as done. Returns the task and its results if they were the last.
    ///
    /// # Safety
    /// The caller took that many, has ended them, and has not counted them before.
    #[expect(unsafe_code, reason = "counting too many would finish a task that is running")]
    pub unsafe fn count_done(&self, chunks: usize) -> Option<ChunkResults> {
        let is_last = chunks > 0 && self.unfinished.fetch_sub(chunks, AcqRel) == chunks;
        is_last.then(|| std::mem::take(&mut *self.results.lock()))
    }

    /// Combines a chunk's copies with their siblings in a fixed binary tree, as far as those are done, so that
    /// few copies are alive at once. It runs the user's operation.
    pub fn combine_upwards(&self, task: &Task, chunk: usize, mut copies: ChunkCopies) {
        let levels = self.grid.count().next_power_of_two().ilog2();
        for height in 0..levels {
            let (position, sibling) = (chunk >> height, (chunk >> height) ^ 1);
            if sibling << height >= self.grid.count() {
                continue;
            }
            let mut results = self.results.lock();
            let Some(mut others) = results.copies.remove(&(height, sibling)) else {
                results.copies.insert((height, position), copies);
                return;
            };
            drop(results);
            if sibling < position {
                std::mem::swap(&mut copies, &mut others);
            }
            for ((index, earlier), (_, later)) in copies.iter_mut().zip(&others) {
                task.parameters()[*index].combine(earlier, later);
            }
        }
        self.results.lock().copies.insert((levels, 0), copies);
    }
}
