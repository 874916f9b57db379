//! Cerium's high-pass filter on a device: on data that is there, from host to host, and on a stream of frames.

use bytemuck::{cast_slice, cast_slice_mut};
use cerium::fft::{self, Filter, Mask, Real};
use cerium::{Buffer, Call, Data, Handle, Number, On, Scheduler};
use cerium_benches::{Arguments, Outcome, Report, probe, seconds, uniform};

/// Filters queued for each wait, as in the peers.
const QUEUED: usize = 20;
/// The frames of a stream that are in flight at once.
const SLOTS: usize = 4;

/// Filters values of type `V`, which are made of numbers of type `T`.
type Apply<T, V> = for<'a> fn(&Filter<T>, &'a Buffer<V>, &'a Buffer<V>) -> Call<'a>;

fn apply_real<'a, T: Real>(filter: &Filter<T>, input: &'a Buffer<T>, output: &'a Buffer<T>) -> Call<'a> {
    filter.apply_real(input, output)
}

/// A frame and its result, in pinned memory.
struct Frame<T, V> {
    input: Buffer<V>,
    output: Buffer<V>,
    apply: Apply<T, V>,
}

impl<T: Real, V: Data> Frame<T, V> {
    fn new(scheduler: &Scheduler, pixels: usize, apply: Apply<T, V>, seed: usize) -> Outcome<Self> {
        let (input, output) = (scheduler.pinned(pixels)?, scheduler.pinned(pixels)?);
        for (value, index) in cast_slice_mut::<V, T>(&mut input.overwrite()?).iter_mut().zip(seed..) {
            *value = uniform(index).cast();
        }
        Ok(Self { input, output, apply })
    }

    fn filter(&self, scheduler: &Scheduler, filter: &Filter<T>) -> Outcome<Handle> {
        Ok(scheduler.spawn((self.apply)(filter, &self.input, &self.output).on(On::Device))?)
    }

    /// Takes the input for writing, as a producer would, so that it has to be uploaded again.
    fn send_through(&self, scheduler: &Scheduler, filter: &Filter<T>) -> Outcome {
        drop(self.input.write()?);
        self.filter(scheduler, filter)?;
        scheduler.prefetch(&self.output, On::Cpu)?;
        Ok(())
    }
}

fn main() -> Outcome {
    let arguments = Arguments::from_command_line();
    let scheduler = arguments.scheduler()?;
    let is_double = arguments.get_or("precision", String::new()) == "f64";
    let report = match (arguments.get::<String>("kind").as_str(), is_double) {
        ("complex", false) => one_frame::<f32, _>(&arguments, &scheduler, |filter, x, y| filter.apply(x, y)),
        ("complex", true) => one_frame::<f64, _>(&arguments, &scheduler, |filter, x, y| filter.apply(x, y)),
        ("real", false) => one_frame(&arguments, &scheduler, apply_real::<f32>),
        ("real", true) => one_frame(&arguments, &scheduler, apply_real::<f64>),
        ("stream", _) => stream(&arguments, &scheduler),
        _ => Err("kind must be complex, real or stream".into()),
    }?;
    scheduler.wait_all()?;
    report.print();
    Ok(())
}

fn plan<T: Real>(arguments: &Arguments) -> cerium::Result<Filter<T>> {
    let (width, height) = (arguments.get("width"), arguments.get("height"));
    Filter::along(&[height, width], &[0, 1], Mask::high_pass(fft::default_radius(width, height)))
}

fn one_frame<T: Real + Into<f64>, V: Data>(
    arguments: &Arguments,
    scheduler: &Scheduler,
    apply: Apply<T, V>,
) -> Outcome<Report> {
    let filter = plan(arguments)?;
    let frame = Frame::new(scheduler, filter.width() * filter.height(), apply, 0)?;
    scheduler.prefetch(&frame.input, On::Device)?.wait()?;

    // A plan does its device work on first use, so that is timed with it.
    let planning = seconds(|| Ok(frame.filter(scheduler, &plan(arguments)?)?.wait()?))?;
    let times = arguments.sample(|| {
        for _ in 1..QUEUED {
            frame.filter(scheduler, &filter)?;
        }
        Ok(frame.filter(scheduler, &filter)?.wait()?)
    })?;
    let host = arguments.sample(|| {
        frame.send_through(scheduler, &filter)?;
        Ok(frame.output.read().map(drop)?)
    })?;
    let check = probe::<T>(cast_slice(&frame.output.read()?));
    let report = Report::new().metric("time", times.iter().map(|time| time / QUEUED as f64));
    Ok(report.metric("plan", [planning]).metric("host", host).check(check))
}

/// The time for all frames, checked against the CPU's result and the count of transfers.
fn stream(arguments: &Arguments, scheduler: &Scheduler) -> Outcome<Report> {
    let (filter, frames): (_, usize) = (plan(arguments)?, arguments.get("frames"));
    let pixels = filter.width() * filter.height();
    let slots = (0..SLOTS)
        .map(|seed| Frame::new(scheduler, pixels, apply_real::<f32>, seed))
        .collect::<Outcome<Vec<_>>>()?;
    let times = arguments.sample(|| {
        let before = scheduler.counters();
        for frame in slots.iter().cycle().take(frames) {
            drop(frame.output.read()?);
            frame.send_through(scheduler, &filter)?;
        }
        scheduler.wait_all()?;
        let after = scheduler.counters();
        let moved =
            [after.uploaded_bytes - before.uploaded_bytes, after.downloaded_bytes - before.downloaded_bytes];
        let all_moved = moved.iter().all(|&bytes| bytes as usize >= frames * pixels * size_of::<f32>());
        if all_moved { Ok(()) } else { Err("not every frame went both ways".into()) }
    })?;
    let expected = scheduler.zeros::<f32>(pixels)?;
    for frame in &slots {
        scheduler.spawn(filter.apply_real(&frame.input, &expected).on(On::Cpu))?;
        if !frame.output.read()?.iter().zip(expected.read()?.iter()).all(|(a, b)| (a - b).abs() < 1e-5) {
            return Err("a frame differs from the CPU's".into());
        }
    }
    Ok(Report::new().metric("time", times).verified())
}
