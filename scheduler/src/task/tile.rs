//! Rectangles of a matrix, as a task's body sees them.

use std::marker::PhantomData;
use std::ops::Range;

/// Rows at a stride, in elements. What lies between them may be another thread's, so only rows are lent.
#[derive(Debug)]
pub(crate) struct Rows<T> {
    pub start: *mut T,
    pub width: usize,
    pub height: usize,
    pub stride: usize,
    pub origin: [usize; 2],
}

impl<T> Clone for Rows<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Rows<T> {}

impl<T> Rows<T> {
    fn of_matrix(start: *mut T, len: usize, width: usize) -> Self {
        assert!(len.is_multiple_of(width), "{len} elements are not whole rows of {width}");
        Self { start, width, height: len.checked_div(width).unwrap_or(0), stride: width, origin: [0, 0] }
    }

    /// For rows that have no gaps between them.
    #[inline]
    pub fn as_slice(&self) -> *mut [T] {
        std::ptr::slice_from_raw_parts_mut(self.start, self.width * self.height)
    }

    #[inline]
    #[track_caller]
    fn row(&self, y: usize) -> *mut [T] {
        assert!(y < self.height, "row {y} is outside a tile of {} rows", self.height);
        std::ptr::slice_from_raw_parts_mut(self.start.wrapping_add(y * self.stride), self.width)
    }

    #[inline]
    #[track_caller]
    pub fn part(self, columns: Range<usize>, rows: Range<usize>) -> Self {
        let within = |range: &Range<usize>, end| range.start <= range.end && range.end <= end;
        assert!(
            within(&columns, self.width) && within(&rows, self.height),
            "{columns:?} × {rows:?} is outside the tile"
        );
        Self {
            start: self.start.wrapping_add(rows.start * self.stride + columns.start),
            width: columns.len(),
            height: rows.len(),
            stride: self.stride,
            origin: [self.origin[0] + columns.start, self.origin[1] + rows.start],
        }
    }
}

/// A rectangle that a task reads, a row at a time.
///
/// ```
/// let matrix = cerium::Tile::from_slice(&[1, 2, 3, 4, 5, 6], 3);
/// let right = matrix.tile(1..3, 0..2);
/// assert_eq!(right.rows().collect::<Vec<_>>(), [[2, 3], [5, 6]]);
/// ```
#[derive(Debug)]
pub struct Tile<'a, T>(pub(crate) Rows<T>, PhantomData<&'a [T]>);

/// A rectangle that a task reads and writes, a row at a time.
#[derive(Debug)]
pub struct TileMut<'a, T>(pub(crate) Rows<T>, PhantomData<&'a mut [T]>);

/// As a task's parameter, a rectangle that is written without being read. It starts with unspecified values.
pub type TileOut<'a, T> = TileMut<'a, T>;

// SAFETY: a tile is to its rows what `&[T]` is to its elements.
unsafe impl<T: Sync> Send for Tile<'_, T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for Tile<'_, T> {}
// SAFETY: a mutable tile is to its rows what `&mut [T]` is to its elements.
unsafe impl<T: Send> Send for TileMut<'_, T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for TileMut<'_, T> {}

impl<T> Clone for Tile<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Tile<'_, T> {}

macro_rules! extent {
    () => {
        /// The elements in a row.
        #[inline]
        pub fn width(&self) -> usize {
            self.0.width
        }

        /// The number of rows.
        #[inline]
        pub fn height(&self) -> usize {
            self.0.height
        }

        /// The column and row of its first element in the matrix.
        #[inline]
        pub fn origin(&self) -> [usize; 2] {
            self.0.origin
        }

        /// The elements from the start of one row to that of the next. Those between the rows are not the tile's.
        #[inline]
        pub fn stride(&self) -> usize {
            if self.0.height > 1 { self.0.stride } else { self.0.width }
        }

        /// Its first element, for a library that takes a pointer and a [`stride`](Self::stride).
        #[inline]
        pub fn as_ptr(&self) -> *const T {
            self.0.start
        }
    };
}

impl<'a, T> Tile<'a, T> {
    /// # Safety
    /// The rows are initialised, and nothing writes them during `'a`.
    #[inline]
    pub(crate) unsafe fn new(rows: Rows<T>) -> Self {
        Self(rows, PhantomData)
    }

    /// Sees a slice as rows of `width`.
    ///
    /// # Panics
    /// If it does not hold whole rows.
    pub fn from_slice(values: &'a [T], width: usize) -> Self {
        Self(Rows::of_matrix(values.as_ptr().cast_mut(), values.len(), width), PhantomData)
    }

    extent!();

    /// Row `y`, counted from the tile's top.
    #[inline]
    #[track_caller]
    pub fn row(&self, y: usize) -> &'a [T] {
        // SAFETY: one of the tile's rows.
        unsafe { &*self.0.row(y) }
    }

    /// The rows, from the top.
    #[inline]
    pub fn rows(&self) -> impl ExactSizeIterator<Item = &'a [T]> + DoubleEndedIterator + use<'a, T> {
        let tile = *self;
        (0..self.0.height).map(move |y| tile.row(y))
    }

    /// A rectangle within it.
    #[inline]
    #[track_caller]
    pub fn tile(&self, columns: Range<usize>, rows: Range<usize>) -> Self {
        Self(self.0.part(columns, rows), PhantomData)
    }
}

impl<'a, T> TileMut<'a, T> {
    /// # Safety
    /// The rows are initialised and do not overlap, and nothing else uses them during `'a`.
    #[inline]
    pub(crate) unsafe fn new(rows: Rows<T>) -> Self {
        Self(rows, PhantomData)
    }

    /// Sees a slice as rows of `width`.
    ///
    /// # Panics
    /// If it does not hold whole rows.
    pub fn from_slice(values: &'a mut [T], width: usize) -> Self {
        Self(Rows::of_matrix(values.as_mut_ptr(), values.len(), width), PhantomData)
    }

    extent!();

    /// Like [`as_ptr`](Self::as_ptr), for writing.
    #[inline]
    pub fn as_mut_ptr(&mut self) -> *mut T {
        self.0.start
    }

    /// The same rectangle, for reading.
    #[inline]
    pub fn as_tile(&self) -> Tile<'_, T> {
        Tile(self.0, PhantomData)
    }

    /// Row `y`, counted from the tile's top.
    #[inline]
    #[track_caller]
    pub fn row(&self, y: usize) -> &[T] {
        self.as_tile().row(y)
    }

    /// Row `y`, for writing.
    #[inline]
    #[track_caller]
    pub fn row_mut(&mut self, y: usize) -> &mut [T] {
        // SAFETY: one of the tile's rows, lent for as long as the tile is.
        unsafe { &mut *self.0.row(y) }
    }

    /// The rows, from the top.
    #[inline]
    pub fn rows(&self) -> impl ExactSizeIterator<Item = &[T]> + DoubleEndedIterator {
        self.as_tile().rows()
    }

    /// The rows, for writing.
    #[inline]
    pub fn rows_mut(&mut self) -> impl ExactSizeIterator<Item = &mut [T]> + DoubleEndedIterator {
        let rows = self.0;
        // SAFETY: rows do not overlap, and each is lent once.
        (0..rows.height).map(move |y| unsafe { &mut *rows.row(y) })
    }

    /// A rectangle within it, for writing.
    #[inline]
    #[track_caller]
    pub fn tile_mut(&mut self, columns: Range<usize>, rows: Range<usize>) -> TileMut<'_, T> {
        TileMut(self.0.part(columns, rows), PhantomData)
    }
}
