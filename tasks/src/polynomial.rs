//! Cerium's test of streaming: out = (in + 2)² + 1.

use crate::api::{Out, task};

/// Sets each value of `output` to (x + 2)² + 1, for the value x of `input` at the same place.
///
/// Each operation is rounded on its own, so every worker gives the same numbers.
#[task(crate = crate::api, module = "cerium::polynomial", same_len(input, output), over(input, output), kernel)]
pub fn polynomial(input: &[f32], mut output: Out<f32>) {
    for (output, input) in output.iter_mut().zip(input) {
        let shifted = input + 2.0;
        *output = shifted * shifted + 1.0;
    }
}
