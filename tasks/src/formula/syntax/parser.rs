//! Operators and their precedence. Only parentheses recurse, so the limit on nesting bounds the stack.

use std::ops::RangeInclusive;

use super::token::{Token, tokens};
use super::{MAX_CHARACTERS, MAX_COLUMNS, MAX_NESTING, MAX_ROW, ParseError, Parsed, Span};
use crate::formula::Column;
use crate::formula::functions::{self, Function};
use crate::formula::program::{Node, NodeId, Program, ProgramBuilder};
use crate::formula::range::Row;

/// From the loosest to the tightest. All group from the left, `^` too.
static OPERATORS: [&[(&str, &Function)]; 4] = [
    &[
        ("=", &functions::EQUAL),
        ("<>", &functions::UNEQUAL),
        ("<", &functions::LESS),
        (">", &functions::GREATER),
        ("<=", &functions::AT_MOST),
        (">=", &functions::AT_LEAST),
    ],
    &[("+", &functions::ADD), ("-", &functions::SUBTRACT)],
    &[("*", &functions::MULTIPLY), ("/", &functions::DIVIDE)],
    &[("^", &functions::POWER)],
];

/// An expression. Cells stay cells until it is known whether they stand alone or for a range.
pub(super) struct Operand {
    pub meaning: Meaning,
    pub span: Span,
    /// Whether the operand is `[name]` alone, which a total may take for the whole column.
    pub is_bare_name: bool,
}

impl Operand {
    fn computed(node: NodeId, span: Span) -> Self {
        Self { meaning: Meaning::Value(node), span, is_bare_name: false }
    }
}

pub(super) enum Meaning {
    Value(NodeId),
    /// Indices into the program's columns, and the rows of the two corners.
    Cells(RangeInclusive<usize>, [Row; 2]),
}

pub(super) struct Parser<'a> {
    pub text: &'a str,
    pub program: ProgramBuilder,
    pub ranges: usize,
    tokens: Vec<(Token<'a>, Span)>,
    next: usize,
    columns: Vec<Column>,
    depth: usize,
    omitted: &'a [i64],
}

/// `omitted` are the rows that the columns lack, in order.
pub fn parse(text: &str, omitted: &[i64]) -> Parsed<Program> {
    if let Some((start, c)) = text.char_indices().nth(MAX_CHARACTERS) {
        let message = format!("a formula may have at most {MAX_CHARACTERS} characters");
        return Err(ParseError::new(text, start..start + c.len_utf8(), message));
    }
    let tokens = tokens(text)?;
    let columns = columns(text, &tokens)?;
    let mut parser = Parser {
        text,
        program: ProgramBuilder::default(),
        ranges: 0,
        tokens,
        next: 0,
        columns,
        depth: 0,
        omitted,
    };
    parser.take("=");
    let whole = parser.binary(0)?;
    match parser.peek() {
        Token::End => {
            let result = parser.value(&whole)?;
            Ok(parser.program.finish(result, parser.columns))
        }
        Token::Symbol(")") => Err(parser.error_here("this `)` closes nothing")),
        _ => Err(parser.missing_operator("expected an operator")),
    }
}

/// Letters in alphabetical order, so that a range's columns are neighbours, then names as they first appear.
fn columns(text: &str, tokens: &[(Token, Span)]) -> Parsed<Vec<Column>> {
    let (mut letters, mut names) = (std::collections::BTreeSet::new(), Vec::<Column>::new());
    for (token, span) in tokens {
        match *token {
            Token::Cells([first, last], _) => letters.extend((first..=last).take(MAX_COLUMNS + 1)),
            Token::Header(name) | Token::ThisRow(name)
                if !names.iter().any(|known| known.matches(0, name)) =>
            {
                names.push(Column::Named(name.into()));
            }
            _ => {}
        }
        if letters.len() + names.len() > MAX_COLUMNS {
            let message = format!("a formula may read at most {MAX_COLUMNS} columns");
            return Err(ParseError::new(text, span.clone(), message));
        }
    }
    Ok(letters.into_iter().map(Column::Letter).chain(names).collect())
}

