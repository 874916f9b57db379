//! Heat spreading along a rod: two steps of a stencil are recorded once, and run many times.

use cerium::{BoxError, Buffer, Graph, Recorder, Scheduler, Step, Tile, TileOut};

const LEN: usize = 1 << 14;
const PARTS: usize = 8;
const RUNS: usize = 200;

/// The ends are insulated.
fn next(rate: f32, rod: &[f32], at: usize) -> f32 {
    rod[at] + rate * (rod[at.saturating_sub(1)] + rod[(at + 1).min(rod.len() - 1)] - 2.0 * rod[at])
}

#[cerium::task(check((0.0..=0.5).contains(&rate), "a rate outside 0 to 0.5 is unstable"))]
fn diffuse(rate: f32, with_halo: Tile<f32>, mut part: TileOut<f32>) {
    let skip = part.origin()[0] - with_halo.origin()[0];
    (skip..).zip(part.row_mut(0)).for_each(|(at, value)| *value = next(rate, with_halo.row(0), at));
}

fn record_step(recorder: &mut Recorder, from: &Buffer<f32>, to: &Buffer<f32>) -> cerium::Result<Vec<Step>> {
    let parts = from.matrix(LEN)?.tiles(LEN / PARTS, 1)?.zip(to.matrix(LEN)?.tiles(LEN / PARTS, 1)?);
    parts.map(|(from, to)| recorder.add(diffuse(0.0, from.halo(1, 0), to))).collect()
}

fn there_and_back(scheduler: &Scheduler, rod: &Buffer<f32>) -> cerium::Result<(Graph, Vec<Step>)> {
    let (spare, mut recorder) = (scheduler.zeros(LEN)?, scheduler.record());
    let steps = [record_step(&mut recorder, rod, &spare)?, record_step(&mut recorder, &spare, rod)?];
    Ok((recorder.finish()?, steps.concat()))
}

fn main() -> Result<(), BoxError> {
    let scheduler = cerium::start()?;
    let recorded = scheduler.zeros(LEN)?;
    let (mut graph, steps) = there_and_back(&scheduler, &recorded)?;

    for rate in [0.1, 0.4] {
        let mut expected = Vec::from_iter((0..LEN).map(|at| if at % 1000 < 100 { 100.0 } else { 0.0 }));
        let rod = scheduler.buffer(expected.clone());
        graph.bind(&recorded, &rod)?;
        steps.iter().try_for_each(|&step| graph.set(step, "rate", rate))?;
        scheduler.spawn_all((0..RUNS).map(|_| graph.run()))?;

        for _ in 0..2 * RUNS {
            expected = (0..LEN).map(|at| next(rate, &expected, at)).collect();
        }
        assert!(*rod.read()? == *expected, "the graph disagrees with a plain loop");
        println!(
            "rate {rate}: after {} steps the middle of a hot band is at {:.2}",
            2 * RUNS,
            expected[1050]
        );
    }
    Ok(())
}
