//! The data of the `algorithms` suite. `peers/algorithms_cupy.py` makes the same.

use crate::uniform;

/// The bins of the histogram.
pub const BINS: usize = 1024;

/// What the algorithms work on.
pub struct Data {
    /// From 0 to 1.
    pub floats: Vec<f32>,
    /// Numbers in all 32 bits.
    pub keys: Vec<u32>,
    /// A permutation, so that a scatter has one result however a peer orders it.
    pub indices: Vec<u32>,
    /// Half are set.
    pub flags: Vec<u8>,
}

impl Data {
    /// `len` is a power of two.
    pub fn new(len: usize) -> Self {
        let floats = Vec::from_iter((0..len).map(uniform));
        let keys = floats
            .iter()
            .map(|value| ((value * (1 << 24) as f32) as u32).wrapping_mul(0x9E37_79B1))
            .collect();
        let indices = (0..len as u32).map(|index| index.wrapping_mul(0x9E37_79B1) % len as u32).collect();
        Self { keys, indices, flags: floats.iter().map(|&value| u8::from(value < 0.5)).collect(), floats }
    }
}
