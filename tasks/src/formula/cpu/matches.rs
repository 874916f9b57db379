//! Sorts terms by their keys, and finds those that meet a row's criteria.

use std::cmp::Ordering;
use std::ops::Range;

use super::sheet::Sheet;
use crate::formula::cell::Real;
use crate::formula::program::{Matches, NodeId};
use crate::formula::range::between;

/// What is no number sorts last.
fn sortable<T: Real>(key: T) -> T {
    if key.nan() { T::INFINITY } else { key }
}

impl<T: Real> Sheet<'_, T> {
    /// Adds the order of some rows by the `keys`, and a column with their `terms` in that order.
    pub fn add_sorted(&mut self, terms: usize, keys: &[usize], rows: Range<usize>) {
        let mut order = Vec::from_iter(rows);
        // The sort is stable, so the first key ends up deciding. Each travels with its row, to spare the cache.
        for &key in keys.iter().rev() {
            let mut pairs = Vec::from_iter(order.iter().map(|&row| (sortable(self.helper(key)[row]), row)));
            pairs.sort_by(|a, b| a.0.partial_cmp(&b.0).unwrap_or(Ordering::Equal));
            order = pairs.into_iter().map(|(_, row)| row).collect();
        }
        self.helpers.push(order.iter().map(|&row| self.helper(terms)[row]).collect());
        self.orders.push(order);
    }

    /// The stretch of the sorted column that `row` takes, given the values of its criteria.
    pub(in crate::formula) fn stretch(
        &self,
        matches: &Matches,
        row: i64,
        value: impl Fn(NodeId) -> T,
    ) -> Range<i64> {
        let order = &self.orders[matches.order.index];
        let (mut low, mut high) = (0, order.len());
        for bound in &matches.bounds {
            let (keys, value) = (self.helper(bound.key), value(bound.value));
            let is_before = |&row: &usize| keys[row] < value || bound.is_after_equals && keys[row] == value;
            let position = low + order[low..high].partition_point(is_before);
            *(if bound.is_upper { &mut high } else { &mut low }) = position;
        }
        if let Some(rows) = matches.rows.map(|ends| between(ends, row)) {
            [low, high] = [rows.start, rows.end]
                .map(|end| low + order[low..high].partition_point(|&row| (row as i64) < end));
        }
        low as i64..high as i64
    }
}
