//! Conjugate gradients on a sparse matrix, as one recorded loop of kernels. `--opencl` pins it to a device.

use cerium::opencl::Devices;
use cerium::{Buffer, Chunk, Graph, On, Out, Reduce, Scheduler, Sum};

const SIDE: u32 = 64;

/// q = A·p, for a matrix in compressed rows.
#[cerium::task(over(q), kernel)]
fn multiply(starts: &[u32], columns: &[u32], values: &[f32], p: &[f32], mut q: Out<f32>, rows: Chunk) {
    for (row, q) in rows.x().zip(q.iter_mut()) {
        let entries = starts[row] as usize..starts[row + 1] as usize;
        *q = entries.map(|entry| values[entry] * p[columns[entry] as usize]).sum();
    }
}

#[cerium::task(same_len(a, b), over(a, b), kernel)]
fn dot(a: &[f32], b: &[f32], mut sum: Reduce<f32, Sum>) {
    a.iter().zip(b).for_each(|(a, b)| sum[0] += a * b);
}

/// `sums` holds r·r, p·q and, once this has run, the next r·r.
#[cerium::task(same_len(p, q, x, r), over(p, q, x, r), kernel)]
fn descend(sums: &[f32], p: &[f32], q: &[f32], x: &mut [f32], r: &mut [f32], mut next: Reduce<f32, Sum>) {
    let step = sums[0] / sums[1];
    for ((x, r), (p, q)) in x.iter_mut().zip(r).zip(p.iter().zip(q)) {
        (*x, *r) = (*x + step * p, *r - step * q);
        next[0] += *r * *r;
    }
}

#[cerium::task(same_len(r, p), over(r, p), kernel)]
fn turn(sums: &[f32], r: &[f32], p: &mut [f32]) {
    p.iter_mut().zip(r).for_each(|(p, r)| *p = r + sums[2] / sums[0] * *p);
}

#[cerium::task(kernel)]
fn end_round(enough: f32, sums: &mut [f32], mut go_on: Out<u32>) {
    go_on[0] = u32::from(sums[2] > enough);
    (sums[0], sums[1], sums[2]) = (sums[2], 0.0, 0.0);
}

/// Poisson's equation on a square, whose solution is to be 1 everywhere. The matrix is in compressed rows.
#[derive(Default)]
pub(crate) struct Poisson {
    pub starts: Vec<u32>,
    pub columns: Vec<u32>,
    pub values: Vec<f32>,
    pub b: Vec<f32>,
}

impl Poisson {
    pub fn new(side: u32) -> Self {
        let mut it = Self { starts: vec![0], ..Self::default() };
        for (y, x) in (0..side * side).map(|cell| (cell / side, cell % side)) {
            let around = [(y, x), (y.wrapping_sub(1), x), (y, x.wrapping_sub(1)), (y, x + 1), (y + 1, x)];
            let row =
                around.into_iter().zip([4.0, -1.0, -1.0, -1.0, -1.0]).filter(|((y, x), _)| *y.max(x) < side);
            it.columns.extend(row.clone().map(|((y, x), _)| y * side + x));
            it.values.extend(row.clone().map(|(_, value)| value));
            it.b.push(row.map(|(_, value)| value).sum());
            it.starts.push(it.columns.len() as u32);
        }
        it
    }
}

#[cerium::task(same_len(b, x, r, p), over(b, x, r, p), kernel)]
fn begin(b: &[f32], mut x: Out<f32>, mut r: Out<f32>, mut p: Out<f32>) {
    for (i, &b) in b.iter().enumerate() {
        (x[i], r[i], p[i]) = (0.0, b, b);
    }
}

#[cerium::task(kernel)]
fn begin_sums(squared: f32, mut sums: Out<f32>, mut go_on: Out<u32>) {
    (sums[0], sums[1], sums[2], go_on[0]) = (squared, 0.0, 0.0, 1);
}

pub(crate) struct Solver {
    start: Graph,
    round: Graph,
    go_on: Buffer<u32>,
    pub x: Buffer<f32>,
}

impl Solver {
    /// Records the work of bringing the residual down to `tolerance` times b.
    pub fn new(scheduler: &Scheduler, problem: Poisson, tolerance: f32, on: On) -> cerium::Result<Self> {
        let squared: f32 = problem.b.iter().map(|b| b * b).sum();
        let [starts, columns, go_on] =
            [problem.starts, problem.columns, vec![0]].map(|it| scheduler.buffer(it));
        let [values, b, sums] = [problem.values, problem.b, vec![0.0; 3]].map(|it| scheduler.buffer(it));
        let zeros = || scheduler.zeros(b.len());
        let (x, r, p, q) = (zeros()?, zeros()?, zeros()?, zeros()?);

        let mut start = scheduler.record();
        start.add(begin(&b, &x, &r, &p).on(on))?;
        start.add(begin_sums(squared, &sums, &go_on).on(on))?;

        let mut round = scheduler.record();
        round.add(multiply(&starts, &columns, &values, &p, &q).on(on))?;
        round.add(dot(&p, &q, sums.slice(1..2)?).on(on))?;
        round.add(descend(sums.slice(..2)?, &p, &q, &x, &r, sums.slice(2..)?).on(on))?;
        round.add(turn(&sums, &r, &p).on(on))?;
        round.add(end_round(squared * tolerance * tolerance, &sums, &go_on).on(on))?;
        Ok(Self { start: start.finish()?, round: round.finish()?, go_on, x })
    }

    /// Solves from x = 0, and returns the number of rounds.
    pub fn solve(&self, scheduler: &Scheduler, most_rounds: usize) -> cerium::Result<usize> {
        scheduler.spawn(self.start.run())?;
        scheduler.spawn(self.round.run_while(&self.go_on, most_rounds))?.join()
    }
}

fn main() -> cerium::Result<()> {
    let pinned = std::env::args().any(|argument| argument == "--opencl");
    let (devices, on) = if pinned { (Devices::Best, On::Device) } else { (Devices::Gpus, On::Any) };
    let scheduler = cerium::builder().opencl(devices).start()?;

    let solver = Solver::new(&scheduler, Poisson::new(SIDE), 1e-6, on)?;
    let rounds = solver.solve(&scheduler, 1000)?;

    let error = solver.x.read()?.iter().fold(0.0, |most, x| (x - 1.0).abs().max(most));
    println!("{SIDE}² unknowns took {rounds} rounds, and are off by {error:.1e} at most");
    assert!(rounds < 1000 && error < 1e-4);
    Ok(())
}
