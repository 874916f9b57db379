//! The builder's operations. Constants are folded, and 64-bit integers are computed in 32 bits where they fit.

use super::Binary::{self, Add, And, Div, Eq, Le, Lt, Max, Min, Mul, Ne, Or, Rem, Shl, Shr, Sub, Xor};
use super::{Builder, Expression, Operand, Scalar, Span, Unary};

/// The 32-bit type that holds all these spans.
fn narrow_type(spans: &[Span]) -> Option<Scalar> {
    [Scalar::U32, Scalar::I32].into_iter().find(|&ty| spans.iter().all(|span| span.fits(ty)))
}

fn is_wide(ty: Scalar) -> bool {
    matches!(ty, Scalar::U64 | Scalar::I64)
}

fn evaluate(op: Binary, ty: Scalar, a: i128, b: i128) -> Option<i128> {
    Some(match op {
        Add => a + b,
        Sub => a - b,
        Mul => a.wrapping_mul(b),
        Binary::MulHigh => a.wrapping_mul(b) >> ty.bits(),
        Div => a.checked_div(b)?,
        Rem => a.checked_rem(b)?,
        And => a & b,
        Or => a | b,
        Xor => a ^ b,
        Shl => a << (b & 63),
        Shr => a >> (b & 63),
        Min => a.min(b),
        Max => a.max(b),
        Eq => (a == b).into(),
        Ne => (a != b).into(),
        Lt => (a < b).into(),
        Le => (a <= b).into(),
    })
}

impl Builder {
    pub fn span(&self, operand: Operand) -> Span {
        match operand {
            Operand::Register(_, register) => self.kernel.registers[register.0].span,
            Operand::Constant(ty, bits) => {
                let value = if ty == Scalar::U64 { (bits as i64).into() } else { ty.value_of(bits) };
                Span::new(value, value)
            }
        }
    }

    pub fn bounds(&self, operand: Operand) -> Span {
        self.kernel.bounds(operand)
    }

    pub fn cast(&mut self, ty: Scalar, a: Operand) -> Operand {
        let from = a.ty();
        if from == ty {
            return a;
        }
        if from.is_float() {
            return self.define(ty, Expression::Cast(ty, a), Span::of(ty));
        }
        match (a.as_integer(), ty) {
            (Some(value), Scalar::F32) => return Operand::float(ty, (value as f32).into()),
            (Some(value), _) => return Operand::number(ty, value),
            (None, _) => {}
        }
        if let Some(&Expression::Cast(_, inner)) = self.definition(a)
            && inner.ty().is_integer()
            && (self.bounds(inner).fits(from) || ty.is_integer() && ty.size() <= from.size())
        {
            return self.cast(ty, inner);
        }
        let span = if ty.is_float() {
            Span::of(ty)
        } else if ty.size() > from.size() {
            self.bounds(a).wrapped(ty)
        } else {
            self.span(a).wrapped(ty)
        };
        self.define(ty, Expression::Cast(ty, a), span)
    }

    /// The same bits as another type of their size.
    pub fn bits(&mut self, ty: Scalar, a: Operand) -> Operand {
        match a {
            Operand::Constant(_, bits) => Operand::Constant(ty, bits),
            _ => self.define(ty, Expression::Bits(ty, a), Span::of(ty)),
        }
    }

    pub fn math(&mut self, function: &'static str, operands: &[Operand]) -> Operand {
        let ty = operands[0].ty();
        self.define(ty, Expression::Math(function, operands.to_vec()), Span::of(ty))
    }

    pub fn unary(&mut self, op: Unary, a: Operand) -> Operand {
        let ty = a.ty();
        match (op, a) {
            (Unary::Not, Operand::Constant(_, bits)) => Operand::Constant(ty, !bits & ty.mask()),
            (Unary::Negate, Operand::Constant(_, bits)) => Operand::Constant(ty, bits ^ 1 << (ty.bits() - 1)),
            (Unary::Not | Unary::Negate, _) => match self.definition(a) {
                Some(&Expression::Unary(inner, operand)) if inner == op => operand,
                _ => self.define(ty, Expression::Unary(op, a), Span::of(ty)),
            },
            _ => self.define(ty, Expression::Unary(op, a), Span::new(0, ty.bits().into())),
        }
    }

    pub fn not(&mut self, a: Operand) -> Operand {
        self.unary(Unary::Not, a)
    }

    pub fn select(&mut self, condition: Operand, a: Operand, b: Operand) -> Operand {
        let (ty, span) = (a.ty(), self.span(a).union(self.span(b)));
        match self.decided(condition) {
            Operand::TRUE => return a,
            Operand::FALSE => return b,
            _ if a == b => return a,
            _ if b == Operand::FALSE => return self.binary(And, condition, a),
            _ if a == Operand::TRUE => return self.binary(Or, condition, b),
            _ => {}
        }
        if let Some(narrow) = narrow_type(&[span]).filter(|_| is_wide(ty)) {
            let (a, b) = (self.cast(narrow, a), self.cast(narrow, b));
            let chosen = self.select(condition, a, b);
            return self.cast(ty, chosen);
        }
        self.define(ty, Expression::Select(condition, a, b), span.wrapped(ty))
    }

    pub fn binary(&mut self, op: Binary, a: Operand, b: Operand) -> Operand {
        let ty = a.ty();
        match op {
            Eq | Ne | Lt | Le => self.compare(op, a, b),
            _ if ty.is_float() => self.define(ty, Expression::Binary(op, a, b), Span::of(ty)),
            _ => self.arithmetic(op, a, b, None),
        }
    }

    /// A sum, difference or product that the caller knows to lie in `span`.
    pub fn within(&mut self, op: Binary, a: Operand, b: Operand, span: Span) -> Operand {
        self.arithmetic(op, a, b, Some(span))
    }

