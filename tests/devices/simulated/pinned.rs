//! Ordinary memory that a simulated device takes for pinned.

use std::ptr::NonNull;

use cerium::device::{Fault, PinnedAllocator, PinnedMemory};

pub struct Pinner;

#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Line([u8; 64]);

struct Pinned {
    address: usize,
    _lines: Vec<Line>,
}

// SAFETY: the lines are new, zero, and enough.
unsafe impl PinnedAllocator for Pinner {
    fn allocate(&self, bytes: usize) -> Result<Box<dyn PinnedMemory>, Fault> {
        let mut lines = vec![Line([0; 64]); bytes.div_ceil(64)];
        Ok(Box::new(Pinned { address: lines.as_mut_ptr().expose_provenance(), _lines: lines }))
    }
}

// SAFETY: the lines are aligned, never move, and are reached only through the address.
unsafe impl PinnedMemory for Pinned {
    fn address(&self) -> NonNull<u8> {
        NonNull::new(std::ptr::with_exposed_provenance_mut(self.address)).expect("a vector is not at 0")
    }
}
