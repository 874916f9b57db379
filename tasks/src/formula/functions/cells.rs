//! Functions that look at what kind of cell they are given: a number, an error, text or nothing.

use super::T;
use super::decimal::to_15_digits;
use crate::api::kernel;
use crate::formula::cell::Encoding;

const EMPTY: T = <T as Encoding>::EMPTY;
const TEXT: T = <T as Encoding>::TEXT;
const VALUE_ERROR: T = <T as Encoding>::VALUE_ERROR;

#[kernel(crate = crate::api)]
pub fn choose(test: T, yes: T, no: T) -> T {
    if test.is_nan() {
        test
    } else if test != 0.0 {
        yes
    } else {
        no
    }
}

#[kernel(crate = crate::api)]
pub fn unless_error(x: T, instead: T) -> T {
    if x.is_nan() { instead } else { x }
}

/// Its second operand. As for any function, an error in the first comes before it.
#[kernel(crate = crate::api)]
pub fn after(_first: T, x: T) -> T {
    x
}

#[kernel(crate = crate::api)]
pub fn is_number(cell: T) -> T {
    T::from(!cell.is_nan())
}

#[kernel(crate = crate::api)]
pub fn is_blank(cell: T) -> T {
    T::from(cell.to_bits() == EMPTY.to_bits())
}

/// Whether a range leaves it out.
#[kernel(crate = crate::api)]
pub fn is_skipped(cell: T) -> T {
    T::from((cell.to_bits() == EMPTY.to_bits()) | (cell.to_bits() == TEXT.to_bits()))
}

/// A range's cell as an operand of arithmetic.
#[kernel(crate = crate::api)]
pub fn alone(cell: T) -> T {
    let instead = if cell.to_bits() == TEXT.to_bits() { VALUE_ERROR } else { 0.0 };
    if is_skipped(cell) != 0.0 { instead } else { cell }
}

/// What criteria compare. It is a number, or else nothing, which only `<>` accepts.
#[kernel(crate = crate::api)]
pub fn key(cell: T) -> T {
    if cell.is_nan() { EMPTY } else { to_15_digits(cell) }
}

#[kernel(crate = crate::api)]
pub fn key_equal(x: T, y: T) -> T {
    T::from(x == y)
}

#[kernel(crate = crate::api)]
pub fn key_unequal(x: T, y: T) -> T {
    T::from(x != y)
}

#[kernel(crate = crate::api)]
pub fn key_less(x: T, y: T) -> T {
    T::from(x < y)
}

#[kernel(crate = crate::api)]
pub fn key_at_most(x: T, y: T) -> T {
    T::from(x <= y)
}
