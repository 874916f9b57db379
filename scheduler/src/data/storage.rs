//! The state behind a buffer.
//!
//! Tasks do not count references to their buffers. Instead the last owner submits one more access, which keeps the
//! storage until all before it have finished.

use std::alloc::Layout;
use std::any::Any;
use std::cell::UnsafeCell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU8, AtomicU64, AtomicUsize};
use std::sync::{Arc, Weak};

use cerium_pool::Backoff;
use parking_lot::{Mutex, MutexGuard};

use super::access::{Access, Data, Mode};
use super::coherence::Coherence;
use super::dma::PinnedMemory;
use super::host::{AlignedBytes, HostMemory};
use super::region::Region;
use super::tracker::users::Predecessors;
use super::tracker::{MakeJoin, Tracker};
use crate::error::{Error, ErrorKind, Result, contain};
use crate::raw::links::Dependency;
use crate::raw::prefetch;
use crate::raw::prefetch::CACHE_LINE;

/// A task that uses a buffer with none of these flags finds it on the host, and has nothing to update.
pub(crate) mod flags {
    pub const UNALLOCATED: u8 = 1 << 0;
    pub const ON_DEVICE: u8 = 1 << 1;
    pub const POISONED: u8 = 1 << 2;
    pub const BORROWED: u8 = 1 << 3;
    /// Placement wants to know when the host uses the buffer.
    pub const WATCHED: u8 = 1 << 4;
}

const UNUSED: u64 = u64::MAX;
const REVOKED: usize = 1 << (usize::BITS - 1);

/// The task inside which a buffer was made. Its children use the buffer, and when it ends its own siblings do.
pub(crate) trait Maker: Send + Sync {
    /// The domain of the children of the innermost such task that is still running.
    fn open_domain(&self) -> Option<u64>;
}

/// Whose tasks may use a new storage.
pub(crate) struct Home {
    /// The domain of the scheduler's tasks that are nobody's children.
    pub root_domain: u64,
    pub maker: Option<Arc<dyn Maker>>,
}

/// What the bound on run-ahead notes of a storage that only unfinished tasks keep. It changes under that bound's lock.
#[derive(Default)]
pub(crate) struct OrphanState {
    /// The bound's clock when the last owner went, or 0 while there is one.
    pub dropped_at: AtomicU64,
    pub domain: AtomicU64,
    pub has_memory: AtomicBool,
}

/// Tells storages apart, and gives the order in which they are locked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct StorageId(usize);

#[repr(align(64))]
struct NewCacheLine;

/// Submitters write the first two cache lines, and workers read the third.
#[repr(C, align(64))]
pub(crate) struct Storage {
    is_locked: AtomicBool,
    /// Private copies wait to be combined into the buffer, or tasks commute on it. Changed only while locked.
    is_pending: AtomicBool,
    /// The next access is the last, and so waits even for the tasks that hold an empty view.
    is_released: AtomicBool,
    pub is_read_only: bool,
    /// The domain whose tasks may use the buffer, as last found from `home`.
    domain: AtomicU64,
    /// The run-ahead clock's time at the first access, or `UNUSED`. Changed only while locked.
    first_used_at: AtomicU64,
    tracker: UnsafeCell<Tracker>,

    workers_line: NewCacheLine,
    host: AtomicPtr<u8>,
    flags: AtomicU8,
    pub bytes: usize,
    /// The alignment of the elements.
    pub align: usize,
    /// The tasks and transfers that are touching borrowed memory now.
    borrowers: AtomicUsize,
    /// The handles through which more accesses can be submitted.
    pub owners: AtomicUsize,
    pub home: Home,
    me: Weak<Storage>,
    coherence: Mutex<Coherence>,
    pub orphan: OrphanState,
}

// SAFETY: the tracker is used only while `is_locked` is held.
unsafe impl Sync for Storage {}

impl Storage {
    /// `host` is null if `memory` is unallocated.
    fn new(home: Home, host: *mut u8, layout: Layout, memory: HostMemory) -> Arc<Self> {
        let flags = match memory {
            HostMemory::Unallocated { .. } => flags::UNALLOCATED,
            HostMemory::Borrowed { .. } => flags::BORROWED,
            _ => 0,
        };
        Arc::new_cyclic(|me| Self {
            is_locked: AtomicBool::new(false),
            is_pending: AtomicBool::new(false),
            is_released: AtomicBool::new(false),
            is_read_only: matches!(memory, HostMemory::Borrowed { is_read_only: true }),
            domain: AtomicU64::new(home.domain()),
            first_used_at: AtomicU64::new(UNUSED),
            tracker: UnsafeCell::new(Tracker::new(layout.size())),
            workers_line: NewCacheLine,
            host: AtomicPtr::new(host),
            flags: AtomicU8::new(flags),
            bytes: layout.size(),
            align: layout.align(),
            borrowers: AtomicUsize::new(0),
            owners: AtomicUsize::new(0),
            home,
            me: me.clone(),
            coherence: Mutex::new(Coherence::new(memory)),
            orphan: OrphanState::default(),
        })
    }

