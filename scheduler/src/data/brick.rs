//! Boxes in a grid of three dimensions. The rest of the scheduler sees each as a list of regions.

use std::ops::Range;
use std::sync::Arc;

use super::region::Region;
use super::storage::Storage;
use super::view::{BufferSlice, OwnedTile};

/// Where a brick lies in its grid. All count elements, and so do the regions that it gives.
#[derive(Clone, Copy, Debug)]
pub(crate) struct BrickLayout {
    /// From one row to the next, and from one plane to the next. The second is a multiple of the first.
    pub strides: [usize; 2],
    /// The grid's sides.
    pub bounds: [usize; 3],
    pub origin: [usize; 3],
    /// A brick that reaches past the end of the grid goes on at its start, as often as it takes.
    pub size: [usize; 3],
}

impl BrickLayout {
    pub fn is_empty(&self) -> bool {
        self.size.contains(&0)
    }

    pub fn wraps_along(&self, axis: usize) -> bool {
        self.origin[axis] + self.size[axis] > self.bounds[axis]
    }

    pub fn wraps(&self) -> bool {
        !self.is_empty() && (0..3).any(|axis| self.wraps_along(axis))
    }

    pub fn index_of(&self, [x, y, z]: [usize; 3]) -> usize {
        x + y * self.strides[0] + z * self.strides[1]
    }

    /// The coordinates that it covers along an axis, each once: in one run, or in two if it covers both ends.
    pub fn runs(&self, axis: usize) -> impl Iterator<Item = Range<usize>> + use<> {
        let (start, size, bound) = (self.origin[axis], self.size[axis], self.bounds[axis]);
        let runs = if self.is_empty() {
            [0..0, 0..0]
        } else if size >= bound {
            [0..bound, 0..0]
        } else {
            [start..bound.min(start + size), 0..(start + size).saturating_sub(bound)]
        };
        runs.into_iter().filter(|run| !run.is_empty())
    }

    /// Its side along an axis, cut wherever it wraps: each piece's start in the brick, and its coordinates in the grid.
    pub fn pieces(&self, axis: usize) -> impl Iterator<Item = (usize, Range<usize>)> + use<> {
        let (start, size, bound) = (self.origin[axis], self.size[axis], self.bounds[axis]);
        let piece =
            move |done: usize, at: usize| (done < size).then(|| (done, at..bound.min(at + size - done)));
        std::iter::successors(piece(0, start), move |(done, run)| piece(done + run.len(), 0))
    }

    /// The coordinates from the least that it covers along an axis to the greatest.
    pub fn span(&self, axis: usize) -> Range<usize> {
        let start = self.origin[axis];
        if self.wraps_along(axis) { 0..self.bounds[axis] } else { start..start + self.size[axis] }
    }

    /// Regions that do not overlap, and hold exactly its cells in these planes.
    pub fn regions_in(&self, planes: &Range<usize>) -> Vec<Region> {
        let ([row_stride, plane_stride], mut regions) = (self.strides, Vec::new());
        for rows in self.runs(1) {
            for columns in self.runs(0) {
                let start = self.index_of([columns.start, rows.start, planes.start]);
                let (width, height, depth) = (columns.len(), rows.len(), planes.len());
                if width == row_stride {
                    regions.push(Region::strided(start, width * height, depth, plane_stride));
                } else if height * row_stride == plane_stride {
                    regions.push(Region::strided(start, width, height * depth, row_stride));
                } else {
                    let plane = |z| Region::strided(start + z * plane_stride, width, height, row_stride);
                    regions.extend((0..depth).map(plane));
                }
            }
        }
        regions
    }

