//! Working memory that each thread keeps from task to task.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use crate::Data;
use crate::memory::host::Aligned;

thread_local! {
    static SPARE: RefCell<Vec<Aligned>> = const { RefCell::new(Vec::new()) };
}

/// Working memory of the worker that runs a task, aligned to 64 bytes. It starts with unspecified values.
pub struct Scratch<'a, T> {
    memory: Aligned,
    bytes: usize,
    element: PhantomData<&'a mut [T]>,
}

impl<T: Data> Scratch<'_, T> {
    /// The length in bytes was seen not to overflow when the call was made.
    pub(super) fn take(len: usize) -> Self {
        let bytes = len * size_of::<T>();
        let spare = SPARE.with_borrow_mut(Vec::pop).filter(|spare| spare.fits(bytes, align_of::<T>()));
        let memory = spare.map_or_else(|| Aligned::zeroed(bytes, align_of::<T>()), Ok);
        Self { memory: memory.unwrap_or_else(|error| panic!("{error}")), bytes, element: PhantomData }
    }
}

impl<T: Data> Deref for Scratch<'_, T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        bytemuck::cast_slice(&self.memory[..self.bytes])
    }
}

impl<T: Data> DerefMut for Scratch<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut self.memory[..self.bytes])
    }
}

impl<T> Drop for Scratch<'_, T> {
    fn drop(&mut self) {
        let _ = SPARE.try_with(|spare| spare.borrow_mut().push(std::mem::take(&mut self.memory)));
    }
}

impl<T> std::fmt::Debug for Scratch<'_, T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Scratch").field("bytes", &self.bytes).finish_non_exhaustive()
    }
}
