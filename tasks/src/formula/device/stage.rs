//! Writes the kernels of one stage in OpenCL C. All that it puts in are numbers, and names from this crate.

use crate::formula::cell::Real;
use crate::formula::functions::Errors;
use crate::formula::program::{Matches, Node, NodeId, Part, Stage};
use crate::formula::range::{Factor, Pyramids, Range, Row, Terms};
use crate::formula::total::Fold;

/// The highest range that a work-item totals from its cells.
const HIGHEST_WITHOUT_PYRAMID: i64 = 32;
/// A longer formula is slow to compile in several copies, one for each row of a work-item.
const MOST_STEPS_TO_UNROLL: usize = 48;

/// What a stage's source and its launches must agree on.
///
/// The temporary `summary` holds the totals of `fixed`, and then each pyramid.
pub(super) struct StageKernels {
    pub stage: Stage,
    /// The index of the helper that it computes, unless it computes the result.
    pub helper: Option<usize>,
    pub pyramids: Pyramids,
    /// Long ranges that are the same for every row.
    pub fixed: Vec<Range>,
    columns: Columns,
    /// Whether the stage has no ranges, and so few steps that several copies of them compile quickly.
    is_unrolled: bool,
}

/// The columns that a formula reads.
#[derive(Clone, Copy)]
pub(super) struct Columns {
    pub count: usize,
    pub are_in_one_table: bool,
}

impl Columns {
    /// The expression for a column or a helper column, with `k` added to its index.
    pub fn at(self, index: usize, k: &str) -> String {
        match index.checked_sub(self.count) {
            None => format!("COLUMN({index}{k})"),
            Some(helper) => format!("HELPER({helper}{k})"),
        }
    }
}

impl StageKernels {
    pub fn new(stage: &Stage, helper: Option<usize>, columns: Columns) -> Self {
        let mut fixed = Vec::new();
        for range in stage.ranges().filter(|range| range.is_fixed()) {
            if Pyramids::is_needed(range, HIGHEST_WITHOUT_PYRAMID) && !fixed.contains(range) {
                fixed.push(range.clone());
            }
        }
        let pyramids = Pyramids::new(stage.ranges(), HIGHEST_WITHOUT_PYRAMID);
        let is_unrolled =
            helper.is_none() && stage.steps.len() <= MOST_STEPS_TO_UNROLL && stage.ranges().next().is_none();
        Self { stage: stage.clone(), helper, pyramids, fixed, columns, is_unrolled }
    }

    /// A short formula waits for memory, and a second row gives it more loads to wait for at once.
    pub fn rows_per_item(&self) -> usize {
        if self.is_unrolled { 2 } else { 1 }
    }

    /// The name of one of its kernels.
    pub fn name(&self, kernel: &str) -> String {
        self.helper.map_or(kernel.into(), |helper| format!("{kernel}_{helper}"))
    }

    pub fn source<T: Real>(&self) -> String {
        let preparations = if self.pyramids.terms.is_empty() { String::new() } else { self.preparations() };
        preparations + &self.formula::<T>()
    }

    fn pyramid(&self, index: usize, k: &str) -> String {
        format!("(FIXED + {} + ({index}{k}) * pyramid_len)", self.fixed.len())
    }

    fn preparations(&self) -> String {
        let (all, follows) = (&self.pyramids.terms, |a: &Terms, b: &Terms| self.terms_follow(a, b));
        let lowest = self.by_columns(all, follows, |index, terms, k| {
            self.with_factors(terms, k, |terms| {
                format!("{}[entry] = window({terms}, entry * FAN, FAN);", self.pyramid(index, k))
            })
        });
        let next = self.by_columns(all, follows, |index, Terms { fold, .. }, k| {
            format!("    raise_entry({fold:?}, {} + start, count, entry);\n", self.pyramid(index, k))
        });
        let entry = "    const long entry = get_global_id(0);\n";
        let [lowest_level, next_level, fixed_ranges] =
            ["lowest_level", "next_level", "fixed_ranges"].map(|it| self.name(it));
        let mut text = format!(
            "\nkernel void {lowest_level}(ARGUMENTS) {{\n{entry}    if (entry >= extent / FAN) return;\n{lowest}}}\n\
             \nkernel void {next_level}(ARGUMENTS, long start, long count) {{\n{entry}    \
             if (entry >= count / FAN) return;\n{next}}}\n"
        );
        if !self.fixed.is_empty() {
            text += &format!(
                "\nkernel void {fixed_ranges}(ARGUMENTS) {{\n    if (get_global_id(0) > 0) return;\n"
            );
            let follows = |a: &Range, b: &Range| self.follows(a, b);
            text += &self.by_columns(&self.fixed, follows, |index, range, k| {
                self.with_factors(&range.terms, k, |terms| {
                    format!("FIXED[{index}{k}] = {};", self.range(range, terms, k))
                })
            });
            text += "}\n";
        }
        text
    }

