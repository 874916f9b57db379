//! Expressions that give values, and assignments.

use super::tree::{Fact, Node};
use super::types::{Form, Type};
use super::value::Value;
use super::{Flow, Lowering};
use crate::ir::{Operand, Scalar, Unary};

impl Lowering<'_> {
    /// Runs `lower` with the node as the place that failures and variables belong to.
    pub(super) fn at<T>(&mut self, node: &Node, lower: impl FnOnce(&mut Self) -> Flow<T>) -> Flow<T> {
        let outer = (self.site, self.line);
        (self.site, self.line) = (node.site(), if node.line > 0 { node.line } else { self.line });
        let lowered = lower(self);
        (self.site, self.line) = outer;
        lowered
    }

    pub(super) fn values(&mut self, nodes: &[Node]) -> Flow<Vec<Value>> {
        nodes.iter().map(|node| self.value(node)).collect()
    }

    pub(super) fn value(&mut self, node: &Node) -> Flow {
        self.at(node, |this| match node.head {
            _ if node.is_place() => this.place(node).and_then(|place| this.load(&place)),
            "unary" | "binary" | "compare" | "update" | "cast" => this.operator(node),
            "call" | "method" | "associated" | "convert" | "free" | "closure" => this.call(node),
            "int" | "float" | "true" | "false" => this.literal(node, None).map(Value::from),
            "tuple" | "array" | "repeat" | "struct" | "range" | "some" | "none" | "ref" => {
                this.construct(node)
            }
            "let" | "declare" | "assign" | "reduce" | "assert" | "panic" => {
                this.statement(node).map(|()| Value::unit())
            }
            "test" => this.test(node).map(Value::from),
            _ => this.control(node),
        })
    }

    /// A literal. One in a pattern has the type of what it is compared with.
    pub(super) fn literal(&mut self, node: &Node, in_pattern: Option<Scalar>) -> Flow<Operand> {
        let (text, ty) = match node.parts() {
            ("true", []) => return Ok(Operand::TRUE),
            ("false", []) => return Ok(Operand::FALSE),
            (_, [text, ty]) => (text.head, ty),
            (head, _) => return Err(self.unexpected(head)),
        };
        let is_float = node.head == "float";
        let ty = match ty.parts() {
            ("_", _) => in_pattern,
            // Under `as`, a literal has the cast's type if it can.
            ("as", [target]) => {
                let target =
                    self.type_fact(target)?.as_scalar().filter(|target| target.is_float() == is_float);
                target.or(Some(if is_float { Scalar::F64 } else { Scalar::I32 }))
            }
            _ => self.type_fact(ty)?.as_scalar(),
        };
        let operand = match ty {
            Some(Scalar::F32) => {
                text.parse::<f32>().ok().map(|value| Operand::float(Scalar::F32, value.into()))
            }
            Some(Scalar::F64) => text.parse().ok().map(|value| Operand::float(Scalar::F64, value)),
            Some(ty) if ty.is_integer() => text.parse().ok().map(|value| Operand::number(ty, value)),
            _ => None,
        };
        operand.ok_or_else(|| self.unexpected(text))
    }

    fn construct(&mut self, node: &Node) -> Flow {
        match node.parts() {
            ("ref", [place]) => Ok(self.place(place)?.reference()),
            ("tuple", fields) => Ok(Value::tuple(self.values(fields)?)),
            ("array", elements) => self.values(elements).and_then(|elements| self.array(elements, None)),
            ("repeat", [element, len]) => {
                let (element, len) = (self.value(element)?, self.condition(len)?.as_integer());
                let len = len.ok_or_else(|| self.unexpected("a length"))? as usize;
                Ok(Value { leaves: element.leaves.repeat(len), ty: Form::Array(element.ty, len).into() })
            }
            ("struct", [ty, base, fields @ ..]) => {
                let ty = self.type_fact(ty)?;
                let mut given = vec![None; ty.fields().len()];
                for field in fields {
                    let position = ty.position(field.head).ok_or_else(|| self.unexpected(field.head))?;
                    let value =
                        self.values(&field.children)?.pop().ok_or_else(|| self.unexpected(field.head))?;
                    given[position] = Some(self.convert(value, &ty.fields()[position].ty)?);
                }
                let base = base.given().map_or(Ok(Value::zeroed(ty.clone())), |base| self.value(base))?;
                let parts = given.into_iter().zip(self.convert(base, &ty)?.parts());
                Ok(Value {
                    leaves: parts.flat_map(|(given, base)| given.unwrap_or(base).leaves).collect(),
                    ty,
                })
            }
            ("range", [limit, start, end]) => {
                let start = start.given().map(|start| self.value(start)).transpose()?;
                let end = end.given().map(|end| self.value(end)).transpose()?;
                Ok(Value::range(start, end, limit.head == "closed"))
            }
            ("some", [payload]) => Ok(self.value(payload)?.when(Operand::TRUE)),
            ("none", [ty]) => self.type_fact(ty).map(Value::zeroed),
            (head, _) => Err(self.unexpected(head)),
        }
    }

    /// An array of these elements. An empty one needs to be told their type.
    pub(super) fn array(&mut self, elements: Vec<Value>, ty: Option<&Type>) -> Flow {
        let first = elements.first().map(|first| &first.ty).or(ty).cloned();
        let common = elements.iter().try_fold(first, |ty, element| Some(ty?.common(&element.ty))).flatten();
        let ty = Form::Array(common.ok_or_else(|| self.mismatch())?, elements.len()).into();
        Ok(Value { ty, leaves: elements.into_iter().flat_map(|element| element.leaves).collect() })
    }

    fn statement(&mut self, node: &Node) -> Flow<()> {
        match node.parts() {
            ("let", [pattern, declared, init]) if declared.given().is_none() && init.is_place() => {
                let place = self.place(init)?;
                self.matches(pattern, &place, false).map(drop)
            }
            ("let", [pattern, declared, init]) => {
                let value = self.value(init).and_then(|value| self.coerce(value, declared))?;
                self.bind(pattern, value)
            }
            ("declare", names) => {
                self.frame.variables.extend(names.iter().map(|name| (name.head, None)));
                Ok(())
            }
            ("assign", [target, value]) => self.value(value).and_then(|value| self.assign(target, value)),
            ("reduce", [target, value]) => {
                let value = self.value(value).and_then(|value| self.plain(value))?;
                self.place(target).and_then(|place| self.accumulate(&place, value))
            }
            ("assert", [condition, message]) => {
                let holds = self.condition(condition)?;
                self.check(holds, self.text(message));
                Ok(())
            }
            ("panic", [message]) => {
                self.check(Operand::FALSE, self.text(message));
                self.leave(self.end, Value::unit())
            }
            (head, _) => Err(self.unexpected(head)),
        }
    }

    pub(super) fn text(&self, fact: &Node) -> &'static str {
        if let Some(Fact::Text(text)) = self.fact(fact) { text } else { "explicit panic" }
    }

    fn assign(&mut self, target: &Node, value: Value) -> Flow<()> {
        match target.parts() {
            ("_", _) => Ok(()),
            ("tuple" | "array", targets) => {
                targets.iter().zip(value.parts()).try_for_each(|(target, part)| self.assign(target, part))
            }
            ("var", [name]) if matches!(self.frame.variables.get(name.head), Some(None)) => {
                let place = self.variable(spelling(name), value)?;
                self.frame.variables.insert(name.head, Some(place));
                Ok(())
            }
            _ => self.place(target).and_then(|place| self.store(&place, value)),
        }
    }

    pub(super) fn negate(&mut self, a: Operand) -> Operand {
        self.ir.unary(Unary::Negate, a)
    }
}

/// A variable's name as the user wrote it.
pub(super) fn spelling(name: &Node) -> &'static str {
    name.head.split('#').next().unwrap_or(name.head)
}
