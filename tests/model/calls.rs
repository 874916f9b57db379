//! Turns work into tasks and calls.

use std::sync::{Arc, LazyLock};

use cerium::device::Table;
use cerium::{Args, BoxError, Buffer, BufferArgument, Call, Mode, Parameter, Scope, Split, Sum, Task};
use cerium::{TaskBuilder, Tile, TileMut, TileView, View};

use crate::journal::Journal;
use crate::program::{Cut, Ending, Part, Use, Work};
use crate::simulated::Kernel;
use crate::work::Compose;

const TABLE_VALUES: [u32; 3] = [2, 3, 5];
static TABLE: LazyLock<Table> = LazyLock::new(|| Table::new(TABLE_VALUES.into()));
const TEMPORARY_BYTES: usize = 8;
pub const EXTRA_BYTES: usize = TEMPORARY_BYTES + size_of_val(&TABLE_VALUES);

/// What stands for an array in the real run.
#[derive(Clone)]
pub enum Source<'a> {
    Buffer(Buffer<u32>),
    View(View<'a, u32>),
    Tile(TileView<'a, u32>),
}

pub enum Piece<'a> {
    View(View<'a, u32>),
    Tile(TileView<'a, u32>),
}

impl Source<'_> {
    pub fn buffer(&self) -> &Buffer<u32> {
        let Self::Buffer(buffer) = self else { panic!("a borrowed array is no buffer") };
        buffer
    }

    fn view(&self, range: std::ops::Range<usize>) -> View<'_, u32> {
        let whole = if let Self::View(view) = self { *view } else { self.buffer().view() };
        whole.slice(range).expect("the range is within the array")
    }

    pub fn range(&self, part: &Part) -> View<'_, u32> {
        self.view(part.sides()[0].clone())
    }

    pub fn piece(&self, part: &Part) -> Piece<'_> {
        let Part::Tile { skip, bounds: [width, height], sides, halo } = part.clone() else {
            return Piece::View(self.range(part));
        };
        let matrix = match self {
            Self::Tile(matrix) => *matrix,
            _ => self.view(skip..skip + width * height).matrix(width).expect("these are whole rows"),
        };
        let [columns, rows] = sides;
        Piece::Tile(matrix.tile(columns, rows).expect("the tile is within the matrix").halo(halo[0], halo[1]))
    }
}

