//! Dot products in `f16`, `f32` and `f64`: of many short rows, and of two long vectors.
//!
//! [`rows`] and [`product`] give one task. [`spawn_rows`] and [`spawn_product`] also work on a device that
//! is smaller than the data. [`helpers`] offers the short products to other kernels, and [`exact`] the same
//! products of integers.

mod device;
pub mod exact;
pub mod helpers;
mod pieces;
mod sum;
mod task;

pub use half::f16;

use crate::api::{Call, Data, Handle, On, Result, Scheduler, View};

/// A type that has dot products: [`f16`](struct@f16), `f32` or `f64`.
pub trait Float: Data + task::DotTasks<<Self as Float>::Sum> {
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
    pieces::rows::<T, T::Sum, T>(scheduler, width, a.into(), b.into(), out.into(), on)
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
    pieces::product::<T, T::Sum, T>(scheduler, a.into(), b.into(), out.into(), on)
}
