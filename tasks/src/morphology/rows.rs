//! Tiles of any type, seen as rows of bits.

use super::key::Key;
use crate::api::{Data, Tile, TileOut};

pub(super) trait Rows<K> {
    fn row(&self, y: usize) -> &[K];
}

pub(super) trait RowsOut<K> {
    /// The width in values, and the height.
    fn size(&self) -> [usize; 2];
    fn row_mut(&mut self, y: usize) -> &mut [K];
}

impl<T: Data, K: Key> Rows<K> for Tile<'_, T> {
    fn row(&self, y: usize) -> &[K] {
        bytemuck::cast_slice(Tile::row(self, y))
    }
}

impl<T: Data, K: Key> RowsOut<K> for TileOut<'_, T> {
    fn size(&self) -> [usize; 2] {
        [self.width(), self.height()]
    }

    fn row_mut(&mut self, y: usize) -> &mut [K] {
        bytemuck::cast_slice_mut(TileOut::row_mut(self, y))
    }
}
