//! The plans that users keep, and the calls that they make.

use std::fmt;
use std::sync::Arc;

use num_complex::Complex32;

use super::job::{Job, Operation};
use super::mask::{Gains, Mask};
use super::{cpu, device, tasks};
use crate::api::opencl::Launcher;
use crate::api::{Call, Error, ErrorKind, Result, Scheduler, View};

/// The most values in a frame.
const MAX_FRAME: usize = 1 << 30;

/// What each kind of worker prepares for one size of frame.
pub(super) struct Plan {
    width: usize,
    height: usize,
    cpu: cpu::CpuPlan,
    tables: device::Tables,
}

impl Plan {
    fn new(width: usize, height: usize) -> Result<Arc<Self>> {
        let problem = match width.saturating_mul(height) {
            0 => "is empty",
            1..=MAX_FRAME => {
                let (cpu, tables) = (cpu::CpuPlan::new(width, height), device::Tables::default());
                return Ok(Arc::new(Self { width, height, cpu, tables }));
            }
            _ => "is too large: a frame holds at most 2³⁰ values",
        };
        Err(Error::new(ErrorKind::InvalidArgument, format!("a frame of {width} × {height} {problem}")))
    }
}

/// A plan with one of its operations: what a task's check, body and kernels need.
pub(super) struct Planned<'a>(&'a Plan, Operation<'a>);

impl Planned<'_> {
    /// How many values a frame of the input and a frame of the output hold.
    fn frame_lens(&self) -> [usize; 2] {
        let Self(Plan { width, height, .. }, operation) = *self;
        let (whole, half) = (width * height, (width / 2 + 1) * height);
        match operation {
            Operation::RealForward => [whole, half],
            Operation::RealInverse => [half, whole],
            _ => [whole, whole],
        }
    }

    /// Whether buffers of these lengths hold the same whole number of frames.
    pub fn check(&self, input: usize, output: usize) -> Result<(), String> {
        let [from, to] = self.frame_lens();
        match input / from * to {
            _ if !input.is_multiple_of(from) => {
                Err(format!("{input} values are no whole number of frames of {from}"))
            }
            needed if needed != output => {
                Err(format!("the output holds {output} values, but the input needs {needed}"))
            }
            _ => Ok(()),
        }
    }

    /// The size of the work on an input of `len`, for the cost model.
    pub fn work(&self, len: usize) -> f64 {
        len as f64 * f64::from((self.0.width * self.0.height).ilog2() + 1)
    }

    /// Runs on the CPU, in place if there is no input.
    pub fn run(&self, scheduler: &Scheduler, input: Option<&[f32]>, output: &mut [f32]) -> Result<()> {
        self.0.cpu.run(scheduler, self.1, input, output)
    }

    /// Describes the kernels for the arguments with these indices.
    pub fn describe(&self, launcher: &Launcher, input: usize, output: usize) -> Result<()> {
        let Self(&Plan { width, height, ref tables, .. }, operation) = *self;
        match launcher.shapes().shape(input).len() / self.frame_lens()[0] {
            0 => Ok(()),
            frames => {
                device::describe(launcher, &Job { width, height, frames, operation, input, output }, tables)
            }
        }
    }
}

/// The Fourier transforms of one size of frame, defined as NumPy's `fft2`, `ifft2`, `rfft2` and `irfft2` are.
///
/// It keeps the tables that its calls need, so make it once. Clones share them, and any scheduler may use it.
#[derive(Clone)]
pub struct Transform(Arc<Plan>);

impl Transform {
    /// Plans for frames of any `width` and `height`.
    ///
    /// # Errors
    /// If a frame would be empty, or hold more than 2³⁰ values.
    pub fn new(width: usize, height: usize) -> Result<Self> {
        Plan::new(width, height).map(Self)
    }

    /// The values in a row.
    pub fn width(&self) -> usize {
        self.0.width
    }

    /// The rows in a frame.
    pub fn height(&self) -> usize {
        self.0.height
    }

