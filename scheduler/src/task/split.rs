//! How a task's range is cut into chunks, and its arguments with it.

use std::ops::Range;

use smallvec::SmallVec;

use super::parameter::{Parameter, ParameterKind};
use super::shapes::{Shape, Shapes};
use super::unwrapped::UnwrappedBricks;
use crate::error::Result;

/// Bytes of split data that are worth a chunk, unless the task says otherwise: about a microsecond of memory
/// traffic, against some 100 ns for taking a chunk.
const GRAIN_BYTES: usize = 16 << 10;
/// With a reduction, the chunks must not depend on the number of workers. This many keep 16 cores evenly busy.
pub(crate) const CHUNKS_WITH_REDUCTION: usize = 64;

/// How an argument is divided among the indices of a task's range.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Split(Form);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Form {
    Tiles(usize, usize),
    Rows,
    Columns(usize),
    Planes(usize),
}

impl Split {
    /// An index for each element: the range is a slice's length, or the sides of a tile or a brick.
    pub fn elements() -> Self {
        Self(Form::Tiles(1, 1))
    }

    /// An index for each `len` elements of a slice, or columns of a tile. The last may have fewer.
    pub fn chunks(len: usize) -> Self {
        Self(Form::Columns(len))
    }

    /// An index for each row of a tile.
    pub fn rows() -> Self {
        Self(Form::Rows)
    }

    /// An index for each column of a tile.
    pub fn columns() -> Self {
        Self(Form::Columns(1))
    }

    /// A range of two dimensions, with an index for each part of this size. Those at the edges may be smaller.
    pub fn tiles(width: usize, height: usize) -> Self {
        Self(Form::Tiles(width, height))
    }

    /// A range of three dimensions, over a tile that is a stack of planes of `height` rows each.
    /// A chunk never spans two planes.
    pub fn planes(height: usize) -> Self {
        Self(Form::Planes(height))
    }

    fn range(self, shape: Shape) -> Result<[usize; 3], &'static str> {
        let (width, height) = (shape.width(), shape.height());
        match self.0 {
            Form::Tiles(0, _) | Form::Tiles(_, 0) | Form::Columns(0) | Form::Planes(0) => {
                if shape.is_empty() { Ok([0, 1, 1]) } else { Err("is split into parts of size 0") }
            }
            Form::Tiles(across, down) => Ok([width.div_ceil(across), height.div_ceil(down), shape.depth()]),
            Form::Rows => Ok([height, 1, 1]),
            Form::Columns(across) => Ok([width.div_ceil(across), 1, 1]),
            Form::Planes(rows) if height.is_multiple_of(rows) => Ok([width, rows, height / rows]),
            Form::Planes(_) => Err("does not hold whole planes"),
        }
    }

    /// The columns and rows that belong to `chunk`. Disjoint chunks of the split's own range get disjoint parts.
    #[inline]
    pub(crate) fn part(self, width: usize, height: usize, chunk: &Chunk) -> [Range<usize>; 2] {
        let scaled = |indices: Range<usize>, unit: usize, end: usize| {
            indices.start.saturating_mul(unit).min(end)..indices.end.saturating_mul(unit).min(end)
        };
        match self.0 {
            Form::Tiles(across, down) => [scaled(chunk.x(), across, width), scaled(chunk.y(), down, height)],
            Form::Rows => [0..width, chunk.x()],
            Form::Columns(across) => [scaled(chunk.x(), across, width), 0..height],
            Form::Planes(rows) => {
                [chunk.x(), chunk.start[2] * rows + chunk.start[1]..(chunk.end[2] - 1) * rows + chunk.end[1]]
            }
        }
    }
}

/// The indices that one call of a split task's body covers.
///
/// ```
/// # let scheduler = cerium::start()?;
/// #[cerium::task(over(squares))]
/// fn tabulate(mut squares: cerium::Out<usize>, chunk: cerium::Chunk) {
///     for (index, square) in chunk.x().zip(squares.iter_mut()) {
///         *square = index * index;
///     }
/// }
///
/// let squares = scheduler.zeros(50_000)?;
/// scheduler.spawn(tabulate(&squares))?;
/// assert_eq!(squares.read()?[40_000], 1_600_000_000);
/// # Ok::<(), cerium::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Chunk {
    start: [usize; 3],
    end: [usize; 3],
    range: [usize; 3],
}

impl Chunk {
    pub(crate) fn whole(range: [usize; 3]) -> Self {
        Self { start: [0; 3], end: range, range }
    }

    pub(crate) fn narrowed(mut self, axis: usize, indices: Range<usize>) -> Self {
        (self.start[axis], self.end[axis]) = (indices.start, indices.end);
        self
    }

    pub(crate) fn sides(&self) -> [usize; 3] {
        [0, 1, 2].map(|axis| self.end[axis] - self.start[axis])
    }

    /// Its indices in the first dimension.
    pub fn x(&self) -> Range<usize> {
        self.start[0]..self.end[0]
    }

    /// Its indices in the second.
    pub fn y(&self) -> Range<usize> {
        self.start[1]..self.end[1]
    }

    /// Its indices in the third.
    pub fn z(&self) -> Range<usize> {
        self.start[2]..self.end[2]
    }

    /// The task's whole range.
    pub fn range(&self) -> [usize; 3] {
        self.range
    }
}

/// A call's range, and the split of each argument that has one. They are known to agree.
pub(crate) struct Division {
    pub range: [usize; 3],
    splits: SmallVec<[(usize, Split); 4]>,
    pub unwrapped: UnwrappedBricks,
}

