//! Tracks a task whose buffers have something pending: private copies to combine, or tasks that commute.

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Runtime;
use super::reduction::{PrivateCopy, ReductionTrees};
use crate::data::access::{Access, Accesses, Mode};
use crate::data::region::Region;
use crate::data::storage::{Storage, StorageId};
use crate::data::tracker::users::Predecessors;
use crate::graph::commute::{CommuteGroups, MarkedAccess};
use crate::graph::limit::Limit;
use crate::graph::node::NodeId;
use crate::graph::node::ready::Ready;

/// What is pending on one buffer.
#[derive(Default)]
struct Pending {
    trees: ReductionTrees,
    groups: CommuteGroups,
}

/// A buffer is listed for exactly as long as it is flagged as [pending](Storage::set_pending).
#[derive(Default)]
pub(super) struct PendingBuffers(Mutex<FxHashMap<StorageId, Pending>>);

/// What could run user code, and so is put off until the lock is released.
pub(super) struct PutOff<'a> {
    pub runtime: &'a Runtime,
    pub ready: SmallVec<[Ready; 4]>,
    /// A copy may hold the last reference to a user's error.
    pub spent: SmallVec<[PrivateCopy; 4]>,
}

impl PutOff<'_> {
    fn barrier(&mut self, storage: &Storage, region: Region) {
        self.ready.extend(self.runtime.submit_barrier(Access { storage, region, mode: Mode::Write }));
    }
}

fn with_pending(runtime: &Runtime, work: impl FnOnce(&mut FxHashMap<StorageId, Pending>, &mut PutOff<'_>)) {
    let mut put_off = PutOff { runtime, ready: SmallVec::new(), spent: SmallVec::new() };
    work(&mut runtime.pending.0.lock(), &mut put_off);
    drop(put_off.spent);
    for job in put_off.ready {
        runtime.dispatch(job);
    }
}

fn forget_if_settled(buffers: &mut FxHashMap<StorageId, Pending>, storage: &Storage) {
    if buffers.get(&storage.id()).is_some_and(|pending| pending.trees.is_empty() && pending.groups.is_empty())
    {
        storage.set_pending(false);
        buffers.remove(&storage.id());
    }
}

/// From here on, other users of the buffer wait for the lock, and so come after the task that is being tracked.
fn pending_on<'a>(buffers: &'a mut FxHashMap<StorageId, Pending>, storage: &Storage) -> &'a mut Pending {
    buffers.entry(storage.id()).or_insert_with(|| {
        storage.set_pending(true);
        Pending::default()
    })
}

/// Tracks a published node, with the private `copies` that it was given. Returns the limits under which it commutes.
#[cold]
pub(super) fn track_with_pending(
    runtime: &Runtime,
    id: NodeId,
    accesses: &[MarkedAccess<'_>],
    copies: Vec<PrivateCopy>,
    found: &mut Predecessors,
) -> SmallVec<[Limit; 2]> {
    let mut limits = SmallVec::new();
    with_pending(runtime, |buffers, put_off| {
        for &(Access { storage, .. }, _) in accesses.iter().filter(|(_, commutes)| *commutes) {
            pending_on(buffers, storage)
                .groups
                .close_all_if_crowded(|region| put_off.barrier(storage, region));
        }
        let mut tracked = Accesses::new();
        for &(access @ Access { storage, region, .. }, commutes) in accesses {
            let meets = |other: &Region| other.intersects(&region) || region.width == storage.bytes;
            if commutes {
                let pending = pending_on(buffers, storage);
                pending.trees.combine_where(meets, put_off);
                limits.push(pending.groups.enter(region, |region| put_off.barrier(storage, region)));
            } else if let Some(pending) = buffers.get_mut(&storage.id()) {
                pending.trees.combine_where(meets, put_off);
                pending.groups.close(region, |region| put_off.barrier(storage, region));
            }
            tracked.push(if commutes { Access { mode: Mode::Read, ..access } } else { access });
        }
        for copy in &copies {
            pending_on(buffers, copy.target()).trees.make_way_for(copy, put_off);
        }
        runtime.try_track(&tracked, id, true, found);
        for copy in copies {
            pending_on(buffers, copy.target()).trees.add(copy, put_off);
        }
        for (access, _) in accesses {
            forget_if_settled(buffers, access.storage);
        }
    });
    limits
}

/// Tracks a published node that neither reduces nor commutes.
#[cold]
pub(super) fn track_behind_pending(
    runtime: &Runtime,
    id: NodeId,
    accesses: &[Access<'_>],
    found: &mut Predecessors,
) {
    let marked: SmallVec<[_; 6]> = accesses.iter().map(|&access| (access, false)).collect();
    track_with_pending(runtime, id, &marked, Vec::new(), found);
}

/// Combines all the private copies that are pending, for shutdown.
pub(super) fn combine_all(runtime: &Runtime) {
    with_pending(runtime, |buffers, put_off| {
        let targets: Vec<_> = buffers.values().filter_map(|pending| pending.trees.target()).collect();
        for target in &targets {
            pending_on(buffers, target).trees.combine_where(|_| true, put_off);
            forget_if_settled(buffers, target);
        }
    });
}