/// Where the corners of a range are once some rows are left out. A corner on such a row moves inwards.
fn after_omitting([a, b]: [Row; 2], omitted: &[i64]) -> [Row; 2] {
    // The range as the first row has it tells which corner is the upper.
    let place = |row: Row| (row.at(1), !row.is_fixed());
    let [upper, lower] = if place(a) <= place(b) { [a, b] } else { [b, a] };
    let moved = |row: Row, reach: i64| match row {
        // The end of a whole column stays.
        Row::Fixed(fixed) if fixed < MAX_ROW => {
            Row::Fixed(fixed - omitted.partition_point(|&gap| gap < fixed + reach) as i64)
        }
        _ => row,
    };
    match [moved(upper, 0), moved(lower, 1)] {
        // No row is left, and past the end every cell is empty.
        [Row::Fixed(upper), Row::Fixed(lower)] if lower < upper => [Row::Fixed(MAX_ROW); 2],
        corners => corners,
    }
}

impl<'a> Parser<'a> {
    pub fn error(&self, span: &Span, message: impl Into<String>) -> ParseError {
        ParseError::new(self.text, span.clone(), message)
    }

    /// An operand as one number.
    pub fn value(&mut self, operand: &Operand) -> Parsed<NodeId> {
        match &operand.meaning {
            Meaning::Value(node) => Ok(*node),
            Meaning::Cells(columns, [from, to]) if columns.start() == columns.end() && from == to => {
                Ok(self.program.add(Node::Cell { column: *columns.start(), row: *from }))
            }
            Meaning::Cells(..) => Err(self.error(
                &operand.span,
                "a range can only be a whole argument of SUM, AVERAGE, MIN, MAX, COUNT, SUMPRODUCT, AND or OR",
            )),
        }
    }