    pub fn from_vec<T: Data>(home: Home, mut values: Vec<T>) -> Arc<Self> {
        let (layout, host) = (Layout::for_value(&values[..]), values.as_mut_ptr().cast());
        // SAFETY: the vector keeps its elements.
        unsafe { Self::given(home, host, layout, Box::new(values)) }
    }

    /// # Safety
    /// `keeper` keeps the initialised memory at `host`, which nothing else uses out of turn.
    pub unsafe fn given(home: Home, host: *mut u8, layout: Layout, keeper: Box<dyn Any + Send>) -> Arc<Self> {
        Self::new(home, host, layout, HostMemory::Given(keeper))
    }

    /// A storage that takes memory only where it is used. It holds zeros, and then whatever `fill` makes of them.
    pub fn unallocated(home: Home, layout: Layout, fill: Option<fn(&mut [u8])>) -> Arc<Self> {
        Self::new(home, std::ptr::null_mut(), layout, HostMemory::Unallocated { fill })
    }

    /// # Safety
    /// `memory` was allocated with this size, and is aligned enough.
    pub unsafe fn pinned(
        home: Home,
        layout: Layout,
        memory: Box<dyn PinnedMemory>,
        device: usize,
    ) -> Arc<Self> {
        Self::new(home, memory.address().as_ptr(), layout, HostMemory::Pinned { _memory: memory, device })
    }

    /// # Safety
    /// Until the storage is [revoked](Self::revoke), the regions that are accessed are initialised, and nothing else
    /// writes them or, unless `is_read_only`, reads them.
    pub unsafe fn borrowed(home: Home, host: *mut u8, layout: Layout, is_read_only: bool) -> Arc<Self> {
        Self::new(home, host, layout, HostMemory::Borrowed { is_read_only })
    }

    /// Takes back what the storage was [given](Self::given), if that is a `K`.
    ///
    /// # Safety
    /// The host copy is never touched again.
    pub unsafe fn take_given<K: Any + Default>(&self) -> Option<K> {
        match &mut self.coherence().memory {
            HostMemory::Given(keeper) => keeper.downcast_mut().map(std::mem::take),
            _ => None,
        }
    }

    #[inline]
    pub fn id(&self) -> StorageId {
        StorageId(std::ptr::from_ref(self).addr())
    }

    pub fn share(&self) -> Arc<Self> {
        self.me.upgrade().expect("a storage that is in use has a reference")
    }

    /// The host copy, which is null until it is allocated.
    #[inline]
    pub fn host(&self) -> *mut u8 {
        self.host.load(Acquire)
    }

