//! Boxes of a grid, as a task's body sees them.

use std::marker::PhantomData;
use std::ops::{Index, IndexMut, Range};

use super::tile::{Rows, Tile, TileMut};

/// Planes at a stride, in elements.
#[derive(Debug)]
pub(crate) struct Planes<T> {
    pub first: Rows<T>,
    pub depth: usize,
    pub stride: usize,
    /// The number of the first plane in its grid.
    pub front: usize,
}

impl<T> Clone for Planes<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Planes<T> {}

impl<T> Planes<T> {
    pub fn new(start: *mut T, size: [usize; 3], strides: [usize; 2], [x, y, z]: [usize; 3]) -> Self {
        let first = Rows { start, width: size[0], height: size[1], stride: strides[0], origin: [x, y] };
        Self { first, depth: size[2], stride: strides[1], front: z }
    }

    fn of_grid(start: *mut T, len: usize, width: usize, height: usize) -> Self {
        let plane = width.saturating_mul(height);
        assert!(len.is_multiple_of(plane), "{len} elements are not whole planes of {width} × {height}");
        Self::new(start, [width, height, len.checked_div(plane).unwrap_or(0)], [width, plane], [0; 3])
    }

    #[inline]
    #[track_caller]
    fn plane(&self, z: usize) -> Rows<T> {
        assert!(z < self.depth, "plane {z} is outside a brick of {} planes", self.depth);
        Rows { start: self.first.start.wrapping_add(z * self.stride), ..self.first }
    }

    #[inline]
    #[track_caller]
    fn row(&self, y: usize, z: usize) -> *mut [T] {
        let Rows { start, width, height, stride, .. } = self.plane(z);
        assert!(y < height, "row {y} is outside a brick of {height} rows");
        std::ptr::slice_from_raw_parts_mut(start.wrapping_add(y * stride), width)
    }

    #[inline]
    fn rows(self) -> impl ExactSizeIterator<Item = *mut [T]> + DoubleEndedIterator {
        let height = self.first.height;
        (0..height * self.depth).map(move |row| self.row(row % height, row / height))
    }

    #[inline]
    #[track_caller]
    pub fn part(self, columns: Range<usize>, rows: Range<usize>, planes: Range<usize>) -> Self {
        let within = |range: &Range<usize>, end| range.start <= range.end && range.end <= end;
        assert!(
            within(&columns, self.first.width)
                && within(&rows, self.first.height)
                && within(&planes, self.depth),
            "{columns:?} × {rows:?} × {planes:?} is outside the brick"
        );
        let first = Rows { start: self.first.start.wrapping_add(planes.start * self.stride), ..self.first };
        Self {
            first: first.part(columns, rows),
            depth: planes.len(),
            front: self.front + planes.start,
            ..self
        }
    }
}

/// A box of a grid that a task reads: by rows, which are slices, or by `[x, y, z]`.
///
/// ```
/// let grid = cerium::Brick::from_slice(&[1, 2, 3, 4, 5, 6, 7, 8], 2, 2);
/// let right = grid.brick(1..2, 0..2, 0..2);
/// assert_eq!((grid.row(0, 1), right[[0, 1, 1]]), (&[5, 6][..], 8));
/// ```
#[derive(Debug)]
pub struct Brick<'a, T>(pub(crate) Planes<T>, PhantomData<&'a [T]>);

/// A box of a grid that a task reads and writes.
#[derive(Debug)]
pub struct BrickMut<'a, T>(pub(crate) Planes<T>, PhantomData<&'a mut [T]>);

/// As a task's parameter, a box that is written without being read. It starts with unspecified values.
pub type BrickOut<'a, T> = BrickMut<'a, T>;

/// Like [`Commute`](crate::Commute), for a brick.
pub type CommuteBrick<'a, T> = BrickMut<'a, T>;

// SAFETY: a brick is to its rows what `&[T]` is to its elements.
unsafe impl<T: Sync> Send for Brick<'_, T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for Brick<'_, T> {}
// SAFETY: a mutable brick is to its rows what `&mut [T]` is to its elements.
unsafe impl<T: Send> Send for BrickMut<'_, T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for BrickMut<'_, T> {}

impl<T> Clone for Brick<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Brick<'_, T> {}

macro_rules! extent_and_index {
    ($($brick:ident),*) => {$(
        impl<T> $brick<'_, T> {
            /// The elements in a row, along x.
            #[inline]
            pub fn width(&self) -> usize {
                self.0.first.width
            }

            /// The rows in a plane, along y.
            #[inline]
            pub fn height(&self) -> usize {
                self.0.first.height
            }

            /// The number of planes, along z.
            #[inline]
            pub fn depth(&self) -> usize {
                self.0.depth
            }

            /// The place of its first cell in the grid. In part of a periodic halo it may count on past the grid's end.
            #[inline]
            pub fn origin(&self) -> [usize; 3] {
                [self.0.first.origin[0], self.0.first.origin[1], self.0.front]
            }
        }

        impl<T> Index<[usize; 3]> for $brick<'_, T> {
            type Output = T;

            #[inline]
            #[track_caller]
            fn index(&self, [x, y, z]: [usize; 3]) -> &T {
                &self.row(y, z)[x]
            }
        }
    )*};
}

