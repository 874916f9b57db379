//! From a formula's text to its [`Program`](super::program::Program).

mod calls;
mod criteria;
mod discount;
mod error;
mod moments;
mod names;
mod parser;
mod ranges;
mod token;

pub use error::ParseError;
pub(super) use parser::parse;

// docs/formulas.md states these limits.
const MAX_CHARACTERS: usize = 8192;
const MAX_NESTING: usize = 64;
const MAX_COLUMNS: usize = 1024;
const MAX_ROW: i64 = 1 << 40;
/// The most ranges, each counted once for every column that it spans.
const MAX_RANGES: usize = 2048;
/// The most rows in a product of sliding and fixed ranges, which shares no work between rows.
const MAX_WEIGHTS: i64 = 1 << 14;

/// The most cells of a range that is computed cell by cell for each row, and the most operations that may make.
const MAX_UNROLLED: i64 = 1024;
const MAX_OPERATIONS: usize = 1 << 14;
const MAX_HELPERS: usize = 64;

const NO_TEXT: &str = "a formula computes with numbers only, and with criteria such as \">5\"; a column's name goes in [brackets]";

type Span = std::ops::Range<usize>;
type Parsed<T> = Result<T, ParseError>;
