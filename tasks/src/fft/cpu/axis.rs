//! The transform along one axis, of as many rows or columns at once as there are lanes.

use std::sync::Arc;

use bytemuck::cast_slice_mut;
use rustfft::{Fft, FftPlanner};

use super::chirp::Chirp;
use super::lanes::{Cell, Float, Lanes, Vectors};
use super::stage::Stage;

/// Longer transforms take one lane: theirs alone fill the cache.
const MAX_LEN_ON_LANES: usize = 1 << 15;
/// Transforms that fit in this many bytes go through all their stages before the next ones start.
const CACHED: usize = 16 << 10;

/// Transforms of one length. The spectrum is in whatever order is fastest: see [`Axis::frequency`].
pub struct Axis<T: Float> {
    pub len: usize,
    pub vectors: Vectors<T>,
    method: Method<T>,
}

enum Method<T: Float> {
    /// Our own stages, which leave the frequencies in digit-reversed order.
    Stages { stages: Vec<Stage<T>>, frequencies: Vec<u32> },
    /// A length with a large prime factor, in natural order.
    Chirp(Box<Chirp<T>>),
    /// Any length, one transform at a time, in natural order: forward and inverse.
    Library([Arc<dyn Fft<T>>; 2]),
}

impl<T: Float> Axis<T> {
    /// Uses at most `lanes` lanes.
    pub fn new(len: usize, lanes: usize, planner: &mut FftPlanner<T>) -> Self {
        let vectors = Vectors::widest(lanes);
        let on_lanes = Self::in_stages(len, vectors).or_else(|| {
            Some(Self { len, vectors, method: Method::Chirp(Box::new(Chirp::new(len, vectors)?)) })
        });
        on_lanes.unwrap_or_else(|| {
            let transforms = [planner.plan_fft_forward(len), planner.plan_fft_inverse(len)];
            Self { len, vectors: Vectors::widest(1), method: Method::Library(transforms) }
        })
    }

    /// Uses `vectors`, if the length suits them.
    pub fn in_stages(len: usize, vectors: Vectors<T>) -> Option<Self> {
        if vectors.lanes() == 1 || len > MAX_LEN_ON_LANES {
            return None;
        }
        let stages = Stage::chain(len)?;
        let frequencies = stages.iter().rev().fold(vec![0], |inner: Vec<u32>, stage| {
            let radix = stage.radix as u32;
            (0..radix).flat_map(|digit| inner.iter().map(move |rest| digit + radix * rest)).collect()
        });
        Some(Self { len, vectors, method: Method::Stages { stages, frequencies } })
    }

    /// The frequency that `forward` leaves at `position`.
    pub fn frequency(&self, position: usize) -> usize {
        match &self.method {
            Method::Stages { frequencies, .. } => frequencies[position] as usize,
            Method::Chirp(_) | Method::Library(_) => position,
        }
    }

    /// How many numbers of scratch the transforms need.
    pub fn scratch(&self) -> usize {
        match &self.method {
            Method::Stages { .. } => 0,
            Method::Chirp(chirp) => chirp.scratch(),
            Method::Library([forward, inverse]) => {
                2 * forward.get_inplace_scratch_len().max(inverse.get_inplace_scratch_len())
            }
        }
    }

    /// Transforms `len` cells. The inverse is not divided by `len`.
    pub fn run<L: Lanes<Real = T>>(&self, lanes: L, inverse: bool, cells: &mut [Cell<L>], scratch: &mut [T]) {
        match &self.method {
            Method::Library(transforms) => {
                transforms[usize::from(inverse)]
                    .process_with_scratch(cast_slice_mut(cells), cast_slice_mut(scratch));
            }
            Method::Chirp(chirp) => chirp.run(lanes, inverse, cells, scratch),
            Method::Stages { stages, .. } => {
                descend(lanes, stages, cells, 0, [!inverse, inverse], &mut |_, _| {})
            }
        }
    }

    /// Transforms `len` cells, lets `multiply` change each part of the spectrum (it is told the part's first
    /// position) while that is in the cache, and transforms back.
    pub fn filter<L: Lanes<Real = T>>(
        &self,
        lanes: L,
        cells: &mut [Cell<L>],
        scratch: &mut [T],
        multiply: Visit<L>,
    ) {
        if let Method::Stages { stages, .. } = &self.method {
            return descend(lanes, stages, cells, 0, [true; 2], multiply);
        }
        self.run(lanes, false, cells, scratch);
        multiply(0, cells);
        self.run(lanes, true, cells, scratch);
    }
}

type Visit<'a, L> = &'a mut dyn FnMut(usize, &mut [Cell<L>]);

/// Goes down through the stages if `forward`, depth first, and back up if `inverse`.
fn descend<L: Lanes>(
    lanes: L,
    stages: &[Stage<L::Real>],
    cells: &mut [Cell<L>],
    position: usize,
    [forward, inverse]: [bool; 2],
    visit: Visit<L>,
) {
    // One lane never has stages; saying so spares compiling them.
    let Some((stage, later)) = stages.split_first().filter(|_| L::COUNT > 1) else {
        return visit(position, cells);
    };
    let part = stage.len * (CACHED / size_of::<Cell<L>>() / stage.len).max(1);
    for (index, cells) in cells.chunks_mut(part).enumerate() {
        if forward {
            stage.run::<L, false>(lanes, cells);
        }
        descend(lanes, later, cells, position + index * part, [forward, inverse], visit);
        if inverse {
            stage.run::<L, true>(lanes, cells);
        }
    }
}
