//! Two workloads of the suite `scheduler` that are not graphs of cells. `peers/scheduler_graphs.hpp` has them in C++.

use crate::graphs::body;
use crate::{Arguments, Outcome, Report, seconds};

/// What a task makes of the result of the one before it.
#[inline]
pub fn next(previous: u64) -> u64 {
    body(0, previous, [])
}

/// Times `run`, which is given `width=` and a length, and returns a value for each of `width` lanes.
fn measure(
    arguments: &Arguments,
    expected: impl Fn(u64, usize) -> u64,
    mut run: impl FnMut(usize, usize) -> Outcome<Vec<u64>>,
) -> Outcome<Report> {
    let width: usize = arguments.get("width");
    let (length, mut lanes) = (arguments.get_or("tasks", 200_000) / width, Vec::new());
    let samples = arguments.sample_seconds(|| seconds(|| run(width, length).map(|ends| lanes = ends)))?;
    if !lanes.iter().copied().eq((0..width as u64).map(|lane| expected(lane, length))) {
        return Err("the result differs from a serial run's".into());
    }
    let checksum = lanes.into_iter().fold(0, u64::wrapping_add);
    let times = samples.into_iter().map(|sample| sample / (width * length) as f64);
    Ok(Report::new().metric("time", times).check([(checksum >> 32) as f64]))
}

/// Chains in which each task returns [`next`] of the result before it. Chain `i` starts from `i`.
pub fn passing(arguments: &Arguments, run: impl FnMut(usize, usize) -> Outcome<Vec<u64>>) -> Outcome<Report> {
    measure(arguments, |lane, length| (0..length).fold(lane, |value, _| next(value)), run)
}

/// Cells to which task `t` of each adds [`next`] of `t`, in any order. Cell `i` starts as `i`.
pub fn commuting(
    arguments: &Arguments,
    run: impl FnMut(usize, usize) -> Outcome<Vec<u64>>,
) -> Outcome<Report> {
    measure(arguments, |lane, length| (0..length as u64).map(next).fold(lane, u64::wrapping_add), run)
}
