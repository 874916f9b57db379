//! The DMA interface of the CPU workers.

use super::dma::{Area, Block, Dma, Fault, HostArea, Progress, Tag};
use crate::error::Result;

/// The [`Dma`] of a worker that addresses host memory. It lends that, so a task's data is never copied.
///
/// Its blocks are addresses, and its commands have finished when they return.
#[derive(Clone, Copy, Debug, Default)]
pub struct HostDma;

/// A block's size is kept in front of it, in a header that also aligns it.
#[repr(C, align(64))]
struct Header(std::alloc::Layout);

impl HostDma {
    /// The first byte of an area that it lent or allocated.
    #[inline]
    pub fn address(area: Area) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(area.block.0 + area.offset)
    }

    /// # Safety
    /// Both are in bounds, and have the same width and rows.
    unsafe fn copy_rows(from: Area, to: Area) -> Result<Tag, Fault> {
        for row in 0..from.rows {
            // SAFETY: by the caller's promise.
            unsafe {
                Self::address(to)
                    .add(row * to.stride)
                    .copy_from(Self::address(from).add(row * from.stride), from.width)
            };
        }
        Ok(Tag(0))
    }

    #[inline]
    fn area(HostArea { start, width, rows, stride, .. }: HostArea) -> Area {
        Area { block: Block(start.expose_provenance()), offset: 0, width, rows, stride }
    }
}

// SAFETY: each command touches only its areas, and has finished when it returns.
unsafe impl Dma for HostDma {
    #[inline]
    fn lend(&self, host: HostArea) -> Option<Area> {
        Some(Self::area(host))
    }

    fn allocate(&mut self, bytes: usize) -> Result<Block, Fault> {
        let no_room = || Fault::OutOfMemory(format!("the host has no room for {bytes} bytes"));
        let layout = std::alloc::Layout::from_size_align(
            bytes.saturating_add(size_of::<Header>()),
            align_of::<Header>(),
        );
        let layout = layout.map_err(|_| no_room())?;
        // SAFETY: the layout is not empty.
        let header =
            std::ptr::NonNull::new(unsafe { std::alloc::alloc_zeroed(layout) }).ok_or_else(no_room)?;
        // SAFETY: it starts with room for a header.
        unsafe { header.cast().write(Header(layout)) };
        Ok(Block(header.as_ptr().expose_provenance() + size_of::<Header>()))
    }

    unsafe fn release(&mut self, block: Block) {
        let header = std::ptr::with_exposed_provenance_mut::<Header>(block.0 - size_of::<Header>());
        // SAFETY: `allocate` made it with the layout that it holds.
        unsafe { std::alloc::dealloc(header.cast(), (*header).0) }
    }

    unsafe fn load(&mut self, from: HostArea, to: Area) -> Result<Tag, Fault> {
        // SAFETY: by the caller's promise.
        unsafe { Self::copy_rows(Self::area(from), to) }
    }

    unsafe fn store(&mut self, from: Area, to: HostArea) -> Result<Tag, Fault> {
        // SAFETY: by the caller's promise.
        unsafe { Self::copy_rows(from, Self::area(to)) }
    }

    unsafe fn copy(&mut self, from: Area, to: Area, _: Option<Tag>) -> Result<Tag, Fault> {
        // SAFETY: by the caller's promise.
        unsafe { Self::copy_rows(from, to) }
    }

    unsafe fn clear(&mut self, area: Area) -> Result<Tag, Fault> {
        // SAFETY: by the caller's promise.
        unsafe { Self::address(area).write_bytes(0, area.width) };
        Ok(Tag(0))
    }

    fn test(&mut self, _: Tag) -> Result<Progress, Fault> {
        Ok(Progress::Done(None))
    }
}
