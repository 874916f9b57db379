//! Records calls as a graph, whose dependencies are inferred once.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use super::action::Action;
use super::node::{Draft, Node, NodeId};
use super::recorded::{Graph, Nodes, Recorded, Slot};
use super::route::Route;
use super::shared_copies::share_copies;
use super::submit::sorted_accesses;
use crate::core::Core;
use crate::memory::reduction::{self, PrivateCopy};
use crate::memory::storage::{Owner, StorageRef};
use crate::memory::tracker::{Predecessors, Tracker};
use crate::os::new_domain;
use crate::task::packed::Packed;
use crate::{Call, Error, ErrorKind, Result, Scheduler};

/// The most nodes that one node releases at the start of a run, so that all workers share that work.
const FAN_OUT: usize = 64;
/// The most tasks that an error names.
const NAMED: usize = 12;

/// A call that was recorded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Step {
    pub(super) graph: u64,
    /// The node that holds its arguments.
    pub(super) task: usize,
    first: usize,
    last: usize,
}

/// A graph that is being recorded. Nothing runs until the [`Graph`] is spawned.
pub struct Recorder {
    core: Arc<Core>,
    id: u64,
    domain: u64,
    nodes: Nodes,
    /// A copy of each node's arguments, which can be read while the node runs.
    templates: Vec<Packed>,
    explicit: Vec<(usize, usize)>,
    slots: Vec<(Slot, Tracker)>,
    slot_of: HashMap<StorageRef, usize>,
}

impl Scheduler {
    /// Starts recording a graph, to be run many times at less cost than spawning its tasks.
    pub fn record(&self) -> Recorder {
        let (nodes, templates, explicit, slots, slot_of) = Default::default();
        let domain = self.core.domain_of(self.core.origin().family.as_deref());
        Recorder {
            core: self.core.clone(),
            id: new_domain(),
            domain,
            nodes,
            templates,
            explicit,
            slots,
            slot_of,
        }
    }
}

impl Recorder {
    /// Records a call, which waits for those before it as it would if it were spawned.
    /// The call may be the [run](Graph::run) of another graph, which is copied as it is bound now.
    ///
    /// # Errors
    /// As [`Scheduler::spawn`]. Closures, borrowed memory, groups and edges to handles cannot be recorded.
    pub fn add<R>(&mut self, call: Call<'_, R>) -> Result<Step> {
        let mut draft = call.into_draft()?;
        let accesses = sorted_accesses(&draft);
        self.core.verify(&draft, &accesses, self.domain)?;
        let refuse = |why| Err(Error::refused(draft.name(), why));
        if draft.args.task().is_some_and(|task| task.0.once) {
            return refuse("a closure runs once, so it cannot be recorded");
        } else if accesses.iter().any(|access| access.storage.is_borrowed()) {
            return refuse("a recorded graph could outlive the scope that borrowed its memory");
        } else if draft.extra.as_ref().is_some_and(|extra| !extra.after.is_empty() || extra.group.is_some()) {
            return refuse("give `after` and `group` to the graph's run; within it, use `Recorder::edge`");
        } else if let Some(Action::Run(run)) = draft.action() {
            return Ok(self.include(run));
        }
        draft.node().set_route(self.core.check(&draft, true)?);
        let copies = PrivateCopy::divert(&self.core, &mut draft);
        for copy in &copies {
            self.push(reduction::call(&(copy.combiner.fill_task)(), &[copy.span()]));
        }
        let task = self.push(draft);
        for copy in &copies {
            self.push(reduction::call(&(copy.combiner.combine_task)(), &[copy.target, copy.span()]));
        }
        Ok(Step { graph: self.id, task, first: task, last: task })
    }

    /// Makes `later` wait for `earlier`, and be skipped if that does not succeed.
    ///
    /// # Errors
    /// If either is another recorder's.
    pub fn edge(&mut self, earlier: Step, later: Step) -> Result<()> {
        if earlier.graph != self.id || later.graph != self.id {
            return Err(Error::invalid("the step belongs to another graph"));
        }
        self.join(earlier.last, later.first);
        Ok(())
    }

    /// Ends the recording.
    ///
    /// # Errors
    /// If the edges make a cycle. The error names its tasks.
    pub fn finish(mut self) -> Result<Graph> {
        if self.explicit.iter().any(|(earlier, later)| earlier >= later) {
            self.refuse_cycle()?;
        }
        let slots = Vec::from_iter(self.slots.into_iter().map(|(slot, _)| slot));
        let mut own = share_copies(&self.core, &self.nodes, &slots, &self.explicit);
        let end = self.nodes.push(Draft::action(Action::End)).node;
        let tasks = self.templates.len();
        let (mut roots, mut sinks, mut edges) = (Vec::new(), 0, Vec::new());
        for id in &self.nodes.0[..tasks] {
            id.node.set_parent(Some(end));
            id.peek(0, 1, &mut edges);
            if edges.pop().is_none() {
                id.node.set_route(id.node.route().with(Route::REPORTS));
                sinks += 1;
            }
            roots.extend((id.node.links.inputs() == 0).then_some(id.node));
        }
        end.links.set_inputs(sinks);
        while roots.len() > FAN_OUT {
            let spread = |group: &[&'static Node]| {
                // It has no flag for an action, so a worker carries it out.
                let spreader = self.nodes.push(Draft::new(Route::default()));
                group.iter().for_each(|root| depend(spreader, root, false));
                spreader.node
            };
            roots = roots.chunks(FAN_OUT).map(spread).collect();
        }
        roots.iter().for_each(|root| root.links.set_inputs(1));
        own.push(Owner::unallocated(&self.core, 1, 1, None));
        let recorded = Recorded::new(self.nodes, self.templates, self.explicit, slots, roots, end, own);
        Ok(Graph::new(self.id, recorded, self.slot_of))
    }

