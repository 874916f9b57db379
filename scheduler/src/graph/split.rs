//! One run of a split task: workers take its chunks, and the one that ends the last finishes the task.

use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::sync::atomic::{AtomicU32, AtomicUsize};

use crossbeam_utils::CachePadded;
use parking_lot::Mutex;

use super::access::BodyErrors;
use super::node::Node;
use super::node::body::Body;
use super::node::ready::Ready;
use crate::data::host::AlignedBytes;
use crate::data::storage::MemoryInUse;
use crate::error::{Error, Result, contain_in_task};
use crate::task::Task;
use crate::task::fusion::MemberSet;
use crate::task::shapes::Shapes;
use crate::task::split::{CHUNKS_WITH_REDUCTION, Division, Grid};

/// Chunks for each worker: a slow one then delays the task by an eighth at most.
const CHUNKS_PER_WORKER: usize = 8;
/// A task gets this many times as many chunks if each would still be as many times its grain. Workers then end within
/// 3% of each other.
const FINER: usize = 4;
/// The data of one chunk of a fused task, which stays in the first-level cache from one member to the next.
const FUSED_CHUNK_BYTES: usize = 32 << 10;

/// One chunk's copy of each reduction, with the argument's index.
pub(crate) type ChunkCopies = Vec<(usize, AlignedBytes)>;

pub(crate) struct SplitRun {
    /// The task, which does not finish while a chunk that was taken has not been counted.
    pub node: &'static Node,
    pub division: Division,
    /// One for each member of a fused task.
    pub member_divisions: Vec<Division>,
    pub grid: Grid,
    /// For each worker, the next of a run of chunks. It begins with its own, and so meets the same data in each task of
    /// an iteration.
    next: Box<[CachePadded<AtomicUsize>]>,
    unfinished: CachePadded<AtomicUsize>,
    /// The bodies that have failed or are skipped, and for each body the lowest chunk in which it has failed.
    stopped: AtomicU32,
    first_failed: Box<[AtomicUsize]>,
    /// For each pair of siblings in the tree of copies, the one that was done first. At the end, 0 has the root.
    waiting_copies: Box<[Mutex<Option<ChunkCopies>>]>,
    results: Mutex<ChunkResults>,
}

#[derive(Default)]
pub(crate) struct ChunkResults {
    pub job: Option<Ready>,
    pub in_use: Option<MemoryInUse>,
    /// Each with the number of its chunk, and of its body.
    errors: Vec<(usize, usize, Error)>,
    /// The total of the chunks' copies.
    pub totals: ChunkCopies,
}

impl ChunkResults {
    /// The bodies' errors, those of lower chunks first.
    pub fn take_errors(&mut self) -> BodyErrors {
        self.errors.sort_by_key(|&(chunk, ..)| chunk);
        self.errors.drain(..).map(|(_, body, error)| (body, error)).collect()
    }
}

