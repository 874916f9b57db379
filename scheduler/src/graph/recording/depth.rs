//! Gives each call of a list a number that depends on those of the earlier calls that it conflicts with.

use rustc_hash::FxHashMap;

use super::RecordedNodes;
use crate::data::access::Access;
use crate::data::storage::StorageId;
use crate::data::tracker::Tracker;
use crate::data::tracker::users::Predecessors;
use crate::graph::node::draft::Draft;
use crate::raw::links::Dependency;

#[derive(Default)]
pub(super) struct Depths {
    trackers: FxHashMap<StorageId, Tracker>,
    /// Empty nodes, which stand for the calls in the trackers.
    nodes: RecordedNodes,
    depths: FxHashMap<Dependency, usize>,
}

impl Depths {
    /// Adds a call, and returns the depth that `choose` gives it. That is told the greatest depth among the calls that it
    /// must follow, and gives no less.
    pub fn add(&mut self, accesses: &[Access<'_>], choose: impl FnOnce(Option<usize>) -> usize) -> usize {
        let Self { trackers, nodes, depths } = self;
        let (own, mut found) = (nodes.push(Draft::join()).dependency(), Predecessors::default());
        for Access { storage, region, mode } in accesses {
            let tracker = trackers.entry(storage.id()).or_insert_with(|| Tracker::new(storage.bytes));
            tracker.access(own, *region, mode.writes(), &mut found, &mut |tasks| {
                let join = nodes.push(Draft::join()).dependency();
                let depth = deepest(depths, tasks);
                depths.extend(depth.map(|depth| (join, depth)));
                Some(join)
            });
        }
        let depth = choose(deepest(depths, &found));
        depths.insert(own, depth);
        depth
    }
}

#[allow(clippy::mutable_key_type, reason = "a dependency is hashed by its address and generation")]
fn deepest(depths: &FxHashMap<Dependency, usize>, tasks: &[Dependency]) -> Option<usize> {
    tasks.iter().filter_map(|task| depths.get(task)).copied().max()
}
