//! The pass that transforms columns, a strip of neighbours at a time.

use std::array;
use std::ops::Range;
use std::sync::Arc;

use super::axis::Axis;
use super::butterfly::Values;
use super::lanes::{Cell, Lanes, Vectors, with_lanes};
use super::panel::Panel;
use super::pass::{Cut, Pass, Pieces, split_cells};

/// The most `f32` in a strip, which should stay in the second-level cache.
const STRIP: usize = 256 << 10;
/// The most `f32` in a row of a strip. Memory delivers wider ones no faster.
const STRIP_WIDTH: usize = 512;
/// Bytes in a cache line.
const CACHE_LINE: usize = 64;

/// Transforms the columns of matrices of `axis.len` rows.
///
/// Complex columns leave frequency k in row k. Real columns are transformed two at a time, as the parts of a
/// complex one, and leave the half of their spectra that determines the rest: see [`Halves`].
pub struct Columns {
    axis: Axis,
    /// `f32` in a row, and in a row of a strip.
    width: usize,
    strip: usize,
    /// For each row of the spectrum, its position in the axis's order.
    positions: Vec<u32>,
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

impl Columns {
    /// `width` counts `f32`.
    pub fn new(axis: Axis, width: usize, real: bool) -> Arc<Self> {
        let (len, cell) = (axis.len, 2 * axis.vectors.lanes());
        let strip = ((STRIP / len).clamp(cell.max(16), STRIP_WIDTH) / cell * cell).min(width);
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

    pub fn pass(self: &Arc<Self>, inverse: bool) -> Arc<dyn Pass> {
        Arc::new(ColumnPass { columns: self.clone(), inverse })
    }

    /// Cells from one column of scratch to the next. An odd number spreads a row over the cache's sets.
    fn pitch(&self) -> usize {
        self.axis.len | 1
    }

    fn cells(&self, floats: usize) -> usize {
        floats.div_ceil(2 * self.axis.vectors.lanes()) * self.pitch()
    }

    fn run<L: Lanes>(
        &self,
        lanes: L,
        inverse: bool,
        Pieces { input, mut output }: Pieces,
        scratch: &mut [f32],
    ) {
        let len = self.axis.len;
        let width = output.width();
        let height = output.height();
        let (mut rows, mut targets) = (output.rows_mut(), Vec::with_capacity(len));
        for top in (0..height).step_by(len) {
            targets.clear();
            targets.extend(rows.by_ref().take(len));
            for left in (0..width).step_by(self.strip) {
                let floats = left..width.min(left + self.strip);
                let (cells, scratch) = split_cells::<L>(scratch, self.cells(floats.len()));
                let source =
                    |y: usize| input.as_ref().map_or_else(|| &*targets[y], |input| input.row(top + y));
                self.gather(lanes, &Strip { floats: floats.clone(), is_spectrum: inverse }, source, cells);
                for column in cells.chunks_exact_mut(self.pitch()) {
                    self.axis.run(lanes, inverse, &mut column[..len], scratch);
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

    fn gather<'a, L: Lanes>(
        &self,
        lanes: L,
        strip: &Strip,
        source: impl Fn(usize) -> &'a [f32],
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

    fn scatter<L: Lanes>(&self, lanes: L, strip: &Strip, targets: &mut [&mut [f32]], cells: &[Cell<L>]) {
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
        (*up, *down) = ((*up + *down).scaled(lanes.splat(0.5)), imaginary.scaled(lanes.splat(0.5)));
    }
}

/// Undoes [`untangle`].
#[inline(always)]
fn tangle<L: Lanes, const R: usize>(_: L, x: &mut [Values<L>; R]) {
    for [real, imaginary] in x.as_chunks_mut().0 {
        (*imaginary, *real) = real.minus_plus_i(*imaginary);
    }
}

struct ColumnPass {
    columns: Arc<Columns>,
    inverse: bool,
}

impl Pass for ColumnPass {
    fn name(&self) -> &'static str {
        if self.inverse { "inverse_fft_columns" } else { "fft_columns" }
    }

    fn lead(&self, output: &[f32]) -> usize {
        let Columns { width, strip, .. } = &*self.columns;
        let lead = output.as_ptr().align_offset(CACHE_LINE);
        let helps = width > strip && (width * size_of::<f32>()).is_multiple_of(CACHE_LINE);
        if helps && lead < *strip && lead.is_multiple_of(2) { lead } else { 0 }
    }

    fn cuts(&self) -> [Cut; 2] {
        [Cut { width: self.columns.width, piece: [self.columns.strip, self.columns.axis.len] }; 2]
    }

    fn scratch(&self) -> usize {
        let Columns { axis, strip, .. } = &*self.columns;
        self.columns.cells(*strip) * 2 * axis.vectors.lanes() + axis.scratch()
    }

    fn run(&self, pieces: Pieces, scratch: &mut [f32]) {
        with_lanes!(self.columns.axis.vectors, lanes => self.columns.run(lanes, self.inverse, pieces, scratch));
    }
}