    /// The kernel. It loads the single cells of all its rows first, so that they wait for memory together.
    fn formula<T: Real>(&self) -> String {
        let (top, bottom) =
            if self.helper.is_some() { (0, "helper_len - 1") } else { (1, "(long)result_len") };
        let mut text = format!(
            "\nkernel void {}(ARGUMENTS) {{\n    \
             const long first = get_group_id(0) * get_local_size(0) * {} + get_local_id(0) + {top};\n    long row;\n",
            self.name("formula"),
            self.rows_per_item()
        );
        for turn in 0..self.rows_per_item() {
            text += &format!("    row = min(first + {turn} * (long)get_local_size(0), {bottom});\n");
            for (id, node) in &self.stage.steps {
                let &Node::Cell { column, row, .. } = node else { continue };
                let column = self.columns.at(column, "");
                text += &match (row, self.helper) {
                    // The task's check has made sure that this row exists.
                    (Row::Relative(0), None) => {
                        format!("    const real x{id}_{turn} = {column}.cells[row - FIRST_ROW];\n")
                    }
                    _ => format!("    const real x{id}_{turn} = cell({column}, {});\n", row_of(row)),
                };
            }
        }
        for turn in 0..self.rows_per_item() {
            text += &format!("    row = first + {turn} * get_local_size(0);\n    if (row <= {bottom}) {{\n");
            text += &indented(&self.row::<T>(turn));
            text += "    }\n";
        }
        text + "}\n"
    }

    /// Checks take a third of a short formula's instructions, and change nothing where every value is finite. So it
    /// runs without them first, and the sum of a few values tells whether that was so.
    fn row<T: Real>(&self, turn: usize) -> String {
        let place = self
            .helper
            .map_or("result, row - 1".into(), |helper| format!("helpers, {helper} * helper_len + row"));
        let store = format!("    AT({place}) = v{};\n", self.stage.result());
        let checked = self.values::<T>(turn, true) + &store;
        if !self.is_unrolled {
            return checked;
        }
        let sum = Vec::from_iter(witnesses(&self.stage).map(|id| format!("v{id}"))).join(" + ");
        let unchecked = self.values::<T>(turn, false);
        let store = indented(&store);
        let checked = indented(&checked);
        format!("{unchecked}    if (isfinite({sum})) {{\n{store}    }} else {{\n{checked}    }}\n")
    }

