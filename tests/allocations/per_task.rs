//! What takes no memory for each task.

use std::sync::atomic::Ordering::Relaxed;

use cerium::opencl::Devices;

use crate::{ALLOCATIONS, LIVE_BYTES, ONE_TEST_AT_A_TIME};

#[cerium::task]
fn add(from: &[u64], to: &mut [u64]) {
    to[0] += from[0];
}

#[test]
fn a_run_of_a_recorded_graph() -> cerium::Result<()> {
    const TASKS: usize = 20_000;
    let _alone = ONE_TEST_AT_A_TIME.lock();
    let scheduler = cerium::builder().threads(2).opencl(Devices::None).start()?;
    let (one, sums) = (scheduler.buffer(vec![1]), [0; 8].map(|sum| scheduler.buffer(vec![sum])));
    let mut recorder = scheduler.record();
    for sum in sums.iter().cycle().take(TASKS) {
        recorder.add(add(&one, sum))?;
    }
    let graph = recorder.finish()?;
    scheduler.spawn(graph.run())?.wait()?;

    let before = ALLOCATIONS.load(Relaxed);
    scheduler.spawn(graph.run())?.wait()?;
    let allocations = ALLOCATIONS.load(Relaxed) - before;
    assert!(allocations < 100, "{allocations} allocations for {TASKS} tasks");
    assert_eq!(sums[7].to_vec()?, [2 * TASKS as u64 / 8]);
    Ok(())
}

#[test]
fn a_chain_of_split_tasks_that_no_other_worker_joins() -> Result<(), cerium::BoxError> {
    #[cerium::task(over(x), grain = 1)]
    fn increment(x: &mut [u64]) {
        x.iter_mut().for_each(|x| *x += 1);
    }
    const TASKS: u64 = 20_000;
    let _alone = ONE_TEST_AT_A_TIME.lock();
    let scheduler = cerium::builder().threads(2).opencl(Devices::None).start()?;
    let ((start, started), (_open, opened)) = (std::sync::mpsc::channel(), std::sync::mpsc::channel::<()>());
    scheduler.spawn(cerium::closure("busy", (), move |()| Ok((start.send(())?, opened.recv()))))?;
    started.recv()?;

    // The guard holds the chain back until it is whole, and its last task looks before the worker is free.
    let x = scheduler.buffer(vec![0; 2]);
    let guard = x.write()?;
    (0..TASKS).try_for_each(|_| scheduler.spawn(increment(&x)).map(drop))?;
    let look = cerium::closure("look", (cerium::reads(&x),), |_| Ok(LIVE_BYTES.load(Relaxed)));
    let (after, before) = (scheduler.spawn(look)?, LIVE_BYTES.load(Relaxed));
    drop(guard);
    let grown = after.join()?.saturating_sub(before);
    assert!(grown < 200_000, "{grown} bytes more after {TASKS} tasks");
    assert_eq!(x.to_vec()?, [TASKS; 2]);
    Ok(())
}

#[test]
fn reductions_within_a_task_that_never_leaves_its_seat() -> cerium::Result<()> {
    #[cerium::task]
    fn count(mut counts: cerium::Reduce<u32, cerium::Sum>) {
        counts[0] += 1;
    }
    #[cerium::task]
    fn parent(scheduler: &cerium::Scheduler) -> cerium::Result<(u32, usize)> {
        let (counts, before) = (scheduler.zeros(1000)?, LIVE_BYTES.load(Relaxed));
        (0..2000).try_for_each(|_| scheduler.spawn(count(&counts))?.wait())?;
        let grown = LIVE_BYTES.load(Relaxed).saturating_sub(before);
        Ok((counts.to_vec()?[0], grown))
    }
    let _alone = ONE_TEST_AT_A_TIME.lock();
    let scheduler = cerium::builder().threads(1).opencl(Devices::None).start()?;
    let (count, grown) = scheduler.spawn(parent())?.join()?;
    assert!(count == 2000 && grown < 1_000_000, "{grown} bytes more after {count} tasks");
    Ok(())
}
