//! Memory on the host.

use std::any::Any;
use std::ops::{Deref, DerefMut};

use super::access::Data;
use super::dma::PinnedMemory;
use crate::error::{Error, ErrorKind, Result};
use crate::raw::prefetch::CACHE_LINE;

/// Zeroed bytes that start on a cache line. They come from `calloc`, so pages cost nothing until they are used.
#[derive(Default)]
pub(crate) struct AlignedBytes {
    bytes: Vec<u8>,
    skip: usize,
}

impl AlignedBytes {
    pub fn zeroed(len: usize, align: usize) -> Result<Self> {
        let align = align.max(CACHE_LINE);
        let mut bytes = bytemuck::try_zeroed_vec(len.saturating_add(align)).map_err(|()| {
            Error::new(ErrorKind::OutOfMemory, format!("the host has no room for {len} bytes"))
        })?;
        let address = bytes.as_ptr() as usize;
        let skip = address.next_multiple_of(align) - address;
        bytes.truncate(skip + len);
        Ok(Self { bytes, skip })
    }

    pub fn fits(&self, len: usize, align: usize) -> bool {
        self.len() >= len && self.as_ptr().addr().is_multiple_of(align.max(CACHE_LINE))
    }

    /// The first byte, without borrowing the others.
    pub fn address(&mut self) -> *mut u8 {
        self.bytes.as_mut_ptr().wrapping_add(self.skip)
    }
}

impl Deref for AlignedBytes {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.bytes[self.skip..]
    }
}

impl DerefMut for AlignedBytes {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.bytes[self.skip..]
    }
}

/// Sees aligned bytes as `len` values. A plain cast would lose the length of `[()]`.
#[inline]
pub(crate) fn as_values<T: Data>(bytes: &[u8], len: usize) -> &[T] {
    if bytes.is_empty() { bytemuck::zeroed_vec(len).leak() } else { bytemuck::cast_slice(bytes) }
}

/// Like [`as_values`], for writing.
#[inline]
pub(crate) fn as_values_mut<T: Data>(bytes: &mut [u8], len: usize) -> &mut [T] {
    if bytes.is_empty() { bytemuck::zeroed_vec(len).leak() } else { bytemuck::cast_slice_mut(bytes) }
}

/// What keeps a buffer's host copy.
pub(crate) enum HostMemory {
    /// Nothing yet. It will be zeros, and then whatever `fill` makes of them.
    Unallocated {
        fill: Option<fn(&mut [u8])>,
    },
    /// The program's `Vec` or array.
    Given(Box<dyn Any + Send>),
    Allocated(#[expect(dead_code, reason = "it keeps the memory")] AlignedBytes),
    Pinned {
        _memory: Box<dyn PinnedMemory>,
        device: usize,
    },
    /// The program's own slice, for a scope.
    Borrowed {
        is_read_only: bool,
    },
}
