//! The filter on one core: down the columns of a patch, and along each row while it is still in cache.
//!
//! The windows of `span` consecutive rows are each a suffix of `span` rows, a middle that they share, and
//! a prefix. A long middle comes from the extremes of whole blocks of `span` rows, found beforehand.
//! The span grows as the root of the radius, which keeps the middle's cost per row constant.

use std::ops::Range;

use fearless_simd::{Level, Simd, dispatch};

use super::key::{Key, KeyMapping};
use super::line;
use super::prefetch::{CACHE_LINE, overlap};
use super::rows::{Rows, RowsOut};
use super::window::Window;

/// The span for all but very short and very long windows.
const SPAN: usize = 24;
/// The fewest values across a patch: long enough for the prefetcher, and a span of them stays in cache.
const PATCH_WIDTH: usize = 2048;
/// The rows of a patch: four spans.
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

    /// The width of the input in values, and its height.
    fn input_size(&self) -> [usize; 2] {
        [self.window.input[0] * self.window.channels, self.window.input[1]]
    }

    /// Keys in one row of working memory: a patch's row with its halo, in whole cache lines.
    fn pitch(&self) -> usize {
        ((self.patch[0] + 2 * self.window.radius[0]) * self.window.channels + line::SLACK)
            .next_multiple_of(CACHE_LINE / self.window.bytes)
    }

    /// The keys of working memory that [`Self::filter`] needs.
    pub fn scratch(&self) -> usize {
        (self.span.min(self.window.output[1]) + 3) * self.pitch() + CACHE_LINE / self.window.bytes
    }

    /// Fills `extremes` with one row for each block from `first` on.
    pub fn reduce_blocks<K: Key>(&self, input: &dyn Rows<K>, first: usize, extremes: &mut [K]) {
        let ([width, height], order) = (self.input_size(), self.window.order.narrow());
        dispatch!(Level::new(), _ => {
            for (block, keys) in (first..).zip(extremes.chunks_exact_mut(width)) {
                keys.fill(K::LOWEST);
                let end = ((block + 1) * self.span - self.lead).min(height);
                for y in (block * self.span).saturating_sub(self.lead)..end {
                    absorb(keys, input.row(y), order);
                }
            }
        });
    }

    /// Fills `output`, which is the whole patches from the one at index `patch` on.
    pub fn filter<K: Key>(
        &self,
        input: &dyn Rows<K>,
        extremes: &[K],
        patch: [usize; 2],
        output: &mut dyn RowsOut<K>,
        scratch: &mut [K],
    ) {
        let corner = [0, 1].map(|axis| self.window.first[axis] + patch[axis] * self.patch[axis]);
        let width = output.size()[0] / self.window.channels;
        let unaligned = scratch.as_ptr().align_offset(CACHE_LINE).min(CACHE_LINE / size_of::<K>());
        let scratch = &mut scratch[unaligned..];
        for left in (0..width).step_by(self.patch[0]) {
            let strip =
                PatchInput::new(self, input, extremes, corner[0] + left, self.patch[0].min(width - left));
            dispatch!(Level::new(), simd => strip.filter(simd, corner[1], output, left, scratch));
        }
    }
}

/// The columns of the input that one patch reads.
struct PatchInput<'a, K> {
    order: KeyMapping<K>,
    /// Rows of the input.
    height: usize,
    sweep: &'a Sweep,
    input: &'a dyn Rows<K>,
    extremes: &'a [K],
    /// Values of an input row.
    columns: Range<usize>,
    /// Values of halo that lie outside the picture, on the left and on the right.
    padding: [usize; 2],
    /// Values of an output row.
    width: usize,
}

impl<'a, K: Key> PatchInput<'a, K> {
    fn new(sweep: &'a Sweep, input: &'a dyn Rows<K>, extremes: &'a [K], left: usize, pixels: usize) -> Self {
        let [left, width, halo] = [left, pixels, sweep.window.radius[0]].map(|n| n * sweep.window.channels);
        let [input_width, height] = sweep.input_size();
        let columns = left.saturating_sub(halo)..(left + width + halo).min(input_width);
        let padding = [halo.saturating_sub(left), left + width + halo - columns.end];
        Self { order: sweep.window.order.narrow(), height, sweep, input, extremes, columns, padding, width }
    }

