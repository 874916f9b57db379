//! Buffers, and the ways to make one.

use std::fmt;
use std::marker::PhantomData;
use std::ops::RangeBounds;

use super::host::{CACHE_LINE, HostMemory};
use super::storage::{Owner, Storage};
use crate::{Data, Error, ErrorKind, Handle, ReadGuard, Result, Scheduler, TileView, View, WriteGuard};

/// An array that tasks use, with a copy in each memory that has needed one. A clone is the same buffer.
///
/// It may be dropped while tasks still use it, and may outlive its scheduler.
pub struct Buffer<T> {
    pub(crate) owner: Owner,
    len: usize,
    element: PhantomData<fn(T) -> T>,
}

/// Tells buffers apart. Once a buffer and its clones have been dropped, another may get its id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BufferId(usize);

impl BufferId {
    pub(crate) fn of(storage: &Storage) -> Self {
        Self(std::ptr::from_ref(storage).addr())
    }
}

fn bytes_of<T>(len: usize) -> Result<usize> {
    let too_many = || {
        Error::new(ErrorKind::OutOfMemory, format!("{len} values of {} bytes fit no memory", size_of::<T>()))
    };
    len.checked_mul(size_of::<T>()).filter(|&bytes| bytes < isize::MAX as usize).ok_or_else(too_many)
}

impl Scheduler {
    /// Makes a buffer of these values, without copying them.
    pub fn buffer<T: Data>(&self, mut values: Vec<T>) -> Buffer<T> {
        let (host, len) = (values.as_mut_ptr().cast(), values.len());
        let owner =
            Owner::new(&self.core, host, len * size_of::<T>(), HostMemory::Given(Box::new(values)), false);
        Buffer { owner, len, element: PhantomData }
    }

    /// Makes a buffer of zeros, which takes memory only where it is used.
    ///
    /// # Errors
    /// If no memory could be that large.
    pub fn zeros<T: Data>(&self, len: usize) -> Result<Buffer<T>> {
        let owner = Owner::unallocated(&self.core, bytes_of::<T>(len)?, align_of::<T>(), None);
        Ok(Buffer { owner, len, element: PhantomData })
    }

    /// Makes a buffer of zeros in memory that a device moves at full speed. This opens the devices.
    /// Where there is none, it is [`zeros`](Self::zeros).
    ///
    /// # Errors
    /// If there is not that much pinned memory.
    pub fn pinned<T: Data>(&self, len: usize) -> Result<Buffer<T>> {
        let bytes = bytes_of::<T>(len)?;
        let pinnable = bytes > 0 && align_of::<T>() <= CACHE_LINE;
        let Some((device, memory)) =
            pinnable.then(|| self.core.allocate_pinned(bytes)).transpose()?.flatten()
        else {
            return self.zeros(len);
        };
        let host = memory.address().as_ptr();
        let owner =
            Owner::new(&self.core, host, bytes, HostMemory::Pinned { _memory: memory, device }, false);
        Ok(Buffer { owner, len, element: PhantomData })
    }
}

impl<T: Data> Buffer<T> {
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
        BufferId::of(self.view().storage)
    }

    /// All of it.
    #[inline]
    pub fn view(&self) -> View<'_, T> {
        View::new(&self.owner, 0, self.len)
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
    /// # Errors
    /// As [`View::read`].
    pub fn into_vec(self) -> Result<Vec<T>> {
        if !self.owner.is_only() {
            return self.to_vec();
        }
        let values = self.write()?;
        let given = match &mut self.owner.state.lock().memory {
            // Nothing can use the buffer after this guard, which is not read again.
            HostMemory::Given(vector) => vector.downcast_mut().map(std::mem::take),
            _ => None,
        };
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
