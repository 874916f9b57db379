//! Moments, and the normal distribution.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, FRAC_PI_2};

use super::T;
use super::decimal::IS_DOUBLE;
use crate::api::kernel;

/// 1/√(2π)
const PEAK_DENSITY: T = (FRAC_2_SQRT_PI * FRAC_1_SQRT_2 / 2.0) as T;
const HALF_PI: T = FRAC_PI_2 as T;
/// From here on, the continued fraction is more accurate than the series.
const TAIL: T = 2.0;
/// The terms that each needs there. No tail beyond `FARTHEST` deviations is above 0.
const SERIES_TERMS: u32 = if IS_DOUBLE { 26 } else { 14 };
const FRACTION_TERMS: u32 = if IS_DOUBLE { 54 } else { 12 };
const FARTHEST: T = if IS_DOUBLE { 40.0 } else { 15.0 };
/// What a sum with its residual may have lost, as a share of itself.
const NOISE: T = 256.0 * T::EPSILON * T::EPSILON;

/// What rounding takes from x × y.
#[kernel(crate = crate::api)]
pub fn product_error(x: T, y: T) -> T {
    x.mul_add(y, -(x * y))
}

/// n Σxy − Σx Σy, which is n² times the covariance. Each sum comes with its residual, and so has twice the digits:
/// those that cancel, and those that are wanted.
#[kernel(crate = crate::api)]
pub fn comoment(n: T, x: T, x_residual: T, y: T, y_residual: T, xy: T, xy_residual: T) -> T {
    let (plus, minus) = (n * xy, x * y);
    let plus_residual = product_error(n, xy) + n * xy_residual;
    let minus_residual = product_error(x, y) + (x * y_residual + x_residual * y);
    let difference = (plus - minus) + (plus_residual - minus_residual);
    if difference.abs() < NOISE * plus.abs() { 0.0 } else { difference }
}

#[kernel(crate = crate::api)]
fn density(z: T) -> T {
    PEAK_DENSITY * (-0.5 * z * z).exp()
}

/// The chance of lying between 0 and `z`, over the density at `z`: z + z³/3 + z⁵/(3·5) + …
#[kernel(crate = crate::api)]
fn central_ratio(z: T) -> T {
    let mut sum: T = 1.0;
    for k in (1..SERIES_TERMS).rev() {
        sum = 1.0 + sum * (z * z / (2.0 * k as T + 1.0));
    }
    z * sum
}

/// The chance of lying above `z`, over the density at `z`. Far out it is z/(z² + 1 − 1·2/(z² + 5 − 3·4/(z² + 9 − …))).
#[kernel(crate = crate::api)]
fn tail_ratio(z: T) -> T {
    if z < TAIL {
        return 0.5 / density(z) - central_ratio(z);
    }
    let near = z.min(FARTHEST);
    let (mut above, mut below): (T, T) = (near * near + 4.0 * FRACTION_TERMS as T + 1.0, 1.0);
    for k in (0..FRACTION_TERMS).rev() {
        let twice = 2.0 * k as T;
        (above, below) =
            ((near * near + 2.0 * twice + 1.0) * above - (twice + 1.0) * (twice + 2.0) * below, above);
    }
    near * below / above
}

#[kernel(crate = crate::api)]
pub fn standard_normal(z: T) -> T {
    if z.abs() < TAIL {
        return 0.5 + density(z) * central_ratio(z);
    }
    let tail = density(z) * tail_ratio(z.abs());
    if z < 0.0 { tail } else { 1.0 - tail }
}

#[kernel(crate = crate::api)]
pub fn normal(x: T, mean: T, deviation: T, is_cumulative: T) -> T {
    let z = (x - mean) / deviation;
    let value = if is_cumulative != 0.0 { standard_normal(z) } else { density(z) / deviation };
    if deviation > 0.0 { value } else { T::NAN }
}

/// Newton's method on the logarithm of the tail, from Pólya's guess, which is within an eighth.
#[kernel(crate = crate::api)]
pub fn inverse_normal(chance: T, mean: T, deviation: T) -> T {
    let tail = chance.min(1.0 - chance);
    let mut z = (-HALF_PI * (4.0 * tail * (1.0 - tail)).ln()).abs().sqrt();
    for _ in 0..5 {
        let ratio = tail_ratio(z);
        z += ((ratio * PEAK_DENSITY).ln() - 0.5 * z * z - tail.ln()) * ratio;
    }
    let signed = if chance == 0.5 { 0.0 } else { z.copysign(chance - 0.5) };
    if (tail > 0.0) & (deviation > 0.0) { mean + deviation * signed } else { T::NAN }
}
