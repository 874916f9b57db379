//! The filter on one core: down the columns of a patch, and along each row while it is still in cache.
//!
//! The windows of `span` consecutive rows are each a suffix of `span` rows, a middle that they share, and
//! a prefix. A long middle comes from the extremes of whole blocks of `span` rows, found beforehand.
//! The span grows as the root of the radius, which keeps the middle's cost per row constant.

use std::ops::Range;

use fearless_simd::{Level, Simd, dispatch};

use super::key::{Extreme, LOWEST};
use super::line;
use super::prefetch::{CACHE_LINE, overlap};
use super::window::Window;
use crate::api::{Tile, TileOut};

/// The span for all but very short and very long windows.
const SPAN: usize = 24;
/// The fewest values across a patch: long enough for the prefetcher, and a span of them stays in cache.
const PATCH_WIDTH: usize = 2048;
const PATCH_HEIGHT: usize = 96;

/// How a window's work is cut up on the CPU.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sweep {
    pub window: Window,
    span: usize,
    /// Rows that block 0 lacks, so that blocks start where middles do.
    lead: usize,
    /// Blocks whose extremes are found beforehand: all of the input's, or none.
    pub blocks: usize,
    /// The size in pixels of the patches that the output is cut into.
    pub patch: [usize; 2],
}

impl Sweep {
    pub fn new(window: Window) -> Self {
        let [radius_x, radius_y] = window.radius;
        let reach = 2 * radius_y;
        let spans = reach.div_ceil(SPAN.max(reach.isqrt()));
        let span = if spans <= 1 { reach + 1 } else { reach / spans };
        let lead = (radius_y % span + span - window.first[1] % span) % span;
        let blocks = if spans > 3 { (window.input[1] + lead).div_ceil(span) } else { 0 };
        // Patches at least four windows wide keep the share of their halos small.
        let across = (window.output[0] / (PATCH_WIDTH / window.channels).max(8 * radius_x)).max(1);
        let patch = [window.output[0].div_ceil(across), (PATCH_HEIGHT / span).max(1) * span];
        Self { window, span, lead, blocks, patch }
    }

    /// Keys in one row of working memory: a patch's row with its halo, in whole cache lines.
    fn pitch(&self) -> usize {
        ((self.patch[0] + 2 * self.window.radius[0]) * self.window.channels + line::SLACK)
            .next_multiple_of(CACHE_LINE)
    }

    /// The keys of working memory that [`Self::filter`] needs.
    pub fn scratch(&self) -> usize {
        (self.span.min(self.window.output[1]) + 3) * self.pitch() + CACHE_LINE
    }

    /// Fills `extremes` with one row for each block from `first` on.
    pub fn reduce_blocks(&self, input: &Tile<f32>, first: usize, extremes: &mut [i32]) {
        dispatch!(Level::new(), _ => {
            for (block, keys) in (first..).zip(extremes.chunks_exact_mut(input.width())) {
                keys.fill(LOWEST);
                let end = ((block + 1) * self.span - self.lead).min(input.height());
                for y in (block * self.span).saturating_sub(self.lead)..end {
                    absorb(keys, input.row(y), self.window.extreme);
                }
            }
        });
    }

    /// Fills `output`, which is the whole patches from the one at index `patch` on.
    pub fn filter(
        &self,
        input: &Tile<f32>,
        extremes: &[i32],
        patch: [usize; 2],
        output: &mut TileOut<f32>,
        scratch: &mut [i32],
    ) {
        let corner = [0, 1].map(|axis| self.window.first[axis] + patch[axis] * self.patch[axis]);
        let width = output.width() / self.window.channels;
        let unaligned = scratch.as_ptr().align_offset(CACHE_LINE * size_of::<i32>()).min(CACHE_LINE);
        let scratch = &mut scratch[unaligned..];
        for left in (0..width).step_by(self.patch[0]) {
            let strip = Strip::new(self, input, extremes, corner[0] + left, self.patch[0].min(width - left));
            dispatch!(Level::new(), simd => strip.filter(simd, corner[1], output, left, scratch));
        }
    }
}

/// The columns of the input that one patch reads.
struct Strip<'a> {
    sweep: &'a Sweep,
    input: &'a Tile<'a, f32>,
    extremes: &'a [i32],
    /// Values of an input row.
    columns: Range<usize>,
    /// Values of halo that lie outside the picture, on the left and on the right.
    padding: [usize; 2],
    /// Values of an output row.
    width: usize,
}

impl<'a> Strip<'a> {
    fn new(
        sweep: &'a Sweep,
        input: &'a Tile<'a, f32>,
        extremes: &'a [i32],
        left: usize,
        pixels: usize,
    ) -> Self {
        let [left, width, halo] = [left, pixels, sweep.window.radius[0]].map(|n| n * sweep.window.channels);
        let columns = left.saturating_sub(halo)..(left + width + halo).min(input.width());
        let padding = [halo.saturating_sub(left), left + width + halo - columns.end];
        Self { sweep, input, extremes, columns, padding, width }
    }

