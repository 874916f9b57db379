//! Each task's data, and the same loop under rayon. `peers/kernels_opencl.cpp` and `peers/kernels_numba.py` make the
//! same data.

use cerium::Tile;
use cerium_benches::{Outcome, probe, uniform};
use rayon::prelude::*;

use crate::{Bench, Measured, tasks};

/// `len` values of the common sequence, from `first`, each passed through `scale`.
fn noise<T: Send>(first: usize, len: usize, scale: impl Fn(f32) -> T + Sync + Send) -> Vec<T> {
    (first..first + len).into_par_iter().map(uniform).map(scale).collect()
}

pub fn triad(bench: &Bench) -> Outcome<Measured> {
    let len = bench.side * bench.side;
    let (b, c) = (noise(0, len, |u| u), noise(1, len, |u| u));
    if bench.is_rayon() {
        return bench.time_loop(len, probe, |a: &mut [f32]| {
            a.par_iter_mut().zip(&b).zip(&c).for_each(|((a, b), c)| *a = b + 3.0 * c);
        });
    }
    let (b, c) = (bench.scheduler.buffer(b), bench.scheduler.buffer(c));
    bench.time_task(len, probe, |a| bench.spawn(tasks::triad(3.0, &b, &c, a)))
}

pub fn jacobi(bench: &Bench) -> Outcome<Measured> {
    let side = bench.side;
    let grid = noise(0, (side + 2) * (side + 2), |u| u);
    if bench.is_rayon() {
        let grid = Tile::from_slice(&grid, side + 2);
        return bench.time_loop(side * side, probe, |next| {
            next.par_chunks_mut(side).enumerate().for_each(|(y, row)| tasks::relax(&grid, 0, y, row));
        });
    }
    let grid = bench.scheduler.buffer(grid);
    bench.time_task(side * side, probe, |next| {
        bench.spawn(tasks::jacobi(grid.matrix(side + 2)?, next.matrix(side)?))
    })
}

/// The matrix has the five entries a row of a periodic grid's Laplacian.
pub fn csr(bench: &Bench) -> Outcome<Measured> {
    let width = bench.side / 4;
    let rows = width * width;
    let offsets = [rows - width, rows - 1, 0, 1, width];
    let starts: Vec<u32> = (0..=rows as u32).map(|row| 5 * row).collect();
    let column = |entry: usize| ((entry / 5 + offsets[entry % 5]) % rows) as u32;
    let columns: Vec<u32> = (0..5 * rows).into_par_iter().map(column).collect();
    let (values, x) = (noise(0, 5 * rows, f64::from), noise(1, rows, f64::from));
    if bench.is_rayon() {
        return bench.time_loop(rows, probe, |y: &mut [f64]| {
            y.par_iter_mut().enumerate().for_each(|(row, y)| {
                let entries = starts[row] as usize..starts[row + 1] as usize;
                *y = entries.map(|k| values[k] * x[columns[k] as usize]).sum();
            });
        });
    }
    let [starts, columns] = [starts, columns].map(|indices| bench.scheduler.buffer(indices));
    let [values, x] = [values, x].map(|numbers| bench.scheduler.buffer(numbers));
    bench.time_task(rows, probe, |y| bench.spawn(tasks::csr(&starts, &columns, &values, &x, y)))
}

pub fn nbody(bench: &Bench) -> Outcome<Measured> {
    let count: usize = bench.arguments.get("bodies");
    let bodies: Vec<[f32; 4]> = noise(0, 4 * count, |u| u).as_chunks().0.to_vec();
    let check = |accelerations: &[[f32; 4]]| probe(accelerations.as_flattened());
    if bench.is_rayon() {
        return bench.time_loop(count, check, |accelerations| {
            let pairs = accelerations.par_iter_mut().zip(&bodies);
            pairs.for_each(|(acceleration, body)| *acceleration = tasks::attraction(*body, &bodies));
        });
    }
    let bodies = bench.scheduler.buffer(bodies);
    bench.time_task(count, check, |accelerations| bench.spawn(tasks::nbody(&bodies, accelerations)))
}

pub fn mandelbrot(bench: &Bench) -> Outcome<Measured> {
    let side = bench.side / 2;
    let step = 3.0 / side as f32;
    if bench.is_rayon() {
        return bench.time_loop(side * side, probe, |counts: &mut [u32]| {
            counts.par_chunks_mut(side).enumerate().for_each(|(y, row)| {
                for (x, count) in row.iter_mut().enumerate() {
                    *count = tasks::escape_time(x, y, step);
                }
            });
        });
    }
    bench.time_task(side * side, probe, |counts| bench.spawn(tasks::mandelbrot(step, counts.matrix(side)?)))
}

pub fn sobel(bench: &Bench) -> Outcome<Measured> {
    let side = bench.side;
    // A dark picture, so that few edges saturate and the check means something.
    let picture = noise(0, (side + 2) * (side + 2), |u| (u * 64.0) as u8);
    if bench.is_rayon() {
        let picture = Tile::from_slice(&picture, side + 2);
        return bench.time_loop(side * side, probe, |edges| {
            edges
                .par_chunks_mut(side)
                .enumerate()
                .for_each(|(y, row)| tasks::find_edges(&picture, 0, y, row));
        });
    }
    let picture = bench.scheduler.buffer(picture);
    let call = |edges: &cerium::Buffer<u8>| {
        bench.spawn(tasks::sobel(picture.matrix(side + 2)?, edges.matrix(side)?))
    };
    bench.time_task(side * side, probe, call)
}

/// Every launch adds to the same counts.
pub fn histogram(bench: &Bench) -> Outcome<Measured> {
    let values = noise(0, bench.side * bench.side, |u| (u * 256.0) as u8);
    let check = |counts: &[u32]| counts.iter().copied().map(f64::from).collect();
    if bench.is_rayon() {
        let count = |part: &[u8]| {
            let mut counts = [0; 256];
            for &value in part {
                counts[usize::from(value)] += 1;
            }
            counts
        };
        let add = |a: [u32; 256], b: [u32; 256]| std::array::from_fn(|bin| a[bin] + b[bin]);
        return bench.time_loop(256, check, |counts| {
            let more = values.par_chunks(1 << 16).map(count).reduce(|| [0; 256], add);
            counts.iter_mut().zip(more).for_each(|(count, more)| *count = count.wrapping_add(more));
        });
    }
    let values = bench.scheduler.buffer(values);
    bench.time_task(256, check, |counts| bench.spawn(tasks::histogram(&values, counts)))
}

pub fn black_scholes(bench: &Bench) -> Outcome<Measured> {
    let len = bench.side * bench.side / 4;
    let [spots, strikes, years] = [0, 1, 2].map(|first| noise(first, len, |u| u + 0.5));
    if bench.is_rayon() {
        return bench.time_loop(len, probe, |prices: &mut [f32]| {
            let options = prices.par_iter_mut().enumerate();
            options.for_each(|(i, price)| *price = tasks::call_price(spots[i], strikes[i], years[i]));
        });
    }
    let [spots, strikes, years] = [spots, strikes, years].map(|values| bench.scheduler.buffer(values));
    bench.time_task(len, probe, |prices| bench.spawn(tasks::black_scholes(&spots, &strikes, &years, prices)))
}
