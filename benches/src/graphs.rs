//! The graphs, task body and measurements of the suite `scheduler`.
//! `peers/scheduler_graphs.hpp` is the same in C++; a checksum shows that the two agree.

use std::hint::black_box;
use std::time::Instant;

use crate::{Arguments, Outcome, Report, seconds};

/// A cache line in `u64`s: the distance between cells that share an array.
pub const CELL_STRIDE: usize = 8;

/// The tasks in a stage of the butterfly, and how far back a random task may read.
const WIDTH: usize = 1024;

#[inline]
fn mix(value: u64) -> u64 {
    (value ^ (value >> 29)).wrapping_mul(0x9E37_79B9_7F4A_7C15)
}

/// A serial chain that no compiler can shorten: the task's length.
#[inline]
fn spin(rounds: u64) -> u64 {
    (0..rounds).fold(1, |value, _| mix(value))
}

/// What every task computes: its cell's next value.
#[inline]
pub fn body(rounds: u64, own: u64, inputs: impl IntoIterator<Item = u64>) -> u64 {
    mix(inputs.into_iter().fold(own, u64::wrapping_add)).wrapping_add(spin(rounds))
}

/// Up to three indices, held in place.
#[derive(Clone, Copy, Default)]
pub struct Few {
    len: u32,
    items: [u32; 3],
}

impl Few {
    /// Adds an index.
    pub fn push(&mut self, index: usize) {
        self.items[self.len as usize] = index as u32;
        self.len += 1;
    }

    /// The indices.
    #[inline]
    pub fn as_slice(&self) -> &[u32] {
        &self.items[..self.len as usize]
    }
}

/// One task.
#[derive(Default)]
pub struct Step {
    /// The cell it updates.
    pub output: u32,
    /// The cells it reads.
    pub inputs: Few,
    /// The tasks before it, for peers that need edges.
    pub edges: Few,
}

/// Tasks over cells. Cell `i` starts as `i`.
pub struct Graph {
    /// The tasks, in submission order.
    pub steps: Vec<Step>,
    /// How many cells there are.
    pub cells: usize,
    /// The length of every task.
    pub rounds: u64,
}

impl Graph {
    /// The named graph, of at most `tasks` tasks.
    pub fn new(name: &str, tasks: usize, threads: usize, rounds: u64) -> Outcome<Self> {
        let mut graph = Self { steps: Vec::with_capacity(tasks), cells: 1, rounds };
        match name {
            "independent" => {
                graph.cells = tasks;
                (0..tasks).for_each(|task| _ = graph.add(task));
            }
            "chain" => {
                graph.add(0);
                (1..tasks).for_each(|task| graph.add(0).edges.push(task - 1));
            }
            "wavefront" => graph.wavefront(tasks.isqrt()),
            "stencil" => graph.stencil(4 * threads, tasks / (4 * threads)),
            "butterfly" => graph.assign_once(WIDTH, tasks, |task| {
                [task, task ^ 1 << (task / WIDTH % WIDTH.ilog2() as usize)]
            }),
            "tree" => graph.assign_once(tasks + 1, tasks, |task| [2 * task, 2 * task + 1]),
            "random" => graph.assign_once(WIDTH, tasks, |task| {
                [40, 52].map(|bit| task + (mix(mix(task as u64)) >> bit) as usize % WIDTH)
            }),
            _ => return Err(format!("no graph is named {name}").into()),
        }
        Ok(graph)
    }

    /// The graph that `graph=` names, of near-empty tasks.
    pub fn from_arguments(arguments: &Arguments) -> Outcome<Self> {
        let name: String = arguments.get("graph");
        let tasks = arguments.get_or("tasks", if name == "wavefront" { 512 * 512 } else { 200_000 });
        Self::new(&name, tasks, arguments.threads(), arguments.get_or("rounds", 0))
    }

    fn add(&mut self, output: usize) -> &mut Step {
        self.steps.push(Step { output: output as u32, ..Step::default() });
        self.steps.last_mut().expect("just pushed")
    }

    /// The grid has a border above and to the left, so that every task reads two cells.
    fn wavefront(&mut self, side: usize) {
        self.cells = (side + 1) * (side + 1);
        for (y, x) in (0..side * side).map(|task| (task / side, task % side)) {
            let output = (y + 1) * (side + 1) + x + 1;
            let step = self.add(output);
            step.inputs.push(output - (side + 1));
            step.inputs.push(output - 1);
            if y > 0 {
                step.edges.push((y - 1) * side + x);
            }
            if x > 0 {
                step.edges.push(y * side + x - 1);
            }
        }
    }

    /// Two rings of cells take turns as input and output.
    fn stencil(&mut self, width: usize, length: usize) {
        self.cells = 2 * width;
        for (time, x) in (0..length * width).map(|task| (task / width, task % width)) {
            let step = self.add((time + 1) % 2 * width + x);
            for column in [(x + width - 1) % width, x, (x + 1) % width] {
                step.inputs.push(time % 2 * width + column);
                if time > 0 {
                    step.edges.push((time - 1) * width + column);
                }
            }
        }
    }

    /// After `given` cells, each task has a cell of its own, and reads two earlier ones.
    fn assign_once(&mut self, given: usize, tasks: usize, inputs: impl Fn(usize) -> [usize; 2]) {
        self.cells = given + tasks;
        for task in 0..tasks {
            let step = self.add(given + task);
            for input in inputs(task) {
                step.inputs.push(input);
                if input >= given {
                    step.edges.push(input - given);
                }
            }
        }
    }