    /// The smallest single region around its cells in these planes. It starts at the corner of its spans.
    pub fn hull_in(&self, planes: &Range<usize>) -> Region {
        let ([row_stride, plane_stride], columns, rows) = (self.strides, self.span(0), self.span(1));
        let start = self.index_of([columns.start, rows.start, planes.start]);
        let all_rows = (planes.len() - 1) * (plane_stride / row_stride) + rows.len();
        let by_rows = Region::strided(start, columns.len(), all_rows, row_stride);
        let in_a_plane = (rows.len() - 1) * row_stride + columns.len();
        let by_planes = Region::strided(start, in_a_plane, planes.len(), plane_stride);
        if by_rows.bytes() <= by_planes.bytes() { by_rows } else { by_planes }
    }
}

/// A brick that keeps its storage.
pub(crate) struct OwnedBrick {
    pub storage: Arc<Storage>,
    /// The byte at which its grid starts.
    pub start: usize,
    pub layout: BrickLayout,
}

impl OwnedBrick {
    /// One of its layout's regions, in the storage's bytes.
    pub fn in_bytes(&self, elements: Region, element_size: usize) -> Region {
        let Region { start, width, rows, stride } = elements;
        Region::strided(self.start + start * element_size, width * element_size, rows, stride * element_size)
    }
}

/// The bricks of one argument, which are known to be in bounds.
#[derive(Default)]
pub(crate) struct BrickList {
    bricks: Vec<OwnedBrick>,
    /// The regions of them all.
    tiles: Vec<OwnedTile>,
}

impl BrickList {
    /// # Panics
    /// If the brick is not within `grid`.
    pub fn push<T>(&mut self, grid: BufferSlice<'_, T>, layout: BrickLayout) {
        if layout.is_empty() || size_of::<T>() == 0 {
            // The call uses the buffer all the same, as it would with an empty slice.
            self.tiles.push(OwnedTile::of(grid.slice(0..0).as_row(size_of::<T>())));
        } else {
            let regions = layout.runs(2).flat_map(|planes| layout.regions_in(&planes));
            self.tiles.extend(regions.map(|region| OwnedTile::of(grid.rows(region))));
        }
        self.bricks.push(OwnedBrick { storage: grid.storage().share(), start: grid.start(), layout });
    }

    pub fn bricks(&self) -> &[OwnedBrick] {
        &self.bricks
    }

    pub fn tiles(&self) -> &[OwnedTile] {
        &self.tiles
    }

    /// The same bricks of other storages, each of the size and type of the one that it replaces.
    pub fn replaced(&self, replacement: &dyn Fn(&Arc<Storage>) -> Arc<Storage>) -> Self {
        let brick = |brick: &OwnedBrick| OwnedBrick { storage: replacement(&brick.storage), ..*brick };
        Self {
            bricks: self.bricks.iter().map(brick).collect(),
            tiles: self.tiles.iter().map(|tile| tile.replaced(replacement)).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::super::region::tests::bytes;
    use super::*;

    #[test]
    fn regions_hold_each_cell_once_and_lie_in_their_hull() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let bounds = [(); 3].map(|()| random.usize(1..6));
            let row_stride = bounds[0] + random.usize(..2);
            let layout = BrickLayout {
                strides: [row_stride, row_stride * (bounds[1] + random.usize(..2))],
                bounds,
                origin: bounds.map(|side| random.usize(..side)),
                size: bounds.map(|side| random.usize(..side + 3)),
            };
            let ([width, height, depth], mut expected) = (layout.size, BTreeSet::new());
            for cell in 0..width * height * depth {
                let at = [cell % width, cell / width % height, cell / width / height];
                let wrapped = [0, 1, 2].map(|axis| (layout.origin[axis] + at[axis]) % bounds[axis]);
                expected.insert(layout.index_of(wrapped));
            }
            let mut found = Vec::new();
            for planes in layout.runs(2) {
                for region in layout.regions_in(&planes) {
                    assert!(layout.hull_in(&planes).locate(&region).is_some(), "{layout:?}");
                    found.extend(bytes(region));
                }
            }
            found.sort_unstable();
            assert_eq!(found, Vec::from_iter(expected), "{layout:?}");
        }
    }
}
