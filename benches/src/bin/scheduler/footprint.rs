//! What the scheduler costs besides time per task: memory, idle CPU time, and starting.

use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use cerium::{Buffer, Scheduler, View};
use cerium_benches::graphs::{Graph, body};
use cerium_benches::usage::{peak_bytes, percent_of_a_core, resident_bytes};
use cerium_benches::{Arguments, Outcome, Report};

use crate::engines::{buffer_per_cell, submit, update, values};

/// Growth of the process while a whole graph waits behind guards on its cells.
pub fn waiting_bytes(arguments: &Arguments) -> Outcome<Report> {
    let (scheduler, graph) = (arguments.scheduler()?, Graph::from_arguments(arguments)?);
    let buffers = buffer_per_cell(&scheduler, graph.cells);
    let cells: Vec<_> = buffers.iter().map(View::from).collect();
    let guards = buffers.iter().map(Buffer::write).collect::<Result<Vec<_>, _>>()?;
    let before = resident_bytes()?;
    submit(&scheduler, &graph, &cells)?;
    let bytes = (resident_bytes()? - before) / graph.steps.len() as f64;
    drop(guards);
    graph.verify(1, &values(&buffers)?)?;
    Ok(graph.report().metric("bytes", [bytes]))
}

/// Updates each of `cells` cells `passes` times, calling `pause` after each pass, and checks them.
fn update_cells(scheduler: &Scheduler, cells: usize, passes: usize, rounds: u64, pause: fn()) -> Outcome {
    let buffers = buffer_per_cell(scheduler, cells);
    for _ in 0..passes {
        for buffer in &buffers {
            scheduler.spawn(update(rounds, buffer))?;
        }
        pause();
    }
    let extra = body(rounds, 0, []).wrapping_sub(body(0, 0, []));
    let expected = |first| (0..passes).fold(first, |own, _| body(0, own, []).wrapping_add(extra));
    let right = values(&buffers)?.into_iter().eq((0..cells as u64).map(expected));
    if right { Ok(()) } else { Err("the cells are wrong".into()) }
}

/// The process's peak after 10 million tasks. They form one chain and are slower than their submitter,
/// so only back-pressure keeps them from piling up.
pub fn streamed(arguments: &Arguments) -> Outcome<Report> {
    update_cells(&arguments.scheduler()?, 1, 10_000_000, 200, || ())?;
    Ok(Report::new().metric("megabytes", [peak_bytes()? / 1e6]))
}

/// A scheduler whose workers have all just been busy.
fn used_scheduler(arguments: &Arguments) -> Outcome<Scheduler> {
    let scheduler = arguments.scheduler()?;
    update_cells(&scheduler, 4 * arguments.threads(), 10, 100_000, || ())?;
    Ok(scheduler)
}

pub fn idle(arguments: &Arguments) -> Outcome<Report> {
    let _scheduler = used_scheduler(arguments)?;
    let percent = percent_of_a_core(|| {
        sleep(Duration::from_secs(1));
        Ok(())
    })?;
    Ok(Report::new().metric("percent", [percent]))
}

pub fn tick(arguments: &Arguments) -> Outcome<Report> {
    let scheduler = used_scheduler(arguments)?;
    let percent =
        percent_of_a_core(|| update_cells(&scheduler, 1, 100, 0, || sleep(Duration::from_millis(10))))?;
    Ok(Report::new().metric("percent", [percent]))
}

/// Only a process's first scheduler pays every cost, so each sample is a new process.
pub fn start(arguments: &Arguments) -> Outcome<Report> {
    let times = arguments.sample_seconds(|| {
        let words = ["measure=start-once".to_owned(), format!("threads={}", arguments.threads())];
        let child = Command::new(std::env::current_exe()?).args(words).output()?;
        if !child.status.success() {
            return Err(String::from_utf8_lossy(&child.stderr).into());
        }
        Ok(str::from_utf8(&child.stdout)?.trim().parse()?)
    })?;
    Ok(Report::new().metric("time", times))
}

#[cerium::task]
fn tell_time() -> Instant {
    Instant::now()
}

/// Prints the seconds from before the scheduler starts until its first task is running.
pub fn start_once(arguments: &Arguments) -> Outcome {
    let threads = arguments.threads();
    let start = Instant::now();
    let scheduler = cerium::builder().threads(threads).start()?;
    println!("{}", (scheduler.spawn(tell_time())?.join()? - start).as_secs_f64());
    Ok(())
}