extent_and_index!(Brick, BrickMut);

impl<T> IndexMut<[usize; 3]> for BrickMut<'_, T> {
    #[inline]
    #[track_caller]
    fn index_mut(&mut self, [x, y, z]: [usize; 3]) -> &mut T {
        &mut self.row_mut(y, z)[x]
    }
}

impl<'a, T> Brick<'a, T> {
    /// # Safety
    /// The planes are initialised, and nothing writes them during `'a`.
    pub(crate) unsafe fn new(planes: Planes<T>) -> Self {
        Self(planes, PhantomData)
    }

    /// Sees a slice as planes of `height` rows of `width`.
    ///
    /// # Panics
    /// If it does not hold whole planes.
    pub fn from_slice(values: &'a [T], width: usize, height: usize) -> Self {
        Self(Planes::of_grid(values.as_ptr().cast_mut(), values.len(), width, height), PhantomData)
    }

    /// Row `y` of plane `z`, both counted within the brick.
    #[inline]
    #[track_caller]
    pub fn row(&self, y: usize, z: usize) -> &'a [T] {
        // SAFETY: one of the brick's rows.
        unsafe { &*self.0.row(y, z) }
    }

    /// The rows, plane by plane.
    #[inline]
    pub fn rows(&self) -> impl ExactSizeIterator<Item = &'a [T]> + DoubleEndedIterator + use<'a, T> {
        // SAFETY: the brick's rows.
        self.0.rows().map(|row| unsafe { &*row })
    }

    /// Plane `z`.
    #[inline]
    #[track_caller]
    pub fn plane(&self, z: usize) -> Tile<'a, T> {
        // SAFETY: one of the brick's planes.
        unsafe { Tile::new(self.0.plane(z)) }
    }

    /// A box within it.
    #[inline]
    #[track_caller]
    pub fn brick(&self, columns: Range<usize>, rows: Range<usize>, planes: Range<usize>) -> Self {
        Self(self.0.part(columns, rows, planes), PhantomData)
    }
}

impl<'a, T> BrickMut<'a, T> {
    /// # Safety
    /// The planes' rows are initialised and do not overlap, and nothing else uses them during `'a`.
    pub(crate) unsafe fn new(planes: Planes<T>) -> Self {
        Self(planes, PhantomData)
    }

    /// Sees a slice as planes of `height` rows of `width`.
    ///
    /// # Panics
    /// If it does not hold whole planes.
    pub fn from_slice(values: &'a mut [T], width: usize, height: usize) -> Self {
        Self(Planes::of_grid(values.as_mut_ptr(), values.len(), width, height), PhantomData)
    }

    /// The same box, for reading.
    #[inline]
    pub fn as_brick(&self) -> Brick<'_, T> {
        Brick(self.0, PhantomData)
    }

    /// Row `y` of plane `z`, both counted within the brick.
    #[inline]
    #[track_caller]
    pub fn row(&self, y: usize, z: usize) -> &[T] {
        self.as_brick().row(y, z)
    }

    /// Row `y` of plane `z`, for writing.
    #[inline]
    #[track_caller]
    pub fn row_mut(&mut self, y: usize, z: usize) -> &mut [T] {
        // SAFETY: one of the brick's rows, lent for as long as the brick is.
        unsafe { &mut *self.0.row(y, z) }
    }

    /// The rows, plane by plane.
    #[inline]
    pub fn rows(&self) -> impl ExactSizeIterator<Item = &[T]> + DoubleEndedIterator {
        self.as_brick().rows()
    }

    /// The rows, for writing.
    #[inline]
    pub fn rows_mut(&mut self) -> impl ExactSizeIterator<Item = &mut [T]> + DoubleEndedIterator {
        // SAFETY: rows do not overlap, and each is lent once.
        self.0.rows().map(|row| unsafe { &mut *row })
    }

    /// Plane `z`, for writing.
    #[inline]
    #[track_caller]
    pub fn plane_mut(&mut self, z: usize) -> TileMut<'_, T> {
        // SAFETY: one of the brick's planes, lent for as long as the brick is.
        unsafe { TileMut::new(self.0.plane(z)) }
    }

    /// A box within it, for writing.
    #[inline]
    #[track_caller]
    pub fn brick_mut(
        &mut self,
        columns: Range<usize>,
        rows: Range<usize>,
        planes: Range<usize>,
    ) -> BrickMut<'_, T> {
        BrickMut(self.0.part(columns, rows, planes), PhantomData)
    }
}
