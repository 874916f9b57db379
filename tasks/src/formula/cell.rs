//! What a cell holds, and how that is kept in one floating-point number.

use std::fmt;
use std::ops::{Add, Mul, Neg, Sub};

use super::functions::{double, single};

/// What a cell holds.
///
/// Columns and results are plain buffers of numbers. Everything but a number is a NaN with a mark in its bits,
/// which `From` writes and reads. Any other NaN, and infinity, is [`CellError::Number`].
///
/// ```
/// # use cerium_tasks::formula::Cell;
/// let column: Vec<f64> = vec![1.5, Cell::Empty.into()];
/// assert_eq!(Cell::from(column[0]), Cell::Number(1.5));
/// assert_eq!(Cell::from(column[1]), Cell::Empty);
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Cell {
    /// A finite number.
    Number(f64),
    /// Nothing: 0 alone, and skipped in a range. Never a formula's result.
    Empty,
    /// Some text: `#VALUE!` alone, and skipped in a range. Never a formula's result.
    Text,
    /// An error, which passes to whatever is computed from it.
    Error(CellError),
}

/// A spreadsheet's error value. It is displayed as a spreadsheet shows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum CellError {
    /// `#DIV/0!`: a division by zero, or an average of nothing.
    DivisionByZero,
    /// `#NUM!`: any other result that is not finite.
    Number,
    /// `#VALUE!`: text where a number is needed.
    Value,
    /// `#N/A`, which comes only from an input.
    NotAvailable,
    /// `#REF!`, which comes only from an input.
    Reference,
    /// `#NAME?`, which comes only from an input.
    Name,
}

impl CellError {
    const ALL: [Self; 6] =
        [Self::DivisionByZero, Self::Number, Self::Value, Self::NotAvailable, Self::Reference, Self::Name];

    /// The error that a spreadsheet shows as `text`, if there is one.
    pub fn from_text(text: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|error| error.text() == text)
    }

    fn text(self) -> &'static str {
        ["#DIV/0!", "#NUM!", "#VALUE!", "#N/A", "#REF!", "#NAME?"][self as usize]
    }

    const fn mark(self) -> u32 {
        FIRST_ERROR_MARK + self as u32
    }
}

impl fmt::Display for CellError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.text())
    }
}

impl std::error::Error for CellError {}

const EMPTY_MARK: u32 = 0;
const TEXT_MARK: u32 = 1;
const FIRST_ERROR_MARK: u32 = 2;

/// The types in which a formula is computed: `f32` and `f64`.
pub trait Real: Encoding + From<Cell> + Into<Cell> {}

/// The arithmetic of cells. Hardware does not keep a NaN's bits through an operation, so marks are only ever
/// copied. `device/cells.cl` is the same for kernels.
#[doc(hidden)]
pub trait Encoding:
    bytemuck::Pod
    + Send
    + Sync
    + PartialOrd
    + fmt::LowerExp
    + From<u8>
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Neg<Output = Self>
{
    const IS_DOUBLE: bool;
    const INFINITY: Self;
    const EMPTY: Self;
    const TEXT: Self;
    const DIV_ERROR: Self;
    const NUM_ERROR: Self;
    const VALUE_ERROR: Self;

    fn finite(self) -> bool;
    fn nan(self) -> bool;
    fn magnitude(self) -> Self;
    fn is(self, mark: Self) -> bool;
    fn is_marked(self) -> bool;
    fn is_noise_of(self, size: Self) -> bool;
    fn of_count(count: i64) -> Self;

    /// This type's one of a pair.
    fn pick(both: (OnBlocks<f32>, OnBlocks<f64>)) -> OnBlocks<Self>;

    /// A cell as an operand: a finite number or a marked error. Empty cells and text become what is given.
    #[inline(always)]
    fn operand(self, empty: Self, text: Self) -> Self {
        let value = if self.finite() | self.is_marked() { self } else { Self::NUM_ERROR };
        let value = if self.is(Self::EMPTY) { empty } else { value };
        if self.is(Self::TEXT) { text } else { value }
    }

    /// The outcome of an operation: the first error among its operands, or its result if that is finite.
    #[inline(always)]
    fn checked<const N: usize>(self, operands: [Self; N]) -> Self {
        let mut value = if self.finite() { self } else { Self::NUM_ERROR };
        for index in (0..N).rev() {
            value = if operands[index].nan() { operands[index] } else { value };
        }
        value
    }
}

/// Computes a block of results from a block of each operand.
pub type OnBlocks<T> = fn(&[&[T]], &mut [T]);

macro_rules! real {
    ($type:ident, $functions:ident, $bits:ident, $field:tt, $quiet_nan:literal, $shift:literal) => {
        const _: () = {
            // The mark is in the leading bits, so that it survives a conversion between the two types.
            #[inline(always)]
            const fn marked(mark: u32) -> $type {
                $type::from_bits($quiet_nan | ((0xce0 + mark) as $bits) << $shift)
            }

            impl Real for $type {}

            impl Encoding for $type {
                const IS_DOUBLE: bool = size_of::<Self>() == 8;
                const INFINITY: Self = $type::INFINITY;
                const EMPTY: Self = marked(EMPTY_MARK);
                const TEXT: Self = marked(TEXT_MARK);
                const DIV_ERROR: Self = marked(CellError::DivisionByZero.mark());
                const NUM_ERROR: Self = marked(CellError::Number.mark());
                const VALUE_ERROR: Self = marked(CellError::Value.mark());

                #[inline(always)]
                fn finite(self) -> bool {
                    self.is_finite()
                }

                #[inline(always)]
                fn nan(self) -> bool {
                    self.is_nan()
                }

                #[inline(always)]
                fn magnitude(self) -> Self {
                    self.abs()
                }

                #[inline(always)]
                fn is(self, mark: Self) -> bool {
                    self.to_bits() == mark.to_bits()
                }

                #[inline(always)]
                fn is_marked(self) -> bool {
                    self.to_bits() & !(7 << $shift) == marked(0).to_bits()
                }

                #[inline(always)]
                fn is_noise_of(self, size: Self) -> bool {
                    $functions::decimal::is_noise_of(self, size)
                }

                fn of_count(count: i64) -> Self {
                    count as Self
                }

                fn pick(both: (OnBlocks<f32>, OnBlocks<f64>)) -> OnBlocks<Self> {
                    both.$field
                }
            }

            impl From<Cell> for $type {
                fn from(cell: Cell) -> Self {
                    match cell {
                        Cell::Number(number) => (number as Self).checked([]),
                        Cell::Empty => Self::EMPTY,
                        Cell::Text => Self::TEXT,
                        Cell::Error(error) => marked(error.mark()),
                    }
                }
            }

            impl From<$type> for Cell {
                fn from(value: $type) -> Self {
                    if value.is_finite() {
                        return Self::Number(value.into());
                    }
                    match value.is_marked().then(|| (value.to_bits() >> $shift) as u32 & 7) {
                        None => Self::Error(CellError::Number),
                        Some(EMPTY_MARK) => Self::Empty,
                        Some(TEXT_MARK) => Self::Text,
                        Some(mark) => Self::Error(CellError::ALL[(mark - FIRST_ERROR_MARK) as usize]),
                    }
                }
            }
        };
    };
}

real!(f32, single, u32, 0, 0x7fc0_0000, 0);
real!(f64, double, u64, 1, 0x7ff8_0000_0000_0000, 29);
