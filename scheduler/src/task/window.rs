//! Some of a call's indices, with the parts of its buffers that those use.

use std::ops::Range;

use super::shapes::Shapes;
use super::split::{Chunk, Division};
use crate::data::access::OwnedAccess;
use crate::data::region::Region;

/// A window of a long axis starts at a multiple of this, so that vectors stay aligned and cache lines are not shared.
const ALIGNMENT: usize = 64;

/// What a window uses of one buffer argument.
pub(crate) struct Narrowed {
    pub access: OwnedAccess,
    /// A CPU body borrows all of a slice that is not split, so nothing may be stored into any of that meanwhile.
    pub on_host: OwnedAccess,
    /// The column and the row, in the argument, where that begins.
    pub origin: [usize; 2],
    pub rows: usize,
}

pub(crate) struct Window {
    pub indices: Chunk,
    /// One for each buffer parameter.
    pub arguments: Vec<Narrowed>,
}

impl Window {
    /// The indices between two fractions of the slowest axis of a [divisible](super::Task::is_divisible) call's range,
    /// unless there are none. Windows whose fractions meet leave no index out.
    pub fn of(shapes: &Shapes<'_>, division: &Division, fractions: Range<f64>) -> Option<Self> {
        let axis = division.slowest_axis();
        let len = division.range[axis];
        let unit = if axis == 0 && len >= ALIGNMENT * ALIGNMENT { ALIGNMENT } else { 1 };
        let at = |fraction: f64| len.min((fraction * len.div_ceil(unit) as f64).round() as usize * unit);
        let (start, end) = (at(fractions.start), at(fractions.end));
        if start >= end {
            return None;
        }
        let indices = division.whole().narrowed(axis, start..end);
        let reach = shapes.task.derived()?.reach(shapes, &indices);
        let narrow = |(at, buffer): (usize, &super::BufferParameter)| {
            let (whole, tile) = (shapes.packed.access(at), shapes.packed.tile(buffer.index)?);
            let (width, height, reach) = (tile.first_row().len(), tile.height(), &reach[buffer.index]);
            let [columns, rows] = match division.split_of(buffer.index) {
                Some(split) => split.part(width, height, &indices),
                None if whole.mode.writes() || width == 0 => [0..width, 0..height],
                None if height == 1 => [reach.start.min(width)..reach.end.min(width), 0..1],
                None => [0..width, (reach.start / width).min(height)..reach.end.div_ceil(width).min(height)],
            };
            let (origin, size) = ([columns.start, rows.start], buffer.element_size);
            let first = tile.first_row().start() + rows.start * tile.stride() + columns.start * size;
            let region = Region::strided(first, columns.len() * size, rows.len(), tile.stride());
            let access = OwnedAccess { region, ..whole.into_owned() };
            let is_borrowed_whole = !buffer.is_tile && division.split_of(buffer.index).is_none();
            let on_host = if is_borrowed_whole { whole.into_owned() } else { access.clone() };
            Some(Narrowed { access, on_host, origin, rows: rows.len() })
        };
        let arguments = shapes.packed.buffers().iter().enumerate().map(narrow).collect::<Option<_>>()?;
        Some(Self { indices, arguments })
    }

    pub fn sizes(&self) -> impl Iterator<Item = usize> {
        self.arguments.iter().map(|argument| argument.access.region.bytes())
    }
}
