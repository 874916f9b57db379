//! Cerium's high-pass filter, tuned or staged, on data that is already where it runs.

use std::time::Instant;

use cerium::fft::{self, Complex32, Filter, Mask};
use cerium::{Buffer, Data, On};
use cerium_benches::{Arguments, Outcome, Report, probe, uniform};

fn probed<T: Data>(buffer: &Buffer<T>) -> Outcome<Vec<f64>> {
    Ok(probe::<f32>(bytemuck::cast_slice(&buffer.read()?)))
}

fn main() -> Outcome {
    let arguments = Arguments::from_command_line();
    let (width, height): (usize, usize) = (arguments.get("width"), arguments.get("height"));
    let on = if arguments.get::<String>("on") == "cpu" { On::Cpu } else { On::Device };
    let (scheduler, len) = (arguments.scheduler()?, width * height);
    let complex =
        || scheduler.buffer((0..len).map(|i| Complex32::new(uniform(2 * i), uniform(2 * i + 1))).collect());
    let real = || scheduler.buffer((0..len).map(uniform).collect());

    let (radius, start) = (fft::default_radius(width, height), Instant::now());
    let filter = Filter::new(width, height, Mask::high_pass(radius))?;
    let plan = start.elapsed().as_secs_f64();

    let (times, check) = match arguments.get::<String>("kind").as_str() {
        "real" => {
            let (input, output) = (real(), real());
            let run = || Ok(scheduler.spawn(filter.apply_real(&input, &output).on(on))?.wait()?);
            (arguments.sample(run)?, probed(&output)?)
        }
        "complex" => {
            let (input, output) = (complex(), complex());
            let run = || Ok(scheduler.spawn(filter.apply(&input, &output).on(on))?.wait()?);
            (arguments.sample(run)?, probed(&output)?)
        }
        // It works in place, so its first result is the one to compare.
        "staged" => {
            let data = complex();
            let run = || Ok(fft::staged::high_pass(&scheduler, &data, width, height, radius, on)?.wait()?);
            run()?;
            let check = probed(&data)?;
            (arguments.sample(run)?, check)
        }
        _ => return Err("kind must be complex, real or staged".into()),
    };
    Report::new().metric("time", times).metric("plan", [plan]).check(check).print();
    Ok(())
}
