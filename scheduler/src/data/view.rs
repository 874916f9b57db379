//! Elements of a storage that are known to be in bounds and of their type. Only these can become a task's arguments.

use std::alloc::Layout;
use std::fmt;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

use super::access::{Access, Mode};
use super::region::Region;
use super::storage::Storage;

/// Consecutive elements of type `T`. A slice of `()` has forgotten its type.
#[repr(C)]
pub struct BufferSlice<'a, T = ()> {
    storage: &'a Storage,
    /// In bytes.
    start: usize,
    /// In elements.
    len: usize,
    element: PhantomData<fn(T) -> T>,
}

/// Rows of elements at a stride. It begins with its first row, so that it can be read as that.
#[repr(C)]
pub struct BufferTile<'a, T = ()> {
    row: BufferSlice<'a, T>,
    height: usize,
    /// In bytes.
    stride: usize,
    origin: [u32; 2],
}

impl<'a, T> BufferSlice<'a, T> {
    /// The first `len` elements of a storage.
    ///
    /// # Safety
    /// The storage has that many, aligned for `T`.
    #[inline]
    #[expect(unsafe_code, reason = "this promise is what the type stands for")]
    pub(crate) unsafe fn new(storage: &'a Storage, len: usize) -> Self {
        Self { storage, start: 0, len, element: PhantomData }
    }

    #[inline]
    pub(crate) fn storage(self) -> &'a Storage {
        self.storage
    }

    /// The offset of the first element, in bytes.
    #[inline]
    pub(crate) fn start(self) -> usize {
        self.start
    }

    #[inline]
    pub(crate) fn len(self) -> usize {
        self.len
    }

    /// # Panics
    /// If the range is not within the slice.
    #[inline]
    pub(crate) fn slice(self, range: Range<usize>) -> Self {
        assert!(range.start <= range.end && range.end <= self.len);
        Self { start: self.start + range.start * size_of::<T>(), len: range.end - range.start, ..self }
    }

    /// The rectangle of `size` at `origin`, when the slice is seen as rows that are `stride` elements apart.
    ///
    /// # Panics
    /// If the rectangle is not within the slice.
    #[inline]
    pub(crate) fn tile(self, stride: usize, origin: [u32; 2], size: [u32; 2]) -> BufferTile<'a, T> {
        let ([x, y], [width, height]) = (origin.map(|at| at as usize), size.map(|side| side as usize));
        let start = y * stride + x;
        let is_empty = width == 0 || height == 0 || size_of::<T>() == 0;
        assert!(
            is_empty || x + width <= stride.max(width) && start + (height - 1) * stride + width <= self.len
        );
        let row = Self { start: self.start + start * size_of::<T>(), len: width, ..self };
        BufferTile { row, height, stride: stride * size_of::<T>(), origin }
    }

    /// The rows of a region that counts the slice's elements.
    ///
    /// # Panics
    /// If the region is not within the slice.
    pub(crate) fn rows(self, elements: Region) -> BufferTile<'a, T> {
        assert!(elements.width <= elements.stride && elements.end() <= self.len);
        let row = self.slice(elements.start..elements.start + elements.width);
        BufferTile { row, height: elements.rows, stride: elements.stride * size_of::<T>(), origin: [0, 0] }
    }

    /// The slice without its type.
    #[inline]
    pub(crate) fn untyped(self) -> BufferSlice<'a> {
        BufferSlice { storage: self.storage, start: self.start, len: self.len, element: PhantomData }
    }

    /// The slice as a tile of one row.
    #[inline]
    pub(crate) fn as_row(self, element_size: usize) -> BufferTile<'a, T> {
        BufferTile { row: self, height: 1, stride: self.len * element_size, origin: [0, 0] }
    }
}

impl<'a, T> BufferTile<'a, T> {
    #[inline]
    pub(crate) fn first_row(self) -> BufferSlice<'a, T> {
        self.row
    }

    #[inline]
    pub(crate) fn height(self) -> usize {
        self.height
    }

    /// Bytes from one row to the next.
    #[inline]
    pub(crate) fn stride(self) -> usize {
        self.stride
    }

    /// The column and row of the first element in its matrix.
    #[inline]
    pub(crate) fn origin(self) -> [usize; 2] {
        self.origin.map(|at| at as usize)
    }

    #[inline]
    pub(crate) fn access(self, element_size: usize, mode: Mode) -> Access<'a> {
        let region = Region::strided(self.row.start, self.row.len * element_size, self.height, self.stride);
        Access { storage: self.row.storage, region, mode }
    }
}

impl<'a> BufferSlice<'a> {
    /// No elements, which are in bounds and aligned for any type.
    pub(crate) fn empty(storage: &'a Storage) -> Self {
        Self { storage, start: 0, len: 0, element: PhantomData }
    }
}

impl<'a> BufferTile<'a> {
    /// A tile of the same shape in `storage`, which begins at the byte `start` and has rows `stride` bytes apart.
    ///
    /// # Panics
    /// If elements of this layout would not lie within the storage, aligned.
    pub(crate) fn moved_to<'b>(
        self,
        storage: &'b Storage,
        start: usize,
        stride: usize,
        element: Layout,
    ) -> BufferTile<'b> {
        let row = BufferSlice { storage, start, len: self.row.len, element: PhantomData };
        let tile = BufferTile { row, height: self.height, stride, origin: self.origin };
        assert!(tile.holds(element));
        tile
    }

    /// Whether elements of this layout lie within the storage, aligned.
    pub(crate) fn holds(self, element: Layout) -> bool {
        let Access { storage, region, .. } = self.access(element.size(), Mode::Read);
        let is_aligned = (storage.align | self.row.start | self.stride).is_multiple_of(element.align());
        region.is_empty() || is_aligned && region.width <= region.stride && region.end() <= storage.bytes
    }
}

macro_rules! copy_and_debug {
    ($($view:ident),*) => {$(
        impl<T> Clone for $view<'_, T> {
            fn clone(&self) -> Self {
                *self
            }
        }

        impl<T> Copy for $view<'_, T> {}

        impl<T> fmt::Debug for $view<'_, T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($view)).finish_non_exhaustive()
            }
        }
    )*};
}

copy_and_debug!(BufferSlice, BufferTile);

/// A tile that keeps its storage.
#[derive(Clone)]
pub(crate) struct OwnedTile {
    pub storage: Arc<Storage>,
    start: usize,
    width: usize,
    height: usize,
    stride: usize,
    origin: [u32; 2],
}

impl OwnedTile {
    pub fn of<T>(tile: BufferTile<'_, T>) -> Self {
        let BufferTile { row, height, stride, origin } = tile;
        Self { storage: row.storage.share(), start: row.start, width: row.len, height, stride, origin }
    }

    /// The same tile of another storage, of the size and type of the one that it replaces.
    pub fn replaced(&self, replacement: &dyn Fn(&Arc<Storage>) -> Arc<Storage>) -> Self {
        let storage = replacement(&self.storage);
        assert_eq!(storage.bytes, self.storage.bytes);
        Self { storage, ..*self }
    }

    pub fn get(&self) -> BufferTile<'_> {
        let row =
            BufferSlice { storage: &self.storage, start: self.start, len: self.width, element: PhantomData };
        BufferTile { row, height: self.height, stride: self.stride, origin: self.origin }
    }
}
