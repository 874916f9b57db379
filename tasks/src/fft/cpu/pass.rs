//! One trip through the data, in pieces that do not depend on each other.

use bytemuck::cast_slice_mut;

use super::lanes::{Cell, Lanes};
use crate::api::{Tile, TileMut};

/// How a pass sees a buffer of `f32`: as rows of `width`, cut into pieces.
#[derive(Clone, Copy)]
pub struct Cut {
    pub width: usize,
    /// The width and height of a piece. The last in a row may be narrower.
    pub piece: [usize; 2],
}

impl Cut {
    /// Each row is a piece.
    pub fn rows(width: usize) -> Self {
        Self { width, piece: [width, 1] }
    }
}

/// A rectangle of whole pieces.
pub struct Pieces<'a> {
    /// Absent in place.
    pub input: Option<Tile<'a, f32>>,
    pub output: TileMut<'a, f32>,
}

impl Pieces<'_> {
    /// Row `y` of what is to be read.
    #[inline(always)]
    pub fn source(&self, y: usize) -> &[f32] {
        match &self.input {
            Some(input) => input.row(y),
            None => self.output.row(y),
        }
    }
}

/// One trip through the data.
pub trait Pass: Send + Sync {
    /// The name of its task, as traces show it.
    fn name(&self) -> &'static str;
    /// How many columns to run as a piece of their own, so that no two pieces write the same cache line.
    /// Sharing one can double the time of a pass.
    fn lead(&self, _output: &[f32]) -> usize {
        0
    }
    /// The cuts of the input and of the output.
    fn cuts(&self) -> [Cut; 2];
    /// How many `f32` of scratch `run` needs.
    fn scratch(&self) -> usize;
    fn run(&self, pieces: Pieces, scratch: &mut [f32]);
}

/// Divides scratch into `count` cells and the rest.
pub fn split_cells<L: Lanes>(scratch: &mut [f32], count: usize) -> (&mut [Cell<L>], &mut [f32]) {
    let (cells, rest) = scratch.split_at_mut(count * 2 * L::COUNT);
    (cast_slice_mut(cells), rest)
}
