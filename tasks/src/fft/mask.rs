//! What a filter multiplies each frequency by.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use num_complex::Complex32;

use crate::api::{Error, ErrorKind, Result};

/// What a [`Filter`](super::Filter) multiplies each frequency by.
///
/// A radius counts cycles along the picture's longer side, and describes a circle in cycles per pixel.
/// For a picture W wide and H high, with du = min(u, W − u) and dv = min(v, H − v), bin (u, v) lies inside
/// radius R if (du·H)² + (dv·W)² < (R·min(W, H))², in exact integers.
#[derive(Clone)]
pub struct Mask(Kind);

#[derive(Clone)]
enum Kind {
    Ring { inner: usize, outer: usize },
    Spectrum(Arc<Vec<Complex32>>),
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

    /// Multiplies each frequency by a gain of its own: width × height of them, in the order that
    /// [`Transform::forward`](super::Transform::forward) writes. Given the transform of a kernel, the filter
    /// is the circular convolution with that kernel.
    pub fn spectrum(gains: Vec<Complex32>) -> Self {
        Self(Kind::Spectrum(Arc::new(gains)))
    }

    /// Applies the mask to one size of picture.
    pub(super) fn into_gains(self, width: usize, height: usize) -> Result<Gains> {
        let refuse = |message: String| Err(Error::new(ErrorKind::InvalidArgument, message));
        let bound =
            |radius: usize| (radius as u64).saturating_mul(width.min(height) as u64).saturating_pow(2);
        match self.0 {
            Kind::Ring { inner, outer } if inner > outer => {
                refuse(format!("the band's inner radius, {inner}, is greater than its outer radius, {outer}"))
            }
            Kind::Ring { inner, outer } => Ok(Gains::Ring { low: bound(inner), high: bound(outer) }),
            Kind::Spectrum(gains) if gains.len() != width * height => refuse(format!(
                "the spectrum holds {} gains, but a {width} × {height} filter needs {}",
                gains.len(),
                width * height
            )),
            Kind::Spectrum(gains) => Ok(Gains::Spectrum(Spectrum { gains, width, height })),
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

/// A mask for one size of picture.
#[derive(Clone)]
pub(super) enum Gains {
    /// Keeps the bins where `low <= (du·H)² + (dv·W)² < high`. The sum fits in 61 bits.
    Ring {
        low: u64,
        high: u64,
    },
    Spectrum(Spectrum),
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

/// A gain for each bin.
#[derive(Clone)]
pub(super) struct Spectrum {
    gains: Arc<Vec<Complex32>>,
    width: usize,
    height: usize,
}

impl Spectrum {
    /// The gain of column `u` in row `v`.
    pub fn at(&self, u: usize, v: usize) -> Complex32 {
        self.gains[v * self.width + u]
    }

    /// The gain that turns real data into the real part of what [`at`](Self::at) would make of it.
    pub fn hermitian_at(&self, u: usize, v: usize) -> Complex32 {
        let opposite = |index, len| if index == 0 { 0 } else { len - index };
        (self.at(u, v) + self.at(opposite(u, self.width), opposite(v, self.height)).conj()) * 0.5
    }
}
