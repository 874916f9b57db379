//! The middle pass of a filter: a band of rows is transformed, multiplied and transformed back in the cache.
//!
//! A picture of height H = `sections` × `depth` is filtered as `sections` rows of `depth` × W values. The column
//! pass leaves in section k what makes the vertical frequencies k, k + `sections`, k + 2 `sections`, and so on.
//! This pass twiddles the section's `depth` rows and transforms across them, which completes the columns.
//! Then it turns the rows into lanes, and filters along them.

use std::array;
use std::ops::Range;
use std::sync::OnceLock;

use bytemuck::{Zeroable, cast_slice, cast_slice_mut};
use num_complex::Complex;

use super::axis::Axis;
use super::butterfly::{Twiddles, Values, butterfly};
use super::columns::Halves;
use super::lanes::{Cell, Float, Lanes, MAX_LANES, Vectors, with_lanes};
use super::panel::{Panel, transpose};
use super::pass::{Cut, Pass, Pieces, split_cells};
use crate::api::Number;
use crate::fft::frame::Frame;
use crate::fft::mask::{Gains, Row, kept_columns};
use crate::fft::roots::root;

/// How many bytes are copied and transposed together, in the first-level cache.
const PANEL: usize = 16 << 10;

pub struct Bands<T: Float> {
    along: Axis<T>,
    /// 1, 4 or 8, and no more than the lanes.
    depth: usize,
    sections: usize,
    real: bool,
    /// Not an argument.
    gains: Gains<T>,
    /// min(u, W − u) at each position of a row's spectrum.
    distances: Vec<u32>,
    /// For each band, a user's spectrum as the cells that it multiplies; filled by the first to need it.
    spectra: Vec<OnceLock<Vec<T>>>,
}

/// `depth` rows of a band, stored as a [`Row`](super::panel::Row) is.
struct Section<'a, T, const PARTS: usize> {
    parts: [&'a mut [T]; PARTS],
    twiddles: [Complex<T>; 7],
}

impl<T: Float> Bands<T> {
    pub fn new(along: Axis<T>, depth: usize, sections: usize, real: bool, gains: Gains<T>) -> Self {
        let (mut distances, mut spectra) = (Vec::new(), Vec::new());
        match gains {
            Gains::Ring { .. } => {
                let frequencies = (0..along.len).map(|position| along.frequency(position));
                distances.extend(frequencies.map(|u| u.min(along.len - u) as u32));
            }
            _ => spectra.resize_with(sections, OnceLock::new),
        }
        Self { along, depth, sections, real, gains, distances, spectra }
    }

    fn size(&self) -> [usize; 2] {
        [self.along.len, self.sections * self.depth]
    }

    /// The numbers that a section takes in the picture; half of a complex one if that is real.
    fn section_floats(&self) -> usize {
        self.depth * self.along.len * if self.real { 1 } else { 2 }
    }

    fn cells(&self) -> usize {
        self.along.len.next_multiple_of(self.along.vectors.lanes())
    }

    /// The scratch for the imaginary parts of the sections that have none in a real picture.
    fn spare(&self) -> usize {
        if self.real { (2 - self.sections % 2) * self.section_floats() } else { 0 }
    }

    fn run<L: Lanes<Real = T>>(&self, lanes: L, mut pieces: Pieces<T>, scratch: &mut [T]) {
        let first = pieces.output.origin()[0] / self.section_floats();
        for data in pieces.rows_in_place() {
            match (self.depth, self.real) {
                (8, false) if const { L::COUNT >= 8 } => {
                    self.run_frame::<L, 8, 1>(lanes, first, data, scratch)
                }
                (8, true) if const { L::COUNT >= 8 } => {
                    self.run_frame::<L, 8, 2>(lanes, first, data, scratch)
                }
                (4, false) if const { L::COUNT >= 4 } => {
                    self.run_frame::<L, 4, 1>(lanes, first, data, scratch)
                }
                (4, true) if const { L::COUNT >= 4 } => {
                    self.run_frame::<L, 4, 2>(lanes, first, data, scratch)
                }
                (_, false) => self.run_frame::<L, 1, 1>(lanes, first, data, scratch),
                (_, true) => self.run_frame::<L, 1, 2>(lanes, first, data, scratch),
            }
        }
    }

