//! Roots of unity, which are computed in `f64` for every precision.

use std::f64::consts::TAU;

use num_complex::{Complex, Complex64};

use crate::api::Number;

/// e^(−2πik/n)
pub fn root<T: Number>(k: usize, n: usize) -> Complex<T> {
    // An angle of at most half a turn is rounded half as much.
    let turns = if 2 * k > n { (n as f64 - k as f64) / n as f64 } else { -(k as f64) / n as f64 };
    cast(Complex64::cis(TAU * turns))
}

/// e^(−πik²/n). The angle is reduced in integers, where it is exact.
pub fn chirp<T: Number>(k: usize, n: usize) -> Complex<T> {
    root(((k as u64).pow(2) % (2 * n as u64)) as usize, 2 * n)
}

/// The transform of the conjugate of the chirp for `n`, wrapped round to length `padded`, over `padded`.
pub fn chirp_spectrum<T: Number>(n: usize, padded: usize) -> Vec<Complex<T>> {
    let mut values = vec![Complex64::ZERO; padded];
    for k in 0..n {
        values[k] = chirp::<f64>(k, n).conj() / padded as f64;
        values[(padded - k) % padded] = values[k];
    }
    rustfft::FftPlanner::new().plan_fft_forward(padded).process(&mut values);
    values.into_iter().map(cast).collect()
}

#[inline(always)]
pub fn cast<A: Number, B: Number>(value: Complex<A>) -> Complex<B> {
    Complex::new(value.re.cast(), value.im.cast())
}

/// The roots of a large order, each as the product of entries in two small tables.
pub struct Roots {
    fine: Vec<Complex64>,
    coarse: Vec<Complex64>,
    shift: u32,
}

impl Roots {
    pub fn new(n: usize) -> Self {
        let shift = n.ilog2().div_ceil(2);
        let coarse = (0..n).step_by(1 << shift).map(|k| root(k, n)).collect();
        Self { fine: (0..1 << shift).map(|k| root(k, n)).collect(), coarse, shift }
    }

    /// [`root`], for `k` below the order.
    #[inline(always)]
    pub fn at<T: Number>(&self, k: usize) -> Complex<T> {
        cast(self.coarse[k >> self.shift] * self.fine[k & (self.fine.len() - 1)])
    }
}
