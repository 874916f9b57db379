//! Where the valid copies of each part of a buffer are, and which parts a failure has left invalid.
//!
//! The order of accesses keeps writers apart from everyone else. The one thing that it does not order is a
//! write-back, which an eviction may start at any time: a writer waits for those under way, and marks its
//! region, under the same lock, so that no other can start.

use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;

use smallvec::SmallVec;

use super::access::Mode;
use super::host::HostMemory;
use super::region::Region;
use super::region_map::{RegionMap, Tidy};
use super::storage::{Storage, flags};
use super::usage::Usage;
use crate::failure::Failure;

/// A copy in a block on a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct DeviceCopy {
    pub device: u32,
    pub block: u32,
}

/// The state of the host's copy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum HostCopy {
    #[default]
    Valid,
    /// The first holder wrote it.
    Stale,
    /// The first holder is storing it.
    Arriving,
}

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Copies {
    pub host: HostCopy,
    pub holders: SmallVec<[DeviceCopy; 2]>,
}

impl Tidy for Copies {}

impl Copies {
    /// The block that a write-back comes from.
    pub fn source(&self) -> Option<DeviceCopy> {
        (self.host != HostCopy::Valid).then(|| self.holders[0])
    }
}

#[derive(Clone, Default)]
struct Poison(Option<Arc<Failure>>);

impl PartialEq for Poison {
    fn eq(&self, other: &Self) -> bool {
        self.0.as_ref().map(Arc::as_ptr) == other.0.as_ref().map(Arc::as_ptr)
    }
}

impl Tidy for Poison {}

/// A set of devices, by index.
pub(crate) type DeviceSet = u64;

/// The indices in a set.
pub(crate) fn members(devices: DeviceSet) -> impl Iterator<Item = usize> {
    (0..(DeviceSet::BITS - devices.leading_zeros()) as usize).filter(move |index| devices >> index & 1 == 1)
}

/// A region that some devices must write back.
pub(crate) struct WriteBack {
    pub devices: DeviceSet,
    pub storage: Arc<Storage>,
    pub region: Region,
}

/// Where a buffer's values are.
pub(crate) struct Coherence {
    pub(super) memory: HostMemory,
    /// The devices that have ever allocated for the buffer.
    pub devices: DeviceSet,
    pub usage: Option<Box<Usage>>,
    /// `None` while only the host has a copy.
    copies: Option<Box<RegionMap<Copies>>>,
    poison: Option<Box<RegionMap<Poison>>>,
}

impl Coherence {
    pub fn new(memory: HostMemory) -> Self {
        Self { memory, devices: 0, usage: None, copies: None, poison: None }
    }

    /// Whether the buffer is zeros that have never been written on the host, so that a device can make its own.
    pub fn is_blank(&self) -> bool {
        matches!(self.memory, HostMemory::Unallocated { fill: None })
    }

    /// Whether the buffer is a reduction's private copy that no task has used yet.
    pub fn is_unused_private_copy(&self) -> bool {
        matches!(self.memory, HostMemory::Unallocated { fill: Some(_) })
    }

    /// The device that moves the host copy at full speed.
    pub fn pinned_for(&self) -> Option<usize> {
        if let HostMemory::Pinned { device, .. } = self.memory { Some(device) } else { None }
    }

    pub fn visit(&self, region: Region, mut visit: impl FnMut(Region, &Copies)) {
        match &self.copies {
            Some(copies) => copies.visit(region, visit),
            None if region.is_empty() => {}
            None => visit(region, &Copies::default()),
        }
    }

    fn copies_mut(&mut self, storage: &Storage) -> &mut RegionMap<Copies> {
        storage.set_flag(flags::ON_DEVICE, true);
        self.copies.get_or_insert_with(|| Box::new(RegionMap::new(storage.bytes, Copies::default())))
    }

    pub fn update(&mut self, storage: &Storage, region: Region, update: impl FnMut(Region, &mut Copies)) {
        self.copies_mut(storage).update(region, update);
    }

