//! Operators, comparisons and casts, with Rust's meaning.

use super::tree::{Fact, Node};
use super::types::{Form, Kind, Type};
use super::value::Value;
use super::{Flow, Lowering};
use crate::ir::Binary::{self, Add, And, Div, Eq, Le, Lt, Mul, Ne, Or, Rem, Shl, Shr, Sub, Xor};
use crate::ir::{Operand, Scalar};

/// The operation that a method of `std::ops` stands for.
pub(super) fn operation(name: &str) -> Option<Binary> {
    let known = [
        ("add", Add),
        ("sub", Sub),
        ("mul", Mul),
        ("div", Div),
        ("rem", Rem),
        ("bitand", And),
        ("bitor", Or),
        ("bitxor", Xor),
        ("shl", Shl),
        ("shr", Shr),
    ];
    known.into_iter().find(|(known, _)| *known == name).map(|(_, op)| op)
}

impl Lowering<'_> {
    pub(super) fn operator(&mut self, node: &Node) -> Flow {
        if let ("unary" | "binary" | "update", [_, callee, first, rest @ ..]) = node.parts()
            && let Some(&Fact::Function(function)) = self.fact(callee)
        {
            let first =
                if node.head == "update" { self.place(first)?.reference() } else { self.value(first)? };
            return self.values(rest).and_then(|rest| self.inline(function, [vec![first], rest].concat()));
        }
        match node.parts() {
            ("unary", [op, _, a]) => {
                let a = self.value(a).and_then(|a| self.plain(a))?;
                let leaves = a.leaves.iter().map(|&leaf| match op.head {
                    "not" => self.ir.not(leaf),
                    _ if leaf.ty().is_float() => self.negate(leaf),
                    _ => self.overflow_checked(Sub, leaf.like(0), leaf, "negate"),
                });
                Ok(Value { leaves: leaves.collect(), ty: a.ty })
            }
            ("binary", [op, _, a, b]) => {
                let (a, b) = (self.value(a)?, self.value(b)?);
                self.arithmetic(operation(op.head).ok_or_else(|| self.unexpected(op.head))?, a, b)
            }
            ("update", [op, _, target, b]) => {
                let (b, place) = (self.value(b)?, self.place(target)?);
                let a = self.load(&place)?;
                let result =
                    self.arithmetic(operation(op.head).ok_or_else(|| self.unexpected(op.head))?, a, b)?;
                self.store(&place, result).map(|()| Value::unit())
            }
            ("compare", [op, a, b]) => {
                let (a, b) = (self.value(a)?, self.value(b)?);
                self.compare(op.head, a, b).map(Value::from)
            }
            ("cast", [a, ty]) => {
                let a = self.condition(a)?;
                self.cast(a, &self.type_fact(ty)?)
            }
            (head, _) => Err(self.unexpected(head)),
        }
    }

    pub(super) fn arithmetic(&mut self, op: Binary, a: Value, b: Value) -> Flow {
        let (a, b) = (self.plain(a)?, self.plain(b)?);
        let (Some(a), Some(b)) = (a.as_scalar(), b.as_scalar()) else {
            return self.complex_arithmetic(op, &a, &b);
        };
        Ok(Value::from(match op {
            _ if a.ty().is_float() => self.float_arithmetic(op, a, b),
            Add => self.overflow_checked(op, a, b, "add"),
            Sub => self.overflow_checked(op, a, b, "subtract"),
            Mul => self.overflow_checked(op, a, b, "multiply"),
            Div | Rem => self.divide(op, a, b),
            Shl | Shr => {
                if self.frame.code.function.checks_overflow {
                    let amount = self.ir.cast(b.ty().unsigned(), b);
                    let is_short = self.ir.binary(Lt, amount, amount.like(a.ty().bits().into()));
                    let way = if op == Shl { "left" } else { "right" };
                    self.check(is_short, &format!("attempt to shift {way} with overflow"));
                }
                self.shift(op, a, b)
            }
            _ => self.ir.binary(op, a, b),
        }))
    }

    /// A shift by the amount modulo the width.
    pub(super) fn shift(&mut self, op: Binary, a: Operand, amount: Operand) -> Operand {
        let amount = self.ir.cast(Scalar::U32, amount);
        let amount = self.ir.binary(And, amount, amount.like(i128::from(a.ty().bits()) - 1));
        self.ir.binary(op, a, amount)
    }

    /// Wraps or fails, as the CPU's version of this function does.
    pub(super) fn overflow_checked(&mut self, op: Binary, a: Operand, b: Operand, verb: &str) -> Operand {
        if self.frame.code.function.checks_overflow {
            let fits = self.fits(op, a, b);
            self.check(fits, &format!("attempt to {verb} with overflow"));
        }
        self.ir.binary(op, a, b)
    }

    /// Whether a sum, difference or product does not overflow.
    pub(super) fn fits(&mut self, op: Binary, a: Operand, b: Operand) -> Operand {
        let (ty, zero) = (a.ty(), a.like(0));
        if self.ir.unwrapped(op, a, b).is_some_and(|span| span.fits(ty)) {
            return Operand::TRUE;
        }
        let result = self.ir.binary(op, a, b);
        match (op, ty.is_signed()) {
            (Add, false) => self.ir.binary(Le, a, result),
            (Sub, false) => self.ir.binary(Le, b, a),
            (Add | Sub, true) => {
                let is_negative = self.ir.binary(Lt, b, zero);
                let has_fallen =
                    if op == Add { self.ir.binary(Lt, result, a) } else { self.ir.binary(Lt, a, result) };
                self.ir.binary(Eq, is_negative, has_fallen)
            }
            (_, is_signed) => {
                let high = self.ir.binary(Binary::MulHigh, a, b);
                let sign = if is_signed { self.shift(Shr, result, a.like(-1)) } else { zero };
                self.ir.binary(Eq, high, sign)
            }
        }
    }

    /// Whether a divisor is not zero, whether the quotient fits, and a divisor that is safe in any case.
    pub(super) fn divisor(&mut self, a: Operand, b: Operand) -> [Operand; 3] {
        let (is_not_zero, mut fits) = (self.ir.binary(Ne, b, b.like(0)), Operand::TRUE);
        if a.ty().is_signed() {
            let (a_is_safe, b_is_safe) =
                (self.ir.binary(Ne, a, a.like(a.ty().least())), self.ir.binary(Ne, b, b.like(-1)));
            fits = self.ir.binary(Or, a_is_safe, b_is_safe);
        }
        let is_safe = self.ir.binary(And, is_not_zero, fits);
        [is_not_zero, fits, self.ir.select(is_safe, b, b.like(1))]
    }

    pub(super) fn divide(&mut self, op: Binary, a: Operand, b: Operand) -> Operand {
        let [is_not_zero, fits, b] = self.divisor(a, b);
        let (by_zero, overflow) = match op {
            Div => ("attempt to divide by zero", "attempt to divide with overflow"),
            _ => (
                "attempt to calculate the remainder with a divisor of zero",
                "attempt to calculate the remainder with overflow",
            ),
        };
        self.check(is_not_zero, by_zero);
        self.check(fits, overflow);
        self.ir.binary(op, a, b)
    }

    /// Compares numbers, or records and arrays field by field.
    pub(super) fn compare(&mut self, op: &str, a: Value, b: Value) -> Flow<Operand> {
        let (a, b) = (self.compared(a)?, self.compared(b)?);
        let (op, a, b) = match op {
            "eq" => (Eq, a, b),
            "ne" => (Ne, a, b),
            "lt" => (Lt, a, b),
            "le" => (Le, a, b),
            "gt" => (Lt, b, a),
            _ => (Le, b, a),
        };
        if a.len() != b.len() {
            return Err(self.unexpected("a comparison"));
        }
        // From the last field to the first, each one that differs overrules those after it.
        let mut outcome = None;
        for (a, b) in a.into_iter().zip(b).rev() {
            let here = self.ir.binary(op, a, b);
            let is_equal = self.ir.binary(Eq, a, b);
            outcome = Some(outcome.map_or(here, |later| self.ir.select(is_equal, later, here)));
        }
        Ok(outcome.unwrap_or(if matches!(op, Eq | Le) { Operand::TRUE } else { Operand::FALSE }))
    }

    /// The numbers by which a value is compared.
    fn compared(&mut self, value: Value) -> Flow<Vec<Operand>> {
        if value.ty.is_pointer() {
            return self.copy(&value).and_then(|value| self.compared(value));
        }
        match value.ty.kind() {
            None if value.ty.as_scalar().is_some() => Ok(value.leaves),
            Some(Kind::Half) => Ok(self.half_method("to_f32", value.leaves[0])?.leaves),
            Some(Kind::Option) => {
                let (is_some, payload) = (value.leaves[0], self.compared(value.parts().swap_remove(1))?);
                let payload = payload.into_iter().map(|leaf| self.ir.select(is_some, leaf, leaf.like(0)));
                Ok([is_some].into_iter().chain(payload).collect())
            }
            None | Some(Kind::Tuple | Kind::Complex) if !matches!(value.ty.form(), Form::Slice(_)) => {
                Ok(value
                    .parts()
                    .into_iter()
                    .map(|part| self.compared(part))
                    .collect::<Flow<Vec<_>>>()?
                    .concat())
            }
            _ => Err(self.unexpected("a comparison")),
        }
    }

    /// `Ord::min` or `Ord::max`. Of equal values, the first is the least and the second the greatest.
    pub(super) fn extreme(&mut self, is_max: bool, a: Value, b: Value) -> Flow {
        if let (Some(a), Some(b)) = (a.as_scalar().filter(|a| a.ty().is_integer()), b.as_scalar()) {
            return Ok(self.ir.binary(if is_max { Binary::Max } else { Binary::Min }, a, b).into());
        }
        let is_ordered = self.compare("le", a.clone(), b.clone())?;
        if is_max { self.choose(is_ordered, b, a) } else { self.choose(is_ordered, a, b) }
    }

    /// `as`. A float saturates, and NaN gives 0.
    pub(super) fn cast(&mut self, a: Operand, ty: &Type) -> Flow {
        let to = ty.as_scalar().ok_or_else(|| self.unexpected("as"))?;
        if !a.ty().is_float() || to.is_float() {
            return Ok(self.ir.cast(to, a).into());
        }
        // Both are 0 or powers of two, so any float holds them.
        let (least, beyond) = (a.like(to.least()), a.like(to.greatest() + 1));
        let (is_above, is_below) = (self.ir.binary(Lt, least, a), self.ir.binary(Lt, a, beyond));
        let mut low = Operand::number(to, to.least());
        if to.is_signed() {
            let is_number = self.ir.binary(Eq, a, a);
            low = self.ir.select(is_number, low, low.like(0));
        }
        let inside = self.ir.cast(to, a);
        let capped = self.ir.select(is_below, inside, low.like(to.greatest()));
        Ok(self.ir.select(is_above, capped, low).into())
    }
}
