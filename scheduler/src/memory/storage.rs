//! The state behind a buffer.
//!
//! Tasks do not count references to their buffers. Instead the last [`Owner`] submits one more access, which
//! keeps the storage until all before it have finished.

use std::cell::UnsafeCell;
use std::ops::Deref;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU8, AtomicU64, AtomicUsize};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::access::Access;
use super::coherence::State;
use super::host::{Aligned, HostMemory};
use super::region::Region;
use super::run_ahead::Orphan;
use super::tracker::{Predecessors, Tracker};
use crate::core::Core;
use crate::device::Pace;
use crate::error::contain;
use crate::graph::action::Action;
use crate::graph::family::Family;
use crate::graph::node::{Draft, NodeId};
use crate::os::is_inherited;
use crate::prefetch;
use crate::sync::Backoff;
use crate::{Error, ErrorKind, Mode, Result};

/// A task that uses a buffer with none of these flags finds it on the host, and has nothing to update.
pub(crate) mod irregular {
    pub const UNALLOCATED: u8 = 1 << 0;
    pub const ON_DEVICE: u8 = 1 << 1;
    pub const POISONED: u8 = 1 << 2;
    pub const BORROWED: u8 = 1 << 3;
    /// Placement wants to know when the host uses it.
    pub const WATCHED: u8 = 1 << 4;
}

const UNUSED: u64 = u64::MAX;
const REVOKED: usize = 1 << (usize::BITS - 1);

/// Submitters write the first two cache lines, and workers read the third.
#[repr(C, align(64))]
pub(crate) struct Storage {
    locked: AtomicBool,
    /// Private copies are waiting to be combined into it. Changed only while `locked`.
    reducing: AtomicBool,
    /// Its next access is its last, and so waits even for the tasks that hold an empty view.
    released: AtomicBool,
    pub read_only: bool,
    /// The domain whose tasks may use it, as last found from `maker`.
    pub domain: AtomicU64,
    /// The run-ahead clock's time at its first access, or `UNUSED`. Changed only while `locked`.
    first_used_at: AtomicU64,
    tracker: UnsafeCell<Tracker>,
    hot: Hot,
}

#[repr(C, align(64))]
pub(crate) struct Hot {
    host: AtomicPtr<u8>,
    irregular: AtomicU8,
    pub bytes: usize,
    /// Those who are touching borrowed memory now.
    users: AtomicUsize,
    owners: AtomicUsize,
    pub core: Arc<Core>,
    /// The children of the task that made it.
    pub maker: Option<Arc<Family>>,
    me: Weak<Storage>,
    pub state: Mutex<State>,
    pub orphan: Orphan,
}

// SAFETY: the tracker is used only while `locked` is held.
unsafe impl Sync for Storage {}

impl Deref for Storage {
    type Target = Hot;

    #[inline]
    fn deref(&self) -> &Hot {
        &self.hot
    }
}

impl Hot {
    /// Null until it is allocated.
    #[inline]
    pub fn host(&self) -> *mut u8 {
        self.host.load(Acquire)
    }

    #[inline]
    pub fn irregular(&self) -> u8 {
        self.irregular.load(Acquire)
    }

    /// For the holder of `state`.
    pub fn set_irregular(&self, flag: u8, set: bool) {
        let flags = self.irregular.load(Relaxed);
        let changed = if set { flags | flag } else { flags & !flag };
        if changed != flags {
            self.irregular.store(changed, Release);
        }
    }

    pub fn whole(&self) -> Region {
        Region::range(0, self.bytes)
    }

    pub fn share(&self) -> Arc<Storage> {
        self.me.upgrade().expect("a storage that is in use has a reference")
    }

