//! The plans that users keep, and the calls that they make.

use std::fmt;
use std::sync::Arc;

use num_complex::Complex;

use super::frame::Frame;
use super::mask::Mask;
use super::plan::Plan;
use super::tasks::Tasks;
use crate::api::{Call, Number, Result, View};

/// `f32` or `f64`: the precision in which a plan's values are stored and computed.
pub trait Real: Number + Tasks {}

impl Real for f32 {}
impl Real for f64 {}

/// The Fourier transforms of one shape of frame, defined as NumPy's `fftn`, `ifftn`, `rfftn` and `irfftn` are.
///
/// It keeps the tables that its calls need, so make it once. Clones share them, and any scheduler may use it.
#[derive(Clone)]
pub struct Transform<T = f32>(pub(super) Arc<Plan<T>>);

impl Transform {
    /// Plans for pictures of `f32`, as `along(&[height, width], &[0, 1])` does.
    ///
    /// # Errors
    /// If a frame would be empty, or hold more than 2³⁰ values.
    pub fn new(width: usize, height: usize) -> Result<Self> {
        Self::along(&[height, width], &[0, 1])
    }
}

impl<T: Real> Transform<T> {
    /// Plans for frames of any `shape`, whose last side is the width. They are transformed along `axes`.
    ///
    /// # Errors
    /// If a frame would be empty or hold more than 2³⁰ values, or unless `axes` are some of its own in ascending order.
    pub fn along(shape: &[usize], axes: &[usize]) -> Result<Self> {
        T::plan(Frame::new(shape, axes)?, None).map(Self)
    }

    /// The sides of a frame, with the width last.
    pub fn shape(&self) -> &[usize] {
        &self.0.frame.shape
    }

    /// The values in a row.
    pub fn width(&self) -> usize {
        self.shape()[self.shape().len() - 1]
    }

    /// The rows in a frame.
    pub fn height(&self) -> usize {
        self.0.frame.len() / self.width()
    }

    /// Writes the spectrum of each frame. For a picture, that is Σ input(x, y) e^(−2πi (ux/W + vy/H)) in column u of row v.
    pub fn forward<'a>(
        &self,
        input: impl Into<View<'a, Complex<T>>>,
        output: impl Into<View<'a, Complex<T>>>,
    ) -> Call<'a> {
        T::fft(self.clone(), input.into(), output.into())
    }

    /// Replaces each frame with its spectrum.
    pub fn forward_in_place<'a>(&self, data: impl Into<View<'a, Complex<T>>>) -> Call<'a> {
        T::fft_in_place(self.clone(), data.into())
    }

    /// Writes the frame of each spectrum. It divides by the transformed sides, so it undoes [`forward`](Self::forward).
    pub fn inverse<'a>(
        &self,
        input: impl Into<View<'a, Complex<T>>>,
        output: impl Into<View<'a, Complex<T>>>,
    ) -> Call<'a> {
        T::inverse_fft(self.clone(), input.into(), output.into())
    }

    /// Replaces each spectrum with its frame.
    pub fn inverse_in_place<'a>(&self, data: impl Into<View<'a, Complex<T>>>) -> Call<'a> {
        T::inverse_fft_in_place(self.clone(), data.into())
    }

    /// Writes the spectrum of each real frame, but only the first `n / 2 + 1` of the `n` frequencies along the last
    /// transformed axis. They determine the others.
    pub fn forward_real<'a>(
        &self,
        input: impl Into<View<'a, T>>,
        output: impl Into<View<'a, Complex<T>>>,
    ) -> Call<'a> {
        T::real_fft(self.clone(), input.into(), output.into())
    }

    /// Undoes [`forward_real`](Self::forward_real). What no real frame could have in its spectrum is ignored.
    pub fn inverse_real<'a>(
        &self,
        input: impl Into<View<'a, Complex<T>>>,
        output: impl Into<View<'a, T>>,
    ) -> Call<'a> {
        T::inverse_real_fft(self.clone(), input.into(), output.into())
    }

    /// Does what [`Filter::apply`] does, with a buffer for a [`Mask::spectrum`]. The gains are an argument like any other,
    /// so a task may have just computed them on a device.
    pub fn filter<'a>(
        &self,
        gains: impl Into<View<'a, Complex<T>>>,
        input: impl Into<View<'a, Complex<T>>>,
        output: impl Into<View<'a, Complex<T>>>,
    ) -> Call<'a> {
        T::filter_by(self.clone(), gains.into(), input.into(), output.into())
    }

    /// Does what [`Filter::apply_in_place`] does, with the gains in a buffer.
    pub fn filter_in_place<'a>(
        &self,
        gains: impl Into<View<'a, Complex<T>>>,
        data: impl Into<View<'a, Complex<T>>>,
    ) -> Call<'a> {
        T::filter_by_in_place(self.clone(), gains.into(), data.into())
    }

    /// Does what [`Filter::apply_real`] does, with the gains in a buffer. There is one for each value of a frame.
    pub fn filter_real<'a>(
        &self,
        gains: impl Into<View<'a, Complex<T>>>,
        input: impl Into<View<'a, T>>,
        output: impl Into<View<'a, T>>,
    ) -> Call<'a> {
        T::real_filter_by(self.clone(), gains.into(), input.into(), output.into())
    }

    /// Does what [`Filter::apply_real_in_place`] does, with the gains in a buffer.
    pub fn filter_real_in_place<'a>(
        &self,
        gains: impl Into<View<'a, Complex<T>>>,
        data: impl Into<View<'a, T>>,
    ) -> Call<'a> {
        T::real_filter_by_in_place(self.clone(), gains.into(), data.into())
    }
}

