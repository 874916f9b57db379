//! Cuts a formula into tokens.

use super::{MAX_ROW, NO_TEXT, ParseError, Parsed, Span};
use crate::formula::range::Row;

/// The relations come first, and of those the longer ones.
const SYMBOLS: [&str; 17] =
    ["<=", ">=", "<>", "<", ">", "=", "+", "-", "*", "/", "^", "%", "(", ")", ",", ";", "&"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Token<'a> {
    Number(f64),
    Word(&'a str),
    /// `[name]`, which is this row's cell or the whole column.
    Header(&'a str),
    /// `[@name]`.
    ThisRow(&'a str),
    /// A cell or a range: its first and last column, and the rows of its two corners.
    Cells([usize; 2], [Row; 2]),
    /// `">5"`, or `">"` where `&` and the number follow.
    Criterion(&'static str, Option<f64>),
    Symbol(&'static str),
    End,
}

/// All tokens, the last being [`Token::End`].
pub(super) fn tokens(text: &str) -> Parsed<Vec<(Token<'_>, Span)>> {
    let (mut tokens, mut rest) = (Vec::new(), text.trim_start());
    while !rest.is_empty() {
        let start = text.len() - rest.len();
        let (token, length) = first_token(rest);
        let span = start..start + length;
        tokens.push((token.map_err(|message| ParseError::new(text, span.clone(), message))?, span));
        rest = rest[length..].trim_start();
    }
    tokens.push((Token::End, text.len()..text.len()));
    Ok(tokens)
}

/// The token at the start of `text`, or what is wrong there, and its length.
fn first_token(text: &str) -> (Result<Token<'_>, String>, usize) {
    if let Some(symbol) = SYMBOLS.into_iter().find(|symbol| text.starts_with(symbol)) {
        return (Ok(Token::Symbol(symbol)), symbol.len());
    }
    if let Some((token, length)) = criterion(text) {
        return (Ok(token), length);
    }
    let first = text.chars().next().unwrap_or_default();
    let message = match first {
        '0'..='9' | '.' => return number(text),
        '[' => return header(text),
        _ if first == '$' || first.is_alphabetic() => return word(text),
        '"' | '\'' => NO_TEXT.into(),
        ':' => "a range is two cells with a colon and no spaces between them, such as A2:A11".into(),
        '!' => "unexpected `!`; \"not equal\" is written <>".into(),
        _ => format!("unexpected character `{}`", first.escape_debug()),
    };
    (Err(message), first.len_utf8())
}

fn length_while(text: &str, belongs: impl Fn(char) -> bool) -> usize {
    text.find(|c| !belongs(c)).unwrap_or(text.len())
}

fn number(text: &str) -> (Result<Token<'_>, String>, usize) {
    let mut length = length_while(text, |c| c.is_ascii_digit() || c == '.');
    if let Some(exponent) = text[length..].strip_prefix(['e', 'E']) {
        let digits = exponent.strip_prefix(['+', '-']).unwrap_or(exponent);
        length = text.len() - digits.len() + length_while(digits, |c| c.is_ascii_digit());
    }
    let token = match text[..length].parse::<f64>() {
        Ok(number) if number.is_finite() => Ok(Token::Number(number)),
        Ok(_) => Err("this number is too large".into()),
        Err(_) => Err("this is not a number".into()),
    };
    (token, length)
}

fn criterion(text: &str) -> Option<(Token<'_>, usize)> {
    let (inside, _) = text.strip_prefix('"')?.split_once('"')?;
    let relation = SYMBOLS[..6].iter().find(|symbol| inside.starts_with(**symbol));
    let number = match inside[relation.map_or(0, |it| it.len())..].trim() {
        "" if relation.is_some() => None,
        digits => Some(digits.parse().ok().filter(|number: &f64| number.is_finite())?),
    };
    Some((Token::Criterion(relation.unwrap_or(&"="), number), inside.len() + 2))
}

fn header(text: &str) -> (Result<Token<'_>, String>, usize) {
    let Some((inside, length)) = bracketed(text) else { return (Err("this `[` is never closed".into()), 1) };
    let (is_this_row, name) = match inside.strip_prefix('@').map(str::trim) {
        // Excel writes `[@[unit price]]`.
        Some(name) => {
            (true, bracketed(name).filter(|inner| inner.1 == name.len()).map_or(name, |inner| inner.0))
        }
        None => (false, inside),
    };
    // Excel's way to write a name that starts with `@`.
    let name = name.strip_prefix('\'').filter(|name| name.starts_with('@')).unwrap_or(name);
    let token = match (name, is_this_row) {
        ("", _) => Err("a column's name is missing between the brackets".into()),
        (_, true) => Ok(Token::ThisRow(name)),
        (_, false) => Ok(Token::Header(name)),
    };
    (token, length)
}

/// What is between the brackets that start `text`, and their length. Brackets nest, for headers such as `mass [kg]`.
fn bracketed(text: &str) -> Option<(&str, usize)> {
    let (inside, mut depth) = (text.strip_prefix('[')?, 1);
    let end = inside.find(|c| {
        depth += i32::from(c == '[') - i32::from(c == ']');
        depth == 0
    })?;
    Some((inside[..end].trim(), end + 2))
}

fn word(text: &str) -> (Result<Token<'_>, String>, usize) {
    let length = length_while(text, |c| c.is_alphanumeric() || "$_.:".contains(c));
    let word = &text[..length];
    // LOG10 is also the address of a cell.
    let is_call = !word.contains(['$', ':']) && text[length..].trim_start().starts_with('(');
    let (from, to) = word.split_once(':').unwrap_or((word, word));
    let cells = |a: usize, b: usize, rows| Ok(Token::Cells([a.min(b), a.max(b)], rows));
    let token = match (corner(from), corner(to)) {
        _ if is_call => Ok(Token::Word(word)),
        (Some((a, Some(from))), Some((b, Some(to)))) => {
            row(from).and_then(|from| cells(a, b, [from, row(to)?]))
        }
        (Some((a, None)), Some((b, None))) if word.contains(':') => {
            cells(a, b, [Row::Fixed(0), Row::Fixed(MAX_ROW)])
        }
        _ if word.contains(['$', ':']) => {
            Err("expected a cell such as $A$2, or a range such as A2:A11".into())
        }
        _ => Ok(Token::Word(word)),
    };
    (token, length)
}

/// The column of `$A$2`, and the text of its row if it has one.
fn corner(text: &str) -> Option<(usize, Option<&str>)> {
    let text = text.strip_prefix('$').unwrap_or(text);
    let (letters, row) = text.split_at(length_while(text, |c| c.is_ascii_alphabetic()));
    let digits = row.strip_prefix('$').unwrap_or(row);
    let has_row = !digits.is_empty() && digits.bytes().all(|digit| digit.is_ascii_digit());
    ((1..=3).contains(&letters.len()) && (has_row || row.is_empty())).then(|| {
        let column = letters.bytes().fold(0, |column, letter| column * 26 + usize::from(letter & 31));
        (column - 1, has_row.then_some(row))
    })
}

fn row(text: &str) -> Result<Row, String> {
    match text.trim_start_matches('$').parse() {
        Ok(number @ 1..=MAX_ROW) if text.starts_with('$') => Ok(Row::Fixed(number - 1)),
        Ok(number @ 1..=MAX_ROW) => Ok(Row::Relative(number - 2)),
        _ => Err(format!("rows are numbered from 1 to {MAX_ROW}")),
    }
}