    fn values<T: Real>(&self, turn: usize, is_checked: bool) -> String {
        let mut text = String::new();
        for (id, node) in &self.stage.steps {
            let value = match node {
                Node::Constant(constant) => literal::<T>(constant.get()),
                Node::Cell { .. } if !is_checked => format!("x{id}_{turn}"),
                Node::Cell { is_in_range: true, .. } => format!("in_range(x{id}_{turn})"),
                Node::Cell { .. } => format!("alone(x{id}_{turn})"),
                Node::Each(_) => unreachable!("the parser has replaced it"),
                Node::Beyond(ends) => {
                    let [start, end] = rows_between(*ends);
                    format!("max({end} - max({start}, helper_len), 0L)")
                }
                Node::Apply { function, operands } => {
                    let names: Vec<_> = operands.iter().map(|operand| format!("v{operand}")).collect();
                    let call = format!("{}({})", function.name_in_kernel, names.join(", "));
                    let after = |result| {
                        names.iter().rfold(result, |result, name| format!("after({name}, {result})"))
                    };
                    match function.errors {
                        _ if !is_checked => call,
                        Errors::Handled => call,
                        Errors::Dividing => after(format!("{} == 0 ? DIV_ERROR : checked({call})", names[1])),
                        Errors::Checked => after(format!("checked({call})")),
                    }
                }
                Node::Total { fold, parts, is_residual } => {
                    text += &format!("    total t{id} = single(neutral({fold:?}));\n");
                    let follows = |a: &Part, b: &Part| matches!((a, b), (Part::Range(a), Part::Range(b)) if self.follows(a, b));
                    text += &self.by_columns(parts, follows, |_, part, k| self.part(*id, *fold, part, k));
                    if *is_residual { format!("residual(t{id})") } else { format!("finish({fold:?}, t{id})") }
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
        for run in items.chunk_by(|a, b| self.columns.are_in_one_table && follows(a, b)) {
            if run.len() > 1 {
                text += &format!("    for (int k = 0; k < {}; k++)\n", run.len());
            }
            text += &statement(index, &run[0], if run.len() > 1 { " + k" } else { "" });
            index += run.len();
        }
        text
    }

    fn terms_follow(&self, a: &Terms, b: &Terms) -> bool {
        a.next_column() == *b && b.factors.iter().all(|factor| factor.column != self.columns.count)
    }

    /// Whether `b` is `a` one column on, and so is everything that is prepared for it.
    fn follows(&self, a: &Range, b: &Range) -> bool {
        let next = |index: Option<usize>| index.map(|index| index + 1);
        a.ends == b.ends
            && self.terms_follow(&a.terms, &b.terms)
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
                None => self.with_factors(&range.terms, k, |terms| merge(self.range(range, terms, k))),
            },
            Part::Matches(matches) => self.with_factors(&matches.range.terms, k, |terms| {
                let pyramid = self.pyramids.index(&matches.range).expect("a range that grows has a pyramid");
                let total = format!("between({terms}, {}, extent, low, high - 1)", self.pyramid(pyramid, k));
                format!("{}if (low < high) {}", self.stretch(matches), merge(total))
            }),
        }
    }

    /// The statements that find the places `low` and `high` in a sorted column.
    fn stretch(&self, Matches { order, bounds, rows, .. }: &Matches) -> String {
        let (index, std::ops::Range { start, end }) = (order.index, &order.rows);
        let mut statements =
            vec![format!("long low = 0, high = min({end}L, helper_len) - min({start}L, helper_len);")];
        for bound in bounds {
            let (end, keys) = (if bound.is_upper { "high" } else { "low" }, self.columns.at(bound.key, ""));
            let (value, is_after_equals) = (bound.value, bound.is_after_equals);
            statements.push(format!(
                "{end} = place_of_key(ORDER({index}), {keys}, low, high, v{value}, {is_after_equals});"
            ));
        }
        for (end, row) in ["low", "high"].into_iter().zip(rows.iter().copied().flat_map(rows_between)) {
            statements.push(format!("{end} = place_of_row(ORDER({index}), low, high, {row});"));
        }
        statements.into_iter().map(|statement| statement + "\n        ").collect()
    }

    /// A block with the factors of `terms`, around a statement made from the arguments that stand for them.
    fn with_factors(&self, terms: &Terms, k: &str, statement: impl FnOnce(&str) -> String) -> String {
        let factors = terms.factors.iter().map(|&Factor { column, shift, pinned }| {
            let column = self.columns.at(column, k);
            match (shift, pinned) {
                (0, false) => column,
                (_, false) => format!("shifted({column}, {shift})"),
                (_, true) => format!("shifted({column}, {shift} - row)"),
            }
        });
        let statement = statement(&format!("{:?}, factors, {}", terms.fold, terms.factors.len()));
        let factors = factors.collect::<Vec<_>>().join(", ");
        format!("    {{\n        const column factors[] = {{{factors}}};\n        {statement}\n    }}\n")
    }

    fn range(&self, range: &Range, terms: &str, k: &str) -> String {
        let [a, b] = range.ends;
        match (self.pyramids.index(range), range.height()) {
            (Some(index), _) if Pyramids::is_needed(range, HIGHEST_WITHOUT_PYRAMID) => {
                format!("between({terms}, {}, extent, {}, {})", self.pyramid(index, k), row_of(a), row_of(b))
            }
            (_, height) => {
                let height = height.expect("a range that grows has a pyramid");
                format!("window({terms}, {}, {height})", row_of(a.min(b)))
            }
        }
    }
}

/// Steps that are all finite only if every step is.
fn witnesses(stage: &Stage) -> impl Iterator<Item = NodeId> {
    let is_told = |id| {
        stage.steps.iter().any(|(_, node)| {
            matches!(node, Node::Apply { function, operands } if operands[..function.telling_operands()].contains(&id))
        })
    };
    stage.steps.iter().map(|&(id, _)| id).filter(move |&id| !is_told(id))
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

/// The first row between two ends, and the one after the last.
fn rows_between(ends: [Row; 2]) -> [String; 2] {
    let [a, b] = ends.map(|end| format!("(long)({})", row_of(end)));
    [format!("min({a}, {b})"), format!("max({a}, {b}) + 1")]
}

fn literal<T: Real>(value: T) -> String {
    match value {
        _ if value.is(T::EMPTY) => "EMPTY".into(),
        _ if value.is(T::DIV_ERROR) => "DIV_ERROR".into(),
        _ if value.is(T::VALUE_ERROR) => "VALUE_ERROR".into(),
        _ if !value.finite() => "NUM_ERROR".into(),
        _ => format!("{value:e}{}", if T::IS_DOUBLE { "" } else { "f" }),
    }
}