    /// Filters the sections of one frame that `data` holds, from the one with index `first`.
    fn run_frame<L: Lanes<Real = T>, const DEPTH: usize, const PARTS: usize>(
        &self,
        lanes: L,
        first: usize,
        data: &mut [T],
        scratch: &mut [T],
    ) {
        let (cells, scratch) = split_cells::<L>(scratch, self.cells());
        let (scratch, spare) = scratch.split_at_mut(self.along.scratch());
        let mut stored = (first..).zip(data.chunks_exact_mut(self.section_floats())).peekable();
        let mut spare = spare.chunks_exact_mut(self.section_floats());
        let (mut band, mut frequencies) = (Vec::new(), Vec::new());
        while let Some(&(index, _)) = stored.peek() {
            band.clear();
            frequencies.clear();
            while frequencies.len() < L::COUNT
                && let Some((k, data)) = stored.next()
            {
                let (k, paired) =
                    if self.real { Halves { len: self.sections }.frequency(k) } else { (k, false) };
                let mut data = Some(data);
                let parts = array::from_fn(|_| {
                    let part =
                        data.take().or_else(|| stored.next_if(|_| paired).map(|(_, imaginary)| imaginary));
                    part.unwrap_or_else(|| {
                        let zeros = spare.next().expect("there is a spare for each real section");
                        zeros.fill(T::ZERO);
                        zeros
                    })
                });
                let twiddles = array::from_fn(|j| {
                    if j + 1 < DEPTH { root((j + 1) * k, self.size()[1]) } else { root(0, 1) }
                });
                band.push(Section::<T, PARTS> { parts, twiddles });
                frequencies.extend((0..DEPTH).map(|j| k + self.sections * j));
            }
            self.gather::<L, DEPTH, PARTS>(lanes, &band, cells);
            self.filter(lanes, index, &frequencies, &mut cells[..self.along.len], scratch);
            self.scatter::<L, DEPTH, PARTS>(lanes, &mut band, cells);
        }
    }

    /// Cuts the cells into panels, each with the numbers of a row that it holds.
    fn panels<'a, L: Lanes<Real = T>, const PARTS: usize>(
        &self,
        cells: &'a mut [Cell<L>],
    ) -> impl Iterator<Item = (&'a mut [Cell<L>], Range<usize>)> {
        let len = if L::COUNT > 1 { PANEL / size_of::<Cell<L>>() } else { cells.len() };
        let width = self.along.len;
        let floats = move |panel: usize| width.min(panel * len) * 2 / PARTS;
        cells.chunks_mut(len).enumerate().map(move |(index, panel)| (panel, floats(index)..floats(index + 1)))
    }

    fn gather<L: Lanes<Real = T>, const DEPTH: usize, const PARTS: usize>(
        &self,
        lanes: L,
        band: &[Section<T, PARTS>],
        cells: &mut [Cell<L>],
    ) {
        let row = self.along.len * 2 / PARTS;
        for (cells, floats) in self.panels::<L, PARTS>(cells) {
            if band.len() * DEPTH < L::COUNT {
                cells.fill(Zeroable::zeroed());
            }
            for (index, Section { parts, twiddles }) in band.iter().enumerate() {
                let rows = array::from_fn(|j| parts.each_ref().map(|part| &part[j * row..][floats.clone()]));
                section_panel::<L, DEPTH>(index).gather(
                    lanes,
                    rows,
                    cells,
                    #[inline(always)]
                    |lanes, x| {
                        butterfly::<L, DEPTH, false>(lanes, x, Twiddles::Before(twiddles));
                    },
                );
            }
            transpose(lanes, cells);
        }
    }

    fn scatter<L: Lanes<Real = T>, const DEPTH: usize, const PARTS: usize>(
        &self,
        lanes: L,
        band: &mut [Section<T, PARTS>],
        cells: &mut [Cell<L>],
    ) {
        let row = self.along.len * 2 / PARTS;
        for (cells, floats) in self.panels::<L, PARTS>(cells) {
            transpose(lanes, cells);
            for (index, Section { parts, twiddles }) in band.iter_mut().enumerate() {
                let mut parts = parts.each_mut().map(|part| part.chunks_mut(row));
                let rows = array::from_fn(|_| {
                    parts
                        .each_mut()
                        .map(|rows| &mut rows.next().expect("a section has its depth")[floats.clone()])
                });
                section_panel::<L, DEPTH>(index).scatter(
                    lanes,
                    rows,
                    cells,
                    #[inline(always)]
                    |lanes, x| {
                        butterfly::<L, DEPTH, true>(lanes, x, Twiddles::After(twiddles));
                    },
                );
            }
        }
    }

    fn filter<L: Lanes<Real = T>>(
        &self,
        lanes: L,
        band: usize,
        frequencies: &[usize],
        cells: &mut [Cell<L>],
        scratch: &mut [T],
    ) {
        let size = self.size();
        let scale = (1.0 / (size[0] * size[1]) as f64).cast();
        match &self.gains {
            &Gains::Ring { low, high } => {
                let (mut firsts, mut counts) = ([0; MAX_LANES], [0; MAX_LANES]);
                for (lane, &v) in frequencies.iter().enumerate() {
                    let kept = kept_columns(low..high, size, v);
                    (firsts[lane], counts[lane]) = (kept.start, kept.len() as u32);
                }
                self.along.filter(lanes, cells, scratch, &mut |position, cells| {
                    keep_ring(lanes, cells, &self.distances[position..], [firsts, counts], scale);
                });
            }
            Gains::Argument => unreachable!("bands keep their gains"),
            Gains::Spectrum(spectrum) => {
                let gains =
                    self.spectra[band].get_or_init(|| self.arrange::<L>(spectrum, frequencies, scale));
                self.along.filter(lanes, cells, scratch, &mut |position, cells| {
                    multiply(lanes, cells, &cast_slice(gains)[position..]);
                });
            }
        }
    }

    fn arrange<L: Lanes<Real = T>>(
        &self,
        spectrum: &[Complex<T>],
        frequencies: &[usize],
        scale: T,
    ) -> Vec<T> {
        let mut gains = vec![T::ZERO; 2 * L::COUNT * self.along.len];
        let frame = Frame { shape: [self.size()[1], self.along.len].into(), axes: [0, 1].into() };
        for (lane, &v) in frequencies.iter().enumerate() {
            let row = Row::at(&frame, &frame, v);
            for (position, [re, im]) in cast_slice_mut::<_, Cell<L>>(&mut gains).iter_mut().enumerate() {
                let gain = row.gain(&frame, self.real, spectrum, self.along.frequency(position)) * scale;
                (re.as_mut()[lane], im.as_mut()[lane]) = (gain.re, gain.im);
            }
        }
        gains
    }
}

