//! Turns a call into operations, and checks its arguments.

use super::names::{self, Definition, Summary};
use super::parser::{Meaning, Operand, Parser};
use super::{MAX_HELPERS, MAX_WEIGHTS, Parsed, Span};
use crate::formula::functions::{self, Function};
use crate::formula::program::{Cells, Node, NodeId, Part};
use crate::formula::range::{Factor, Terms};
use crate::formula::total::Fold;

impl Parser<'_> {
    /// `arguments` is `None` if no parenthesis follows the name.
    pub fn call(&mut self, name: &str, span: &Span, arguments: Option<Vec<Operand>>) -> Parsed<NodeId> {
        let Some((name, form)) = names::find(name) else {
            let known = names::all().map(|(name, _)| name).collect::<Vec<_>>().join(" ");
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
            let plural = if fewest == 1 { "" } else { "s" };
            let wanted = match most - fewest {
                0 => format!("{most} argument{plural}"),
                1 => format!("{fewest} or {most} arguments"),
                _ if most == usize::MAX => format!("at least {fewest} argument{plural}"),
                _ => format!("{fewest} to {most} arguments"),
            };
            let place = arguments.get(most).map_or(span, |extra| &extra.span);
            return Err(self.error(place, format!("{name} takes {wanted}, not {}", arguments.len())));
        }
        let node = match form {
            Definition::Truth(truth) => self.program.number(truth.into()),
            Definition::Constant(number) => self.program.number(number),
            Definition::Plain(function) => self.plain(function, &arguments)?,
            Definition::Kind(function) => self.kind(function, &arguments[0])?,
            Definition::Summary(summary) => {
                if let [only] = &mut arguments[..] {
                    only.widen();
                }
                self.summary(summary, &arguments)?
            }
            Definition::SumOfProducts => self.sum_of_products(&mut arguments)?,
            Definition::Conditional { total, has_many } => {
                self.conditional(total, has_many, &mut arguments, span)?
            }
            Definition::Regression(regression) => self.regression(regression, &mut arguments)?,
            Definition::PresentValue => self.present_value(&mut arguments)?,
        };
        if self.program.size()[1] > MAX_HELPERS {
            return Err(self.error(span, format!("a formula may need at most {MAX_HELPERS} helper columns")));
        }
        Ok(node)
    }

    fn plain(&mut self, function: &'static Function, arguments: &[Operand]) -> Parsed<NodeId> {
        let mut operands =
            arguments.iter().map(|argument| self.value(argument)).collect::<Parsed<Vec<_>>>()?;
        let missing = &function.defaults[function.defaults.len() + operands.len() - function.arity..];
        operands.extend(missing.iter().map(|&default| self.program.number(default)));
        Ok(self.program.apply(function, &operands))
    }

    /// It sees a cell before that becomes 0 or an error.
    fn kind(&mut self, function: &'static Function, argument: &Operand) -> Parsed<NodeId> {
        let value = self.value(argument)?;
        let cell = match (argument.meaning, self.program.node(value)) {
            (Meaning::Cells(_), &Node::Cell { column, row, .. }) => self.program.cell_in_range(column, row),
            (Meaning::Cells(_), alone) => alone.operands()[0],
            _ => value,
        };
        Ok(self.program.apply(function, &[cell]))
    }

    /// The parts that total what `term` makes of each value and cell among the arguments.
    pub fn parts_of(
        &mut self,
        fold: Fold,
        arguments: &[Operand],
        term: impl Fn(&mut Self, NodeId) -> NodeId,
    ) -> Parsed<Vec<Part>> {
        let mut parts = Vec::new();
        for argument in arguments {
            let each = self.each(argument)?;
            let term = term(self, each);
            parts.extend(self.parts(fold, term, &argument.span)?);
        }
        Ok(parts)
    }

    fn total(
        &mut self,
        fold: Fold,
        arguments: &[Operand],
        term: impl Fn(&mut Self, NodeId) -> NodeId,
    ) -> Parsed<NodeId> {
        self.parts_of(fold, arguments, term).map(|parts| self.program.total(fold, parts))
    }

    fn summary(&mut self, summary: Summary, arguments: &[Operand]) -> Parsed<NodeId> {
        let mut total = |fold| self.total(fold, arguments, |_, cell| cell);
        match summary {
            Summary::Total(Fold::Product) => {
                let (product, count) = (total(Fold::Product)?, total(Fold::Count)?);
                // That of nothing is 0.
                let any = self.program.apply(&functions::SIGN, &[count]);
                Ok(self.program.apply(&functions::MULTIPLY, &[product, any]))
            }
            Summary::Total(fold) => total(fold),
            Summary::Average => {
                let operands = [total(Fold::Sum)?, total(Fold::Count)?];
                Ok(self.program.apply(&functions::DIVIDE, &operands))
            }
            Summary::CountFilled => self.total(Fold::Sum, arguments, |parser, cell| {
                let is_blank = parser.program.apply(&functions::IS_BLANK, &[cell]);
                parser.program.apply(&functions::NOT, &[is_blank])
            }),
            Summary::SumOfSquares => self.total(Fold::Sum, arguments, |parser, cell| {
                let term = parser.program.term(cell);
                parser.program.apply(&functions::MULTIPLY, &[term; 2])
            }),
            Summary::Variance { is_sample } => self.variance(arguments, is_sample),
            Summary::Deviation { is_sample } => {
                self.variance(arguments, is_sample).map(|it| self.program.apply(&functions::SQRT, &[it]))
            }
        }
    }

    fn sum_of_products(&mut self, arguments: &mut [Operand]) -> Parsed<NodeId> {
        arguments.iter_mut().for_each(Operand::widen);
        let factors = self.alike("SUMPRODUCT's arguments", &Vec::from_iter(&*arguments))?;
        let cells = |argument: &Operand| {
            if let Meaning::Cells(cells) = argument.meaning { Some(cells) } else { None }
        };
        let parts = match arguments.iter().map(cells).collect::<Option<Vec<_>>>() {
            Some(ranges) => self.products_of_ranges(&ranges, &arguments[0].span)?,
            None => {
                let terms = Vec::from_iter(factors.into_iter().map(|factor| self.program.term(factor)));
                let product =
                    terms.into_iter().reduce(|a, b| self.program.apply(&functions::MULTIPLY, &[a, b]));
                self.parts(Fold::Sum, product.expect("the arity was checked"), &arguments[0].span)?
            }
        };
        Ok(self.program.total(Fold::Sum, parts))
    }

    /// Whole ranges need no helper column, and a fixed one may weigh a sliding one.
    fn products_of_ranges(&mut self, ranges: &[Cells], span: &Span) -> Parsed<Vec<Part>> {
        let lead = Cells::lead(ranges);
        let pinned = |cells: &Cells| cells.ends[0].is_fixed() != lead.ends[0].is_fixed();
        if ranges.iter().any(pinned) && lead.height() > Some(MAX_WEIGHTS) {
            let message = format!("a sliding range times a fixed one may have at most {MAX_WEIGHTS} rows");
            return Err(self.error(span, message));
        }
        let part = |step: usize| {
            let factor = |cells: &Cells| Factor {
                column: cells.column + step,
                shift: cells.below(lead),
                pinned: pinned(cells),
            };
            self.range(
                Terms { fold: Fold::Sum, factors: ranges.iter().map(factor).collect() },
                lead.ends,
                span,
            )
        };
        (0..lead.width).map(part).collect()
    }
}