    pub fn whole(&self, mode: Mode) -> Access<'_> {
        Access { storage: self, region: self.region(), mode }
    }

    pub fn region(&self) -> Region {
        Region::range(0, self.bytes)
    }

    pub fn coherence(&self) -> MutexGuard<'_, Coherence> {
        self.coherence.lock()
    }

    #[inline]
    pub fn flags(&self) -> u8 {
        self.flags.load(Acquire)
    }

    #[inline]
    pub fn has(&self, flag: u8) -> bool {
        self.flags() & flag != 0
    }

    /// For the holder of [`coherence`](Self::coherence).
    pub(super) fn set_flag(&self, flag: u8, is_set: bool) {
        let flags = self.flags.load(Relaxed);
        let changed = if is_set { flags | flag } else { flags & !flag };
        if changed != flags {
            self.flags.store(changed, Release);
        }
    }

    /// Gives the storage a host copy, if it has none.
    pub fn allocate(&self) -> Result<()> {
        let HostMemory::Unallocated { fill } = self.coherence().memory else { return Ok(()) };
        let mut memory = AlignedBytes::zeroed(self.bytes, self.align)?;
        if let Some(fill) = fill
            && let Err(panic) = contain(|| fill(&mut memory))
        {
            return Err(Error::new(ErrorKind::Panicked, format!("its reduction panicked: {panic}")));
        }
        let mut coherence = self.coherence();
        if let HostMemory::Unallocated { .. } = coherence.memory {
            self.host.store(memory.address(), Release);
            coherence.memory = HostMemory::Allocated(memory);
            self.set_flag(flags::UNALLOCATED, false);
        }
        Ok(())
    }

    /// Returns once nothing touches the borrowed memory, or ever will.
    pub fn revoke(&self) {
        self.borrowers.fetch_or(REVOKED, Relaxed);
        let mut backoff = Backoff::new();
        while self.borrowers.load(Acquire) != REVOKED {
            backoff.pause();
        }
    }

    /// Whether the tasks of this domain may use the buffer.
    #[inline]
    pub fn is_in_domain(&self, domain: u64) -> bool {
        self.domain.load(Relaxed) == domain || self.domain() == domain
    }

    /// The domain whose tasks may use the buffer now.
    #[cold]
    pub fn domain(&self) -> u64 {
        let domain = self.home.domain();
        self.domain.store(domain, Relaxed);
        domain
    }

    #[inline]
    fn lock(&self) {
        if self.is_locked.swap(true, Acquire) {
            self.lock_contended();
        }
    }

    #[cold]
    fn lock_contended(&self) {
        let mut backoff = Backoff::new();
        while self.is_locked.swap(true, Acquire) {
            backoff.pause();
        }
    }

    #[inline]
    fn unlock(&self) {
        self.is_locked.store(false, Release);
    }

    pub fn set_pending(&self, is_pending: bool) {
        self.lock();
        self.is_pending.store(is_pending, Relaxed);
        self.unlock();
    }

    /// Says that the next access is the last.
    pub fn release(&self) {
        self.is_released.store(true, Relaxed);
    }

    /// The time that [`track`] was first given for this storage.
    pub fn first_used_at(&self) -> Option<u64> {
        Some(self.first_used_at.load(Relaxed)).filter(|&time| time != UNUSED)
    }

    /// Whether no task uses the buffer, and nothing is pending on it.
    pub fn is_idle(&self) -> bool {
        self.lock();
        // SAFETY: the lock is held.
        let is_idle = !self.is_pending.load(Relaxed) && unsafe { &*self.tracker.get() }.is_idle();
        self.unlock();
        is_idle
    }

    #[inline]
    pub fn prefetch_to_submit(&self) {
        prefetch::for_writing(self);
        prefetch::for_writing(std::ptr::from_ref(self).wrapping_byte_add(CACHE_LINE));
    }

    #[inline]
    pub fn prefetch_to_run(&self) {
        prefetch::for_reading(&raw const self.host);
    }
}

/// The right to touch the host copies of some storages. A scope that lent one does not end until this is dropped.
#[derive(Default)]
pub(crate) struct MemoryInUse(Vec<Arc<Storage>>);

impl MemoryInUse {
    /// `None` if one was borrowed by a scope that has ended.
    pub fn begin<'a>(storages: impl IntoIterator<Item = &'a Storage>) -> Option<Self> {
        let mut in_use = Self::default();
        for storage in storages.into_iter().filter(|storage| storage.has(flags::BORROWED)) {
            let add_one = |borrowers| (borrowers & REVOKED == 0).then_some(borrowers + 1);
            storage.borrowers.fetch_update(Acquire, Relaxed, add_one).ok()?;
            in_use.0.push(storage.share());
        }
        Some(in_use)
    }
}

impl Drop for MemoryInUse {
    #[inline]
    fn drop(&mut self) {
        for storage in &self.0 {
            storage.borrowers.fetch_sub(1, Release);
        }
    }
}

impl Home {
    fn domain(&self) -> u64 {
        self.maker.as_ref().and_then(|maker| maker.open_domain()).unwrap_or(self.root_domain)
    }
}

/// Makes `new` the latest user of all its buffers at one instant, and finds what it must wait for.
/// Does nothing, and returns false, if something is pending on one, unless `ignores_pending`.
///
/// `accesses` are sorted by storage, which is the order of the locks.
#[inline(always)]
pub(crate) fn track(
    accesses: &[Access<'_>],
    new: Dependency,
    ignores_pending: bool,
    now: impl Fn() -> u64,
    join: MakeJoin<'_>,
    found: &mut Predecessors,
) -> bool {
    let (mut previous, mut is_pending) = (None, false);
    for Access { storage, .. } in accesses {
        if previous.replace(storage.id()) != Some(storage.id()) {
            storage.lock();
            is_pending |= storage.is_pending.load(Relaxed);
        }
    }
    let proceeds = ignores_pending || !is_pending;
    for (index, Access { storage, region, mode }) in accesses.iter().enumerate() {
        if proceeds {
            if storage.first_used_at().is_none() {
                storage.first_used_at.store(now(), Relaxed);
            }
            // SAFETY: locked above, and unlocked only after the last access to this storage.
            let tracker = unsafe { &mut *storage.tracker.get() };
            tracker.access(new, *region, mode.writes(), found, join);
            if storage.is_released.load(Relaxed) {
                tracker.add_empty_views(new, found);
            }
        }
        if accesses.get(index + 1).is_none_or(|next| next.storage.id() != storage.id()) {
            storage.unlock();
        }
    }
    proceeds
}
