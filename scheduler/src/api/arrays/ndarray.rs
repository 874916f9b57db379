//! The types of `ndarray`.

use ndarray::{Array, Array2, ArrayView2, ArrayViewMut2, Dimension, Ix2, ShapeBuilder, StrideShape};

use super::{Adopted, HostArray, sealed};
use crate::api::tile_view::TileView;
use crate::data::access::Data;
use crate::error::Result;
use crate::task::tile::{Tile, TileMut};

impl<T: Data, D: Dimension + 'static> HostArray for Array<T, D> {}

impl<T: Data, D: Dimension + 'static> sealed::Elements for Array<T, D> {
    type Element = T;

    fn memory(&mut self) -> &mut [T] {
        if !self.is_standard_layout() {
            *self = self.as_standard_layout().into_owned();
        }
        self.as_slice_mut().expect("it is in standard layout")
    }
}

impl<T: Data> Adopted<Array2<T>> {
    /// All of it, as a tile.
    ///
    /// # Errors
    /// If a side is over 2³² − 1.
    pub fn matrix(&self) -> Result<TileView<'_, T>> {
        let (height, width) = self.array.dim();
        TileView::strided(self.buffer.view(), width, height, width)
    }
}

/// A tile's shape, unless it is empty. `ndarray` takes no strides of ours then.
fn shape_of<T>(tile: Tile<'_, T>) -> Option<StrideShape<Ix2>> {
    let (height, width) = (tile.height(), tile.width());
    (height > 0 && width > 0).then(|| (height, width).strides((tile.stride(), 1)))
}

impl<'a, T> From<Tile<'a, T>> for ArrayView2<'a, T> {
    fn from(tile: Tile<'a, T>) -> Self {
        match shape_of(tile) {
            // SAFETY: these are the tile's elements, which nothing writes during `'a`.
            Some(shape) => unsafe { Self::from_shape_ptr(shape, tile.as_ptr()) },
            None => Self::from_shape((tile.height(), tile.width()), &[]).expect("it has no elements"),
        }
    }
}

impl<'a, T> From<TileMut<'a, T>> for ArrayViewMut2<'a, T> {
    fn from(mut tile: TileMut<'a, T>) -> Self {
        match shape_of(tile.as_tile()) {
            // SAFETY: these are the tile's elements, which nothing else uses during `'a`.
            Some(shape) => unsafe { Self::from_shape_ptr(shape, tile.as_mut_ptr()) },
            None => Self::from_shape((tile.height(), tile.width()), &mut []).expect("it has no elements"),
        }
    }
}
