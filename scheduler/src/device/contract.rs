//! The traits that a kind of device implements.
//!
//! A device has three in-order queues: loads, compute (launches, copies and clears) and stores. One thread
//! of the scheduler drives it, so no method is called concurrently. That thread decides what is allocated,
//! moved and evicted, and never starts commands on different queues that conflict, except as `after` orders.

use std::sync::Arc;

use super::types::{DeviceInfo, ExtraMemory, Launch};
use crate::data::dma::{Block, Dma, Fault, PinnedMemory, Tag};
use crate::error::Result;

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
    /// A slow build belongs on another thread, with [`Fault::Building`] as the answer until it has ended.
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
