//! The shape of what is transformed, in the terms that the CPU and the devices share.

use std::fmt;
use std::sync::Arc;

use crate::api::{Error, ErrorKind, Result};

/// The most values in a frame.
const MAX_FRAME: usize = 1 << 30;

/// An array in row-major order, and the axes along which it is transformed.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Frame {
    pub shape: Arc<[usize]>,
    /// Ascending, and at least one.
    pub axes: Arc<[usize]>,
}

/// A frame seen along one axis: `outer` matrices of `len` rows of `inner` values, whose columns are the lines.
#[derive(Clone, Copy, Debug)]
pub struct Lines {
    pub outer: usize,
    pub len: usize,
    pub inner: usize,
}

/// What is done to each frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Action {
    Forward,
    /// Divides by the number of points.
    Inverse,
    Filter,
}

/// What one call does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Operation {
    pub action: Action,
    /// The frames are real, and their spectra are [halved](Frame::spectrum).
    pub real: bool,
}

impl Frame {
    pub fn new(shape: &[usize], axes: &[usize]) -> Result<Self> {
        let frame = Self { shape: shape.into(), axes: axes.into() };
        let are_axes = axes.is_sorted_by(|a, b| a < b) && axes.last().is_some_and(|&last| last < shape.len());
        let problem = match shape.iter().fold(1, |len, &side| side.saturating_mul(len)) {
            _ if !are_axes => format!(
                "{axes:?} is no choice of axes among {}: name at least one, from 0, in ascending order",
                shape.len()
            ),
            0 => format!("a frame of {frame:?} is empty"),
            1..=MAX_FRAME => return Ok(frame),
            _ => format!("a frame of {frame:?} is too large: a frame holds at most 2³⁰ values"),
        };
        Err(Error::new(ErrorKind::InvalidArgument, problem))
    }

    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// The values that one transform joins.
    pub fn points(&self) -> usize {
        self.axes.iter().map(|&axis| self.shape[axis]).product()
    }

    /// The axis that is transformed first, and that is halved in the spectrum of real values.
    pub fn last_axis(&self) -> usize {
        self.axes[self.axes.len() - 1]
    }

    /// The other axes that need a transform, from the last to the first.
    pub fn other_axes(&self) -> impl DoubleEndedIterator<Item = usize> {
        self.axes.iter().rev().skip(1).copied().filter(|&axis| self.shape[axis] > 1)
    }

    pub fn spectrum(&self, real: bool) -> Self {
        let side = |(axis, &side): (usize, &usize)| {
            if real && axis == self.last_axis() { side / 2 + 1 } else { side }
        };
        Self { shape: self.shape.iter().enumerate().map(side).collect(), axes: self.axes.clone() }
    }

    pub fn lines(&self, axis: usize) -> Lines {
        let [outer, inner] = [&self.shape[..axis], &self.shape[axis + 1..]].map(|it| it.iter().product());
        Lines { outer, len: self.shape[axis], inner }
    }

    /// The width and the height, if each transform is of a picture whose rows follow each other, or of one such row.
    pub fn picture(&self) -> Option<[usize; 2]> {
        let rows = self.lines(self.last_axis());
        let mut others = self.other_axes().map(|axis| self.lines(axis));
        let columns = others.next().unwrap_or(Lines { len: 1, inner: rows.len, ..rows });
        (rows.inner == 1 && columns.inner == rows.len && others.next().is_none())
            .then_some([rows.len, columns.len])
    }
}

/// Of a picture, the width comes first.
impl fmt::Debug for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&*self.shape, &*self.axes) {
            ([len], _) => write!(f, "{len}"),
            ([height, width], [0, 1]) => write!(f, "{width} × {height}"),
            (shape, axes) => write!(f, "{shape:?} along {axes:?}"),
        }
    }
}
