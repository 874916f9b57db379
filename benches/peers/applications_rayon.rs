//! Conjugate gradients as a loop of rayon's parallel iterators, on the example's matrix.

#[allow(dead_code, reason = "only its matrix is used")]
#[path = "../../examples/conjugate_gradients.rs"]
mod example;

use cerium_benches::{Arguments, Outcome, Report, probe};
use example::Poisson;
use rayon::prelude::*;

/// The fewest values that are worth a job.
const GRAIN: usize = 4096;

/// A job that added up millions of `f32` one by one would lose the digits that the results are compared by.
fn add_up(terms: impl IndexedParallelIterator<Item = f32>) -> f32 {
    terms.with_min_len(GRAIN).with_max_len(16 * GRAIN).sum()
}

fn solve(Poisson { starts, columns, values, b }: &Poisson, rounds: usize) -> Vec<f32> {
    let (mut x, mut q, mut r, mut p) = (vec![0.0; b.len()], vec![0.0; b.len()], b.clone(), b.clone());
    let mut squared = add_up(b.par_iter().map(|b| b * b));
    for _ in 0..rounds {
        let multiply = |(row, q): (usize, &mut f32)| {
            let entries = starts[row] as usize..starts[row + 1] as usize;
            *q = entries.map(|entry| values[entry] * p[columns[entry] as usize]).sum();
            *q * p[row]
        };
        let step = squared / add_up(q.par_iter_mut().enumerate().map(multiply));
        let descend = |(x, r, p, q): (&mut f32, &mut f32, &f32, &f32)| {
            (*x, *r) = (*x + step * p, *r - step * q);
            *r * *r
        };
        let next = add_up((&mut x, &mut r, &p, &q).into_par_iter().map(descend));
        let turn = next / squared;
        (&mut p, &r).into_par_iter().with_min_len(GRAIN).for_each(|(p, r)| *p = r + turn * *p);
        squared = next;
    }
    x
}

fn main() -> Outcome {
    let arguments = Arguments::from_command_line();
    rayon::ThreadPoolBuilder::new().num_threads(arguments.threads()).build_global()?;
    let (problem, rounds, mut x) = (Poisson::new(arguments.get("side")), arguments.get("rounds"), Vec::new());
    let times = arguments.sample(|| {
        // Inside the pool, a loop does not wake it from outside.
        x = rayon::scope(|_| solve(&problem, rounds));
        Ok(())
    })?;
    let times = times.iter().map(|time| time / rounds as f64);
    Report::new().metric("time", times).check(probe(&x)).print();
    Ok(())
}