    /// Rows past either end repeat the end row, which leaves every extreme as it is.
    #[inline(always)]
    fn row(&self, y: usize) -> &[f32] {
        &self.input.row(y.min(self.input.height() - 1))[self.columns.clone()]
    }

    /// Raises `keys` to the extreme of `rows`.
    #[inline(always)]
    fn absorb_rows(&self, keys: &mut [i32], rows: Range<usize>) {
        let Sweep { span, lead, blocks, window, .. } = *self.sweep;
        let (mut y, end) = (rows.start, rows.end.min(self.input.height()));
        while y < end {
            let block = (y + lead) / span;
            let next = ((block + 1) * span - lead).min(self.input.height());
            if block < blocks && (y == 0 || (y + lead).is_multiple_of(span)) && next <= end {
                let extremes = &self.extremes[block * self.input.width()..][self.columns.clone()];
                for (key, &extreme) in keys.iter_mut().zip(extremes) {
                    *key = extreme.max(*key);
                }
                y = next;
            } else {
                absorb(keys, self.row(y), window.extreme);
                y += 1;
            }
        }
    }

    /// Fills the strip of `output` from pixel `left` on. Its first row is centred on input row `top`.
    #[inline(always)]
    fn filter<S: Simd>(
        &self,
        simd: S,
        top: usize,
        output: &mut TileOut<f32>,
        left: usize,
        scratch: &mut [i32],
    ) {
        let Window { extreme, zero_edge, channels, radius: [radius_x, radius_y], .. } = self.sweep.window;
        let (pitch, len, [before, after]) = (self.sweep.pitch(), self.columns.len(), self.padding);
        let outside = if zero_edge { extreme.key(0.0) } else { LOWEST };
        let (line, scratch) = scratch.split_at_mut(pitch);
        let (spare, scratch) = scratch.split_at_mut(pitch);
        let (prefix, suffixes) = scratch.split_at_mut(pitch);
        let prefix = &mut prefix[..len];

        for start in (0..output.height()).step_by(self.sweep.span) {
            let (centre, span) = (top + start, self.sweep.span.min(output.height() - start));
            // The middle starts the prefix scan. Suffix 0 is all of its rows.
            prefix.fill(LOWEST);
            self.absorb_rows(prefix, (centre + span).saturating_sub(radius_y)..centre + radius_y);
            let mut below: &[i32] = prefix;
            for (i, suffix) in suffixes[..span * pitch].chunks_exact_mut(pitch).enumerate().rev() {
                let (suffix, row) = (&mut suffix[..len], self.row((centre + i).saturating_sub(radius_y)));
                for ((suffix, &below), &value) in suffix.iter_mut().zip(below).zip(row) {
                    *suffix = below.max(extreme.key(value));
                }
                below = suffix;
            }

            for (i, suffix) in suffixes.chunks_exact(pitch).take(span).enumerate() {
                let y = centre + i;
                let floor =
                    if y < radius_y || y + radius_y >= self.input.height() { outside } else { LOWEST };
                line[..before].fill(outside);
                line[before + len..][..after].fill(outside);
                let (keys, row) = (&mut line[before..], self.row(y + radius_y));
                let output = &mut output.row_mut(start + i)[left * channels..][..self.width];
                overlap(
                    len,
                    output.as_ptr(),
                    #[inline(always)]
                    |at| {
                        join(
                            &mut keys[at.clone()],
                            &mut prefix[at.clone()],
                            &suffix[at.clone()],
                            &row[at],
                            floor,
                            extreme,
                        )
                    },
                );
                let ahead =
                    [y + radius_y + 1, (y + span).saturating_sub(radius_y)].map(|y| self.row(y).as_ptr());
                line::slide(simd, [line, spare], 2 * radius_x + 1, channels, extreme, output, ahead);
            }
        }
    }
}

#[inline(always)]
fn absorb(keys: &mut [i32], values: &[f32], extreme: Extreme) {
    for (key, &value) in keys.iter_mut().zip(values) {
        *key = extreme.key(value).max(*key);
    }
}

/// Extends `prefix` by `row`, and joins it to `suffix` to give the keys of whole windows.
#[inline(always)]
fn join(keys: &mut [i32], prefix: &mut [i32], suffix: &[i32], row: &[f32], floor: i32, extreme: Extreme) {
    for x in 0..keys.len() {
        prefix[x] = prefix[x].max(extreme.key(row[x]));
        keys[x] = prefix[x].max(suffix[x]).max(floor);
    }
}
