//! Makes a kernel's arguments of a launch's operands, of which a brick has many.

use cerium::Shape;
use cerium::device::{BrickArea, Slab};

use super::memory::{Blocks, Rows};

/// Where one operand lies in its argument, in elements.
pub struct Piece {
    pub argument: usize,
    pub start: usize,
    pub width: usize,
    pub stride: usize,
}

impl Piece {
    pub fn whole(argument: usize) -> Self {
        Self { argument, start: 0, width: usize::MAX, stride: 0 }
    }

    fn index(&self, at: usize) -> usize {
        self.start + at / self.width * self.stride + at % self.width
    }
}

/// Runs `body` on the `count` arguments that the operands are pieces of.
pub fn assembled<R>(
    pieces: &[Piece],
    operands: &mut [Vec<u32>],
    count: usize,
    body: impl FnOnce(&mut [Vec<u32>]) -> R,
) -> R {
    let mut arguments = vec![Vec::new(); count];
    for (piece, values) in pieces.iter().zip(&*operands) {
        let argument = &mut arguments[piece.argument];
        for (at, &value) in values.iter().enumerate() {
            argument.resize(argument.len().max(piece.index(at) + 1), 0);
            argument[piece.index(at)] = value;
        }
    }
    let outcome = body(&mut arguments);
    for (piece, values) in pieces.iter().zip(operands) {
        for (at, value) in values.iter_mut().enumerate() {
            *value = arguments[piece.argument][piece.index(at)];
        }
    }
    outcome
}

/// The rectangles of a brick that have no seam.
pub fn pieces_of_brick(
    argument: usize,
    shape: Shape,
    area: BrickArea,
    blocks: &Blocks,
    lends: bool,
) -> Result<Vec<(Piece, Rows)>, String> {
    // Each run has its start in the brick, its start in the area, and its length.
    let runs = |axis: usize, side: usize| {
        let (mut runs, mut done) = (Vec::new(), 0);
        while done < side {
            let start = (area.start[axis] + done) % area.size[axis];
            let len = (side - done).min(area.size[axis] - start);
            runs.push((done, start, len));
            done += len;
        }
        runs
    };
    let mut pieces = Vec::new();
    for k in 0..shape.depth() {
        let z = (area.start[2] + k) % area.size[2];
        let (Slab { block, offset, strides, .. }, z) = match z.checked_sub(area.front.depth) {
            None => (area.front, z),
            Some(z) => (area.back.ok_or("a brick lacks planes")?, z),
        };
        for (j, y, height) in runs(1, shape.height()) {
            for (i, x, width) in runs(0, shape.width()) {
                let start = i + shape.width() * (j + shape.height() * k);
                let offset = offset + 4 * x + y * strides[0] + z * strides[1];
                let rows = blocks.rows_at(block, [offset, 4 * width, height, strides[0]], lends)?;
                pieces.push((Piece { argument, start, width, stride: shape.width() }, rows));
            }
        }
    }
    Ok(pieces)
}
