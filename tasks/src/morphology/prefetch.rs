//! Passes over rows that are in cache, which meanwhile ask memory for a row that a later pass needs.

use std::ops::Range;

/// Cache lines between two rounds of requests.
const LINES: usize = 4;
/// Bytes in a cache line.
pub(super) const CACHE_LINE: usize = 64;

/// Calls `pass` on consecutive pieces of `0..len`, and prefetches as many values from `ahead` on.
#[inline(always)]
pub(super) fn overlap<K>(len: usize, ahead: *const K, mut pass: impl FnMut(Range<usize>)) {
    let piece_len = LINES * CACHE_LINE / size_of::<K>();
    for piece in 0..len / piece_len {
        let start = piece * piece_len;
        for line in 0..LINES {
            prefetch(ahead.wrapping_add(start).wrapping_byte_add(line * CACHE_LINE).cast());
        }
        pass(start..start + piece_len);
    }
    pass(len - len % piece_len..len);
}

#[inline(always)]
#[allow(unsafe_code, reason = "a prefetch has no safe form")]
fn prefetch(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch is a hint that never faults, whatever the address, and every x86-64 has it.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T1>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}
