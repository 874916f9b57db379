//! The passes that compute each value from one or two others.

use std::marker::PhantomData;
use std::sync::Arc;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use num_complex::Complex;

use super::lanes::Float;
use super::pass::{Cut, Pass, Pieces};
use crate::api::Number;
use crate::fft::frame::Frame;
use crate::fft::mask::{Gains, Row, weight};

/// The numbers in a piece: enough to be worth sharing out.
const PIECE: usize = 16 << 10;

struct Map<A, B, F> {
    name: &'static str,
    lens: [usize; 2],
    value_at: F,
    types: PhantomData<fn(A) -> B>,
}

/// The pass that turns lines of `lens[0]` values into lines of `lens[1]`. `value_at` gets a line and an index.
pub fn map<T: Float, A: Pod, B: Pod>(
    name: &'static str,
    lens: [usize; 2],
    value_at: impl Fn(&[A], usize) -> B + Send + Sync + 'static,
) -> Arc<dyn Pass<T>> {
    Arc::new(Map { name, lens, value_at, types: PhantomData })
}

impl<T: Float, A: Pod, B: Pod, F: Fn(&[A], usize) -> B + Send + Sync> Pass<T> for Map<A, B, F> {
    fn name(&self) -> &'static str {
        self.name
    }

    fn cut(&self) -> Cut {
        let bytes = [self.lens[0] * size_of::<A>(), self.lens[1] * size_of::<B>()];
        Cut::apart(bytes.map(|bytes| bytes / size_of::<T>()), PIECE)
    }

    fn run(&self, mut pieces: Pieces<T>, _: &mut [T]) {
        let first = pieces.output.origin()[0] * size_of::<T>() / size_of::<B>();
        for (line, part) in pieces.rows_apart() {
            let line = cast_slice(line);
            for (value, index) in cast_slice_mut(part).iter_mut().zip(first..) {
                *value = (self.value_at)(line, index);
            }
        }
    }
}

/// Multiplies spectra by a filter's gains, and by the scale of the inverse transform.
pub struct Multiply<T> {
    pub frame: Frame,
    pub real: bool,
    pub gains: Gains<T>,
}

impl<T: Float> Pass<T> for Multiply<T> {
    fn name(&self) -> &'static str {
        "filter_bins"
    }

    fn cut(&self) -> Cut {
        let width = 2 * self.frame.spectrum(self.real).shape[self.frame.shape.len() - 1];
        Cut::in_place(width, [width.min(PIECE), 1])
    }

    fn run(&self, mut pieces: Pieces<T>, _: &mut [T]) {
        let (frame, spectrum, gains) =
            (&self.frame, self.frame.spectrum(self.real), cast_slice(pieces.gains));
        let (last, [left, top]) = (frame.shape.len() - 1, pieces.output.origin());
        let (width, scale): (_, T) = (frame.shape[last], (1.0 / frame.points() as f64).cast());
        let step = if frame.last_axis() == last { weight(frame, last) } else { 0 };
        for (bins, y) in pieces.rows_in_place().zip(top..) {
            let row = Row::at(frame, &spectrum, y);
            let bins = cast_slice_mut::<T, Complex<T>>(bins).iter_mut().zip(left / 2..);
            if let Gains::Ring { low, high } = self.gains {
                for (bin, u) in bins {
                    let distance = row.distance + (u.min(width - u) as u64 * step).pow(2);
                    *bin *= if (low..high).contains(&distance) { scale } else { T::ZERO };
                }
            } else {
                bins.for_each(|(bin, u)| *bin *= row.gain(frame, self.real, gains, u) * scale);
            }
        }
    }
}
