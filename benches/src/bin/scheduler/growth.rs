//! Patterns whose cost for each task must not grow with their size. Each returns its number of tasks.

use std::sync::Arc;
use std::task::{Context, Wake, Waker};

use cerium::{Buffer, Scheduler, TileMut};
use cerium_benches::{Arguments, Outcome, Report};

#[cerium::task]
fn mark(mut tile: TileMut<u8>) {
    tile.row_mut(0)[0] += 1;
}

#[cerium::task]
fn increment(part: &mut [u32]) {
    part[0] += 1;
}

#[cerium::task]
fn read(_part: &[u32], _whole: &[u32]) {}

#[cerium::task]
fn fail(_part: &mut [u32]) -> Result<(), &'static str> {
    Err("it was meant to")
}

fn require(is_right: bool) -> Outcome {
    if is_right { Ok(()) } else { Err("the result is wrong".into()) }
}

fn rows_then_columns(scheduler: &Scheduler, matrix: &Buffer<u8>, n: usize, waits: bool) -> Outcome<usize> {
    let (before, tiles) = (matrix.read()?[0], matrix.view().matrix(n)?);
    (0..n).try_for_each(|y| scheduler.spawn(mark(tiles.tile(0..n, y..y + 1)?)).map(drop))?;
    if waits {
        scheduler.wait_all()?;
    }
    (0..n).try_for_each(|x| scheduler.spawn(mark(tiles.tile(x..x + 1, 0..n)?)).map(drop))?;
    require(matrix.read()?[0] == before.wrapping_add(2)).map(|()| 2 * n)
}

/// Tiles of 64 × 64 in a matrix of 20 tiles' width, and then in the same buffer as one of 10.
fn second_width(scheduler: &Scheduler, matrix: &Buffer<u8>, n: usize) -> Outcome<usize> {
    let before = matrix.read()?[0];
    for across in [20, 10] {
        let tiles = matrix.view().matrix(64 * across)?;
        for (x, y) in (0..n).map(|tile| (tile % across * 64, tile / across * 64)) {
            scheduler.spawn(mark(tiles.tile(x..x + 64, y..y + 64)?))?;
        }
    }
    require(matrix.read()?[0] == before.wrapping_add(2)).map(|()| 2 * n)
}

fn record_part_and_whole(scheduler: &Scheduler, n: usize) -> Outcome<usize> {
    let (values, mut recorder) = (scheduler.zeros(n)?, scheduler.record());
    values.chunks(1)?.try_for_each(|part| recorder.add(read(part, &values)).map(drop))?;
    scheduler.spawn(recorder.finish()?.run())?.wait()?;
    Ok(n)
}

/// The guard keeps every writer unfinished until the last reader is submitted.
fn writers_then_readers(scheduler: &Scheduler, n: usize) -> Outcome<usize> {
    let values = scheduler.zeros(n)?;
    let guard = values.write()?;
    scheduler.spawn_all(values.chunks(1)?.map(increment))?;
    scheduler.spawn_all((0..n).map(|_| read(&values, &values)))?;
    drop(guard);
    scheduler.wait_all()?;
    require(values.to_vec()? == vec![1; n]).map(|()| 2 * n)
}

fn readers_after_failed_views(scheduler: &Scheduler, n: usize) -> Outcome<usize> {
    let values = scheduler.zeros(2 * n)?;
    scheduler.spawn_all(values.chunks(1)?.step_by(2).map(fail))?;
    require(scheduler.wait_all().is_err())?;
    let readers = scheduler.spawn_all((0..n).map(|_| read(&values, &values)))?;
    require(readers.wait().is_err()).map(|()| 2 * n)
}

/// Each future has a waker of its own, as on an executor.
fn pending_futures(scheduler: &Scheduler, n: usize) -> Outcome<usize> {
    struct Queued(usize, std::sync::mpsc::Sender<usize>);
    impl Wake for Queued {
        fn wake(self: Arc<Self>) {
            let _ = self.1.send(self.0);
        }
    }
    let (count, (queue, woken)) = (scheduler.buffer(vec![0]), std::sync::mpsc::channel());
    let (send, leases) = std::sync::mpsc::channel();
    count.view().lease(cerium::Mode::Write, move |lease| drop(send.send(lease)))?;
    let mut lease = Some(leases.recv()??);
    let mut futures =
        Vec::from_iter((0..n).map(|_| Some(Box::pin(scheduler.spawn_async(increment(&count))))));
    let (mut turns, mut left) = ((0..n).chain(woken), n);
    while left > 0
        && let Some(at) = turns.next()
    {
        let waker = Waker::from(Arc::new(Queued(at, queue.clone())));
        let done =
            futures[at].take_if(|future| future.as_mut().poll(&mut Context::from_waker(&waker)).is_ready());
        left -= usize::from(done.is_some());
        lease.take_if(|_| at + 1 == n);
    }
    require(count.to_vec()? == [n as u32]).map(|()| n)
}

pub fn measure(arguments: &Arguments) -> Outcome<Report> {
    let (pattern, n): (String, usize) = (arguments.get("pattern"), arguments.get("n"));
    let builder = arguments.builder();
    let scheduler = if pattern == "pending-futures" { builder.task_limit(16) } else { builder }.start()?;
    let (square, tiled, mut tasks) = (scheduler.zeros(n * n)?, scheduler.zeros(n * 64 * 64)?, 0);
    let samples = arguments.sample(|| {
        tasks = match pattern.as_str() {
            "rows-columns" => rows_then_columns(&scheduler, &square, n, false),
            "rows-wait-columns" => rows_then_columns(&scheduler, &square, n, true),
            "second-width" => second_width(&scheduler, &tiled, n),
            "part-and-whole" => record_part_and_whole(&scheduler, n),
            "writers-readers" => writers_then_readers(&scheduler, n),
            "failed-views" => readers_after_failed_views(&scheduler, n),
            "pending-futures" => pending_futures(&scheduler, n),
            _ => Err(format!("no pattern is named {pattern}").into()),
        }?;
        Ok(())
    })?;
    Ok(Report::new().metric("time", samples.iter().map(|sample| sample / tasks as f64)))
}
