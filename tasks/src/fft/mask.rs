//! What a filter multiplies each frequency by.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use num_complex::{Complex, Complex64};

use super::Real;
use super::frame::Frame;
use super::roots::cast;
use crate::api::{Error, ErrorKind, Number, Result};

/// What a [`Filter`](super::Filter) multiplies each frequency by.
///
/// A radius counts cycles along the picture's longer side, and describes a circle in cycles per pixel.
/// For a picture W wide and H high, with du = min(u, W − u) and dv = min(v, H − v), bin (u, v) lies inside
/// radius R if (du·H)² + (dv·W)² < (R·min(W, H))², in exact integers. With more axes, the circle is a sphere.
#[derive(Clone)]
pub struct Mask(Kind);

#[derive(Clone)]
enum Kind {
    Ring { inner: usize, outer: usize },
    Spectrum(Arc<[Complex64]>),
}

impl Mask {
    /// Removes the frequencies inside `radius`. A radius of 0 removes nothing.
    pub fn high_pass(radius: usize) -> Self {
        Self::band_pass(radius, usize::MAX)
    }

    /// Keeps only the frequencies inside `radius`: exactly those that [`high_pass`](Self::high_pass) removes.
    pub fn low_pass(radius: usize) -> Self {
        Self::band_pass(0, radius)
    }

    /// Keeps the frequencies that are inside `outer` but not inside `inner`.
    pub fn band_pass(inner: usize, outer: usize) -> Self {
        Self(Kind::Ring { inner, outer })
    }

    /// Multiplies each frequency by a gain of its own: one for each value of a frame, in the order that
    /// [`Transform::forward`](super::Transform::forward) writes. Given the transform of a kernel, the filter
    /// is the circular convolution with that kernel.
    pub fn spectrum<T: Real>(gains: Vec<Complex<T>>) -> Self {
        Self(Kind::Spectrum(gains.into_iter().map(cast).collect()))
    }

    /// Applies the mask to one shape of frame.
    pub(super) fn into_gains<T: Number>(self, frame: &Frame) -> Result<Gains<T>> {
        let refuse = |message: String| Err(Error::new(ErrorKind::InvalidArgument, message));
        let unit = frame.axes.iter().map(|&axis| weight(frame, axis)).min().unwrap_or(1);
        let bound = |radius: usize| (radius as u64).saturating_mul(unit).saturating_pow(2);
        match self.0 {
            Kind::Ring { inner, outer } if inner > outer => {
                refuse(format!("the band's inner radius, {inner}, is greater than its outer radius, {outer}"))
            }
            Kind::Ring { inner, outer } => Ok(Gains::Ring { low: bound(inner), high: bound(outer) }),
            Kind::Spectrum(gains) if gains.len() != frame.len() => refuse(format!(
                "the spectrum holds {} gains, but a {frame:?} filter needs {}",
                gains.len(),
                frame.len()
            )),
            Kind::Spectrum(gains) => Ok(Gains::Spectrum(gains.iter().copied().map(cast).collect())),
        }
    }
}

impl fmt::Debug for Mask {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Kind::Ring { inner, outer: usize::MAX } => write!(f, "Mask::high_pass({inner})"),
            Kind::Ring { inner, outer } => write!(f, "Mask::band_pass({inner}, {outer})"),
            Kind::Spectrum(gains) => write!(f, "Mask::spectrum({} gains)", gains.len()),
        }
    }
}

/// The radius that `cerium highpass` uses unless told: an eighth of the longer side, and at least 1.
pub fn default_radius(width: usize, height: usize) -> usize {
    (width.max(height) / 8).max(1)
}

/// A mask for one shape of frame.
#[derive(Clone)]
pub enum Gains<T> {
    /// Keeps the bins where `low <= Σ (d · weight)² < high`, d being the distance from frequency 0 along each
    /// transformed axis. The sum fits in 63 bits.
    Ring {
        low: u64,
        high: u64,
    },
    Spectrum(Arc<[Complex<T>]>),
    /// A buffer of each call.
    Argument,
}

/// What a step along an axis counts for in a ring: the product of the other transformed sides.
pub(super) fn weight(frame: &Frame, axis: usize) -> u64 {
    (frame.points() / frame.shape[axis]) as u64
}

/// The values of du that a ring keeps in row `v`.
pub(super) fn kept_columns(ring: Range<u64>, [width, height]: [usize; 2], v: usize) -> Range<u32> {
    let row_term = (v.min(height - v) as u64 * width as u64).pow(2);
    let first_to_reach = |bound: u64| match bound.saturating_sub(row_term) {
        0 => 0,
        rest => ((rest - 1).isqrt() / height as u64 + 1).min(width as u64) as u32,
    };
    first_to_reach(ring.start)..first_to_reach(ring.end)
}

/// The index of the opposite frequency along an axis of `len`.
fn opposite(index: usize, len: usize) -> usize {
    if index == 0 { 0 } else { len - index }
}

/// The gain that turns real data into the real part of what `own` would make of it, given that of the opposite bin.
#[inline(always)]
fn hermitian<T: Number>(own: Complex<T>, opposite: Complex<T>) -> Complex<T> {
    let half: T = 0.5.cast();
    Complex::new((own.re + opposite.re) * half, (own.im - opposite.im) * half)
}

/// Where a row of a spectrum lies among the frequencies.
pub(super) struct Row {
    /// What the axes before the last add to a ring's sum.
    pub distance: u64,
    /// Where its gains start, and those of the opposite frequencies.
    pub starts: [usize; 2],
}

impl Row {
    /// The row with this index in `spectrum`, which is that of `frame`, halved or not.
    pub fn at(frame: &Frame, spectrum: &Frame, mut index: usize) -> Self {
        let (last, mut row) = (frame.shape.len() - 1, Self { distance: 0, starts: [0; 2] });
        let mut stride = frame.shape[last];
        for axis in (0..last).rev() {
            let (at, len) = (index % spectrum.shape[axis], frame.shape[axis]);
            let is_transformed = frame.axes.contains(&axis);
            if is_transformed {
                row.distance += (at.min(len - at) as u64 * weight(frame, axis)).pow(2);
            }
            row.starts[0] += at * stride;
            row.starts[1] += if is_transformed { opposite(at, len) } else { at } * stride;
            (index, stride) = (index / spectrum.shape[axis], stride * len);
        }
        row
    }

    /// The gain of its bin `u`, for a `real` frame or a complex one.
    #[inline(always)]
    pub fn gain<T: Number>(&self, frame: &Frame, real: bool, gains: &[Complex<T>], u: usize) -> Complex<T> {
        let (own, last) = (gains[self.starts[0] + u], frame.shape.len() - 1);
        let across = if frame.last_axis() == last { opposite(u, frame.shape[last]) } else { u };
        if real { hermitian(own, gains[self.starts[1] + across]) } else { own }
    }
}
