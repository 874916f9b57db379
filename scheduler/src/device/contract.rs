//! The traits that a kind of device implements.
//!
//! A device has three in-order queues: loads, compute (launches, copies and clears) and stores. One thread
//! of the scheduler drives it, so no method is called concurrently. That thread decides what is allocated,
//! moved and evicted, and never starts commands on different queues that conflict, except as `after` orders.

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use super::{Area, Block, DeviceInfo, ExtraMemory, Fault, HostArea, Launch, Tag};

/// Finds and opens the devices of one kind.
pub trait Platform: Send + Sync + 'static {
    /// The [`Implementation::kind`](crate::Implementation::kind) that its devices run.
    fn kind(&self) -> &'static str;

    /// Opens the devices. Called at most once, and only when one is wanted, so it may be slow.
    ///
    /// # Errors
    /// With no device to offer, says what is missing and what to do about it.
    fn open(&self) -> Result<Vec<Box<dyn Worker>>, String>;
}

/// How far a command has come.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Progress {
    /// Queued or running.
    Pending,
    /// Finished. A timed command gives its start and end, by the device's clock mapped to the host's. So may a
    /// transfer that the worker held back, to keep that time out of the estimates.
    Done(Option<Range<Instant>>),
}

/// Moves data between the host and a worker: start a load or a store, get a tag, test or wait on the tag.
///
/// Every tag is tested, in its queue's order, until it is done or has failed, and is not used after that.
///
/// # Safety
/// A command touches only the areas that it was given. It no longer touches host memory once the call that
/// starts it has failed, or its tag is done or has failed. A finished store has written initialised bytes.
/// An area that [`lend`](Self::lend) returns is the host memory that it was given, and no other.
pub unsafe trait Dma: Send {
    /// Hands over a reference to host memory, for a worker that can address it. A worker that answers
    /// `Some` must always do so; its tasks' buffers then take no blocks, loads or stores.
    fn lend(&self, _host: HostArea) -> Option<Area> {
        None
    }

    /// Allocates `bytes` (never 0) of initialised memory, and touches it so that a lack of memory shows now.
    fn allocate(&mut self, bytes: usize) -> Result<Block, Fault>;

    /// Frees a block.
    ///
    /// # Safety
    /// The block came from [`allocate`](Self::allocate), and no unfinished or later command uses it.
    unsafe fn release(&mut self, block: Block);

    /// Starts copying `from` to `to`, which has the same width and rows.
    ///
    /// # Safety
    /// Both areas are in bounds, and nothing else writes either until the tag is done.
    unsafe fn load(&mut self, from: HostArea, to: Area) -> Result<Tag, Fault>;

    /// Starts copying `from` to `to`, which has the same width and rows.
    ///
    /// # Safety
    /// Both areas are in bounds, and nothing else writes `from` or uses `to` until the tag is done.
    unsafe fn store(&mut self, from: Area, to: HostArea) -> Result<Tag, Fault>;

    /// Queues a copy between two different blocks on the compute queue, behind the unfinished load `after`.
    ///
    /// # Safety
    /// Both areas are in bounds of live blocks, and have the same width and rows.
    unsafe fn copy(&mut self, from: Area, to: Area, after: Option<Tag>) -> Result<Tag, Fault>;

    /// Queues the zeroing of an area of one row on the compute queue.
    ///
    /// # Safety
    /// The area is in bounds of a live block.
    unsafe fn clear(&mut self, area: Area) -> Result<Tag, Fault>;

    /// Tells, without blocking, how far a command has come. Testing a tag again and again is enough to get
    /// it, and whatever it is behind, done.
    fn test(&mut self, tag: Tag) -> Result<Progress, Fault>;

    /// Waits for a command, polling briefly and then sleeping between polls.
    fn wait(&mut self, tag: Tag) -> Result<Progress, Fault> {
        let mut pace = super::Pace::new();
        loop {
            match self.test(tag)? {
                Progress::Pending => pace.pause(),
                done => return Ok(done),
            }
        }
    }

    /// Says whether the commands started from now on are timed. They are not at first.
    fn set_timed(&mut self, _timed: bool) {}
}

/// A device that runs tasks.
///
/// # Safety
/// A launch reads only its arguments and extra blocks, and writes only its mutable arguments and temporaries.
pub unsafe trait Worker: Dma {
    /// Describes the device.
    fn info(&self) -> DeviceInfo;

    /// A source of host memory that this device moves at full speed.
    fn pinned_allocator(&self) -> Option<Arc<dyn PinnedAllocator>> {
        None
    }

    /// Does all that may fail before a launch (builds and checks), and says what other memory it needs.
    /// It starts nothing: the scheduler may prepare another task instead of launching this one.
    fn prepare(&mut self, launch: &Launch<'_>) -> Result<ExtraMemory, Fault>;

    /// Queues the task that was prepared last on the compute queue, behind the unfinished load `after`.
    /// `extra` holds a block for each of its temporaries and then for each of its tables.
    /// After an error, nothing of the task is still running. Only [`Fault::Refused`] promises that its arguments are
    /// intact. The tag may report that too, but the task then fails if another was queued behind it.
    ///
    /// # Safety
    /// The launch's areas and the extra blocks stay alive until the tag is done.
    unsafe fn launch(
        &mut self,
        launch: &Launch<'_>,
        extra: &[Block],
        after: Option<Tag>,
    ) -> Result<Tag, Fault>;
}

/// Allocates pinned host memory, from any thread.
///
/// # Safety
/// The memory that it gives holds at least the bytes asked for, all zero, and nothing else uses it.
pub unsafe trait PinnedAllocator: Send + Sync {
    /// Allocates `bytes` (never 0) of zeroed memory.
    fn allocate(&self, bytes: usize) -> Result<Box<dyn PinnedMemory>, Fault>;
}

/// Pinned host memory, freed when dropped, which may be after its worker is gone.
///
/// # Safety
/// [`address`](Self::address) is always the same, aligned to 64 bytes, and valid for reads and writes of the
/// bytes asked for, from any thread, until this is dropped.
pub unsafe trait PinnedMemory: Send + Sync {
    /// The first byte.
    fn address(&self) -> std::ptr::NonNull<u8>;
}
