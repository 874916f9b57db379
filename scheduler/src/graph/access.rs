//! What a node does to the state of all the buffers that it uses.

use std::sync::Arc;

use smallvec::SmallVec;

use super::node::body::Body;
use super::node::ready::Ready;
use super::route::Route;
use crate::data::access::{Access, Accesses, OwnedAccess};
use crate::data::coherence::WriteBack;
use crate::data::storage::{MemoryInUse, flags};
use crate::data::usage::note_host_use;
use crate::error::{Error, ErrorKind, Result};
use crate::failure::Failure;
use crate::task::shapes::Shapes;

/// The errors of the bodies that a node ran, each with its index among a fused task's members, or else with 0.
pub(crate) type BodyErrors = Vec<(usize, Error)>;

/// The failure of each body that a node stands for.
pub(crate) type BodyFailures = SmallVec<[Option<Arc<Failure>>; 4]>;

/// Marks what a call that ran together with others has left invalid, as if each of its bodies had run by itself.
/// `own` gives a body's own failure, and is asked only if the body would not have been skipped.
pub(crate) fn settle(call: Shapes<'_>, mut own: impl FnMut(usize) -> Option<Arc<Failure>>) -> BodyFailures {
    let mut settle_body = |index: usize, body: Shapes<'_>| {
        let mut inputs = body.packed.accesses().filter(|access| access.mode.reads());
        let cause = inputs.find_map(|access| access.storage.poison_in(access.region));
        let failure =
            cause.map(|cause| Failure::skipped(Some(body.task.name()), &cause)).or_else(|| own(index));
        for access in body.packed.accesses().filter(|access| access.mode.writes()) {
            access.storage.set_poison(access.region, failure.as_ref());
        }
        failure
    };
    match call.task.members() {
        [] => smallvec::smallvec![settle_body(0, call)],
        _ => call.members().enumerate().map(|(index, member)| settle_body(index, member.shapes())).collect(),
    }
}

impl Body {
    /// Those of the arguments, in order, and then any others.
    #[inline]
    pub fn accesses(&self) -> impl Iterator<Item = Access<'_>> {
        self.args.accesses().chain(self.other_accesses().iter().map(OwnedAccess::get))
    }

    /// The accesses that are not arguments.
    #[inline]
    pub fn other_accesses(&self) -> &[OwnedAccess] {
        self.extra.as_ref().and_then(|extra| extra.accesses.as_deref()).unwrap_or_default()
    }

    /// The data that must be where the node runs. For a part, or a graph that a device runs, that is less than its accesses.
    pub fn used(&self) -> Accesses<'_> {
        match (self.part(), self.run()) {
            (Some(part), _) => part.window.arguments.iter().map(|argument| argument.access.get()).collect(),
            (_, Some(run)) => run.used_as_whole(),
            _ => self.accesses().collect(),
        }
    }

    /// Whether a failure has left anything invalid in a buffer of the node.
    pub fn may_meet_poison(&self) -> bool {
        self.accesses().any(|access| access.storage.has(flags::POISONED))
    }

    /// The accesses in the order in which their storages are locked, and then by where they start.
    pub fn sorted_accesses(&self) -> Accesses<'_> {
        let mut accesses: Accesses<'_> = self.accesses().collect();
        accesses.sort_unstable_by_key(|access| (access.storage.id(), access.region.start));
        accesses
    }

    /// Whether the node can use all its buffers on the host as they are.
    #[inline]
    pub fn uses_plain_host_memory(&self) -> bool {
        if self.has_only_buffer_arguments() {
            self.args.storages().all(|storage| storage.flags() == 0)
        } else {
            self.has_no_flagged_access()
        }
    }

    #[inline(never)]
    fn has_no_flagged_access(&self) -> bool {
        self.accesses().all(|access| access.storage.flags() == 0)
    }

    /// Whether the node's accesses are exactly those of its task's buffer parameters.
    #[inline]
    pub fn has_only_buffer_arguments(&self) -> bool {
        self.task().is_some_and(|task| !task.0.has_indirect) && self.other_accesses().is_empty()
    }

    /// The node's failure, if something that it reads is invalid. A fused task is [settled](settle) afterwards instead.
    pub fn skipped_for_invalid_input(&self) -> Option<Arc<Failure>> {
        if !self.may_meet_poison() || self.is_fused() {
            return None;
        }
        let mut inputs = self.used().into_iter().filter(|access| access.mode.reads());
        inputs.find_map(|access| access.storage.poison_in(access.region)).map(|cause| self.skipped(&cause))
    }

    /// Whether the node is a fused task with members that read invalid data. Only a CPU worker can leave those out.
    pub fn has_members_to_skip(&self) -> bool {
        self.is_fused()
            && self.may_meet_poison()
            && self.shapes().is_some_and(|shapes| shapes.members_with_invalid_input() != 0)
    }

    pub fn poison_writes(&self, failure: &Arc<Failure>) {
        for access in self.accesses().filter(|access| access.mode.writes()) {
            access.storage.set_poison(access.region, Some(failure));
        }
    }

    /// Makes what the node overwrites valid again.
    pub fn clear_poison_of_overwrites(&self) {
        if !self.may_meet_poison() || self.is_fused() {
            return;
        }
        for access in self.used().into_iter().filter(|access| !access.mode.reads()) {
            access.storage.set_poison(access.region, None);
        }
    }

    /// Begins to touch the buffers, unless one was borrowed by a scope that has ended.
    pub fn begin_use(&self) -> Result<MemoryInUse> {
        let too_late = || {
            Error::of_task(ErrorKind::Deadlock, self.name(), "did not run: its scope could not wait for it")
        };
        MemoryInUse::begin(self.accesses().map(|access| access.storage)).ok_or_else(too_late)
    }
}

impl Ready {
    /// The write-backs that must finish before the node can run on `device`, or else on the host. Where there are
    /// none, the copies that its writes will outdate are forgotten.
    pub fn prepare_copies(&self, device: Option<u32>) -> Vec<WriteBack> {
        let was_placed = self.booking().is_some() || self.route().has(Route::KEPT_ON_HOST);
        let mut write_backs = Vec::new();
        let used = match self.part().filter(|_| device.is_none()) {
            Some(part) => part.window.arguments.iter().map(|argument| argument.on_host.get()).collect(),
            None => self.used(),
        };
        for access @ Access { storage, region, mode } in used {
            let mut coherence = storage.coherence();
            if device.is_none() && !was_placed {
                note_host_use(&mut coherence, &access);
            }
            let devices = coherence.write_backs_before(region, mode, device);
            if devices != 0 {
                write_backs.push(WriteBack { devices, storage: storage.share(), region });
            } else if !mode.reads() || mode.writes() && device.is_none() {
                coherence.discard(storage, region);
            }
        }
        write_backs
    }
}
