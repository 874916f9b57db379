//! The cells that a formula reads.

use super::{for_fold, vectorised};
use crate::formula::cell::Real;
use crate::formula::range::Terms;
use crate::formula::total::Fold;

/// Columns that go on for ever: text above their buffers, and empty cells below.
pub struct Sheet<'a, T> {
    pub columns: Vec<&'a [T]>,
    /// The row of each buffer's first cell.
    pub first_row: i64,
    /// The helper columns that have been computed, from row 0, and the rows of those that are sorted.
    pub helpers: Vec<Vec<T>>,
    pub orders: Vec<Vec<usize>>,
}

impl<T: Real> Sheet<'_, T> {
    pub fn longest(&self) -> usize {
        self.columns.iter().map(|cells| cells.len()).max().unwrap_or(0)
    }

    /// The rows of a helper column.
    pub fn rows(&self) -> usize {
        self.longest() + self.first_row as usize
    }

    pub fn helper(&self, column: usize) -> &[T] {
        &self.helpers[column - self.columns.len()]
    }

    pub fn cell(&self, column: usize, row: i64) -> T {
        let mut cell = [T::EMPTY];
        self.read(column, row, &mut cell, |_, cell| cell);
        cell[0]
    }

    /// Sets each of `out` to `update(itself, cell)`, for the cells from `row` down.
    #[inline(always)]
    pub fn read(&self, column: usize, row: i64, out: &mut [T], update: impl Fn(T, T) -> T) {
        let (cells, index) = match self.columns.get(column) {
            Some(&cells) => (cells, row - self.first_row),
            None => (self.helper(column), row),
        };
        let (above, rest) = out.split_at_mut((-index).clamp(0, out.len() as i64) as usize);
        let cells = &cells[index.clamp(0, cells.len() as i64) as usize..];
        let (within, below) = rest.split_at_mut(cells.len().min(rest.len()));
        for (out, &cell) in within.iter_mut().zip(cells) {
            *out = update(*out, cell);
        }
        for (outside, cell) in [(above, T::TEXT), (below, T::EMPTY)] {
            for out in outside {
                *out = update(*out, cell);
            }
        }
    }

    /// Writes the terms from `first` on. If a factor is pinned, the first is for `row`, and each next one for the
    /// row below.
    pub(in crate::formula) fn terms(&self, terms: &Terms, first: i64, row: i64, out: &mut [T]) {
        for (index, factor) in terms.factors.iter().enumerate() {
            let (column, start) = (factor.column, first + factor.shift);
            if factor.pinned {
                let weight = Fold::Sum.term(self.cell(column, start - row));
                vectorised!({
                    for out in out.iter_mut() {
                        *out = if index == 0 { weight } else { times(*out, weight) };
                    }
                });
            } else if index == 0 {
                for_fold!(terms.fold, FOLD => { self.read(column, start, out, #[inline(always)] |_, cell| FOLD.term(cell)) });
            } else {
                vectorised!({
                    self.read(
                        column,
                        start,
                        out,
                        #[inline(always)]
                        |out, cell| times(out, Fold::Sum.term(cell)),
                    )
                });
            }
        }
    }
}

#[inline(always)]
fn times<T: Real>(x: T, y: T) -> T {
    (x * y).checked([x, y])
}
