//! Plain forward transforms, on data that is already where they run.
//!
//! `cases=f32-16-64x64,…` names each by its precision, its frames and their shape. Each is a metric of that name.

use bytemuck::cast_slice;
use cerium::fft::{Complex, Real, Transform};
use cerium::{Number, On, Scheduler};
use cerium_benches::{Arguments, Outcome, Report, probe, uniform};

/// Transforms queued for each wait on a device, as in the peers.
const QUEUED: usize = 10;

/// The times, and the check values.
fn measure<T: Real + Into<f64>>(
    arguments: &Arguments,
    scheduler: &Scheduler,
    frames: usize,
    shape: &[usize],
) -> Outcome<[Vec<f64>; 2]> {
    let (on, len) = (arguments.on()?, frames * shape.iter().product::<usize>());
    let part = |index| (uniform(index) - 0.5).cast::<T>();
    let input = scheduler.buffer((0..len).map(|at| Complex::new(part(2 * at), part(2 * at + 1))).collect());
    let (output, plan) = (scheduler.zeros(len)?, Transform::along(shape, &Vec::from_iter(0..shape.len()))?);
    let queued = if on == On::Cpu { 1 } else { QUEUED };
    let times = arguments.sample(|| {
        (1..queued).try_for_each(|_| scheduler.spawn(plan.forward(&input, &output).on(on)).map(drop))?;
        Ok(scheduler.spawn(plan.forward(&input, &output).on(on))?.wait()?)
    })?;
    let check = probe::<T>(cast_slice(&output.read()?));
    Ok([times.iter().map(|time| time / queued as f64).collect(), check])
}

fn main() -> Outcome {
    let arguments = Arguments::from_command_line();
    let (scheduler, mut report) = (arguments.scheduler()?, Report::new());
    for case in arguments.get::<String>("cases").split(',') {
        let numbers = case.split(['-', 'x']).skip(1).map(str::parse).collect::<Result<Vec<usize>, _>>()?;
        let (&frames, shape) = numbers.split_first().ok_or("a case has no size")?;
        let measure = if case.starts_with("f64") { measure::<f64> } else { measure::<f32> };
        let [times, check] = measure(&arguments, &scheduler, frames, shape)?;
        report = report.metric(case, times).metric(&format!("{case}_check"), check);
    }
    report.print();
    Ok(())
}
