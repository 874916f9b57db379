//! Work on which automatic placement has only to match the better of the CPU and the GPU. All go from host to host.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use cerium::On;
use cerium::fft::{Filter, Mask, default_radius};
use cerium::polynomial::polynomial;
use cerium_benches::{Arguments, Outcome, Report, probe, seconds, uniform};

use crate::Bench;

/// Reports each side's times under its number.
pub fn filter(bench: &Bench) -> Outcome<Report> {
    let (scheduler, mut report, mut check) = (&bench.scheduler, Report::new(), Vec::new());
    for name in bench.arguments.get::<String>("sides").split(',') {
        let side: usize = name.parse()?;
        let filter = Filter::new(side, side, Mask::high_pass(default_radius(side, side)))?;
        let input = scheduler.buffer((0..side * side).map(uniform).collect());
        let output = scheduler.zeros::<f32>(side * side)?;
        let times = bench.sample(|| {
            // As far as the scheduler can tell, it is a new picture.
            input.write()?[0] = 0.0;
            seconds(|| {
                scheduler.spawn(filter.apply_real(&input, &output).on(bench.on))?;
                output.read()?;
                Ok(())
            })
        })?;
        check.extend(probe::<f32>(&output.read()?));
        report = report.metric(name, times);
    }
    Ok(report.check(check))
}

/// Blocks of pinned memory, which is the GPU's best case.
pub fn stream(bench: &Bench) -> Outcome<Report> {
    let scheduler = &bench.scheduler;
    let [len, block] =
        ["mib", "block"].map(|key| (bench.arguments.get::<usize>(key) << 20) / size_of::<f32>());
    let (input, output) = (scheduler.pinned::<f32>(len)?, scheduler.pinned::<f32>(len)?);
    input.overwrite()?.iter_mut().enumerate().for_each(|(index, value)| *value = uniform(index));
    let times = bench.sample(|| {
        input.write()?.iter_mut().step_by(block).for_each(|value| *value += 1.0);
        seconds(|| {
            for (from, to) in input.chunks(block)?.zip(output.chunks(block)?) {
                scheduler.spawn(polynomial(from, to).on(bench.on))?;
                scheduler.prefetch(to, On::Cpu)?;
            }
            Ok(output.read().map(drop)?)
        })
    })?;
    let is_right =
        std::iter::zip(&*input.read()?, &*output.read()?).all(|(x, y)| (x + 2.0) * (x + 2.0) + 1.0 == *y);
    if is_right {
        Ok(Report::new().metric("time", times).verified())
    } else {
        Err("the output is wrong".into())
    }
}

#[cerium::task(unsafe(opencl = "kernels.cl"), check(x.len() == 1, "x is one counter"))]
fn increment(x: &mut [u32]) {
    x[0] += 1;
}

/// The time for each task, in a hundred chains.
pub fn tiny(bench: &Bench) -> Outcome<Report> {
    const CHAINS: usize = 100;
    let (scheduler, steps) = (&bench.scheduler, bench.arguments.get::<usize>("tasks") / CHAINS);
    let counters = Vec::from_iter((0..CHAINS).map(|_| scheduler.buffer(vec![0u32])));
    let times = bench.sample(|| {
        seconds(|| {
            for counter in counters.iter().cycle().take(steps * CHAINS) {
                scheduler.spawn(increment(counter).on(bench.on))?;
            }
            counters.iter().try_for_each(|counter| match std::mem::take(&mut counter.write()?[0]) {
                count if count as usize == steps => Ok(()),
                count => Err(format!("a counter reached {count}, not {steps}").into()),
            })
        })
    })?;
    Ok(Report::new().metric("time", times.iter().map(|time| time / (steps * CHAINS) as f64)).verified())
}

/// The whole of `cerium highpass` on a picture of 512², each time with no cache.
pub fn first_run(arguments: &Arguments) -> Outcome<Report> {
    const SIDE: usize = 512;
    let folder = tempfile::tempdir_in(arguments.get::<PathBuf>("cache"))?;
    let (input, output) = (folder.path().join("in.pgm"), folder.path().join("out.pgm"));
    let pixels = (0..SIDE * SIDE).map(|index| (256.0 * uniform(index)) as u8);
    std::fs::write(&input, Vec::from_iter(format!("P5 {SIDE} {SIDE} 255\n").bytes().chain(pixels)))?;
    let times = arguments.sample_seconds(|| {
        let (cache, mut command) =
            (tempfile::tempdir_in(&folder)?, Command::new(arguments.get::<PathBuf>("program")));
        command.env("XDG_CACHE_HOME", cache.path()).arg("highpass").args([&input, &output]);
        command.args(["--on", &arguments.get::<String>("on"), "--threads", &arguments.threads().to_string()]);
        let run =
            || command.stdout(Stdio::null()).status()?.success().then_some(()).ok_or("it failed".into());
        seconds(run)
    })?;
    Ok(Report::new().metric("time", times).check(probe(&std::fs::read(output)?)))
}
