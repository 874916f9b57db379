//! Finds the edges of a picture with an FFT high-pass filter: as a graph of six small tasks, then as one call.
//!
//! ```sh
//! cargo run --release --example fft -- [IN [OUT]] [--on auto|cpu|gpu|opencl]
//! ```

use std::process::ExitCode;
use std::time::Instant;

use cerium::fft::staged::{bit_reverse, butterfly, high_pass_filter, norm, spin_fact, transpose};
use cerium::fft::{Complex32, Filter, Mask, default_radius};
use cerium::opencl::Devices;
use cerium::{BoxError, Buffer, Call, Handle, On, Scheduler};
use image::{GrayImage, Luma};

const USAGE: &str = "usage: fft [IN [OUT]] [--on auto|cpu|gpu|opencl]";

/// Submits the six-task graph. Its edges follow from what each task reads and writes.
fn staged(
    scheduler: &Scheduler,
    data: &Buffer<Complex32>,
    n: usize,
    radius: usize,
    on: On,
) -> cerium::Result<Handle> {
    let (w, other) = (&scheduler.zeros(n / 2)?, &scheduler.zeros(n * n)?);
    let spawn = |call: Call| scheduler.spawn(call.on(on));
    let transform_rows = |from: &Buffer<_>, to: &Buffer<_>, inverse| {
        spawn(bit_reverse(n, from, to))?;
        (1..=n.ilog2()).try_for_each(|stage| spawn(butterfly(n, stage, inverse, w, to)).map(drop))
    };
    spawn(spin_fact(w))?;
    transform_rows(data, other, 0)?;
    spawn(transpose(n, other, data))?;
    transform_rows(data, other, 0)?;
    spawn(high_pass_filter(n, radius, other))?;
    transform_rows(other, data, 1)?;
    spawn(norm(n, data))?;
    spawn(transpose(n, data, other))?;
    transform_rows(other, data, 1)?;
    spawn(norm(n, data))
}

/// The milliseconds until a task has ended, and its handle.
fn timed(submit: impl FnOnce() -> cerium::Result<Handle>) -> cerium::Result<(f64, Handle)> {
    let (start, task) = (Instant::now(), submit()?);
    task.wait()?;
    Ok((start.elapsed().as_secs_f64() * 1e3, task))
}

/// Filters the picture several times. The first run also opens the device and builds kernels, and the last is taken apart.
fn measure(
    name: &str,
    scheduler: &Scheduler,
    picture: &GrayImage,
    submit: impl Fn(&Buffer<Complex32>) -> cerium::Result<Handle>,
) -> Result<Vec<Complex32>, BoxError> {
    let load = || scheduler.buffer(picture.iter().map(|&grey| Complex32::from(f32::from(grey))).collect());
    let [first, second, data] = [(); 3].map(|()| load());
    let ((setting_up, _), (_, task)) = (timed(|| submit(&first))?, timed(|| submit(&second))?);
    drop([first, second]);
    let worker = task.worker().ok_or("no worker ran the task")?;
    let (up, _) = timed(|| {
        scheduler.prefetch(&data, if worker.kind() == "cpu" { On::Cpu } else { On::Worker(worker) })
    })?;
    let (computing, task) = timed(|| submit(&data))?;
    let (down, _) = timed(|| scheduler.prefetch(&data, On::Cpu))?;
    let worker = task.worker().ok_or("no worker ran the task")?;
    println!("{name:>10}: {computing:8.2} ms, finishing on {worker}");
    println!(
        "{:>10}  {up:8.2} ms to upload, and {down:.2} to download; the first run took {setting_up:.0} in all",
        ""
    );
    Ok(data.into_vec()?)
}

/// A disc and a chessboard on a slope, which the filter removes.
fn chart() -> GrayImage {
    GrayImage::from_fn(1024, 1024, |x, y| {
        let disc = x.abs_diff(360).pow(2) + y.abs_diff(360).pow(2) < 240 * 240;
        let board = (512..896).contains(&x) && (512..896).contains(&y) && (x / 64 + y / 64) % 2 == 0;
        Luma([if disc != board { 230 } else { (x.abs_diff(512) / 4) as u8 }])
    })
}

fn run() -> Result<(), BoxError> {
    let mut words: Vec<String> = std::env::args().skip(1).collect();
    let flag = words.iter().position(|word| word == "--on");
    let place = flag.map(|at| words.drain(at..words.len().min(at + 2)).skip(1).collect::<String>());
    let (devices, on) = match place.as_deref() {
        _ if words.len() > 2 || words.iter().any(|word| word.starts_with('-')) => return Err(USAGE.into()),
        None | Some("auto") => (Devices::Gpus, On::Any),
        Some("cpu") => (Devices::None, On::Cpu),
        Some("gpu") => (Devices::Gpus, On::Gpu),
        Some("opencl") => (Devices::Best, On::Device),
        Some(_) => return Err(USAGE.into()),
    };
    let scheduler = cerium::builder().opencl(devices).start()?;
    let picture = match words.first() {
        Some(path) => image::open(path).map_err(|error| format!("cannot read {path}: {error}"))?.into_luma8(),
        None => chart(),
    };
    let (width, height) = (picture.width() as usize, picture.height() as usize);
    let radius = default_radius(width, height);

    let filter = Filter::new(width, height, Mask::high_pass(radius))?;
    let edges =
        measure("tuned", &scheduler, &picture, |data| scheduler.spawn(filter.apply_in_place(data).on(on)))?;
    if width == height && width.is_power_of_two() {
        let other =
            measure("six tasks", &scheduler, &picture, |data| staged(&scheduler, data, width, radius, on))?;
        let difference = edges.iter().zip(other).map(|(a, b)| (a - b).norm()).fold(0.0, f32::max);
        println!("difference: at most {difference:.1e} of 255 grey levels");
    } else {
        println!("six tasks: left out, as they need a square whose side is a power of two");
    }

    // The floor keeps a flat picture's rounding errors black.
    let white = edges.iter().map(|edge| edge.norm()).fold(1.0, f32::max);
    let mut result = picture;
    result.iter_mut().zip(edges).for_each(|(grey, edge)| *grey = (255.0 * edge.norm() / white).round() as u8);
    let path = words.get(1).map_or("edges.png", String::as_str);
    result.save(path).map_err(|error| format!("cannot write {path}: {error}"))?;
    println!("wrote {path}");
    Ok(())
}

fn main() -> ExitCode {
    run().inspect_err(|error| eprintln!("fft: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
