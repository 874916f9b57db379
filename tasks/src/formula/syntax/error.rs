//! A fault in a formula's text, and its place.

use std::fmt;
use std::ops::Range;

use crate::api::{Error, ErrorKind};

/// Characters of the formula shown on each side of the fault's start.
const CONTEXT: usize = 40;

/// Why a formula was refused. It is displayed with the formula, and carets under the place.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ParseError {
    message: String,
    span: Range<usize>,
    picture: String,
}

impl ParseError {
    pub(super) fn new(text: &str, span: Range<usize>, message: impl Into<String>) -> Self {
        let visible = |c: char| if c.is_control() { ' ' } else { c };
        let mut before: Vec<char> = text[..span.start].chars().rev().take(CONTEXT + 1).map(visible).collect();
        let mut after: Vec<char> = text[span.start..].chars().take(CONTEXT + 1).map(visible).collect();
        for side in [&mut before, &mut after] {
            if let Some(cut) = side.get_mut(CONTEXT) {
                *cut = '…';
            }
        }
        let line: String = before.iter().rev().chain(&after).collect();
        let carets = "^".repeat(text[span.clone()].chars().take(CONTEXT).count().max(1));
        let picture = format!("  {line}\n  {}{carets}", " ".repeat(before.len()));
        Self { message: message.into(), span, picture }
    }

    /// What is wrong, without the place.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// The bytes of the formula that are wrong; empty where something is missing at the end.
    pub fn span(&self) -> Range<usize> {
        self.span.clone()
    }
}

impl fmt::Display for ParseError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n{}", self.message, self.picture)
    }
}

impl std::error::Error for ParseError {}

impl From<ParseError> for Error {
    fn from(error: ParseError) -> Self {
        Self::new(ErrorKind::InvalidArgument, error.to_string())
    }
}
