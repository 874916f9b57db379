//! Hints to the processor's cache. A small task spends most of its time waiting for lines that another core has.

pub(crate) const CACHE_LINE: usize = 64;

/// Asks for the line at `address`, which need not be valid, to read it.
#[inline(always)]
pub(crate) fn for_reading<T>(address: *const T) {
    #[cfg(all(target_arch = "x86_64", not(miri)))]
    // SAFETY: a prefetch never faults, and changes nothing that a program can see.
    unsafe {
        std::arch::asm!("prefetcht0 [{0}]", in(reg) address, options(nostack, preserves_flags, readonly));
    }
    let _ = address;
}

/// Asks for the line at `address`, which need not be valid, to write it.
#[inline(always)]
pub(crate) fn for_writing<T>(address: *const T) {
    #[cfg(all(target_arch = "x86_64", not(miri)))]
    // SAFETY: as above.
    unsafe {
        std::arch::asm!("prefetchw [{0}]", in(reg) address, options(nostack, preserves_flags, readonly));
    }
    let _ = address;
}

/// Asks for all the lines of what a pointer points to, to write them.
#[inline(always)]
pub(crate) fn all_of<T>(pointer: &impl std::ops::Deref<Target = T>) {
    // A value that is not aligned to a line may reach into one more.
    let span = size_of::<T>() + CACHE_LINE.saturating_sub(align_of::<T>());
    for offset in (0..span).step_by(CACHE_LINE) {
        for_writing(std::ptr::from_ref::<T>(pointer).wrapping_byte_add(offset));
    }
}
