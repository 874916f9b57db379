//! Buffers, and the ways to make one.

use std::alloc::Layout;
use std::fmt;
use std::marker::PhantomData;
use std::ops::RangeBounds;
use std::sync::Arc;

use super::guard::{ReadGuard, WriteGuard};
use super::handle::Handle;
use super::scheduler::Scheduler;
use super::tile_view::TileView;
use super::view::View;
use crate::data::access::Data;
use crate::data::storage::{Storage, StorageId};
use crate::data::view::BufferSlice;
use crate::error::{Error, ErrorKind, Result};
use crate::raw::prefetch::CACHE_LINE;
use crate::runtime::owner::Owner;

/// An array that tasks use, with a copy in each memory that has needed one. A clone is the same buffer.
///
/// It may be dropped while tasks still use it, and may outlive its scheduler.
///
/// ```
/// #[cerium::task]
/// fn double(x: &mut [i32]) {
///     x.iter_mut().for_each(|x| *x *= 2);
/// }
///
/// let scheduler = cerium::start()?;
/// let x = scheduler.zeros::<i32>(3)?;
/// x.write()?[1] = 5;
/// scheduler.spawn(double(&x))?;
/// assert_eq!(x.to_vec()?, [0, 10, 0]);
/// # Ok::<(), cerium::Error>(())
/// ```
pub struct Buffer<T> {
    pub(crate) owner: Owner,
    len: usize,
    element: PhantomData<fn(T) -> T>,
}

/// Tells buffers apart. Once a buffer and its clones have been dropped, another may get its id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BufferId(pub(super) StorageId);

fn layout_of<T>(len: usize) -> Result<Layout> {
    let too_many = |_| {
        Error::new(ErrorKind::OutOfMemory, format!("{len} values of {} bytes fit no memory", size_of::<T>()))
    };
    Layout::array::<T>(len).map_err(too_many)
}

impl Scheduler {
    /// Makes a buffer of these values, without copying them.
    ///
    /// ```
    /// # let scheduler = cerium::start()?;
    /// let x = scheduler.buffer(vec![1, 2, 3]);
    /// assert_eq!(x.len(), 3);
    /// # scheduler.wait_all()?;
    /// # Ok::<(), cerium::Error>(())
    /// ```
    pub fn buffer<T: Data>(&self, values: Vec<T>) -> Buffer<T> {
        let len = values.len();
        Buffer::new(self, Storage::from_vec(self.runtime.home(), values), len)
    }

    /// Makes a buffer of zeros, which takes memory only where it is used.
    ///
    /// ```
    /// # let scheduler = cerium::start()?;
    /// let x = scheduler.zeros::<f32>(1 << 20)?;
    /// assert_eq!(x.read()?[1000], 0.0);
    /// # Ok::<(), cerium::Error>(())
    /// ```
    ///
    /// # Errors
    /// If no memory could be that large.
    pub fn zeros<T: Data>(&self, len: usize) -> Result<Buffer<T>> {
        Ok(Buffer::new(self, Storage::unallocated(self.runtime.home(), layout_of::<T>(len)?, None), len))
    }

    /// Makes a buffer of zeros in memory that a device moves at full speed. This opens the devices.
    /// Where there is none, it is [`zeros`](Self::zeros).
    ///
    /// ```
    /// # #[cerium::task] fn sum(x: &[i32]) -> i32 { x.iter().sum() }
    /// # let scheduler = cerium::start()?;
    /// let x = scheduler.pinned::<i32>(3)?;
    /// x.overwrite()?.copy_from_slice(&[1, 2, 3]);
    /// assert_eq!(scheduler.spawn(sum(&x))?.join()?, 6);
    /// # Ok::<(), cerium::Error>(())
    /// ```
    ///
    /// # Errors
    /// If there is not that much pinned memory.
    pub fn pinned<T: Data>(&self, len: usize) -> Result<Buffer<T>> {
        let layout = layout_of::<T>(len)?;
        let is_pinnable = layout.size() > 0 && layout.align() <= CACHE_LINE;
        let pinned =
            if is_pinnable { self.runtime.open_devices().allocate_pinned(layout.size())? } else { None };
        let Some((device, memory)) = pinned else { return self.zeros(len) };
        // SAFETY: it was allocated with this size, and pinned memory is aligned to a cache line.
        Ok(Buffer::new(self, unsafe { Storage::pinned(self.runtime.home(), layout, memory, device) }, len))
    }
}

impl<T: Data> Buffer<T> {
    pub(super) fn new(scheduler: &Scheduler, storage: Arc<Storage>, len: usize) -> Self {
        assert_eq!((storage.bytes, storage.align), (len * size_of::<T>(), align_of::<T>()));
        Self { owner: Owner::new(&scheduler.runtime, storage), len, element: PhantomData }
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// What [`Call::buffers`](crate::Call::buffers) knows it by.
    pub fn id(&self) -> BufferId {
        BufferId(self.owner.id())
    }

    /// All of it.
    #[inline]
    pub fn view(&self) -> View<'_, T> {
        // SAFETY: `new` saw that the storage holds this many.
        View { slice: unsafe { BufferSlice::new(&self.owner, self.len) }, runtime: self.owner.runtime() }
    }

    /// See [`View::slice`].
    #[inline]
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<View<'_, T>> {
        self.view().slice(range)
    }

    /// See [`View::chunks`].
    pub fn chunks(&self, len: usize) -> Result<impl ExactSizeIterator<Item = View<'_, T>> + Clone> {
        self.view().chunks(len)
    }

    /// See [`View::matrix`].
    pub fn matrix(&self, width: usize) -> Result<TileView<'_, T>> {
        self.view().matrix(width)
    }

    /// See [`View::read`].
    pub fn read(&self) -> Result<ReadGuard<'_, T>> {
        self.view().read()
    }

    /// See [`View::write`].
    pub fn write(&self) -> Result<WriteGuard<'_, T>> {
        self.view().write()
    }

    /// See [`View::overwrite`].
    pub fn overwrite(&self) -> Result<WriteGuard<'_, T>> {
        self.view().overwrite()
    }

    /// See [`View::to_vec`].
    pub fn to_vec(&self) -> Result<Vec<T>> {
        self.view().to_vec()
    }

    /// See [`View::to_vec_async`].
    pub fn to_vec_async(&self) -> Result<Handle<Vec<T>>> {
        self.view().to_vec_async()
    }

    /// Waits for its tasks and returns the values. The last clone of a buffer that was made from a `Vec` gives
    /// that `Vec` back; any other copies.
    ///
    /// ```
    /// # #[cerium::task] fn double(x: &mut [i32]) { x.iter_mut().for_each(|x| *x *= 2); }
    /// # let scheduler = cerium::start()?;
    /// let x = scheduler.buffer(vec![1, 2, 3]);
    /// scheduler.spawn(double(&x))?;
    /// assert_eq!(x.into_vec()?, [2, 4, 6]);
    /// # Ok::<(), cerium::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`View::read`].
    pub fn into_vec(self) -> Result<Vec<T>> {
        if !self.owner.is_only() {
            return self.to_vec();
        }
        let values = self.write()?;
        // SAFETY: nothing can use the buffer after this guard, which is not read again if there is a vector.
        let given = unsafe { self.owner.take_given() };
        Ok(given.unwrap_or_else(|| values.to_vec()))
    }
}

impl<T> Clone for Buffer<T> {
    fn clone(&self) -> Self {
        Self { owner: self.owner.clone(), len: self.len, element: PhantomData }
    }
}

impl<T> fmt::Debug for Buffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Buffer<{}>({})", std::any::type_name::<T>(), self.len)
    }
}
