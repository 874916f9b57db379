//! What is prepared for one shape of frame, and what a task's check, body and kernels do with it.

use std::sync::Arc;

use num_complex::Complex;

use super::cpu::{CpuPlan, Float};
use super::device::{self, Arguments};
use super::frame::{Action, Frame, Operation};
use super::mask::{Gains, Mask};
use crate::api::opencl::Launcher;
use crate::api::{Result, Scheduler};

#[expect(missing_debug_implementations, reason = "only a sealed trait names it")]
pub struct Plan<T> {
    pub frame: Frame,
    /// The values in the spectrum of a real frame.
    halved: usize,
    gains: Gains<T>,
    cpu: CpuPlan<T>,
    tables: device::Tables,
}

impl<T: Float> Plan<T> {
    /// Without a mask, each call of a filter brings its gains.
    pub fn new(frame: Frame, mask: Option<Mask>) -> Result<Arc<Self>> {
        let gains = mask.map_or(Ok(Gains::Argument), |mask| mask.into_gains(&frame))?;
        let (cpu, halved) = (CpuPlan::new(&frame, &gains), frame.spectrum(true).len());
        Ok(Arc::new(Self { frame, halved, gains, cpu, tables: device::Tables::default() }))
    }

    /// How many values a frame of the input and a frame of the output hold.
    fn frame_lens(&self, Operation { action, real }: Operation) -> [usize; 2] {
        let whole = self.frame.len();
        match action {
            Action::Forward if real => [whole, self.halved],
            Action::Inverse if real => [self.halved, whole],
            _ => [whole, whole],
        }
    }

    /// Tells the gains and the input, either of which a call may lack, among the buffers that it only reads.
    fn gains_and_input<A: Copy>(&self, operation: Operation, read: &[A]) -> [Option<A>; 2] {
        let has_gains = operation.action == Action::Filter && matches!(self.gains, Gains::Argument);
        [read.first().filter(|_| has_gains), read.get(usize::from(has_gains))].map(Option::<&A>::copied)
    }

    /// Whether buffers of these lengths hold the same whole number of frames, and gains for one.
    pub fn check(&self, operation: Operation, read: &[usize], output: usize) -> Result<(), String> {
        let ([gains, input], [from, to]) =
            (self.gains_and_input(operation, read), self.frame_lens(operation));
        let input = input.unwrap_or(output);
        match (gains, input / from * to) {
            (Some(gains), _) if gains != from => {
                Err(format!("there are {gains} gains, but a frame needs {from}"))
            }
            _ if !input.is_multiple_of(from) => {
                Err(format!("{input} values are no whole number of frames of {from}"))
            }
            (_, needed) if needed != output => {
                Err(format!("the output holds {output} values, but the input needs {needed}"))
            }
            _ => Ok(()),
        }
    }

    /// The size of the work for an output of `len`, for the cost model.
    pub fn work(&self, len: usize) -> f64 {
        len as f64 * f64::from(self.frame.points().ilog2() + 1)
    }

    /// Runs on the CPU.
    pub fn run(
        &self,
        scheduler: &Scheduler,
        operation: Operation,
        read: &[&[T]],
        output: &mut [T],
    ) -> Result<()> {
        let [gains, input] = self.gains_and_input(operation, read);
        let gains = match &self.gains {
            Gains::Spectrum(gains) => bytemuck::cast_slice::<Complex<T>, T>(gains),
            _ => gains.unwrap_or_default(),
        };
        self.cpu.run(scheduler, operation, gains, input, output)
    }

    /// Describes the kernels of a call whose last argument is its output.
    pub fn describe(&self, launcher: &Launcher, operation: Operation) -> Result<()> {
        let output = launcher.shapes().task().parameters().len() - 1;
        let [gains, input] = self.gains_and_input(operation, &[1, 2][..output - 1]);
        let frames = launcher.shapes().shape(output).len() / self.frame_lens(operation)[1];
        if frames == 0 {
            return Ok(());
        }
        let arguments = Arguments { gains, input: input.unwrap_or(output), output, frames };
        self.tables.describe(launcher, &self.frame, operation, &self.gains, arguments)
    }
}
