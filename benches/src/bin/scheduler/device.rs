//! What a task costs on a device.

use cerium::On;
use cerium_benches::usage::percent_of_a_core;
use cerium_benches::{Arguments, Outcome, Report, seconds};

fn next(value: u32) -> u32 {
    value.wrapping_mul(3).wrapping_add(1)
}

#[cerium::task(check(x.len() == 1, "x must hold one value"), unsafe(opencl = "device.cl"))]
fn advance(x: &mut [u32]) {
    x[0] = next(x[0]);
}

#[cerium::task(check(x.len() == 1, "x must hold one value"), unsafe(opencl = "device.cl"))]
fn dawdle(rounds: u64, x: &mut [u32]) {
    x[0] = (0..rounds).fold(x[0], |value, _| next(value ^ (value >> 7)));
}

/// A chain of tiny tasks: all on the device, or with `alternate=1` every other one on the CPU.
pub fn chain(arguments: &Arguments) -> Outcome<Report> {
    let scheduler = arguments.scheduler()?;
    let tasks: usize = arguments.get_or("tasks", 2000);
    let places = [On::Device, if arguments.get_or("alternate", 0) == 1 { On::Cpu } else { On::Device }];
    let (x, mut expected) = (scheduler.pinned::<u32>(1)?, 0);
    let times = arguments.sample_seconds(|| {
        expected = (0..tasks).fold(expected, |value, _| next(value));
        let time = seconds(|| {
            for task in 0..tasks {
                scheduler.spawn(advance(&x).on(places[task % 2]))?;
            }
            Ok(scheduler.wait_all()?)
        })?;
        Ok(time / tasks as f64)
    })?;
    if x.read()?[0] != expected {
        return Err("the chain's result is wrong".into());
    }
    Ok(Report::new().metric("time", times))
}

/// The host's CPU use while it waits for one kernel of about two seconds.
pub fn long_kernel(arguments: &Arguments) -> Outcome<Report> {
    const TRIAL_ROUNDS: u64 = 5_000_000;
    let scheduler = arguments.scheduler()?;
    let [on_device, on_cpu] = [(); 2].map(|()| scheduler.buffer(vec![1u32]));
    let run = |rounds, x, on| Ok(scheduler.spawn(dawdle(rounds, x).on(on))?.wait()?);
    run(TRIAL_ROUNDS, &on_device, On::Device)?;
    let trial = seconds(|| run(TRIAL_ROUNDS, &on_device, On::Device))?;
    let rounds = (TRIAL_ROUNDS as f64 * 2.0 / trial) as u64;
    let percent = percent_of_a_core(|| run(rounds, &on_device, On::Device))?;
    run(2 * TRIAL_ROUNDS + rounds, &on_cpu, On::Cpu)?;
    if on_device.to_vec()? != on_cpu.to_vec()? {
        return Err("the kernel's result is wrong".into());
    }
    Ok(Report::new().metric("percent", [percent]))
}
