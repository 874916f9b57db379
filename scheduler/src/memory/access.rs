//! One use of part of a buffer, and what it takes to carry a node's uses out on the host.

use std::sync::Arc;

use smallvec::SmallVec;

use super::region::Region;
use super::storage::StorageRef;
use crate::core::Core;
use crate::device::message::Fetch;
use crate::failure::Failure;
use crate::graph::node::{Body, Ready};
use crate::{Error, ErrorKind, Mode};

#[derive(Clone, Copy)]
pub(crate) struct Access {
    pub storage: StorageRef,
    pub region: Region,
    pub mode: Mode,
}

pub(crate) type Accesses = SmallVec<[Access; 6]>;

impl Access {
    #[inline(always)]
    pub fn conflicts_with(&self, other: &Self) -> bool {
        self.storage == other.storage
            && (self.mode.writes() || other.mode.writes())
            && self.region.intersects(&other.region)
    }
}

/// What came of trying to bring a node's data to the host.
pub(crate) enum OnHost {
    /// It is there. The node must [`leave`](Body::leave) when it is done with it.
    Ready(Ready),
    /// Devices are writing it back, and will dispatch the node again.
    Fetching,
    Failed(Ready, Arc<Failure>),
}

impl Body {
    #[inline]
    pub fn accesses(&self) -> impl Iterator<Item = Access> {
        self.args.accesses().chain(self.extra.iter().flat_map(|extra| extra.accesses.iter().copied()))
    }

    /// The failure that left something that it reads invalid.
    pub fn poison_read(&self) -> Option<Arc<Failure>> {
        self.accesses()
            .filter(|access| access.mode.reads())
            .find_map(|access| access.storage.poison_in(access.region))
    }

    pub fn poison_writes(&self, failure: &Arc<Failure>) {
        for access in self.accesses().filter(|access| access.mode.writes()) {
            access.storage.set_poison(access.region, Some(failure));
        }
    }

    pub fn heal_overwrites(&self) {
        for access in self.accesses().filter(|access| !access.mode.reads()) {
            access.storage.set_poison(access.region, None);
        }
    }

    /// Begins to touch its buffers, unless one was borrowed by a scope that has ended.
    pub fn enter(&self) -> Result<(), Error> {
        let Some(refused) = self.accesses().position(|access| !access.storage.enter()) else { return Ok(()) };
        self.accesses().take(refused).for_each(|access| access.storage.leave());
        Err(Error::of_task(ErrorKind::Deadlock, self.name(), "did not run: its scope could not wait for it"))
    }

    pub fn leave(&self) {
        self.accesses().for_each(|access| access.storage.leave());
    }

    /// The write-backs that must finish before it can run on `device`, or else on the host. Where there are none,
    /// the copies that its writes will outdate are forgotten.
    pub fn make_way(&self, device: Option<u32>) -> Vec<Fetch> {
        let mut fetches = Vec::new();
        for access @ Access { storage, region, mode } in self.accesses() {
            let mut state = storage.state.lock();
            if device.is_none() && self.ticket().is_none() {
                state.used_by_host(&access);
            }
            match state.in_the_way(region, mode, device) {
                0 if !mode.reads() || mode.writes() && device.is_none() => state.discard(&storage, region),
                0 => {}
                devices => fetches.push(Fetch { devices, storage: storage.share(), region }),
            }
        }
        fetches
    }
}

impl Core {
    /// Makes the host's copy of all that `job` uses the one to use.
    pub(crate) fn bring_to_host(&self, job: Ready) -> OnHost {
        if let Some(cause) = job.poison_read() {
            let failure = job.skipped(&cause);
            return OnHost::Failed(job, failure);
        }
        // First, since making way forgets a device's copy.
        let allocated = job.accesses().try_for_each(|access| access.storage.allocate());
        if let Err(error) = allocated {
            let failure = self.record_failure(job.node(), error.for_task(job.name()));
            return OnHost::Failed(job, failure);
        }
        let fetches = job.make_way(None);
        if !fetches.is_empty() {
            self.fetch(fetches, job, None);
            return OnHost::Fetching;
        }
        // A device that is lost poisons its data before it lets go of it.
        if let Some(cause) = job.poison_read() {
            let failure = job.skipped(&cause);
            return OnHost::Failed(job, failure);
        }
        match job.enter() {
            Ok(()) => {
                job.heal_overwrites();
                OnHost::Ready(job)
            }
            Err(error) => {
                let failure = self.record_failure(job.node(), error);
                OnHost::Failed(job, failure)
            }
        }
    }
}
