//! Fills the kernels' tables. They are computed in f64 here, so a device needs no fp64.

use std::f64::consts::TAU;

use num_complex::{Complex32, Complex64};
use rustfft::FftPlannerScalar;

use super::pass::Constants;
use crate::fft::mask::Gains;

impl Constants {
    /// The table's contents. `gains` are those of the filter, if it is one.
    pub(super) fn values(&self, gains: Option<&Gains>) -> Vec<Complex32> {
        match *self {
            Self::Twiddles(ref stages) => narrow(stages.iter().flat_map(|&(radix, span)| {
                (1..radix).flat_map(move |k| (0..span).map(move |j| root(j * k, radix * span)))
            })),
            Self::Roots { n, fine } => narrow((0..fine).chain((0..n).step_by(fine)).map(|k| root(k, n))),
            Self::Chirp(n) => narrow((0..n).map(|k| chirp(k, n))),
            Self::ChirpSpectrum { n, padded } => {
                let mut values = vec![Complex64::ZERO; padded];
                for k in 0..n {
                    values[k] = chirp(k, n).conj() / padded as f64;
                    values[(padded - k) % padded] = values[k];
                }
                FftPlannerScalar::new().plan_fft_forward(padded).process(&mut values);
                narrow(values)
            }
            Self::Gains { layout, frame_width, hermitian } => {
                let Some(Gains::Spectrum(spectrum)) = gains else {
                    unreachable!("only a spectrum has this table")
                };
                let scale = 1.0 / (frame_width * layout.height) as f32;
                let mut values = vec![Complex32::ZERO; layout.size()];
                for v in 0..layout.height {
                    for u in 0..layout.width {
                        let gain = if hermitian { spectrum.hermitian_at(u, v) } else { spectrum.at(u, v) };
                        values[layout.offset(u, v)] = gain * scale;
                    }
                }
                values
            }
        }
    }
}

/// e^(−2πik/n).
fn root(k: usize, n: usize) -> Complex64 {
    Complex64::cis(-TAU * k as f64 / n as f64)
}

/// e^(−πik²/n). The angle is reduced in integers, where it is exact.
fn chirp(k: usize, n: usize) -> Complex64 {
    root(((k as u64).pow(2) % (2 * n as u64)) as usize, 2 * n)
}

fn narrow(values: impl IntoIterator<Item = Complex64>) -> Vec<Complex32> {
    values.into_iter().map(|value| Complex32::new(value.re as f32, value.im as f32)).collect()
}