    /// Writes the spectrum of each frame: Σ input(x, y) e^(−2πi (ux/W + vy/H)) in column u of row v.
    pub fn forward<'a>(
        &self,
        input: impl Into<View<'a, Complex32>>,
        output: impl Into<View<'a, Complex32>>,
    ) -> Call<'a> {
        tasks::fft(self.clone(), input, output)
    }

    /// Replaces each frame with its spectrum.
    pub fn forward_in_place<'a>(&self, data: impl Into<View<'a, Complex32>>) -> Call<'a> {
        tasks::fft_in_place(self.clone(), data)
    }

    /// Writes the frame of each spectrum. It divides by width × height, so it undoes [`forward`](Self::forward).
    pub fn inverse<'a>(
        &self,
        input: impl Into<View<'a, Complex32>>,
        output: impl Into<View<'a, Complex32>>,
    ) -> Call<'a> {
        tasks::inverse_fft(self.clone(), input, output)
    }

    /// Replaces each spectrum with its frame.
    pub fn inverse_in_place<'a>(&self, data: impl Into<View<'a, Complex32>>) -> Call<'a> {
        tasks::inverse_fft_in_place(self.clone(), data)
    }

    /// Writes the first `width / 2 + 1` columns of the spectrum of each real frame. They determine the others.
    pub fn forward_real<'a>(
        &self,
        input: impl Into<View<'a, f32>>,
        output: impl Into<View<'a, Complex32>>,
    ) -> Call<'a> {
        tasks::real_fft(self.clone(), input, output)
    }

    /// Undoes [`forward_real`](Self::forward_real). What no real frame could have in its spectrum is ignored.
    pub fn inverse_real<'a>(
        &self,
        input: impl Into<View<'a, Complex32>>,
        output: impl Into<View<'a, f32>>,
    ) -> Call<'a> {
        tasks::inverse_real_fft(self.clone(), input, output)
    }

    pub(super) fn planned(&self, operation: Operation<'static>) -> Planned<'_> {
        Planned(&self.0, operation)
    }
}

/// Transforms frames of one size, multiplies their spectra by a [`Mask`] and transforms them back.
///
/// It makes three trips through memory where separate calls make five, and its time does not depend on a radius.
/// It keeps the tables that its calls need, so make it once. Clones share them, and any scheduler may use it.
#[derive(Clone)]
pub struct Filter {
    plan: Arc<Plan>,
    gains: Gains,
}

impl Filter {
    /// Plans for frames of any `width` and `height`.
    ///
    /// # Errors
    /// If a frame would be empty or hold more than 2³⁰ values, if a spectrum has another size, or if a band's
    /// radii are out of order.
    pub fn new(width: usize, height: usize, mask: Mask) -> Result<Self> {
        let (plan, gains) = (Plan::new(width, height)?, mask.into_gains(width, height)?);
        plan.cpu.prepare_filters(&gains);
        Ok(Self { plan, gains })
    }

    /// The values in a row.
    pub fn width(&self) -> usize {
        self.plan.width
    }

    /// The rows in a frame.
    pub fn height(&self) -> usize {
        self.plan.height
    }

    /// Writes each frame, filtered.
    pub fn apply<'a>(
        &self,
        input: impl Into<View<'a, Complex32>>,
        output: impl Into<View<'a, Complex32>>,
    ) -> Call<'a> {
        tasks::filter(self.clone(), input, output)
    }

    /// Filters each frame where it is.
    pub fn apply_in_place<'a>(&self, data: impl Into<View<'a, Complex32>>) -> Call<'a> {
        tasks::filter_in_place(self.clone(), data)
    }

    /// Writes the real part of what [`apply`](Self::apply) would, for half the work. That is all of it for a
    /// radius, and for the spectrum of a real kernel.
    pub fn apply_real<'a>(
        &self,
        input: impl Into<View<'a, f32>>,
        output: impl Into<View<'a, f32>>,
    ) -> Call<'a> {
        tasks::real_filter(self.clone(), input, output)
    }

    /// Filters each real frame where it is.
    pub fn apply_real_in_place<'a>(&self, data: impl Into<View<'a, f32>>) -> Call<'a> {
        tasks::real_filter_in_place(self.clone(), data)
    }

    pub(super) fn planned<'a>(&'a self, operation: fn(&'a Gains) -> Operation<'a>) -> Planned<'a> {
        Planned(&self.plan, operation(&self.gains))
    }
}

impl fmt::Debug for Transform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Transform({} × {})", self.width(), self.height())
    }
}

impl fmt::Debug for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Filter({} × {})", self.width(), self.height())
    }
}
