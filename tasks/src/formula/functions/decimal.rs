//! Decimal arithmetic on binary numbers, as spreadsheets do it.
//!
//! Few decimal fractions are exact in binary, so 0.1 + 0.2 is not 0.3 and 0.29 × 100 is less than 29. An `f64` holds
//! 15 digits for sure, and what lies beyond them must not decide a comparison or a rounding. An `f32` has no digit
//! to spare, so all of its bits count.

use super::T;
use crate::api::kernel;

pub const IS_DOUBLE: bool = size_of::<T>() == 8;
/// From here on, every number is whole.
pub const WHOLE: T = 1.0 / T::EPSILON;
/// Numbers that differ by less than this part of each are equal. It is LibreOffice's tolerance, 2⁻⁴⁸.
const TOLERANCE: T = (16.0 * f64::EPSILON) as T;
/// The most that a sum may lose as noise, however large its terms: less than a cent.
const MOST_NOISE: T = 0.005;
/// Under this, what a division leaves could be subnormal.
const TINY: T = 1.0 / (1u128 << 100) as T;

/// Whether the two differ only by noise. Whole numbers have none, as far as the type holds them all.
#[kernel(crate = crate::api)]
pub fn is_near(x: T, y: T) -> bool {
    let (gap, a, b) = ((x - y).abs(), x.abs(), y.abs());
    let is_small = gap < TOLERANCE * if a < b { a } else { b };
    (x == y) | (IS_DOUBLE & is_small & ((gap < 1.0) | (a > 2.0 * WHOLE)))
}

/// Whether a sum is only the noise of terms whose magnitudes add up to `size`.
#[kernel(crate = crate::api)]
pub fn is_noise_of(sum: T, size: T) -> bool {
    IS_DOUBLE & (sum.abs() < TOLERANCE / 2.0 * size) & (sum.abs() < MOST_NOISE)
}

#[kernel(crate = crate::api)]
pub fn subtract(x: T, y: T) -> T {
    if IS_DOUBLE & is_near(x, y) { 0.0 } else { x - y }
}

#[kernel(crate = crate::api)]
pub fn add(x: T, y: T) -> T {
    subtract(x, -y)
}

/// A device may divide `f32` inexactly, and then INT(6/3) is 1. One step of Newton's method mends that.
#[kernel(crate = crate::api)]
pub fn divide(x: T, y: T) -> T {
    let rough = x / y;
    let mended = if IS_DOUBLE { rough } else { rough + (-rough).mul_add(y, x) / y };
    if IS_DOUBLE | !mended.is_finite() | (x.abs() <= TINY) { rough } else { mended }
}

/// What rounding to 15 digits drops: half a unit of the last, and the error with which a spreadsheet finds that
/// digit. It follows the magnitude from 0.1 to 10¹², and is constant outside.
#[kernel(crate = crate::api)]
fn slack(x: T) -> T {
    let mut decade: T = 0.1;
    for step in [1e6, 1e3, 1e2, 1e1] {
        decade *= if x.abs() >= decade * step { step } else { 1.0 };
    }
    if IS_DOUBLE { decade * 5.7e-15 } else { 0.0 }
}

/// Rounds down what is left after rounding to 15 digits.
#[kernel(crate = crate::api)]
pub fn int(x: T) -> T {
    let above = x.ceil();
    if (above - x < slack(x)) & (above != 0.0) { above } else { x.floor() }
}

/// The same, upwards. A spreadsheet has no negative zero.
#[kernel(crate = crate::api)]
fn int_above(x: T) -> T {
    0.0 - int(-x)
}

/// The remainder, with the sign of `divisor`. It is exact for whole numbers.
#[kernel(crate = crate::api)]
pub fn modulo(x: T, divisor: T) -> T {
    if IS_DOUBLE && (x != x.floor() || divisor != divisor.floor()) {
        let rest = subtract(x, int(x / divisor) * divisor);
        // Only noise falls outside.
        return if (rest < 0.0) == (divisor < 0.0) && rest.abs() <= divisor.abs() { rest } else { 0.0 };
    }
    let rest = x % divisor;
    if rest != 0.0 && (rest < 0.0) != (divisor < 0.0) { rest + divisor } else { rest }
}

/// Exact wherever the type can hold it. The exponent's sign and fraction are dropped.
#[kernel(crate = crate::api)]
pub fn power_of_ten(exponent: T) -> T {
    let (mut power, mut square, mut rest): (T, T, T) = (1.0, 10.0, int(exponent.abs().min(511.0)));
    for _ in 0..9 {
        let half = (rest * 0.5).floor();
        power *= if rest > 2.0 * half { square } else { 1.0 };
        (square, rest) = (square * square, half);
    }
    power
}

