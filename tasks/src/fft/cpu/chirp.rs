//! Bluestein's algorithm: a transform of any length as a convolution of a convenient one.

use bytemuck::Zeroable;
use num_complex::Complex32;
use rustfft::FftPlanner;

use super::axis::Axis;
use super::butterfly::{Values, root};
use super::lanes::{Cell, Lanes, Vectors};
use super::pass::split_cells;

/// With wⱼ = e^(−πij²/n), the transform of x is w times the convolution of xw with the conjugate of w.
pub struct Chirp {
    w: Vec<Complex32>,
    padded: Axis,
    /// The spectrum of the conjugate of w, in the order of `padded` and divided by its length.
    gains: Vec<Complex32>,
}

impl Chirp {
    /// Nothing if the convolution does not suit `vectors`.
    pub fn new(len: usize, vectors: Vectors, planner: &mut FftPlanner<f32>) -> Option<Self> {
        let lengths = [1, 3, 5, 7].map(|odd| odd * (2 * len - 1).div_ceil(odd).next_power_of_two());
        let padded = Axis::in_stages(lengths.into_iter().min()?, vectors)?;
        let w = Vec::from_iter((0..len).map(|j| root(j * j % (2 * len), 2 * len)));
        let at = |j: usize| w.get(j.min(padded.len - j)).map_or(Complex32::ZERO, Complex32::conj);
        let mut kernel = Vec::from_iter((0..padded.len).map(at));
        planner.plan_fft_forward(padded.len).process(&mut kernel);
        let gains = (0..padded.len).map(|position| kernel[padded.frequency(position)] / padded.len as f32);
        Some(Self { gains: gains.collect(), w, padded })
    }

    /// How many `f32` of scratch `run` needs.
    pub fn scratch(&self) -> usize {
        2 * self.padded.len * self.padded.vectors.lanes()
    }

    pub fn run<L: Lanes>(&self, lanes: L, inverse: bool, cells: &mut [Cell<L>], scratch: &mut [f32]) {
        let (padded, _) = split_cells::<L>(scratch, self.padded.len);
        multiply(lanes, Some(cells), padded, &self.w, [inverse, false]);
        padded[cells.len()..].fill(Zeroable::zeroed());
        self.padded.filter(lanes, padded, &mut [], &mut |position, part| {
            multiply(lanes, None, part, &self.gains[position..], [false; 2]);
        });
        multiply(lanes, Some(padded), cells, &self.w, [false, inverse]);
    }
}

/// Works in place if there is no input, and exchanges real with imaginary parts `before` or `after`.
fn multiply<L: Lanes>(
    lanes: L,
    input: Option<&[Cell<L>]>,
    output: &mut [Cell<L>],
    factors: &[Complex32],
    [before, after]: [bool; 2],
) {
    lanes.run(
        #[inline(always)]
        move || {
            for (index, (cell, factor)) in output.iter_mut().zip(factors).enumerate() {
                let value = Values::load(lanes, input.map_or(cell, |input| &input[index])).swapped_if(before);
                (value * Values::splat(lanes, *factor)).swapped_if(after).store(cell);
            }
        },
    );
}
