//! Passes over rows that are in cache, which meanwhile ask memory for a row that a later pass needs.

use std::ops::Range;

/// Values between two rounds of requests.
const PIECE: usize = 64;
/// Values in a cache line.
pub(super) const CACHE_LINE: usize = 16;

/// Calls `pass` on consecutive pieces of `0..len`, and prefetches as many values from `ahead` on.
#[inline(always)]
pub(super) fn overlap(len: usize, ahead: *const f32, mut pass: impl FnMut(Range<usize>)) {
    for piece in 0..len / PIECE {
        let start = piece * PIECE;
        for line in 0..PIECE / CACHE_LINE {
            prefetch(ahead.wrapping_add(start + line * CACHE_LINE));
        }
        pass(start..start + PIECE);
    }
    pass(len - len % PIECE..len);
}

#[inline(always)]
fn prefetch(address: *const f32) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch is a hint that never faults, whatever the address, and every x86-64 has it.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T1>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}
