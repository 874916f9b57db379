//! Cerium's high-pass filter, tuned or staged, on data that is already where it runs.

use std::time::Instant;

use cerium::fft::{self, Complex, Filter, Mask, Real};
use cerium::{Buffer, Data, Number, On, Scheduler};
use cerium_benches::{Arguments, Outcome, Report, probe, uniform};

fn probed<T: Real + Into<f64>>(buffer: &Buffer<impl Data>) -> Outcome<Vec<f64>> {
    Ok(probe::<T>(bytemuck::cast_slice(&buffer.read()?)))
}

fn complex<T: Real>(scheduler: &Scheduler, len: usize) -> Buffer<Complex<T>> {
    scheduler
        .buffer((0..len).map(|i| Complex::new(uniform(2 * i).cast(), uniform(2 * i + 1).cast())).collect())
}

fn measure<T: Real + Into<f64>>(arguments: &Arguments) -> Outcome<Report> {
    let (width, height): (usize, usize) = (arguments.get("width"), arguments.get("height"));
    let on = if arguments.get::<String>("on") == "cpu" { On::Cpu } else { On::Device };
    let (scheduler, len) = (arguments.scheduler()?, width * height);

    let (radius, start) = (fft::default_radius(width, height), Instant::now());
    let filter = Filter::<T>::along(&[height, width], &[0, 1], Mask::high_pass(radius))?;
    let plan = start.elapsed().as_secs_f64();

    let (times, check) = match arguments.get::<String>("kind").as_str() {
        "real" => {
            let [input, output] =
                [(); 2].map(|()| scheduler.buffer((0..len).map(|i| uniform(i).cast()).collect()));
            let run = || Ok(scheduler.spawn(filter.apply_real(&input, &output).on(on))?.wait()?);
            (arguments.sample(run)?, probed::<T>(&output)?)
        }
        "complex" => {
            let [input, output] = [(); 2].map(|()| complex(&scheduler, len));
            let run = || Ok(scheduler.spawn(filter.apply(&input, &output).on(on))?.wait()?);
            (arguments.sample(run)?, probed::<T>(&output)?)
        }
        // It works in place, so its first result is the one to compare.
        "staged" => {
            let data = complex(&scheduler, len);
            let run = || Ok(fft::staged::high_pass(&scheduler, &data, width, height, radius, on)?.wait()?);
            run()?;
            let check = probed::<f32>(&data)?;
            (arguments.sample(run)?, check)
        }
        _ => return Err("kind must be complex, real or staged".into()),
    };
    Ok(Report::new().metric("time", times).metric("plan", [plan]).check(check))
}

fn main() -> Outcome {
    let arguments = Arguments::from_command_line();
    let is_double = arguments.get_or("precision", String::new()) == "f64";
    if is_double { measure::<f64>(&arguments) } else { measure::<f32>(&arguments) }.map(Report::print)
}
