//! Reductions: each task gets a private buffer, and the copies are combined in a tree.
//!
//! The tree is a binary counter over the order of submission, so it never depends on timing. The copies that are
//! left over are combined into the target when anything else uses it.

use std::sync::Arc;

use super::Runtime;
use super::owner::Owner;
use super::pending::PutOff;
use crate::data::access::Mode;
use crate::data::region::Region;
use crate::data::storage::Storage;
use crate::data::view::OwnedTile;
use crate::error::contain;
use crate::graph::call_builder::CallBuilder;
use crate::graph::node::NodeRef;
use crate::graph::node::draft::Draft;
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

    /// The buffer that the copy is combined into.
    pub fn target(&self) -> &Storage {
        &self.target.storage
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

/// The private copies that wait to be combined into one buffer.
#[derive(Default)]
pub(super) struct ReductionTrees(Vec<Tree>);

impl ReductionTrees {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The buffer, if any copy waits.
    pub fn target(&self) -> Option<Arc<Storage>> {
        self.0.first().map(|tree| tree.first().target.storage.clone())
    }

    /// Combines into the buffer the trees whose regions are `chosen`.
    pub fn combine_where(&mut self, chosen: impl Fn(&Region) -> bool, put_off: &mut PutOff<'_>) {
        self.combine_trees(|first| chosen(&first.region), put_off);
    }

    /// Combines the trees that a new copy must come after, and cannot join.
    pub fn make_way_for(&mut self, new: &PrivateCopy, put_off: &mut PutOff<'_>) {
        let is_crowded = self.0.len() >= MOST_TREES;
        self.combine_trees(
            |first| !first.is_like(new) && (is_crowded || first.region.intersects(&new.region)),
            put_off,
        );
    }

    fn combine_trees(&mut self, chosen: impl Fn(&PrivateCopy) -> bool, put_off: &mut PutOff<'_>) {
        for mut tree in self.0.extract_if(.., |tree| chosen(tree.first())) {
            while let Some((_, later)) = tree.copies.pop() {
                let earlier = tree.copies.last().map_or(&later.target, |(_, earlier)| &earlier.tile);
                let draft = combine_draft(put_off.runtime, &tree.combine, earlier, &later.tile);
                put_off.ready.extend(put_off.runtime.submit_reduction_step(draft));
                put_off.spent.push(later);
            }
        }
    }

    /// Adds a copy to its tree, and combines the subtrees that this makes equally high.
    pub fn add(&mut self, new: PrivateCopy, put_off: &mut PutOff<'_>) {
        let at = self.0.iter().position(|tree| tree.first().is_like(&new)).unwrap_or_else(|| {
            self.0.push(Tree { combine: new.combine_task(), copies: Vec::new() });
            self.0.len() - 1
        });
        let Tree { combine, copies } = &mut self.0[at];
        copies.push((0, new));
        while let [.., (earlier_height, earlier), (later_height, later)] = &mut copies[..]
            && earlier_height == later_height
        {
            *earlier_height += 1;
            let draft = combine_draft(put_off.runtime, combine, &earlier.tile, &later.tile);
            put_off.ready.extend(put_off.runtime.submit_reduction_step(draft));
            put_off.spent.extend(copies.pop().map(|(_, copy)| copy));
        }
    }
}
