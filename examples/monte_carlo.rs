//! Estimates π from random points. Each index has a random stream of its own, so the count is the same however the
//! work is cut, and on every worker. With `--opencl` it runs on the best OpenCL device.

use cerium::kernel::Random;
use cerium::opencl::Devices;
use cerium::{Chunk, On, Reduce, Scheduler, Sum};

/// Enough work-items to fill a GPU.
const STREAMS: usize = 1 << 16;
const POINTS_PER_STREAM: usize = 32;

#[cerium::task(range(STREAMS), work = (100 * STREAMS * POINTS_PER_STREAM) as f64, kernel)]
fn throw(seed: u64, mut hits: Reduce<u64, Sum>, chunk: Chunk) {
    for stream in chunk.x() {
        let mut random = Random::new(seed, stream as u64);
        for _ in 0..POINTS_PER_STREAM {
            let (x, y) = (random.f32(), random.f32());
            if x * x + y * y < 1.0 {
                hits[0] += 1;
            }
        }
    }
}

fn count_hits(scheduler: &Scheduler, seed: u64, on: On) -> cerium::Result<u64> {
    let hits = scheduler.zeros(1)?;
    scheduler.spawn(throw(seed, &hits).on(on))?;
    Ok(hits.into_vec()?[0])
}

fn main() -> cerium::Result<()> {
    let pinned = std::env::args().any(|argument| argument == "--opencl");
    let (devices, on) = if pinned { (Devices::Best, On::Device) } else { (Devices::Gpus, On::Any) };
    let scheduler = cerium::builder().opencl(devices).start()?;

    let hits = count_hits(&scheduler, 1, on)?;
    assert_eq!(hits, count_hits(&scheduler, 1, On::Cpu)?);
    let pi = 4.0 * hits as f64 / (STREAMS * POINTS_PER_STREAM) as f64;
    println!("π is about {pi:.4}");
    // Five standard deviations.
    assert!((pi - std::f64::consts::PI).abs() < 0.006);
    Ok(())
}
