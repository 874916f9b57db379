//! Bricks in a device's memory. Each run of a brick's planes gets a block that holds the region around it, and only the
//! brick's own cells are moved.

use super::driver::Driver;
use super::launch::Obstacle;
use super::reservation::Reservation;
use super::types::Launch;
use crate::data::access::Access;
use crate::data::brick::OwnedBrick;
use crate::data::dma::{Area, Block};
use crate::data::region::Region;
use crate::task::parameter::ParameterKind;
use crate::task::shapes::Shapes;

/// Consecutive planes of a grid, in a block.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Slab {
    /// The allocation.
    pub block: Block,
    /// Bytes from the start of the block to the first cell.
    pub offset: usize,
    /// Bytes from one row to the next, and from one plane to the next.
    pub strides: [usize; 2],
    /// The number of planes.
    pub depth: usize,
}

/// Where a brick lies on a device. Its cell `[x, y, z]` is the cell `(start + [x, y, z]) % size` of the planes of
/// `front` followed by those of `back`. No other cell may be touched.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct BrickArea {
    /// The first planes.
    pub front: Slab,
    /// The others, if it wraps from the grid's last planes to its first.
    pub back: Option<Slab>,
    /// The sides of what the two hold.
    pub size: [usize; 3],
    /// Where the brick begins in that.
    pub start: [usize; 3],
    /// Whether it wraps. If not, it is all of `front`.
    pub wraps: bool,
}

/// Where the areas of a brick's two slabs are kept, behind those of the parameters.
pub(super) fn slab_slots(shapes: &Shapes<'_>, index: usize) -> std::ops::Range<usize> {
    let first = shapes.parameters().len() + 2 * index;
    first..first + 2
}

/// The brick argument at `index` and its element's size, if it has any bytes.
fn brick_at<'a>(shapes: &Shapes<'a>, index: usize) -> Option<(&'a OwnedBrick, usize)> {
    let parameter = &shapes.parameters()[index];
    let is_brick = matches!(parameter.kind, ParameterKind::Brick(_)) && parameter.element.size > 0;
    is_brick.then(|| (&shapes.packed.indirect(index).bricks()[0], parameter.element.size))
}

/// One run of a brick's planes.
pub(super) struct SlabOfCall<'a> {
    /// The index of its area.
    pub slot: usize,
    /// The region around it.
    pub hull: Access<'a>,
    brick: &'a OwnedBrick,
    planes: std::ops::Range<usize>,
    element_size: usize,
}

/// The slabs of all a call's bricks.
pub(super) fn slabs(shapes: Shapes<'_>) -> impl Iterator<Item = SlabOfCall<'_>> {
    let count = if shapes.task.0.has_bricks { shapes.parameters().len() } else { 0 };
    let bricks = (0..count).filter_map(move |index| {
        Some((index, brick_at(&shapes, index)?, shapes.parameters()[index].mode()?))
    });
    bricks.flat_map(move |(index, (brick, element_size), mode)| {
        brick.layout.runs(2).zip(slab_slots(&shapes, index)).map(move |(planes, slot)| {
            let region = brick.in_bytes(brick.layout.hull_in(&planes), element_size);
            SlabOfCall {
                slot,
                hull: Access { storage: &brick.storage, region, mode },
                brick,
                planes,
                element_size,
            }
        })
    })
}

impl Driver {
    pub(super) fn reserve_bricks<'a>(
        &mut self,
        shapes: Shapes<'a>,
        generous: bool,
        reserved: &mut Reservation<'a>,
    ) -> Result<(), Obstacle> {
        for SlabOfCall { slot, hull, brick, planes, element_size } in slabs(shapes) {
            let own = brick.layout.regions_in(&planes).into_iter();
            let own = own.map(|region| Access { region: brick.in_bytes(region, element_size), ..hull });
            reserved.areas[slot] = self.area_for(hull, own, generous, reserved)?;
        }
        Ok(())
    }
}

/// What a stride in a buffer becomes where `hull` lies in `area`, which may have dropped the gaps between its rows.
fn packed(stride: usize, hull: Region, area: Area) -> usize {
    if hull.rows > 1 && stride >= hull.stride { stride / hull.stride * area.stride } else { stride }
}

impl Launch<'_> {
    /// Where the brick at `index` lies; `None` for another kind of argument or an empty brick.
    /// Offsets and strides are multiples of the element's size.
    pub fn brick(&self, index: usize) -> Option<BrickArea> {
        let (brick, element_size) = brick_at(&self.shapes, index)?;
        let (layout, areas) = (&brick.layout, &self.areas[slab_slots(&self.shapes, index)]);
        let mut slabs = layout.runs(2).zip(areas.iter().flatten()).map(|(planes, &area)| {
            let hull = brick.in_bytes(layout.hull_in(&planes), element_size);
            let strides = layout.strides.map(|stride| packed(stride * element_size, hull, area));
            Slab { block: area.block, offset: area.offset, strides, depth: planes.len() }
        });
        let (front, back) = (slabs.next()?, slabs.next());
        let [columns, rows, planes] = [layout.span(0), layout.span(1), layout.runs(2).next()?];
        Some(BrickArea {
            front,
            back,
            size: [columns.len(), rows.len(), front.depth + back.map_or(0, |back| back.depth)],
            start: [
                layout.origin[0] - columns.start,
                layout.origin[1] - rows.start,
                layout.origin[2] - planes.start,
            ],
            wraps: layout.wraps(),
        })
    }
}
