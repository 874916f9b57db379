//! How a formula names its inputs.

use std::fmt;

/// A column that a formula reads. It is displayed as it is written there: `B` or `[unit price]`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Column {
    /// By its letter: `A` is 0.
    Letter(usize),
    /// By its header, without the brackets and outer spaces.
    Named(String),
}

impl Column {
    /// Whether this is the column that stands at `index` under `header`. Case and outer spaces do not matter.
    pub fn matches(&self, index: usize, header: &str) -> bool {
        fn folded(text: &str) -> impl Iterator<Item = char> {
            text.trim().chars().flat_map(char::to_uppercase).flat_map(char::to_lowercase)
        }
        match self {
            Self::Letter(letter) => *letter == index,
            Self::Named(name) => folded(name).eq(folded(header)),
        }
    }
}

impl fmt::Display for Column {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Letter(index) => {
                if index >= 26 {
                    Self::Letter(index / 26 - 1).fmt(f)?;
                }
                write!(f, "{}", char::from(b'A' + (index % 26) as u8))
            }
            Self::Named(ref name) => write!(f, "[{name}]"),
        }
    }
}
