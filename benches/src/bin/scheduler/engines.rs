//! The graphs on Cerium. Only reads and writes are declared: the steps' edges are not used.

use cerium::{Buffer, Call, Scheduler, View};
use cerium_benches::graphs::{self, CELL_STRIDE, Graph, Step, Trial, body};
use cerium_benches::{Arguments, Outcome, Report};

#[cerium::task]
pub fn update(rounds: u64, own: &mut [u64]) {
    own[0] = body(rounds, own[0], []);
}

#[cerium::task]
fn update_from_two(rounds: u64, own: &mut [u64], a: &[u64], b: &[u64]) {
    own[0] = body(rounds, own[0], [a[0], b[0]]);
}

#[cerium::task]
fn update_from_three(rounds: u64, own: &mut [u64], a: &[u64], b: &[u64], c: &[u64]) {
    own[0] = body(rounds, own[0], [a[0], b[0], c[0]]);
}

#[inline(always)]
fn call<'a>(rounds: u64, step: &Step, cells: &[View<'a, u64>]) -> Call<'a> {
    let cell = |index: u32| cells[index as usize];
    match *step.inputs.as_slice() {
        [] => update(rounds, cell(step.output)),
        [a, b] => update_from_two(rounds, cell(step.output), cell(a), cell(b)),
        [a, b, c] => update_from_three(rounds, cell(step.output), cell(a), cell(b), cell(c)),
        _ => unreachable!("no graph has such a task"),
    }
}

pub fn submit(scheduler: &Scheduler, graph: &Graph, cells: &[View<u64>]) -> Outcome {
    for step in &graph.steps {
        scheduler.spawn(call(graph.rounds, step, cells))?;
    }
    Ok(())
}

pub fn buffer_per_cell(scheduler: &Scheduler, cells: usize) -> Vec<Buffer<u64>> {
    (0..cells as u64).map(|value| scheduler.buffer(vec![value])).collect()
}

pub fn values(buffers: &[Buffer<u64>]) -> Outcome<Vec<u64>> {
    buffers.iter().map(|buffer| Ok(buffer.read()?[0])).collect()
}

fn repeat_submission(
    scheduler: &Scheduler,
    graph: &Graph,
    cells: &[View<u64>],
    trial: &mut Trial,
) -> Outcome {
    trial.repeat(|| {
        submit(scheduler, graph, cells)?;
        Ok(scheduler.wait_all()?)
    })
}

fn repeat_recording(scheduler: &Scheduler, graph: &Graph, cells: &[View<u64>], trial: &mut Trial) -> Outcome {
    let mut recorder = scheduler.record();
    for step in &graph.steps {
        recorder.add(call(graph.rounds, step, cells))?;
    }
    let recorded = recorder.finish()?;
    trial.repeat(|| Ok(scheduler.spawn(recorded.run())?.wait()?))
}

pub fn measure(arguments: &Arguments) -> Outcome<Report> {
    let scheduler = arguments.scheduler()?;
    let engine = arguments.get_or("engine", String::from("buffers"));
    graphs::measure(arguments, &|graph, trial| {
        if engine == "buffers" {
            let buffers = buffer_per_cell(&scheduler, graph.cells);
            let cells: Vec<_> = buffers.iter().map(View::from).collect();
            repeat_submission(&scheduler, graph, &cells, trial)?;
            return values(&buffers);
        }
        let all =
            scheduler.buffer((0..graph.cells * CELL_STRIDE).map(|i| (i / CELL_STRIDE) as u64).collect());
        let cells: Vec<_> = all.chunks(CELL_STRIDE)?.collect();
        match engine.as_str() {
            "views" => repeat_submission(&scheduler, graph, &cells, trial)?,
            "recorded" => repeat_recording(&scheduler, graph, &cells, trial)?,
            _ => return Err(format!("no engine is named {engine}").into()),
        }
        Ok(all.to_vec()?.into_iter().step_by(CELL_STRIDE).collect())
    })
}
