//! The passes that transform rows into, or out of, natural order.

use std::sync::Arc;

use bytemuck::{cast_slice, cast_slice_mut};
use num_complex::Complex;
use realfft::{ComplexToReal, RealToComplex};
use rustfft::Fft;

use super::lanes::Float;
use super::pass::{Cut, Pass, Pieces};

const PLANNED: &str = "the rows and the scratch have the planned lengths";

pub struct ComplexRows<T> {
    pub transform: Arc<dyn Fft<T>>,
    pub scale: T,
}

impl<T: Float> Pass<T> for ComplexRows<T> {
    fn name(&self) -> &'static str {
        "fft_rows"
    }

    fn cut(&self) -> Cut {
        Cut::in_place(2 * self.transform.len(), [2 * self.transform.len(), 1])
    }

    fn scratch(&self) -> usize {
        2 * self.transform.get_inplace_scratch_len()
    }

    fn run(&self, mut pieces: Pieces<T>, scratch: &mut [T]) {
        for row in pieces.rows_in_place() {
            self.transform.process_with_scratch(cast_slice_mut(row), cast_slice_mut(scratch));
            if self.scale != T::ONE {
                row.iter_mut().for_each(|value| *value *= self.scale);
            }
        }
    }
}

pub struct RealRows<T>(pub Arc<dyn RealToComplex<T>>);

impl<T: Float> Pass<T> for RealRows<T> {
    fn name(&self) -> &'static str {
        "real_fft_rows"
    }

    fn cut(&self) -> Cut {
        Cut::apart([self.0.len(), 2 * self.0.complex_len()], usize::MAX)
    }

    fn scratch(&self) -> usize {
        2 * self.0.get_scratch_len() + self.0.len()
    }

    fn run(&self, mut pieces: Pieces<T>, scratch: &mut [T]) {
        let (scratch, row) = scratch.split_at_mut(2 * self.0.get_scratch_len());
        for (source, spectrum) in pieces.rows_apart() {
            row.copy_from_slice(source);
            self.0
                .process_with_scratch(row, cast_slice_mut(spectrum), cast_slice_mut(scratch))
                .expect(PLANNED);
        }
    }
}

pub struct InverseRealRows<T> {
    pub transform: Arc<dyn ComplexToReal<T>>,
    pub scale: T,
}

impl<T: Float> Pass<T> for InverseRealRows<T> {
    fn name(&self) -> &'static str {
        "inverse_real_fft_rows"
    }

    fn cut(&self) -> Cut {
        Cut::apart([2 * self.transform.complex_len(), self.transform.len()], usize::MAX)
    }

    fn scratch(&self) -> usize {
        2 * (self.transform.get_scratch_len() + self.transform.complex_len())
    }

    fn run(&self, mut pieces: Pieces<T>, scratch: &mut [T]) {
        let width = self.transform.len();
        let (scratch, spectrum) = cast_slice_mut(scratch).split_at_mut(self.transform.get_scratch_len());
        for (source, row) in pieces.rows_apart() {
            for (copy, value) in spectrum.iter_mut().zip(cast_slice::<_, Complex<T>>(source)) {
                *copy = value * self.scale;
            }
            // A real row has no imaginary part at these frequencies.
            spectrum[0].im = T::ZERO;
            if width.is_multiple_of(2) {
                spectrum[width / 2].im = T::ZERO;
            }
            self.transform.process_with_scratch(spectrum, row, scratch).expect(PLANNED);
        }
    }
}