    /// The cells after running every task in order, `runs` times over.
    fn serial(&self, runs: usize) -> Vec<u64> {
        let mut cells: Vec<u64> = (0..self.cells as u64).collect();
        let extra = spin(self.rounds).wrapping_sub(spin(0));
        for step in (0..runs).flat_map(|_| &self.steps) {
            let inputs = step.inputs.as_slice().iter().map(|&input| cells[input as usize]);
            cells[step.output as usize] = body(0, cells[step.output as usize], inputs).wrapping_add(extra);
        }
        cells
    }

    /// Fails unless `cells` are those of a serial run.
    pub fn verify(&self, runs: usize, cells: &[u64]) -> Outcome {
        if cells == self.serial(runs) { Ok(()) } else { Err("the result differs from a serial run's".into()) }
    }

    /// A report whose check value identifies the graph and the task body.
    pub fn report(&self) -> Report {
        let checksum = self.serial(1).into_iter().fold(0u64, |sum, cell| mix(sum.wrapping_add(cell)));
        Report::new().check([(checksum >> 32) as f64])
    }
}

/// How an engine's runs are repeated and timed.
pub struct Trial<'a> {
    /// Without arguments to sample by, there is one run to warm up and three that count.
    sampling: Option<&'a Arguments>,
    runs: usize,
    samples: Vec<f64>,
}

impl Trial<'_> {
    /// Times `run`, which submits every task and waits for them all.
    pub fn repeat(&mut self, mut run: impl FnMut() -> Outcome) -> Outcome {
        let mut counted = || {
            self.runs += 1;
            seconds(&mut run)
        };
        self.samples = match self.sampling {
            Some(arguments) => arguments.sample_seconds(counted)?,
            None => counted().and_then(|_| (0..3).map(|_| counted()).collect())?,
        };
        Ok(())
    }
}

/// Sets up the data, hands its run to [`Trial::repeat`], and returns the cells' final values.
pub type Engine<'a> = &'a dyn Fn(&Graph, &mut Trial) -> Outcome<Vec<u64>>;

fn per_task(engine: Engine, graph: &Graph, sampling: Option<&Arguments>) -> Outcome<Vec<f64>> {
    let mut trial = Trial { sampling, runs: 0, samples: Vec::new() };
    let cells = engine(graph, &mut trial)?;
    graph.verify(trial.runs, &cells)?;
    Ok(trial.samples.iter().map(|sample| sample / graph.steps.len() as f64).collect())
}

fn seconds_per_round() -> f64 {
    const ROUNDS: u64 = 200_000;
    let attempt = |_| {
        let start = Instant::now();
        black_box(spin(black_box(ROUNDS)));
        start.elapsed().as_secs_f64()
    };
    (0..20).map(attempt).fold(f64::INFINITY, f64::min) / ROUNDS as f64
}

/// The task length at which the stencil is 50% efficient, in core-seconds of wall time a task.
fn metg(engine: Engine, tasks: usize, threads: usize) -> Outcome<f64> {
    let round = seconds_per_round();
    let granularity = |length: f64| -> Outcome<f64> {
        let graph = Graph::new("stencil", tasks, threads, (length / round).round() as u64)?;
        let mut times = per_task(engine, &graph, None)?;
        times.sort_by(f64::total_cmp);
        Ok(times[1] * threads as f64)
    };
    // From half the cost of an empty task, step towards 50% until it lies between two lengths.
    let mut length = granularity(0.0)? / 2.0;
    let mut efficiency = length / granularity(length)?;
    let factor = if efficiency < 0.5 { 1.5 } else { 1.0 / 1.5 };
    for _ in 0..20 {
        let next = length * factor;
        let next_efficiency = next / granularity(next)?;
        if (next_efficiency < 0.5) != (efficiency < 0.5) {
            return Ok(2.0 * (length + (next - length) * (0.5 - efficiency) / (next_efficiency - efficiency)));
        }
        (length, efficiency) = (next, next_efficiency);
    }
    Err("the stencil never crosses 50% efficiency".into())
}

/// Measures what `measure=` names (`time`, `metg` or `efficiency`).
pub fn measure(arguments: &Arguments, engine: Engine) -> Outcome<Report> {
    let threads = arguments.threads();
    match arguments.get_or("measure", String::from("time")).as_str() {
        "time" => {
            let graph = Graph::from_arguments(arguments)?;
            Ok(graph.report().metric("time", per_task(engine, &graph, Some(arguments))?))
        }
        "metg" => {
            Ok(Report::new().metric("time", [metg(engine, arguments.get_or("tasks", 16_384), threads)?]))
        }
        "efficiency" => {
            let length = arguments.get_or("length", 50e-6);
            let rounds = (length / seconds_per_round()).round() as u64;
            let graph = Graph::new("stencil", arguments.get_or("tasks", 1000 * threads), threads, rounds)?;
            let lost = |time: f64| 100.0 * (1.0 - length / (time * threads as f64));
            Ok(Report::new().metric("lost", per_task(engine, &graph, None)?.into_iter().map(lost)))
        }
        other => Err(format!("no measurement is named {other}").into()),
    }
}
