//! A high-pass filter with rustfft (realfft for real rows) and rayon, in three trips through memory:
//! rows forward; each strip of columns forward, masked and back in the cache; rows back.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Instant;

use bytemuck::{cast_slice, cast_slice_mut};
use cerium_benches::{Arguments, Outcome, Report, probe, uniform};
use rayon::prelude::*;
use realfft::RealFftPlanner;
use rustfft::num_complex::Complex32;
use rustfft::{Fft, FftPlanner};

/// Rows that are copied together, so that each column receives a whole cache line.
const ROWS_AT_ONCE: usize = 8;

/// Lends this thread's scratch, which is kept between calls.
fn with_scratch(len: usize, work: impl FnOnce(&mut [Complex32])) {
    thread_local!(static SCRATCH: RefCell<Vec<Complex32>> = const { RefCell::new(Vec::new()) });
    SCRATCH.with_borrow_mut(|scratch| {
        scratch.resize(scratch.len().max(len + 8), Complex32::ZERO);
        let aligned = scratch.as_ptr().align_offset(64).min(8);
        work(&mut scratch[aligned..][..len]);
    });
}

/// The start of a matrix whose columns the threads share out.
struct Matrix(*mut Complex32);

// SAFETY: each thread touches only the columns of its own strip.
unsafe impl Sync for Matrix {}

struct Columns {
    width: usize,
    height: usize,
    strip: usize,
    forward: Arc<dyn Fft<f32>>,
    inverse: Arc<dyn Fft<f32>>,
}

impl Columns {
    fn filter(&self, spectrum: &mut [Complex32]) {
        let (height, columns) = (self.height, spectrum.len() / self.height);
        // The padding keeps the columns out of each other's cache sets.
        let pitch = height + ROWS_AT_ONCE;
        let needed = self.forward.get_inplace_scratch_len().max(self.inverse.get_inplace_scratch_len());
        let matrix = &Matrix(spectrum.as_mut_ptr());
        (0..columns).into_par_iter().step_by(self.strip).for_each(|left| {
            let count = self.strip.min(columns - left);
            with_scratch(count * pitch + needed, |scratch| {
                let (strip, scratch) = scratch.split_at_mut(count * pitch);
                let place = |x: usize, y: usize| matrix.0.wrapping_add(y * columns + left + x);
                // SAFETY: the place is in the matrix, in this thread's strip.
                for_each_value(strip, pitch, height, |value, x, y| *value = unsafe { *place(x, y) });
                for (u, column) in (left..).zip(strip.chunks_exact_mut(pitch)) {
                    self.forward.process_with_scratch(&mut column[..height], scratch);
                    self.mask(u, &mut column[..height]);
                    self.inverse.process_with_scratch(&mut column[..height], scratch);
                }
                // SAFETY: as above.
                for_each_value(strip, pitch, height, |value, x, y| unsafe { *place(x, y) = *value });
            });
        });
    }

    fn mask(&self, u: usize, column: &mut [Complex32]) {
        let Self { width, height, .. } = *self;
        let bound = (width.max(height) / 8 * width.min(height)).pow(2);
        let inside = |dv: &usize| (u.min(width - u) * height).pow(2) + (dv * width).pow(2) < bound;
        let first = (0..height).take_while(inside).count();
        let end = (height + 1 - first).clamp(first, height);
        let scale = 1.0 / (width * height) as f32;
        column[..first].fill(Complex32::ZERO);
        column[first..end].iter_mut().for_each(|value| *value *= scale);
        column[end..].fill(Complex32::ZERO);
    }
}

/// Visits the strip a few rows at a time. `height` is a multiple of those.
fn for_each_value(
    strip: &mut [Complex32],
    pitch: usize,
    height: usize,
    visit: impl Fn(&mut Complex32, usize, usize),
) {
    for top in (0..height).step_by(ROWS_AT_ONCE) {
        for (x, column) in strip.chunks_exact_mut(pitch).enumerate() {
            for (row, value) in column[top..top + ROWS_AT_ONCE].iter_mut().enumerate() {
                visit(value, x, top + row);
            }
        }
    }
}

fn main() -> Outcome {
    let arguments = Arguments::from_command_line();
    let (width, height): (usize, usize) = (arguments.get("width"), arguments.get("height"));
    assert!(height.is_multiple_of(ROWS_AT_ONCE), "the height must be a multiple of {ROWS_AT_ONCE}");
    let real = arguments.get::<String>("kind") == "real";
    rayon::ThreadPoolBuilder::new().num_threads(arguments.threads()).build_global()?;
    let input: Vec<f32> = (0..width * height * if real { 1 } else { 2 }).map(uniform).collect();
    let mut output = vec![0.0; input.len()];

    let start = Instant::now();
    let mut planner = FftPlanner::new();
    let (forward, inverse) = (planner.plan_fft_forward(height), planner.plan_fft_inverse(height));
    let columns = Columns { width, height, strip: arguments.get("strip"), forward, inverse };
    let (plan, times) = if real {
        let mut planner = RealFftPlanner::<f32>::new();
        let (forward, inverse) = (planner.plan_fft_forward(width), planner.plan_fft_inverse(width));
        let (plan, half) = (start.elapsed(), forward.complex_len());
        let mut spectrum = vec![Complex32::ZERO; half * height];
        let times = arguments.sample(|| {
            spectrum.par_chunks_mut(half).zip(input.par_chunks(width)).for_each(|(spectrum, row)| {
                with_scratch(half + forward.get_scratch_len(), |scratch| {
                    // realfft spoils its input.
                    let (copy, scratch) = scratch.split_at_mut(half);
                    let copy = &mut cast_slice_mut(copy)[..width];
                    copy.copy_from_slice(row);
                    forward.process_with_scratch(copy, spectrum, scratch).expect("planned lengths");
                });
            });
            columns.filter(&mut spectrum);
            spectrum.par_chunks_mut(half).zip(output.par_chunks_mut(width)).for_each(|(spectrum, row)| {
                (spectrum[0].im, spectrum[width / 2].im) = (0.0, spectrum[width / 2].im * (width % 2) as f32);
                with_scratch(inverse.get_scratch_len(), |scratch| {
                    inverse.process_with_scratch(spectrum, row, scratch).expect("planned lengths");
                });
            });
            Ok(())
        })?;
        (plan, times)
    } else {
        let (forward, inverse) = (planner.plan_fft_forward(width), planner.plan_fft_inverse(width));
        let (plan, input, output) = (start.elapsed(), cast_slice(&input), cast_slice_mut(&mut output));
        let times = arguments.sample(|| {
            output.par_chunks_mut(width).zip(input.par_chunks(width)).for_each(|(output, input)| {
                with_scratch(forward.get_immutable_scratch_len(), |scratch| {
                    forward.process_immutable_with_scratch(input, output, scratch);
                });
            });
            columns.filter(output);
            output.par_chunks_mut(width).for_each(|row| {
                with_scratch(inverse.get_inplace_scratch_len(), |scratch| {
                    inverse.process_with_scratch(row, scratch)
                });
            });
            Ok(())
        })?;
        (plan, times)
    };
    Report::new().metric("time", times).metric("plan", [plan.as_secs_f64()]).check(probe(&output)).print();
    Ok(())
}