    fn peek(&self) -> Token<'a> {
        self.tokens[self.next].0
    }

    fn here(&self) -> Span {
        self.tokens[self.next].1.clone()
    }

    fn since(&self, start: usize) -> Span {
        start..self.tokens[self.next - 1].1.end
    }

    fn error_here(&self, message: impl Into<String>) -> ParseError {
        self.error(&self.here(), message)
    }

    fn missing_operator(&self, message: &str) -> ParseError {
        let hint = if self.at_decimal_comma() { "; a formula's numbers have a decimal point" } else { "" };
        self.error_here(format!("{message}{hint}"))
    }

    fn at_decimal_comma(&self) -> bool {
        let digit = |c: char| c.is_ascii_digit();
        self.peek() == Token::Symbol(",")
            && matches!(self.tokens[self.next - 1].0, Token::Number(_))
            && self.text[..self.here().start].ends_with(digit)
            && self.text[self.here().end..].starts_with(digit)
    }

    fn take(&mut self, symbol: &'static str) -> bool {
        let found = self.peek() == Token::Symbol(symbol);
        self.next += usize::from(found);
        found
    }

    fn computed(&mut self, function: &'static Function, operands: &[NodeId], start: usize) -> Operand {
        Operand::computed(self.program.apply(function, operands), self.since(start))
    }

    fn binary(&mut self, level: usize) -> Parsed<Operand> {
        let Some(operators) = OPERATORS.get(level) else { return self.unary() };
        let mut left = self.binary(level + 1)?;
        while let Some((_, function)) = operators.iter().find(|(symbol, _)| self.take(symbol)) {
            let x = self.value(&left)?;
            let right = self.binary(level + 1)?;
            let y = self.value(&right)?;
            left = self.computed(function, &[x, y], left.span.start);
        }
        Ok(left)
    }

    /// Signs and per cent, which bind tighter than `^`.
    fn unary(&mut self) -> Parsed<Operand> {
        let (start, mut minuses) = (self.here().start, 0);
        while let Token::Symbol(sign @ ("+" | "-")) = self.peek() {
            minuses += usize::from(sign == "-");
            self.next += 1;
        }
        let mut operand = self.primary()?;
        if minuses > 0 {
            let x = self.value(&operand)?;
            operand = match minuses % 2 {
                0 => Operand::computed(x, self.since(start)),
                _ => self.computed(&functions::NEGATE, &[x], start),
            };
        }
        while self.take("%") {
            let operands = [self.value(&operand)?, self.program.number(100.0)];
            operand = self.computed(&functions::DIVIDE, &operands, start);
        }
        Ok(operand)
    }

    fn primary(&mut self) -> Parsed<Operand> {
        let (token, span) = (self.peek(), self.here());
        self.next += 1;
        let meaning = match token {
            Token::Number(number) => Meaning::Value(self.program.number(number)),
            Token::Cells([first, last], rows) => {
                let index = self.column_index(|column| *column == Column::Letter(first));
                Meaning::Cells(index..=index + last - first, after_omitting(rows, self.omitted))
            }
            Token::Header(name) | Token::ThisRow(name) => {
                let index = self.column_index(|column| column.matches(usize::MAX, name));
                Meaning::Cells(index..=index, [Row::Relative(0); 2])
            }
            Token::Word(name) => {
                let arguments = if self.take("(") { Some(self.nested(Self::arguments)?) } else { None };
                Meaning::Value(self.call(name, &span, arguments)?)
            }
            Token::Symbol("(") => {
                let inside = self.nested(|parser| parser.binary(0))?;
                return Ok(Operand { span: self.since(span.start), ..inside });
            }
            Token::Symbol(symbol) => {
                return Err(self.error(&span, format!("expected a value before `{symbol}`")));
            }
            Token::End => return Err(self.error(&span, "expected a value, but the formula ends")),
        };
        Ok(Operand { meaning, span: self.since(span.start), is_bare_name: matches!(token, Token::Header(_)) })
    }

    fn column_index(&self, is_it: impl Fn(&Column) -> bool) -> usize {
        self.columns.iter().position(is_it).expect("the columns were collected from these tokens")
    }

    /// What follows the `(` just taken, and its `)`.
    fn nested<R>(&mut self, inside: impl FnOnce(&mut Self) -> Parsed<R>) -> Parsed<R> {
        let opening = self.tokens[self.next - 1].1.clone();
        if self.depth == MAX_NESTING {
            return Err(self.error(&opening, format!("parentheses may nest at most {MAX_NESTING} deep")));
        }
        self.depth += 1;
        let inside = inside(self)?;
        self.depth -= 1;
        match self.peek() {
            Token::End => Err(self.error(&opening, "this `(` is never closed")),
            _ if self.take(")") => Ok(inside),
            _ => Err(self.missing_operator("expected an operator or `)`")),
        }
    }

    fn arguments(&mut self) -> Parsed<Vec<Operand>> {
        let mut arguments = Vec::new();
        let mut decimal_comma = None;
        let mut semicolons = false;
        let mut more = self.peek() != Token::Symbol(")");
        while more {
            arguments.push(match self.peek() {
                // An omitted argument is 0.
                Token::Symbol("," | ";" | ")") => Operand::computed(self.program.number(0.0), self.here()),
                _ => self.binary(0)?,
            });
            if self.at_decimal_comma() {
                decimal_comma = Some(self.here());
            }
            semicolons |= self.peek() == Token::Symbol(";");
            more = self.take(",") || self.take(";");
        }
        match decimal_comma {
            // Whoever writes SUM(1,5;2) means 3.5, not 8.
            Some(comma) if semicolons => {
                Err(self.error(&comma, "write a decimal point here, or `;` if these are two arguments"))
            }
            _ => Ok(arguments),
        }
    }
}
