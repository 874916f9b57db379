//! Dot products in `f16`, `f32` and `f64`: of many short rows, and of two long vectors.
//!
//! [`rows`] and [`product`] give one task. [`spawn_rows`] and [`spawn_product`] also work on a device that
//! is smaller than the data. [`helpers`] offers the short products to other kernels.

mod device;
pub mod helpers;
mod sum;
mod task;

pub use half::f16;

use crate::api::{Call, Data, Handle, On, Result, Scheduler, View};
use crate::budget::{Budget, check_whole};
use sum::BLOCK;

/// A type that has dot products: [`f16`](struct@f16), `f32` or `f64`.
pub trait Float: Data + task::Tasks<<Self as Float>::Sum> {
    /// The type that products are computed in, and of a long product: `f64` for `f64`, otherwise `f32`.
    type Sum: Data;
}

impl Float for f16 {
    type Sum = f32;
}

impl Float for f32 {
    type Sum = f32;
}

impl Float for f64 {
    type Sum = f64;
}

/// A task that sets each value of `out` to the dot product of a row of `a` and a row of `b`.
///
/// A row is `width` values, from 1 to 4.
pub fn rows<'a, T: Float>(
    width: usize,
    a: impl Into<View<'a, T>>,
    b: impl Into<View<'a, T>>,
    out: impl Into<View<'a, T>>,
) -> Call<'a> {
    T::rows(width, a.into(), b.into(), out.into())
}

/// A task that sets the one value of `out` to the dot product of `a` and `b`, or 0 if they are empty.
///
/// Terms are added as a tree of fixed shape, so the error stays near one rounding at any length, and a
/// given kind of worker repeats its result bit for bit, whatever the number of threads.
pub fn product<'a, T: Float>(
    a: impl Into<View<'a, T>>,
    b: impl Into<View<'a, T>>,
    out: impl Into<View<'a, T::Sum>>,
) -> Call<'a> {
    T::product(a.into(), b.into(), out.into())
}

/// Spawns [`rows`] on `on`, in pieces if that names a device too small for the data.
///
/// # Errors
/// As [`Scheduler::spawn`], or if the device has no room for even the smallest piece.
pub fn spawn_rows<'a, T: Float>(
    scheduler: &Scheduler,
    width: usize,
    a: impl Into<View<'a, T>>,
    b: impl Into<View<'a, T>>,
    out: impl Into<View<'a, T>>,
    on: On,
) -> Result<Handle> {
    let (a, b, out) = (a.into(), b.into(), out.into());
    let whole = || T::rows(width, a, b, out);
    let allocations = |rows: usize| [width, width, 1].map(|values| values.min(4) * rows * size_of::<T>());
    let Some(piece) = piece_len(scheduler, on, whole(), out.len(), allocations)? else {
        return scheduler.spawn(whole().on(on));
    };
    let pieces = a.chunks(piece * width)?.zip(b.chunks(piece * width)?).zip(out.chunks(piece)?);
    scheduler.spawn_all(pieces.map(|((a, b), out)| T::rows(width, a, b, out).on(on)))
}

/// Spawns [`product`] on `on`, in pieces if that names a device too small for the data.
/// The result has the same bits either way.
///
/// # Errors
/// As [`Scheduler::spawn`], or if the device has no room for even the smallest piece.
pub fn spawn_product<'a, T: Float>(
    scheduler: &Scheduler,
    a: impl Into<View<'a, T>>,
    b: impl Into<View<'a, T>>,
    out: impl Into<View<'a, T::Sum>>,
    on: On,
) -> Result<Handle> {
    let (a, b, out) = (a.into(), b.into(), out.into());
    let whole = || T::product(a, b, out);
    let blocks = a.len().div_ceil(BLOCK);
    let allocations = |blocks: usize| {
        let (vector, sum) = (a.len().min(blocks * BLOCK) * size_of::<T>(), size_of::<T::Sum>());
        [vector, vector, blocks * sum, blocks.div_ceil(BLOCK) * sum, sum]
    };
    let Some(piece) = piece_len(scheduler, on, whole(), blocks, allocations)? else {
        return scheduler.spawn(whole().on(on));
    };
    let sums = scheduler.zeros::<T::Sum>(blocks)?;
    let pieces = a.chunks(piece * BLOCK)?.zip(b.chunks(piece * BLOCK)?).zip(sums.chunks(piece)?);
    let calls = pieces.map(|((a, b), sums)| T::blocks(a, b, sums)).chain([T::total((&sums).into(), out)]);
    scheduler.spawn_all(calls.map(|call| call.on(on)))
}

/// How many of the `units` of `whole` go in one piece, or `None` if it need not be cut.
fn piece_len<const N: usize>(
    scheduler: &Scheduler,
    on: On,
    whole: Call,
    units: usize,
    allocations: impl Fn(usize) -> [usize; N],
) -> Result<Option<usize>> {
    let Some(budget) = Budget::of(scheduler, on) else { return Ok(None) };
    if units == 0 || budget.holds(&allocations(units)) {
        return Ok(None);
    }
    check_whole(scheduler, whole)?;
    let mut lens = (0..=units.ilog2()).rev().map(|power| 1 << power);
    let piece = lens.find(|&len| budget.for_pieces().holds(&allocations(len)));
    let smallest = budget.holds(&allocations(1)).then_some(1);
    piece.or(smallest).map(Some).ok_or_else(|| budget.too_small("a dot product"))
}
