//! What a cell's text means.

use cerium::formula::{Cell, CellError};

use super::dates;
use super::numbers::{Numeral, plain};

/// A matter in which files differ, each taking one of two sides.
#[derive(Clone, Copy, PartialEq)]
pub enum Convention {
    /// [`POINT`] or [`COMMA`].
    DecimalMark,
    /// The day first, or the month.
    DateOrder,
}

/// 0 or 1, which indexes what there is for each side.
pub type Side = usize;
pub const POINT: Side = 0;
pub const COMMA: Side = 1;

pub enum Meaning {
    Certain(Cell),
    /// Its value on each side of a convention. They differ, and one may be missing.
    Depends(Convention, [Option<f64>; 2]),
    /// It has a digit, and yet no value.
    Unread(Cell),
}

impl Meaning {
    pub fn of(text: &str) -> Self {
        if let Some(meaning) = Self::of_simple_number(text) {
            return meaning;
        }
        let text = text.trim();
        if !text.contains(char::is_numeric) {
            return Self::Certain(word(text));
        }
        if let Some(meaning) = Self::of_number(text) {
            return meaning;
        }
        if let Some(error) = error(text) {
            return Self::Certain(Cell::Error(error));
        }
        let days = dates::days(&text.chars().filter_map(plain).collect::<String>());
        Self::of_both(Convention::DateOrder, days).unwrap_or_else(|| {
            // A range skips text. It may skip a name such as `Q1`, but never `12 kg`.
            let is_name = text.starts_with(char::is_alphabetic)
                && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
            Self::Unread(if is_name { Cell::Text } else { Cell::Error(CellError::Value) })
        })
    }

    pub fn of_number(text: &str) -> Option<Self> {
        let numeral = Numeral::new(text)?;
        Self::of_both(Convention::DecimalMark, ['.', ','].map(|mark| numeral.value(mark)))
    }

    /// Most cells are like `-12.5`, and need no more than this.
    fn of_simple_number(text: &str) -> Option<Self> {
        let is_simple = |byte: u8| matches!(byte, b'0'..=b'9' | b'-' | b'.' | b'e' | b'E');
        let number: f64 = text.bytes().all(is_simple).then(|| text.parse().ok())??;
        match text.bytes().rev().position(|byte| byte == b'.') {
            None => Some(Self::Certain(Cell::Number(number))),
            // The point may separate thousands.
            Some(3) if (1.0..1000.0).contains(&number.abs()) => None,
            Some(_) => Some(Self::Depends(Convention::DecimalMark, [Some(number), None])),
        }
    }

    fn of_both(convention: Convention, values: [Option<f64>; 2]) -> Option<Self> {
        match values {
            [a, b] if a == b => a.map(|number| Self::Certain(Cell::Number(number))),
            _ => Some(Self::Depends(convention, values)),
        }
    }
}

/// A cell without digits.
fn word(text: &str) -> Cell {
    let is_among = |text: &str, words: &[&str]| words.iter().any(|word| text.eq_ignore_ascii_case(word));
    match text {
        "" => Cell::Empty,
        _ if is_among(text, &["true"]) => Cell::Number(1.0),
        _ if is_among(text, &["false"]) => Cell::Number(0.0),
        _ if is_among(text.trim_start_matches(['+', '-', '−']), &["inf", "infinity", "∞", "nan"]) => {
            Cell::Error(CellError::Number)
        }
        _ => error(text).map_or(Cell::Text, Cell::Error),
    }
}

/// Errors that formulas here do not know, such as `#SPILL!` or `#WERT!`, become `#VALUE!`: a range would skip text.
fn error(text: &str) -> Option<CellError> {
    let name = text.strip_prefix('#').and_then(|rest| rest.strip_suffix(['!', '?']));
    let is_other = name
        .is_some_and(|name| name.contains(char::is_uppercase) && !name.contains(char::is_lowercase))
        || text == "#GETTING_DATA"
        // A number that was too wide for its column.
        || text.starts_with("###") && text.bytes().all(|byte| byte == b'#')
        || text.strip_prefix("Err:").is_some_and(|code| code.parse::<u16>().is_ok());
    CellError::from_text(text).or(is_other.then_some(CellError::Value))
}
