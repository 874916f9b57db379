//! Boxes of a buffer.

use std::fmt;
use std::ops::RangeBounds;

use super::argument::sealed::GivesData;
use super::buffer::Buffer;
use super::call::Call;
use super::view::{View, within};
use crate::data::access::{Data, Mode};
use crate::data::brick::{BrickLayout, BrickList};
use crate::data::region::Region;
use crate::error::{Error, ErrorKind, Result};
use crate::runtime::grant::ThreadGrant;
use crate::task::parameter::ParameterKind;

/// A box of a buffer that is seen as a grid of three dimensions. Tasks on bricks that do not overlap run in parallel.
///
/// ```
/// # let scheduler = cerium::start()?;
/// #[cerium::task]
/// fn fill(value: u8, mut brick: cerium::BrickOut<u8>) {
///     brick.rows_mut().for_each(|row| row.fill(value));
/// }
///
/// let cube = scheduler.zeros(2 * 2 * 2)?;
/// for (brick, value) in cube.grid(2, 2)?.bricks(2, 1, 2)?.zip(1..) {
///     scheduler.spawn(fill(value, brick))?;
/// }
/// assert_eq!(*cube.read()?, [1, 1, 2, 2, 1, 1, 2, 2]);
/// # Ok::<(), cerium::Error>(())
/// ```
pub struct BrickView<'a, T> {
    /// From the grid's first cell to its last.
    grid: View<'a, T>,
    layout: BrickLayout,
    /// It comes from a periodic halo, whether or not it reaches an edge.
    is_periodic: bool,
}

impl<'a, T: Data> View<'a, T> {
    /// Sees it as planes of `height` rows of `width`.
    ///
    /// # Errors
    /// If it does not hold whole planes.
    pub fn grid(&self, width: usize, height: usize) -> Result<BrickView<'a, T>> {
        let len = self.len();
        let Some(plane) = width.checked_mul(height).filter(|&plane| len.is_multiple_of(plane)) else {
            return Err(Error::invalid(format!("{len} elements are not whole planes of {width} × {height}")));
        };
        Ok(BrickView::whole(*self, [width, height, len.checked_div(plane).unwrap_or(0)], [width, plane]))
    }
}

impl<T: Data> Buffer<T> {
    /// See [`View::grid`].
    pub fn grid(&self, width: usize, height: usize) -> Result<BrickView<'_, T>> {
        self.view().grid(width, height)
    }
}

impl<'a, T: Data> BrickView<'a, T> {
    pub(super) fn whole(grid: View<'a, T>, size: [usize; 3], strides: [usize; 2]) -> Self {
        Self { grid, layout: BrickLayout { strides, bounds: size, origin: [0; 3], size }, is_periodic: false }
    }

    /// The elements in a row, along x.
    pub fn width(&self) -> usize {
        self.layout.size[0]
    }

    /// The rows in a plane, along y.
    pub fn height(&self) -> usize {
        self.layout.size[1]
    }

    /// The number of planes, along z.
    pub fn depth(&self) -> usize {
        self.layout.size[2]
    }

    /// The column, row and plane of its first cell in the grid.
    pub fn origin(&self) -> [usize; 3] {
        self.layout.origin
    }

    /// A box within it.
    ///
    /// # Errors
    /// If a range is not within it.
    pub fn brick(
        &self,
        columns: impl RangeBounds<usize>,
        rows: impl RangeBounds<usize>,
        planes: impl RangeBounds<usize>,
    ) -> Result<Self> {
        let x = within(columns, self.width(), "columns")?;
        let y = within(rows, self.height(), "rows")?;
        let z = within(planes, self.depth(), "planes")?;
        Ok(self.part([x.start, y.start, z.start], [x.len(), y.len(), z.len()]))
    }

    fn part(&self, corner: [usize; 3], size: [usize; 3]) -> Self {
        let mut layout = BrickLayout { size, ..self.layout };
        for (axis, corner) in corner.into_iter().enumerate() {
            layout.origin[axis] += corner;
            if self.layout.wraps_along(axis) {
                layout.origin[axis] %= layout.bounds[axis];
            }
        }
        Self { layout, ..*self }
    }

