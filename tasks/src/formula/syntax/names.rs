//! What the names in a formula stand for.

use crate::formula::functions::{self, Function};
use crate::formula::total::Fold;

#[derive(Clone, Copy)]
pub(super) enum Definition {
    Plain(&'static Function),
    /// A function that tells what kind of cell it is given.
    Kind(&'static Function),
    Constant(f64),
    /// A constant that needs no parentheses.
    Truth(bool),
    /// A function of any values and ranges.
    Summary(Summary),
    SumOfProducts,
    /// With `has_many` criteria, its values come first. With one, they come last and may be left out.
    Conditional {
        total: Conditional,
        has_many: bool,
    },
    Regression(Regression),
    PresentValue,
}

#[derive(Clone, Copy)]
pub(super) enum Summary {
    Total(Fold),
    Average,
    CountFilled,
    SumOfSquares,
    Variance { is_sample: bool },
    Deviation { is_sample: bool },
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Conditional {
    Sum,
    Count,
    Average,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Regression {
    Correlation,
    Slope,
    Intercept,
    Forecast,
}

impl Definition {
    /// The fewest and the most arguments.
    pub fn arity(self) -> (usize, usize) {
        match self {
            Self::Plain(function) | Self::Kind(function) => {
                (function.arity - function.defaults.len(), function.arity)
            }
            Self::Constant(_) | Self::Truth(_) => (0, 0),
            Self::Summary(_) | Self::SumOfProducts => (1, usize::MAX),
            Self::Conditional { total: Conditional::Count, has_many: false } => (2, 2),
            Self::Conditional { has_many: false, .. } => (2, 3),
            Self::Conditional { total, .. } => (2 + usize::from(total != Conditional::Count), usize::MAX),
            Self::Regression(Regression::Forecast) => (3, 3),
            Self::Regression(_) => (2, 2),
            Self::PresentValue => (2, usize::MAX),
        }
    }
}

pub(super) fn all() -> impl Iterator<Item = (&'static str, Definition)> {
    let (summary, regression) = (Definition::Summary, Definition::Regression);
    let total = |fold| summary(Summary::Total(fold));
    let conditional = |total, has_many| Definition::Conditional { total, has_many };
    functions::PLAIN.iter().map(|&function| (function.name, Definition::Plain(function))).chain([
        ("TRUNC", Definition::Plain(&functions::ROUNDDOWN)),
        ("NORM.DIST", Definition::Plain(&functions::NORMDIST)),
        ("NORM.INV", Definition::Plain(&functions::NORMINV)),
        ("ISBLANK", Definition::Kind(&functions::IS_BLANK)),
        ("ISNUMBER", Definition::Kind(&functions::IS_NUMBER)),
        ("AND", total(Fold::All)),
        ("OR", total(Fold::Any)),
        ("PI", Definition::Constant(std::f64::consts::PI)),
        ("TRUE", Definition::Truth(true)),
        ("FALSE", Definition::Truth(false)),
        ("SUM", total(Fold::Sum)),
        ("AVERAGE", summary(Summary::Average)),
        ("MIN", total(Fold::Min)),
        ("MAX", total(Fold::Max)),
        ("COUNT", total(Fold::Count)),
        ("COUNTA", summary(Summary::CountFilled)),
        ("PRODUCT", total(Fold::Product)),
        ("SUMSQ", summary(Summary::SumOfSquares)),
        ("SUMPRODUCT", Definition::SumOfProducts),
        ("SUMIF", conditional(Conditional::Sum, false)),
        ("SUMIFS", conditional(Conditional::Sum, true)),
        ("COUNTIF", conditional(Conditional::Count, false)),
        ("COUNTIFS", conditional(Conditional::Count, true)),
        ("AVERAGEIF", conditional(Conditional::Average, false)),
        ("AVERAGEIFS", conditional(Conditional::Average, true)),
        ("VAR", summary(Summary::Variance { is_sample: true })),
        ("VAR.S", summary(Summary::Variance { is_sample: true })),
        ("VARP", summary(Summary::Variance { is_sample: false })),
        ("VAR.P", summary(Summary::Variance { is_sample: false })),
        ("STDEV", summary(Summary::Deviation { is_sample: true })),
        ("STDEV.S", summary(Summary::Deviation { is_sample: true })),
        ("STDEVP", summary(Summary::Deviation { is_sample: false })),
        ("STDEV.P", summary(Summary::Deviation { is_sample: false })),
        ("CORREL", regression(Regression::Correlation)),
        ("SLOPE", regression(Regression::Slope)),
        ("INTERCEPT", regression(Regression::Intercept)),
        ("FORECAST", regression(Regression::Forecast)),
        ("NPV", Definition::PresentValue),
    ])
}

pub(super) fn find(name: &str) -> Option<(&'static str, Definition)> {
    all().find(|(known, _)| known.eq_ignore_ascii_case(name))
}

/// Whether arithmetic on ranges is allowed in a function's arguments. `None` if it is as around the function.
pub(super) fn takes_arrays(name: &str) -> Option<bool> {
    match find(name)?.1 {
        Definition::Plain(_) | Definition::Kind(_) => None,
        definition => Some(matches!(definition, Definition::SumOfProducts)),
    }
}
