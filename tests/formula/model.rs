//! A second, plain statement of the language: one row at a time, one cell at a time.

use std::fmt;

use cerium::formula::{Cell, CellError};
use fastrand::Rng;

/// A row as it is written for row 2.
#[derive(Clone, Copy)]
pub struct Row {
    pub number: usize,
    pub fixed: bool,
}

pub enum Expression {
    Number(f64),
    Cell(usize, Row),
    Range([usize; 2], [Row; 2]),
    Operator(&'static str, Box<[Expression; 2]>),
    Call(&'static str, Vec<Expression>),
}

impl fmt::Display for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let address = |column: usize, row: Row| {
            format!("{}{}{}", char::from(b'A' + column as u8), if row.fixed { "$" } else { "" }, row.number)
        };
        match self {
            Self::Number(number) => write!(f, "{number}"),
            Self::Cell(column, row) => write!(f, "{}", address(*column, *row)),
            Self::Range([a, b], [from, to]) => write!(f, "{}:{}", address(*a, *from), address(*b, *to)),
            Self::Operator(operator, sides) => write!(f, "({}{operator}{})", sides[0], sides[1]),
            Self::Call(name, arguments) => {
                write!(f, "{name}({})", arguments.iter().map(Self::to_string).collect::<Vec<_>>().join(","))
            }
        }
    }
}

type Value = Result<f64, CellError>;

pub struct Model<'a> {
    pub table: &'a [Vec<Cell>],
    /// The index of the row to compute.
    pub index: usize,
    /// Whether to round as `f32` does.
    pub single: bool,
    /// If there is one, each result that a worker may round differently is moved by a few units.
    pub noise: Option<Rng>,
}

