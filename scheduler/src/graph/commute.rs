//! Lets tasks take turns with a region in whichever order they become ready.
//!
//! The tracker sees such tasks as readers, so they do not wait for each other, and a [`Limit`] of one keeps them
//! apart. A *barrier*, which is an empty node that writes the region, comes before a group of them and after it.

use std::collections::BTreeMap;

use smallvec::SmallVec;

use super::limit::Limit;
use super::node::body::Body;
use crate::data::access::Access;
use crate::data::region::Region;

/// The most groups that are open on one buffer. Another access to it may have to look at them all, if their regions
/// are interleaved as a matrix's columns are.
const MOST_GROUPS: usize = 1024;

/// The open groups of one buffer.
#[derive(Default)]
pub(crate) struct CommuteGroups {
    /// By where their regions start. Those do not overlap, and none is empty.
    groups: BTreeMap<usize, (Region, Limit)>,
    /// No region reaches further than this from its start.
    longest: usize,
}

impl CommuteGroups {
    pub fn is_empty(&self) -> bool {
        self.groups.is_empty()
    }

    /// Ends the groups that overlap `region`, each with a barrier.
    pub fn close(&mut self, region: Region, mut barrier: impl FnMut(Region)) {
        let near = self.groups.range(region.start.saturating_sub(self.longest)..region.end());
        let met: SmallVec<[Region; 4]> =
            near.map(|(_, (other, _))| *other).filter(|other| other.intersects(&region)).collect();
        for other in met {
            self.groups.remove(&other.start);
            barrier(other);
        }
        if self.is_empty() {
            self.longest = 0;
        }
    }

    /// Before a task enters any group, since none of its own may be closed before it has been tracked.
    pub fn close_all_if_crowded(&mut self, barrier: impl FnMut(Region)) {
        if self.groups.len() >= MOST_GROUPS {
            std::mem::take(self).groups.into_values().map(|(region, _)| region).for_each(barrier);
        }
    }

    /// The limit of the group for exactly this region, which is opened if need be.
    pub fn enter(&mut self, region: Region, mut barrier: impl FnMut(Region)) -> Limit {
        if let Some((_, limit)) = self.groups.get(&region.start).filter(|(other, _)| *other == region) {
            return limit.clone();
        }
        self.close(region, &mut barrier);
        barrier(region);
        self.longest = self.longest.max(region.end() - region.start);
        let limit = Limit::turn();
        self.groups.insert(region.start, (region, limit.clone()));
        limit
    }
}

/// An access, and whether it commutes.
pub(crate) type MarkedAccess<'a> = (Access<'a>, bool);

/// A node's accesses, sorted by storage, with those that commute marked.
pub(crate) fn marked_accesses(body: &Body) -> SmallVec<[MarkedAccess<'_>; 6]> {
    let arguments = body.args.accesses_by_parameter().map(|(parameter, access)| {
        let commutes = body.task().is_some_and(|task| task.parameters()[parameter].commutes);
        (access, commutes && !access.region.is_empty())
    });
    let others = body.other_accesses().iter().map(|access| (access.get(), false));
    let mut accesses: SmallVec<[_; 6]> = arguments.chain(others).collect();
    accesses.sort_unstable_by_key(|(access, _)| access.storage.id());
    accesses
}
