//! Times the box maximum of a picture of four channels, or with `terms=` the long dot product, from spawn to
//! completion. The warm-up run takes the data to where it is computed.

use cerium::morphology::BoxFilter;
use cerium::{On, Scheduler, dot};
use cerium_benches::{Arguments, Outcome, Report, probe, uniform};

const CHANNELS: usize = 4;

fn main() -> Outcome {
    let arguments = Arguments::from_command_line();
    let scheduler = arguments.scheduler()?;
    let on = if arguments.get::<String>("on") == "cpu" { On::Cpu } else { On::Device };
    let report = match arguments.get_or("terms", 0) {
        0 => box_max(&arguments, &scheduler, on)?,
        terms => product(&arguments, &scheduler, on, terms)?,
    };
    report.verified().print();
    Ok(())
}

fn box_max(arguments: &Arguments, scheduler: &Scheduler, on: On) -> Outcome<Report> {
    let (side, radius): (usize, usize) = (arguments.get("side"), arguments.get("radius"));
    let row = side * CHANNELS;
    let picture = scheduler.buffer((0..side * row).map(uniform).collect());
    let result = scheduler.zeros::<f32>(picture.len())?;
    let (input, output) = (picture.matrix(row)?, result.matrix(row)?);
    let filter = BoxFilter::max(radius).channels(CHANNELS);
    let times = arguments.sample(|| Ok(scheduler.spawn(filter.call(input, output).on(on))?.wait()?))?;

    let result = result.read()?;
    let near = |centre: usize| centre.saturating_sub(radius)..side.min(centre + radius + 1);
    for index in (0..result.len()).step_by(result.len() / 61) {
        let (x, y, channel) = (index % row / CHANNELS, index / row, index % CHANNELS);
        let window = near(y).flat_map(|y| near(x).map(move |x| uniform(y * row + x * CHANNELS + channel)));
        if window.fold(0.0, f32::max) != result[index] {
            return Err(format!("wrong maximum at ({x}, {y})").into());
        }
    }
    let report = Report::new().metric("time", times);
    Ok(if arguments.get_or("probe", 1) == 1 { report.check(probe(&result)) } else { report })
}

fn product(arguments: &Arguments, scheduler: &Scheduler, on: On, terms: usize) -> Outcome<Report> {
    let (a, b): (Vec<f32>, Vec<f32>) =
        ((0..terms).map(uniform).collect(), (0..terms).rev().map(uniform).collect());
    let exact: f64 = a.iter().zip(&b).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum();
    let (a, b, out) = (scheduler.buffer(a), scheduler.buffer(b), scheduler.zeros::<f32>(1)?);
    let times = arguments.sample(|| Ok(scheduler.spawn(dot::product(&a, &b, &out).on(on))?.wait()?))?;
    let sum = f64::from(out.read()?[0]);
    if !(0.0..1e-6).contains(&(sum / exact - 1.0).abs()) {
        return Err(format!("the product is {sum}, not {exact}").into());
    }
    Ok(Report::new().metric("time", times).check([sum]))
}
