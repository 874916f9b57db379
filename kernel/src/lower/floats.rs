//! The methods of `f32`, `f64` and `f16`.

use std::f64::consts::PI;

use super::value::Value;
use super::{Flow, Lowering};
use crate::ir::Binary::{self, Add, Div, Eq, Le, Lt, Max, Min, Mul, Ne, Rem, Sub};
use crate::ir::{Expression, Operand, Scalar, Span};

/// Methods that C has under the same name.
const ALIKE: [&str; 25] = [
    "acos", "acosh", "asin", "asinh", "atan", "atan2", "atanh", "cbrt", "ceil", "copysign", "cos", "cosh",
    "exp", "exp2", "floor", "hypot", "log10", "log2", "round", "sin", "sinh", "sqrt", "tan", "tanh", "trunc",
];

/// Methods that C has under another name.
const RENAMED: [(&str, &str); 7] = [
    ("abs", "fabs"),
    ("exp_m1", "expm1"),
    ("ln", "log"),
    ("ln_1p", "log1p"),
    ("mul_add", "fma"),
    ("powf", "pow"),
    ("round_ties_even", "rint"),
];

impl Lowering<'_> {
    pub(super) fn float_arithmetic(&mut self, op: Binary, a: Operand, b: Operand) -> Operand {
        match (op, self.ir.definition(b)) {
            (Rem, _) => self.ir.math("fmod", &[a, b]),
            (Div, Some(Expression::Math("sqrt", square))) if self.signature.fast_math => {
                let inverse = self.ir.math("rsqrt", &square.clone());
                if a == a.like(1) { inverse } else { self.ir.binary(Mul, a, inverse) }
            }
            _ => self.ir.binary(op, a, b),
        }
    }

    pub(super) fn float_method(&mut self, name: &str, operands: &[Operand]) -> Flow {
        let mut in_c = ALIKE.into_iter().map(|name| (name, name)).chain(RENAMED);
        if let Some((_, function)) = in_c.find(|(method, _)| *method == name) {
            return Ok(self.ir.math(function, operands).into());
        }
        let (ty, zero, one) = (operands[0].ty(), operands[0].like(0), operands[0].like(1));
        Ok(Value::from(match (name, operands) {
            ("min", &[a, b]) => self.ir.binary(Min, a, b),
            ("max", &[a, b]) => self.ir.binary(Max, a, b),
            ("clamp", &[a, low, high]) => {
                let is_ordered = self.ir.binary(Le, low, high);
                self.check(is_ordered, "min > max, or either was NaN");
                let (is_low, is_high) = (self.ir.binary(Lt, a, low), self.ir.binary(Lt, high, a));
                let capped = self.ir.select(is_high, high, a);
                self.ir.select(is_low, low, capped)
            }
            ("recip", &[a]) => self.float_arithmetic(Div, one, a),
            ("fract", &[a]) => {
                let whole = self.ir.math("trunc", &[a]);
                self.ir.binary(Sub, a, whole)
            }
            ("signum", &[a]) => {
                let (is_number, sign) = (self.ir.binary(Eq, a, a), self.ir.math("copysign", &[one, a]));
                self.ir.select(is_number, sign, a)
            }
            ("rem_euclid", &[a, b]) => {
                let (remainder, step) = (self.ir.math("fmod", &[a, b]), self.ir.math("fabs", &[b]));
                let (is_negative, raised) =
                    (self.ir.binary(Lt, remainder, zero), self.ir.binary(Add, remainder, step));
                self.ir.select(is_negative, raised, remainder)
            }
            ("powi", &[a, exponent]) => {
                let magnitude = self.integer_method("unsigned_abs", &[exponent])?.leaves[0];
                let power = self.power(a, magnitude, |this, a, b| this.ir.binary(Mul, a, b))?;
                let (is_negative, inverse) =
                    (self.ir.binary(Lt, exponent, exponent.like(0)), self.ir.binary(Div, one, power));
                self.ir.select(is_negative, inverse, power)
            }
            ("log", &[a, base]) => {
                let (a, base) = (self.ir.math("log", &[a]), self.ir.math("log", &[base]));
                self.ir.binary(Div, a, base)
            }
            ("sin_cos", &[a]) => {
                return Ok(Value::tuple(["sin", "cos"].map(|part| self.ir.math(part, &[a]).into())));
            }
            ("to_degrees", &[a]) => self.ir.binary(Mul, a, Operand::float(ty, 180.0 / PI)),
            ("to_radians", &[a]) => {
                let factor =
                    if ty == Scalar::F32 { (std::f32::consts::PI / 180.0).into() } else { PI / 180.0 };
                self.ir.binary(Mul, a, Operand::float(ty, factor))
            }
            ("to_bits", &[a]) => self.ir.bits(ty.unsigned(), a),
            ("is_nan", &[a]) => self.ir.binary(Ne, a, a),
            ("is_finite" | "is_infinite", &[a]) => {
                let magnitude = self.ir.math("fabs", &[a]);
                self.ir.binary(
                    if name == "is_finite" { Lt } else { Eq },
                    magnitude,
                    Operand::float(ty, f64::INFINITY),
                )
            }
            ("is_sign_negative" | "is_sign_positive", &[a]) => {
                let bits = self.ir.bits(ty.signed(), a);
                let is_negative = self.ir.binary(Lt, bits, bits.like(0));
                if name == "is_sign_negative" { is_negative } else { self.ir.not(is_negative) }
            }
            _ => return Err(self.unexpected(name)),
        }))
    }

    pub(super) fn half_method(&mut self, name: &str, bits: Operand) -> Flow {
        let single = self.ir.define(Scalar::F32, Expression::FromHalf(bits), Span::of(Scalar::F32));
        match name {
            "to_bits" => Ok(bits.into()),
            "to_f32" => Ok(single.into()),
            "to_f64" => Ok(self.ir.cast(Scalar::F64, single).into()),
            _ => Err(self.unexpected(name)),
        }
    }

    pub(super) fn half_bits(&mut self, single: Operand) -> Operand {
        self.ir.define(Scalar::U16, Expression::ToHalf(single), Span::of(Scalar::U16))
    }
}
