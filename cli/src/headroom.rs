//! Keeps the sums inside a transform from overflowing where its result fits.

use cerium::Number;

use crate::files::{Kind, TooLarge};

/// Values this far under the largest of their type leave room for any sum of 2^30 of them, twice over.
/// A power of two changes no digit.
const SHRINK: f64 = 1.0 / (1u128 << 78) as f64;

/// Whether values were scaled down for a linear operation.
#[must_use]
pub struct Headroom {
    is_scaled: bool,
}

/// The largest magnitude, or NaN if there is one.
pub fn peak<T: Number>(values: &[T]) -> f64 {
    const LANES: usize = 8;
    let size = |value: T| value.cast::<f64>().abs();
    // `f64::max` drops a NaN, and does not vectorise. A sum of sizes is NaN only if one of them is.
    let (groups, rest) = values.as_chunks::<LANES>();
    let (mut most, mut sums) = ([0.0; LANES], [0.0; LANES]);
    for group in groups {
        for (lane, size) in group.map(size).into_iter().enumerate() {
            most[lane] = if most[lane] > size { most[lane] } else { size };
            sums[lane] += size;
        }
    }
    let sizes = most.into_iter().chain(sums.into_iter().filter(|sum| sum.is_nan()));
    // As an integer, NaN is the largest.
    f64::from_bits(sizes.chain(rest.iter().copied().map(size)).map(f64::to_bits).fold(0, u64::max))
}

impl Headroom {
    /// Scales floats down if their [`peak`] is large, and finite.
    pub fn make<T: Number>(values: &mut [T], peak: f64) -> Self {
        let is_scaled = peak.is_finite() && !is_finite::<T>((peak / SHRINK).cast());
        if is_scaled {
            values.iter_mut().for_each(|value| *value *= SHRINK.cast::<T>());
        }
        Self { is_scaled }
    }

    /// Scales the operation's result back.
    pub fn undo<T: Number>(self, values: &mut [T]) -> Result<(), TooLarge> {
        if self.is_scaled {
            for value in values {
                let exact = value.cast::<f64>() / SHRINK;
                *value = exact.cast();
                if !is_finite(*value) {
                    return Err(TooLarge {
                        value: exact,
                        kind: if size_of::<T>() == 4 { Kind::F32 } else { Kind::F64 },
                    });
                }
            }
        }
        Ok(())
    }
}

fn is_finite<T: Number>(value: T) -> bool {
    value.cast::<f64>().is_finite()
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_peak_is_found_at_every_place() {
        for (at, value) in (0..27).flat_map(|at| [-99.0, f32::INFINITY, f32::NAN].map(|value| (at, value))) {
            let values = Vec::from_iter((0..27).map(|index| if index == at { value } else { index as f32 }));
            assert_eq!(super::peak(&values).to_string(), value.abs().to_string(), "at {at}");
        }
    }
}
