//! Chooses the passes that transform along one axis.

use std::sync::Arc;

use num_complex::Complex;
use realfft::RealFftPlanner;
use rustfft::{FftDirection, FftPlanner};

use super::axis::Axis;
use super::chirp::padded_len;
use super::columns::Columns;
use super::lanes::Float;
use super::pass::Passes;
use super::pointwise::map;
use super::rows::{ComplexRows, InverseRealRows, RealRows};
use super::turn::Turn;
use crate::api::Number;
use crate::fft::frame::Lines;
use crate::fft::roots::{Roots, chirp, chirp_spectrum};

/// A row of this length or more is shared among workers. One worker is about as fast with either method here.
pub const LONG: usize = 1 << 16;

/// The columns of matrices of `len` rows of `floats` numbers.
pub fn columns<T: Float>(len: usize, floats: usize, real: bool) -> Arc<Columns<T>> {
    Columns::new(Axis::new(len, floats / 2, &mut FftPlanner::new()), floats, real)
}

/// The passes multiply by `scale` too.
pub fn complex<T: Float>(Lines { len, inner, .. }: Lines, inverse: bool, scale: T) -> Passes<T> {
    match (len, inner) {
        (_, 2..) => vec![columns(len, 2 * inner, false).pass(inverse, scale)],
        (LONG.., _) => long(len, inverse, scale),
        _ => {
            let direction = if inverse { FftDirection::Inverse } else { FftDirection::Forward };
            vec![Arc::new(ComplexRows { transform: FftPlanner::new().plan_fft(len, direction), scale })]
        }
    }
}

/// A row as a matrix that is nearly square, or else by Bluestein's convolution.
fn long<T: Float>(len: usize, inverse: bool, scale: T) -> Passes<T> {
    let height = (1..=len.isqrt()).rfind(|&height| len.is_multiple_of(height)).unwrap_or(1);
    let width = len / height;
    // Small factors alone never make it longer than this. Columns of up to 16,384 have a convolution of their own.
    if width <= (64 * height).max(1 << 14) {
        let turn = Turn::new(columns(height, 2 * width, false), inverse, scale);
        return vec![Arc::new(turn), columns(width, 2 * height, false).pass(inverse, T::ONE)];
    }
    let padded = padded_len(len);
    let directed = |value: Complex<T>| if inverse { value.conj() } else { value };
    let before: Arc<[_]> = (0..len).map(|k| directed(chirp(k, len))).collect();
    let (after, gains) =
        (before.clone(), Vec::from_iter(chirp_spectrum(len, padded).into_iter().map(directed)));
    let pad = move |x: &[Complex<T>], k: usize| x.get(k).map_or(Complex::default(), |x| x * before[k]);
    let convolve = move |x: &[Complex<T>], k: usize| x[k] * gains[k];
    let crop = move |x: &[Complex<T>], k: usize| x[k] * after[k];
    [
        vec![map("fft_chirp", [len, padded], pad)],
        long(padded, false, scale),
        vec![map("fft_chirp", [padded; 2], convolve)],
        long(padded, true, T::ONE),
        vec![map("fft_chirp", [padded, len], crop)],
    ]
    .concat()
}

/// A long row of even length is read as half as many complex values. Other long rows, and columns, are widened.
pub fn real_forward<T: Float>(lines @ Lines { len, inner, .. }: Lines) -> Passes<T> {
    let half = len / 2;
    if inner == 1 && len < LONG {
        vec![Arc::new(RealRows(RealFftPlanner::new().plan_fft_forward(len)))]
    } else if inner == 1 && len.is_multiple_of(2) {
        let roots = Roots::new(len);
        let untangle = move |z: &[Complex<T>], k: usize| {
            let (own, mirror) =
                if k == 0 || k == half { (z[0], z[0].conj()) } else { (z[k], z[half - k].conj()) };
            own + mirror - times_i((own - mirror) * roots.at::<T>(k))
        };
        [long(half, false, 0.5.cast()), vec![map("real_fft_rows", [half, half + 1], untangle)]].concat()
    } else {
        let widen = map("fft_widen", [len * inner; 2], |x: &[T], k| Complex::new(x[k], T::ZERO));
        let halve = map("fft_halve", [len * inner, (half + 1) * inner], |z: &[Complex<T>], k| z[k]);
        [vec![widen], complex(lines, false, T::ONE), vec![halve]].concat()
    }
}

/// Undoes [`real_forward`], and ignores the imaginary parts that no real line has.
pub fn real_inverse<T: Float>(lines @ Lines { len, inner, .. }: Lines, scale: T) -> Passes<T> {
    let half = len / 2;
    if inner == 1 && len < LONG {
        vec![Arc::new(InverseRealRows { transform: RealFftPlanner::new().plan_fft_inverse(len), scale })]
    } else if inner == 1 && len.is_multiple_of(2) {
        let roots = Roots::new(len);
        let tangle = move |z: &[Complex<T>], k: usize| {
            let (own, mirror) =
                if k == 0 { (z[0].re.into(), z[half].re.into()) } else { (z[k], z[half - k].conj()) };
            own + mirror + times_i((own - mirror) * roots.at::<T>(k).conj())
        };
        [vec![map("inverse_real_fft_rows", [half + 1, half], tangle)], long(half, true, scale)].concat()
    } else {
        let mirror = move |z: &[Complex<T>], index: usize| match index / inner {
            k if k == 0 || 2 * k == len => z[index].re.into(),
            k if k <= half => z[index],
            k => z[(len - k) * inner + index % inner].conj(),
        };
        let complete = map("fft_complete", [(half + 1) * inner, len * inner], mirror);
        let narrow = map("fft_narrow", [len * inner; 2], |z: &[Complex<T>], k| z[k].re);
        [vec![complete], complex(lines, true, scale), vec![narrow]].concat()
    }
}

fn times_i<T: Float>(z: Complex<T>) -> Complex<T> {
    Complex::new(-z.im, z.re)
}
