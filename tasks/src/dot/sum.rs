//! The arithmetic on the CPU. The order of every sum is fixed, whatever the processor's vectors.

use std::ops::{Add, Mul};

use fearless_simd::{Level, dispatch};

/// Running sums: enough to hide the latency of an addition.
const LANES: usize = 32;
/// Terms added one after another in a lane. All further additions form a balanced tree.
const RUN: usize = 8;
const LEAF: usize = LANES * RUN;

/// Terms that make one partial sum of a long product.
pub(super) const BLOCK: usize = 16_384;

/// A type that sums are kept in.
pub(super) trait Wide: Copy + Default + Add<Output = Self> + Mul<Output = Self> {}

impl Wide for f32 {}
impl Wide for f64 {}

/// The dot product of at most [`BLOCK`] terms.
pub(super) fn block<W: Wide>(a: &[W], b: &[W]) -> W {
    dispatch!(Level::new(), _ => {
        // A binary counter: the entry at each level is the sum of 2^level leaves.
        let mut levels = [[W::default(); LANES]; (BLOCK / LEAF).ilog2() as usize + 1];
        for (count, (a, b)) in a.chunks(LEAF).zip(b.chunks(LEAF)).enumerate() {
            let mut sums = leaf(a, b);
            let carries = count.trailing_ones() as usize;
            for level in &levels[..carries] {
                add(&mut sums, level);
            }
            levels[carries] = sums;
        }
        let (leaves, mut sums) = (a.len().div_ceil(LEAF), [W::default(); LANES]);
        for (bit, level) in levels.iter().enumerate() {
            if leaves >> bit & 1 == 1 {
                add(&mut sums, level);
            }
        }
        pairwise(&sums)
    })
}

#[inline(always)]
fn leaf<W: Wide>(a: &[W], b: &[W]) -> [W; LANES] {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    let mut sums = [W::default(); LANES];
    for ((sum, &a), &b) in sums.iter_mut().zip(a_rest).zip(b_rest) {
        *sum = a * b;
    }
    for (a, b) in a.iter().zip(b) {
        for lane in 0..LANES {
            sums[lane] = sums[lane] + a[lane] * b[lane];
        }
    }
    sums
}

#[inline(always)]
fn add<W: Wide>(sums: &mut [W; LANES], terms: &[W; LANES]) {
    for lane in 0..LANES {
        sums[lane] = sums[lane] + terms[lane];
    }
}

/// The sum of `terms` as a balanced tree.
pub(super) fn pairwise<W: Copy + Default + Add<Output = W>>(terms: &[W]) -> W {
    match *terms {
        [] => W::default(),
        [a] => a,
        [a, b, c, d, e, f, g, h] => ((a + b) + (c + d)) + ((e + f) + (g + h)),
        _ => {
            let (low, high) = terms.split_at(terms.len().next_power_of_two() / 2);
            pairwise(low) + pairwise(high)
        }
    }
}

/// The dot product of each row of `width` values, from 1 to 4.
pub(super) fn rows<W: Wide>(width: usize, a: &[W], b: &[W], out: &mut [W]) {
    dispatch!(Level::new(), _ => match width {
        1 => rows_of::<W, 1>(a, b, out),
        2 => rows_of::<W, 2>(a, b, out),
        3 => rows_of::<W, 3>(a, b, out),
        _ => rows_of::<W, 4>(a, b, out),
    });
}

#[inline(always)]
fn rows_of<W: Wide, const WIDTH: usize>(a: &[W], b: &[W], out: &mut [W]) {
    for ((out, a), b) in out.iter_mut().zip(a.as_chunks::<WIDTH>().0).zip(b.as_chunks::<WIDTH>().0) {
        *out = (1..WIDTH).fold(a[0] * b[0], |sum, i| sum + a[i] * b[i]);
    }
}
