//! Reductions: each task gets a private buffer, and the copies are combined in a tree.
//!
//! The tree is a binary counter over the order of submission, so it never depends on timing. The copies that are
//! left over are combined into the target when anything else uses it.

use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Runtime;
use super::owner::Owner;
use crate::data::access::{Access, Mode};
use crate::data::region::Region;
use crate::data::storage::{Storage, StorageId};
use crate::data::tracker::users::Predecessors;
use crate::data::view::OwnedTile;
use crate::error::contain;
use crate::graph::call_builder::CallBuilder;
use crate::graph::node::draft::Draft;
use crate::graph::node::ready::Ready;
use crate::graph::node::{NodeId, NodeRef};
use crate::graph::route::Route;
use crate::task::Task;
use crate::task::reduce::{Combiner, ReductionTasks};

/// The most regions of one buffer whose copies may be pending, since each new copy searches them all.
const MOST_TREES: usize = 64;

/// A task's private copy of part of a buffer.
pub(crate) struct PrivateCopy {
    /// The index of the task's argument.
    pub argument: usize,
    owner: Owner,
    /// All of the copy, in the shape of the target.
    tile: OwnedTile,
    target: OwnedTile,
    /// The target's bytes.
    region: Region,
    combiner: Combiner,
    tasks: Option<ReductionTasks>,
}

/// A private copy for each reduction of `draft`. Unless `is_recorded`, each will hold the identity when it is first used.
pub(crate) fn private_copies(runtime: &Runtime, draft: &Draft<'_>, is_recorded: bool) -> Vec<PrivateCopy> {
    let (runtime, mut copies) = (runtime.share(), Vec::new());
    for (argument, parameter) in draft.task().map_or(&[][..], Task::parameters).iter().enumerate() {
        let (Some(combiner), Some(target)) = (parameter.combiner, draft.args.tile(argument)) else {
            continue;
        };
        let (element, width) = (parameter.element, target.first_row().len());
        // A device makes zeros by itself, so those need neither an upload nor a task.
        let is_zeros = !is_recorded && contain(combiner.is_identity_zero).unwrap_or(false);
        let fill = (!is_zeros).then_some(combiner.fill);
        let owner = Owner::new(
            &runtime,
            Storage::unallocated(runtime.home(), element.array(width * target.height()), fill),
        );
        let copy = PrivateCopy {
            argument,
            tile: OwnedTile::of(target.moved_to(&owner, 0, width * element.size, element.array(1))),
            owner,
            target: OwnedTile::of(target),
            region: target.access(element.size, Mode::Write).region,
            combiner,
            tasks: parameter.reduction_tasks.clone(),
        };
        if !is_recorded && !is_zeros && copy.tasks.is_some() && draft.node().route().has(Route::DEVICE) {
            let fill = copy.fill_draft(&runtime, draft.node());
            if let Some(job) = runtime.submit_reduction_step(fill) {
                runtime.dispatch(job);
            }
        }
        copies.push(copy);
    }
    copies
}

impl PrivateCopy {
    pub fn storage(&self) -> &Arc<Storage> {
        self.owner.storage()
    }

    /// The task that fills the copy with the identity, where `reducer` runs if it can.
    pub fn fill_draft(&self, runtime: &Runtime, reducer: NodeRef<'_>) -> Draft<'_> {
        let task = self.tasks.as_ref().map_or_else(self.combiner.fill_task, |tasks| tasks.fill.clone());
        let mut draft = step(&task, &[&self.tile]);
        let has_kernel = task.kinds().next().is_some();
        if has_kernel && reducer.route().has(Route::DEVICE | Route::PLACEABLE) {
            draft.set_place(reducer.place());
            draft.mark(runtime.check(&draft, false).unwrap_or(0));
        }
        draft
    }

    /// The task that combines the copy into its target.
    pub fn combine_draft(&self, runtime: &Runtime) -> Draft<'_> {
        combine_draft(runtime, &self.combine_task(), &self.target, &self.tile)
    }

    fn combine_task(&self) -> Task {
        self.tasks.as_ref().map_or_else(self.combiner.combine_task, |tasks| tasks.combine.clone())
    }

    fn is_like(&self, other: &Self) -> bool {
        let shape = |copy: &Self| (copy.region, copy.tile.get().height(), copy.combiner.id);
        shape(self) == shape(other)
    }
}

fn step<'a>(task: &Task, tiles: &[&'a OwnedTile]) -> Draft<'a> {
    let call = tiles.iter().fold(CallBuilder::new(task), |call, tile| call.untyped_tile(tile.get()));
    call.finish().expect("a combiner's tasks take only these tiles")
}

