//! A program, as data. Everything that can succeed or fail has a number, by which the journal knows it.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::time::Duration;

use cerium::{Mode, On};

use crate::bricks::Choice;
use crate::simulated::Flaw;

pub type Id = usize;

/// How many tasks each of a program's limits allows.
pub const LIMITS: [usize; 2] = [1, 2];

#[derive(Debug)]
pub struct Program {
    pub threads: usize,
    pub io_threads: usize,
    pub extra_threads: usize,
    pub task_limit: usize,
    pub run_ahead: usize,
    /// It is submitted first, and runs beside the strands.
    pub load: Option<Load>,
    pub devices: Vec<DevicePlan>,
    pub budget: usize,
    /// Each is submitted by a thread of its own.
    pub strands: Vec<Block>,
    /// The buffers are read for the last time after the shutdown, not before.
    pub shuts_down_first: bool,
    pub placement: Placement,
    pub is_traced: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Load {
    /// Blocks that are filled, copied `stages` times, and slowly consumed.
    Stream { stages: usize, producer: On, consumer: On },
    /// Reductions, each followed by a slow reader.
    Reductions { priority: i8 },
    /// Tasks that each wait for a child on an I/O worker.
    Waiters,
}

/// The policy for tasks that may run anywhere.
#[derive(Clone, Copy, Debug)]
pub enum Placement {
    EarliestFinish,
    Eager,
    /// Each place in turn, so that asking twice gives two answers.
    Fickle,
}

#[derive(Debug)]
pub struct DevicePlan {
    pub seed: u64,
    pub lends: bool,
    pub eagerness: f32,
    /// The chance of trouble at each step.
    pub fault_rate: f32,
    /// Some of the troubles end the device.
    pub is_mortal: bool,
}

/// Operations on some new arrays. They are numbered after those that the block is given.
#[derive(Debug)]
pub struct Block {
    pub arrays: Vec<Array>,
    pub operations: Vec<Operation>,
}

#[derive(Clone, Copy, Debug)]
pub struct Array {
    pub id: Id,
    pub width: usize,
    pub height: usize,
    pub home: Home,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Home {
    Vector,
    Zeros,
    Pinned,
    Borrowed {
        is_tile: bool,
        is_mutable: bool,
    },
    /// A tracked `Vec`.
    Value,
    /// The handle of a task that returns a `Vec`.
    Result,
    /// The handle of a task that returns a buffer.
    Returned,
}

impl Array {
    pub fn len(&self) -> usize {
        self.width * self.height
    }

    pub fn initial_values(&self) -> Vec<u32> {
        let is_zero = matches!(self.home, Home::Zeros | Home::Pinned);
        (0..self.len())
            .map(|at| if is_zero { 0 } else { crate::work::mix(self.id as u32, at as u32) })
            .collect()
    }
}

#[derive(Clone, Debug)]
pub enum Part {
    Range(Range<usize>),
    /// Of the matrix that starts at `skip` and has the size `bounds`.
    Tile {
        skip: usize,
        bounds: [usize; 2],
        sides: [Range<usize>; 2],
        halo: [usize; 2],
    },
    Brick(Choice),
}

impl Part {
    /// Its columns and rows. A brick's cells count as one row.
    pub fn sides(&self) -> [Range<usize>; 2] {
        match self {
            Self::Range(range) => [range.clone(), 0..1],
            Self::Brick(choice) => [0..choice.cells().len(), 0..1],
            Self::Tile { bounds, sides, halo, .. } => [0, 1].map(|axis| {
                sides[axis].start.saturating_sub(halo[axis])..bounds[axis].min(sides[axis].end + halo[axis])
            }),
        }
    }

    pub fn indices(&self) -> Vec<usize> {
        if let Self::Brick(choice) = self {
            return choice.cells();
        }
        let (skip, stride) =
            if let Self::Tile { skip, bounds, .. } = self { (*skip, bounds[0]) } else { (0, 0) };
        let [columns, rows] = self.sides();
        rows.flat_map(|y| columns.clone().map(move |x| skip + y * stride + x)).collect()
    }

