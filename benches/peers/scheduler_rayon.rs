//! Rayon has no dependencies between tasks: each task counts down its successors and spawns the ready ones.

use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::sync::atomic::{AtomicU32, AtomicU64};

use cerium_benches::graphs::{self, CELL_STRIDE, Few, Graph, body};
use cerium_benches::{Arguments, Outcome};

struct Node {
    waiting_for: AtomicU32,
    successors: Few,
}

struct Run<'a> {
    graph: &'a Graph,
    cells: &'a [AtomicU64],
    nodes: Vec<Node>,
}

impl<'a> Run<'a> {
    fn new(graph: &'a Graph, cells: &'a [AtomicU64]) -> Self {
        let mut nodes: Vec<Node> = Vec::with_capacity(graph.steps.len());
        for (task, step) in graph.steps.iter().enumerate() {
            let edges = step.edges.as_slice();
            edges.iter().for_each(|&before| nodes[before as usize].successors.push(task));
            nodes.push(Node { waiting_for: AtomicU32::new(edges.len() as u32), successors: Few::default() });
        }
        Self { graph, cells, nodes }
    }

    fn spawn(&'a self, scope: &rayon::Scope<'a>, task: usize) {
        scope.spawn(move |scope| {
            let step = &self.graph.steps[task];
            let cell = |index: u32| &self.cells[index as usize * CELL_STRIDE];
            let inputs = step.inputs.as_slice().iter().map(|&input| cell(input).load(Relaxed));
            cell(step.output)
                .store(body(self.graph.rounds, cell(step.output).load(Relaxed), inputs), Relaxed);
            for &next in self.nodes[task].successors.as_slice() {
                if self.nodes[next as usize].waiting_for.fetch_sub(1, AcqRel) == 1 {
                    self.spawn(scope, next as usize);
                }
            }
        });
    }
}

fn main() -> Outcome {
    let arguments = Arguments::from_command_line();
    rayon::ThreadPoolBuilder::new().num_threads(arguments.threads()).build_global()?;
    let report = graphs::measure(&arguments, &|graph, trial| {
        let first_value = |index| AtomicU64::new((index / CELL_STRIDE) as u64);
        let cells: Vec<_> = (0..graph.cells * CELL_STRIDE).map(first_value).collect();
        trial.repeat(|| {
            let run = Run::new(graph, &cells);
            let roots = (0..graph.steps.len()).filter(|&task| graph.steps[task].edges.as_slice().is_empty());
            rayon::scope(|scope| roots.for_each(|task| run.spawn(scope, task)));
            Ok(())
        })?;
        Ok(cells.into_iter().step_by(CELL_STRIDE).map(AtomicU64::into_inner).collect())
    })?;
    report.verified().print();
    Ok(())
}
