//! Dot products of `i64` that never round or wrap: the result has 192 bits, and converts to the type you need.
//!
//! The functions are those of the [parent module](super), and every worker gives the same result.

use std::ops::Add;

use bytemuck::{Pod, Zeroable};

use super::pieces;
use super::task::DotTasks;
use crate::api::{Call, Handle, On, Result, Scheduler, View};

/// A signed integer that holds any sum of products of `i64` that fit in memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct I192 {
    low: u64,
    middle: u64,
    high: i64,
}

impl I192 {
    /// The same number as any integer type, or `None` if it does not fit both that and `i128`.
    pub fn narrow<T: TryFrom<i128>>(self) -> Option<T> {
        let number = self.low_bits() as i128;
        T::try_from(number).ok().filter(|_| Self::from(number) == self)
    }

    fn low_bits(self) -> u128 {
        u128::from(self.middle) << 64 | u128::from(self.low)
    }
}

impl From<i128> for I192 {
    fn from(number: i128) -> Self {
        Self { low: number as u64, middle: (number >> 64) as u64, high: (number >> 127) as i64 }
    }
}

/// The sum wraps at 192 bits.
impl Add for I192 {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let (bits, carry) = self.low_bits().overflowing_add(other.low_bits());
        Self {
            high: self.high.wrapping_add(other.high).wrapping_add(carry.into()),
            ..Self::from(bits as i128)
        }
    }
}

/// A task that sets each value of `out` to the dot product of a row of `a` and a row of `b`, of 1 to 4 values.
pub fn rows<'a>(
    width: usize,
    a: impl Into<View<'a, i64>>,
    b: impl Into<View<'a, i64>>,
    out: impl Into<View<'a, I192>>,
) -> Call<'a> {
    i64::rows(width, a.into(), b.into(), out.into())
}

/// A task that sets the one value of `out` to the dot product of `a` and `b`, or 0 if they are empty.
pub fn product<'a>(
    a: impl Into<View<'a, i64>>,
    b: impl Into<View<'a, i64>>,
    out: impl Into<View<'a, I192>>,
) -> Call<'a> {
    DotTasks::product(a.into(), b.into(), out.into())
}

/// Spawns [`rows`] on `on`, in pieces if that names a device too small for the data.
///
/// # Errors
/// As [`dot::spawn_rows`](super::spawn_rows).
pub fn spawn_rows<'a>(
    scheduler: &Scheduler,
    width: usize,
    a: impl Into<View<'a, i64>>,
    b: impl Into<View<'a, i64>>,
    out: impl Into<View<'a, I192>>,
    on: On,
) -> Result<Handle> {
    pieces::rows(scheduler, width, a.into(), b.into(), out.into(), on)
}

/// Spawns [`product`] on `on`, in pieces if that names a device too small for the data.
///
/// # Errors
/// As [`dot::spawn_product`](super::spawn_product).
pub fn spawn_product<'a>(
    scheduler: &Scheduler,
    a: impl Into<View<'a, i64>>,
    b: impl Into<View<'a, i64>>,
    out: impl Into<View<'a, I192>>,
    on: On,
) -> Result<Handle> {
    pieces::product(scheduler, a.into(), b.into(), out.into(), on)
}

pub(super) fn add_products(a: &[i64], b: &[i64]) -> I192 {
    a.iter().zip(b).fold(I192::default(), |sum, (&a, &b)| sum + (i128::from(a) * i128::from(b)).into())
}

pub(super) fn add_rows(width: usize, a: &[i64], b: &[i64], out: &mut [I192]) {
    for ((out, a), b) in out.iter_mut().zip(a.chunks_exact(width)).zip(b.chunks_exact(width)) {
        *out = add_products(a, b);
    }
}
