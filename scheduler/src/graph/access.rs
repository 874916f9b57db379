//! What a node does to the state of all the buffers that it uses.

use std::sync::Arc;

use super::node::body::Body;
use crate::data::access::{Access, Accesses, OwnedAccess};
use crate::data::coherence::WriteBack;
use crate::data::storage::MemoryInUse;
use crate::data::usage::note_host_use;
use crate::error::{Error, ErrorKind, Result};
use crate::failure::Failure;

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

    /// The node's failure, if something that it reads is invalid.
    pub fn skipped_for_invalid_input(&self) -> Option<Arc<Failure>> {
        let mut inputs = self.accesses().filter(|access| access.mode.reads());
        inputs.find_map(|access| access.storage.poison_in(access.region)).map(|cause| self.skipped(&cause))
    }

    pub fn poison_writes(&self, failure: &Arc<Failure>) {
        for access in self.accesses().filter(|access| access.mode.writes()) {
            access.storage.set_poison(access.region, Some(failure));
        }
    }

    /// Makes what the node overwrites valid again.
    pub fn clear_poison_of_overwrites(&self) {
        for access in self.accesses().filter(|access| !access.mode.reads()) {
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

    /// The write-backs that must finish before the node can run on `device`, or else on the host. Where there are
    /// none, the copies that its writes will outdate are forgotten.
    pub fn prepare_copies(&self, device: Option<u32>) -> Vec<WriteBack> {
        let mut write_backs = Vec::new();
        for access @ Access { storage, region, mode } in self.accesses() {
            let mut coherence = storage.coherence();
            if device.is_none() && self.booking().is_none() {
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