/// Transforms frames of one shape, multiplies their spectra by a [`Mask`] and transforms them back.
///
/// For a picture it makes three trips through memory where separate calls make five, and its time does not depend on a
/// radius. It keeps the tables that its calls need, so make it once. Clones share them, and any scheduler may use it.
#[derive(Clone)]
pub struct Filter<T = f32>(pub(super) Arc<Plan<T>>);

impl Filter {
    /// Plans for pictures of `f32`, as `along(&[height, width], &[0, 1], mask)` does.
    ///
    /// # Errors
    /// If a frame would be empty or hold more than 2³⁰ values, if a spectrum has another size, or if a band's
    /// radii are out of order.
    pub fn new(width: usize, height: usize, mask: Mask) -> Result<Self> {
        Self::along(&[height, width], &[0, 1], mask)
    }
}

impl<T: Real> Filter<T> {
    /// Plans for frames of any `shape`, whose last side is the width. They are filtered along `axes`.
    ///
    /// # Errors
    /// As [`Filter::new`] and [`Transform::along`].
    pub fn along(shape: &[usize], axes: &[usize], mask: Mask) -> Result<Self> {
        T::plan(Frame::new(shape, axes)?, Some(mask)).map(Self)
    }

    /// The sides of a frame, with the width last.
    pub fn shape(&self) -> &[usize] {
        &self.0.frame.shape
    }

    /// The values in a row.
    pub fn width(&self) -> usize {
        self.shape()[self.shape().len() - 1]
    }

    /// The rows in a frame.
    pub fn height(&self) -> usize {
        self.0.frame.len() / self.width()
    }

    /// Writes each frame, filtered.
    pub fn apply<'a>(
        &self,
        input: impl Into<View<'a, Complex<T>>>,
        output: impl Into<View<'a, Complex<T>>>,
    ) -> Call<'a> {
        T::filter(self.clone(), input.into(), output.into())
    }

    /// Filters each frame where it is.
    pub fn apply_in_place<'a>(&self, data: impl Into<View<'a, Complex<T>>>) -> Call<'a> {
        T::filter_in_place(self.clone(), data.into())
    }

    /// Writes the real part of what [`apply`](Self::apply) would, for half the work. That is all of it for a
    /// radius, and for the spectrum of a real kernel.
    pub fn apply_real<'a>(&self, input: impl Into<View<'a, T>>, output: impl Into<View<'a, T>>) -> Call<'a> {
        T::real_filter(self.clone(), input.into(), output.into())
    }

    /// Filters each real frame where it is.
    pub fn apply_real_in_place<'a>(&self, data: impl Into<View<'a, T>>) -> Call<'a> {
        T::real_filter_in_place(self.clone(), data.into())
    }
}

impl<T> fmt::Debug for Transform<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Transform({:?})", self.0.frame)
    }
}

impl<T> fmt::Debug for Filter<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Filter({:?})", self.0.frame)
    }
}
