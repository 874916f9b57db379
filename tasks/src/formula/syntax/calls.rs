//! Turns a call into operations, and checks its arguments.

use super::parser::{Meaning, Operand, Parser};
use super::{MAX_RANGES, MAX_ROW, MAX_WEIGHTS, Parsed, Span};
use crate::formula::functions::{self, Definition};
use crate::formula::program::{Node, NodeId, Part};
use crate::formula::range::{Factor, Range, Row, Terms};
use crate::formula::total::Fold;

impl Parser<'_> {
    /// `arguments` is `None` if no parenthesis follows the name.
    pub fn call(&mut self, name: &str, span: &Span, arguments: Option<Vec<Operand>>) -> Parsed<NodeId> {
        let Some((name, form)) = functions::named().find(|(known, _)| known.eq_ignore_ascii_case(name))
        else {
            let known = functions::named().map(|(name, _)| name).collect::<Vec<_>>().join(" ");
            let message = match arguments {
                Some(_) => format!("unknown function `{name}` (there are {known})"),
                None => {
                    format!("unknown name `{name}`; a cell is written like A2, and a header like [{name}]")
                }
            };
            return Err(self.error(span, message));
        };
        let mut arguments = match (arguments, form) {
            (None, Definition::Truth(_)) => Vec::new(),
            (None, _) => return Err(self.error(span, format!("{name} needs parentheses: {name}(…)"))),
            (Some(arguments), _) => arguments,
        };
        let (fewest, most) = form.arity();
        if !(fewest..=most).contains(&arguments.len()) {
            let wanted = match (fewest, most) {
                (1, 1) => "1 argument".into(),
                (_, usize::MAX) => "at least 1 argument".into(),
                _ if fewest == most => format!("{most} arguments"),
                _ => format!("{fewest} or {most} arguments"),
            };
            let place = arguments.get(most).map_or(span, |extra| &extra.span);
            return Err(self.error(place, format!("{name} takes {wanted}, not {}", arguments.len())));
        }
        let takes_columns = match form {
            Definition::Total(_) | Definition::Average => arguments.len() == 1,
            _ => matches!(form, Definition::SumOfProducts),
        };
        for argument in arguments.iter_mut().filter(|argument| takes_columns && argument.is_bare_name) {
            if let Meaning::Cells(_, rows) = &mut argument.meaning {
                *rows = [Row::Fixed(1), Row::Fixed(MAX_ROW)];
            }
        }
        Ok(match form {
            Definition::Truth(truth) => self.program.number(truth.into()),
            Definition::Constant(number) => self.program.number(number),
            Definition::Plain(function) => {
                let mut operands = self.values(&arguments)?;
                operands.resize_with(function.arity, || self.program.number(0.0));
                self.program.apply(function, &operands)
            }
            Definition::Total(fold) => self.total(fold, &arguments)?,
            Definition::Average => {
                let operands = [self.total(Fold::Sum, &arguments)?, self.total(Fold::Count, &arguments)?];
                self.program.apply(&functions::DIVIDE, &operands)
            }
            Definition::SumOfProducts => self.sum_of_products(&arguments)?,
        })
    }

    fn values(&mut self, arguments: &[Operand]) -> Parsed<Vec<NodeId>> {
        arguments.iter().map(|argument| self.value(argument)).collect()
    }

    fn range(&mut self, terms: Terms, ends: [Row; 2], span: &Span) -> Parsed<Part> {
        self.ranges += terms.factors.len();
        if self.ranges > MAX_RANGES {
            let message =
                format!("a formula may have at most {MAX_RANGES} ranges, counting each of their columns");
            return Err(self.error(span, message));
        }
        Ok(Part::Range(Range { terms, ends }))
    }

    fn total(&mut self, fold: Fold, arguments: &[Operand]) -> Parsed<NodeId> {
        let mut parts = Vec::new();
        for argument in arguments {
            match &argument.meaning {
                Meaning::Value(node) => parts.push(Part::Value(*node)),
                Meaning::Cells(columns, ends) => {
                    for column in columns.clone() {
                        let factors = vec![Factor { column, shift: 0, pinned: false }];
                        parts.push(self.range(Terms { fold, factors }, *ends, &argument.span)?);
                    }
                }
            }
        }
        Ok(self.program.add(Node::Total { fold, parts }))
    }

    fn sum_of_products(&mut self, arguments: &[Operand]) -> Parsed<NodeId> {
        let first = OperandShape::of(&arguments[0]);
        if let Some(odd) = arguments.iter().find(|argument| OperandShape::of(argument) != first) {
            let hint = match arguments.iter().any(|argument| argument.is_bare_name) {
                true => "; here [name] is the column below its header, and [@name] this row's cell",
                false => "",
            };
            let message = format!("SUMPRODUCT's arguments must have the same shape in every row{hint}");
            return Err(self.error(&odd.span, message));
        }
        let cells = arguments.iter().map(|argument| match &argument.meaning {
            Meaning::Cells(columns, [from, to]) => Some((*columns.start(), *from.min(to), *from.max(to))),
            Meaning::Value(_) => None,
        });
        let Some(cells) = cells.collect::<Option<Vec<_>>>() else {
            // One is a value, so all are single.
            let mut product = self.program.number(1.0);
            for argument in arguments.chunks(1) {
                let factor = self.total(Fold::Sum, argument)?;
                product = self.program.apply(&functions::MULTIPLY, &[product, factor]);
            }
            return Ok(product);
        };
        // The uppermost range leads, a moving one if there is any, so that no shift leads above the header.
        let (_, from, to) = *cells.iter().min_by_key(|(_, from, _)| from).expect("the arity was checked");
        let pinned = |start: Row| start.is_fixed() && !from.is_fixed();
        if cells.iter().any(|&(_, start, _)| pinned(start)) && to.number() - from.number() >= MAX_WEIGHTS {
            let message = format!("a sliding range times a fixed one may have at most {MAX_WEIGHTS} rows");
            return Err(self.error(&arguments[0].span, message));
        }
        let mut parts = Vec::new();
        for step in 0..first.columns {
            let factors = cells.iter().map(|&(column, start, _)| Factor {
                column: column + step,
                shift: start.number() - from.number(),
                pinned: pinned(start),
            });
            let terms = Terms { fold: Fold::Sum, factors: factors.collect() };
            parts.push(self.range(terms, [from, to], &arguments[0].span)?);
        }
        Ok(self.program.add(Node::Total { fold: Fold::Sum, parts }))
    }
}

/// Equal for arguments that have as many rows and columns as each other, whichever row is computed.
#[derive(PartialEq)]
struct OperandShape {
    columns: usize,
    grows: bool,
    distance: i64,
}

impl OperandShape {
    fn of(argument: &Operand) -> Self {
        match &argument.meaning {
            Meaning::Value(_) => Self { columns: 1, grows: false, distance: 0 },
            Meaning::Cells(columns, [from, to]) => Self {
                columns: columns.clone().count(),
                grows: from.is_fixed() != to.is_fixed(),
                distance: from.max(to).number() - from.min(to).number(),
            },
        }
    }
}
