//! Hints to the processor's cache. A small task spends most of its time waiting for lines that another core has.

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
