//! Lends a running task its arguments.

use std::any::Any;
use std::cell::Cell;
use std::ops::{Deref, DerefMut};

use super::parameter::{Parameter, ParameterKind};
use super::scratch::{Scratch, ScratchCache};
use super::shapes::Shapes;
use super::split::{Chunk, Division};
use super::tile::{Rows, Tile, TileMut};
use crate::data::access::{Data, Mode};
use crate::data::dma::{Dma, HostArea};
use crate::data::host_dma::HostDma;
use crate::data::view::BufferSlice;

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
pub(crate) struct ChunkArgs<'a> {
    pub division: &'a Division,
    pub chunk: Chunk,
    /// The chunk's own copy of each reduction, by index, unless it is the only chunk.
    pub copies: &'a [(usize, *mut u8)],
}

/// What a body may use of the worker that runs it.
pub(crate) struct WorkerLocals<'a> {
    /// The handle through which the body spawns children, whose type belongs to a higher layer.
    pub scheduler: &'a dyn Any,
    pub scratch: &'a ScratchCache,
}

/// The arguments of a body that was given to [`TaskBuilder::cpu`](crate::TaskBuilder::cpu).
///
/// In a split task, slices and tiles are this chunk's part; the [`Shapes`] that it derefs to stay whole.
/// Asking for an argument as something that it is not, or twice for a mutable one, panics.
pub struct Args<'a> {
    shapes: Shapes<'a>,
    pub(crate) worker: &'a WorkerLocals<'a>,
    share: Option<&'a ChunkArgs<'a>>,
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
        worker: &'a WorkerLocals<'a>,
        share: Option<&'a ChunkArgs<'a>>,
    ) -> Self {
        Self { shapes, worker, share, lent: Cell::new(0) }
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
        self.parameter::<T>(index, "shared tile", |kind| kind == ParameterKind::Tile(Mode::Read));
        // SAFETY: as in `slice`.
        unsafe { Tile::new(self.rows(index)) }
    }

    /// A tile that is written.
    #[inline]
    pub fn tile_mut<T: Data>(&self, index: usize) -> TileMut<'_, T> {
        let accepts = |kind| matches!(kind, ParameterKind::Tile(Mode::Write | Mode::Overwrite));
        let parameter = self.parameter::<T>(index, "mutable tile", accepts);
        self.lend(parameter);
        // SAFETY: as in `slice_mut`.
        unsafe { TileMut::new(self.rows(index)) }
    }

    /// Working memory of the length that the caller gave.
    pub fn scratch<T: Data>(&self, index: usize) -> Scratch<'_, T> {
        self.parameter::<T>(index, "scratch", |kind| kind == ParameterKind::Scratch);
        Scratch::take(self.worker.scratch, self.packed.scratch_len(index))
    }

    /// The indices that this call covers.
    pub fn chunk(&self) -> Chunk {
        self.share.map_or(Chunk::whole([1; 3]), |share| share.chunk)
    }

    #[inline]
    fn lend(&self, parameter: &Parameter) {
        let before = self.lent.replace(self.lent.get() | parameter.loan);
        assert!(before & parameter.loan == 0, "`{parameter}` is mutable, and was asked for twice");
    }

    #[inline]
    fn elements<T>(&self, index: usize, parameter: &Parameter) -> *mut [T] {
        let (start, len) = match (self.share, parameter.kind) {
            (None, ParameterKind::Slice(_)) => {
                // SAFETY: a slice is packed as one.
                let row: BufferSlice<'_> = unsafe { self.packed.read(parameter.offset) };
                (address(row), row.len())
            }
            // A private copy has no gaps between its rows.
            _ => {
                let rows = self.rows::<T>(index);
                (rows.start, rows.width * rows.height)
            }
        };
        std::ptr::slice_from_raw_parts_mut(start, len)
    }

    #[inline]
    fn rows<T>(&self, index: usize) -> Rows<T> {
        let tile = self.packed.tile(index).expect("the parameter was seen to take a buffer");
        let (row, stride) = (tile.first_row(), tile.stride() / size_of::<T>().max(1));
        let rows = Rows {
            start: address(row),
            width: row.len(),
            height: tile.height(),
            stride,
            origin: tile.origin(),
        };
        self.share.map_or(rows, |share| share.cut(index, rows))
    }
}

/// The CPU's side of the DMA interface, which hands over a reference.
#[inline]
fn address<T>(row: BufferSlice<'_>) -> *mut T {
    let (start, width) = (row.storage().host().wrapping_add(row.start()), row.len() * size_of::<T>());
    match HostDma.lend(HostArea { start, width, rows: 1, stride: width, pinned: false }) {
        Some(area) if width > 0 => HostDma::address(area).cast(),
        _ => std::ptr::dangling_mut(),
    }
}

impl ChunkArgs<'_> {
    fn cut<T>(&self, index: usize, rows: Rows<T>) -> Rows<T> {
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