    /// The devices that must finish a write-back before `region` can be used on `device`, or else on the host.
    pub fn write_backs_before(&self, region: Region, mode: Mode, device: Option<u32>) -> DeviceSet {
        let mut devices = 0;
        self.visit(region, |_, copies| {
            let Some(source) = copies.source() else { return };
            let is_here = copies.holders.iter().any(|holder| Some(holder.device) == device);
            if mode.reads() && !is_here || mode.writes() && copies.host == HostCopy::Arriving {
                devices |= 1 << source.device;
            }
        });
        devices
    }

    /// Forgets the devices' copies, because the host's is about to be written or all are about to be overwritten.
    pub fn discard(&mut self, storage: &Storage, region: Region) {
        if region.width == storage.bytes {
            self.copies = None;
            storage.set_flag(flags::ON_DEVICE, false);
        } else if let Some(copies) = &mut self.copies {
            copies.set(region, Copies::default());
        }
    }

    pub fn written_on(&mut self, storage: &Storage, region: Region, holder: DeviceCopy) {
        self.copies_mut(storage)
            .set(region, Copies { host: HostCopy::Stale, holders: smallvec::smallvec![holder] });
    }

    /// Takes `holder` away from `region`. Where it had the only valid copy, the host's must do.
    pub fn drop_holder(&mut self, region: Region, holder: DeviceCopy) {
        if let Some(map) = &mut self.copies {
            map.update(region, |_, copies| {
                if copies.source() == Some(holder) {
                    *copies = Copies::default();
                }
                copies.holders.retain(|other| *other != holder);
            });
        }
    }

    pub fn poison_in(&mut self, region: Region) -> Option<Arc<Failure>> {
        let (map, mut pieces) = (self.poison.as_mut()?, 0);
        let found = map.try_visit(region, |_, poison| {
            pieces += 1;
            poison.0.clone().map_or(Continue(()), Break)
        });
        // Pieces that were healed one by one are joined, so that readers do not pass them all for ever.
        map.charge(pieces);
        found.break_value()
    }
}

impl Storage {
    /// The failure that left any of `region` invalid.
    pub fn poison_in(&self, region: Region) -> Option<Arc<Failure>> {
        self.has(flags::POISONED).then(|| self.coherence().poison_in(region))?
    }

    /// Marks as invalid what is valid only in `holder`, and has not been overwritten elsewhere meanwhile.
    pub fn poison_if_from(&self, region: Region, holder: DeviceCopy, failure: &Arc<Failure>) {
        let (mut state, mut lost) = (self.coherence(), Vec::new());
        state.visit(region, |piece, copies| lost.extend((copies.source() == Some(holder)).then_some(piece)));
        let map = state.poison.get_or_insert_with(|| Box::new(RegionMap::new(self.bytes, Poison(None))));
        for piece in lost {
            map.update(piece, |_, poison| _ = poison.0.get_or_insert_with(|| failure.clone()));
            self.set_flag(flags::POISONED, true);
        }
    }

    /// Marks `region` as invalid because of `failure`, or as valid again.
    pub fn set_poison(&self, region: Region, failure: Option<&Arc<Failure>>) {
        if region.is_empty() || failure.is_none() && !self.has(flags::POISONED) {
            return;
        }
        // A failure holds the user's error, which must not be dropped under the lock.
        let mut replaced = Vec::new();
        let mut state = self.coherence();
        let map = state.poison.get_or_insert_with(|| Box::new(RegionMap::new(self.bytes, Poison(None))));
        map.visit(region, |_, old| replaced.extend(old.0.clone()));
        map.set(region, Poison(failure.map(|failure| failure.root().clone())));
        let poisoned = failure.is_some() || map.uniform().is_none_or(|whole| whole.0.is_some());
        self.set_flag(flags::POISONED, poisoned);
        drop(state);
    }
}
