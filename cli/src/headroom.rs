//! Keeps the sums inside a transform from overflowing where its result fits.

use crate::files::{Kind, TooLarge};

/// Values under 2^50 leave room for any sum of 2^30 of them, twice over.
const ROOMY: f32 = (1u64 << 50) as f32;

/// Takes the largest f32 under [`ROOMY`]. A power of two changes no digit.
const SHRINK: f32 = 1.0 / (1u128 << 78) as f32;

/// Whether values were scaled down for a linear operation.
#[must_use]
pub struct Headroom {
    is_scaled: bool,
}

impl Headroom {
    /// Scales `values` down if they are large, and finite.
    pub fn make(values: &mut [f32]) -> Self {
        // As integers, the sizes compare in vectors, and NaN is the largest.
        let peak = f32::from_bits(values.iter().map(|value| value.abs().to_bits()).fold(0, u32::max));
        let is_scaled = peak.is_finite() && peak >= ROOMY;
        if is_scaled {
            values.iter_mut().for_each(|value| *value *= SHRINK);
        }
        Self { is_scaled }
    }

    /// Scales the operation's result back.
    pub fn undo(self, values: &mut [f32]) -> Result<(), TooLarge> {
        if self.is_scaled {
            for value in values {
                let exact = f64::from(*value) / f64::from(SHRINK);
                *value = exact as f32;
                if !value.is_finite() {
                    return Err(TooLarge { value: exact, kind: Kind::F32 });
                }
            }
        }
        Ok(())
    }
}
