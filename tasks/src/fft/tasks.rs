//! The registered task behind each method of a plan. It takes the plan and then the buffers.

#![allow(unsafe_code, reason = "the tasks' checks keep their kernels in bounds")]

use bytemuck::{cast_slice, cast_slice_mut};
use num_complex::Complex32;

use super::job::Operation;
use super::plan::{Filter, Transform};
use crate::api::opencl::Launcher;
use crate::api::{Out, Result, Scheduler, task};

macro_rules! planned_task {
    ($function:ident, $plan:ident, $operation:ident, $from:ident => $to:ident) => {
        #[task(
            crate = crate::api,
            module = "cerium::fft",
            check(plan.planned(Operation::$operation).check(input.len(), output.len())),
            work = plan.planned(Operation::$operation).work(input.len()),
            unsafe(opencl = |launcher: &mut Launcher| {
                launcher.shapes().value::<$plan>(0).planned(Operation::$operation).describe(launcher, 1, 2)
            }),
        )]
        pub fn $function(plan: &$plan, input: &[$from], mut output: Out<$to>, scheduler: &Scheduler) -> Result<()> {
            plan.planned(Operation::$operation).run(scheduler, Some(cast_slice(input)), cast_slice_mut(&mut output))
        }
    };
    ($function:ident, $plan:ident, $operation:ident, $element:ident) => {
        #[task(
            crate = crate::api,
            module = "cerium::fft",
            check(plan.planned(Operation::$operation).check(data.len(), data.len())),
            work = plan.planned(Operation::$operation).work(data.len()),
            unsafe(opencl = |launcher: &mut Launcher| {
                launcher.shapes().value::<$plan>(0).planned(Operation::$operation).describe(launcher, 1, 1)
            }),
        )]
        pub fn $function(plan: &$plan, data: &mut [$element], scheduler: &Scheduler) -> Result<()> {
            plan.planned(Operation::$operation).run(scheduler, None, cast_slice_mut(data))
        }
    };
}

planned_task!(fft, Transform, Forward, Complex32 => Complex32);
planned_task!(fft_in_place, Transform, Forward, Complex32);
planned_task!(inverse_fft, Transform, Inverse, Complex32 => Complex32);
planned_task!(inverse_fft_in_place, Transform, Inverse, Complex32);
planned_task!(real_fft, Transform, RealForward, f32 => Complex32);
planned_task!(inverse_real_fft, Transform, RealInverse, Complex32 => f32);
planned_task!(filter, Filter, Filter, Complex32 => Complex32);
planned_task!(filter_in_place, Filter, Filter, Complex32);
planned_task!(real_filter, Filter, RealFilter, f32 => f32);
planned_task!(real_filter_in_place, Filter, RealFilter, f32);
