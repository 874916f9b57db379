//! Decimal arithmetic on binary numbers, as spreadsheets do it. `device/decimal.cl` is the same for kernels.
//!
//! Few decimal fractions are exact in binary, so 0.1 + 0.2 is not 0.3 and 0.29 × 100 is less than 29. An `f64` holds
//! 15 digits for sure, and what lies beyond them must not decide a comparison or a rounding. An `f32` has no digit
//! to spare, so all of its bits count.

/// Numbers that differ by less than this part of each are equal. It is LibreOffice's tolerance, 2⁻⁴⁸.
const TOLERANCE: f64 = 16.0 * f64::EPSILON;
/// The most that a sum may lose as noise, however large its terms: less than a cent.
const MOST_NOISE: f64 = 0.005;

/// What is written once for both types. All but [`modulo`](Self::modulo) is vectorised.
pub trait Decimal: Copy {
    /// Whether the two differ only by noise. Whole numbers have none, as far as the type holds them all.
    fn is_near(self, other: Self) -> bool;

    /// The difference, which is 0 for numbers that are [near](Self::is_near).
    fn minus(self, other: Self) -> Self;

    /// Whether this sum is only the noise of terms whose magnitudes add up to `size`.
    fn is_noise_of(self, size: Self) -> bool;

    /// What rounding to 15 digits drops: half a unit of the last, and the error with which a spreadsheet finds that
    /// digit. It follows the magnitude from 0.1 to 10¹², and is constant outside.
    fn slack(self) -> Self;

    /// Rounds down what is left after rounding to 15 digits.
    fn int(self) -> Self;

    /// The remainder, with the sign of `divisor`. It is exact for whole numbers.
    fn modulo(self, divisor: Self) -> Self;

    /// Rounds halves away from zero. The number nearest to a decimal half counts as that half, so 2.675, which
    /// is stored as a little less, gives 2.68. So does any number that is a half in 15 digits.
    fn rounded(self, digits: Self) -> Self;

    /// A power. A negative number has odd roots.
    fn power(self, exponent: Self) -> Self;
}

macro_rules! decimal {
    ($type:ident, $is_double:literal) => {
        impl Decimal for $type {
            #[inline(always)]
            fn is_near(self, other: Self) -> bool {
                let gap = (self - other).abs();
                let a = self.abs();
                let b = other.abs();
                let is_small = gap < TOLERANCE as Self * if a < b { a } else { b };
                (self == other) | ($is_double & is_small & ((gap < 1.0) | (a > 2.0 / Self::EPSILON)))
            }

            #[inline(always)]
            fn minus(self, other: Self) -> Self {
                if $is_double && self.is_near(other) { 0.0 } else { self - other }
            }

            #[inline(always)]
            fn is_noise_of(self, size: Self) -> bool {
                $is_double
                    & (self.abs() < (TOLERANCE / 2.0) as Self * size)
                    & (self.abs() < MOST_NOISE as Self)
            }

            #[inline(always)]
            fn slack(self) -> Self {
                let mut decade: Self = 0.1;
                for step in [1e6, 1e3, 1e2, 1e1] {
                    decade *= if self.abs() >= decade * step { step } else { 1.0 };
                }
                if $is_double { decade * 5.7e-15 } else { 0.0 }
            }

            #[inline(always)]
            fn int(self) -> Self {
                let above = self.ceil();
                if (above - self < self.slack()) & (above != 0.0) { above } else { self.floor() }
            }

            #[inline(always)]
            fn modulo(self, divisor: Self) -> Self {
                if $is_double && (self != self.floor() || divisor != divisor.floor()) {
                    let rest = self.minus((self / divisor).int() * divisor);
                    // Only noise falls outside.
                    return if (rest < 0.0) == (divisor < 0.0) && rest.abs() <= divisor.abs() {
                        rest
                    } else {
                        0.0
                    };
                }
                let rest = self % divisor;
                if rest != 0.0 && (rest < 0.0) != (divisor < 0.0) { rest + divisor } else { rest }
            }

            #[inline(always)]
            fn rounded(self, digits: Self) -> Self {
                let (mut scale, mut square): (Self, Self) = (1.0, 10.0);
                let mut exponent = digits.abs().min(511.0).int();
                for _ in 0..9 {
                    let half = (exponent * 0.5).floor();
                    scale *= if exponent > 2.0 * half { square } else { 1.0 };
                    (square, exponent) = (square * square, half);
                }
                // One of the two is 1, which is cheaper than a choice between a product and a quotient.
                let (up, down) = if digits < 0.0 { (1.0, scale) } else { (scale, 1.0) };
                let unscaled = |steps: Self| steps * down / up;
                let size = self.abs();
                let scaled = size * up / down;
                let below = scaled.floor();
                let is_half = $is_double & (below + 0.5 - scaled < scaled.slack());
                let goes_up = (is_half | (size >= unscaled(below + 0.5))) & (size != unscaled(below));
                let steps = below + Self::from(goes_up);
                let rounded = if steps == 0.0 { 0.0 } else { unscaled(steps).copysign(self) };
                if below < 1.0 / Self::EPSILON { rounded } else { self }
            }

            #[inline(always)]
            fn power(self, exponent: Self) -> Self {
                if self < 0.0 && exponent.abs() < 0.5 {
                    let root = (1.0 / exponent).round();
                    if root.abs() % 2.0 == 1.0 && exponent.is_near(1.0 / root) {
                        return -(-self).powf(exponent);
                    }
                }
                self.powf(exponent)
            }
        }
    };
}

decimal!(f32, false);
decimal!(f64, true);
