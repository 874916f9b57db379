//! Transforms and filters on CPU workers.
//!
//! - `planner` and `line` turn an operation into passes through memory: `rows`, `columns`, `bands`, `turn` and `pointwise`;
//! - `step` runs each `pass` as a child task, which the workers share;
//! - a pass copies a `panel` to scratch and transforms it along an `axis`;
//! - an axis is a chain of each `stage` of `butterfly` on SIMD `lanes`, or a `chirp` made of one.

mod axis;
mod bands;
mod butterfly;
mod chirp;
mod columns;
mod lanes;
mod line;
mod panel;
mod pass;
mod planner;
mod pointwise;
mod rows;
mod stage;
mod step;
mod turn;

use std::sync::OnceLock;

pub(super) use self::lanes::Float;
use self::pass::Passes;
use self::step::{Steps, WorkingSpace};
use super::frame::{Action, Frame, Operation};
use super::mask::Gains;
use crate::api::{Result, Scheduler};

/// Tables for a longer side take time and memory, which a plan that only runs on a device should not pay.
const MAX_SIDE_PLANNED_AHEAD: usize = 1 << 15;

/// The passes of one operation, and their steps for a call in place and for one with an input.
type Planned<T> = (Passes<T>, [OnceLock<Steps<T>>; 2]);

/// Each operation on one shape of frame, planned on first use.
pub(super) struct CpuPlan<T> {
    frame: Frame,
    gains: Gains<T>,
    /// By action, and then complex or real.
    planned: [[OnceLock<Planned<T>>; 2]; 3],
    space: WorkingSpace<T>,
}

impl<T: Float> CpuPlan<T> {
    pub fn new(frame: &Frame, gains: &Gains<T>) -> Self {
        let (planned, space) = (Default::default(), WorkingSpace::default());
        let plan = Self { frame: frame.clone(), gains: gains.clone(), planned, space };
        // This spares a filter's first call the planning.
        if planner::banded(frame, gains)
            .is_some_and(|[width, height]| width.max(height) <= MAX_SIDE_PLANNED_AHEAD)
        {
            for real in [false, true] {
                plan.planned(Operation { action: Action::Filter, real });
            }
        }
        plan
    }

    fn planned(&self, operation: Operation) -> &Planned<T> {
        self.planned[operation.action as usize][usize::from(operation.real)]
            .get_or_init(|| (planner::passes(&self.frame, operation, &self.gains), Default::default()))
    }

    /// Runs on whole frames, in place if there is no input.
    pub fn run(
        &self,
        scheduler: &Scheduler,
        operation: Operation,
        gains: &[T],
        input: Option<&[T]>,
        output: &mut [T],
    ) -> Result<()> {
        if output.is_empty() {
            return Ok(());
        }
        let (passes, steps) = self.planned(operation);
        let steps =
            steps[usize::from(input.is_some())].get_or_init(|| Steps::new(passes.clone(), input.is_some()));
        steps.run(scheduler, &self.space, gains, input, output)
    }
}
