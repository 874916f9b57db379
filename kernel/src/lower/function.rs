//! A function of numbers by itself, for other source to call.

use super::tree::Describe;
use super::types::Type;
use super::value::Value;
use super::{Flow, Lowering, lower_with};
use crate::ir::{Access, Input, Operand, Program, Scalar, Space, Span};
use crate::plan::{Body, Signature, Variant};

/// Each parameter is an input of the kernel, which stores the result in its one argument.
pub(crate) struct Callable {
    pub program: Program,
    pub parameters: Vec<Scalar>,
}

pub(crate) fn lower_function(
    name: &str,
    describe: Describe,
    parameters: &[Type],
) -> Result<Callable, String> {
    let bodies = vec![Body { describe, arguments: Vec::new(), chunks: Vec::new(), sources: 0 }];
    let signature =
        Signature { name: name.into(), bodies, arguments: Vec::new(), dimensions: 0, fast_math: false };
    let scalar = |ty: &Type| match ty.leaves()[..] {
        [(_, scalar)] if *ty == scalar.into() => Ok(scalar),
        _ => Err("it must take only numbers and `bool`s"),
    };
    let parameters = parameters.iter().map(scalar).collect::<Result<Vec<_>, _>>()?;
    let program =
        lower_with(&signature, &Variant::general(&signature), |it| it.callable(describe, &parameters))?;
    match program.failures.first() {
        Some(failure) => Err(format!("it has no task to fail, and so cannot check for {failure}")),
        None => Ok(Callable { program, parameters }),
    }
}

impl Lowering<'_> {
    fn callable(&mut self, describe: Describe, parameters: &[Scalar]) -> Flow<()> {
        let input = |(argument, &ty): (usize, &Scalar)| {
            Value::from(self.ir.input(Input::Field { argument, offset: 0 }, "x", ty, Span::of(ty)))
        };
        let arguments = parameters.iter().enumerate().map(input).collect();
        let result = self.inline(describe, arguments)?;
        let result = result.as_scalar().ok_or_else(|| self.refusal("it must return one number or `bool`"))?;
        let space =
            Space::Argument { argument: parameters.len(), is_writable: true, has_first: true, vector: 1 };
        let (memory, index) =
            (self.ir.memory("returned", space, result.ty()), Operand::Constant(Scalar::U32, 0));
        self.ir.store(Access { memory, ty: result.ty(), index, valid: Operand::TRUE }, result);
        Ok(())
    }
}