    /// Its parts of this size, along x first and z last. Those at the edges may be smaller.
    ///
    /// # Errors
    /// If a side is 0.
    pub fn bricks(
        &self,
        width: usize,
        height: usize,
        depth: usize,
    ) -> Result<impl ExactSizeIterator<Item = Self> + Clone + use<'a, T>> {
        let (all, sides) = (*self, [width, height, depth]);
        if sides.contains(&0) {
            return Err(Error::invalid(format!("bricks of {width} × {height} × {depth} hold nothing")));
        }
        let [across, down, deep] = [0, 1, 2].map(|axis| all.layout.size[axis].div_ceil(sides[axis]));
        Ok((0..across * down * deep).map(move |index| {
            let corner =
                [index % across * width, index / across % down * height, index / across / down * depth];
            all.part(corner, [0, 1, 2].map(|axis| sides[axis].min(all.layout.size[axis] - corner[axis])))
        }))
    }

    /// It with this many more columns, rows and planes on each side, as far as the grid goes.
    /// An axis along which it wraps already is left as it is.
    ///
    /// ```
    /// # let scheduler = cerium::start()?;
    /// let cube = scheduler.zeros::<f32>(8 * 8 * 8)?;
    /// let brick = cube.grid(8, 8)?.brick(0..4, 2..4, 4..8)?.halo(1, 1, 1);
    /// assert_eq!((brick.origin(), brick.width(), brick.height(), brick.depth()), ([0, 1, 3], 5, 4, 5));
    /// # Ok::<(), cerium::Error>(())
    /// ```
    #[must_use]
    pub fn halo(&self, columns: usize, rows: usize, planes: usize) -> Self {
        let mut layout = self.layout;
        for (axis, reach) in [columns, rows, planes].into_iter().enumerate() {
            if !layout.wraps_along(axis) {
                let end = (layout.origin[axis] + layout.size[axis]).saturating_add(reach);
                layout.origin[axis] = layout.origin[axis].saturating_sub(reach);
                layout.size[axis] = end.min(layout.bounds[axis]) - layout.origin[axis];
            }
        }
        Self { layout, ..*self }
    }

    /// It with exactly this many more columns, rows and planes on each side, in a grid whose opposite faces are joined.
    /// Tasks can only read it. Where it wraps, each run of a task first copies it, so that its rows are slices.
    ///
    /// ```
    /// # let scheduler = cerium::start()?;
    /// let ring = scheduler.buffer(vec![1, 2, 3, 4]);
    /// let start = ring.grid(4, 1)?.brick(..2, .., ..)?;
    /// assert_eq!(start.periodic_halo(1, 0, 0)?.to_vec()?, [4, 1, 2, 3]);
    /// # Ok::<(), cerium::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the grid has no cells along an axis that is to wrap, or the halo has more than any memory could hold.
    pub fn periodic_halo(&self, columns: usize, rows: usize, planes: usize) -> Result<Self> {
        let refuse = |why| Error::invalid(format!("a periodic halo of {columns} × {rows} × {planes} {why}"));
        let (mut layout, mut most_bytes) = (self.layout, size_of::<T>().max(1));
        for (axis, reach) in [columns, rows, planes].into_iter().enumerate() {
            let bound = layout.bounds[axis];
            if reach > 0 {
                let back =
                    reach.checked_rem(bound).ok_or_else(|| refuse("needs a grid that is not empty"))?;
                layout.origin[axis] = (layout.origin[axis] + bound - back) % bound;
                layout.size[axis] = layout.size[axis].saturating_add(reach.saturating_mul(2));
            }
            // A later `halo` can widen it to the grid.
            most_bytes = most_bytes.saturating_mul(layout.size[axis].max(bound).max(1));
        }
        if most_bytes > isize::MAX as usize {
            return Err(refuse("is too large"));
        }
        Ok(Self { layout, is_periodic: true, ..*self })
    }

    /// Waits for the tasks that write it, and copies it, row by row and plane by plane.
    ///
    /// # Errors
    /// As [`View::read`].
    pub fn to_vec(&self) -> Result<Vec<T>> {
        let (layout, [width, height, depth]) = (&self.layout, self.layout.size);
        let len = width * height * depth;
        let mut cells = bytemuck::try_zeroed_vec::<T>(len).map_err(|()| {
            Error::new(ErrorKind::OutOfMemory, format!("the host has no room for a brick of {len} cells"))
        })?;
        let (bytes, size) = (bytemuck::cast_slice_mut::<T, u8>(&mut cells), size_of::<T>());
        if bytes.is_empty() {
            return Ok(cells);
        }
        for (k, plane) in bytes.chunks_exact_mut(width * height * size).enumerate() {
            let z = (layout.origin[2] + k) % layout.bounds[2];
            for (j, rows) in layout.pieces(1) {
                for (i, columns) in layout.pieces(0) {
                    let start = layout.index_of([columns.start, rows.start, z]);
                    let region = Region::strided(start, columns.len(), rows.len(), layout.strides[0]);
                    let access = self.grid.slice.rows(region).access(size, Mode::Read);
                    let grant = ThreadGrant::wait_for(self.grid.runtime, access)?;
                    // A region of whole rows is one long row.
                    let rows = grant.get().rows().flat_map(|row| row.chunks_exact(columns.len() * size));
                    for (copy, row) in plane.chunks_exact_mut(width * size).skip(j).zip(rows) {
                        copy[i * size..][..row.len()].copy_from_slice(row);
                    }
                }
            }
        }
        Ok(cells)
    }
}

impl<'a, R> Call<'a, R> {
    /// Gives the next argument: any number of bricks, to be used as the parameter says.
    pub fn many_bricks<T: Data>(self, bricks: impl IntoIterator<Item = BrickView<'a, T>>) -> Self {
        self.bricks(bricks, ParameterKind::Many)
    }

    fn bricks<T: Data>(
        self,
        bricks: impl IntoIterator<Item = BrickView<'a, T>>,
        kind: ParameterKind,
    ) -> Self {
        let (mut list, mut is_periodic) = (BrickList::default(), false);
        for brick in bricks {
            list.push(brick.grid.slice, brick.layout);
            is_periodic |= brick.is_periodic;
        }
        Self::of(self.builder.bricks::<T>(list, kind, is_periodic))
    }
}

impl<'a, 'view: 'a, T: Data> GivesData<'a> for BrickView<'view, T> {
    fn give<R>(self, call: Call<'a, R>, mode: Mode) -> Call<'a, R> {
        call.bricks([self], ParameterKind::Brick(mode))
    }
}

impl<T> Clone for BrickView<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for BrickView<'_, T> {}

impl<T> fmt::Debug for BrickView<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (element, [width, height, depth]) = (std::any::type_name::<T>(), self.layout.size);
        write!(f, "BrickView<{element}>({width} × {height} × {depth} at {:?})", self.layout.origin)
    }
}
