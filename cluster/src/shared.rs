//! A buffer that all ranks know.

use std::fmt;
use std::ops::RangeBounds;

use cerium::{BrickView, Buffer, Data, Result, TileView, View};

use crate::directory::Directory;

/// A buffer that one rank owns and tasks on any rank may read. It is sent whole, so make one for each tile.
///
/// Its views are for the arguments of [`Cluster::spawn`](crate::Cluster::spawn). Read it with
/// [`Cluster::gather`](crate::Cluster::gather). Dropping it frees this rank's copy, once its tasks have finished.
pub struct Shared<T: Data> {
    pub(crate) buffer: Buffer<T>,
    pub(crate) owner: usize,
    pub(crate) directory: Directory,
}

impl<T: Data> Shared<T> {
    /// The rank that holds it, and runs the tasks that write it.
    pub fn owner(&self) -> usize {
        self.owner
    }

    /// All of it.
    pub fn view(&self) -> View<'_, T> {
        self.buffer.view()
    }

    /// See [`View::slice`].
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<View<'_, T>> {
        self.buffer.slice(range)
    }

    /// See [`View::matrix`].
    pub fn matrix(&self, width: usize) -> Result<TileView<'_, T>> {
        self.buffer.matrix(width)
    }

    /// See [`View::grid`].
    pub fn grid(&self, width: usize, height: usize) -> Result<BrickView<'_, T>> {
        self.buffer.grid(width, height)
    }
}

impl<T: Data> Drop for Shared<T> {
    fn drop(&mut self) {
        self.directory.borrow_mut().remove(&self.buffer.id());
    }
}

impl<T: Data> fmt::Debug for Shared<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Shared({:?} on rank {})", self.buffer, self.owner)
    }
}

impl<'a, T: Data> From<&'a Shared<T>> for View<'a, T> {
    fn from(shared: &'a Shared<T>) -> Self {
        shared.view()
    }
}
