//! Reductions: each task gets a private buffer, and the copies are combined in a tree.
//!
//! The tree is a binary counter over the order of submission, so it never depends on timing. The copies that are
//! left over are combined into the target when anything else uses it.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use smallvec::SmallVec;

use super::access::Access;
use super::region::Region;
use super::storage::{Owner, Storage, StorageRef};
use super::tracker::Predecessors;
use crate::Task;
use crate::core::Core;
use crate::graph::node::{Draft, NodeId};
use crate::graph::route::Route;
use crate::graph::submit::sorted_accesses;
use crate::task::packed::Span;
use crate::task::reduce::Combiner;

/// Regions of one buffer whose copies may be pending, since each new copy searches them all.
const MOST_TREES: usize = 64;

/// A task's private copy of part of a buffer.
pub(crate) struct PrivateCopy {
    pub copy: Owner,
    pub target: Span,
    pub combiner: Combiner,
}

impl PrivateCopy {
    /// Gives each reduction of `draft` a buffer of its own in place of its target.
    pub fn divert(core: &Arc<Core>, draft: &mut Draft) -> Vec<Self> {
        let Some(task) = draft.args.task().cloned() else { return Vec::new() };
        let reductions = task.parameters().iter().enumerate().filter_map(|(index, parameter)| {
            let (combiner, target, element) =
                (parameter.combiner?, draft.args.rectangle(index)?.row, parameter.element);
            let copy =
                Owner::unallocated(core, target.len * element.size, element.align, Some(combiner.fill));
            // SAFETY: as long as the target, and kept by its owner until the task is submitted.
            unsafe { draft.args.redirect(index, (&*copy).into(), 0) };
            Some(Self { copy, target, combiner })
        });
        reductions.collect()
    }

    pub fn span(&self) -> Span {
        Span { storage: (&*self.copy).into(), start: 0, len: self.target.len }
    }

    fn region(&self) -> Region {
        Region::range(self.target.start, self.copy.bytes)
    }
}

/// A call of one of a [`Combiner`]'s tasks, with spans of its element type.
pub(crate) fn call(task: &Task, spans: &[Span]) -> Draft {
    let mut draft = Draft::new(Route::default());
    draft.args.begin(task);
    for (parameter, span) in task.parameters().iter().zip(spans) {
        // SAFETY: those tasks take only slices.
        unsafe { draft.args.write(parameter.offset, *span) };
    }
    draft
}

/// The copies for one region, oldest first, each with the height of the tree that it holds.
struct Tree {
    combine: Task,
    copies: Vec<(u32, PrivateCopy)>,
}

struct Target {
    storage: Arc<Storage>,
    trees: Vec<Tree>,
}

/// Copies to drop once the lock is released: one may hold the last reference to a user's error.
type Spent = SmallVec<[PrivateCopy; 4]>;

#[derive(Default)]
pub(crate) struct Reductions(Mutex<HashMap<StorageRef, Target>>);

impl Core {
    /// Enters a task that has reductions, or that uses a buffer with some pending.
    /// No user code runs under the lock: the tasks that combine are only queued.
    #[cold]
    pub(crate) fn enter_with_reductions(
        &self,
        id: NodeId,
        accesses: &[Access],
        copies: Vec<PrivateCopy>,
    ) -> Predecessors {
        let mut spent = Spent::new();
        let mut targets = self.reductions.0.lock();
        for access in accesses {
            self.combine_where(&mut targets, &mut spent, access.storage, |first| {
                first.region().intersects(&access.region) || access.region.width == access.storage.bytes
            });
        }
        for new in &copies {
            let differs =
                |first: &PrivateCopy| first.region() != new.region() || first.combiner.id != new.combiner.id;
            let is_crowded = targets.get(&new.target.storage).is_some_and(|it| it.trees.len() >= MOST_TREES);
            self.combine_where(&mut targets, &mut spent, new.target.storage, |first| {
                differs(first) && (is_crowded || first.region().intersects(&new.region()))
            });
        }
        // From here on, other users of the targets wait for the lock, and so come after this task.
        copies.iter().for_each(|new| new.target.storage.set_reducing(true));
        let mut found = Default::default();
        super::storage::track(accesses, id, true, &mut found);
        for new in copies {
            let storage = new.target.storage;
            let trees = &mut targets
                .entry(storage)
                .or_insert_with(|| Target { storage: storage.share(), trees: Vec::new() })
                .trees;
            let is_same = |tree: &Tree| {
                tree.copies[0].1.region() == new.region() && tree.copies[0].1.combiner.id == new.combiner.id
            };
            let at = trees.iter().position(is_same).unwrap_or_else(|| {
                trees.push(Tree { combine: (new.combiner.combine_task)(), copies: Vec::new() });
                trees.len() - 1
            });
            let tree = &mut trees[at];
            tree.copies.push((0, new));
            while let [.., (earlier_height, earlier), (later_height, later)] = &mut tree.copies[..]
                && earlier_height == later_height
            {
                *earlier_height += 1;
                self.combine(&tree.combine, earlier.span(), later.span());
                spent.extend(tree.copies.pop().map(|(_, copy)| copy));
            }
        }
        drop(targets);
        found
    }

    /// Combines all that is pending, for shutdown.
    pub(crate) fn combine_all(&self) {
        let (mut spent, mut targets) = (Spent::new(), self.reductions.0.lock());
        let storages = Vec::from_iter(targets.values().map(|target| target.storage.clone()));
        for storage in &storages {
            self.combine_where(&mut targets, &mut spent, (&**storage).into(), |_| true);
        }
        drop(targets);
    }

    fn combine_where(
        &self,
        targets: &mut HashMap<StorageRef, Target>,
        spent: &mut Spent,
        storage: StorageRef,
        chosen: impl Fn(&PrivateCopy) -> bool,
    ) {
        let Some(target) = targets.get_mut(&storage) else { return };
        for mut tree in target.trees.extract_if(.., |tree| chosen(&tree.copies[0].1)) {
            while let Some((_, later)) = tree.copies.pop() {
                let earlier = tree.copies.last().map_or(later.target, |(_, earlier)| earlier.span());
                self.combine(&tree.combine, earlier, later.span());
                spent.push(later);
            }
        }
        if target.trees.is_empty() {
            storage.set_reducing(false);
            targets.remove(&storage);
        }
    }

    fn combine(&self, task: &Task, earlier: Span, later: Span) {
        let draft = call(task, &[earlier, later]);
        draft.node().set_route(Route::default().with(Route::COUNTED | Route::COMBINES));
        self.throttle.count_one();
        let accesses = sorted_accesses(&draft);
        let (id, mut found) = (draft.publish(false), Default::default());
        super::storage::track(&accesses, id, true, &mut found);
        self.link(id, &found, &[]);
    }
}
