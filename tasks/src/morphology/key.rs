//! Samples as signed integers of their width, so that one integer maximum does all that the filter asks of a
//! comparison, and its loops are compiled for four widths and not for eleven types.
//!
//! The mapping is one to one, keeps the order of numbers (reversed for a minimum), and puts every NaN
//! below them all. So NaN is skipped at no cost, and all workers agree to the bit, on ±0 too.

use std::ops::{BitAnd, BitXor, Shr};

use fearless_simd::{Simd, i8x16, i16x16, i32x16, i64x8, prelude::*};

use crate::api::Data;

/// Keys that a scan along a row takes in one step.
pub(super) const LANES: usize = 16;

/// Which extreme is wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extreme {
    Min,
    Max,
}

/// How the bits of a type stand for numbers.
#[derive(Clone, Copy, Debug)]
pub enum Representation {
    Signed,
    Unsigned,
    Float { fraction_bits: u32 },
}

/// The bits of a sample, or its key.
pub(super) trait Key:
    Data + Ord + BitAnd<Output = Self> + BitXor<Output = Self> + Shr<usize, Output = Self>
{
    /// Beats no key.
    const LOWEST: Self;

    fn truncate(bits: i64) -> Self;
    fn wrapping_add(self, other: Self) -> Self;
    fn wrapping_sub(self, other: Self) -> Self;
    fn max_lanes<S: Simd>(simd: S, a: &[Self; LANES], b: &[Self; LANES]) -> [Self; LANES];
}

macro_rules! keys {
    ($($key:ty: $vector:ident of $lanes:literal),*) => {$(
        impl Key for $key {
            const LOWEST: Self = Self::MIN;

            #[inline(always)]
            fn truncate(bits: i64) -> Self {
                bits as Self
            }

            #[inline(always)]
            fn wrapping_add(self, other: Self) -> Self {
                self.wrapping_add(other)
            }

            #[inline(always)]
            fn wrapping_sub(self, other: Self) -> Self {
                self.wrapping_sub(other)
            }

            #[inline(always)]
            fn max_lanes<S: Simd>(simd: S, a: &[Self; LANES], b: &[Self; LANES]) -> [Self; LANES] {
                let mut most = [0; LANES];
                for at in (0..LANES).step_by($lanes) {
                    let a = $vector::from_slice(simd, &a[at..at + $lanes]);
                    a.max($vector::from_slice(simd, &b[at..at + $lanes])).store_slice(&mut most[at..at + $lanes]);
                }
                most
            }
        }
    )*};
}

keys!(i8: i8x16 of 16, i16: i16x16 of 16, i32: i32x16 of 16, i64: i64x8 of 8);

/// The mapping between the samples of one type and their keys.
#[derive(Clone, Copy, Debug)]
pub(super) struct KeyMapping<K> {
    /// The bits that a negative sample has inverted, to turn sign and magnitude into two's complement.
    pub magnitude: K,
    /// The bits that every key has inverted.
    pub flip: K,
    /// The number of NaNs that sort above infinity. Adding it wraps them round to the bottom.
    pub nans: K,
}

impl KeyMapping<i64> {
    pub fn new(encoding: Representation, bytes: usize, extreme: Extreme) -> Self {
        let (sign, flip) = (-1 << (8 * bytes - 1), -i64::from(extreme == Extreme::Min));
        match encoding {
            Representation::Signed => Self { magnitude: 0, flip, nans: 0 },
            Representation::Unsigned => Self { magnitude: 0, flip: flip ^ sign, nans: 0 },
            Representation::Float { fraction_bits } => {
                Self { magnitude: !sign, flip, nans: (1 << fraction_bits) - 1 }
            }
        }
    }

    pub fn narrow<K: Key>(self) -> KeyMapping<K> {
        let [magnitude, flip, nans] = [self.magnitude, self.flip, self.nans].map(K::truncate);
        KeyMapping { magnitude, flip, nans }
    }
}

impl<K: Key> KeyMapping<K> {
    #[inline(always)]
    pub fn key(self, bits: K) -> K {
        (self.fold(bits) ^ self.flip).wrapping_add(self.nans)
    }

    #[inline(always)]
    pub fn bits(self, key: K) -> K {
        self.fold(key.wrapping_sub(self.nans) ^ self.flip)
    }

    /// This mapping is its own inverse.
    #[inline(always)]
    fn fold(self, bits: K) -> K {
        bits ^ ((bits >> (8 * size_of::<K>() - 1)) & self.magnitude)
    }
}

#[cfg(test)]
mod tests {
    use half::f16;

    use super::*;

    #[test]
    fn keys_keep_order_and_every_nan_loses() {
        let (nans, mut rising): (Vec<f16>, _) = (0..=u16::MAX).map(f16::from_bits).partition(|x| x.is_nan());
        rising.sort_by(f16::total_cmp);
        for extreme in [Extreme::Min, Extreme::Max] {
            let order =
                KeyMapping::new(Representation::Float { fraction_bits: 10 }, 2, extreme).narrow::<i16>();
            let key = |value: &f16| order.key(value.to_bits() as i16);
            assert!(
                rising.windows(2).all(|pair| (key(&pair[0]) < key(&pair[1])) == (extreme == Extreme::Max))
            );
            assert!(nans.iter().map(key).max() < rising.iter().map(key).min());
            assert!((i16::MIN..=i16::MAX).all(|bits| order.bits(order.key(bits)) == bits));
        }
    }
}
