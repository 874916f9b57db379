//! The types of `faer`.

use faer::{Mat, MatMut, MatRef};

use super::{Adopted, HostArray, sealed};
use crate::api::tile_view::TileView;
use crate::data::access::Data;
use crate::error::Result;
use crate::task::tile::{Tile, TileMut};

impl<T: Data> HostArray for Mat<T> {}

impl<T: Data> sealed::Elements for Mat<T> {
    type Element = T;

    fn memory(&mut self) -> &mut [T] {
        let (rows, columns, stride) = (self.nrows(), self.ncols(), self.col_stride().unsigned_abs());
        if rows == 0 || columns == 0 {
            return &mut [];
        }
        let start = self.as_ptr_mut();
        for column in 0..columns - 1 {
            // SAFETY: the padding lies between two columns of the matrix's one allocation, and zeros are a `T`.
            unsafe { start.add(column * stride + rows).write_bytes(0, stride - rows) };
        }
        // SAFETY: the columns and the padding are now all initialised, and `self` is borrowed.
        unsafe { std::slice::from_raw_parts_mut(start, (columns - 1) * stride + rows) }
    }
}

impl<T: Data> Adopted<Mat<T>> {
    /// Its transpose, as a tile: `faer` stores columns, and a tile is made of rows.
    ///
    /// # Errors
    /// If a side is over 2³² − 1.
    pub fn transposed(&self) -> Result<TileView<'_, T>> {
        let stride = if self.buffer.is_empty() { 0 } else { self.array.col_stride().unsigned_abs() };
        TileView::strided(self.buffer.view(), self.array.nrows(), self.array.ncols(), stride)
    }
}

/// A tile's first element and its strides. `faer` does arithmetic on those of an empty one too, which point nowhere.
fn layout_of<T>(tile: Tile<'_, T>) -> (*mut T, isize, isize) {
    if tile.width() == 0 || tile.height() == 0 {
        (std::ptr::dangling_mut(), 0, 0)
    } else {
        (tile.as_ptr().cast_mut(), tile.stride() as isize, 1)
    }
}

impl<'a, T> From<Tile<'a, T>> for MatRef<'a, T> {
    fn from(tile: Tile<'a, T>) -> Self {
        let (start, down, across) = layout_of(tile);
        // SAFETY: these are the tile's elements, which nothing writes during `'a`.
        unsafe { Self::from_raw_parts(start, tile.height(), tile.width(), down, across) }
    }
}

impl<'a, T> From<TileMut<'a, T>> for MatMut<'a, T> {
    fn from(tile: TileMut<'a, T>) -> Self {
        let (start, down, across) = layout_of(tile.as_tile());
        // SAFETY: these are the tile's elements, which nothing else uses during `'a`.
        unsafe { Self::from_raw_parts_mut(start, tile.height(), tile.width(), down, across) }
    }
}
