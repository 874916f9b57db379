//! The passes that transform rows into, or out of, natural order.

use std::sync::Arc;

use bytemuck::{cast_slice, cast_slice_mut};
use num_complex::Complex32;
use realfft::{ComplexToReal, RealToComplex};
use rustfft::Fft;

use super::pass::{Cut, Pass, Pieces};

const PLANNED: &str = "the rows and the scratch have the planned lengths";

pub struct ComplexRows {
    pub transform: Arc<dyn Fft<f32>>,
    pub scale: f32,
}

impl Pass for ComplexRows {
    fn name(&self) -> &'static str {
        "fft_rows"
    }

    fn cuts(&self) -> [Cut; 2] {
        [Cut::rows(2 * self.transform.len()); 2]
    }

    fn scratch(&self) -> usize {
        2 * self.transform.get_inplace_scratch_len()
    }

    fn run(&self, Pieces { input, mut output }: Pieces, scratch: &mut [f32]) {
        for y in 0..output.height() {
            let row = output.row_mut(y);
            if let Some(input) = &input {
                row.copy_from_slice(input.row(y));
            }
            self.transform.process_with_scratch(cast_slice_mut(row), cast_slice_mut(scratch));
            if self.scale != 1.0 {
                row.iter_mut().for_each(|value| *value *= self.scale);
            }
        }
    }
}

pub struct RealRows(pub Arc<dyn RealToComplex<f32>>);

impl Pass for RealRows {
    fn name(&self) -> &'static str {
        "real_fft_rows"
    }

    fn cuts(&self) -> [Cut; 2] {
        [Cut::rows(self.0.len()), Cut::rows(2 * self.0.complex_len())]
    }

    fn scratch(&self) -> usize {
        2 * self.0.get_scratch_len() + self.0.len()
    }

    fn run(&self, mut pieces: Pieces, scratch: &mut [f32]) {
        let (scratch, row) = scratch.split_at_mut(2 * self.0.get_scratch_len());
        for y in 0..pieces.output.height() {
            row.copy_from_slice(pieces.source(y));
            let spectrum = cast_slice_mut(pieces.output.row_mut(y));
            self.0.process_with_scratch(row, spectrum, cast_slice_mut(scratch)).expect(PLANNED);
        }
    }
}

pub struct InverseRealRows {
    pub transform: Arc<dyn ComplexToReal<f32>>,
    pub scale: f32,
}

impl Pass for InverseRealRows {
    fn name(&self) -> &'static str {
        "inverse_real_fft_rows"
    }

    fn cuts(&self) -> [Cut; 2] {
        [Cut::rows(2 * self.transform.complex_len()), Cut::rows(self.transform.len())]
    }

    fn scratch(&self) -> usize {
        2 * (self.transform.get_scratch_len() + self.transform.complex_len())
    }

    fn run(&self, mut pieces: Pieces, scratch: &mut [f32]) {
        let width = self.transform.len();
        let (scratch, spectrum) = cast_slice_mut(scratch).split_at_mut(self.transform.get_scratch_len());
        for y in 0..pieces.output.height() {
            for (copy, value) in spectrum.iter_mut().zip(cast_slice::<_, Complex32>(pieces.source(y))) {
                *copy = value * self.scale;
            }
            // A real row has no imaginary part at these frequencies.
            spectrum[0].im = 0.0;
            if width.is_multiple_of(2) {
                spectrum[width / 2].im = 0.0;
            }
            self.transform.process_with_scratch(spectrum, pieces.output.row_mut(y), scratch).expect(PLANNED);
        }
    }
}
