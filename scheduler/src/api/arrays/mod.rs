//! Other crates' arrays as buffers, and tiles as their views.

#[cfg(feature = "faer")]
mod faer;
#[cfg(feature = "ndarray")]
mod ndarray;

use std::alloc::Layout;
use std::fmt;
use std::sync::Arc;

use super::buffer::Buffer;
use super::scheduler::Scheduler;
use crate::data::access::Data;
use crate::data::storage::Storage;
use crate::error::Result;

/// An owned array of another crate: an `ndarray::Array` or a `faer::Mat`. It is sealed.
pub trait HostArray: sealed::Elements {}

mod sealed {
    pub trait Elements: Clone + Send + Sync + 'static {
        type Element: super::Data;

        /// All its memory from the first element to the last, which stays where it is when the array moves.
        #[doc(hidden)]
        fn memory(&mut self) -> &mut [Self::Element];
    }
}

/// An array whose memory is a buffer, until [`into_inner`](Self::into_inner) gives it back.
pub struct Adopted<A: HostArray> {
    buffer: Buffer<A::Element>,
    /// Its elements may be read only in a turn with the buffer, whose storage has the other reference.
    array: Arc<A>,
}

impl Scheduler {
    /// Makes a buffer of an array's own memory. Only an `ndarray::Array` that is not in standard layout is copied.
    pub fn adopt<A: HostArray>(&self, mut array: A) -> Adopted<A> {
        let memory = array.memory();
        let (layout, len, host) = (Layout::for_value(memory), memory.len(), memory.as_mut_ptr().cast());
        let array = Arc::new(array);
        // SAFETY: the array keeps that memory, and `Adopted` reads it only in its turn.
        let storage =
            unsafe { Storage::given(self.runtime.home(), host, layout, Box::new(Some(array.clone()))) };
        Adopted { buffer: Buffer::new(self, storage, len), array }
    }
}

impl<A: HostArray> Adopted<A> {
    /// Its elements: an `ndarray::Array`'s in logical order, or a `faer::Mat`'s columns with zeros between them.
    pub fn buffer(&self) -> &Buffer<A::Element> {
        &self.buffer
    }

    /// Waits for its tasks and returns the array, which is copied if a clone of the buffer or a graph still has it.
    ///
    /// # Errors
    /// As [`View::read`](crate::View::read).
    pub fn into_inner(self) -> Result<A> {
        if !self.buffer.owner.is_only() {
            let _turn = self.buffer.read()?;
            return Ok(A::clone(&self.array));
        }
        drop(self.buffer.write()?);
        // SAFETY: nothing can use the buffer after that guard.
        drop(unsafe { self.buffer.owner.take_given::<Option<Arc<A>>>() });
        Ok(Arc::unwrap_or_clone(self.array))
    }
}

impl<A: HostArray> fmt::Debug for Adopted<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Adopted").field(&self.buffer).finish()
    }
}
