//! Every operator and function. To add one, add an entry to the list in this file.

use std::hash::{Hash, Hasher};

use super::cell::{Encoding, OnBlocks, Real};
use super::cpu::{math, vectorised};
use super::decimal::Decimal;
use super::device::helpers::{DECIMAL, POWER_OF_TEN, QUOTIENT};
use super::total::Fold;
use crate::api::opencl::Helper;

/// An operation on numbers, for every worker.
pub(super) struct Function {
    pub name: &'static str,
    pub arity: usize,
    pub errors: Errors,
    /// Whether the last argument may be left out, and is then 0.
    pub last_is_optional: bool,
    pub cpu: (OnBlocks<f32>, OnBlocks<f64>),
    /// Defines `calc_NAME`.
    pub opencl: Helper,
}

/// How a function comes to give an error.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Errors {
    /// The function gives the first error among its one or two operands, or else `#NUM!` if its result is not finite.
    Checked,
    /// Likewise, but `#DIV/0!` if its second operand is 0.
    Dividing,
    /// The function looks at its operands' errors itself.
    Handled,
}

impl Function {
    /// How many of its first operands are sure to make the result not finite, if one of them is not.
    pub fn telling_operands(&self) -> usize {
        if [&ADD, &SUBTRACT, &MULTIPLY, &NEGATE].contains(&self) {
            self.arity
        } else {
            usize::from(*self == DIVIDE)
        }
    }
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Function {}

impl Hash for Function {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

/// What a name in a formula stands for.
#[derive(Clone, Copy)]
pub(super) enum Definition {
    Plain(&'static Function),
    Constant(f64),
    /// A constant that needs no parentheses.
    Truth(bool),
    Total(Fold),
    Average,
    SumOfProducts,
}

impl Definition {
    /// The fewest and the most arguments.
    pub fn arity(self) -> (usize, usize) {
        match self {
            Self::Plain(function) => {
                (function.arity - usize::from(function.last_is_optional), function.arity)
            }
            Self::Constant(_) | Self::Truth(_) => (0, 0),
            Self::Total(_) | Self::Average | Self::SumOfProducts => (1, usize::MAX),
        }
    }
}

pub(super) fn named() -> impl Iterator<Item = (&'static str, Definition)> {
    PLAIN.iter().map(|&function| (function.name, Definition::Plain(function))).chain([
        ("AND", Definition::Total(Fold::All)),
        ("OR", Definition::Total(Fold::Any)),
        ("PI", Definition::Constant(std::f64::consts::PI)),
        ("TRUE", Definition::Truth(true)),
        ("FALSE", Definition::Truth(false)),
        ("SUM", Definition::Total(Fold::Sum)),
        ("AVERAGE", Definition::Average),
        ("MIN", Definition::Total(Fold::Min)),
        ("MAX", Definition::Total(Fold::Max)),
        ("COUNT", Definition::Total(Fold::Count)),
        ("SUMPRODUCT", Definition::SumOfProducts),
    ])
}

#[inline(always)]
fn on_blocks<T: Real, const N: usize>(
    errors: Errors,
    blocks: &[&[T]],
    results: &mut [T],
    f: impl Fn([T; N]) -> T,
) {
    let blocks: [&[T]; N] = std::array::from_fn(|index| &blocks[index][..results.len()]);
    for (row, result) in results.iter_mut().enumerate() {
        let mut operands = [T::EMPTY; N];
        for index in 0..N {
            operands[index] = blocks[index][row];
        }
        *result = match errors {
            Errors::Handled => f(operands),
            Errors::Checked => f(operands).checked(operands),
            Errors::Dividing => {
                let value = f(operands).checked(operands);
                if (operands[N - 1] == T::from(0)) & !operands[0].nan() { T::DIV_ERROR } else { value }
            }
        };
    }
}

/// An entry is `NAME(operands) Errors [optional] => Rust, opencl "statements", helpers;`.
///
/// The Rust is compiled for `f32` and for `f64`, as `T`, and is vectorised if it calls no library. After it,
/// `where condition => Rust,` computes the rare cases of a function of one operand again, one by one.
macro_rules! functions {
    ($(
        $name:ident $operands:tt $errors:ident $([$optional:ident])?
            => $rust:expr, $(where $rare:expr => $slowly:expr,)? opencl $opencl:literal $(, $need:ident)*;
    )*) => {$(
        const _: () = assert!(functions!(@arity $operands) <= if matches!(Errors::$errors, Errors::Handled) { 3 } else { 2 });
        pub(super) static $name: Function = Function {
            name: stringify!($name),
            arity: functions!(@arity $operands),
            errors: Errors::$errors,
            last_is_optional: !stringify!($($optional)?).is_empty(),
            cpu: (
                functions!(@cpu f32, $operands, $errors, $rust $(, $rare, $slowly)?),
                functions!(@cpu f64, $operands, $errors, $rust $(, $rare, $slowly)?),
            ),
            opencl: Helper::new(
                concat!("calc_", stringify!($name)),
                "",
                concat!("real calc_", stringify!($name), functions!(@signature $operands), " { ", $opencl, " }"),
            )
            .uses(&[$(&$need),*]),
        };
    )*};
    (@arity ($($operand:ident),+)) => { [$(stringify!($operand)),+].len() };
    (@signature ($first:ident $(, $operand:ident)*)) => {
        concat!("(real ", stringify!($first), $(", real ", stringify!($operand),)* ")")
    };
    (@cpu $type:ty, ($first:ident $(, $operand:ident)*), $errors:ident, $rust:expr $(, $rare:expr, $slowly:expr)?) => {
        |blocks, results| {
            type T = $type;
            vectorised!({
                on_blocks(Errors::$errors, blocks, results, #[inline(always)] |[$first $(, $operand)*]: [T; _]| $rust);
                $(for (result, &$first) in results.iter_mut().zip(blocks[0]) {
                    if $rare {
                        *result = $slowly.checked([$first]);
                    }
                })?
            })
        }
    };
}

/// Functions that a formula calls by their names.
macro_rules! named_functions {
    ($($name:ident $operands:tt $errors:ident $([$optional:ident])?
        => $rust:expr, $(where $rare:expr => $slowly:expr,)? opencl $opencl:literal $(, $need:ident)*;
    )*) => {
        static PLAIN: &[&Function] = &[$(&$name),*];
        functions! {$(
            $name $operands $errors $([$optional])? => $rust, $(where $rare => $slowly,)? opencl $opencl $(, $need)*;
        )*}
    };
}

functions! {
    ADD(x, y) Checked => x.minus(-y), opencl "return minus(x, -y);", DECIMAL;
    SUBTRACT(x, y) Checked => x.minus(y), opencl "return minus(x, y);", DECIMAL;
    MULTIPLY(x, y) Checked => x * y, opencl "return x * y;";
    DIVIDE(x, y) Dividing => x / y, opencl "return quotient(x, y);", QUOTIENT;
    NEGATE(x) Checked => -x, opencl "return -x;";
    EQUAL(x, y) Checked => T::from(x.is_near(y)), opencl "return is_near(x, y);", DECIMAL;
    UNEQUAL(x, y) Checked => T::from(!x.is_near(y)), opencl "return !is_near(x, y);", DECIMAL;
    LESS(x, y) Checked => T::from((x < y) & !x.is_near(y)), opencl "return x < y && !is_near(x, y);", DECIMAL;
    GREATER(x, y) Checked => T::from((x > y) & !x.is_near(y)), opencl "return x > y && !is_near(x, y);", DECIMAL;
    AT_MOST(x, y) Checked => T::from((x < y) | x.is_near(y)), opencl "return x < y || is_near(x, y);", DECIMAL;
    AT_LEAST(x, y) Checked => T::from((x > y) | x.is_near(y)), opencl "return x > y || is_near(x, y);", DECIMAL;
}

// A device's functions may be a few units off in the last place, even where the true result is a whole number.
// INT and `=` would magnify that, so SQRT, LOG10 and POWER mend it.
named_functions! {
    ABS(x) Checked => x.abs(), opencl "return fabs(x);";
    SIGN(x) Checked => T::from(x > 0.0) - T::from(x < 0.0), opencl "return (x > 0) - (x < 0);";
    SQRT(x) Checked => x.sqrt(), opencl "
#if DOUBLE
    return sqrt(x);
#else
    // A device may flush subnormals to 0, in x or in the residual. So a tiny x is scaled up, a subnormal by its bits.
    const bool is_tiny = BITS(x) < BITS(0x1p-64f);
    if (is_tiny) x = BITS(x) < BITS(FLT_MIN) ? BITS(x) * 0x1p-21f : x * 0x1p64f * 0x1p64f;
    const real root = sqrt(x);
    return root == 0 ? root : (root + fma(-root, root, x) / (2 * root)) * (is_tiny ? 0x1p-64f : 1);
#endif
";
    EXP(x) Checked => math::exp(x as _) as T, opencl "return exp(x);";
    LN(x) Checked => math::ln(x as _) as T, opencl "return log(x);";
    LOG10(x) Checked => x.log10(), opencl "
    const real power = log10(x), whole = rint(power);
    if (!(fabs(power - whole) < 1e-4f)) return power;
    return x == (whole < 0 ? quotient(1, power_of_ten(-whole)) : power_of_ten(whole)) ? whole : power;",
        POWER_OF_TEN, QUOTIENT;
    POWER(x, y) Checked => x.power(y), opencl "
    if (x < 0 && fabs(y) < 0.5f) {
        const real root = rint(quotient(1, y));
        if (fmod(fabs(root), 2) == 1 && is_near(y, quotient(1, root))) return -pow(-x, y);
    }
    if (x != rint(x) || y != rint(y) || fabs(y) > 64) return pow(x, y);
    real power = 1, square = x;
    for (int n = (int)fabs(y); n; n >>= 1, square *= square) power *= n & 1 ? square : 1;
    return fabs(power) > WHOLE ? pow(x, y) : y < 0 ? quotient(1, power) : power;", DECIMAL, QUOTIENT;
    MOD(x, y) Dividing => x.modulo(y), opencl "
    if (DOUBLE && (x != floor(x) || y != floor(y))) {
        const real rest = minus(x, decimal_floor(x / y) * y);
        return (rest < 0) == (y < 0) && fabs(rest) <= fabs(y) ? rest : 0;
    }
    const real rest = fmod(x, y);
    return rest != 0 && (rest < 0) != (y < 0) ? rest + y : rest;", DECIMAL;
    INT(x) Checked => x.int(), opencl "return decimal_floor(x);", DECIMAL;
    ROUND(x, digits) Checked [optional] => x.rounded(digits), opencl "
    const real scale = power_of_ten(decimal_floor(fabs(digits))), size = fabs(x);
    const real scaled = digits < 0 ? quotient(size, scale) : size * scale, below = floor(scaled);
    if (!(below < WHOLE)) return x;
    const real down = digits < 0 ? below * scale : quotient(below, scale);
    const real tie = digits < 0 ? (below + 0.5f) * scale : quotient(below + 0.5f, scale);
    const bool is_half = DOUBLE && below + 0.5f - scaled < slack(scaled);
    const real steps = below + ((is_half || size >= tie) && size != down);
    return steps == 0 ? 0 : copysign(digits < 0 ? steps * scale : quotient(steps, scale), x);",
        DECIMAL, POWER_OF_TEN, QUOTIENT;
    SIN(x) Checked => math::sin(x as _) as T, where math::is_far_angle(x as _) => x.sin(), opencl "return sin(x);";
    COS(x) Checked => math::cos(x as _) as T, where math::is_far_angle(x as _) => x.cos(), opencl "return cos(x);";
    TAN(x) Checked => math::tan(x as _) as T, where math::is_far_angle(x as _) => x.tan(), opencl "return tan(x);";
    ASIN(x) Checked => x.asin(), opencl "return asin(x);";
    ACOS(x) Checked => x.acos(), opencl "return acos(x);";
    ATAN(x) Checked => x.atan(), opencl "return atan(x);";
    // A spreadsheet has no negative zero.
    ATAN2(x, y) Checked => (y + 0.0).atan2(x + 0.0), opencl "return atan2(y + 0, x + 0);";
    SINH(x) Checked => math::sinh(x as _) as T, opencl "return sinh(x);";
    COSH(x) Checked => math::cosh(x as _) as T, opencl "return cosh(x);";
    TANH(x) Checked => math::tanh(x as _) as T, opencl "return tanh(x);";
    COTH(x) Checked => 1.0 / math::tanh(x as _) as T, opencl "return quotient(1, tanh(x));", QUOTIENT;
    NOT(x) Checked => T::from(x == 0.0), opencl "return x == 0;";
    IF(test, yes, no) Handled [optional] => if test.is_nan() { test } else if test != 0.0 { yes } else { no },
        opencl "return isnan(test) ? test : test != 0 ? yes : no;";
    IFERROR(x, instead) Handled => if x.is_nan() { instead } else { x }, opencl "return isnan(x) ? instead : x;";
}
