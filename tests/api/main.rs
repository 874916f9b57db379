//! The programming model, on CPU and I/O workers.

mod blocking;
mod bricks;
#[path = "../common/bricks.rs"]
mod common_bricks;
mod commuting;
mod controls;
mod deadlocks;
mod embedding;
mod failures;
mod graphs;
mod lifecycle;
mod lists;
mod loops;
mod macros;
mod nesting;
mod order;
mod races;
mod refusals;
mod results;
mod scopes;
mod splitting;
mod values;
mod waits;

use std::sync::mpsc;

use cerium::opencl::Devices;
use cerium::{Builder, Call, ErrorKind, Out, Result, Scheduler};

fn builder(threads: usize) -> Builder {
    cerium::builder().threads(threads).opencl(Devices::None)
}

fn start(threads: usize) -> Scheduler {
    builder(threads).start().unwrap()
}

/// Appends a decimal digit, so that the result spells the order.
#[cerium::task]
fn append(digit: u64, x: &mut [u64]) {
    x.iter_mut().for_each(|x| *x = x.wrapping_mul(10).wrapping_add(digit));
}

#[cerium::task]
fn increment(x: &mut [u64]) {
    x.iter_mut().for_each(|x| *x += 1);
}

#[cerium::task(same_len(from, to))]
fn copy(from: &[u64], mut to: Out<u64>) {
    to.copy_from_slice(from);
}

#[cerium::task]
fn fill(value: u64, mut x: Out<u64>) {
    x.fill(value);
}

#[cerium::task]
fn explode(_x: &mut [u64]) {
    panic!("no fuse");
}

/// A task that has started once `started` receives, and then runs until `open` is dropped.
struct Gate {
    started: mpsc::Receiver<()>,
    _open: mpsc::Sender<()>,
}

fn gate() -> (Gate, Call<'static>) {
    let ((start, started), (_open, opened)) = (mpsc::channel(), mpsc::channel::<()>());
    let call = cerium::closure("gate", (), move |()| {
        let _ = start.send(());
        // A worker that slept here would be replaced.
        while opened.try_recv() == Err(mpsc::TryRecvError::Empty) {}
        Ok(())
    });
    (Gate { started, _open }, call)
}

/// Keeps one worker busy until the result is dropped.
fn occupy(scheduler: &Scheduler) -> Gate {
    let (gate, call) = gate();
    scheduler.spawn(call).unwrap();
    gate.started.recv().unwrap();
    gate
}

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(outcome: Result<T>, kind: ErrorKind, phrases: &[&str]) {
    let error = outcome.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    for phrase in phrases {
        assert!(error.to_string().contains(phrase), "{phrase:?} is not in: {error}");
    }
}