    /// Rows past either end repeat the end row, which leaves every extreme as it is.
    #[inline(always)]
    fn row(&self, y: usize) -> &[K] {
        &self.input.row(y.min(self.height - 1))[self.columns.clone()]
    }

    /// Raises `keys` to the extreme of `rows`.
    #[inline(always)]
    fn absorb_rows(&self, keys: &mut [K], rows: Range<usize>) {
        let Sweep { span, lead, blocks, .. } = *self.sweep;
        let (mut y, end) = (rows.start, rows.end.min(self.height));
        while y < end {
            let block = (y + lead) / span;
            let next = ((block + 1) * span - lead).min(self.height);
            if block < blocks && (y == 0 || (y + lead).is_multiple_of(span)) && next <= end {
                let extremes = &self.extremes[block * self.sweep.input_size()[0]..][self.columns.clone()];
                for (key, &extreme) in keys.iter_mut().zip(extremes) {
                    *key = extreme.max(*key);
                }
                y = next;
            } else {
                absorb(keys, self.row(y), self.order);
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
        output: &mut dyn RowsOut<K>,
        left: usize,
        scratch: &mut [K],
    ) {
        let Window { zero_edge, channels, radius: [radius_x, radius_y], .. } = self.sweep.window;
        let pitch = self.sweep.pitch();
        let len = self.columns.len();
        let [before, after] = self.padding;
        let (order, height) = (self.order, output.size()[1]);
        let outside = if zero_edge { order.key(K::zeroed()) } else { K::LOWEST };
        let (line, scratch) = scratch.split_at_mut(pitch);
        let (spare, scratch) = scratch.split_at_mut(pitch);
        let (prefix, suffixes) = scratch.split_at_mut(pitch);
        let prefix = &mut prefix[..len];

        for start in (0..height).step_by(self.sweep.span) {
            let (centre, span) = (top + start, self.sweep.span.min(height - start));
            // The middle starts the prefix scan. Suffix 0 is all of its rows.
            prefix.fill(K::LOWEST);
            self.absorb_rows(prefix, (centre + span).saturating_sub(radius_y)..centre + radius_y);
            let mut below: &[K] = prefix;
            for (i, suffix) in suffixes[..span * pitch].chunks_exact_mut(pitch).enumerate().rev() {
                let suffix = &mut suffix[..len];
                let row = self.row((centre + i).saturating_sub(radius_y));
                for ((suffix, &below), &value) in suffix.iter_mut().zip(below).zip(row) {
                    *suffix = below.max(order.key(value));
                }
                below = suffix;
            }

            for (i, suffix) in suffixes.chunks_exact(pitch).take(span).enumerate() {
                let y = centre + i;
                let floor = if y < radius_y || y + radius_y >= self.height { outside } else { K::LOWEST };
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
                            order,
                        )
                    },
                );
                let ahead =
                    [y + radius_y + 1, (y + span).saturating_sub(radius_y)].map(|y| self.row(y).as_ptr());
                line::slide(simd, [line, spare], 2 * radius_x + 1, channels, order, output, ahead);
            }
        }
    }
}

#[inline(always)]
fn absorb<K: Key>(keys: &mut [K], values: &[K], order: KeyMapping<K>) {
    for (key, &value) in keys.iter_mut().zip(values) {
        *key = order.key(value).max(*key);
    }
}

/// Extends `prefix` by `row`, and joins it to `suffix` to give the keys of whole windows.
#[inline(always)]
fn join<K: Key>(keys: &mut [K], prefix: &mut [K], suffix: &[K], row: &[K], floor: K, order: KeyMapping<K>) {
    for x in 0..keys.len() {
        prefix[x] = prefix[x].max(order.key(row[x]));
        keys[x] = prefix[x].max(suffix[x]).max(floor);
    }
}
