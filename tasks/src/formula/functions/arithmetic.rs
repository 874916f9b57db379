//! Operators, powers and angles.
//!
//! A device's functions may be a few units off in the last place, even where the true result is a whole number.
//! INT and `=` would magnify that, so roots, logarithms and powers mend it.

use super::T;
use super::decimal::{IS_DOUBLE, WHOLE, divide, is_near, power_of_ten};
use crate::api::kernel;

const TWO_TO_64: T = (1u128 << 64) as T;
const TINY: T = 1.0 / TWO_TO_64;
/// The bits of a subnormal `f32` times this are its value times 2¹²⁸.
const FROM_SUBNORMAL: T = 1.0 / (1 << 21) as T;

#[kernel(crate = crate::api)]
pub fn multiply(x: T, y: T) -> T {
    x * y
}

#[kernel(crate = crate::api)]
pub fn negate(x: T) -> T {
    -x
}

#[kernel(crate = crate::api)]
pub fn equal(x: T, y: T) -> T {
    T::from(is_near(x, y))
}

#[kernel(crate = crate::api)]
pub fn unequal(x: T, y: T) -> T {
    T::from(!is_near(x, y))
}

#[kernel(crate = crate::api)]
pub fn less(x: T, y: T) -> T {
    T::from((x < y) & !is_near(x, y))
}

#[kernel(crate = crate::api)]
pub fn greater(x: T, y: T) -> T {
    less(y, x)
}

#[kernel(crate = crate::api)]
pub fn at_most(x: T, y: T) -> T {
    T::from((x < y) | is_near(x, y))
}

#[kernel(crate = crate::api)]
pub fn at_least(x: T, y: T) -> T {
    at_most(y, x)
}

#[kernel(crate = crate::api)]
pub fn not(x: T) -> T {
    T::from(x == 0.0)
}

#[kernel(crate = crate::api)]
pub fn sign(x: T) -> T {
    T::from(x > 0.0) - T::from(x < 0.0)
}

#[kernel(crate = crate::api)]
pub fn sqrt(x: T) -> T {
    if IS_DOUBLE {
        return x.sqrt();
    }
    // A device may flush subnormals to 0, in x or in the residual. So a tiny x is scaled up, a subnormal by its bits.
    let (is_tiny, is_subnormal) = (x.to_bits() < TINY.to_bits(), x.to_bits() < T::MIN_POSITIVE.to_bits());
    let raised = if is_subnormal { x.to_bits() as T * FROM_SUBNORMAL } else { x * TWO_TO_64 * TWO_TO_64 };
    let square = if is_tiny { raised } else { x };
    let root = square.sqrt();
    let mended = root + (-root).mul_add(root, square) / (2.0 * root);
    if root == 0.0 { root } else { mended * if is_tiny { TINY } else { 1.0 } }
}

/// A negative number has odd roots.
#[kernel(crate = crate::api)]
pub fn power(x: T, exponent: T) -> T {
    if x < 0.0 && exponent.abs() < 0.5 {
        let root = divide(1.0, exponent).round();
        if root.abs() % 2.0 == 1.0 && is_near(exponent, divide(1.0, root)) {
            return -(-x).powf(exponent);
        }
    }
    if x == x.floor() && exponent == exponent.floor() && exponent.abs() < 64.0 {
        let (mut whole, mut square): (T, T) = (1.0, x);
        for bit in [1, 2, 4, 8, 16, 32] {
            whole *= if exponent.abs() as u32 & bit != 0 { square } else { 1.0 };
            square *= square;
        }
        if whole.abs() <= WHOLE {
            return if exponent < 0.0 { divide(1.0, whole) } else { whole };
        }
    }
    x.powf(exponent)
}

#[kernel(crate = crate::api)]
pub fn log10(x: T) -> T {
    let rough = x.log10();
    let whole = rough.round();
    if (rough - whole).abs() < 1e-4
        && x == if whole < 0.0 { divide(1.0, power_of_ten(whole)) } else { power_of_ten(whole) }
    {
        return whole;
    }
    rough
}

#[kernel(crate = crate::api)]
pub fn log(x: T, base: T) -> T {
    if base == 10.0 {
        return log10(x);
    }
    let rough = if base > 0.0 { divide(x.ln(), base.ln()) } else { T::NAN };
    if (rough - rough.round()).abs() < 1e-4 && power(base, rough.round()) == x {
        rough.round() + 0.0
    } else {
        rough
    }
}

/// A spreadsheet has no negative zero.
#[kernel(crate = crate::api)]
pub fn atan2(x: T, y: T) -> T {
    (y + 0.0).atan2(x + 0.0)
}

#[kernel(crate = crate::api)]
pub fn coth(x: T) -> T {
    divide(1.0, x.tanh())
}

macro_rules! as_in_rust {
    ($($method:ident)*) => {$(
        #[kernel(crate = crate::api)]
        pub fn $method(x: T) -> T {
            x.$method()
        }
    )*};
}

as_in_rust!(abs exp ln sin cos tan asin acos atan sinh cosh tanh to_radians to_degrees);