    /// Gives it a host copy, if it has none.
    pub fn allocate(&self) -> Result<()> {
        if self.irregular() & irregular::UNALLOCATED == 0 {
            return Ok(());
        }
        let HostMemory::Unallocated { align, fill } = self.state.lock().memory else { return Ok(()) };
        let mut memory = Aligned::zeroed(self.bytes, align)?;
        let filled = contain(|| fill.map_or((), |fill| fill(&mut memory)));
        filled
            .map_err(|panic| Error::new(ErrorKind::Panicked, format!("its reduction panicked: {panic}")))?;
        let mut state = self.state.lock();
        if let HostMemory::Unallocated { .. } = state.memory {
            self.host.store(memory.address(), Release);
            state.memory = HostMemory::Allocated(memory);
            self.set_irregular(irregular::UNALLOCATED, false);
        }
        drop(state);
        self.count_if_orphan();
        Ok(())
    }

    /// The alignment of its elements, if it is a reduction's private copy that no task has used yet.
    pub fn private_copy_alignment(&self) -> Option<usize> {
        match self.state.lock().memory {
            HostMemory::Unallocated { align, fill: Some(_) } => Some(align),
            _ => None,
        }
    }

    pub fn is_borrowed(&self) -> bool {
        self.irregular.load(Relaxed) & irregular::BORROWED != 0
    }

    /// Begins to touch the host copy. False if it was borrowed, and its scope has ended.
    pub fn enter(&self) -> bool {
        let entered = |users| (users & REVOKED == 0).then_some(users + 1);
        !self.is_borrowed() || self.users.fetch_update(Acquire, Relaxed, entered).is_ok()
    }

    pub fn leave(&self) {
        if self.is_borrowed() {
            self.users.fetch_sub(1, Release);
        }
    }

    /// Returns once nothing touches the borrowed memory, or ever will.
    pub fn revoke(&self) {
        self.users.fetch_or(REVOKED, Relaxed);
        let mut pace = Pace::new();
        while self.users.load(Acquire) != REVOKED {
            pace.pause();
        }
    }
}

impl Storage {
    #[inline]
    fn lock(&self) {
        let backoff = Backoff::default();
        while self.locked.swap(true, Acquire) {
            backoff.snooze();
        }
    }

    #[inline]
    fn unlock(&self) {
        self.locked.store(false, Release);
    }

    pub fn set_reducing(&self, reducing: bool) {
        self.lock();
        self.reducing.store(reducing, Relaxed);
        self.unlock();
    }

    /// Says that its next access is its last.
    pub fn release(&self) {
        self.released.store(true, Relaxed);
    }

    /// For a storage that a task was submitted with.
    pub fn first_used_at(&self) -> u64 {
        self.first_used_at.load(Relaxed)
    }

    fn is_idle(&self) -> bool {
        self.lock();
        // SAFETY: locked.
        let idle = !self.reducing.load(Relaxed) && unsafe { &*self.tracker.get() }.is_idle();
        self.unlock();
        idle
    }

    /// Tells the devices that hold parts of it that nothing will use them again.
    pub fn forget_on_devices(&self) {
        let devices = std::mem::take(&mut self.state.lock().devices);
        self.core.devices.forget(devices, self);
    }
}

/// Makes `new` the latest user of all its buffers at one instant, and finds what it must wait for.
/// Does nothing, and returns false, if a reduction is pending on one and `combined` does not say that it is dealt with.
///
/// `accesses` are sorted by storage, which is the order of the locks.
#[inline(always)]
pub(crate) fn track(accesses: &[Access], new: NodeId, combined: bool, found: &mut Predecessors) -> bool {
    let (mut previous, mut reducing) = (None, false);
    for access in accesses {
        if previous.replace(access.storage) != Some(access.storage) {
            access.storage.lock();
            reducing |= access.storage.reducing.load(Relaxed);
        }
    }
    let proceed = combined || !reducing;
    for (index, access) in accesses.iter().enumerate() {
        if proceed {
            if access.storage.first_used_at() == UNUSED {
                access.storage.first_used_at.store(access.storage.core.run_ahead.now(), Relaxed);
            }
            // SAFETY: locked above, and unlocked only after its last access.
            let tracker = unsafe { &mut *access.storage.tracker.get() };
            let join = &mut |tasks: &[NodeId]| access.storage.core.join(tasks);
            tracker.access(new, access.region, access.mode.writes(), found, join);
            if access.storage.released.load(Relaxed) {
                tracker.bystanders(new, found);
            }
        }
        if accesses.get(index + 1).is_none_or(|next| next.storage != access.storage) {
            access.storage.unlock();
        }
    }
    proceed
}

