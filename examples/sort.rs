//! A merge sort as a task graph over views of two buffers.
//!
//! There are no edges and no barriers: a merge starts when the two runs that it reads are ready.

use std::time::Instant;

use cerium::{BoxError, Out};

const LEN: usize = 5_000_003;

#[cerium::task]
fn sort_run(values: &mut [u32]) {
    values.sort_unstable();
}

#[cerium::task(same_len(runs, merged), check(middle <= runs.len(), "the middle must lie within the runs"))]
fn merge(middle: usize, runs: &[u32], mut merged: Out<u32>) {
    let (mut left, mut right) = runs.split_at(middle);
    let mut done = 0;
    while let (Some(&a), Some(&b)) = (left.first(), right.first()) {
        merged[done] = a.min(b);
        (left, right) = (&left[usize::from(a <= b)..], &right[usize::from(a > b)..]);
        done += 1;
    }
    merged[done..].copy_from_slice(if left.is_empty() { right } else { left });
}

fn main() -> Result<(), BoxError> {
    let scheduler = cerium::start()?;
    let mut values: Vec<u32> = (0..LEN).map(|_| fastrand::u32(..)).collect();
    let mut from = scheduler.buffer(values.clone());
    let mut to = scheduler.zeros::<u32>(LEN)?;

    let start = Instant::now();
    let mut run = LEN.div_ceil(scheduler.threads().next_power_of_two());
    for part in from.chunks(run)? {
        scheduler.spawn(sort_run(part))?;
    }
    while run < LEN {
        for (runs, merged) in from.chunks(2 * run)?.zip(to.chunks(2 * run)?) {
            scheduler.spawn(merge(run.min(runs.len()), runs, merged))?;
        }
        (from, to, run) = (to, from, 2 * run);
    }
    let sorted = from.read()?;
    println!("{LEN} values on {} workers: {:.1?}", scheduler.threads(), start.elapsed());

    let start = Instant::now();
    values.sort_unstable();
    println!("the standard library on one thread: {:.1?}", start.elapsed());
    assert!(*sorted == *values, "the two sorts disagree");
    Ok(())
}
