//! Functions without branches, calls or tables, so that a loop over them is vectorised. Each is within a few
//! units in the last place. None fuses a multiplication with an addition: all processors give the same bits.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI, LOG2_E};

/// Adding it rounds to a whole number, and leaves that number in the low bits.
const ROUNDER: f64 = 1.5 * (1u64 << 52) as f64;
/// ln 2 and π/2 in pieces, all but the last so short that their whole multiples are exact.
const LN_2: [f64; 2] = [0.6931471803691238, 1.9082149292705877e-10];
const HALF_PI: [f64; 4] =
    [1.5707963267341256, 6.077100506303966e-11, 2.0222662487111665e-21, 8.4784276603689e-32];

/// 1/first!, 1/(first + step)!, and so on.
const fn inverse_factorials<const N: usize>(first: usize, step: usize) -> [f64; N] {
    let (mut values, mut n, mut factorial) = ([0.0; N], 1, 1.0);
    while n <= first + step * (N - 1) {
        factorial *= n as f64;
        if n >= first && (n - first).is_multiple_of(step) {
            values[(n - first) / step] = 1.0 / factorial;
        }
        n += 1;
    }
    values
}

/// Even and odd powers are summed apart, which halves the chain of dependent operations. `N` is even.
#[inline(always)]
fn polynomial<const N: usize>(x: f64, coefficients: [f64; N]) -> f64 {
    let square = x * x;
    let mut even = coefficients[N - 2];
    let mut odd = coefficients[N - 1];
    for pair in (0..N / 2 - 1).rev() {
        even = even * square + coefficients[2 * pair];
        odd = odd * square + coefficients[2 * pair + 1];
    }
    even + odd * x
}

/// 2ⁿ, for a whole `n` from -1022 to 1023.
#[inline(always)]
fn power_of_two(n: f64) -> f64 {
    f64::from_bits((n + (ROUNDER + 1023.0)).to_bits() << 52)
}

/// `(n, p)` such that eˣ = 2ⁿ (1 + p).
#[inline(always)]
fn exp_parts(x: f64) -> (f64, f64) {
    let n = (x * LOG2_E + ROUNDER) - ROUNDER;
    let r = (x - n * LN_2[0]) - n * LN_2[1];
    (n, r + r * r * polynomial(r, const { inverse_factorials::<12>(2, 1) }))
}

/// eˣ 2ᵉˣᵗʳᵃ. It is scaled in two steps, so that it overflows or vanishes only where the result does.
#[inline(always)]
fn scaled_exp(x: f64, extra: f64) -> f64 {
    let (n, p) = exp_parts(x.clamp(-800.0, 800.0));
    let half = (n * 0.5 + ROUNDER) - ROUNDER;
    (1.0 + p) * power_of_two(half) * power_of_two(n - half + extra)
}

#[inline(always)]
pub fn exp(x: f64) -> f64 {
    scaled_exp(x, 0.0)
}

#[inline(always)]
pub fn cosh(x: f64) -> f64 {
    let half = scaled_exp(x.abs(), -1.0);
    half + 0.25 / half
}

#[inline(always)]
pub fn sinh(x: f64) -> f64 {
    let half = scaled_exp(x.abs(), -1.0);
    let near_zero = x + x * (x * x) * polynomial(x * x, const { inverse_factorials::<8>(3, 2) });
    if x.abs() < 1.0 { near_zero } else { (half - 0.25 / half).copysign(x) }
}

#[inline(always)]
pub fn tanh(x: f64) -> f64 {
    let (n, p) = exp_parts((2.0 * x.abs()).clamp(0.0, 50.0));
    let less_one = power_of_two(n) * p + (power_of_two(n) - 1.0);
    (less_one / (less_one + 2.0)).copysign(x)
}

