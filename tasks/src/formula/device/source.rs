//! Writes a program as OpenCL C. All that it puts in are numbers, and names from this crate.

use super::helpers::{CELLS, GATHER, PYRAMID, TOTALS};
use super::{HIGHEST_WITHOUT_PYRAMID, Inputs, Kernels};
use crate::api::opencl::Source;
use crate::formula::cell::Real;
use crate::formula::functions::Errors;
use crate::formula::program::{Node, NodeId, Part, Program};
use crate::formula::range::{FAN, Factor, Pyramids, Range, Row, Terms};
use crate::formula::total::Fold;

impl Kernels {
    pub fn source<T: Real>(&self, program: &Program) -> Source {
        let mut text = self.macros(program);
        if !self.pyramids.terms.is_empty() {
            text += &self.preparations();
        }
        text += &self.formula::<T>(program);

        let mut source = Source::new(text)
            .define("real", if T::IS_DOUBLE { "double" } else { "float" })
            .define("DOUBLE", T::IS_DOUBLE)
            .define("FIRST_ROW", program.first_row())
            .helper(&CELLS);
        if !self.pyramids.terms.is_empty() {
            source = source.define("FAN", FAN).helper(&PYRAMID);
        }
        if self.inputs == Inputs::Gathered {
            source = source.helper(&GATHER);
        }
        program.steps.iter().fold(source, |source, (_, node)| match node {
            Node::Apply { function, .. } => source.helper(&function.opencl),
            Node::Total { .. } => source.helper(&TOTALS),
            Node::Constant(_) | Node::Cell { .. } => source,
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
        let mut text = format!("#define COLUMN(n) column_of({column})\n");
        if !self.pyramids.terms.is_empty() {
            arguments += "SLICE(real, summary), long extent, long pyramid_len, ";
            text += "#define FIXED ((global total *)(summary + summary_offset))\n";
            text += &format!("#define PYRAMID(n) (FIXED + {} + (n) * pyramid_len)\n", self.fixed.len());
        }
        text + &format!("#define ARGUMENTS {arguments}SLICE(real, result)\n")
    }

    fn preparations(&self) -> String {
        let (all, follows) = (&self.pyramids.terms, |a: &Terms, b: &Terms| a.next_column() == *b);
        let lowest = self.by_columns(all, follows, |index, terms, k| {
            with_factors(terms, k, |terms| {
                format!("PYRAMID({index}{k})[entry] = window({terms}, entry * FAN, FAN);")
            })
        });
        let next = self.by_columns(all, follows, |index, Terms { fold, .. }, k| {
            format!("    raise_entry({fold:?}, PYRAMID({index}{k}) + start, count, entry);\n")
        });
        let entry = "    const long entry = get_global_id(0);\n";
        let mut text = format!(
            "\nkernel void lowest_level(ARGUMENTS) {{\n{entry}    if (entry >= extent / FAN) return;\n{lowest}}}\n\
             \nkernel void next_level(ARGUMENTS, long start, long count) {{\n{entry}    \
             if (entry >= count / FAN) return;\n{next}}}\n"
        );
        if !self.fixed.is_empty() {
            text += "\nkernel void fixed_ranges(ARGUMENTS) {\n    if (get_global_id(0) > 0) return;\n";
            let follows = |a: &Range, b: &Range| self.follows(a, b);
            text += &self.by_columns(&self.fixed, follows, |index, range, k| {
                with_factors(&range.terms, k, |terms| {
                    format!("FIXED[{index}{k}] = {};", self.range(range, terms, k))
                })
            });
            text += "}\n";
        }
        text
    }

    /// The kernel. It loads the single cells of all its rows first, so that they wait for memory together.
    fn formula<T: Real>(&self, program: &Program) -> String {
        let cells = || {
            program.steps.iter().filter_map(|(id, node)| match *node {
                Node::Cell { column, row } => Some((id, column, row)),
                _ => None,
            })
        };
        let mut text = format!(
            "\nkernel void formula(ARGUMENTS) {{\n    \
             const long first = get_group_id(0) * get_local_size(0) * {} + get_local_id(0) + 1;\n    long row;\n",
            self.rows_per_item()
        );
        for turn in 0..self.rows_per_item() {
            text += &format!("    row = min(first + {turn} * (long)get_local_size(0), (long)result_len);\n");
            text.extend(cells().map(|(id, column, row)| match row {
                // The task's check has made sure that this row exists.
                Row::Relative(0) => {
                    format!("    const real x{id}_{turn} = COLUMN({column}).cells[row - FIRST_ROW];\n")
                }
                _ => format!("    const real x{id}_{turn} = cell(COLUMN({column}), {});\n", row_of(row)),
            }));
        }
        for turn in 0..self.rows_per_item() {
            text +=
                &format!("    row = first + {turn} * get_local_size(0);\n    if (row <= result_len) {{\n");
            text += &indented(&self.row::<T>(program, turn));
            text += "    }\n";
        }
        text + "}\n"
    }

    /// Checks take a third of a short formula's instructions, and change nothing where every value is finite. So it
    /// runs without them first, and the sum of a few values tells whether that was so.
    fn row<T: Real>(&self, program: &Program, turn: usize) -> String {
        let store = format!("    AT(result, row - 1) = v{};\n", program.result());
        let checked = self.values::<T>(program, turn, true) + &store;
        if !self.is_unrolled {
            return checked;
        }
        let sum = Vec::from_iter(witnesses(program).map(|id| format!("v{id}"))).join(" + ");
        let unchecked = self.values::<T>(program, turn, false);
        let store = indented(&store);
        let checked = indented(&checked);
        format!("{unchecked}    if (isfinite({sum})) {{\n{store}    }} else {{\n{checked}    }}\n")
    }

    fn values<T: Real>(&self, program: &Program, turn: usize, is_checked: bool) -> String {
        let mut text = String::new();
        for (id, node) in &program.steps {
            let value = match node {
                Node::Constant(constant) => literal::<T>(constant.get()),
                Node::Cell { .. } if !is_checked => format!("x{id}_{turn}"),
                Node::Cell { .. } => format!("alone(x{id}_{turn})"),
                Node::Apply { function, operands } => {
                    let names: Vec<_> = operands.iter().map(|operand| format!("v{operand}")).collect();
                    let call = format!("calc_{}({})", function.name, names.join(", "));
                    match function.errors {
                        _ if !is_checked => call,
                        Errors::Handled => call,
                        Errors::Dividing => format!("checked_division({call}, {})", names.join(", ")),
                        Errors::Checked => {
                            format!("checked({call}, {}, {})", names[0], names[names.len() - 1])
                        }
                    }
                }
                Node::Total { fold, parts } => {
                    text += &format!("    total t{id} = single(neutral({fold:?}));\n");
                    let follows = |a: &Part, b: &Part| matches!((a, b), (Part::Range(a), Part::Range(b)) if self.follows(a, b));
                    text += &self.by_columns(parts, follows, |_, part, k| self.part(*id, *fold, part, k));
                    format!("finish({fold:?}, t{id})")
                }
            };
            text += &format!("    const real v{id} = {value};\n");
        }
        text
    }

    /// A statement for each item and its index. Where the columns are in one table, items that follow each other
    /// share a loop, since a compiler is slow over a thousand copies. `statement` then gets ` + k`, to add to
    /// each index.
    fn by_columns<I>(
        &self,
        items: &[I],
        follows: impl Fn(&I, &I) -> bool,
        statement: impl Fn(usize, &I, &str) -> String,
    ) -> String {
        let (mut text, mut index) = (String::new(), 0);
        for run in items.chunk_by(|a, b| self.inputs != Inputs::Separate && follows(a, b)) {
            if run.len() > 1 {
                text += &format!("    for (int k = 0; k < {}; k++)\n", run.len());
            }
            text += &statement(index, &run[0], if run.len() > 1 { " + k" } else { "" });
            index += run.len();
        }
        text
    }

    /// Whether `b` is `a` one column on, and so is everything that is prepared for it.
    fn follows(&self, a: &Range, b: &Range) -> bool {
        let next = |index: Option<usize>| index.map(|index| index + 1);
        (a.ends, &a.terms.next_column()) == (b.ends, &b.terms)
            && next(self.pyramids.index(a)) == self.pyramids.index(b)
            && next(self.fixed_index(a)) == self.fixed_index(b)
    }

    fn fixed_index(&self, range: &Range) -> Option<usize> {
        self.fixed.iter().position(|fixed| fixed == range)
    }

    /// The statement that merges a part into the total of node `id`.
    fn part(&self, id: NodeId, fold: Fold, part: &Part, k: &str) -> String {
        let merge = |total: String| format!("t{id} = merge({fold:?}, t{id}, {total});");
        match part {
            Part::Value(node) => format!("    {}\n", merge(format!("single(term({fold:?}, v{node}))"))),
            Part::Range(range) => match self.fixed_index(range) {
                Some(index) => format!("    {}\n", merge(format!("FIXED[{index}{k}]"))),
                None => with_factors(&range.terms, k, |terms| merge(self.range(range, terms, k))),
            },
        }
    }

    fn range(&self, range: &Range, terms: &str, k: &str) -> String {
        let [a, b] = range.ends;
        match (self.pyramids.index(range), range.height()) {
            (Some(index), _) if Pyramids::is_needed(range, HIGHEST_WITHOUT_PYRAMID) => {
                format!("between({terms}, PYRAMID({index}{k}), extent, {}, {})", row_of(a), row_of(b))
            }
            (_, height) => {
                let height = height.expect("a range that grows has a pyramid");
                format!("window({terms}, {}, {height})", row_of(a.min(b)))
            }
        }
    }
}

/// Steps that are all finite only if every step is.
fn witnesses(program: &Program) -> impl Iterator<Item = NodeId> {
    let is_told = |id| {
        program.steps.iter().any(|(_, node)| {
            matches!(node, Node::Apply { function, operands } if operands[..function.telling_operands()].contains(&id))
        })
    };
    program.steps.iter().map(|&(id, _)| id).filter(move |&id| !is_told(id))
}

/// A block with the factors of `terms`, around a statement made from the arguments that stand for them.
fn with_factors(terms: &Terms, k: &str, statement: impl FnOnce(&str) -> String) -> String {
    let factors = terms.factors.iter().map(|&Factor { column, shift, pinned }| match (shift, pinned) {
        (0, false) => format!("COLUMN({column}{k})"),
        (_, false) => format!("shifted(COLUMN({column}{k}), {shift})"),
        (_, true) => format!("shifted(COLUMN({column}{k}), {shift} - row)"),
    });
    let statement = statement(&format!("{:?}, factors, {}", terms.fold, terms.factors.len()));
    let factors = factors.collect::<Vec<_>>().join(", ");
    format!("    {{\n        const column factors[] = {{{factors}}};\n        {statement}\n    }}\n")
}

fn indented(text: &str) -> String {
    text.lines().map(|line| format!("    {line}\n")).collect()
}

fn row_of(row: Row) -> String {
    match row {
        Row::Relative(0) => "row".into(),
        Row::Relative(offset) => format!("row + {offset}"),
        Row::Fixed(fixed) => fixed.to_string(),
    }
}

fn literal<T: Real>(value: T) -> String {
    match value {
        _ if value.is(T::DIV_ERROR) => "DIV_ERROR".into(),
        _ if !value.finite() => "NUM_ERROR".into(),
        _ => format!("{value:e}{}", if T::IS_DOUBLE { "" } else { "f" }),
    }
}
