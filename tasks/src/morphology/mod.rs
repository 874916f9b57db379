//! The least or greatest value in a square window: erosion and dilation of pictures of any [`Sample`] type.
//!
//! [`BoxFilter::call`] gives one task. [`BoxFilter::spawn`] also works on a device that is smaller than the picture.

mod cpu;
mod device;
mod key;
mod line;
mod prefetch;
mod rows;
mod sweep;
mod task;
mod tiling;
mod window;

use crate::api::{Call, Handle, On, Result, Scheduler, TileView};
use crate::budget::{Budget, check_whole};
use key::Extreme;

/// A type that box filters keep exactly: an integer of 8 to 64 bits, [`f16`](struct@half::f16), `f32` or `f64`.
pub trait Sample: task::FilterTasks {}

/// What a window sees outside the picture.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Edge {
    /// Nothing, which is the same as repeating the nearest pixel.
    #[default]
    Clamp,
    /// Zeros.
    Zero,
}

/// A minimum or maximum over the (2 × radius + 1)² pixels around each pixel, each channel on its own.
///
/// NaN is skipped, and a window of only NaN gives NaN. Every worker gives the same bits, and the cost
/// per pixel does not grow with the radius, which may exceed the picture.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BoxFilter {
    extreme: Extreme,
    radius: usize,
    channels: usize,
    edge: Edge,
}

impl BoxFilter {
    /// The least value in each window.
    pub fn min(radius: usize) -> Self {
        Self { extreme: Extreme::Min, radius, channels: 1, edge: Edge::Clamp }
    }

    /// The greatest value in each window.
    pub fn max(radius: usize) -> Self {
        Self { extreme: Extreme::Max, ..Self::min(radius) }
    }

    /// The number of interleaved values in a pixel: 1 (the default) to 4.
    #[must_use]
    pub fn channels(self, channels: usize) -> Self {
        Self { channels, ..self }
    }

    /// What lies outside the picture. The default is [`Edge::Clamp`].
    #[must_use]
    pub fn edge(self, edge: Edge) -> Self {
        Self { edge, ..self }
    }

    /// One task that filters `input` into `output`.
    ///
    /// Both have the same size, with widths counted in values, and do not overlap. `input` is the whole
    /// picture, even if it is part of a larger matrix. A device needs room for a little over three pictures.
    pub fn call<'a, T: Sample>(self, input: TileView<'a, T>, output: TileView<'a, T>) -> Call<'a> {
        let call = self.part([self.radius; 2], [0, 0], input, output);
        let [from, to] = [input, output].map(|tile| (tile.width(), tile.height()));
        if from == to {
            return call;
        }
        call.refuse(format!(
            "the input is {} × {} values but the output is {} × {}",
            from.0, from.1, to.0, to.1
        ))
    }

    /// Spawns the filter on `on`. If that names a device too small for [`Self::call`], the picture goes
    /// through it in tiles with halos.
    ///
    /// # Errors
    /// As [`Scheduler::spawn`], or if the device has no room for even the smallest tile.
    pub fn spawn<'a, T: Sample>(
        self,
        scheduler: &Scheduler,
        input: TileView<'a, T>,
        output: TileView<'a, T>,
        on: On,
    ) -> Result<Handle> {
        let call = self.call(input, output);
        let cut = |budget| Some((tiling::oversized(self, input, budget)?, budget));
        let Some((whole, budget)) = Budget::of(scheduler, on).and_then(cut) else {
            return scheduler.spawn(call.on(on));
        };
        check_whole(scheduler, call)?;
        tiling::spawn(self, &tiling::plan(whole, budget)?, scheduler, input, output, on)
    }

    /// The task that fills `output` with the windows centred from pixel `first` of `input` on.
    fn part<'a, T: Sample>(
        self,
        [radius_x, radius_y]: [usize; 2],
        [left, top]: [usize; 2],
        input: TileView<'a, T>,
        output: TileView<'a, T>,
    ) -> Call<'a> {
        let task = match self.extreme {
            Extreme::Min => T::BOX_MIN,
            Extreme::Max => T::BOX_MAX,
        };
        task(radius_x, radius_y, self.channels, u32::from(self.edge == Edge::Zero), left, top, input, output)
    }
}