/// Not a number for any `x` that is not positive.
#[inline(always)]
pub fn ln(x: f64) -> f64 {
    let (normal, raised) = if x < f64::MIN_POSITIVE { (x * power_of_two(54.0), 54.0) } else { (x, 0.0) };
    // x = 2ⁿ (1 + f), with 1 + f between √½ and √2.
    let shifted = normal.to_bits().wrapping_add(1f64.to_bits() - FRAC_1_SQRT_2.to_bits());
    let n = f64::from_bits(ROUNDER.to_bits() | shifted >> 52) - (ROUNDER + 1023.0) - raised;
    let f = f64::from_bits((shifted & ((1 << 52) - 1)) + FRAC_1_SQRT_2.to_bits()) - 1.0;
    // ln(1 + f) = 2 atanh s = 2s + s·tail, and 2s = f - s·f.
    let s = f / (2.0 + f);
    let tail = s * s * polynomial(s * s, const { twice_inverse_odds::<10>() });
    let logarithm = n * LN_2[0] + (f - (s * (f - tail) - n * LN_2[1]));
    if x > 0.0 { logarithm } else { f64::NAN }
}

/// 2/3, 2/5, and so on.
const fn twice_inverse_odds<const N: usize>() -> [f64; N] {
    let (mut values, mut index) = ([0.0; N], 0);
    while index < N {
        values[index] = 2.0 / (2 * index + 3) as f64;
        index += 1;
    }
    values
}

/// This is right only for angles that are not [far](is_far_angle).
#[inline(always)]
fn sin_cos(x: f64) -> (f64, f64) {
    let rounded = x * FRAC_2_PI + ROUNDER;
    let (n, quadrant) = (rounded - ROUNDER, rounded.to_bits());
    let r = (((x - n * HALF_PI[0]) - n * HALF_PI[1]) - n * HALF_PI[2]) - n * HALF_PI[3];
    let z = -(r * r);
    let sin = r + r * z * polynomial(z, const { inverse_factorials::<8>(3, 2) });
    let cos = 1.0 + z * polynomial(z, const { inverse_factorials::<8>(2, 2) });
    let (sin, cos) = if quadrant & 1 == 0 { (sin, cos) } else { (cos, -sin) };
    if quadrant & 2 == 0 { (sin, cos) } else { (-sin, -cos) }
}

#[inline(always)]
pub fn sin(x: f64) -> f64 {
    sin_cos(x).0
}

#[inline(always)]
pub fn cos(x: f64) -> f64 {
    sin_cos(x).1
}

#[inline(always)]
pub fn tan(x: f64) -> f64 {
    let (sin, cos) = sin_cos(x);
    sin / cos
}

/// Whether an angle is too large for [`sin`], [`cos`] and [`tan`].
#[inline(always)]
pub fn is_far_angle(x: f64) -> bool {
    x.abs() > 1e6
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn functions_are_within_four_units_of_the_standard_library() {
        type Function = fn(f64) -> f64;
        let cases: [(&str, Function, Function, f64); 8] = [
            ("exp", exp, f64::exp, f64::MAX),
            ("ln", ln, f64::ln, f64::MAX),
            ("sinh", sinh, f64::sinh, f64::MAX),
            ("cosh", cosh, f64::cosh, f64::MAX),
            ("tanh", tanh, f64::tanh, f64::MAX),
            ("sin", sin, f64::sin, 1e6),
            ("cos", cos, f64::cos, 1e6),
            ("tan", tan, f64::tan, 1e6),
        ];
        let mut random = fastrand::Rng::with_seed(1);
        let mut inputs =
            vec![0.0, 1.0, 5e-324, 709.78, 709.79, 710.0, 710.47, 710.48, 745.0, 746.0, f64::MAX];
        for _ in 0..20_000 {
            let right_angles = f64::from(random.u32(..600_000)) * std::f64::consts::FRAC_PI_2;
            let any = f64::from_bits(random.u64(..f64::MAX.to_bits()));
            inputs.extend([
                random.f64() * 3.0,
                random.f64() * 750.0,
                1.0 + random.f64() * 1e-9,
                right_angles,
                any,
            ]);
        }
        for (name, ours, standard, limit) in cases {
            for x in inputs.iter().filter(|&&x| x <= limit).flat_map(|&x| [x, -x]) {
                let (got, want) = (ours(x), standard(x));
                let close = got.to_bits().abs_diff(want.to_bits()) <= 4 || got == want;
                assert!(
                    if want.is_finite() { close } else { !got.is_finite() },
                    "{name}({x:e}) = {got:e}, not {want:e}"
                );
            }
        }
    }
}
