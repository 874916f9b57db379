//! Calls: of the user's functions and closures, which are inlined, and of the methods that the compiler knows.

use std::rc::Rc;

use super::tree::{Describe, Fact, Node};
use super::types::{Form, Kind, Type};
use super::value::Value;
use super::{Closure, Flow, Frame, Lowering};
use crate::ir::Operand;

/// Calls nested deeper than this are taken for recursion.
const DEEPEST: usize = 32;

impl Lowering<'_> {
    pub(super) fn call(&mut self, node: &Node) -> Flow {
        match node.parts() {
            ("closure", [_, moved, ..]) => {
                let closure = Closure { node: node.clone(), frame: Rc::new(self.frame.clone()) };
                Ok(Value::record(Kind::Closure(closure), self.values(&moved.children)?))
            }
            ("call", [callee, arguments @ ..]) => match self.fact(callee) {
                Some(&Fact::Function(function)) => {
                    self.values(arguments).and_then(|it| self.inline(function, it))
                }
                _ => {
                    let (closure, arguments) = (self.place(callee)?.reference(), self.values(arguments)?);
                    self.apply(&closure, arguments)
                }
            },
            ("method", [name, callee, result, receiver, arguments @ ..]) => {
                if let Some(&Fact::Function(function)) = self.fact(callee) {
                    let place = self.referent(receiver)?;
                    let parameters = self.learnt.parsed(function).root.children[0].children.clone();
                    let is_borrowed = parameters.first().is_some_and(|it| it.head != "_");
                    let first = if is_borrowed { place.reference() } else { self.load(&place)? };
                    return self
                        .values(arguments)
                        .and_then(|rest| self.inline(function, [vec![first], rest].concat()));
                }
                let receiver = self.receiver(name.head, receiver)?;
                if let ("expect", [message]) = (name.head, arguments) {
                    return self.unwrap(&receiver, self.text(message));
                }
                let (arguments, result) = (self.values(arguments)?, self.type_fact(result).ok());
                self.method(name.head, receiver, arguments, result)
            }
            ("associated", [name, callee, owner, arguments @ ..]) => {
                let arguments = self.values(arguments)?;
                match self.fact(callee) {
                    Some(&Fact::Function(function)) => self.inline(function, arguments),
                    Some(&Fact::Reduction(operator)) => self.combined(operator.0, &arguments),
                    _ => self.associated(name.head, self.type_fact(owner)?, arguments),
                }
            }
            ("convert", [callee, argument]) => {
                let argument = self.value(argument)?;
                match self.fact(callee) {
                    Some(&Fact::Function(function)) => self.inline(function, vec![argument]),
                    _ => self.widen(argument, &self.type_fact(callee)?),
                }
            }
            ("free", [name, result, arguments @ ..]) => {
                let arguments = self.values(arguments)?;
                self.free(name.head, result, &arguments)
            }
            (head, _) => Err(self.unexpected(head)),
        }
    }

    pub(super) fn inline(&mut self, function: Describe, arguments: Vec<Value>) -> Flow {
        let code = self.learnt.parsed(function);
        self.enter(&code.root.clone(), Frame::new(code), arguments)
    }

    /// Gives each closure in a value a place, in which its calls can change what was moved into it.
    pub(super) fn settled(&mut self, value: &Value) -> Flow {
        match value.ty.kind() {
            Some(Kind::Closure(closure)) => {
                self.at(&closure.node, |this| Ok(this.spill("moved", value.clone())?.reference()))
            }
            Some(&Kind::Iterator(adaptor)) => Ok(adaptor.of(value
                .parts()
                .iter()
                .map(|part| self.settled(part))
                .collect::<Flow<Vec<_>>>()?)),
            _ => Ok(value.clone()),
        }
    }

    pub(super) fn apply(&mut self, closure: &Value, arguments: Vec<Value>) -> Flow {
        let place = self.settled(closure)?.pointee().ok_or_else(|| self.unexpected("a closure"))?;
        let place = self.innermost(place)?;
        let Some(Kind::Closure(closure)) = place.ty.kind() else { return Err(self.unexpected("a closure")) };
        let mut frame = Frame::clone(&closure.frame);
        for (index, moved) in closure.node.children[1].children.iter().enumerate() {
            frame.variables.insert(moved.children[0].head, Some(self.field(&place, index)?));
        }
        self.enter(&closure.node, frame, arguments)
    }

    fn enter(&mut self, function: &Node, frame: Frame, arguments: Vec<Value>) -> Flow {
        let [parameters, _, returned, body] = &function.children[..] else {
            return Err(self.unexpected("a function"));
        };
        if self.depth == DEEPEST {
            return Err(self.refusal("a kernel cannot be recursive; write a loop"));
        }
        let caller = std::mem::replace(&mut self.frame, frame);
        self.depth += 1;
        let result = self.target("return", "_", |this| {
            // A parameter's head says how its argument is coerced.
            for (parameter, argument) in parameters.children.iter().zip(arguments) {
                let argument = this.coerce(argument, parameter)?;
                parameter.children.iter().try_for_each(|pattern| this.bind(pattern, argument.clone()))?;
            }
            this.value(body)
        });
        (self.frame, self.depth) = (caller, self.depth - 1);
        self.coerce(result?, returned)
    }

    /// The receiver of a known method: one reference if it is a slice or an array, and else the value.
    fn receiver(&mut self, name: &str, node: &Node) -> Flow {
        let takes_array = matches!(name, "into_iter" | "map" | "clone");
        if node.is_place() && !takes_array {
            return self.place(node).and_then(|place| self.plain(place.reference()));
        }
        let value = self.value(node)?;
        match value.ty.form() {
            Form::Array(..) if !takes_array => Ok(self.spill("t", value)?.reference()),
            _ => self.plain(value),
        }
    }

    fn method(&mut self, name: &str, receiver: Value, arguments: Vec<Value>, result: Option<Type>) -> Flow {
        self.refuse_if_cut(name, &receiver)?;
        match (name, receiver.ty.form()) {
            ("into_iter", _) => self.iterator(receiver),
            ("clone" | "map", Form::Reference(target)) if matches!(target.form(), Form::Array(..)) => {
                let array = self.load(&receiver.pointee().ok_or_else(|| self.unexpected(name))?)?;
                self.method(name, array, arguments, result)
            }
            ("clone", _) => Ok(receiver),
            ("map", Form::Array(element, _)) => {
                let map = self.settled(arguments.first().ok_or_else(|| self.unexpected(name))?)?;
                let mapped = receiver.parts().into_iter().map(|part| self.apply(&map, vec![part]));
                mapped.collect::<Flow<_>>().and_then(|mapped| self.array(mapped, Some(element)))
            }
            ("cast", Form::Scalar(_)) => {
                self.cast(receiver.leaves[0], &result.ok_or_else(|| self.unexpected(name))?)
            }
            (_, Form::Scalar(scalar)) => {
                let mut operands = vec![receiver.leaves[0]];
                for argument in arguments {
                    operands.push(self.plain(argument).and_then(|argument| self.scalar(&argument))?);
                }
                if scalar.is_float() {
                    self.float_method(name, &operands)
                } else {
                    self.integer_method(name, &operands)
                }
            }
            (_, Form::Reference(_)) => self.slice_method(name, &receiver, &arguments),
            _ => match receiver.ty.kind() {
                Some(Kind::Half) => self.half_method(name, receiver.leaves[0]),
                Some(Kind::Complex) => self.complex_method(name, &receiver, &arguments),
                Some(Kind::Option) => self.option_method(name, &receiver, &arguments),
                Some(Kind::Tile) => self.tile_method(name, &receiver, &arguments),
                Some(Kind::Brick) => self.brick_method(name, &receiver, &arguments),
                Some(Kind::Chunk) => self.chunk_method(name, &receiver.leaves),
                Some(Kind::Range { .. }) if matches!(name, "contains" | "is_empty") => {
                    self.range_method(&receiver, arguments).map(Value::from)
                }
                _ => self.iterator_method(name, receiver, arguments, result),
            },
        }
    }

    fn associated(&mut self, name: &str, owner: Type, mut arguments: Vec<Value>) -> Flow {
        let first = arguments.first().and_then(Value::as_scalar);
        match (name, owner.kind(), first) {
            ("from_bits", None, Some(bits)) => Ok(self.ir.bits(owner.widest(), bits).into()),
            ("from_bits", Some(Kind::Half), Some(bits)) => Ok(Value { ty: owner, leaves: vec![bits] }),
            ("from_f32", Some(Kind::Half), Some(value)) => {
                Ok(Value { ty: owner, leaves: vec![self.half_bits(value)] })
            }
            ("new" | "from_polar" | "cis", Some(Kind::Complex), _) => self.new_complex(name, &arguments),
            _ if arguments.is_empty() => Err(self.unexpected(name)),
            _ => {
                let receiver = self.plain(arguments.remove(0))?;
                self.method(name, receiver, arguments, None)
            }
        }
    }

    /// `From`, between the types that the compiler knows.
    fn widen(&mut self, value: Value, ty: &Type) -> Flow {
        match (value.ty.kind(), ty.kind()) {
            _ if value.ty == *ty => Ok(value),
            (Some(Kind::Half), None) => {
                self.half_method("to_f32", value.leaves[0]).and_then(|it| self.widen(it, ty))
            }
            (None, Some(Kind::Complex)) => {
                let re = self.plain(value)?;
                self.new_complex("new", &[re.clone(), Value::zeroed(re.ty)])
            }
            _ => self.cast(self.scalar(&value)?, ty),
        }
    }

    fn free(&mut self, name: &str, result: &Node, arguments: &[Value]) -> Flow {
        match (name, arguments, arguments.first().and_then(Value::pointee)) {
            ("min" | "max", [a, b], _) => self.extreme(name == "max", a.clone(), b.clone()),
            ("swap" | "replace", [_, other], Some(place)) => {
                let old = self.load(&place)?;
                let Some(other) = other.pointee().filter(|_| name == "swap") else {
                    return self.store(&place, other.clone()).map(|()| old);
                };
                self.load(&other).and_then(|new| self.store(&place, new))?;
                self.store(&other, old).map(|()| Value::unit())
            }
            ("from_fn", [make], _) => {
                let (ty, make) = (self.type_fact(result)?, self.settled(make)?);
                let Form::Array(element, len) = ty.form() else { return Err(self.unexpected(name)) };
                let elements = (0..*len).map(|at| self.apply(&make, vec![Operand::size(at).into()]));
                elements.collect::<Flow<_>>().and_then(|elements| self.array(elements, Some(element)))
            }
            _ => Err(self.unexpected(name)),
        }
    }

    fn unwrap(&mut self, option: &Value, message: &str) -> Flow {
        let payload = option.parts().pop().filter(|_| option.ty.kind() == Some(&Kind::Option));
        let payload = payload.ok_or_else(|| self.unexpected("expect"))?;
        self.check(option.leaves[0], message);
        Ok(payload)
    }

    fn option_method(&mut self, name: &str, option: &Value, arguments: &[Value]) -> Flow {
        let (is_some, payload) = (option.leaves[0], option.parts().swap_remove(1));
        match (name, arguments) {
            ("is_some", []) => Ok(is_some.into()),
            ("is_none", []) => Ok(self.ir.not(is_some).into()),
            ("unwrap", []) => self.unwrap(option, "called `Option::unwrap()` on a `None` value"),
            ("unwrap_or", [other]) => self.choose(is_some, payload, other.clone()),
            ("copied" | "cloned", []) => Ok(self.copy(&payload)?.when(is_some)),
            ("map_or", [other, map]) => {
                self.branch(is_some, |this| this.apply(map, vec![payload]), |_| Ok(other.clone()))
            }
            ("is_some_and", [test]) => {
                self.branch(is_some, |this| this.apply(test, vec![payload]), |_| Ok(Operand::FALSE.into()))
            }
            ("map", [map]) => {
                // Only the closure's body tells the new type, so it is lowered even for a constant `None`.
                let flag = self.variable("is_some", is_some.into())?;
                let (flag, ty) = (self.load(&flag)?.leaves[0], std::cell::OnceCell::new());
                let mapped = |this: &mut Self| {
                    this.apply(map, vec![payload]).inspect(|it| drop(ty.set(it.ty.clone())))
                };
                let nothing = |_: &mut Self| Ok(ty.get().cloned().map_or_else(Value::unit, Value::zeroed));
                Ok(self.branch(flag, mapped, nothing)?.when(is_some))
            }
            _ => Err(self.unexpected(name)),
        }
    }

    /// What one reference points to.
    pub(super) fn copy(&mut self, reference: &Value) -> Flow {
        reference.pointee().map_or(Ok(reference.clone()), |place| self.load(&place))
    }
}
