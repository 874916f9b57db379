//! What one task computes, apart from its buffers.

use super::Sample;
use super::key::{Extreme, KeyMapping};

/// A window that slides over a picture. Pairs are `[x, y]`, in pixels.
#[derive(Clone, Copy, Debug)]
pub(super) struct Window {
    pub order: KeyMapping<i64>,
    /// The size of a sample, and of its key.
    pub bytes: usize,
    pub zero_edge: bool,
    pub channels: usize,
    /// At most `input`, since a larger one sees no more.
    pub radius: [usize; 2],
    /// The size of the input.
    pub input: [usize; 2],
    /// The size of the output.
    pub output: [usize; 2],
    /// The input pixel at the centre of the first output pixel's window.
    pub first: [usize; 2],
}

impl Window {
    /// `sizes` are those of the input and the output, with widths in values.
    pub fn new<T: Sample>(
        extreme: Extreme,
        radius: [usize; 2],
        channels: usize,
        zero_edge: bool,
        first: [usize; 2],
        sizes: [[usize; 2]; 2],
    ) -> Self {
        let [input, output] = sizes.map(|[width, height]| [width / channels, height]);
        let radius = [0, 1].map(|axis| radius[axis].min(input[axis]));
        let bytes = size_of::<T>();
        Self {
            order: KeyMapping::new(T::ENCODING, bytes, extreme),
            bytes,
            zero_edge,
            channels,
            radius,
            input,
            output,
            first,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.output.contains(&0)
    }
}
