//! Totals a range for each row of a block, at a cost per row that does not depend on the range's height.

use std::collections::HashMap;

use super::pyramid::{Summary, total_of_cells};
use super::sheet::Sheet;
use super::{BLOCK, HIGHEST_WITHOUT_PYRAMID, for_fold};
use crate::formula::cell::Real;
use crate::formula::range::{Pyramids, Range};
use crate::formula::total::{Fold, Total, single};

/// Up to this height, adding up each row's terms with vectors beats sharing them between rows without.
const HIGHEST_UNSHARED: i64 = 8;

/// So many totals stay in the second-level cache.
const MOST_STRETCHES: usize = 1 << 12;

pub(super) struct Windows<'a, T> {
    sheet: &'a Sheet<'a, T>,
    pyramids: &'a Pyramids,
    summary: &'a Summary<'a, T>,
    terms: Vec<T>,
    /// For each row, the total of its range down to some term, and of the rest.
    upper: Vec<Total<T>>,
    lower: Vec<Total<T>>,
    /// Long stretches that rows have asked for, by their pyramid. Rows that have the same keys ask for the same.
    stretches: HashMap<(usize, std::ops::Range<i64>), Total<T>>,
}

impl<'a, T: Real> Windows<'a, T> {
    pub fn new(sheet: &'a Sheet<'a, T>, pyramids: &'a Pyramids, summary: &'a Summary<'a, T>) -> Self {
        Self {
            sheet,
            pyramids,
            summary,
            terms: Vec::new(),
            upper: Vec::new(),
            lower: Vec::new(),
            stretches: HashMap::new(),
        }
    }

    /// The total of any `rows` of a range that has a pyramid.
    pub fn total(&mut self, range: &Range, rows: std::ops::Range<i64>) -> Total<T> {
        if rows.end - rows.start <= HIGHEST_UNSHARED {
            return total_of_cells(self.sheet, &range.terms, rows);
        }
        if self.stretches.len() == MOST_STRETCHES {
            self.stretches.clear();
        }
        let index = self.pyramids.index(range).expect("a range that grows has a pyramid");
        let total = || self.summary.total(self.pyramids, index, self.sheet, rows.clone());
        *self.stretches.entry((index, rows.clone())).or_insert_with(total)
    }

    /// Merges the range into the totals of the rows from `row` down.
    pub fn merge_into(&mut self, range: &Range, row: i64, totals: &mut [Total<T>]) {
        let (fold, rows) = (range.terms.fold, totals.len());
        self.terms.resize(2 * BLOCK, T::EMPTY);
        self.upper.resize(rows, fold.nothing());
        self.lower.resize(rows, fold.nothing());
        match range.height().filter(|_| !range.is_fixed()) {
            Some(height) if height <= HIGHEST_UNSHARED || range.is_weighted() => {
                return self.unshared(range, row, totals);
            }
            Some(height) if height < rows as i64 => self.sliding(range, height as usize, row),
            _ => self.overlapping(range, row),
        }
        for_fold!(fold, FOLD => {
            for (total, (&upper, &lower)) in totals.iter_mut().zip(self.upper.iter().zip(&self.lower)) {
                *total = FOLD.merge(*total, FOLD.merge(upper, lower));
            }
        });
    }

    fn unshared(&mut self, range: &Range, row: i64, totals: &mut [Total<T>]) {
        let terms = &mut self.terms[..totals.len()];
        for first in range.at(row) {
            self.sheet.terms(&range.terms, first, row, terms);
            for_fold!(range.terms.fold, FOLD => {
                for (total, &term) in totals.iter_mut().zip(&*terms) {
                    *total = FOLD.merge(*total, single(term));
                }
            });
        }
    }

    /// Any `height` rows in succession have a term in common.
    fn sliding(&mut self, range: &Range, height: usize, row: i64) {
        let (fold, terms) = (range.terms.fold, &mut self.terms[..self.upper.len() + height - 1]);
        self.sheet.terms(&range.terms, range.at(row).start, row, terms);
        for (run, (upper, lower)) in
            self.upper.chunks_mut(height).zip(self.lower.chunks_mut(height)).enumerate()
        {
            let (terms, steps) = (&terms[run * height..], upper.len() - 1);
            let above = &terms[..steps];
            let common = &terms[steps..height];
            let below = &terms[height..][..steps];
            spread(fold, above, fold.total(common), below, upper, lower);
        }
    }

    /// All rows of the block have terms in common.
    fn overlapping(&mut self, range: &Range, row: i64) {
        let (first, last) = (range.at(row), range.at(row + self.upper.len() as i64 - 1));
        let pyramid =
            self.pyramids.index(range).filter(|_| Pyramids::is_needed(range, HIGHEST_WITHOUT_PYRAMID));
        let common = match pyramid {
            Some(index) => self.summary.total(self.pyramids, index, self.sheet, last.start..first.end),
            None => total_of_cells(self.sheet, &range.terms, last.start..first.end),
        };
        let (above, below) = self.terms.split_at_mut((last.start - first.start) as usize);
        let below = &mut below[..(last.end - first.end) as usize];
        self.sheet.terms(&range.terms, first.start, row, above);
        self.sheet.terms(&range.terms, first.end, row, below);
        spread(range.terms.fold, above, common, below, &mut self.upper, &mut self.lower);
    }
}

/// Gives each row the total that all have in `common`, and its share of the terms just `above` and `below` that.
/// The first row has all of those above, and each next row one fewer; the last has all of those below.
fn spread<T: Real>(
    fold: Fold,
    above: &[T],
    common: Total<T>,
    below: &[T],
    upper: &mut [Total<T>],
    lower: &mut [Total<T>],
) {
    let (with_above, without) = upper.split_at_mut(above.len());
    without.fill(common);
    fold.scan(common, above, true, |index, total| with_above[index] = total);
    let (without, with_below) = lower.split_at_mut(lower.len() - below.len());
    without.fill(fold.nothing());
    fold.scan(fold.nothing(), below, false, |index, total| with_below[index] = total);
}
