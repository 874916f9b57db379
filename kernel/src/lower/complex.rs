//! Complex numbers, rounded step by step as `num_complex` rounds them.

use super::types::{Kind, Type};
use super::value::Value;
use super::{Flow, Lowering};
use crate::ir::Binary::{self, Add, Div, Eq, Mul, Or, Rem, Sub};
use crate::ir::Operand;

fn complex(re: Operand, im: Operand) -> Value {
    Value { ty: Type::from(re.ty()).complex(), leaves: vec![re, im] }
}

impl Lowering<'_> {
    /// `a × b op c × d`.
    fn products(&mut self, [a, b]: [Operand; 2], op: Binary, [c, d]: [Operand; 2]) -> Operand {
        let (first, second) = (self.ir.binary(Mul, a, b), self.ir.binary(Mul, c, d));
        self.ir.binary(op, first, second)
    }

    fn each_part(&mut self, [re, im]: [Operand; 2], op: Binary, by: Operand) -> Value {
        complex(self.ir.binary(op, re, by), self.ir.binary(op, im, by))
    }

    pub(super) fn complex_arithmetic(&mut self, op: Binary, left: &Value, right: &Value) -> Flow {
        if [left, right].iter().any(|it| it.as_scalar().is_none() && it.ty.kind() != Some(&Kind::Complex)) {
            return Err(self.unexpected("an operator"));
        }
        Ok(match (op, &left.leaves[..], &right.leaves[..]) {
            (Add | Sub, &[a, b], &[c, d]) => complex(self.ir.binary(op, a, c), self.ir.binary(op, b, d)),
            (Mul, &[a, b], &[c, d]) => {
                complex(self.products([a, c], Sub, [b, d]), self.products([a, d], Add, [b, c]))
            }
            (Div, &[a, b], &[c, d]) => {
                let parts = [self.products([a, c], Add, [b, d]), self.products([b, c], Sub, [a, d])];
                let norm = self.products([c, c], Add, [d, d]);
                self.each_part(parts, Div, norm)
            }
            (Add | Sub, &[a, b], &[c]) => complex(self.ir.binary(op, a, c), b),
            (Mul | Div, &[a, b], &[c]) | (Mul, &[c], &[a, b]) => self.each_part([a, b], op, c),
            (Add, &[a], &[c, d]) => complex(self.ir.binary(Add, a, c), d),
            (Sub, &[a], &[c, d]) => complex(self.ir.binary(Sub, a, c), self.ir.binary(Sub, a.like(0), d)),
            (Div, &[a], &[c, d]) => {
                let (scaled, norm) =
                    (self.each_part([c, d], Mul, a).leaves, self.products([c, c], Add, [d, d]));
                let quotient = self.each_part([scaled[0], scaled[1]], Div, norm).leaves;
                complex(quotient[0], self.ir.binary(Sub, a.like(0), quotient[1]))
            }
            (Rem, &[a, b], &[c]) => complex(self.ir.math("fmod", &[a, c]), self.ir.math("fmod", &[b, c])),
            (Rem, &[a], _) => self.complex_arithmetic(Rem, &complex(a, a.like(0)), right)?,
            (Rem, ..) => {
                let quotient = self.complex_arithmetic(Div, left, right)?;
                let one = Operand::float(left.leaves[0].ty(), 1.0);
                let fraction = self.complex_arithmetic(Rem, &quotient, &one.into())?;
                let whole = self.complex_arithmetic(Sub, &quotient, &fraction)?;
                let multiple = self.complex_arithmetic(Mul, right, &whole)?;
                self.complex_arithmetic(Sub, left, &multiple)?
            }
            _ => return Err(self.unexpected("an operator")),
        })
    }

    pub(super) fn new_complex(&mut self, name: &str, arguments: &[Value]) -> Flow {
        let operands = arguments.iter().map(|argument| self.scalar(argument)).collect::<Flow<Vec<_>>>()?;
        match (name, &operands[..]) {
            ("new", &[re, im]) => Ok(complex(re, im)),
            ("cis", &[angle]) => Ok(complex(self.ir.math("cos", &[angle]), self.ir.math("sin", &[angle]))),
            ("from_polar", &[radius, angle]) => {
                let unit = ["cos", "sin"].map(|part| self.ir.math(part, &[angle]));
                Ok(self.each_part(unit, Mul, radius))
            }
            _ => Err(self.unexpected(name)),
        }
    }

    pub(super) fn complex_method(&mut self, name: &str, z: &Value, arguments: &[Value]) -> Flow {
        let (re, im) = (z.leaves[0], z.leaves[1]);
        Ok(match (name, arguments) {
            ("conj", []) => complex(re, self.negate(im)),
            ("norm_sqr", []) => self.products([re, re], Add, [im, im]).into(),
            ("norm", []) => self.ir.math("hypot", &[re, im]).into(),
            ("arg", []) => self.ir.math("atan2", &[im, re]).into(),
            ("scale", [by]) => self.complex_arithmetic(Mul, z, by)?,
            ("unscale", [by]) => self.complex_arithmetic(Div, z, by)?,
            ("inv", []) => {
                let (parts, norm) = ([re, self.negate(im)], self.products([re, re], Add, [im, im]));
                self.each_part(parts, Div, norm)
            }
            ("exp", []) => self.complex_exp(re, im)?,
            _ => return Err(self.unexpected(name)),
        })
    }

    fn complex_exp(&mut self, re: Operand, im: Operand) -> Flow {
        let (radius, zero) = (self.ir.math("exp", &[re]), re.like(0));
        let usual = self.new_complex("from_polar", &[radius.into(), im.into()])?;
        // Where an infinity or a NaN would meet a zero, the radius stands alone.
        let is_finite = self.float_method("is_finite", &[im])?.leaves[0];
        let is_infinite = self.float_method("is_infinite", &[re])?.leaves[0];
        let has_no_angle = self.ir.select(is_finite, Operand::FALSE, is_infinite);
        let (is_real, vanishes) = (self.ir.binary(Eq, im, zero), self.ir.binary(Eq, radius, zero));
        let undefined = self.ir.select(vanishes, zero, Operand::float(re.ty(), f64::NAN));
        let special = complex(radius, self.ir.select(is_real, im, undefined));
        let is_special = self.ir.binary(Or, is_real, has_no_angle);
        self.choose(is_special, special, usual)
    }
}
