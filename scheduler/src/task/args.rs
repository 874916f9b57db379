//! Lends a running task its arguments.

use std::cell::Cell;
use std::ops::{Deref, DerefMut};

use super::packed::{Rectangle, Span};
use super::split::Division;
use super::tile::Rows;
use crate::device::{Dma, HostArea, HostDma};
use crate::{Chunk, Data, Mode, Parameter, ParameterKind, Scheduler, Scratch, Shapes, Tile, TileMut};

/// A slice that a task writes without reading. It starts with unspecified values.
#[derive(Debug)]
pub struct Out<'a, T>(&'a mut [T]);

impl<'a, T> From<&'a mut [T]> for Out<'a, T> {
    #[inline]
    fn from(values: &'a mut [T]) -> Self {
        Self(values)
    }
}

impl<T> Deref for Out<'_, T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        self.0
    }
}

impl<T> DerefMut for Out<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        self.0
    }
}

/// What one chunk of a split task gets.
pub(crate) struct Share<'a> {
    pub division: &'a Division,
    pub chunk: Chunk,
    /// Its own copy of each reduction, by index, unless it is the only chunk.
    pub copies: &'a [(usize, *mut u8)],
}

/// The arguments of a body that was given to [`TaskBuilder::cpu`](crate::TaskBuilder::cpu).
///
/// In a split task, slices and tiles are this chunk's part; the [`Shapes`] that it derefs to stay whole.
/// Asking for an argument as something that it is not, or twice for a mutable one, panics.
pub struct Args<'a> {
    shapes: Shapes<'a>,
    scheduler: &'a Scheduler,
    share: Option<&'a Share<'a>>,
    lent: Cell<u64>,
}

impl<'a> Deref for Args<'a> {
    type Target = Shapes<'a>;

    #[inline]
    fn deref(&self) -> &Shapes<'a> {
        &self.shapes
    }
}

impl<'a> Args<'a> {
    /// # Safety
    /// The task's turn has come and its buffers are on the host. Any other `Args` of this run has a disjoint share.
    #[inline]
    pub(crate) unsafe fn new(
        shapes: Shapes<'a>,
        scheduler: &'a Scheduler,
        share: Option<&'a Share<'a>>,
    ) -> Self {
        Self { shapes, scheduler, share, lent: Cell::new(0) }
    }

    /// A slice that is only read.
    #[inline]
    pub fn slice<T: Data>(&self, index: usize) -> &[T] {
        let parameter =
            self.parameter::<T>(index, "shared slice", |kind| kind == ParameterKind::Slice(Mode::Read));
        // SAFETY: in bounds and initialised; no writer runs, and this task's own writes do not overlap it.
        unsafe { &*self.elements(index, parameter) }
    }

    /// A slice that is written, or the private copy of a reduction.
    #[inline]
    #[expect(clippy::mut_from_ref, reason = "each is lent once")]
    pub fn slice_mut<T: Data>(&self, index: usize) -> &mut [T] {
        let accepts = |kind| {
            matches!(kind, ParameterKind::Slice(Mode::Write | Mode::Overwrite) | ParameterKind::Reduce)
        };
        let parameter = self.parameter::<T>(index, "mutable slice", accepts);
        self.lend(parameter);
        // SAFETY: in bounds and initialised; no other task, chunk, argument or loan covers it.
        unsafe { &mut *self.elements(index, parameter) }
    }

    /// A tile that is only read.
    #[inline]
    pub fn tile<T: Data>(&self, index: usize) -> Tile<'_, T> {
        let parameter =
            self.parameter::<T>(index, "shared tile", |kind| kind == ParameterKind::Tile(Mode::Read));
        // SAFETY: as in `slice`.
        unsafe { Tile::new(self.rows(index, parameter)) }
    }

    /// A tile that is written.
    #[inline]
    pub fn tile_mut<T: Data>(&self, index: usize) -> TileMut<'_, T> {
        let accepts = |kind| matches!(kind, ParameterKind::Tile(Mode::Write | Mode::Overwrite));
        let parameter = self.parameter::<T>(index, "mutable tile", accepts);
        self.lend(parameter);
        // SAFETY: as in `slice_mut`.
        unsafe { TileMut::new(self.rows(index, parameter)) }
    }

    /// Working memory of the length that the caller gave.
    pub fn scratch<T: Data>(&self, index: usize) -> Scratch<'_, T> {
        self.parameter::<T>(index, "scratch", |kind| kind == ParameterKind::Scratch);
        Scratch::take(self.packed.scratch_len(index))
    }

    /// The indices that this call covers.
    pub fn chunk(&self) -> Chunk {
        self.share.map_or(Chunk::whole([1; 3]), |share| share.chunk)
    }

    /// The scheduler that runs the task. What the body spawns are the task's children.
    pub fn scheduler(&self) -> &Scheduler {
        self.scheduler
    }

    #[inline]
    fn lend(&self, parameter: &Parameter) {
        let before = self.lent.replace(self.lent.get() | parameter.loan);
        assert!(before & parameter.loan == 0, "`{parameter}` is mutable, and was asked for twice");
    }

    #[inline]
    fn elements<T>(&self, index: usize, parameter: &Parameter) -> *mut [T] {
        // SAFETY: the caller has seen that the parameter is packed as a span.
        let span: Span = unsafe { self.packed.read(parameter.offset) };
        let (start, len) = match self.share {
            None => (address(span), span.len),
            Some(share) => {
                let rows = share.cut::<T>(index, Rectangle::of_row(span, size_of::<T>()));
                (rows.start, rows.width * rows.height)
            }
        };
        std::ptr::slice_from_raw_parts_mut(start, len)
    }

    #[inline]
    fn rows<T>(&self, index: usize, parameter: &Parameter) -> Rows<T> {
        // SAFETY: the caller has seen that the parameter is a tile.
        let tile: Rectangle = unsafe { self.packed.read(parameter.offset) };
        self.share.map_or_else(|| whole(tile), |share| share.cut(index, tile))
    }
}

/// The CPU's side of the DMA interface, which hands over a reference.
#[inline]
fn address<T>(span: Span) -> *mut T {
    let (start, width) = (span.storage.host().wrapping_add(span.start), span.len * size_of::<T>());
    match HostDma.lend(HostArea { start, width, rows: 1, stride: width, pinned: false }) {
        Some(area) if width > 0 => HostDma::address(area).cast(),
        _ => std::ptr::dangling_mut(),
    }
}

#[inline]
fn whole<T>(tile: Rectangle) -> Rows<T> {
    let (width, height, origin) = (tile.row.len, tile.height, tile.origin.map(|at| at as usize));
    Rows { start: address(tile.row), width, height, stride: tile.stride / size_of::<T>().max(1), origin }
}

impl Share<'_> {
    fn cut<T>(&self, index: usize, tile: Rectangle) -> Rows<T> {
        let rows = whole::<T>(tile);
        if let Some(split) = self.division.split_of(index) {
            let [columns, lines] = split.part(rows.width, rows.height, &self.chunk);
            return rows.part(columns, lines);
        }
        match self.copies.iter().find(|copy| copy.0 == index) {
            Some(copy) => Rows { start: copy.1.cast(), ..rows },
            None => rows,
        }
    }
}

impl std::fmt::Debug for Args<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Args").field("task", &self.shapes.task.name()).finish_non_exhaustive()
    }
}
