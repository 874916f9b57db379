//! Fills the kernels' tables. They are computed in f64 here, so a device needs no fp64 for `f32`.

use num_complex::Complex;

use super::pass::Constants;
use crate::api::Number;
use crate::fft::frame::Frame;
use crate::fft::mask::{Gains, Row};
use crate::fft::roots::{cast, chirp, chirp_spectrum, root};

impl Constants {
    /// The table's contents. `gains` are those of the filter, if it is one.
    pub(super) fn values<T: Number>(&self, frame: &Frame, gains: &Gains<T>) -> Vec<Complex<T>> {
        match *self {
            Self::Twiddles(ref stages) => Vec::from_iter(stages.iter().flat_map(|&(radix, span)| {
                (1..radix).flat_map(move |k| (0..span).map(move |j| root(j * k, radix * span)))
            })),
            Self::Roots { n, fine } => (0..fine).chain((0..n).step_by(fine)).map(|k| root(k, n)).collect(),
            Self::Chirp(n) => (0..n).map(|k| chirp(k, n)).collect(),
            Self::ChirpSpectrum { n, padded } => chirp_spectrum(n, padded),
            Self::Gains { layout, real } => {
                let Gains::Spectrum(gains) = gains else { unreachable!("only a spectrum has this table") };
                let (spectrum, matrix) = (frame.spectrum(real), layout.width * layout.height);
                let (width, points) = (spectrum.shape[spectrum.shape.len() - 1], frame.points() as f64);
                let mut values = vec![Complex::default(); spectrum.len() / matrix * layout.size()];
                for y in 0..spectrum.len() / width {
                    let row = Row::at(frame, &spectrum, y);
                    for (u, bin) in (0..width).zip(y * width..) {
                        let offset = layout.offset(bin % layout.width, bin % matrix / layout.width);
                        let gain = cast::<T, f64>(row.gain(frame, real, gains, u)) / points;
                        values[bin / matrix * layout.size() + offset] = cast(gain);
                    }
                }
                values
            }
        }
    }
}
