//! What is known of an integer's value. It removes checks, and lets 64-bit indices be computed in 32 bits.

use super::{Binary, Scalar};

/// The least and the greatest value. A `u64` may count as negative, so that `i - 1` stays a small number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Span {
    pub low: i128,
    pub high: i128,
}

impl Span {
    pub fn new(low: i128, high: i128) -> Self {
        Self { low, high: high.max(low) }
    }

    pub fn of(ty: Scalar) -> Self {
        Self::new(ty.least(), ty.greatest())
    }

    pub fn fits(self, ty: Scalar) -> bool {
        ty.least() <= self.low && self.high <= ty.greatest()
    }

    pub fn union(self, other: Self) -> Self {
        Self::new(self.low.min(other.low), self.high.max(other.high))
    }

    /// What is left of it after wrapping to a type.
    pub fn wrapped(self, ty: Scalar) -> Self {
        if ty == Scalar::U64 && self.fits(Scalar::I64) { self } else { self.in_type(ty) }
    }

    /// The same, without counting anything as negative that is not.
    pub fn in_type(self, ty: Scalar) -> Self {
        if self.fits(ty) { self } else { Self::of(ty) }
    }

    /// The span of a result before it wraps, if anything is known of it.
    pub fn combine(op: Binary, ty: Scalar, a: Self, b: Self) -> Option<Self> {
        let corners = |a: Self, b: Self, op: fn(i128, i128) -> Option<i128>| {
            let all = [op(a.low, b.low)?, op(a.low, b.high)?, op(a.high, b.low)?, op(a.high, b.high)?];
            Some(Self::new(all.into_iter().min()?, all.into_iter().max()?))
        };
        match op {
            Binary::Add => return corners(a, b, i128::checked_add),
            Binary::Sub => return corners(a, b, i128::checked_sub),
            Binary::Mul => return corners(a, b, i128::checked_mul),
            _ => {}
        }
        let a = a.in_type(ty);
        if matches!(op, Binary::Shl | Binary::Shr) {
            let last = i128::from(ty.bits()) - 1;
            let shift = Self::new(b.low.clamp(0, last), b.high.clamp(0, last));
            return match op {
                Binary::Shl => corners(a, shift, |a, shift| a.checked_mul(1 << shift)),
                _ => corners(a, shift, |a, shift| Some(a >> shift)),
            };
        }
        let b = b.in_type(ty);
        let is_natural = a.low >= 0 && b.low >= 0;
        match op {
            Binary::Min => corners(a, b, |a, b| Some(a.min(b))),
            Binary::Max => corners(a, b, |a, b| Some(a.max(b))),
            Binary::Div if b.low >= 0 => corners(a, Self::new(b.low.max(1), b.high), i128::checked_div),
            Binary::Rem if is_natural => Some(Self::new(0, a.high.min(b.high - 1))),
            Binary::Rem if b.low >= 0 => Some(Self::new(-b.high, b.high)),
            Binary::And if is_natural => Some(Self::new(0, a.high.min(b.high))),
            Binary::And if a.low >= 0 => Some(Self::new(0, a.high)),
            Binary::And if b.low >= 0 => Some(Self::new(0, b.high)),
            Binary::Or | Binary::Xor if is_natural => {
                Some(Self::new(0, (a.high.max(b.high) as u128 + 1).next_power_of_two() as i128 - 1))
            }
            _ => None,
        }
    }

    /// The outcome of a comparison, if all values agree on it.
    pub fn decide(op: Binary, a: Self, b: Self) -> Option<bool> {
        let are_apart = a.high < b.low || b.high < a.low;
        match op {
            Binary::Lt if a.high < b.low || a.low >= b.high => Some(a.high < b.low),
            Binary::Le if a.high <= b.low || a.low > b.high => Some(a.high <= b.low),
            Binary::Eq | Binary::Ne if are_apart => Some(op == Binary::Ne),
            _ => None,
        }
    }
}