    pub fn len(&self) -> usize {
        self.sides().iter().map(Range::len).product()
    }
}

#[derive(Clone, Debug)]
pub struct Use {
    pub array: usize,
    pub part: Part,
    pub mode: Mode,
    pub form: Form,
}

/// How a use is passed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    Plain,
    Commuting,
    /// A range, as a list of slices of at most this length.
    List(usize),
    /// A tracked value or a result.
    Reference,
    /// A `Vec` that moves in, and that the task returns.
    Output,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    Success,
    Error,
    Panic,
}

#[derive(Clone, Copy, Debug)]
pub enum Cut {
    Chunks(usize),
    Rows,
    Tiles(usize, usize),
}

#[derive(Debug)]
pub struct Reduction {
    pub target: Use,
    /// It is not commutative.
    pub is_ordered: bool,
}

/// A task, or what the holder of a guard or a lease does.
#[derive(Debug)]
pub struct Work {
    pub id: Id,
    pub uses: Vec<Use>,
    /// How the first use is split. The others then only read.
    pub cut: Option<Cut>,
    pub reduction: Option<Reduction>,
    pub scratch: usize,
    /// Its kernel takes a temporary and a table.
    pub has_extras: bool,
    pub ending: Ending,
    pub place: On,
    pub priority: i8,
    pub has_body: bool,
    pub has_kernel: bool,
    pub flaw: Option<Flaw>,
    /// It writes a loop's flag, and so only small numbers.
    pub writes_flag: bool,
    /// Indices into [`LIMITS`].
    pub limits: Vec<usize>,
    pub retries: u32,
    /// So many more attempts will spoil their output and fail. They are no more than the retries.
    pub false_starts: AtomicU32,
}

impl Work {
    /// The array that its [`Form::Output`] becomes.
    pub fn output(&self) -> usize {
        self.uses.last().expect("the output is the last use").array
    }

    pub fn needs_device(&self) -> bool {
        match self.place {
            On::Worker(worker) => !["cpu", "io"].contains(&worker.kind()),
            place => matches!(place, On::Device | On::Gpu) || !self.has_body,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cancellation {
    Never,
    Beforehand,
    ByHandle,
    ByGroup,
    Overdue,
    ByDeadline,
}

/// How a call is submitted.
#[derive(Debug)]
pub struct Terms {
    pub id: Id,
    pub after: Vec<Id>,
    pub cancellation: Cancellation,
    pub handle: Disposal,
}

/// What becomes of a handle.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Disposal {
    Kept,
    Dropped,
    /// A continuation notes its outcome.
    Continued,
}

#[derive(Debug)]
pub struct Recording {
    pub id: Id,
    pub steps: Vec<Arc<Work>>,
    pub edges: Vec<(usize, usize)>,
    /// What runs is another graph, which includes it.
    pub is_included: bool,
    pub runs: Vec<Run>,
    pub repeat: Option<Repeat>,
}

/// Makes each run a loop or a branch. The first step then comes before all others and uses nothing, and its scalar is
/// the run's number, so the journal shows how many rounds began.
#[derive(Debug)]
pub struct Repeat {
    pub flag: Use,
    /// With 1 it is a branch.
    pub most: usize,
}

#[derive(Debug)]
pub struct Run {
    /// From this run on, each of these arrays stands for what the other did.
    pub swap: Option<(usize, usize)>,
    /// From this run on, a step has this scalar.
    pub salt: Option<(usize, u32)>,
    pub terms: Terms,
    pub followed_by: Vec<Operation>,
}

#[derive(Debug)]
pub enum Operation {
    Spawn(Arc<Work>, Terms),
    SpawnAll(Vec<Arc<Work>>, Terms),
    /// Tasks that all commute on one region, and one that then reads what they wrote, so that no others join them.
    Commute(Vec<(Arc<Work>, Terms)>, Box<Operation>),
    /// Drops an array, and puts the handle of a task in its place.
    Return(Array, Arc<Work>, Terms),
    Record(Recording),
    /// A task that lends its arguments to children.
    Parent {
        work: Arc<Work>,
        terms: Terms,
        children: Arc<Block>,
        looks_at_failures: bool,
    },
    Scope(Id, Block),
    /// The guard is held while the operations are submitted.
    Guard(Arc<Work>, Vec<Operation>),
    Lease {
        work: Arc<Work>,
        on_another_thread: bool,
    },
    Prefetch(Id, Use, On),
    /// Drops a buffer, and makes another in its place.
    Replace(usize, Array),
    Join(Id, Option<Duration>),
    WaitAll,
}