/// A range, or a part of it, cut into chunks.
pub(crate) struct Grid {
    whole: Chunk,
    step: [usize; 3],
    counts: [usize; 3],
}

impl Shapes<'_> {
    /// Runs the task's splits and range, which are user code.
    pub(crate) fn division(&self) -> Result<Division, String> {
        let name = |index: usize| self.parameters()[index].name();
        let mut agreed = self.task.0.range.as_ref().map(|range| (range(self), None));
        let mut splits = SmallVec::new();
        for (index, split) in &self.task.0.splits {
            let split = split(self);
            if matches!(self.parameters()[*index].kind, ParameterKind::Brick(_)) && split != Split::elements()
            {
                return Err(format!("`{}` is a brick, which can be split only into its cells", name(*index)));
            }
            let range = split.range(self.shape(*index)).map_err(|why| format!("`{}` {why}", name(*index)))?;
            let (first, source) = *agreed.get_or_insert((range, Some(*index)));
            if first != range {
                let source = source.map_or("the task".into(), |first| format!("`{}`", name(first)));
                return Err(format!(
                    "`{}` splits into the range {range:?}, but {source} has {first:?}",
                    name(*index)
                ));
            }
            splits.push((*index, split));
        }
        let range = agreed.map_or([1; 3], |(range, _)| range);
        match range.iter().try_fold(1usize, |product, side| product.checked_mul(*side)) {
            Some(_) => Ok(Division { range, splits, unwrapped: UnwrappedBricks::default() }),
            None => Err(format!("the range {range:?} has too many indices")),
        }
    }
}

impl Division {
    pub fn is_empty(&self) -> bool {
        self.range.contains(&0)
    }

    #[inline]
    pub fn split_of(&self, index: usize) -> Option<Split> {
        self.splits.iter().find(|split| split.0 == index).map(|split| split.1)
    }

    /// The last axis that has several indices, along which the call is divided among places.
    pub fn slowest_axis(&self) -> usize {
        (0..3).rfind(|&axis| self.range[axis] > 1).unwrap_or(0)
    }

    pub fn whole(&self) -> Chunk {
        Chunk::whole(self.range)
    }

    /// The division of one member of a fused task, given the indices of the parameters that stand for its own.
    pub fn of_member(&self, arguments: &[usize]) -> Self {
        let splits =
            arguments.iter().enumerate().filter_map(|(own, &index)| Some((own, self.split_of(index)?)));
        Self { range: self.range, splits: splits.collect(), unwrapped: UnwrappedBricks::default() }
    }

    /// The bytes in the arguments that are split, in units of `unit`, each rounded down.
    pub fn split_bytes(&self, shapes: &Shapes<'_>, unit: usize) -> usize {
        let bytes = |index: usize| shapes.shape(index).len() * shapes.parameters()[index].element.size;
        self.splits.iter().map(|split| bytes(split.0) / unit).sum()
    }

    /// Cuts indices, of which there are some, into about `most` chunks. The task's grain is user code.
    pub fn grid(&self, shapes: &Shapes<'_>, whole: Chunk, most: usize) -> Grid {
        let indices = whole.sides().iter().product::<usize>();
        let grain = shapes.task.0.grain.as_ref().map(|grain| grain(shapes).clamp(1, indices));
        let worthwhile = match grain {
            Some(grain) => indices.div_ceil(grain),
            None if self.splits.is_empty() => indices,
            None => self.split_bytes(shapes, GRAIN_BYTES),
        };
        // Each chunk gets its own copy of a reduction.
        let is_unshareable = |it: &Parameter| it.is_exclusive() && it.kind != ParameterKind::Reduce;
        let indivisible = self.splits.is_empty() && shapes.parameters().iter().any(is_unshareable);
        self.cut(whole, if indivisible { 1 } else { worthwhile.clamp(1, most) }, grain)
    }

    /// Cuts indices into about `wanted` chunks. Along one axis, each holds a multiple of `grain`.
    pub fn cut(&self, whole: Chunk, mut wanted: usize, grain: Option<usize>) -> Grid {
        let (sides, indices) = (whole.sides(), whole.sides().iter().product::<usize>());
        let by_plane = self.splits.iter().any(|split| matches!(split.1.0, Form::Planes(_)));
        let (mut step, mut counts) = (sides, [1; 3]);
        for axis in [2, 1, 0] {
            step[axis] = if axis == 2 && by_plane { 1 } else { sides[axis].div_ceil(wanted) };
            if let (Some(grain), true) = (grain, sides[axis] == indices && !by_plane) {
                step[axis] = step[axis].checked_next_multiple_of(grain).unwrap_or(indices);
            }
            counts[axis] = sides[axis].div_ceil(step[axis]);
            wanted = wanted.div_ceil(counts[axis]);
        }
        Grid { whole, step, counts }
    }
}

impl Grid {
    pub fn count(&self) -> usize {
        self.counts.iter().product()
    }

    pub fn chunk(&self, number: usize) -> Chunk {
        let [across, down, _] = self.counts;
        let place = [number % across, number / across % down, number / (across * down)];
        let start = [0, 1, 2].map(|axis| self.whole.start[axis] + place[axis] * self.step[axis]);
        let end = [0, 1, 2].map(|axis| start[axis].saturating_add(self.step[axis]).min(self.whole.end[axis]));
        Chunk { start, end, range: self.whole.range }
    }
}
