//! Functions in OpenCL C that hand-written source calls.

use std::collections::BTreeSet;

use super::EXACT_DIVISION;
use super::expression::type_name;
use super::frame::Frame;
use super::layout::{Formal, Item, formals};
use super::opencl::{Printer, QUIET};
use crate::ir::{Input, Scalar};
use crate::lower::Callable;

/// Their definitions, which leave the settings of the source around them as they are.
pub(crate) fn opencl_functions(functions: &[Callable]) -> Result<String, String> {
    let (mut preamble, mut text) = (BTreeSet::new(), String::new());
    for Callable { program, parameters } in functions {
        let mut printer = Printer::new(program, Frame::default());
        printer.function(parameters)?;
        preamble.append(&mut printer.preamble);
        text += &printer.text;
    }
    let preamble = String::from_iter(preamble);
    Ok(format!(
        "{EXACT_DIVISION}#pragma clang diagnostic push\n{QUIET}{preamble}{text}#pragma clang diagnostic pop\n"
    ))
}

impl Printer<'_> {
    fn function(&mut self, parameters: &[Scalar]) -> Result<(), String> {
        let kernel = self.of.kernel;
        let is_buffer = |formal: &Formal| matches!(formal, Formal::Memory(_));
        let [Formal::Memory(returned)] = Vec::from_iter(formals(kernel).into_iter().filter(is_buffer))[..]
        else {
            return Err(format!("function `{}` must return, and its tables must be small", kernel.name));
        };
        let parameter = |(argument, &ty): (usize, &Scalar)| match kernel
            .inputs
            .iter()
            .find(|(input, _)| *input == Input::Field { argument, offset: 0 })
        {
            Some((_, register)) => {
                format!("{} {}", type_name(ty), self.of.layout.name(Item::Register(register.0)))
            }
            None => format!("{} unused{argument}", type_name(ty)),
        };
        let parameters = Vec::from_iter(parameters.iter().enumerate().map(parameter)).join(", ");
        let (ty, result) = (
            type_name(kernel.memories[returned].scalar),
            self.of.layout.name(Item::Pointer(returned)).to_string(),
        );
        self.text += &format!("\n{ty} {}({parameters})\n{{\n#pragma OPENCL FP_CONTRACT OFF\n", kernel.name);
        self.line(&format!("{ty} {result}[1];"));
        // Only a kernel can declare constant memory.
        self.tables("const");
        self.body();
        self.text += &format!("    return {result}[0];\n}}\n");
        Ok(())
    }
}
