//! Puts a program's source together.

use super::helpers::{CELLS, GATHER, MATCHES, PYRAMID, TOTALS};
use super::{Inputs, Kernels};
use crate::api::opencl::{Source, rust_function};
use crate::formula::cell::Real;
use crate::formula::functions::{double, single};
use crate::formula::program::{Helper, Node, Program};
use crate::formula::range::FAN;

impl Kernels {
    pub fn source<T: Real>(&self, program: &Program) -> Source {
        let mut text = self.macros(program);
        text.extend(self.stages.iter().map(|stage| stage.source::<T>()));
        text.extend(program.helpers.iter().enumerate().map(|(index, helper)| self.sorting(index, helper)));

        let mut source = Source::new(text)
            .define("real", if T::IS_DOUBLE { "double" } else { "float" })
            .define("DOUBLE", T::IS_DOUBLE)
            .define("FIRST_ROW", program.first_row())
            .helper(&CELLS);
        if self.has_pyramids() {
            source = source.define("FAN", FAN).helper(if self.orders > 0 { &MATCHES } else { &PYRAMID });
        }
        if self.inputs == Inputs::Gathered {
            source = source.helper(&GATHER);
        }
        let is_noise_of = match T::IS_DOUBLE {
            true => rust_function!(double::decimal::is_noise_of: fn(f64, f64) -> bool),
            false => rust_function!(single::decimal::is_noise_of: fn(f32, f32) -> bool),
        };
        self.stages.iter().flat_map(|stage| &stage.stage.steps).fold(source, |source, (_, node)| match node {
            Node::Apply { function, .. } => {
                source.function(function.name_in_kernel, function.device[usize::from(T::IS_DOUBLE)])
            }
            Node::Total { .. } => source.function("is_noise_of", is_noise_of).helper(&TOTALS),
            _ => source,
        })
    }

    /// `ARGUMENTS`, which all kernels take, and the names of what is in them.
    fn macros(&self, program: &Program) -> String {
        let (mut arguments, column) = if self.inputs != Inputs::Separate {
            ("SLICE(const real, table), long height, ".into(), "table + table_offset + (n) * height, height")
        } else {
            let slices = (0..program.columns.len()).map(|index| format!("SLICE(const real, c{index}), "));
            (slices.collect::<String>(), "c##n + c##n##_offset, c##n##_len")
        };
        let mut text = format!("#define COLUMN(n) column_of({column}, FIRST_ROW)\n");
        if !program.helpers.is_empty() {
            arguments += "SLICE(real, helpers), long helper_len, ";
            text += "#define HELPER(n) column_of(&AT(helpers, (n) * helper_len), helper_len, 0)\n";
        }
        if self.orders > 0 {
            arguments += "SLICE(long, orders), ";
            text += "#define ORDER(n) (&AT(orders, (n) * helper_len))\n";
        }
        if self.has_pyramids() {
            arguments += "SLICE(real, summary), long extent, long pyramid_len, ";
            text += "#define FIXED ((global total *)(summary + summary_offset))\n";
        }
        text + &format!("#define ARGUMENTS {arguments}SLICE(real, result)\n")
    }

    /// The kernel that makes the helper column with this index, if that is a sorted one. With a `width` of 0 it numbers
    /// the rows, with one of `len` or more it gathers the terms, and with any other it merges.
    fn sorting(&self, index: usize, helper: &Helper) -> String {
        let Helper::Sorted { terms, keys, order } = helper else { return String::new() };
        let (terms, count, first) = (self.columns.at(*terms, ""), keys.len(), order.rows.start);
        let keys = Vec::from_iter(keys.iter().map(|&key| self.columns.at(key, ""))).join(", ");
        format!(
            "
kernel void sort_{index}(ARGUMENTS, long len, long width, long from, long to) {{
    const long at = get_global_id(0);
    const column keys[] = {{{keys}}};
    if (width >= len) {{
        if (at < helper_len) AT(helpers, {index} * helper_len + at) = at < len ? cell({terms}, ORDER(from)[at]) : EMPTY;
    }} else if (at < len) {{
        if (width == 0) ORDER(to)[at] = {first}L + at;
        else merge_entry(keys, {count}, ORDER(from), ORDER(to), len, width, at);
    }}
}}
"
        )
    }
}
