//! Data larger than the device's budget, through the device and back.

use cerium::On;
use cerium::polynomial::polynomial;
use cerium_benches::{Arguments, Outcome, Report, seconds, uniform};

use crate::{MIB, is_polynomial_of};

/// Reports the time from host to host, and the most device memory in use.
pub fn stream(arguments: &Arguments) -> Outcome<Report> {
    let budget = arguments.get::<usize>("budget") * MIB;
    let scheduler = arguments.builder().device_memory(budget).start()?;
    let [len, block] = ["mib", "block"].map(|key| arguments.get::<usize>(key) * MIB / size_of::<f32>());
    let (pinned, overlap) = (arguments.get_or("pinned", true), arguments.get_or("overlap", true));
    let allocate = || if pinned { scheduler.pinned::<f32>(len) } else { scheduler.zeros(len) };
    let (input, output) = (allocate()?, allocate()?);
    input.overwrite()?.iter_mut().enumerate().for_each(|(index, value)| *value = uniform(index));

    let times = arguments.sample_seconds(|| {
        // Every block changes, so no copy on the device and no earlier result will do.
        input.write()?.iter_mut().step_by(block).for_each(|value| *value += 1.0);
        seconds(|| {
            for (input, output) in input.chunks(block)?.zip(output.chunks(block)?) {
                let compute = polynomial(input, output).on(On::Device);
                if overlap {
                    scheduler.spawn(compute)?;
                    scheduler.prefetch(output, On::Cpu)?;
                } else {
                    scheduler.prefetch(input, On::Device)?.wait()?;
                    scheduler.spawn(compute)?.wait()?;
                    scheduler.prefetch(output, On::Cpu)?.wait()?;
                }
            }
            output.read()?;
            Ok(())
        })
    })?;

    if !input.read()?.iter().zip(output.read()?.iter()).all(|(&x, &y)| is_polynomial_of(x, y)) {
        return Err("the output is wrong".into());
    }
    let counters = scheduler.counters();
    let bytes = ((times.len() + 1) * len * size_of::<f32>()) as u64;
    if (counters.uploaded_bytes, counters.downloaded_bytes) != (bytes, bytes) {
        return Err(format!("{bytes} bytes should have gone each way: {counters:?}").into());
    }
    let peak = counters.peak_device_bytes as f64 / MIB as f64;
    if peak > (budget / MIB) as f64 {
        return Err(format!("the budget was exceeded: {counters:?}").into());
    }
    Ok(Report::new().metric("time", times).metric("peak", [peak]).verified())
}
