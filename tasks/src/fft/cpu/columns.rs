//! The pass that transforms columns, a strip of neighbours at a time.

use std::array;
use std::ops::Range;
use std::sync::Arc;

use super::axis::Axis;
use super::butterfly::Values;
use super::lanes::{Cell, Float, Lanes, Vectors, with_lanes};
use super::panel::Panel;
use super::pass::{Cut, Pass, Pieces, split_cells};
use crate::api::Number;

/// The most bytes in a strip, which should stay in the second-level cache.
const STRIP: usize = 1 << 20;
/// The most bytes in a row of a strip. Memory delivers wider ones no faster.
const STRIP_WIDTH: usize = 2048;
/// Strips are narrowed to as few bytes as this, until there are `STRIPS` of them to share among workers.
const NARROW_STRIP: usize = 256;
const STRIPS: usize = 32;
/// Bytes in a cache line.
const CACHE_LINE: usize = 64;

/// Transforms the columns of matrices of `axis.len` rows.
///
/// Complex columns leave frequency k in row k. Real columns are transformed two at a time, as the parts of a
/// complex one, and leave the half of their spectra that determines the rest: see [`Halves`].
pub struct Columns<T: Float> {
    pub axis: Axis<T>,
    /// The numbers in a row, and in a row of a strip.
    pub width: usize,
    pub strip: usize,
    /// For each row of the spectrum, its position in the axis's order.
    pub positions: Vec<u32>,
    /// How many rows of the spectrum hold a real or an imaginary part.
    paired_rows: usize,
}

/// One matrix's part of a strip, on its way to or from scratch.
struct Strip {
    floats: Range<usize>,
    is_spectrum: bool,
}

/// Where the spectrum of a real column lies in its `len` rows: first the real and the imaginary part of each
/// frequency from 1 up to, but without, `len / 2`; then frequency 0; then `len / 2` if that is whole.
/// Those two are real.
#[derive(Clone, Copy)]
pub struct Halves {
    pub len: usize,
}

impl Halves {
    fn paired_rows(self) -> usize {
        (self.len - 1) / 2 * 2
    }

    /// The row of the real part of `k`, or for `k` above `len / 2`, of the imaginary part of `len − k`.
    fn row(self, k: usize) -> usize {
        match k {
            0 => self.paired_rows(),
            _ if 2 * k == self.len => self.len - 1,
            _ if 2 * k < self.len => 2 * (k - 1),
            _ => 2 * (self.len - k) - 1,
        }
    }

    /// The frequency whose real part is in `row`, and whether the next row holds its imaginary part.
    pub fn frequency(self, row: usize) -> (usize, bool) {
        match row.checked_sub(self.paired_rows()) {
            None => (row / 2 + 1, true),
            Some(lone) => (lone * (self.len / 2), false),
        }
    }
}

impl<T: Float> Columns<T> {
    /// `width` counts numbers, of which a complex value has two.
    pub fn new(axis: Axis<T>, width: usize, real: bool) -> Arc<Self> {
        let (len, cell) = (axis.len, 2 * axis.vectors.lanes());
        let shared = (width * size_of::<T>() / STRIPS).max(NARROW_STRIP);
        let bytes = (STRIP / len).min(shared).clamp(CACHE_LINE, STRIP_WIDTH);
        let strip = ((bytes / size_of::<T>() / cell).max(1) * cell).min(width);
        let (halves, mut positions) = (Halves { len }, vec![0; len]);
        for position in 0..len {
            let k = axis.frequency(position);
            positions[if real { halves.row(k) } else { k }] = position as u32;
        }
        Arc::new(Self {
            axis,
            width,
            strip,
            positions,
            paired_rows: if real { halves.paired_rows() } else { 0 },
        })
    }

    /// The pass multiplies by `scale` too.
    pub fn pass(self: &Arc<Self>, inverse: bool, scale: T) -> Arc<dyn Pass<T>> {
        Arc::new(ColumnPass { columns: self.clone(), inverse, scale })
    }

    /// Cells from one column of scratch to the next. An odd number spreads a row over the cache's sets.
    pub fn pitch(&self) -> usize {
        self.axis.len | 1
    }

    fn cells(&self, floats: usize) -> usize {
        floats.div_ceil(2 * self.axis.vectors.lanes()) * self.pitch()
    }

    pub fn scratch(&self) -> usize {
        self.cells(self.strip) * 2 * self.axis.vectors.lanes() + self.axis.scratch()
    }

