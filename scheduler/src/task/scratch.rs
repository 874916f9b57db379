//! Working memory that each worker keeps from task to task.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use parking_lot::Mutex;

use crate::data::access::Data;
use crate::data::host::{AlignedBytes, as_values, as_values_mut};

/// The most blocks that a worker keeps. Tasks that waited may each bring some back.
const MOST_BLOCKS: usize = 8;

#[derive(Default)]
struct KeptBlocks {
    blocks: Vec<AlignedBytes>,
    /// The most bytes that a task has used since the last trim.
    most_used: usize,
}

/// The blocks that one worker keeps.
#[derive(Default)]
pub(crate) struct ScratchCache(Mutex<KeptBlocks>);

impl ScratchCache {
    /// The smallest block that fits. If none does, one goes, since the caller's new one will take its place.
    fn take(&self, bytes: usize, align: usize) -> Option<AlignedBytes> {
        let blocks = &mut self.0.lock().blocks;
        let best = (0..blocks.len()).min_by_key(|&at| (!blocks[at].fits(bytes, align), blocks[at].len()))?;
        Some(blocks.swap_remove(best)).filter(|block| block.fits(bytes, align))
    }

    fn put(&self, block: AlignedBytes, used: usize) {
        let mut kept = self.0.lock();
        kept.most_used = kept.most_used.max(used);
        if kept.blocks.len() < MOST_BLOCKS {
            kept.blocks.push(block);
        }
    }

    /// Frees the blocks that are far larger than any use since the last trim.
    pub fn trim(&self) {
        let mut kept = self.0.lock();
        let most_used = std::mem::take(&mut kept.most_used);
        kept.blocks.retain(|block| most_used > 0 && block.len() / 2 <= most_used);
    }

    pub fn is_empty(&self) -> bool {
        self.0.lock().blocks.is_empty()
    }
}

/// Working memory of the worker that runs a task, aligned to 64 bytes. It starts with unspecified values.
///
/// ```
/// # let scheduler = cerium::start()?;
/// #[cerium::task]
/// fn median(x: &[i32], mut copy: cerium::Scratch<i32>) -> i32 {
///     copy.copy_from_slice(x);
///     *copy.select_nth_unstable(x.len() / 2).1
/// }
///
/// let x = scheduler.buffer(vec![9, 1, 4]);
/// assert_eq!(scheduler.spawn(median(&x, x.len()))?.join()?, 4);
/// # Ok::<(), cerium::Error>(())
/// ```
pub struct Scratch<'a, T> {
    memory: AlignedBytes,
    len: usize,
    cache: &'a ScratchCache,
    element: PhantomData<&'a mut [T]>,
}

impl<'a, T: Data> Scratch<'a, T> {
    /// The length in bytes was seen not to overflow when the call was made.
    pub(super) fn take(cache: &'a ScratchCache, len: usize) -> Self {
        let bytes = len * size_of::<T>();
        let kept = cache.take(bytes, align_of::<T>());
        let memory = kept.map_or_else(|| AlignedBytes::zeroed(bytes, align_of::<T>()), Ok);
        Self { memory: memory.unwrap_or_else(|error| panic!("{error}")), len, cache, element: PhantomData }
    }
}

impl<T: Data> Deref for Scratch<'_, T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        as_values(&self.memory[..self.len * size_of::<T>()], self.len)
    }
}

impl<T: Data> DerefMut for Scratch<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        as_values_mut(&mut self.memory[..self.len * size_of::<T>()], self.len)
    }
}

impl<T> Drop for Scratch<'_, T> {
    fn drop(&mut self) {
        self.cache.put(std::mem::take(&mut self.memory), self.len * size_of::<T>());
    }
}

impl<T> std::fmt::Debug for Scratch<'_, T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Scratch").field("len", &self.len).finish_non_exhaustive()
    }
}
