//! Estimates π from random points, with per-worker state, scratch, a reduction, a child task on borrowed memory
//! and a continuation.

use std::sync::Arc;

use cerium::{BoxError, PerWorker, Reduce, Scheduler, Scratch, Sum};
use fastrand::Rng;

const BATCHES: usize = 400;
const POINTS: usize = 5000;

#[cerium::task(range(batches))]
fn throw(
    batches: usize,
    generators: &PerWorker<Rng>,
    mut points: Scratch<[f32; 2]>,
    mut hits: Reduce<u64, Sum>,
    chunk: cerium::Chunk,
) {
    assert!(chunk.x().end <= batches);
    for _ in chunk.x() {
        generators.with(|random| points.fill_with(|| [random.f32(), random.f32()]));
        hits[0] += points.iter().filter(|[x, y]| x * x + y * y < 1.0).count() as u64;
    }
}

#[cerium::task]
fn estimate(generators: &Arc<PerWorker<Rng>>, scheduler: &Scheduler) -> cerium::Result<f64> {
    let mut hits = [0];
    scheduler.scope(|scope| {
        scheduler.spawn(throw(BATCHES, generators.clone(), POINTS, scope.borrow_mut(&mut hits)))
    })?;
    Ok(4.0 * hits[0] as f64 / (BATCHES * POINTS) as f64)
}

fn main() -> Result<(), BoxError> {
    let scheduler = cerium::start()?;
    let generators = Arc::new(PerWorker::new(&scheduler, Rng::new));
    let estimating = scheduler.spawn(estimate(generators.clone()).priority(1))?;
    let error = scheduler.then(estimating, |_, pi| Ok(pi? - std::f64::consts::PI))?.join()?;
    println!("off by {error:+.5}, from {} generators", generators.take_all().len());
    // Ten standard deviations.
    assert!(error.abs() < 0.012);
    Ok(())
}
