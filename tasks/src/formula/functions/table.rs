//! The table of operators and functions. To add one, write it in a file beside this and add its line here.

use super::{Errors, Function, double, on_blocks, single};
use crate::api::opencl::rust_function;
use crate::formula::cpu::{math, vectorised};

/// An entry is `NAME = file::function(operands) Errors [defaults of the last operands] how`.
///
/// `how` is for the CPU. A function that calls a library is computed `one_by_one`, and any other is `vectorised`.
/// That may be followed by an expression that gives the same result sooner there, and by `where condition`
/// for the rare cases that are left to the function.
macro_rules! functions {
    ($($name:ident = $file:ident::$function:ident $operands:tt $errors:ident $([$($default:literal),*])? $how:ident $(($($quicker:tt)*))?;)*) => {$(
        pub static $name: Function = Function {
            name: stringify!($name),
            name_in_kernel: concat!("calc_", stringify!($name)),
            arity: functions!(@arity $operands),
            errors: Errors::$errors,
            defaults: &[$($($default),*)?],
            cpu: (
                functions!(@cpu single, $file::$function, $operands, $errors, $how $(, $($quicker)*)?),
                functions!(@cpu double, $file::$function, $operands, $errors, $how $(, $($quicker)*)?),
            ),
            device: [functions!(@device single, $file::$function, $operands), functions!(@device double, $file::$function, $operands)],
        };
    )*};
    (@arity ($($operand:ident),+)) => { [$(stringify!($operand)),+].len() };
    (@type $precision:ident $operand:ident) => { $precision::T };
    (@device $precision:ident, $file:ident::$function:ident, ($($operand:ident),+)) => {
        rust_function!($precision::$file::$function: fn($(functions!(@type $precision $operand)),+) -> $precision::T)
    };
    (@cpu $precision:ident, $file:ident::$function:ident, ($($operand:ident),+), $errors:ident, one_by_one) => {
        |blocks, results| on_blocks(Errors::$errors, blocks, results, |[$($operand),+]| $precision::$file::$function($($operand),+))
    };
    (@cpu $precision:ident, $file:ident::$function:ident, ($($operand:ident),+), $errors:ident, vectorised) => {
        functions!(@cpu $precision, $file::$function, ($($operand),+), $errors, vectorised, $precision::$file::$function($($operand),+))
    };
    (@cpu $precision:ident, $file:ident::$function:ident, ($first:ident $(, $operand:ident)*), $errors:ident, vectorised, $quicker:expr $(, where $rare:expr)?) => {
        |blocks, results| {
            type T = $precision::T;
            vectorised!({
                on_blocks(Errors::$errors, blocks, results, #[inline(always)] |[$first $(, $operand)*]: [T; _]| $quicker);
                $(for (result, &$first) in results.iter_mut().zip(blocks[0]) {
                    if $rare {
                        *result = crate::formula::cell::Encoding::checked($precision::$file::$function($first), [$first]);
                    }
                })?
            })
        }
    };
}

/// Functions that a formula calls by their names.
macro_rules! named_functions {
    ($($name:ident = $file:ident::$function:ident $operands:tt $errors:ident $([$($default:literal),*])? $how:ident $(($($quicker:tt)*))?;)*) => {
        pub static PLAIN: &[&Function] = &[$(&$name),*];
        functions! {$($name = $file::$function $operands $errors $([$($default),*])? $how $(($($quicker)*))?;)*}
    };
}

functions! {
    ADD = decimal::add(x, y) Checked vectorised;
    SUBTRACT = decimal::subtract(x, y) Checked vectorised;
    MULTIPLY = arithmetic::multiply(x, y) Checked vectorised;
    DIVIDE = decimal::divide(x, y) Dividing vectorised(x / y);
    NEGATE = arithmetic::negate(x) Checked vectorised;
    EQUAL = arithmetic::equal(x, y) Checked vectorised;
    UNEQUAL = arithmetic::unequal(x, y) Checked vectorised;
    LESS = arithmetic::less(x, y) Checked vectorised;
    GREATER = arithmetic::greater(x, y) Checked vectorised;
    AT_MOST = arithmetic::at_most(x, y) Checked vectorised;
    AT_LEAST = arithmetic::at_least(x, y) Checked vectorised;

    AFTER = cells::after(first, x) Checked one_by_one;
    ALONE = cells::alone(cell) Handled vectorised;
    IS_BLANK = cells::is_blank(cell) Handled one_by_one;
    IS_NUMBER = cells::is_number(cell) Handled one_by_one;
    IS_SKIPPED = cells::is_skipped(cell) Handled vectorised;
    KEY = cells::key(cell) Handled vectorised;
    KEY_EQUAL = cells::key_equal(x, y) Handled one_by_one;
    KEY_UNEQUAL = cells::key_unequal(x, y) Handled one_by_one;
    KEY_LESS = cells::key_less(x, y) Handled one_by_one;
    KEY_AT_MOST = cells::key_at_most(x, y) Handled one_by_one;
    PRODUCT_ERROR = statistics::product_error(x, y) Checked vectorised;
    COMOMENT = statistics::comoment(n, x, dx, y, dy, xy, dxy) Checked vectorised;
}

named_functions! {
    ABS = arithmetic::abs(x) Checked vectorised;
    SIGN = arithmetic::sign(x) Checked vectorised;
    SQRT = arithmetic::sqrt(x) Checked vectorised(x.sqrt());
    EXP = arithmetic::exp(x) Checked vectorised(math::exp(x as _) as T);
    LN = arithmetic::ln(x) Checked vectorised(math::ln(x as _) as T);
    LOG = arithmetic::log(x, base) Checked [10.0] one_by_one;
    LOG10 = arithmetic::log10(x) Checked one_by_one;
    POWER = arithmetic::power(x, y) Checked one_by_one;
    MOD = decimal::modulo(x, y) Dividing vectorised;
    QUOTIENT = decimal::quotient(x, y) Dividing vectorised;
    INT = decimal::int(x) Checked vectorised;
    ROUND = decimal::round(x, digits) Checked [0.0] vectorised;
    ROUNDUP = decimal::round_up(x, digits) Checked [0.0] vectorised;
    ROUNDDOWN = decimal::round_down(x, digits) Checked [0.0] vectorised;
    CEILING = decimal::ceiling(x, step) Checked [1.0] vectorised;
    FLOOR = decimal::floor(x, step) Checked [1.0] vectorised;
    MROUND = decimal::nearest_multiple(x, step) Checked vectorised;
    ISEVEN = decimal::is_even(x) Checked vectorised;
    ISODD = decimal::is_odd(x) Checked vectorised;
    RADIANS = arithmetic::to_radians(x) Checked vectorised;
    DEGREES = arithmetic::to_degrees(x) Checked vectorised;
    SIN = arithmetic::sin(x) Checked vectorised(math::sin(x as _) as T, where math::is_far_angle(x as _));
    COS = arithmetic::cos(x) Checked vectorised(math::cos(x as _) as T, where math::is_far_angle(x as _));
    TAN = arithmetic::tan(x) Checked vectorised(math::tan(x as _) as T, where math::is_far_angle(x as _));
    ASIN = arithmetic::asin(x) Checked one_by_one;
    ACOS = arithmetic::acos(x) Checked one_by_one;
    ATAN = arithmetic::atan(x) Checked one_by_one;
    ATAN2 = arithmetic::atan2(x, y) Checked one_by_one;
    SINH = arithmetic::sinh(x) Checked vectorised(math::sinh(x as _) as T);
    COSH = arithmetic::cosh(x) Checked vectorised(math::cosh(x as _) as T);
    TANH = arithmetic::tanh(x) Checked vectorised(math::tanh(x as _) as T);
    COTH = arithmetic::coth(x) Checked vectorised(1.0 / math::tanh(x as _) as T);
    NORMSDIST = statistics::standard_normal(z) Checked one_by_one;
    NORMDIST = statistics::normal(x, mean, deviation, is_cumulative) Checked [1.0] one_by_one;
    NORMINV = statistics::inverse_normal(chance, mean, deviation) Checked one_by_one;
    PMT = finance::payment(rate, periods, present, future, early) Checked [0.0, 0.0] one_by_one;
    PV = finance::present_value(rate, periods, payment, future, early) Checked [0.0, 0.0] one_by_one;
    FV = finance::future_value(rate, periods, payment, present, early) Checked [0.0, 0.0] one_by_one;
    NOT = arithmetic::not(x) Checked vectorised;
    IF = cells::choose(test, yes, no) Handled [0.0] vectorised;
    IFERROR = cells::unless_error(x, instead) Handled vectorised;
}
