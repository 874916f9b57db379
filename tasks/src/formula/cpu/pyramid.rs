//! Builds and reads the [`Pyramids`] of long ranges.

use std::ops::Range;

use super::sheet::Sheet;
use crate::formula::cell::Real;
use crate::formula::range::{FAN, Pyramids, Terms, levels};
use crate::formula::total::Total;

/// Terms under an entry of the lowest level.
const GROUP: usize = 128;

/// The entries of all pyramids, level by level. Each place on a level has one entry of every pyramid, so that a
/// stretch of rows is one stretch of memory.
pub struct Summary<'a, T> {
    pub entries: &'a [Total<T>],
    /// The rows covered.
    pub extent: usize,
}

impl<T: Real> Summary<'_, T> {
    /// Places on the lowest level, and on all levels.
    pub fn places(extent: usize) -> (usize, usize) {
        (extent / GROUP, levels(extent / GROUP).sum())
    }

    /// Fills the lowest level from the place `first` on.
    pub(in crate::formula) fn fill_lowest(
        pyramids: &Pyramids,
        sheet: &Sheet<T>,
        first: usize,
        entries: &mut [Total<T>],
    ) {
        for (place, entries) in (first..).zip(entries.chunks_mut(pyramids.terms.len())) {
            let start = (place * GROUP) as i64;
            for (entry, terms) in entries.iter_mut().zip(&pyramids.terms) {
                *entry = total_of_cells(sheet, terms, start..start + GROUP as i64);
            }
        }
    }

    /// Fills the other levels from the lowest.
    pub(in crate::formula) fn fill_upper(pyramids: &Pyramids, extent: usize, mut entries: &mut [Total<T>]) {
        let count = pyramids.terms.len();
        for places in levels(extent / GROUP) {
            let (level, above) = entries.split_at_mut(places * count);
            for (below, place) in level.chunks_exact(FAN * count).zip(above.chunks_mut(count)) {
                for (index, Terms { fold, .. }) in pyramids.terms.iter().enumerate() {
                    place[index] =
                        below[index..].iter().step_by(count).fold(fold.nothing(), |a, &b| fold.merge(a, b));
                }
            }
            entries = above;
        }
    }

    /// The total of some terms of the pyramid at `index`.
    pub(in crate::formula) fn total(
        &self,
        pyramids: &Pyramids,
        index: usize,
        sheet: &Sheet<T>,
        rows: Range<i64>,
    ) -> Total<T> {
        let (terms, count) = (&pyramids.terms[index], pyramids.terms.len());
        let [start, end] = [rows.start, rows.end].map(|row| row.clamp(0, self.extent as i64) as usize);
        let (mut low, mut high) = (start.div_ceil(GROUP), end / GROUP);
        let cells = |from: usize, to: usize| total_of_cells(sheet, terms, from as i64..to as i64);
        if low >= high {
            return cells(start, end);
        }
        let mut upper = cells(start, low * GROUP);
        let mut lower = cells(high * GROUP, end);
        let mut level = self.entries;
        for places in levels(self.extent / GROUP) {
            while low < high && low % FAN != 0 {
                upper = terms.fold.merge(upper, level[low * count + index]);
                low += 1;
            }
            while low < high && high % FAN != 0 {
                high -= 1;
                lower = terms.fold.merge(level[high * count + index], lower);
            }
            (low, high, level) = (low / FAN, high / FAN, &level[places * count..]);
        }
        terms.fold.merge(upper, lower)
    }
}

pub(super) fn total_of_cells<T: Real>(sheet: &Sheet<T>, terms: &Terms, rows: Range<i64>) -> Total<T> {
    let (mut total, mut group) = (terms.fold.nothing(), [T::EMPTY; GROUP]);
    for start in rows.clone().step_by(GROUP) {
        let group = &mut group[..(rows.end - start).min(GROUP as i64) as usize];
        sheet.terms(terms, start, 0, group);
        total = terms.fold.merge(total, terms.fold.total(group));
    }
    total
}