/// A storage that something else keeps: a view's borrow until submission, and then the order of accesses.
/// It is never followed once its node has finished.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(transparent)]
pub(crate) struct StorageRef(NonNull<Storage>);

// SAFETY: it stands for a `&Storage`.
unsafe impl Send for StorageRef {}
// SAFETY: as above.
unsafe impl Sync for StorageRef {}

impl StorageRef {
    #[inline]
    pub fn prefetch_to_submit(self) {
        [0, 64].into_iter().for_each(|line| prefetch::for_writing(self.0.as_ptr().wrapping_byte_add(line)));
    }

    #[inline]
    pub fn prefetch_to_run(self) {
        prefetch::for_reading(self.0.as_ptr().wrapping_byte_add(std::mem::offset_of!(Storage, hot)));
    }
}

impl From<&Storage> for StorageRef {
    #[inline]
    fn from(storage: &Storage) -> Self {
        Self(storage.into())
    }
}

impl Deref for StorageRef {
    type Target = Storage;

    #[inline]
    fn deref(&self) -> &Storage {
        // SAFETY: see the type.
        unsafe { self.0.as_ref() }
    }
}

/// The right to submit more accesses to a storage.
pub(crate) struct Owner(Arc<Storage>);

impl Owner {
    /// `host` is null if `memory` is unallocated. Otherwise it has `bytes` of initialised data, for as long as
    /// `memory` lives or, if that is borrowed, until the storage is revoked.
    pub fn new(core: &Arc<Core>, host: *mut u8, bytes: usize, memory: HostMemory, read_only: bool) -> Self {
        let maker = core.origin().family;
        let flags = match memory {
            HostMemory::Unallocated { .. } => irregular::UNALLOCATED,
            HostMemory::Borrowed => irregular::BORROWED,
            _ => 0,
        };
        Self(Arc::new_cyclic(|me| Storage {
            locked: AtomicBool::new(false),
            reducing: AtomicBool::new(false),
            released: AtomicBool::new(false),
            read_only,
            domain: AtomicU64::new(core.domain_of(maker.as_deref())),
            first_used_at: AtomicU64::new(UNUSED),
            tracker: UnsafeCell::new(Tracker::new(bytes)),
            hot: Hot {
                host: AtomicPtr::new(host),
                irregular: AtomicU8::new(flags),
                bytes,
                users: AtomicUsize::new(0),
                owners: AtomicUsize::new(1),
                core: core.clone(),
                maker,
                me: me.clone(),
                state: Mutex::new(State::new(memory)),
                orphan: Orphan::default(),
            },
        }))
    }

    pub fn unallocated(core: &Arc<Core>, bytes: usize, align: usize, fill: Option<fn(&mut [u8])>) -> Self {
        Self::new(core, std::ptr::null_mut(), bytes, HostMemory::Unallocated { align, fill }, false)
    }

    /// Another owner of a storage that has one.
    pub fn of(storage: &Storage) -> Self {
        storage.owners.fetch_add(1, Relaxed);
        Self(storage.share())
    }

    pub fn is_only(&self) -> bool {
        self.owners.load(Acquire) == 1
    }

    pub fn access(&self, mode: Mode) -> Access {
        Access { storage: (&**self).into(), region: self.whole(), mode }
    }
}

impl Clone for Owner {
    fn clone(&self) -> Self {
        Self::of(self)
    }
}

impl Deref for Owner {
    type Target = Storage;

    #[inline]
    fn deref(&self) -> &Storage {
        &self.0
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        if self.owners.fetch_sub(1, AcqRel) > 1 || is_inherited(self.core.domain) {
            return;
        }
        if self.is_idle() {
            return self.forget_on_devices();
        }
        self.release();
        self.core.adopt(self);
        let mut release = Draft::action(Action::Release(self.0.clone()));
        release.extra_mut().accesses.push(self.access(Mode::Write));
        self.core.submit_own(release, false);
    }
}
