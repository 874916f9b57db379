//! `SUMIF`, `COUNTIFS` and their like.
//!
//! Criteria that are the same for every row are part of the term. For those that change from row to row, the terms
//! are sorted by their keys once, and each row then finds its own by bisection.

use super::names::Conditional;
use super::parser::{Meaning, Operand, Parser};
use super::{MAX_ROW, Parsed, Span};
use crate::formula::functions::{self, KEY_AT_MOST, KEY_EQUAL, KEY_LESS, KEY_UNEQUAL};
use crate::formula::program::{Bound, Cells, Constant, Matches, Node, NodeId, Part};
use crate::formula::range::{Range, Row, Terms, between};
use crate::formula::total::Fold;

/// Up to this many cells, testing each takes less time than sorting.
const FEW_CELLS: i64 = 32;

/// A relation between each key of a range and a value.
#[derive(Clone, Copy)]
struct Criterion {
    key: NodeId,
    relation: &'static str,
    value: NodeId,
}

impl Parser<'_> {
    pub fn conditional(
        &mut self,
        total: Conditional,
        has_many: bool,
        arguments: &mut [Operand],
        span: &Span,
    ) -> Parsed<NodeId> {
        let (values, pairs) = match (total, has_many) {
            (Conditional::Count, _) => (0, 0..arguments.len()),
            (_, true) => (0, 1..arguments.len()),
            (_, false) => (if arguments.len() == 3 { 2 } else { 0 }, 0..2),
        };
        if pairs.len() % 2 == 1 {
            return Err(self.error(&arguments[pairs.end - 1].span, "this range has no criterion after it"));
        }
        let ranges = Vec::from_iter(std::iter::once(values).chain(pairs.clone().step_by(2)));
        for &index in &ranges {
            arguments[index].widen();
            if !matches!(arguments[index].meaning, Meaning::Cells(_)) {
                return Err(self.error(&arguments[index].span, "expected a range or a column here"));
            }
        }
        let each =
            self.alike("the ranges", &Vec::from_iter(ranges.iter().map(|&index| &arguments[index])))?;
        let (mut criteria, mut givens) = (Vec::new(), Vec::new());
        for (&cells, criterion) in each[1..].iter().zip(arguments[pairs].iter().skip(1).step_by(2)) {
            let (relation, given) = match criterion.meaning {
                Meaning::Criterion(relation, given) => (relation, given),
                _ => ("=", self.given(criterion)?),
            };
            let [key, value] = [cells, given].map(|it| self.program.apply(&functions::KEY, &[it]));
            criteria.push(Criterion { key, relation, value });
            givens.push(given);
        }
        let result = match total {
            Conditional::Sum => self.total_if(Fold::Sum, each[0], &criteria, span)?,
            Conditional::Count => {
                let one = self.program.number(1.0);
                self.total_if(Fold::Sum, one, &criteria, span)?
            }
            Conditional::Average => {
                let [sum, count] =
                    [Fold::Sum, Fold::Count].map(|fold| self.total_if(fold, each[0], &criteria, span));
                self.program.apply(&functions::DIVIDE, &[sum?, count?])
            }
        };
        // A criterion that is an error makes the result one.
        Ok(givens
            .into_iter()
            .rfold(result, |result, given| self.program.apply(&functions::AFTER, &[given, result])))
    }

    /// The value that a criterion compares with.
    pub fn given(&mut self, operand: &Operand) -> Parsed<NodeId> {
        if self.is_in_sum_of_products && operand.is_bare_name {
            let message = "in SUMPRODUCT this is the whole column, but a criterion is one value; [@name] is this row's cell";
            return Err(self.error(&operand.span, message));
        }
        self.value(operand)
    }

    /// The value after the `&` of a criterion. An empty cell leaves the relation without its number, and is not 0.
    pub fn joined(&mut self, operand: &Operand) -> Parsed<NodeId> {
        let value = self.given(operand)?;
        let program = &mut self.program;
        let &Node::Cell { column, row, .. } = program.node(value) else { return Ok(value) };
        let cell = program.cell_in_range(column, row);
        let is_blank = program.apply(&functions::IS_BLANK, &[cell]);
        let error = program.add(Node::Constant(Constant::VALUE_ERROR));
        Ok(program.apply(&functions::IF, &[is_blank, error, value]))
    }

    /// `value` where the criteria are met, and nothing elsewhere.
    fn kept<'c>(&mut self, value: NodeId, criteria: impl IntoIterator<Item = &'c Criterion>) -> NodeId {
        criteria.into_iter().fold(value, |kept, &Criterion { key, relation, value }| {
            let (function, operands) = match relation {
                "=" => (&KEY_EQUAL, [key, value]),
                "<>" => (&KEY_UNEQUAL, [key, value]),
                "<" => (&KEY_LESS, [key, value]),
                ">" => (&KEY_LESS, [value, key]),
                "<=" => (&KEY_AT_MOST, [key, value]),
                _ => (&KEY_AT_MOST, [value, key]),
            };
            let operands = [self.program.apply(function, &operands), kept, self.program.empty()];
            self.program.apply(&functions::IF, &operands)
        })
    }

    fn total_if(&mut self, fold: Fold, value: NodeId, criteria: &[Criterion], span: &Span) -> Parsed<NodeId> {
        let whole = self.kept(value, criteria);
        let ranges = self.program.ranges_in(whole);
        let lead = Cells::lead(&ranges);
        let (mut moving, fixed): (Vec<_>, Vec<_>) =
            criteria.iter().copied().partition(|it| self.program.moves(it.value));
        moving.sort_by_key(|criterion| criterion.relation != "=");
        let is_fixed = lead.ends[0].is_fixed();
        let is_one_stretch = match &moving[moving.partition_point(|criterion| criterion.relation == "=")..] {
            [] => true,
            [_] => is_fixed,
            bounds @ [first, ..] => {
                is_fixed && bounds.iter().all(|it| it.key == first.key && it.relation != "<>")
            }
        };
        let move_alike = ranges.iter().all(|cells| cells.ends[0].is_fixed() == is_fixed);
        if moving.is_empty() || lead.is_small(FEW_CELLS) || !is_one_stretch || !move_alike {
            return self.parts(fold, whole, span).map(|parts| self.program.total(fold, parts));
        }
        let (term, mut parts) = (self.kept(value, &fixed), Vec::new());
        for step in 0..lead.width {
            self.count_ranges(criteria.len(), span)?;
            parts.extend(self.matches(fold, term, &moving, lead, step).into_iter().map(Part::Matches));
        }
        parts.extend(self.beyond_table(fold, whole, lead));
        Ok(self.program.total(fold, parts))
    }

    /// The stretch of sorted terms that meets the criteria, in the ranges' column `step`. There are two for `<>`.
    fn matches(
        &mut self,
        fold: Fold,
        term: NodeId,
        criteria: &[Criterion],
        lead: Cells,
        step: usize,
    ) -> Vec<Matches> {
        let keys =
            Vec::from_iter(criteria.iter().map(|criterion| self.helper_column(criterion.key, lead, step)));
        let largest = self.program.add(Node::Constant(Constant::LARGEST));
        let mut stretches = vec![Vec::new()];
        for (&key, &Criterion { relation, value, .. }) in keys.iter().zip(criteria) {
            let from = |is_after_equals| Bound { key, value, is_upper: false, is_after_equals };
            let to = |is_after_equals| Bound { key, value, is_upper: true, is_after_equals };
            let bounds = &mut stretches[0];
            match relation {
                "=" => bounds.extend([from(false), to(true)]),
                "<" | "<=" => bounds.push(to(relation == "<=")),
                ">" | ">=" => bounds.extend([from(relation == ">"), Bound { value: largest, ..to(true) }]),
                _ => stretches = [to(false), from(true)].map(|last| [&bounds[..], &[last]].concat()).into(),
            }
        }
        let (terms, is_fixed) = (self.helper_column(term, lead, step), lead.ends[0].is_fixed());
        let rows = if is_fixed { between(lead.ends, 0) } else { 0..MAX_ROW };
        let (sorted, order) = self.program.sorted_column(terms, keys, rows);
        let range = Range { terms: Terms::of_column(fold, sorted), ends: [Row::Relative(0), Row::Fixed(0)] };
        let rows = (!is_fixed).then_some(lead.ends);
        stretches
            .into_iter()
            .map(|bounds| Matches { range: range.clone(), order: order.clone(), bounds, rows })
            .collect()
    }
}
