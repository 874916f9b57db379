//! Independent tasks of two kinds, interleaved: one suits the CPU and the other the GPU.

use std::path::PathBuf;

use cerium::{Buffer, On, Out};
use cerium_benches::{Outcome, Report, seconds};

use crate::Bench;

/// These are also in `peers/placement_starpu.cpp`.
const PAIRS: usize = 64;
const MAP_LEN: usize = 1 << 16;
const MAP_STEPS: u32 = 4096;
/// The values that a CPU advances together, in vector registers.
const LANES: usize = 32;

fn xorshift<const N: usize>(mut values: [u32; N], steps: u32) -> [u32; N] {
    for _ in 0..steps {
        for x in &mut values {
            *x ^= *x << 13;
            *x ^= *x >> 17;
            *x ^= *x << 5;
        }
    }
    values
}

#[cerium::task(check(out.len() == 1, "there is one result"), work = f64::from(steps), unsafe(opencl = "kernels.cl"))]
fn recurrence(seed: u32, steps: u32, mut out: Out<u32>) {
    out[0] = xorshift([seed], steps)[0];
}

/// One CPU worker does all of it, as in StarPU.
#[cerium::task(range(out.len()), work = out.len() as f64 * f64::from(steps), unsafe(opencl = "kernels.cl"))]
fn wide_map(seed: u32, steps: u32, mut out: Out<u32>) {
    for (block, first) in out.chunks_mut(LANES).zip((seed..).step_by(LANES)) {
        let values = xorshift::<LANES>(std::array::from_fn(|lane| first + lane as u32), steps);
        block.copy_from_slice(&values[..block.len()]);
    }
}

struct Mix<'a> {
    bench: &'a Bench<'a>,
    outputs: Vec<[Buffer<u32>; 2]>,
    seed: u32,
}

impl Mix<'_> {
    /// Times the recurrences and the maps, or those that have a place, and checks one pair.
    fn run(&mut self, steps: u32, [narrow_on, wide_on]: [Option<On>; 2]) -> Outcome<f64> {
        self.seed += 1;
        let (scheduler, seed) = (&self.bench.scheduler, self.seed);
        let time = seconds(|| {
            for [narrow, wide] in &self.outputs {
                narrow_on.map(|on| scheduler.spawn(recurrence(seed, steps, narrow).on(on))).transpose()?;
                wide_on.map(|on| scheduler.spawn(wide_map(seed, MAP_STEPS, wide).on(on))).transpose()?;
            }
            Ok(scheduler.wait_all()?)
        })?;
        let ([narrow, wide], at) = (&self.outputs[seed as usize % PAIRS], seed as usize * 7919 % MAP_LEN);
        let is_wrong = narrow_on.is_some() && narrow.read()?[..] != xorshift([seed], steps)
            || wide_on.is_some() && wide.read()?[at..=at] != xorshift([seed + at as u32], MAP_STEPS);
        if is_wrong { Err("a result is wrong".into()) } else { Ok(time) }
    }

    /// The steps at which the recurrences take as long on the CPU as the maps on the GPU. The first program to need
    /// the number leaves it in the cache for the others.
    fn balance(&mut self) -> Outcome<u32> {
        const TRIAL: u32 = 1 << 19;
        let arguments = self.bench.arguments;
        let name = format!("mix-steps-{}-{}", arguments.get::<String>("device"), arguments.threads());
        let file = arguments.get::<PathBuf>("cache").join(name);
        if !file.exists() {
            let mut best =
                |places| (0..4).try_fold(f64::MAX, |best, _| self.run(TRIAL, places).map(|it| it.min(best)));
            let ratio = best([None, Some(On::Device)])? / best([Some(On::Cpu), None])?;
            std::fs::write(&file, ((ratio * f64::from(TRIAL)) as u32).to_string())?;
        }
        Ok(std::fs::read_to_string(file)?.parse()?)
    }
}

/// With `split=true`, each kind is pinned to the place that suits it.
pub fn mix(bench: &Bench) -> Outcome<Report> {
    let pair = |_| [1, MAP_LEN].map(|len| bench.scheduler.buffer(vec![0u32; len]));
    let mut mix = Mix { bench, outputs: (0..PAIRS).map(pair).collect(), seed: 0 };
    let steps = mix.balance()?;
    let places = if bench.arguments.get_or("split", false) { [On::Cpu, On::Device] } else { [bench.on; 2] };
    let times = bench.sample(|| mix.run(steps, places.map(Some)))?;
    Ok(Report::new().metric("time", times).verified())
}