    fn push(&mut self, draft: Draft) -> usize {
        let (index, mut found) = (self.templates.len(), Predecessors::default());
        let accesses = Vec::from_iter(draft.accesses());
        let arguments = Vec::from_iter(draft.args.slots().iter().map(|slot| slot.index));
        self.templates.push(draft.args.clone());
        let id = self.nodes.push(draft);
        for (access, argument) in accesses.into_iter().zip(arguments) {
            let slot = *self.slot_of.entry(access.storage).or_insert_with(|| {
                let slot = Slot { recorded: Owner::of(&access.storage), is_written: false, uses: Vec::new() };
                self.slots.push((slot, Tracker::new(access.storage.bytes)));
                self.slots.len() - 1
            });
            let (slot, tracker) = &mut self.slots[slot];
            slot.is_written |= access.mode.writes();
            slot.uses.push((index, argument));
            tracker.access(id, access.region, access.mode.writes(), &mut found, &mut |tasks| {
                self.templates.push(Packed::default());
                let join = self.nodes.push(Draft::join());
                tasks.iter().for_each(|&task| depend(task, join.node, false));
                Some(join)
            });
        }
        found.iter().for_each(|&earlier| depend(earlier, id.node, false));
        index
    }

    fn join(&mut self, earlier: usize, later: usize) {
        self.explicit.push((earlier, later));
        depend(self.nodes.0[earlier], self.nodes.0[later].node, true);
    }

    fn include(&mut self, run: &super::recorded::Run) -> Step {
        let first = self.push(Draft::join());
        // Joins may come between them.
        let indices = Vec::from_iter(run.drafts().into_iter().map(|draft| self.push(draft)));
        indices.iter().for_each(|&index| self.join(first, index));
        run.explicit_edges().iter().for_each(|&(earlier, later)| self.join(indices[earlier], indices[later]));
        let last = self.push(Draft::join());
        (first..last).for_each(|index| self.join(index, last));
        Step { graph: self.id, task: first, first, last }
    }

    fn refuse_cycle(&self) -> Result<()> {
        let nodes = &self.nodes.0;
        let index_of: HashMap<*const Node, usize> =
            nodes.iter().map(|id| std::ptr::from_ref(id.node)).zip(0..).collect();
        let successors = |index: usize| {
            let mut edges = Vec::new();
            nodes[index].peek(0, usize::MAX, &mut edges);
            Vec::from_iter(edges.iter().map(|edge| index_of[&std::ptr::from_ref(edge.target())]))
        };
        let mut inputs = Vec::from_iter(nodes.iter().map(|id| id.node.links.inputs()));
        let mut ready = Vec::from_iter((0..nodes.len()).filter(|&index| inputs[index] == 0));
        while let Some(index) = ready.pop() {
            for successor in successors(index) {
                inputs[successor] -= 1;
                ready.extend((inputs[successor] == 0).then_some(successor));
            }
        }
        // Each node that is left waits for another that is left, so walking backwards ends up going round.
        let left = || (0..nodes.len()).filter(|&index| inputs[index] > 0);
        let waits_for: HashMap<usize, usize> =
            left().flat_map(|index| successors(index).into_iter().map(move |it| (it, index))).collect();
        let Some(start) = left().next().map(|start| left().fold(start, |index, _| waits_for[&index])) else {
            return Ok(());
        };
        let mut cycle = vec![start];
        cycle.extend(
            std::iter::successors(Some(waits_for[&start]), |index| Some(waits_for[index]))
                .take_while(|&it| it != start),
        );
        let name =
            |&index: &usize| Some(format!("`{}` (step {})", self.templates[index].task()?.name(), index + 1));
        let names = Vec::from_iter(cycle.iter().rev().filter_map(name));
        let more =
            if names.len() > NAMED { format!(" and {} more", names.len() - NAMED) } else { String::new() };
        let message = format!("the graph has a cycle: {}{more}", names[..names.len().min(NAMED)].join(" → "));
        Err(Error::new(ErrorKind::Deadlock, message))
    }
}

pub(super) fn depend(earlier: NodeId, later: &'static Node, explicit: bool) {
    earlier.link(later, explicit);
    later.links.set_inputs(later.links.inputs() + 1);
}

impl fmt::Debug for Recorder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Recorder({} tasks)", self.templates.len())
    }
}
