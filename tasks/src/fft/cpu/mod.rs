//! Transforms and filters on CPU workers.
//!
//! - `planner` turns an operation into passes through memory: `rows`, `columns` and `bands`;
//! - `step` runs each `pass` as a child task, which the workers share;
//! - a pass copies a `panel` to scratch and transforms it along an `axis`;
//! - an axis is a chain of each `stage` of `butterfly` on SIMD `lanes`, or a `chirp` made of one.

mod axis;
mod bands;
mod butterfly;
mod chirp;
mod columns;
mod lanes;
mod panel;
mod pass;
mod planner;
mod rows;
mod stage;
mod step;

use std::sync::OnceLock;

use rustfft::FftDirection;

use self::planner::Planner;
use self::step::{PassTasks, run_steps};
use super::job::Operation;
use super::mask::Gains;
use crate::api::{Error, ErrorKind, Result, Scheduler};

/// Tables for a longer side take time and memory, which a plan that only runs on a device should not pay.
const MAX_SIDE_PLANNED_AHEAD: usize = 1 << 15;

/// The steps of each operation on one size of frame, planned on first use. It serves one mask only.
pub(super) struct CpuPlan {
    planner: Planner,
    steps: [OnceLock<Vec<PassTasks>>; 6],
}

impl CpuPlan {
    pub fn new(width: usize, height: usize) -> Self {
        Self { planner: Planner { width, height }, steps: Default::default() }
    }

    /// Spares a filter's first call the planning.
    pub fn prepare_filters(&self, gains: &Gains) {
        if self.planner.width.max(self.planner.height) <= MAX_SIDE_PLANNED_AHEAD {
            self.steps(Operation::Filter(gains));
            self.steps(Operation::RealFilter(gains));
        }
    }

    fn steps(&self, operation: Operation) -> &[PassTasks] {
        let Self { planner, steps } = self;
        let (index, plan): (_, &dyn Fn() -> _) = match operation {
            Operation::Forward => (0, &|| planner.complex(FftDirection::Forward)),
            Operation::Inverse => (1, &|| planner.complex(FftDirection::Inverse)),
            Operation::RealForward => (2, &|| planner.real_forward()),
            Operation::RealInverse => (3, &|| planner.real_inverse()),
            Operation::Filter(gains) => (4, &|| planner.filter(gains, false)),
            Operation::RealFilter(gains) => (5, &|| planner.filter(gains, true)),
        };
        steps[index].get_or_init(|| plan().into_iter().map(PassTasks::new).collect())
    }

    /// Runs on whole frames, in place if there is no input.
    pub fn run(
        &self,
        scheduler: &Scheduler,
        operation: Operation,
        input: Option<&[f32]>,
        output: &mut [f32],
    ) -> Result<()> {
        if output.is_empty() {
            return Ok(());
        }
        match (operation, self.steps(operation), input) {
            // The half spectrum is larger than the output, so its columns need room of their own.
            (Operation::RealInverse, steps @ [_, _], Some(input)) => {
                let mut spectrum = zeros(input.len())?;
                run_steps(scheduler, &steps[..1], Some(input), &mut spectrum)?;
                run_steps(scheduler, &steps[1..], Some(&spectrum), output)
            }
            (_, steps, _) => run_steps(scheduler, steps, input, output),
        }
    }
}

fn zeros(len: usize) -> Result<Vec<f32>> {
    bytemuck::try_zeroed_vec(len).map_err(|()| {
        Error::new(ErrorKind::OutOfMemory, format!("the host has no room for {len} values of working space"))
    })
}
