//! One trip through the data, in pieces that do not depend on each other.

use std::sync::Arc;

use bytemuck::cast_slice_mut;

use super::lanes::{Cell, Lanes};
use crate::api::{Tile, TileMut};

/// The passes of an operation, in order.
pub type Passes<T> = Vec<Arc<dyn Pass<T>>>;

/// How a pass sees the numbers that it writes: as rows of `width`, cut into pieces.
#[derive(Clone, Copy)]
pub struct Cut {
    pub width: usize,
    /// The width and height of a piece. The last in a row may be narrower.
    pub piece: [usize; 2],
    /// The width of the rows that it reads, if it cannot work in place.
    pub reads: Option<usize>,
}

impl Cut {
    pub fn in_place(width: usize, piece: [usize; 2]) -> Self {
        Self { width, piece, reads: None }
    }

    /// Each row of the input makes one of the output, in pieces of this width.
    pub fn apart([from, to]: [usize; 2], piece: usize) -> Self {
        Self { width: to, piece: [piece.min(to), 1], reads: Some(from) }
    }
}

/// A rectangle of whole pieces.
pub struct Pieces<'a, T> {
    /// All the rows, and not only those of the pieces. It is absent in place.
    pub input: Option<Tile<'a, T>>,
    /// Those of a filter, unless it keeps a ring.
    pub gains: &'a [T],
    pub output: TileMut<'a, T>,
}

impl<'a, T: Copy> Pieces<'a, T> {
    /// The part of the input that lies where the output does.
    pub fn input_tile(&self) -> Option<Tile<'a, T>> {
        let ([x, y], output) = (self.output.origin(), &self.output);
        self.input.as_ref().map(|input| input.tile(x..x + output.width(), y..y + output.height()))
    }

    /// The rows of the output, each filled from the input, if there is one, as its turn comes.
    pub fn rows_in_place(&mut self) -> impl Iterator<Item = &mut [T]> {
        let input = self.input_tile();
        self.output.rows_mut().enumerate().map(move |(y, row)| {
            if let Some(input) = &input {
                row.copy_from_slice(input.row(y));
            }
            row
        })
    }

    /// Each whole row of the input, with the pieces' part of the row that it makes.
    pub fn rows_apart(&mut self) -> impl Iterator<Item = (&'a [T], &mut [T])> {
        let input = self.input.as_ref().expect("a pass that cannot work in place gets an input");
        let [_, top] = self.output.origin();
        input.tile(0..input.width(), top..input.height()).rows().zip(self.output.rows_mut())
    }
}

/// One trip through the data.
pub trait Pass<T>: Send + Sync {
    /// The name of its task, as traces show it.
    fn name(&self) -> &'static str;
    /// How many columns to run as a piece of their own, so that no two pieces write the same cache line.
    /// Sharing one can double the time of a pass.
    fn lead(&self, _output: &[T]) -> usize {
        0
    }
    fn cut(&self) -> Cut;
    /// How many numbers of scratch `run` needs.
    fn scratch(&self) -> usize {
        0
    }
    fn run(&self, pieces: Pieces<T>, scratch: &mut [T]);
}

/// Divides scratch into `count` cells and the rest.
pub fn split_cells<L: Lanes>(scratch: &mut [L::Real], count: usize) -> (&mut [Cell<L>], &mut [L::Real]) {
    let (cells, rest) = scratch.split_at_mut(count * 2 * L::COUNT);
    (cast_slice_mut(cells), rest)
}
