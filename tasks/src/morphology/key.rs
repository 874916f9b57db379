//! Floats as integers, so that one integer maximum does all that the filter asks of a comparison.
//!
//! The mapping is one to one, keeps the order of numbers (reversed for a minimum), and puts every NaN
//! below them all. So NaN is skipped at no cost, and all workers agree to the bit, on ±0 too.

/// Loses to every key.
pub(super) const LOWEST: i32 = i32::MIN;

/// The number of NaNs that sort above infinity. Adding it wraps them round to the bottom.
const NANS: i32 = 0x7f_ffff;

/// Which extreme is wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Extreme {
    Min,
    Max,
}

impl Extreme {
    /// The bits that a key has inverted.
    #[inline(always)]
    pub fn flip(self) -> i32 {
        match self {
            Self::Min => -1,
            Self::Max => 0,
        }
    }

    #[inline(always)]
    pub fn key(self, value: f32) -> i32 {
        (order(value.to_bits() as i32) ^ self.flip()).wrapping_add(NANS)
    }

    #[inline(always)]
    pub fn value(self, key: i32) -> f32 {
        f32::from_bits(order(key.wrapping_sub(NANS) ^ self.flip()) as u32)
    }
}

/// Turns sign and magnitude into the order of two's complement, and back.
#[inline(always)]
fn order(bits: i32) -> i32 {
    bits ^ ((bits >> 31) & i32::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_keep_order_and_every_nan_loses() {
        let rising = [f32::NEG_INFINITY, f32::MIN, -1e-45, -0.0, 0.0, 1e-45, f32::MAX, f32::INFINITY];
        assert!(rising.windows(2).all(|pair| Extreme::Max.key(pair[0]) < Extreme::Max.key(pair[1])));
        assert!(rising.windows(2).all(|pair| Extreme::Min.key(pair[0]) > Extreme::Min.key(pair[1])));
        let nans = [0x7f80_0001, 0x7fff_ffff, 0xff80_0001, 0xffff_ffff].map(f32::from_bits);
        for extreme in [Extreme::Min, Extreme::Max] {
            assert!(
                nans.iter().all(|&nan| rising.iter().all(|&number| extreme.key(nan) < extreme.key(number)))
            );
            for &value in rising.iter().chain(&nans) {
                assert_eq!(extreme.value(extreme.key(value)).to_bits(), value.to_bits());
            }
        }
    }
}
