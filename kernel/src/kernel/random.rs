//! Random numbers that are the same on every worker.

use crate::kernel;

/// A counter-based generator, Philox4x32-10. It is not for secrets.
///
/// Its numbers depend only on the seed and the stream, so a task that gives each index a stream of its own has the
/// same result however it is split and wherever it runs.
#[kernel(crate = crate)]
#[derive(Clone, Debug)]
pub struct Random {
    seed: u64,
    stream: u64,
    /// The number of the next block of four words.
    block: u64,
    /// The words that are left of the last block, from the front, and how many they are.
    words: [u32; 4],
    left: u32,
}

/// The multipliers and the steps of the key, as Salmon and others chose them.
const MULTIPLIERS: [u64; 2] = [0xD251_1F53, 0xCD9E_8D57];
const KEY_STEPS: [u32; 2] = [0x9E37_79B9, 0xBB67_AE85];

#[kernel(crate = crate)]
fn philox(mut words: [u32; 4], mut key: [u32; 2]) -> [u32; 4] {
    for _ in 0..10 {
        let (first, second) = (MULTIPLIERS[0] * u64::from(words[0]), MULTIPLIERS[1] * u64::from(words[2]));
        words = [
            (second >> 32) as u32 ^ words[1] ^ key[0],
            second as u32,
            (first >> 32) as u32 ^ words[3] ^ key[1],
            first as u32,
        ];
        key = [key[0].wrapping_add(KEY_STEPS[0]), key[1].wrapping_add(KEY_STEPS[1])];
    }
    words
}

#[kernel(crate = crate)]
impl Random {
    /// The start of one of a seed's independent streams.
    pub fn new(seed: u64, stream: u64) -> Self {
        Self { seed, stream, block: 0, words: [0; 4], left: 0 }
    }

    /// The next 32 bits.
    pub fn u32(&mut self) -> u32 {
        if self.left == 0 {
            let counter = [
                self.block as u32,
                (self.block >> 32) as u32,
                self.stream as u32,
                (self.stream >> 32) as u32,
            ];
            self.words = philox(counter, [self.seed as u32, (self.seed >> 32) as u32]);
            (self.block, self.left) = (self.block.wrapping_add(1), 4);
        }
        // Moving the words up keeps them in registers, as an index that varies would not.
        let [next, second, third, fourth] = self.words;
        (self.words, self.left) = ([second, third, fourth, 0], self.left.wrapping_sub(1));
        next
    }

    /// The next 64 bits.
    pub fn u64(&mut self) -> u64 {
        u64::from(self.u32()) | u64::from(self.u32()) << 32
    }

    /// A multiple of 2⁻²⁴ from 0 to below 1.
    pub fn f32(&mut self) -> f32 {
        (self.u32() >> 8) as f32 * (f32::EPSILON * 0.5)
    }

    /// A multiple of 2⁻⁵³ from 0 to below 1.
    pub fn f64(&mut self) -> f64 {
        (self.u64() >> 11) as f64 * (f64::EPSILON * 0.5)
    }

    /// A number below `bound`, or 0 if that is 0. No number is more likely than another by more than 2⁻³² of itself.
    pub fn below(&mut self, bound: u32) -> u32 {
        let (low, high) =
            (u64::from(self.u32()) * u64::from(bound), u64::from(self.u32()) * u64::from(bound));
        ((high + (low >> 32)) >> 32) as u32
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn philox_gives_its_published_answers() {
        assert_eq!(super::philox([0; 4], [0; 2]), [0x6627_e8d5, 0xe169_c58d, 0xbc57_ac4c, 0x9b00_dbd8]);
        assert_eq!(
            super::philox([u32::MAX; 4], [u32::MAX; 2]),
            [0x408f_276d, 0x41c8_3b0e, 0xa20b_c7c6, 0x6d54_51fd]
        );
    }
}
