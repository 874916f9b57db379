//! The methods of iterators.

use super::iterate::Adaptor;
use super::types::Type;
use super::value::Value;
use super::{Flow, Lowering};
use crate::ir::Binary::{Add, Mul};
use crate::ir::Operand;

impl Lowering<'_> {
    pub(super) fn iterator_method(
        &mut self,
        name: &str,
        iterator: Value,
        arguments: Vec<Value>,
        result: Option<Type>,
    ) -> Flow {
        let iterator = self.iterator(iterator)?;
        if let Some(adaptor) = Adaptor::named(name) {
            let argument = arguments.into_iter().next().map(|argument| match adaptor {
                Adaptor::Zip | Adaptor::Chain => self.iterator(argument),
                Adaptor::StepBy => self.nonzero(&argument, "assertion failed: step != 0").map(Value::from),
                _ => Ok(argument),
            });
            return Ok(adaptor.of([iterator].into_iter().chain(argument.transpose()?)));
        }
        let arguments = arguments.iter().map(|argument| self.settled(argument)).collect::<Flow<Vec<_>>>()?;
        match (name, &arguments[..], result.map(Value::zeroed)) {
            ("len", [], _) => self.count(&iterator).map(Value::from),
            ("for_each", [action], _) => {
                self.each(&iterator, false, &mut |this, item| this.apply(action, vec![item]).map(drop))?;
                Ok(Value::unit())
            }
            ("fold", [first, step], _) => {
                self.fold(&iterator, "total", first.clone(), &mut |this, total, item| {
                    this.apply(step, vec![total, item])
                })
            }
            ("count", [], _) => {
                self.fold(&iterator, "count", Operand::size(0).into(), &mut |this, count, _| {
                    Ok(this.ir.binary(Add, count.leaves[0], Operand::size(1)).into())
                })
            }
            ("sum" | "product", [], Some(mut first)) => {
                let (is_float, leaf) =
                    (first.as_scalar().is_some_and(|it| it.ty().is_float()), first.leaves[0]);
                first.leaves[0] = match name {
                    "product" => leaf.like(1),
                    _ if is_float => Operand::float(leaf.ty(), -0.0),
                    _ => leaf,
                };
                let op = if name == "sum" { Add } else { Mul };
                self.fold(&iterator, name, first, &mut |this, total, item| this.arithmetic(op, total, item))
            }
            ("any" | "all", [test], _) => {
                let found = self.exists(&iterator, &mut |this, item| {
                    let passes = this.apply(test, vec![item]).and_then(|passes| this.scalar(&passes))?;
                    Ok(if name == "any" { passes } else { this.ir.not(passes) })
                })?;
                Ok(if name == "any" { found } else { self.ir.not(found) }.into())
            }
            ("find" | "position", [test], Some(none)) => {
                let found = self.variable("found", none)?;
                self.exists(&Adaptor::Enumerate.of([iterator]), &mut |this, pair| {
                    let [at, item] = &pair.parts()[..] else { return Err(this.unexpected(name)) };
                    let (passes, answer) = match name {
                        "find" => (this.passes(test, item)?, item),
                        _ => (
                            this.apply(test, vec![item.clone()]).and_then(|passes| this.scalar(&passes))?,
                            at,
                        ),
                    };
                    this.when(passes, |this| this.store(&found, answer.clone().when(Operand::TRUE)))
                        .map(|()| passes)
                })?;
                self.load(&found)
            }
            ("min" | "max" | "last" | "reduce", _, Some(none)) => {
                self.fold(&iterator, name, none, &mut |this, kept, item| {
                    let combine = |this: &mut Self| match (name, kept.parts().swap_remove(1), &arguments[..])
                    {
                        ("last", ..) => Ok(item.clone()),
                        (_, kept, [step]) => this.apply(step, vec![kept, item.clone()]),
                        (_, kept, _) => this.extreme(name == "max", kept, item.clone()),
                    };
                    Ok(this.branch(kept.leaves[0], combine, |_| Ok(item.clone()))?.when(Operand::TRUE))
                })
            }
            _ => Err(self.unexpected(name)),
        }
    }

    fn fold(
        &mut self,
        iterator: &Value,
        name: &str,
        first: Value,
        step: &mut dyn FnMut(&mut Self, Value, Value) -> Flow,
    ) -> Flow {
        let total = self.variable(name, first)?;
        self.each(iterator, false, &mut |this, item| {
            let so_far = this.load(&total)?;
            step(this, so_far, item).and_then(|next| this.store(&total, next))
        })?;
        self.load(&total)
    }

    /// Whether an item passes a test. The first that does ends the loop.
    pub(super) fn exists(
        &mut self,
        iterator: &Value,
        test: &mut dyn FnMut(&mut Self, Value) -> Flow<Operand>,
    ) -> Flow<Operand> {
        let found = self.variable("found", Operand::FALSE.into())?;
        self.leavable(|this, done| {
            this.each(iterator, false, &mut |this, item| {
                let passes = test(this, item)?;
                this.store(&found, passes.into()).and_then(|()| this.leave_if(passes, done))
            })?;
            Ok(Value::unit())
        })?;
        Ok(self.load(&found)?.leaves[0])
    }
}
