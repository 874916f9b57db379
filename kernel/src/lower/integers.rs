//! The methods of integers.

use super::operators::operation;
use super::value::Value;
use super::{Flow, Lowering};
use crate::ir::Binary::{self, Add, And, Div, Eq, Le, Lt, Max, Min, Mul, Ne, Or, Rem, Shl, Shr, Sub, Xor};
use crate::ir::{Operand, Scalar, Span, Unary};

impl Lowering<'_> {
    pub(super) fn integer_method(&mut self, name: &str, operands: &[Operand]) -> Flow {
        let (ty, zero, one) = (operands[0].ty(), operands[0].like(0), operands[0].like(1));
        if let (Some((family, op)), &[a, b]) = (name.split_once('_'), operands)
            && let ("wrapping" | "saturating" | "checked" | "overflowing", Some(op)) = (family, operation(op))
        {
            return Ok(self.family(family, op, a, b));
        }
        Ok(Value::from(match (name, operands) {
            ("min", &[a, b]) => self.ir.binary(Min, a, b),
            ("max", &[a, b]) => self.ir.binary(Max, a, b),
            ("clamp", &[a, low, high]) => {
                let is_ordered = self.ir.binary(Le, low, high);
                self.check(is_ordered, "assertion failed: min <= max");
                let raised = self.ir.binary(Max, a, low);
                self.ir.binary(Min, raised, high)
            }
            ("abs" | "wrapping_abs" | "unsigned_abs", &[a]) => {
                let negated = match name {
                    "abs" => self.overflow_checked(Sub, zero, a, "negate"),
                    _ => self.ir.binary(Sub, zero, a),
                };
                let magnitude = self.ir.binary(Max, a, negated);
                self.ir.cast(if name == "unsigned_abs" { ty.unsigned() } else { ty }, magnitude)
            }
            ("abs_diff", &[a, b]) => {
                let (high, low) = (self.ir.binary(Max, a, b), self.ir.binary(Min, a, b));
                let difference = self.ir.binary(Sub, high, low);
                self.ir.cast(ty.unsigned(), difference)
            }
            ("signum", &[a]) => self.integer_method("clamp", &[a, a.like(-1), one])?.leaves[0],
            ("is_positive", &[a]) => self.ir.binary(Lt, zero, a),
            ("is_negative", &[a]) => self.ir.binary(Lt, a, zero),
            ("wrapping_neg", &[a]) => self.ir.binary(Sub, zero, a),
            ("wrapping_add_signed", &[a, b]) => {
                let b = self.ir.cast(ty, b);
                self.ir.binary(Add, a, b)
            }
            ("cast_signed", &[a]) => self.ir.cast(ty.signed(), a),
            ("cast_unsigned", &[a]) => self.ir.cast(ty.unsigned(), a),
            ("pow", &[a, exponent]) => {
                self.power(a, exponent, |this, a, b| this.overflow_checked(Mul, a, b, "multiply"))?
            }
            ("wrapping_pow", &[a, exponent]) => {
                self.power(a, exponent, |this, a, b| this.ir.binary(Mul, a, b))?
            }
            (_, &[a, b]) if name.contains("div") || name.contains("rem") || name.contains("multiple") => {
                self.division_method(name, a, b)?
            }
            _ => self.bit_method(name, operands)?,
        }))
    }

    fn family(&mut self, family: &str, op: Binary, a: Operand, b: Operand) -> Value {
        let (ty, zero) = (a.ty(), a.like(0));
        let (result, fits) = match op {
            Shl | Shr => (self.shift(op, a, b), self.ir.binary(Lt, b, b.like(ty.bits().into()))),
            Div | Rem => {
                let [is_not_zero, fits, b] = self.divisor(a, b);
                (self.ir.binary(op, a, b), self.ir.binary(And, is_not_zero, fits))
            }
            _ => (self.ir.binary(op, a, b), self.fits(op, a, b)),
        };
        match family {
            "checked" => Value::from(result).when(fits),
            "overflowing" => Value::tuple([result.into(), self.ir.not(fits).into()]),
            "saturating" if op == Sub && !ty.is_signed() => {
                let (high, span) = (self.ir.binary(Max, a, b), self.ir.bounds(a));
                self.ir.within(Sub, high, b, Span::new(0, span.high)).into()
            }
            "saturating" => {
                let sign = if op == Mul { self.ir.binary(Xor, a, b) } else { a };
                let is_low = self.ir.binary(Lt, sign, zero);
                let limit = self.ir.select(is_low, a.like(ty.least()), a.like(ty.greatest()));
                self.ir.select(fits, result, limit).into()
            }
            _ => result.into(),
        }
    }

    fn division_method(&mut self, name: &str, a: Operand, b: Operand) -> Flow<Operand> {
        let (zero, one) = (a.like(0), a.like(1));
        if name == "is_multiple_of" {
            let [is_not_zero, _, safe] = self.divisor(a, b);
            let remainder = self.ir.binary(Rem, a, safe);
            let left = self.ir.select(is_not_zero, remainder, a);
            return Ok(self.ir.binary(Eq, left, zero));
        }
        let quotient = name.starts_with("div").then(|| self.divide(Div, a, b));
        let remainder = self.divide(Rem, a, b);
        let (is_negative, is_inexact) =
            (self.ir.binary(Lt, remainder, zero), self.ir.binary(Ne, remainder, zero));
        let (base, is_adjusted, adjustment) = match (name, quotient) {
            ("div_ceil", Some(quotient)) => (quotient, is_inexact, one),
            ("div_euclid", Some(quotient)) => {
                let is_positive = self.ir.binary(Lt, zero, b);
                (quotient, is_negative, self.ir.select(is_positive, a.like(-1), one))
            }
            ("rem_euclid", _) => {
                (remainder, is_negative, self.integer_method("wrapping_abs", &[b])?.leaves[0])
            }
            ("next_multiple_of", _) => {
                let missing = self.ir.binary(Sub, b, remainder);
                let missing = self.ir.select(is_inexact, missing, zero);
                return Ok(self.overflow_checked(Add, a, missing, "add"));
            }
            _ => return Err(self.unexpected(name)),
        };
        let adjustment = self.ir.select(is_adjusted, adjustment, zero);
        Ok(self.ir.binary(Add, base, adjustment))
    }

    fn bit_method(&mut self, name: &str, operands: &[Operand]) -> Flow<Operand> {
        let ty = operands[0].ty();
        let a = self.ir.cast(ty.unsigned(), operands[0]);
        let (one, width) = (a.like(1), a.like(ty.bits().into()));
        let (result, ty) = match (name, operands) {
            ("count_ones", _) => (self.ir.unary(Unary::CountOnes, a), Scalar::U32),
            ("count_zeros", _) => {
                let inverse = self.ir.not(a);
                (self.ir.unary(Unary::CountOnes, inverse), Scalar::U32)
            }
            ("leading_zeros", _) => (self.ir.unary(Unary::LeadingZeros, a), Scalar::U32),
            ("trailing_zeros", _) => {
                let (inverse, less) = (self.ir.not(a), self.ir.binary(Sub, a, one));
                let trailing = self.ir.binary(And, inverse, less);
                (self.ir.unary(Unary::CountOnes, trailing), Scalar::U32)
            }
            ("ilog2", &[signed]) => {
                let is_positive = self.ir.binary(Lt, signed.like(0), signed);
                self.check(is_positive, "argument of integer logarithm must be positive");
                let (zeros, last) = (self.ir.unary(Unary::LeadingZeros, a), self.ir.binary(Sub, width, one));
                (self.ir.binary(Sub, last, zeros), Scalar::U32)
            }
            ("is_power_of_two", _) => {
                let ones = self.ir.unary(Unary::CountOnes, a);
                (self.ir.binary(Eq, ones, one), Scalar::Bool)
            }
            ("next_power_of_two", _) => {
                let (less, is_small) = (self.ir.binary(Sub, a, one), self.ir.binary(Le, a, one));
                let zeros = self.ir.unary(Unary::LeadingZeros, less);
                let mask = self.shift(Shr, a.like(-1), zeros);
                let mask = self.ir.select(is_small, a.like(0), mask);
                (self.overflow_checked(Add, mask, one, "add"), ty)
            }
            ("rotate_left" | "rotate_right", &[_, by]) => {
                let back = self.ir.binary(Sub, by.like(0), by);
                let (left, right) = if name == "rotate_left" { (by, back) } else { (back, by) };
                let (high, low) = (self.shift(Shl, a, left), self.shift(Shr, a, right));
                (self.ir.binary(Or, high, low), ty)
            }
            ("reverse_bits", _) => (self.reversed(a, 1), ty),
            ("swap_bytes", _) => (self.reversed(a, 8), ty),
            _ => return Err(self.unexpected(name)),
        };
        Ok(self.ir.cast(ty, result))
    }

    /// Reverses the order of the groups of `size` bits, by exchanging ever larger neighbours.
    fn reversed(&mut self, mut a: Operand, mut size: u32) -> Operand {
        while size < a.ty().bits() {
            let (mask, by) =
                (a.like(i128::from(u64::MAX) / ((1 << size) + 1)), Operand::number(Scalar::U32, size.into()));
            let (low, high) = (self.ir.binary(And, a, mask), self.ir.binary(Shr, a, by));
            let (raised, lowered) = (self.ir.binary(Shl, low, by), self.ir.binary(And, high, mask));
            (a, size) = (self.ir.binary(Or, raised, lowered), 2 * size);
        }
        a
    }

    /// Raises to a `u32` by squaring, with no product that the result does not need.
    pub(super) fn power(
        &mut self,
        base: Operand,
        exponent: Operand,
        multiply: impl Fn(&mut Self, Operand, Operand) -> Operand,
    ) -> Flow<Operand> {
        if let Some(exponent) = exponent.as_integer() {
            let (mut result, mut square) = (None, base);
            for bit in 0..i128::BITS - exponent.leading_zeros() {
                square = if bit > 0 { multiply(self, square, square) } else { square };
                if exponent >> bit & 1 == 1 {
                    result = Some(result.map_or(square, |result| multiply(self, result, square)));
                }
            }
            return Ok(result.unwrap_or(base.like(1)));
        }
        let (result, square) = (self.ir.variable("power", base.ty()), self.ir.variable("square", base.ty()));
        self.ir.store(result, base.like(1));
        self.ir.store(square, base);
        let zeros = self.ir.unary(Unary::LeadingZeros, exponent);
        let bits = self.ir.binary(Sub, exponent.like(32), zeros);
        let bits = self.ir.cast(Scalar::U64, bits);
        self.counted([Operand::size(0), bits, Operand::size(1)], false, &mut |this, bit| {
            let (is_later, rest) = (this.ir.binary(Ne, bit, bit.like(0)), this.shift(Shr, exponent, bit));
            let last = this.ir.binary(And, rest, rest.like(1));
            for (is_due, product) in [(is_later, square), (this.ir.binary(Ne, last, last.like(0)), result)] {
                this.when(is_due, |this| {
                    let (a, b) = (this.ir.load(product), this.ir.load(square));
                    let value = multiply(this, a, b);
                    this.ir.store(product, value);
                    Ok(())
                })?;
            }
            Ok(())
        })?;
        Ok(self.ir.load(result))
    }
}
