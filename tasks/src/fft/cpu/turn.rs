//! The first of the two passes that transform a long line, seen as a matrix.
//!
//! It transforms the columns, twiddles them and writes each as a row. A transform of the new columns then leaves the
//! line's spectrum in natural order.

use std::sync::Arc;

use bytemuck::Zeroable;
use num_complex::Complex;

use super::butterfly::Values;
use super::columns::Columns;
use super::lanes::{Cell, Float, Lanes, MAX_LANES, Vectors, with_lanes};
use super::panel::{Panel, transpose};
use super::pass::{Cut, Pass, Pieces, split_cells};
use crate::fft::roots::Roots;

/// How many cells are turned together, in the first-level cache.
const PANEL: usize = 128;

pub struct Turn<T: Float> {
    columns: Arc<Columns<T>>,
    roots: Roots,
    inverse: bool,
    scale: T,
}

impl<T: Float> Turn<T> {
    pub fn new(columns: Arc<Columns<T>>, inverse: bool, scale: T) -> Self {
        Self { roots: Roots::new(columns.axis.len * columns.width / 2), columns, inverse, scale }
    }

    #[inline(always)]
    fn root(&self, k: usize) -> Complex<T> {
        if self.inverse { self.roots.at::<T>(k).conj() } else { self.roots.at(k) }
    }

    fn run<L: Lanes<Real = T>>(&self, lanes: L, mut pieces: Pieces<T>, scratch: &mut [T]) {
        let Columns { width, strip, .. } = *self.columns;
        let (len, (panel, scratch)) = (self.columns.axis.len, split_cells::<L>(scratch, PANEL));
        let first = pieces.output.origin()[0] / len;
        for (line, output) in pieces.rows_apart() {
            for (rows, left) in output.chunks_mut(strip * len).zip((first..).step_by(strip)) {
                let (floats, source) =
                    (left..left + rows.len() / len, |y: usize| &line[y * width..][..width]);
                let cells = self.columns.transform(lanes, self.inverse, floats, &source, scratch);
                let columns = cells.chunks_exact(self.columns.pitch()).zip((left / 2..).step_by(L::COUNT));
                for (rows, (column, index)) in rows.chunks_mut(2 * len * L::COUNT).zip(columns) {
                    self.turn(lanes, column, index, rows, panel);
                }
            }
        }
    }

    /// Writes the lanes of a `column` of cells as `rows`, of which the first has this `index`.
    fn turn<L: Lanes<Real = T>>(
        &self,
        lanes: L,
        column: &[Cell<L>],
        index: usize,
        rows: &mut [T],
        panel: &mut [Cell<L>],
    ) {
        let len = self.columns.axis.len;
        // The twiddle of frequency k + lane in a row is that of k times that of the lane.
        let mut of_lanes = [Cell::<L>::zeroed(); MAX_LANES];
        for (row, [re, im]) in (index..index + rows.len() / (2 * len)).zip(&mut of_lanes) {
            for lane in 0..L::COUNT.min(len) {
                let factor = self.root(row * lane) * self.scale;
                (re.as_mut()[lane], im.as_mut()[lane]) = (factor.re, factor.im);
            }
        }
        for start in (0..len).step_by(PANEL) {
            let end = len.min(start + PANEL);
            let panel = &mut panel[..(end - start).next_multiple_of(L::COUNT)];
            lanes.run(
                #[inline(always)]
                || {
                    for (cell, k) in panel.iter_mut().zip(start..end) {
                        *cell = column[if self.inverse { k } else { self.columns.positions[k] as usize }];
                    }
                },
            );
            transpose(lanes, panel);
            for (number, row) in rows.chunks_exact_mut(2 * len).enumerate() {
                lanes.run(
                    #[inline(always)]
                    || {
                        let of_lanes = Values::load(lanes, &of_lanes[number]);
                        for (cells, k) in panel.chunks_exact_mut(L::COUNT).zip((start..).step_by(L::COUNT)) {
                            let factors = of_lanes * Values::splat(lanes, self.root((index + number) * k));
                            (Values::load(lanes, &cells[number]) * factors).store(&mut cells[number]);
                        }
                    },
                );
                let place = Panel { positions: [number], pitch: L::COUNT };
                place.scatter(lanes, [[&mut row[2 * start..2 * end]]], panel, |_, _| {});
            }
        }
    }
}

impl<T: Float> Pass<T> for Turn<T> {
    fn name(&self) -> &'static str {
        "fft_turn"
    }

    fn cut(&self) -> Cut {
        let Columns { axis, width, strip, .. } = &*self.columns;
        Cut::apart([width * axis.len; 2], strip * axis.len)
    }

    fn scratch(&self) -> usize {
        PANEL * 2 * self.columns.axis.vectors.lanes() + self.columns.scratch()
    }

    fn run(&self, pieces: Pieces<T>, scratch: &mut [T]) {
        with_lanes!(self.columns.axis.vectors, lanes => Turn::run(self, lanes, pieces, scratch));
    }
}
