//! How many work-items a generated kernel is launched with.

use super::{Generated, Located};
use crate::launch::Limits;
use crate::plan::Strategy;

/// Work-items in a group that reduces: enough to hide latency, and a tree of only eight levels.
const REDUCING_GROUP: usize = 256;
/// Such groups for each compute unit. An NVIDIA multiprocessor holds this many at once if a work-item has up to 40
/// registers. With 8, two of which then run after the rest, a round of conjugate gradients takes 10% longer.
const GROUPS_FOR_EACH_UNIT: usize = 6;

/// The work-items of one launch. Without `local`, the launcher chooses the work-group.
#[derive(Clone, Copy)]
pub(super) struct Grid {
    pub global: [usize; 3],
    pub local: Option<[usize; 3]>,
}

impl Grid {
    /// The work-items in a group, and the groups, of a launch that has fixed them.
    pub fn members_and_groups(&self) -> (usize, usize) {
        let members = self.local.map_or(1, |local| local[0] * local[1]);
        (members, self.global[0] * self.global[1] / members)
    }
}

impl Generated {
    /// Whether one work-item runs the whole call.
    pub(in crate::launch) fn is_serial(&self, call: &Located<'_>) -> bool {
        self.signature.is_serial() || call.variant.strategies().any(|strategy| strategy == Strategy::Alone)
    }

    /// The work-items that a call has work for, along each axis.
    pub(in crate::launch) fn shares(&self, call: &Located<'_>) -> [usize; 3] {
        let (mut shares, neighbours) = (call.indices.counts, call.variant.neighbours);
        shares[neighbours.axis()] = shares[neighbours.axis()].div_ceil(neighbours.count());
        if self.is_serial(call) { [1; 3] } else { shares }
    }

    /// For a kernel that allows groups of `most` work-items.
    pub(super) fn grid(&self, call: &Located<'_>, most: usize, limits: &Limits) -> Grid {
        let (shares, variant) = (self.shares(call), &call.variant);
        if self.is_serial(call) {
            return Grid { global: shares, local: Some([1; 3]) };
        } else if !variant.is_persistent() {
            return Grid { global: shares, local: None };
        }
        // The body may have any loops, and a work-item that is alone in its group cannot be led astray by a barrier.
        let wanted = if limits.adds_barriers { 1 } else { REDUCING_GROUP };
        let mut members = wanted.min(most).min(limits.max_work_items[0]);
        for (argument, strategy) in self.signature.reductions().zip(variant.strategies()) {
            if let Strategy::Registers(len @ 1..) = strategy {
                let room = limits.local_memory / variant.strategies().count();
                members = members.min(room / (usize::from(len) * argument.size));
            }
        }
        let members = 1 << members.ilog2();
        // A narrow range of two dimensions fills the group with rows.
        let rows = if shares[1] > 1 { members / shares[0].min(members).next_power_of_two() } else { 1 };
        let rows = rows.min(1 << limits.max_work_items[1].ilog2());
        let (columns, groups) = (members / rows, GROUPS_FOR_EACH_UNIT * limits.compute_units);
        let across = shares[0].div_ceil(columns).min(groups);
        let down = shares[1].div_ceil(rows).min(groups / across);
        Grid { global: [across * columns, down * rows, 1], local: Some([columns, rows, 1]) }
    }
}
