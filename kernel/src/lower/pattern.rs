//! Patterns. Testing one has no effect, so its variables are bound whether or not it matches.

use super::expression::spelling;
use super::place::Place;
use super::tree::Node;
use super::types::{Form, Kind};
use super::value::Value;
use super::{Flow, Lowering, Stop};
use crate::ir::Binary::{Add, And, Eq, Le, Lt, Or, Sub};
use crate::ir::Operand;

impl Lowering<'_> {
    /// Binds a pattern that always matches.
    pub(super) fn bind(&mut self, pattern: &Node, value: Value) -> Flow<()> {
        match pattern.parts() {
            ("bind", [name, mode, inner]) if mode.head != "ref" && inner.given().is_none() => {
                self.declare(name, value)
            }
            ("tuple", fields)
                if value.ty.kind() == Some(&Kind::Tuple) && fields.iter().all(|it| it.head != "rest") =>
            {
                fields.iter().zip(value.parts()).try_for_each(|(field, part)| self.bind(field, part))
            }
            _ => {
                let place = self.at(pattern, |this| this.spill("t", value))?;
                self.matches(pattern, &place, false).map(drop)
            }
        }
    }

    fn declare(&mut self, name: &Node, value: Value) -> Flow<()> {
        let place = self.at(name, |this| this.spill(spelling(name), value.clone()))?;
        if let Some(operand) = value.as_scalar().filter(|_| !self.learnt.changing.contains(&name.site())) {
            self.ir.named(operand, spelling(name));
        }
        self.frame.variables.insert(name.head, Some(place));
        Ok(())
    }

    /// `let` as a condition.
    pub(super) fn test(&mut self, node: &Node) -> Flow<Operand> {
        let [pattern, scrutinee] = &node.children[..] else { return Err(self.unexpected("let")) };
        self.place(scrutinee).and_then(|place| self.matches(pattern, &place, false))
    }

    pub(super) fn arms(&mut self, place: &Place, arms: &[Node]) -> Flow {
        let (arm, rest) = arms.split_first().ok_or(Stop::Diverged)?;
        let [pattern, guard, body] = &arm.children[..] else { return Err(self.unexpected("match")) };
        let mut is_taken = self.matches(pattern, place, false)?;
        // Rustc has seen that the arms cover everything.
        if rest.is_empty() {
            return self.value(body);
        }
        if let Some(guard) = guard.given() {
            let both = self.branch(is_taken, |this| this.value(guard), |_| Ok(Operand::FALSE.into()))?;
            is_taken = self.scalar(&both)?;
        }
        self.branch(is_taken, |this| this.value(body), |this| this.arms(place, rest))
    }

    /// Whether a place matches. Once the pattern has gone through a reference, names are bound `by_reference`.
    pub(super) fn matches(&mut self, pattern: &Node, place: &Place, by_reference: bool) -> Flow<Operand> {
        match pattern.parts() {
            ("_", _) => Ok(Operand::TRUE),
            ("bind", [name, mode, inner]) => {
                let is_reference = mode.head == "ref" || by_reference && mode.head != "mut";
                let value = if is_reference { place.reference() } else { self.load(place)? };
                self.declare(name, value)?;
                self.matches(inner, place, by_reference)
            }
            ("deref", [inner]) => {
                let pointee = self.load(place)?.pointee();
                self.matches(inner, pointee.as_ref().unwrap_or(place), false)
            }
            ("or", cases) => cases.iter().try_fold(Operand::FALSE, |any, case| {
                let this = self.matches(case, place, by_reference)?;
                Ok(self.ir.binary(Or, any, this))
            }),
            _ if place.ty.target().is_some() => {
                let inner = self.innermost(place.clone())?;
                self.matches(pattern, &inner, true)
            }
            ("equal", [constant]) => {
                let (value, constant) = (self.load(place)?, self.pattern_value(constant, place)?);
                self.compare("eq", value, constant)
            }
            ("between", [limit, start, end]) => {
                let (value, mut holds) = (self.load(place).and_then(|it| self.scalar(&it))?, Operand::TRUE);
                for (side, is_end) in
                    [(start, false), (end, true)].into_iter().filter(|it| it.0.given().is_some())
                {
                    let side = self.pattern_value(side, place).and_then(|side| self.scalar(&side))?;
                    let is_inside = match is_end {
                        true => self.ir.binary(if limit.head == "closed" { Le } else { Lt }, value, side),
                        false => self.ir.binary(Le, side, value),
                    };
                    holds = self.ir.binary(And, holds, is_inside);
                }
                Ok(holds)
            }
            ("some" | "none", payload) => {
                let flag = self.field(place, 0)?;
                let is_some = self.load(&flag).and_then(|flag| self.scalar(&flag))?;
                let [payload] = payload else { return Ok(self.ir.not(is_some)) };
                let inner =
                    self.field(place, 1).and_then(|inner| self.matches(payload, &inner, by_reference))?;
                Ok(self.ir.binary(And, is_some, inner))
            }
            ("tuple" | "struct", fields) => {
                let (mut holds, mut position) = (Operand::TRUE, 0);
                for field in fields {
                    let inner = match (pattern.head, field.parts()) {
                        ("tuple", ("rest", _)) => {
                            position += (place.ty.fields().len() + 1).saturating_sub(fields.len());
                            continue;
                        }
                        ("struct", (name, [inner])) => {
                            position = place.ty.position(name).unwrap_or(usize::MAX);
                            inner
                        }
                        _ => field,
                    };
                    let inner = self
                        .field(place, position)
                        .and_then(|part| self.matches(inner, &part, by_reference))?;
                    (holds, position) = (self.ir.binary(And, holds, inner), position + 1);
                }
                Ok(holds)
            }
            ("slice", elements) => self.matches_elements(elements, place, by_reference),
            (head, _) => Err(self.unexpected(head)),
        }
    }

    fn pattern_value(&mut self, node: &Node, place: &Place) -> Flow {
        match node.head {
            "int" | "float" => self.literal(node, place.ty.as_scalar()).map(Value::from),
            _ => self.value(node),
        }
    }

    fn matches_elements(&mut self, patterns: &[Node], place: &Place, by_reference: bool) -> Flow<Operand> {
        let rest = patterns.iter().position(|pattern| pattern.head == "rest");
        let fixed = Operand::size(patterns.len() - usize::from(rest.is_some()));
        let has_room = self.ir.binary(if rest.is_some() { Le } else { Eq }, fixed, place.len);
        let (spare, mut holds) = (self.ir.binary(Sub, place.len, fixed), has_room);
        for (position, pattern) in patterns.iter().enumerate() {
            let at = match rest {
                Some(rest) if position > rest => self.ir.binary(Add, spare, Operand::size(position - 1)),
                _ => Operand::size(position),
            };
            let element = self.element(place, at, has_room)?;
            let inner = match pattern.parts() {
                ("rest", [name]) => {
                    self.matches(name, &element.first_of(spare).sized_like(place), by_reference)?
                }
                _ => self.matches(pattern, &element, by_reference)?,
            };
            holds = self.ir.binary(And, holds, inner);
        }
        Ok(holds)
    }
}

impl Place {
    /// The rest of an array is an array.
    fn sized_like(self, whole: &Self) -> Self {
        match (whole.ty.form(), self.len.as_integer()) {
            (Form::Array(element, _), Some(len)) => {
                Self { ty: Form::Array(element.clone(), len as usize).into(), ..self }
            }
            _ => self,
        }
    }
}