/// How a task, or a part of one, is cut for this many workers, or `None` if its range is empty.
pub(crate) fn plan_chunks(job: &Body, workers: usize) -> Result<Option<(Division, Grid)>> {
    let Some(shapes) = job.shapes() else { return Ok(None) };
    contain_in_task(shapes.task.name(), || {
        let division = shapes.division().map_err(|why| Error::refused(shapes.task.name(), why))?;
        if division.is_empty() {
            return Ok(None);
        }
        let whole = job.part().map_or(division.whole(), |part| part.window.indices);
        if whole.range() != division.range {
            return Err(Error::refused(
                shapes.task.name(),
                "its range must be the same each time that it is computed",
            ));
        }
        let grid_of = |shapes: &Shapes<'_>, division: &Division| match workers {
            _ if shapes.task.0.has_reduction => division.grid(shapes, whole, CHUNKS_WITH_REDUCTION),
            1 => division.grid(shapes, whole, 1),
            _ => {
                let most = CHUNKS_PER_WORKER * workers;
                let finest = division.grid(shapes, whole, FINER * FINER * most).count();
                division.grid(shapes, whole, most.max(finest / FINER))
            }
        };
        let Some(fusion) = &shapes.task.0.fusion else {
            return Ok(Some((grid_of(&shapes, &division), division)));
        };
        let leader = shapes.packed.member(fusion.leader);
        let grid = grid_of(&leader.shapes(), &division.of_member(&fusion.members[fusion.leader].arguments));
        let cached = division.split_bytes(&shapes, 1) / FUSED_CHUNK_BYTES;
        let is_finer = !shapes.task.0.has_reduction && cached > grid.count();
        Ok(Some((if is_finer { division.cut(whole, cached, None) } else { grid }, division)))
    })?
    .map(|plan| plan.map(|(grid, division)| (division, grid)))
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
    /// For `workers` workers, of which there are no more than chunks.
    pub fn new(
        job: Ready,
        division: Division,
        grid: Grid,
        workers: usize,
        in_use: Option<MemoryInUse>,
    ) -> Self {
        let (members, count) = (job.task().map_or(&[][..], Task::members), grid.count());
        let skipped = job.shapes().filter(|_| job.is_fused() && job.may_meet_poison());
        let skipped = skipped.map_or(0, |shapes| shapes.members_with_invalid_input());
        let reduces = job.task().is_some_and(|task| task.0.has_reduction);
        let first_failed =
            |body: usize| AtomicUsize::new(if skipped >> body & 1 == 1 { 0 } else { usize::MAX });
        Self {
            node: job.node().id().node,
            member_divisions: members.iter().map(|member| division.of_member(&member.arguments)).collect(),
            division,
            grid,
            next: (0..workers).map(|run| AtomicUsize::new(run * count / workers).into()).collect(),
            unfinished: AtomicUsize::new(count).into(),
            stopped: AtomicU32::new(skipped),
            first_failed: (0..members.len().max(1)).map(first_failed).collect(),
            waiting_copies: (0..if reduces { count } else { 0 }).map(|_| Mutex::default()).collect(),
            results: Mutex::new(ChunkResults { job: Some(job), in_use, ..ChunkResults::default() }),
        }
    }

    /// The numbers of chunks that nobody else gets, for the worker in `slot` of so many, until none is left.
    pub fn chunks_for(&self, slot: usize, slots: usize) -> impl Iterator<Item = usize> {
        let (runs, own) = (self.next.len(), slot * self.next.len() / slots);
        (own..own + runs).flat_map(move |run| {
            let (next, end) = (&self.next[run % runs], (run % runs + 1) * self.grid.count() / runs);
            // Only looking at a run that is over leaves its cache line shared.
            let take = move || (next.load(Relaxed) < end).then(|| next.fetch_add(1, Relaxed));
            std::iter::from_fn(move || take().filter(|&number| number < end))
        })
    }

    pub fn is_all_taken(&self) -> bool {
        let end = |run: usize| (run + 1) * self.grid.count() / self.next.len();
        self.next.iter().enumerate().all(|(run, next)| next.load(Relaxed) >= end(run))
    }

    /// Whether a body that reads the results of `sources` is to run in a chunk. It goes on below a chunk in which it has
    /// failed, so that the lowest failure is always the one reported.
    pub fn should_run(&self, body: usize, sources: MemberSet, chunk: usize) -> bool {
        chunk < self.first_failed[body].load(Relaxed) && self.stopped.load(Relaxed) & sources == 0
    }

    pub fn fail(&self, body: usize, chunk: usize, error: Error) {
        self.first_failed[body].fetch_min(chunk, Relaxed);
        self.stopped.fetch_or(1 << body, Relaxed);
        self.results.lock().errors.push((chunk, body, error));
    }

    /// Counts chunks as done. Returns the task and its results if they were the last.
    ///
    /// # Safety
    /// The caller took that many, has ended them, and has not counted them before.
    #[expect(unsafe_code, reason = "counting too many would finish a task that is running")]
    pub unsafe fn count_done(&self, chunks: usize) -> Option<ChunkResults> {
        if chunks == 0 || self.unfinished.fetch_sub(chunks, AcqRel) != chunks {
            return None;
        }
        let totals = self.waiting_copies.first().and_then(|root| root.lock().take()).unwrap_or_default();
        Some(ChunkResults { totals, ..std::mem::take(&mut *self.results.lock()) })
    }

    /// Combines a chunk's copies with their siblings in a fixed binary tree, as far as those are done, so that
    /// few copies are alive at once. It runs the user's operation.
    pub fn combine_upwards(&self, task: &Task, chunk: usize, mut copies: ChunkCopies) {
        for height in 0..self.grid.count().next_power_of_two().ilog2() {
            // A pair is known by the first chunk of its later half.
            let middle = (chunk >> height | 1) << height;
            let Some(waiting) = self.waiting_copies.get(middle) else { continue };
            let mut waiting = waiting.lock();
            let Some(mut others) = waiting.take() else {
                *waiting = Some(copies);
                return;
            };
            drop(waiting);
            if middle <= chunk {
                std::mem::swap(&mut copies, &mut others);
            }
            for ((index, earlier), (_, later)) in copies.iter_mut().zip(&others) {
                task.parameters()[*index].combine(earlier, later);
            }
        }
        *self.waiting_copies[0].lock() = Some(copies);
    }
}
