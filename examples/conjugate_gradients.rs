//! Conjugate gradients on a sparse matrix, as one recorded loop of kernels. `--opencl` pins it to a device.

use cerium::opencl::Devices;
use cerium::{Chunk, On, Out, Reduce, Sum};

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

fn main() -> cerium::Result<()> {
    let pinned = std::env::args().any(|argument| argument == "--opencl");
    let (devices, on) = if pinned { (Devices::Best, On::Device) } else { (Devices::Gpus, On::Any) };
    let scheduler = cerium::builder().opencl(devices).start()?;

    // Poisson's equation on a square, whose solution is to be 1 everywhere.
    let (mut starts, mut columns, mut values, mut b) = (vec![0], vec![], vec![], vec![]);
    for (y, x) in (0..SIDE * SIDE).map(|cell| (cell / SIDE, cell % SIDE)) {
        let around = [(y, x), (y.wrapping_sub(1), x), (y, x.wrapping_sub(1)), (y, x + 1), (y + 1, x)];
        let row =
            around.into_iter().zip([4.0, -1.0, -1.0, -1.0, -1.0]).filter(|((y, x), _)| *y.max(x) < SIDE);
        columns.extend(row.clone().map(|((y, x), _)| y * SIDE + x));
        values.extend(row.clone().map(|(_, value)| value));
        b.push(row.map(|(_, value)| value).sum());
        starts.push(columns.len() as u32);
    }
    let squared: f32 = b.iter().map(|b| b * b).sum();
    let [starts, columns, go_on] = [starts, columns, vec![1]].map(|it| scheduler.buffer(it));
    let [values, r, p, sums] = [values, b.clone(), b, vec![squared, 0.0, 0.0]].map(|it| scheduler.buffer(it));
    let (x, q) = (scheduler.zeros(r.len())?, scheduler.zeros(r.len())?);

    let mut round = scheduler.record();
    round.add(multiply(&starts, &columns, &values, &p, &q).on(on))?;
    round.add(dot(&p, &q, sums.slice(1..2)?).on(on))?;
    round.add(descend(sums.slice(..2)?, &p, &q, &x, &r, sums.slice(2..)?).on(on))?;
    round.add(turn(&sums, &r, &p).on(on))?;
    round.add(end_round(squared * 1e-12, &sums, &go_on).on(on))?;
    let rounds = scheduler.spawn(round.finish()?.run_while(&go_on, 1000))?.join()?;

    let error = x.read()?.iter().fold(0.0, |most, x: &f32| (x - 1.0).abs().max(most));
    println!("{SIDE}² unknowns took {rounds} rounds, and are off by {error:.1e} at most");
    assert!(rounds < 1000 && error < 1e-4);
    Ok(())
}