/// The last decimal place that a rounding keeps. One of the two is 1, which is cheaper than a choice between a product
/// and a quotient.
#[kernel(crate = crate::api)]
#[derive(Clone, Copy)]
struct Place {
    up: T,
    down: T,
}

#[kernel(crate = crate::api)]
impl Place {
    fn of(digits: T) -> Self {
        let scale = power_of_ten(digits);
        if digits < 0.0 { Self { up: 1.0, down: scale } } else { Self { up: scale, down: 1.0 } }
    }

    /// How many units of this place are in `size`.
    fn steps(self, size: T) -> T {
        divide(size * self.up, self.down)
    }

    fn size(self, steps: T) -> T {
        divide(steps * self.down, self.up)
    }

    /// So many steps, with the sign of `x`; or `x` itself if it has no digit at this place.
    fn result(self, x: T, steps: T) -> T {
        let rounded = if steps == 0.0 { 0.0 } else { self.size(steps).copysign(x) };
        if self.steps(x.abs()) < WHOLE { rounded } else { x }
    }

    /// The steps in `size`, which are whole if it is the nearest number to a whole count of them.
    fn exact_steps(self, size: T) -> T {
        let nearest = (self.steps(size) + 0.5).floor();
        if self.size(nearest) == size { nearest } else { self.steps(size) }
    }
}

/// Rounds halves away from zero. The number nearest to a decimal half counts as that half, so 2.675, which
/// is stored as a little less, gives 2.68. So does any number that is a half in 15 digits.
#[kernel(crate = crate::api)]
pub fn round(x: T, digits: T) -> T {
    let (place, size) = (Place::of(digits), x.abs());
    let scaled = place.steps(size);
    let below = scaled.floor();
    let is_half = IS_DOUBLE & (below + 0.5 - scaled < slack(scaled));
    let goes_up = (is_half | (size >= place.size(below + 0.5))) & (size != place.size(below));
    place.result(x, below + T::from(goes_up))
}

#[kernel(crate = crate::api)]
pub fn round_down(x: T, digits: T) -> T {
    let place = Place::of(digits);
    place.result(x, int(place.exact_steps(x.abs())))
}

#[kernel(crate = crate::api)]
pub fn round_up(x: T, digits: T) -> T {
    let place = Place::of(digits);
    // A count of steps that is too small for the type is still not zero.
    place.result(x, int_above(place.exact_steps(x.abs())).max(T::from(x != 0.0)))
}

/// The multiple of `step` at or below `x`. A negative step is only for a negative number.
#[kernel(crate = crate::api)]
pub fn floor(x: T, step: T) -> T {
    let multiple = if step == 0.0 { 0.0 } else { int(divide(x, step.abs())) * step.abs() };
    if (x > 0.0) & (step < 0.0) { T::NAN } else { multiple }
}

#[kernel(crate = crate::api)]
pub fn ceiling(x: T, step: T) -> T {
    if (x > 0.0) & (step < 0.0) { T::NAN } else { 0.0 - floor(-x, step.abs()) }
}

/// The nearest multiple of `step`, and of two the one that is farther from zero.
#[kernel(crate = crate::api)]
pub fn nearest_multiple(x: T, step: T) -> T {
    if step == 0.0 { 0.0 } else { round(divide(x, step), 0.0) * step + 0.0 }
}

#[kernel(crate = crate::api)]
pub fn quotient(x: T, y: T) -> T {
    let exact = divide(x, y);
    int(exact.abs()).copysign(exact) + 0.0
}

#[kernel(crate = crate::api)]
pub fn is_odd(x: T) -> T {
    let whole = int(x.abs());
    whole - 2.0 * (whole * 0.5).floor()
}

#[kernel(crate = crate::api)]
pub fn is_even(x: T) -> T {
    1.0 - is_odd(x)
}

/// The nearest number of 15 digits. Whole numbers stay, and so do those that are far smaller than any measure.
#[kernel(crate = crate::api)]
pub fn to_15_digits(x: T) -> T {
    if !IS_DOUBLE {
        return x;
    }
    let mut scale: T = 1.0;
    for step in [1e16, 1e8, 1e4, 1e2, 1e1] {
        scale *= if x.abs() * (scale * step) < 1e15 { step } else { 1.0 };
    }
    let scaled = x.abs() * scale;
    if (scale > 1.0) & (scaled >= 1e14) { ((scaled + 0.5).floor() / scale).copysign(x) } else { x }
}