    /// The span of an operation's result before it wraps, taking each operand's true value.
    pub fn unwrapped(&self, op: Binary, a: Operand, b: Operand) -> Option<Span> {
        Span::combine(op, a.ty(), self.bounds(a), self.bounds(b))
    }

    fn arithmetic(&mut self, op: Binary, a: Operand, b: Operand, known: Option<Span>) -> Operand {
        let ty = a.ty();
        if let Some(simple) = self.simplified(op, a, b) {
            return simple;
        }
        let unwrapped = Span::combine(op, ty, self.span(a), self.span(b));
        let mut span = unwrapped.map_or(Span::of(ty), |span| span.wrapped(ty));
        if let Some(known) = known {
            let computed = span.in_type(ty);
            span = Span::new(known.low.max(computed.low), known.high.min(computed.high));
        }
        let keeps_low_bits = matches!(op, Add | Sub | Mul | And | Or | Xor);
        let narrow = match op {
            _ if !is_wide(ty) || op == Binary::MulHigh => None,
            _ if keeps_low_bits => narrow_type(&[span]),
            Shl | Shr => narrow_type(&[span, self.bounds(a)]).filter(|_| self.bounds(b).high < 32),
            // The least `i32` over −1 would overflow.
            Div | Rem if self.bounds(b).low < 0 => None,
            _ => narrow_type(&[span, self.bounds(a), self.bounds(b)]),
        };
        if let Some(narrow) = narrow {
            let b = if matches!(op, Shl | Shr) { b } else { self.cast(narrow, b) };
            let a = self.cast(narrow, a);
            let result = self.arithmetic(op, a, b, Some(span));
            return self.cast(ty, result);
        }
        let is_exact =
            matches!(op, Add | Sub | Mul) && ty.is_signed() && unwrapped.is_some_and(|it| it.fits(ty));
        self.define(
            ty,
            if is_exact { Expression::Exact(op, a, b) } else { Expression::Binary(op, a, b) },
            span,
        )
    }

    fn simplified(&mut self, op: Binary, a: Operand, b: Operand) -> Option<Operand> {
        let (a, b) = (self.decided(a), self.decided(b));
        let (ty, all_ones) = (a.ty(), a.like(-1));
        match (op, a.as_integer(), b.as_integer()) {
            (_, Some(a), Some(b)) => evaluate(op, ty, a, b).map(|value| Operand::number(ty, value)),
            (Add | Sub | Or | Xor | Shl | Shr, _, Some(0))
            | (Mul | Div, _, Some(1))
            | (Mul | And, Some(0), _) => Some(a),
            (Add | Or | Xor, Some(0), _) | (Mul, Some(1), _) | (Mul | And, _, Some(0)) => Some(b),
            (Rem, _, Some(1)) => Some(a.like(0)),
            (And | Or | Min | Max, ..) if a == b => Some(a),
            (And | Or, ..) if b == all_ones => Some(if op == And { a } else { b }),
            (And | Or, ..) if a == all_ones => Some(if op == And { b } else { a }),
            (And, _, Some(mask)) if (mask + 1).count_ones() == 1 && self.bounds(a).low >= 0 => {
                (self.bounds(a).high <= mask).then_some(a)
            }
            (Min | Max, ..) => {
                let is_ordered = |a, b| Span::decide(Le, self.bounds(a), self.bounds(b)) == Some(true);
                let (lesser, greater) = [(a, b), (b, a)].into_iter().find(|&(a, b)| is_ordered(a, b))?;
                Some(if op == Min { lesser } else { greater })
            }
            (Sub, ..) if a == b => Some(a.like(0)),
            (Sub, ..) => self.addend(a, b).map(|addend| self.cast(ty, addend)),
            _ => None,
        }
    }

    /// The integer before it was widened, if that kept its value.
    fn unwidened(&self, a: Operand) -> Operand {
        match self.definition(a) {
            Some(&Expression::Cast(ty, inner)) if inner.ty().is_integer() && self.bounds(inner).fits(ty) => {
                inner
            }
            _ => a,
        }
    }

    /// What was added to `start` to give `sum`, without wrapping.
    fn addend(&self, sum: Operand, start: Operand) -> Option<Operand> {
        let (&Expression::Binary(Add, a, b) | &Expression::Exact(Add, a, b)) =
            self.definition(self.unwidened(sum))?
        else {
            return None;
        };
        let is_exact = self.unwrapped(Add, a, b).is_some_and(|span| span.fits(a.ty()));
        (is_exact && self.unwidened(a) == self.unwidened(start)).then_some(b)
    }

    fn compare(&mut self, op: Binary, a: Operand, b: Operand) -> Operand {
        let (ty, truth) = (a.ty(), |value: bool| Operand::number(Scalar::Bool, value.into()));
        if !ty.is_float() {
            if a == b {
                return truth(matches!(op, Eq | Le));
            }
            if let Some(value) = Span::decide(op, self.bounds(a), self.bounds(b)) {
                return truth(value);
            }
            if let Some(addend) = self.addend(b, a) {
                return self.compare(op, addend.like(0), addend);
            }
        }
        if let Some(narrow) = narrow_type(&[self.span(a), self.span(b)]).filter(|_| is_wide(ty)) {
            // Dropping the copies of a sign bit keeps the order of unsigned numbers too.
            let narrow = if ty == Scalar::U64 { Scalar::U32 } else { narrow };
            let (a, b) = (self.cast(narrow, a), self.cast(narrow, b));
            return self.compare(op, a, b);
        }
        self.define(Scalar::Bool, Expression::Binary(op, a, b), Span::of(Scalar::Bool))
    }
}