/// Memory that a body or a scope has.
pub enum Lent<'a> {
    Slice(&'a [u32]),
    SliceMut(&'a mut [u32]),
    Tile(Tile<'a, u32>),
    TileMut(TileMut<'a, u32>),
}

impl<'a> Lent<'a> {
    pub fn all(work: &Work, args: &'a Args<'_>) -> Vec<Self> {
        let lend = |(index, used): (usize, &Use)| match (&used.part, used.mode) {
            (Part::Range(_), Mode::Read) => Self::Slice(args.slice(index)),
            (Part::Range(_), _) => Self::SliceMut(args.slice_mut(index)),
            (_, Mode::Read) => Self::Tile(args.tile(index)),
            _ => Self::TileMut(args.tile_mut(index)),
        };
        work.uses.iter().enumerate().map(lend).collect()
    }

    pub fn borrow<'s>(&'s mut self, scope: &'s Scope<'s, '_>) -> Source<'s> {
        match self {
            Self::Slice(values) => Source::View(scope.borrow(values)),
            Self::SliceMut(values) => Source::View(scope.borrow_mut(values)),
            Self::Tile(tile) => Source::Tile(scope.borrow_tile(*tile)),
            Self::TileMut(tile) => Source::Tile(scope.borrow_tile_mut(tile)),
        }
    }

    fn get(&self) -> Vec<u32> {
        match self {
            Self::Slice(values) => values.to_vec(),
            Self::SliceMut(values) => values.to_vec(),
            Self::Tile(tile) => tile.rows().flatten().copied().collect(),
            Self::TileMut(tile) => tile.rows().flatten().copied().collect(),
        }
    }

    fn set(&mut self, values: &[u32]) {
        match self {
            Self::SliceMut(slice) => slice.copy_from_slice(values),
            Self::TileMut(tile) => tile.rows_mut().flatten().zip(values).for_each(|(old, new)| *old = *new),
            Self::Slice(_) | Self::Tile(_) => {}
        }
    }

    /// Where the values of a chunk's first argument lie in the whole of it.
    fn positions(&self, cut: Option<Cut>, args: &Args<'_>) -> Vec<usize> {
        let first = if let Some(Cut::Chunks(len)) = cut { args.chunk().x().start * len } else { 0 };
        let tile = match self {
            Self::Tile(tile) => *tile,
            Self::TileMut(tile) => tile.as_tile(),
            _ => return Vec::from_iter(first..first + self.get().len()),
        };
        let whole = args.shape(0);
        let [left, top] = [0, 1].map(|axis| tile.origin()[axis] - whole.origin()[axis]);
        let row = |y: usize| (left..left + tile.width()).map(move |x| y * whole.width() + x);
        (top..top + tile.height()).flat_map(row).collect()
    }
}

fn give<'a>(call: Call<'a>, data: impl BufferArgument<'a>, mode: Mode) -> Call<'a> {
    match mode {
        Mode::Read => call.reads(data),
        Mode::Write => call.writes(data),
        _ => call.overwrites(data),
    }
}

impl Work {
    pub fn end(&self) -> Result<(), BoxError> {
        match self.ending {
            Ending::Success => Ok(()),
            Ending::Error => Err("it was told to fail".into()),
            // Without the hook, which would print it.
            Ending::Panic => std::panic::resume_unwind(Box::new("it was told to panic")),
        }
    }

    /// Its parameters are its uses, its reduction, its scratch and the scalar `salt`.
    pub fn declare(&self) -> TaskBuilder {
        let uses = self.uses.iter().map(|used| match used.part {
            Part::Range(_) => Parameter::slice::<u32>("range", used.mode),
            Part::Tile { .. } => Parameter::tile::<u32>("tile", used.mode),
        });
        let reduction = self.reduction.iter().map(|reduction| match reduction.is_ordered {
            true => Parameter::reduce::<u32, Compose>("total"),
            false => Parameter::reduce::<u32, Sum>("total"),
        });
        let others = [Parameter::scratch::<u32>("scratch"), Parameter::scalar::<u32>("salt")];
        uses.chain(reduction)
            .chain(others)
            .fold(Task::builder(format!("work {}", self.id)), TaskBuilder::parameter)
    }

    pub fn call_of<'a>(&self, task: TaskBuilder, sources: &'a [Source<'_>]) -> Call<'a> {
        let mut call = task.build().expect("the task is well formed").call();
        for used in &self.uses {
            call = match sources[used.array].piece(&used.part) {
                Piece::View(view) => give(call, view, used.mode),
                Piece::Tile(tile) => give(call, tile, used.mode),
            };
        }
        if let Some(reduction) = &self.reduction {
            call = call.reduces(sources[reduction.target.array].range(&reduction.target.part));
        }
        call.scratch(self.scratch).scalar(0u32).on(self.place).priority(self.priority)
    }

    pub fn call<'a>(self: &Arc<Self>, sources: &'a [Source<'_>], journal: &Journal) -> Call<'a> {
        let mut task = self.declare();
        if let Some(cut) = self.cut {
            task = task.grain(|_| 1).split(0, move |_| match cut {
                Cut::Chunks(len) => Split::chunks(len),
                Cut::Rows => Split::rows(),
                Cut::Tiles(width, height) => Split::tiles(width, height),
            });
        }
        if self.has_body {
            let (work, journal) = (self.clone(), journal.clone());
            task = task.cpu(move |args| work.run_on_cpu(args, &journal));
        }
        if self.has_kernel {
            task = task.implementation(self.kernel(journal));
        }
        self.call_of(task, sources)
    }

    fn run_on_cpu(&self, args: &Args<'_>, journal: &Journal) -> Result<(), BoxError> {
        let mut lent = Lent::all(self, args);
        let positions = lent.first().map(|first| first.positions(self.cut, args)).unwrap_or_default();
        if self.reduction.is_some() {
            lent.push(Lent::SliceMut(args.slice_mut(lent.len())));
        }
        let mut data = Vec::from_iter(lent.iter().map(Lent::get));
        let digest = self.digest(args.scalar(lent.len() + 1), &data);
        args.scratch::<u32>(lent.len()).fill(digest);
        self.apply(digest, &mut data, &positions);
        lent.iter_mut().zip(&data).for_each(|(lent, values)| lent.set(values));
        if args.chunk().x().start > 0 || args.chunk().y().start > 0 {
            return Ok(());
        }
        journal.sight(self.id, digest, false);
        self.end()
    }

    fn kernel(self: &Arc<Self>, journal: &Journal) -> Kernel {
        let (work, journal) = (self.clone(), journal.clone());
        let mut kernel = Kernel::new(move |scalars, data| {
            // A wrong table spoils the results.
            let is_table_wrong = work.has_extras && data[data.len() - 1] != TABLE_VALUES;
            let digest = work.apply_whole(scalars[0] ^ u32::from(is_table_wrong), data);
            let arguments = work.uses.len() + usize::from(work.reduction.is_some());
            data[arguments..].iter_mut().for_each(|working| working.fill(digest));
            journal.sight(work.id, digest, true);
            if work.ending == Ending::Success { Ok(()) } else { Err("it was told to fail".into()) }
        });
        kernel.flaw = self.flaw;
        if self.has_extras {
            (kernel.temporaries, kernel.tables) = (vec![TEMPORARY_BYTES], vec![TABLE.clone()]);
        }
        kernel
    }
}
