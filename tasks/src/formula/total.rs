//! Totals that can be merged in any grouping. `device/totals.cl` is the same for kernels.

use super::cell::Real;

/// A way of totalling. The order is that of the constants in `device/totals.cl`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Fold {
    Sum,
    Count,
    Min,
    Max,
    /// `AND`: the least of truth values.
    All,
    /// `OR`: the greatest.
    Any,
    Product,
}

/// The total so far, or the first error; what rounding has taken from it; and the sum of the terms' magnitudes.
/// With the second, sums come out alike however they are grouped, and so on every worker. The third tells a sum
/// that cancels from one that is small.
pub(super) type Total<T> = [T; 3];

impl Fold {
    /// The term that changes no total.
    #[inline(always)]
    pub fn neutral<T: Real>(self) -> T {
        match self {
            Self::Sum | Self::Count => T::from(0),
            Self::Product => T::from(1),
            Self::Min | Self::All => T::INFINITY,
            Self::Max | Self::Any => -T::INFINITY,
        }
    }

    #[inline(always)]
    pub fn nothing<T: Real>(self) -> Total<T> {
        single(self.neutral())
    }

    /// What a cell contributes.
    #[inline(always)]
    pub fn term<T: Real>(self, cell: T) -> T {
        match self {
            Self::Count => T::from(u8::from(cell.finite())),
            Self::All | Self::Any if cell.finite() => T::from(u8::from(cell != T::from(0))),
            _ => cell.operand(self.neutral(), self.neutral()),
        }
    }

    /// Has no branch, so that a loop over many pairs is vectorised.
    #[inline(always)]
    pub fn merge<T: Real>(self, a: Total<T>, b: Total<T>) -> Total<T> {
        let better = match self {
            Self::Sum | Self::Count => {
                let [sum, lost, size] = add(a, b);
                return [sum.checked([a[0], b[0]]), lost, size];
            }
            Self::Product => return single((a[0] * b[0]).checked([a[0], b[0]])),
            Self::Min | Self::All => b[0] < a[0],
            Self::Max | Self::Any => b[0] > a[0],
        };
        single(if better | (b[0].nan() & !a[0].nan()) { b[0] } else { a[0] })
    }

    /// Merges `terms` into `start` one by one, and shows `visit` each running total with its term's index.
    /// `upwards` takes them from the last to the first. A total may be shown again, and then the last counts.
    #[inline(always)]
    pub fn scan<T: Real>(
        self,
        start: Total<T>,
        terms: &[T],
        upwards: bool,
        mut visit: impl FnMut(usize, Total<T>),
    ) -> Total<T> {
        // Errors are rare, and a sum that has met one stays not finite. So it first runs without looking for them.
        let mut total = start;
        for careful in [!matches!(self, Self::Sum | Self::Count), true] {
            total = start;
            for step in 0..terms.len() {
                let index = if upwards { terms.len() - 1 - step } else { step };
                let term = single(terms[index]);
                total = match (careful, upwards) {
                    (false, _) => add(term, total),
                    (true, false) => self.merge(total, term),
                    (true, true) => self.merge(term, total),
                };
                visit(index, total);
            }
            if careful || total[0].finite() {
                break;
            }
        }
        total
    }

    #[inline(always)]
    pub fn total<T: Real>(self, terms: &[T]) -> Total<T> {
        self.scan(self.nothing(), terms, false, |_, _| ())
    }

    /// The value of a total. Only the least or greatest of nothing is infinite.
    #[inline(always)]
    pub fn finish<T: Real>(self, [value, lost, size]: Total<T>) -> T {
        let sum = value + lost;
        let sum = if self == Self::Sum && sum.is_noise_of(size) { T::from(0) } else { sum };
        let of_nothing = if matches!(self, Self::All | Self::Any) { T::VALUE_ERROR } else { T::from(0) };
        if value.finite() | value.nan() { sum.checked([value]) } else { of_nothing }
    }
}

/// What the value of a sum lacks.
#[inline(always)]
pub(super) fn residual<T: Real>(sum: Total<T>) -> T {
    (sum[0] - Fold::Sum.finish(sum) + sum[1]).checked([sum[0]])
}

/// Knuth's two-sum finds exactly what the addition rounds away.
#[inline(always)]
fn add<T: Real>([a, lost_a, size_a]: Total<T>, [b, lost_b, size_b]: Total<T>) -> Total<T> {
    let sum = a + b;
    let from_b = sum - a;
    [sum, lost_b + (lost_a + ((a - (sum - from_b)) + (b - from_b))), size_a + size_b]
}

#[inline(always)]
pub(super) fn single<T: Real>(term: T) -> Total<T> {
    [term, T::from(0), term.magnitude()]
}