    /// Transforms the strip `floats` of the rows that `source` gives, into columns of scratch.
    pub fn transform<'a, 's, L: Lanes<Real = T>>(
        &self,
        lanes: L,
        inverse: bool,
        floats: Range<usize>,
        source: &dyn Fn(usize) -> &'a [T],
        scratch: &'s mut [T],
    ) -> &'s mut [Cell<L>] {
        let (cells, scratch) = split_cells::<L>(scratch, self.cells(floats.len()));
        self.gather(lanes, &Strip { floats, is_spectrum: inverse }, source, cells);
        for column in cells.chunks_exact_mut(self.pitch()) {
            self.axis.run(lanes, inverse, &mut column[..self.axis.len], scratch);
        }
        cells
    }

    fn run<L: Lanes<Real = T>>(
        &self,
        lanes: L,
        inverse: bool,
        scale: T,
        pieces: Pieces<T>,
        scratch: &mut [T],
    ) {
        let (len, input, mut output) = (self.axis.len, pieces.input_tile(), pieces.output);
        let (width, height) = (output.width(), output.height());
        let (mut rows, mut targets) = (output.rows_mut(), Vec::with_capacity(len));
        for top in (0..height).step_by(len) {
            targets.clear();
            targets.extend(rows.by_ref().take(len));
            for left in (0..width).step_by(self.strip) {
                let floats = left..width.min(left + self.strip);
                let source =
                    |y: usize| input.as_ref().map_or_else(|| &*targets[y], |input| input.row(top + y));
                let cells = self.transform(lanes, inverse, floats.clone(), &source, scratch);
                if scale != T::ONE {
                    bytemuck::cast_slice_mut(cells).iter_mut().for_each(|value: &mut T| *value *= scale);
                }
                self.scatter(lanes, &Strip { floats, is_spectrum: !inverse }, &mut targets, cells);
            }
        }
    }

    /// The rows that are copied together: the first, how many, and whether they are paired.
    fn groups(&self, strip: &Strip) -> impl Iterator<Item = (usize, usize, bool)> {
        let paired_rows = if strip.is_spectrum { self.paired_rows } else { 0 };
        [(0..paired_rows, 2, true), (paired_rows..self.axis.len, 1, false)].into_iter().flat_map(
            |(rows, fewest, paired)| {
                let rest = rows.end - rows.len() % 8;
                let eights = (rows.start..rest).step_by(8).map(move |y| (y, 8, paired));
                eights.chain((rest..rows.end).step_by(fewest).map(move |y| (y, fewest, paired)))
            },
        )
    }

    fn panel<const R: usize>(&self, strip: &Strip, y: usize) -> Panel<R> {
        let position = |y: usize| if strip.is_spectrum { self.positions[y] as usize } else { y };
        Panel { positions: array::from_fn(|k| position(y + k)), pitch: self.pitch() }
    }

    fn gather<'a, L: Lanes<Real = T>>(
        &self,
        lanes: L,
        strip: &Strip,
        source: &dyn Fn(usize) -> &'a [T],
        cells: &mut [Cell<L>],
    ) {
        for (y, count, paired) in self.groups(strip) {
            let row = |k| [&source(y + k)[strip.floats.clone()]];
            match (count, paired) {
                (8, true) => self.panel::<8>(strip, y).gather(lanes, array::from_fn(row), cells, tangle),
                (8, false) => self.panel::<8>(strip, y).gather(lanes, array::from_fn(row), cells, |_, _| {}),
                (_, true) => self.panel::<2>(strip, y).gather(lanes, array::from_fn(row), cells, tangle),
                (_, false) => self.panel::<1>(strip, y).gather(lanes, array::from_fn(row), cells, |_, _| {}),
            }
        }
    }

    fn scatter<L: Lanes<Real = T>>(
        &self,
        lanes: L,
        strip: &Strip,
        targets: &mut [&mut [T]],
        cells: &[Cell<L>],
    ) {
        let mut rows = targets.iter_mut().map(|row| [&mut row[strip.floats.clone()]]);
        for (y, count, paired) in self.groups(strip) {
            let row = |_| rows.next().expect("the groups cover the rows");
            match (count, paired) {
                (8, true) => self.panel::<8>(strip, y).scatter(lanes, array::from_fn(row), cells, untangle),
                (8, false) => self.panel::<8>(strip, y).scatter(lanes, array::from_fn(row), cells, |_, _| {}),
                (_, true) => self.panel::<2>(strip, y).scatter(lanes, array::from_fn(row), cells, untangle),
                (_, false) => self.panel::<1>(strip, y).scatter(lanes, array::from_fn(row), cells, |_, _| {}),
            }
        }
    }
}

/// Turns each Zₖ and Z₋ₖ of the spectrum of a + ib into the real parts (Zₖ + Z₋ₖ)/2 and the imaginary parts
/// (Zₖ − Z₋ₖ)/2i of the spectra of a and b.
#[inline(always)]
fn untangle<L: Lanes, const R: usize>(lanes: L, x: &mut [Values<L>; R]) {
    for [up, down] in x.as_chunks_mut().0 {
        let imaginary = Values::<L> { re: up.im - down.im, im: down.re - up.re };
        let half = lanes.splat(0.5.cast());
        (*up, *down) = ((*up + *down).scaled(half), imaginary.scaled(half));
    }
}

/// Undoes [`untangle`].
#[inline(always)]
fn tangle<L: Lanes, const R: usize>(_: L, x: &mut [Values<L>; R]) {
    for [real, imaginary] in x.as_chunks_mut().0 {
        (*imaginary, *real) = real.minus_plus_i(*imaginary);
    }
}

struct ColumnPass<T: Float> {
    columns: Arc<Columns<T>>,
    inverse: bool,
    scale: T,
}

impl<T: Float> Pass<T> for ColumnPass<T> {
    fn name(&self) -> &'static str {
        if self.inverse { "inverse_fft_columns" } else { "fft_columns" }
    }

    fn lead(&self, output: &[T]) -> usize {
        let Columns { width, strip, .. } = &*self.columns;
        let lead = output.as_ptr().align_offset(CACHE_LINE);
        let helps = width > strip && (width * size_of::<T>()).is_multiple_of(CACHE_LINE);
        if helps && lead < *strip && lead.is_multiple_of(2) { lead } else { 0 }
    }

    fn cut(&self) -> Cut {
        Cut::in_place(self.columns.width, [self.columns.strip, self.columns.axis.len])
    }

    fn scratch(&self) -> usize {
        self.columns.scratch()
    }

    fn run(&self, pieces: Pieces<T>, scratch: &mut [T]) {
        let Self { columns, inverse, scale } = self;
        with_lanes!(columns.axis.vectors, lanes => columns.run(lanes, *inverse, *scale, pieces, scratch));
    }
}
