//! Chooses the passes for each operation.

use std::sync::Arc;

use rustfft::FftPlanner;

use super::axis::Axis;
use super::bands::Bands;
use super::lanes::Float;
use super::line::{LONG, columns, complex, real_forward, real_inverse};
use super::pass::Passes;
use super::pointwise::Multiply;
use crate::api::Number;
use crate::fft::frame::{Action, Frame, Operation};
use crate::fft::mask::Gains;

/// The longest column whose strips are wide enough to be read at the memory's full speed.
const SHORT_COLUMN: usize = 256;

pub fn passes<T: Float>(frame: &Frame, Operation { action, real }: Operation, gains: &Gains<T>) -> Passes<T> {
    match action {
        Action::Forward => forward(frame, real),
        Action::Inverse => inverse(frame, real, (1.0 / frame.points() as f64).cast()),
        Action::Filter => match banded(frame, gains) {
            Some(size) => filter_in_bands(size, real, gains),
            None => {
                let multiply = Multiply { frame: frame.clone(), real, gains: gains.clone() };
                [forward(frame, real), vec![Arc::new(multiply)], inverse(frame, real, T::ONE)].concat()
            }
        },
    }
}

/// The size of the pictures, if a filter can do the whole of their rows in one pass.
pub fn banded<T>(frame: &Frame, gains: &Gains<T>) -> Option<[usize; 2]> {
    frame.picture().filter(|&[width, height]| match gains {
        _ if width >= LONG => false,
        Gains::Ring { .. } => true,
        Gains::Spectrum(gains) => gains.len() == width * height,
        Gains::Argument => false,
    })
}

fn forward<T: Float>(frame: &Frame, real: bool) -> Passes<T> {
    let (first, spectrum) = (frame.lines(frame.last_axis()), frame.spectrum(real));
    let mut passes = if real { real_forward(first) } else { complex(first, false, T::ONE) };
    passes.extend(frame.other_axes().flat_map(|axis| complex(spectrum.lines(axis), false, T::ONE)));
    passes
}

fn inverse<T: Float>(frame: &Frame, real: bool, scale: T) -> Passes<T> {
    let (last, spectrum) = (frame.lines(frame.last_axis()), frame.spectrum(real));
    let others = frame.other_axes().rev().flat_map(|axis| complex(spectrum.lines(axis), true, T::ONE));
    if real {
        others.chain(real_inverse(last, scale)).collect()
    } else {
        complex(last, true, scale).into_iter().chain(others).collect()
    }
}

/// Columns forward; bands of rows forward, multiplied and back; columns back.
fn filter_in_bands<T: Float>([width, height]: [usize; 2], real: bool, gains: &Gains<T>) -> Passes<T> {
    let complex_rows = if real { height / 2 + 1 } else { height };
    let along = Axis::new(width, complex_rows.min(width), &mut FftPlanner::new());
    // The bands take over as much of a long column's transform as their lanes can hold.
    let fits = |depth: &usize| height.is_multiple_of(*depth) && *depth <= along.vectors.lanes();
    let depth = [8, 4].into_iter().find(fits).filter(|_| height > SHORT_COLUMN).unwrap_or(1);
    let sections = height / depth;
    let bands = Arc::new(Bands::new(along, depth, sections, real, gains.clone()));
    if sections == 1 {
        return vec![bands];
    }
    let columns = columns(sections, depth * width * if real { 1 } else { 2 }, real);
    vec![columns.pass(false, T::ONE), bands, columns.pass(true, T::ONE)]
}
