//! The sliding maximum along one row of keys.
//!
//! Keys a pixel apart share a vector, so a scan along the row would be serial. Short windows are
//! therefore widened fourfold per pass; van Herk's scans then run on steps of `LANES` pixels.

use fearless_simd::Simd;

use super::key::{Key, KeyMapping, LANES};
use super::prefetch::overlap;

/// The longest window for which widening alone takes no more passes than the scans do.
const LONGEST_WIDENED: usize = 256;

/// Keys that each of the two lines must have beyond those in use, for the scans' last step.
pub(super) const SLACK: usize = LANES * 4;

/// Writes to `output` the extreme of each run of `window` pixels in `line`. Overwrites both lines,
/// and prefetches the two rows `ahead`.
#[inline(always)]
pub(super) fn slide<S: Simd, K: Key>(
    simd: S,
    [mut line, mut spare]: [&mut [K]; 2],
    window: usize,
    channels: usize,
    order: KeyMapping<K>,
    output: &mut [K],
    ahead: [*const K; 2],
) {
    let keys_left = |covered: usize| output.len() + (window - covered) * channels;
    // Each key of `line` is the greatest of `covered` pixels.
    let mut covered = 1;
    while covered * 4 < window {
        if covered == LANES && window > LONGEST_WIDENED {
            let steps = window / LANES;
            covered = steps * LANES;
            scan(simd, line, spare, keys_left(covered).div_ceil(LANES * channels), steps, channels);
        } else {
            let taps = [0, 1, 2, 3].map(|tap| tap * covered * channels);
            covered *= 4;
            widen(line, taps, &mut spare[..keys_left(covered)], ahead[usize::from(covered > 4)], |key| key);
        }
        (line, spare) = (spare, line);
    }
    let taps = [0, 1, 2, 3].map(|tap| (tap * covered).min(window - covered) * channels);
    widen(line, taps, output, ahead[usize::from(covered > 1)], |key| order.bits(key));
}

#[inline(always)]
fn widen<K: Key>(line: &[K], taps: [usize; 4], output: &mut [K], ahead: *const K, finish: impl Fn(K) -> K) {
    overlap(
        output.len(),
        ahead,
        #[inline(always)]
        |piece| {
            let tap = |tap: usize| &line[taps[tap]..][piece.clone()];
            let a = tap(0);
            let b = tap(1);
            let c = tap(2);
            let d = tap(3);
            raise(&mut output[piece], a, b, c, d, &finish);
        },
    );
}

/// A function of its own, so that the compiler knows that `output` overlaps no input.
#[inline(always)]
fn raise<K: Key>(output: &mut [K], a: &[K], b: &[K], c: &[K], d: &[K], finish: impl Fn(K) -> K) {
    for i in 0..output.len() {
        output[i] = finish(a[i].max(b[i]).max(c[i].max(d[i])));
    }
}

/// Van Herk, Gil and Werman: each of `count` windows of `steps` steps is a suffix of one segment
/// and a prefix of the next. A step is `channels` vectors.
#[inline(always)]
fn scan<S: Simd, K: Key>(simd: S, line: &[K], output: &mut [K], count: usize, steps: usize, channels: usize) {
    let (line, output) = (line.as_chunks::<LANES>().0, output.as_chunks_mut::<LANES>().0);
    for start in (0..count).step_by(steps) {
        for vector in 0..channels {
            let at = |step: usize| step * channels + vector;
            let mut suffix = [K::LOWEST; LANES];
            for step in (start..start + steps).rev() {
                suffix = K::max_lanes(simd, &suffix, &line[at(step)]);
                output[at(step)] = suffix;
            }
            let mut prefix = [K::LOWEST; LANES];
            for step in start + 1..count.min(start + steps) {
                prefix = K::max_lanes(simd, &prefix, &line[at(step + steps - 1)]);
                let output = &mut output[at(step)];
                *output = K::max_lanes(simd, &prefix, output);
            }
        }
    }
}
