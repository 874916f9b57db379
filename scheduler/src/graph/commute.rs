//! Lets tasks take turns with a region in whichever order they become ready.
//!
//! The tracker sees such tasks as readers, so they do not wait for each other, and a [`Limit`] of one keeps them
//! apart. A *barrier*, which is an empty node that writes the region, comes before a group of them and after it.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::limit::Limit;
use super::node::body::Body;
use crate::data::access::Access;
use crate::data::region::Region;

/// The most groups that are open on one buffer, since each other access to it looks at them all.
const MOST_GROUPS: usize = 1024;

/// The open groups of one buffer. Their regions do not overlap.
#[derive(Default)]
pub(crate) struct CommuteGroups(FxHashMap<Region, Limit>);

impl CommuteGroups {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Ends the groups whose regions are `chosen`, each with a barrier.
    pub fn close(&mut self, chosen: impl Fn(&Region) -> bool, mut barrier: impl FnMut(Region)) {
        for (region, _) in self.0.extract_if(|region, _| chosen(region)) {
            barrier(region);
        }
    }

    /// Before a task enters any group, since none of its own may be closed before it has been tracked.
    pub fn close_all_if_crowded(&mut self, barrier: impl FnMut(Region)) {
        if self.0.len() >= MOST_GROUPS {
            self.close(|_| true, barrier);
        }
    }

    /// The limit of the group for exactly this region, which is opened if need be.
    pub fn enter(&mut self, region: Region, mut barrier: impl FnMut(Region)) -> Limit {
        if let Some(limit) = self.0.get(&region) {
            return limit.clone();
        }
        self.close(|other| other.intersects(&region), &mut barrier);
        barrier(region);
        self.0.entry(region).or_insert_with(|| Limit::new(1)).clone()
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
