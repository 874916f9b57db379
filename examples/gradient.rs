//! Chains built-in tasks: a low-pass filter, a morphological gradient, a formula and a dot product.
//!
//! With `--opencl` every step runs on the best OpenCL device. The picture goes up and one number comes back,
//! with no transfer in between.

use std::f32::consts::TAU;

use cerium::fft::{Filter, Mask};
use cerium::formula::Formula;
use cerium::morphology::BoxFilter;
use cerium::opencl::Devices;
use cerium::{BoxError, On, Scheduler, dot};

const SIDE: usize = 512;
/// The angle of the picture's wave from one pixel to the next.
const STEP: f32 = TAU / 64.0;

/// The sum of the squared gradient of a smoothed picture.
fn edge_energy(scheduler: &Scheduler, picture: Vec<f32>, on: On) -> Result<f32, BoxError> {
    let picture = scheduler.buffer(picture);
    let blank = || scheduler.zeros::<f32>(picture.len());
    let (dilated, eroded, gradient, energy) = (blank()?, blank()?, blank()?, scheduler.zeros::<f32>(1)?);

    let steps = [
        Filter::new(SIDE, SIDE, Mask::low_pass(32))?.apply_real_in_place(&picture),
        BoxFilter::max(1).call(picture.matrix(SIDE)?, dilated.matrix(SIDE)?),
        BoxFilter::min(1).call(picture.matrix(SIDE)?, eroded.matrix(SIDE)?),
        Formula::parse("=A2-B2")?.call([&dilated, &eroded], &gradient),
        dot::product(&gradient, &gradient, &energy),
    ];
    scheduler.spawn_all(steps.map(|step| step.on(on)))?;
    Ok(energy.to_vec()?[0])
}

/// Measures a wave under a chequerboard, which the filter removes.
pub fn run(scheduler: &Scheduler, on: On) -> Result<(), BoxError> {
    let pixel = |x: usize, y: usize| (STEP * x as f32).cos() + ((x + y) % 2) as f32;
    let picture = (0..SIDE * SIDE).map(|index| pixel(index % SIDE, index / SIDE)).collect();
    let energy = edge_energy(scheduler, picture, on)?;

    // The wave's gradient is 2 sin(STEP) |sin(STEP x)|.
    let expected = 2.0 * STEP.sin().powi(2) * (SIDE * SIDE) as f32;
    println!("edge energy {energy:.0}; the wave alone has {expected:.0}");
    assert!((energy / expected - 1.0).abs() < 1e-3);
    Ok(())
}

fn main() -> Result<(), BoxError> {
    let (scheduler, on) = if std::env::args().any(|argument| argument == "--opencl") {
        (cerium::builder().opencl(Devices::Best).start()?, On::Device)
    } else {
        (cerium::start()?, On::Any)
    };
    run(&scheduler, on)?;
    let moved = scheduler.counters();
    println!("{} bytes went to a device, and {} came back", moved.uploaded_bytes, moved.downloaded_bytes);
    Ok(())
}
