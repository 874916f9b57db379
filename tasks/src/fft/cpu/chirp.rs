//! Bluestein's algorithm: a transform of any length as a convolution of a convenient one.

use bytemuck::Zeroable;
use num_complex::Complex;

use super::axis::Axis;
use super::butterfly::Values;
use super::lanes::{Cell, Float, Lanes, Vectors};
use super::pass::split_cells;
use crate::fft::roots::{chirp, chirp_spectrum};

/// The length of the convolution.
pub fn padded_len(len: usize) -> usize {
    let multiple = |odd: usize| odd * (2 * len - 1).div_ceil(odd).next_power_of_two();
    [3, 5, 7].map(multiple).into_iter().fold(multiple(1), usize::min)
}

/// With wⱼ = e^(−πij²/n), the transform of x is w times the convolution of xw with the conjugate of w.
pub struct Chirp<T: Float> {
    w: Vec<Complex<T>>,
    padded: Axis<T>,
    /// The spectrum of the conjugate of w, in the order of `padded` and divided by its length.
    gains: Vec<Complex<T>>,
}

impl<T: Float> Chirp<T> {
    /// Nothing if the convolution does not suit `vectors`.
    pub fn new(len: usize, vectors: Vectors<T>) -> Option<Self> {
        let padded = Axis::in_stages(padded_len(len), vectors)?;
        let spectrum = chirp_spectrum(len, padded.len);
        let gains = (0..padded.len).map(|position| spectrum[padded.frequency(position)]).collect();
        Some(Self { gains, w: (0..len).map(|j| chirp(j, len)).collect(), padded })
    }

    /// How many numbers of scratch `run` needs.
    pub fn scratch(&self) -> usize {
        2 * self.padded.len * self.padded.vectors.lanes()
    }

    pub fn run<L: Lanes<Real = T>>(&self, lanes: L, inverse: bool, cells: &mut [Cell<L>], scratch: &mut [T]) {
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
    factors: &[Complex<L::Real>],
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
