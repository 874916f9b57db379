//! Rectangles of a buffer.

use std::fmt;
use std::ops::RangeBounds;

use super::argument::sealed::Argument;
use super::view::{View, within};
use crate::data::access::{Data, Mode};
use crate::data::view::BufferTile;
use crate::error::{Error, Result};
use crate::runtime::grant::ThreadGrant;

/// A rectangle of a buffer that is seen as a matrix. Tasks on tiles that do not overlap run in parallel.
///
/// ```
/// # let scheduler = cerium::start()?;
/// #[cerium::task]
/// fn fill(value: u8, mut tile: cerium::TileOut<u8>) {
///     tile.rows_mut().for_each(|row| row.fill(value));
/// }
///
/// let picture = scheduler.zeros(4 * 2)?;
/// for (tile, value) in picture.matrix(4)?.tiles(2, 2)?.zip(1..) {
///     scheduler.spawn(fill(value, tile))?;
/// }
/// assert_eq!(*picture.read()?, [1, 1, 2, 2, 1, 1, 2, 2]);
/// # Ok::<(), cerium::Error>(())
/// ```
pub struct TileView<'a, T> {
    /// From the matrix's first element to its last.
    matrix: View<'a, T>,
    stride: usize,
    /// The matrix's width and height.
    bounds: [u32; 2],
    origin: [u32; 2],
    size: [u32; 2],
}

impl<'a, T: Data> View<'a, T> {
    /// Sees it as rows of `width`.
    ///
    /// # Errors
    /// If it does not hold whole rows, or a side is over 2³² − 1.
    pub fn matrix(&self, width: usize) -> Result<TileView<'a, T>> {
        if !self.len().is_multiple_of(width) {
            return Err(Error::invalid(format!("{} elements are not whole rows of {width}", self.len())));
        }
        TileView::strided(*self, width, self.len().checked_div(width).unwrap_or(0), width)
    }
}

impl<'a, T: Data> TileView<'a, T> {
    /// Like [`whole`](Self::whole), for sides that may be too long.
    pub(super) fn strided(matrix: View<'a, T>, width: usize, height: usize, stride: usize) -> Result<Self> {
        match (width.try_into(), height.try_into()) {
            (Ok(columns), Ok(rows)) => Ok(Self::whole(matrix, [columns, rows], stride)),
            _ => Err(Error::invalid(format!("a matrix of {width} × {height} has a side over {}", u32::MAX))),
        }
    }

    /// `matrix` holds `size[1]` rows of `size[0]`, `stride` apart.
    pub(super) fn whole(matrix: View<'a, T>, size: [u32; 2], stride: usize) -> Self {
        Self { matrix, stride, bounds: size, origin: [0, 0], size }
    }

    /// The elements in a row.
    pub fn width(&self) -> usize {
        self.size[0] as usize
    }

    /// The number of rows.
    pub fn height(&self) -> usize {
        self.size[1] as usize
    }

    /// The column and row of its first element in the matrix.
    pub fn origin(&self) -> [usize; 2] {
        self.origin.map(|at| at as usize)
    }

    /// A rectangle within it.
    ///
    /// # Errors
    /// If a range is not within it.
    pub fn tile(&self, columns: impl RangeBounds<usize>, rows: impl RangeBounds<usize>) -> Result<Self> {
        let (columns, rows) =
            (within(columns, self.width(), "columns")?, within(rows, self.height(), "rows")?);
        Ok(self.part([columns.start, rows.start], [columns.len(), rows.len()]))
    }

    fn part(&self, corner: [usize; 2], size: [usize; 2]) -> Self {
        Self {
            origin: [0, 1].map(|axis| self.origin[axis] + corner[axis] as u32),
            size: size.map(|side| side as u32),
            ..*self
        }
    }

    /// Its parts of this size, row by row. Those at the edges may be smaller.
    ///
    /// # Errors
    /// If a side is 0.
    pub fn tiles(
        &self,
        width: usize,
        height: usize,
    ) -> Result<impl ExactSizeIterator<Item = Self> + Clone + use<'a, T>> {
        if width == 0 || height == 0 {
            return Err(Error::invalid(format!("tiles of {width} × {height} hold nothing")));
        }
        let (all, across) = (*self, self.width().div_ceil(width));
        Ok((0..across * all.height().div_ceil(height)).map(move |index| {
            let (x, y) = (index % across * width, index / across * height);
            all.part([x, y], [width.min(all.width() - x), height.min(all.height() - y)])
        }))
    }

    /// It with this many more columns and rows on each side, as far as the matrix goes.
    ///
    /// ```
    /// # let scheduler = cerium::start()?;
    /// let grid = scheduler.zeros::<f32>(8 * 8)?;
    /// let corner = grid.matrix(8)?.tile(0..4, 4..8)?.halo(1, 1);
    /// assert_eq!((corner.origin(), corner.width(), corner.height()), ([0, 3], 5, 5));
    /// # Ok::<(), cerium::Error>(())
    /// ```
    #[must_use]
    pub fn halo(&self, columns: usize, rows: usize) -> Self {
        let halo = [columns, rows].map(|reach| reach.try_into().unwrap_or(u32::MAX));
        let origin = [0, 1].map(|axis| self.origin[axis].saturating_sub(halo[axis]));
        let end = |axis: usize| {
            (self.origin[axis] + self.size[axis]).saturating_add(halo[axis]).min(self.bounds[axis])
        };
        Self { origin, size: [0, 1].map(|axis| end(axis) - origin[axis]), ..*self }
    }

    /// Waits for the tasks that write it, and copies it, row by row.
    ///
    /// # Errors
    /// As [`View::read`].
    pub fn to_vec(&self) -> Result<Vec<T>> {
        let access = self.into_tile().access(size_of::<T>(), Mode::Read);
        let (grant, region) = (ThreadGrant::wait_for(self.matrix.runtime, access)?, access.region);
        let mut values = vec![T::zeroed(); self.width() * self.height()];
        if !region.is_empty() {
            let rows = bytemuck::cast_slice_mut::<T, u8>(&mut values).chunks_exact_mut(region.width);
            rows.zip(grant.get().rows()).for_each(|(copy, row)| copy.copy_from_slice(row));
        }
        Ok(values)
    }
}

impl<'a, 'view: 'a, T: Data> Argument<'a> for TileView<'view, T> {
    type Element = T;
    const IS_TILE: bool = true;

    #[inline]
    fn into_tile(self) -> BufferTile<'a, T> {
        self.matrix.slice.tile(self.stride, self.origin, self.size)
    }
}

impl<T> Clone for TileView<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for TileView<'_, T> {}

impl<T> fmt::Debug for TileView<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (element, [width, height]) = (std::any::type_name::<T>(), self.size);
        write!(f, "TileView<{element}>({width} × {height} at {:?})", self.origin)
    }
}