impl Model<'_> {
    pub fn cell(&mut self, expression: &Expression) -> Cell {
        self.value(expression).map_or_else(Cell::Error, Cell::Number)
    }

    fn rounded(&self, x: f64) -> Value {
        let x = if self.single { f64::from(x as f32) } else { x };
        if x.is_finite() { Ok(x) } else { Err(CellError::Number) }
    }

    fn unit(&self) -> f64 {
        if self.single { f32::EPSILON.into() } else { f64::EPSILON }
    }

    fn inexact(&mut self, x: f64) -> Value {
        let units = self.noise.as_mut().map_or(0.0, |noise| [-6.0, -3.0, 3.0, 6.0][noise.usize(..4)]);
        self.rounded(x * (1.0 + units * self.unit()))
    }

    fn value(&mut self, expression: &Expression) -> Value {
        match expression {
            Expression::Number(number) => self.rounded(*number),
            Expression::Range(..) => unreachable!("a range is only an argument of a total"),
            Expression::Cell(..) => match self.cells(expression)[0] {
                Cell::Number(number) => self.rounded(number),
                Cell::Error(error) => Err(error),
                Cell::Empty => Ok(0.0),
                _ => Err(CellError::Value),
            },
            Expression::Operator(operator, sides) => self.call(operator, &sides[..]),
            Expression::Call(name, arguments) => self.call(name, arguments),
        }
    }

    /// An argument of a total, column by column.
    fn cells(&mut self, expression: &Expression) -> Vec<Cell> {
        let ([first, last], rows) = match *expression {
            Expression::Cell(column, row) => ([column; 2], [row; 2]),
            Expression::Range(columns, rows) => (columns, rows),
            _ => return vec![self.cell(expression)],
        };
        let [a, b] = rows.map(|row| if row.fixed { row.number } else { row.number + self.index });
        let mut cells = Vec::new();
        for column in &self.table[first..=last] {
            let at = |row: usize| {
                row.checked_sub(2).map_or(Cell::Text, |at| *column.get(at).unwrap_or(&Cell::Empty))
            };
            cells.extend((a.min(b)..=a.max(b)).map(at));
        }
        cells
    }

    /// `None` for what a range skips.
    fn term(&self, cell: Cell) -> Option<Value> {
        match cell {
            Cell::Number(number) => Some(self.rounded(number)),
            Cell::Error(error) => Some(Err(error)),
            _ => None,
        }
    }

    /// Neumaier's sum.
    fn sum(&mut self, terms: &[f64]) -> Value {
        let (mut sum, mut lost) = (0.0, 0.0);
        for &term in terms {
            let next: f64 = sum + term;
            lost += if f64::abs(sum) > term.abs() { sum - next + term } else { term - next + sum };
            sum = next;
        }
        let size: f64 = terms.iter().map(|term| term.abs()).sum();
        if !self.single && (sum + lost).abs() < (size * 2f64.powi(-49)).min(0.005) {
            return Ok(0.0);
        }
        let is_exact = lost == 0.0 && self.rounded(sum) == Ok(sum);
        if is_exact { Ok(sum) } else { self.inexact(sum + lost) }
    }

    fn total(&mut self, name: &str, arguments: &[Expression]) -> Value {
        let cells: Vec<_> = arguments.iter().map(|argument| self.cells(argument)).collect();
        let terms: Vec<Value> = if name == "SUMPRODUCT" {
            let times = |product: f64, cell| self.rounded(product * self.term(cell).unwrap_or(Ok(0.0))?);
            (0..cells[0].len()).map(|at| cells.iter().map(|cells| cells[at]).try_fold(1.0, times)).collect()
        } else {
            cells.concat().into_iter().filter_map(|cell| self.term(cell)).collect()
        };
        if name == "COUNT" {
            return Ok(terms.iter().flatten().count() as f64);
        }
        let terms = terms.into_iter().collect::<Result<Vec<_>, _>>()?;
        match name {
            "MIN" => Ok(terms.into_iter().reduce(f64::min).unwrap_or(0.0)),
            "MAX" => Ok(terms.into_iter().reduce(f64::max).unwrap_or(0.0)),
            "AND" | "OR" if terms.is_empty() => Err(CellError::Value),
            "AND" => Ok(terms.iter().all(|&term| term != 0.0).into()),
            "OR" => Ok(terms.iter().any(|&term| term != 0.0).into()),
            "AVERAGE" if terms.is_empty() => Err(CellError::DivisionByZero),
            "AVERAGE" => self.sum(&terms).and_then(|sum| self.rounded(sum / terms.len() as f64)),
            _ => self.sum(&terms),
        }
    }

    /// `x` in the 15 digits that a spreadsheet shows.
    fn visible(&self, x: f64) -> f64 {
        if self.single || x.abs() >= 1e12 { x } else { format!("{x:.14e}").parse().unwrap() }
    }

    fn are_near(&self, x: f64, y: f64) -> bool {
        let are_whole = [x, y].iter().all(|x| x.fract() == 0.0 && x.abs() <= 2f64.powi(53));
        !self.single && !are_whole && (x - y).abs() < 2f64.powi(-48) * x.abs().min(y.abs())
    }

    /// Rounds the digits that `x` is printed with.
    fn round(&mut self, x: f64, digits: i32) -> Value {
        let printed = if self.single { (x as f32).to_string() } else { self.visible(x).to_string() };
        let scaled: f64 = format!("{printed}e{digits}").parse().unwrap();
        if scaled.abs() > if self.single { 1e5 } else { 1e13 } {
            return self.inexact(if scaled.is_finite() { scaled.round() / 10f64.powi(digits) } else { x });
        }
        self.rounded(format!("{}e{}", scaled.round(), -digits).parse().unwrap())
    }

    fn call(&mut self, name: &str, arguments: &[Expression]) -> Value {
        match name {
            "SUM" | "AVERAGE" | "MIN" | "MAX" | "COUNT" | "SUMPRODUCT" | "AND" | "OR" => {
                return self.total(name, arguments);
            }
            "IF" => {
                return self
                    .value(&arguments[0])
                    .and_then(|test| self.value(&arguments[1 + usize::from(test == 0.0)]));
            }
            "IFERROR" => return self.value(&arguments[0]).or_else(|_| self.value(&arguments[1])),
            _ => {}
        }
        let values = arguments.iter().map(|argument| self.value(argument)).collect::<Result<Vec<_>, _>>()?;
        // Adding 0 drops the sign of a negative zero.
        let (x, y) = (values[0] + 0.0, values[values.len() - 1] + 0.0);
        // Noise would seldom make two numbers equal by itself.
        let may_be_equal = (x - y).abs() < 32.0 * self.unit() * y.abs();
        let x = if may_be_equal && self.noise.as_mut().is_some_and(Rng::bool) { y } else { x };
        let inexact = match name {
            "EXP" => x.exp(),
            "LN" => x.ln(),
            "LOG10" => x.log10(),
            "^" | "POWER" if x < 0.0 && (1.0 / y).abs() % 2.0 == 1.0 => -(-x).powf(y),
            "^" | "POWER" => x.powf(y),
            "SIN" => x.sin(),
            "COS" => x.cos(),
            "TAN" => x.tan(),
            "ASIN" => x.asin(),
            "ACOS" => x.acos(),
            "ATAN" => x.atan(),
            "ATAN2" => y.atan2(x),
            "SINH" => x.sinh(),
            "COSH" => x.cosh(),
            "TANH" => x.tanh(),
            "COTH" => 1.0 / x.tanh(),
            "ROUND" => return self.round(x, y as i32),
            "/" | "MOD" if y == 0.0 => return Err(CellError::DivisionByZero),
            "INT" => return Ok(self.visible(x).floor()),
            "MOD" if !self.single && (x.fract() != 0.0 || y.fract() != 0.0) => {
                let multiple = self.visible(x / y).floor() * y;
                let is_rest = !self.are_near(x, multiple) && (0.0..=1.0).contains(&((x - multiple) / y));
                return Ok(if is_rest { x - multiple } else { 0.0 });
            }
            "+" if self.are_near(x, -y) => return Ok(0.0),
            "-" | "=" | "<>" | "<" | ">" | "<=" | ">=" if self.are_near(x, y) => {
                return Ok(exact(name, y, y));
            }
            _ => return self.rounded(exact(name, x, y)),
        };
        self.inexact(inexact)
    }
}

fn exact(name: &str, x: f64, y: f64) -> f64 {
    match name {
        "+" => x + y,
        "-" => x - y,
        "*" => x * y,
        "/" => x / y,
        "=" => (x == y).into(),
        "<>" => (x != y).into(),
        "<" => (x < y).into(),
        ">" => (x > y).into(),
        "<=" => (x <= y).into(),
        ">=" => (x >= y).into(),
        "NOT" => (x == 0.0).into(),
        "ABS" => x.abs(),
        "SIGN" if x == 0.0 => 0.0,
        "SIGN" => x.signum(),
        "SQRT" => x.sqrt(),
        "MOD" => (x * y.signum()).rem_euclid(y) * y.signum(),
        _ => unreachable!("the model has no {name}"),
    }
}
