//! Operators and their precedence. Only parentheses and `&` recurse, so the limit on nesting bounds the stack.

use super::names;
use super::token::{Token, tokens};
use super::{MAX_CHARACTERS, MAX_COLUMNS, MAX_NESTING, MAX_ROW, NO_TEXT, ParseError, Parsed, Span};
use crate::formula::Column;
use crate::formula::builder::ProgramBuilder;
use crate::formula::functions::{self, Function};
use crate::formula::program::{Cells, Node, NodeId, Program};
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
#[derive(Clone)]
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

    /// Makes a bare name stand for its column below the header.
    pub fn widen(&mut self) {
        if let (Meaning::Cells(cells), true) = (&mut self.meaning, self.is_bare_name) {
            cells.ends = [Row::Fixed(1), Row::Fixed(MAX_ROW)];
        }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Meaning {
    Value(NodeId),
    Cells(Cells),
    /// A relation such as `>`, and what it compares with.
    Criterion(&'static str, NodeId),
}

pub(super) struct Parser<'a> {
    pub text: &'a str,
    pub program: ProgramBuilder,
    pub ranges: usize,
    tokens: Vec<(Token<'a>, Span)>,
    next: usize,
    columns: Vec<Column>,
    depth: usize,
    /// Whether operators and plain functions here take ranges, cell by cell.
    takes_arrays: bool,
    /// However deep in other functions.
    pub is_in_sum_of_products: bool,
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
        program: ProgramBuilder::new(columns.len()),
        ranges: 0,
        tokens,
        next: 0,
        columns,
        depth: 0,
        takes_arrays: false,
        is_in_sum_of_products: false,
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

    /// An operand as one number, or as one for each cell where arrays are taken.
    pub fn value(&mut self, operand: &Operand) -> Parsed<NodeId> {
        let mut operand = operand.clone();
        if self.takes_arrays {
            operand.widen();
        }
        match operand.meaning {
            Meaning::Cells(cells @ Cells { column, width: 1, ends: [row, last] }) if row == last => {
                self.program.mention(cells);
                Ok(self.program.add(Node::Cell { column, row, is_in_range: false }))
            }
            Meaning::Cells(_) if !self.takes_arrays => Err(self.error(
                &operand.span,
                "a range can only be a whole argument of a function such as SUM; SUMPRODUCT also takes arithmetic on ranges",
            )),
            Meaning::Cells(_) => self.each(&operand).map(|cell| self.program.apply(&functions::ALONE, &[cell])),
            _ => self.each(&operand),
        }
    }

    /// An operand as each of its cells, which may be empty or text, or as its one value.
    pub fn each(&mut self, operand: &Operand) -> Parsed<NodeId> {
        match operand.meaning {
            Meaning::Value(node) => Ok(node),
            Meaning::Cells(cells) => {
                self.program.mention(cells);
                Ok(self.program.add(Node::Each(cells)))
            }
            Meaning::Criterion(..) => Err(self.error(&operand.span, NO_TEXT)),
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
        if self.peek() == Token::Symbol("&") {
            return self.error_here(NO_TEXT);
        }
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
                let column = self.column_index(|column| *column == Column::Letter(first));
                let [a, b] = after_omitting(rows, self.omitted);
                Meaning::Cells(Cells { column, width: last - first + 1, ends: [a.min(b), a.max(b)] })
            }
            Token::Header(name) | Token::ThisRow(name) => {
                let column = self.column_index(|column| column.matches(usize::MAX, name));
                Meaning::Cells(Cells { column, width: 1, ends: [Row::Relative(0); 2] })
            }
            Token::Criterion(relation, Some(number)) => {
                Meaning::Criterion(relation, self.program.number(number))
            }
            Token::Criterion(..) if self.peek() != Token::Symbol("&") => {
                return Err(self.error(
                    &span,
                    "a criterion needs a number, as in \">5\" or \">\"&A2; COUNTA counts what is not empty",
                ));
            }
            Token::Criterion(relation, None) => {
                self.next += 1;
                let operand = self.deeper(&span, |parser| parser.binary(1))?;
                Meaning::Criterion(relation, self.joined(&operand)?)
            }
            Token::Word(name) => {
                let inside = names::takes_arrays(name).unwrap_or(self.takes_arrays);
                let outside = (self.takes_arrays, self.is_in_sum_of_products);
                (self.takes_arrays, self.is_in_sum_of_products) = (inside, inside || outside.1);
                let arguments = if self.take("(") { Some(self.nested(Self::arguments)?) } else { None };
                let node = self.call(name, &span, arguments)?;
                (self.takes_arrays, self.is_in_sum_of_products) = outside;
                Meaning::Value(node)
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

    fn deeper<R>(&mut self, opening: &Span, inside: impl FnOnce(&mut Self) -> Parsed<R>) -> Parsed<R> {
        if self.depth == MAX_NESTING {
            return Err(self.error(opening, format!("parentheses may nest at most {MAX_NESTING} deep")));
        }
        self.depth += 1;
        let inside = inside(self)?;
        self.depth -= 1;
        Ok(inside)
    }

    /// What follows the `(` just taken, and its `)`.
    fn nested<R>(&mut self, inside: impl FnOnce(&mut Self) -> Parsed<R>) -> Parsed<R> {
        let opening = self.tokens[self.next - 1].1.clone();
        let inside = self.deeper(&opening, inside)?;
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
