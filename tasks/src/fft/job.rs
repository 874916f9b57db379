//! What one task is to do, in the terms that the CPU and the devices share.

use super::mask::Gains;

/// One call of a plan. The task's check has compared it with the buffers.
pub(super) struct Job<'a> {
    pub width: usize,
    pub height: usize,
    /// How many frames lie one after another; at least 1.
    pub frames: usize,
    pub operation: Operation<'a>,
    /// The index of the argument that is read.
    pub input: usize,
    /// The index of the argument that is written; equal to `input` in place.
    pub output: usize,
}

/// What is done to each frame.
#[derive(Clone, Copy)]
pub(super) enum Operation<'a> {
    Forward,
    /// Divides by width × height.
    Inverse,
    /// From real values to rows of `width / 2 + 1` complex ones.
    RealForward,
    /// Undoes `RealForward`.
    RealInverse,
    Filter(&'a Gains),
    RealFilter(&'a Gains),
}