fn combine_draft<'a>(
    runtime: &Runtime,
    task: &Task,
    earlier: &'a OwnedTile,
    later: &'a OwnedTile,
) -> Draft<'a> {
    let draft = step(task, &[earlier, later]);
    let is_placeable = task.kinds().next().is_some() && runtime.devices.may_exist();
    draft.mark(Route::COMBINES | if is_placeable { Route::PLACEABLE } else { 0 });
    draft
}

/// The copies for one region, oldest first, each with the height of the tree that it holds.
struct Tree {
    combine: Task,
    copies: Vec<(u32, PrivateCopy)>,
}

impl Tree {
    fn first(&self) -> &PrivateCopy {
        &self.copies[0].1
    }
}

/// The trees of each target.
#[derive(Default)]
pub(super) struct Reductions(Mutex<FxHashMap<StorageId, Vec<Tree>>>);

/// The pending reductions, under their lock. What could run user code is put off until that is released.
struct LockedReductions<'a> {
    runtime: &'a Runtime,
    targets: MutexGuard<'a, FxHashMap<StorageId, Vec<Tree>>>,
    ready: SmallVec<[Ready; 4]>,
    /// A copy may hold the last reference to a user's error.
    spent: SmallVec<[PrivateCopy; 4]>,
}

impl<'a> LockedReductions<'a> {
    fn lock(runtime: &'a Runtime) -> Self {
        Self { runtime, targets: runtime.reductions.0.lock(), ready: SmallVec::new(), spent: SmallVec::new() }
    }

    fn unlock(self) {
        let Self { runtime, targets, ready, spent } = self;
        drop(targets);
        drop(spent);
        for job in ready {
            runtime.dispatch(job);
        }
    }

    /// Combines into a target the trees whose first copy is `chosen`.
    fn combine_into(&mut self, target: &Storage, chosen: impl Fn(&PrivateCopy) -> bool) {
        let Some(trees) = self.targets.get_mut(&target.id()) else { return };
        for mut tree in trees.extract_if(.., |tree| chosen(tree.first())) {
            while let Some((_, later)) = tree.copies.pop() {
                let earlier = tree.copies.last().map_or(&later.target, |(_, earlier)| &earlier.tile);
                let draft = combine_draft(self.runtime, &tree.combine, earlier, &later.tile);
                self.ready.extend(self.runtime.submit_reduction_step(draft));
                self.spent.push(later);
            }
        }
        if trees.is_empty() {
            target.set_reducing(false);
            self.targets.remove(&target.id());
        }
    }

    /// Adds a copy to its tree, and combines the subtrees that this makes equally high.
    fn add(&mut self, new: PrivateCopy) {
        let trees = self.targets.entry(new.target.storage.id()).or_default();
        let at = trees.iter().position(|tree| tree.first().is_like(&new)).unwrap_or_else(|| {
            trees.push(Tree { combine: new.combine_task(), copies: Vec::new() });
            trees.len() - 1
        });
        let Tree { combine, copies } = &mut trees[at];
        copies.push((0, new));
        while let [.., (earlier_height, earlier), (later_height, later)] = &mut copies[..]
            && earlier_height == later_height
        {
            *earlier_height += 1;
            let draft = combine_draft(self.runtime, combine, &earlier.tile, &later.tile);
            self.ready.extend(self.runtime.submit_reduction_step(draft));
            self.spent.extend(copies.pop().map(|(_, copy)| copy));
        }
    }
}

/// Tracks a task that has reductions, or that uses a buffer with some pending.
#[cold]
pub(super) fn track_with_reductions(
    runtime: &Runtime,
    id: NodeId,
    accesses: &[Access<'_>],
    copies: Vec<PrivateCopy>,
    found: &mut Predecessors,
) {
    let mut reductions = LockedReductions::lock(runtime);
    for Access { storage, region, .. } in accesses {
        reductions
            .combine_into(storage, |first| first.region.intersects(region) || region.width == storage.bytes);
    }
    for new in &copies {
        let target = &new.target.storage;
        let is_crowded = reductions.targets.get(&target.id()).is_some_and(|trees| trees.len() >= MOST_TREES);
        reductions.combine_into(target, |first| {
            !first.is_like(new) && (is_crowded || first.region.intersects(&new.region))
        });
    }
    // From here on, other users of the targets wait for the lock, and so come after this task.
    for new in &copies {
        new.target.storage.set_reducing(true);
    }
    runtime.try_track(accesses, id, true, found);
    for new in copies {
        reductions.add(new);
    }
    reductions.unlock();
}

/// Combines all that is pending, for shutdown.
pub(super) fn combine_all(runtime: &Runtime) {
    let mut reductions = LockedReductions::lock(runtime);
    let targets: Vec<_> =
        reductions.targets.values().map(|trees| trees[0].first().target.storage.clone()).collect();
    for target in &targets {
        reductions.combine_into(target, |_| true);
    }
    reductions.unlock();
}
