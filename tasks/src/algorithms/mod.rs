//! The loops that every program needs, for any type of number and on every worker.
//!
//! Each function returns a call, which is one ordinary task. `docs/algorithms.md` says more of each.

mod device;
mod elementwise;
mod partition;
mod reduce;
mod scan;
mod scatter;
mod sort;

pub use elementwise::{cast, copy, fill, gather};
pub use reduce::{Operator, histogram, reduce};
pub use scan::{compact, exclusive_scan, scan};
pub use scatter::scatter;
pub use sort::{sort, sort_by_key};

use crate::api::Number;

/// The elements in one child task. It is fixed, so that a sum of floats does not depend on the number of threads.
const PIECE: usize = 1 << 16;

/// Places are counted in `u32`.
fn check_len(len: usize) -> Result<(), String> {
    // Devices round a length up to whole tiles.
    const MOST: usize = u32::MAX as usize - (1 << 16);
    if len > MOST { Err(format!("it takes at most {MOST} elements, not {len}")) } else { Ok(()) }
}

/// What the bits of a [`Number`] mean.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Unsigned,
    Signed,
    Float,
}

impl Kind {
    #[inline(always)]
    fn of<T: Number>() -> Self {
        match (0.5.cast::<T>() > T::ZERO, (-1).cast::<T>() < T::ZERO) {
            (true, _) => Self::Float,
            (_, true) => Self::Signed,
            _ => Self::Unsigned,
        }
    }
}