/// Where the rows of a band's section lie before they are turned into lanes.
fn section_panel<L: Lanes, const DEPTH: usize>(index: usize) -> Panel<DEPTH> {
    Panel { positions: array::from_fn(|j| index * DEPTH + j), pitch: L::COUNT }
}

/// In each lane, scales the cells whose distance is one of `counts` from `firsts`, and zeroes the others.
fn keep_ring<L: Lanes>(
    lanes: L,
    cells: &mut [Cell<L>],
    distances: &[u32],
    [firsts, counts]: [[u32; MAX_LANES]; 2],
    scale: L::Real,
) {
    lanes.run(
        #[inline(always)]
        move || {
            for (cell, distance) in cells.iter_mut().zip(distances) {
                let mut gains = L::Array::zeroed();
                for (lane, gain) in gains.as_mut().iter_mut().enumerate() {
                    *gain =
                        if distance.wrapping_sub(firsts[lane]) < counts[lane] { scale } else { Number::ZERO };
                }
                Values::load(lanes, cell).scaled(lanes.load(gains.as_ref())).store(cell);
            }
        },
    );
}

fn multiply<L: Lanes>(lanes: L, cells: &mut [Cell<L>], gains: &[Cell<L>]) {
    lanes.run(
        #[inline(always)]
        move || {
            for (cell, gain) in cells.iter_mut().zip(gains) {
                (Values::load(lanes, cell) * Values::load(lanes, gain)).store(cell);
            }
        },
    );
}

impl<T: Float> Pass<T> for Bands<T> {
    fn name(&self) -> &'static str {
        "filter_bands"
    }

    fn cut(&self) -> Cut {
        let frame = self.sections * self.section_floats();
        Cut::in_place(frame, [frame.min(2 * self.along.len * self.along.vectors.lanes()), 1])
    }

    fn scratch(&self) -> usize {
        self.cells() * 2 * self.along.vectors.lanes() + self.spare() + self.along.scratch()
    }

    fn run(&self, pieces: Pieces<T>, scratch: &mut [T]) {
        with_lanes!(self.along.vectors, lanes => Bands::run(self, lanes, pieces, scratch));
    }
}
