//! Adds calls to a recording.

use std::alloc::Layout;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::run::Run;
use super::shared_copies::share_copies;
use super::{RecordedBuffer, RecordedNodes, Recording, Template, add_edge};
use crate::data::access::Access;
use crate::data::storage::{Storage, StorageId, flags};
use crate::data::tracker::Tracker;
use crate::data::tracker::users::Predecessors;
use crate::error::{Error, ErrorKind, Result};
use crate::graph::action::Action;
use crate::graph::cycle::find_cycle;
use crate::graph::node::draft::Draft;
use crate::graph::node::{Node, NodeId};
use crate::graph::route::Route;
use crate::graph::verify::has_conflict;
use crate::task::packed::Packed;
use crate::worker_id::On;

/// The most nodes that one node releases at the start of a run, so that all workers share that work. Releasing this
/// many takes about as long as waking a worker.
const FAN_OUT: usize = 64;
/// The most tasks that an error names.
const NAMED: usize = 12;

/// A graph that is being recorded. Its nodes are numbered from 0.
#[derive(Default)]
pub(crate) struct RecordingBuilder {
    nodes: RecordedNodes,
    templates: Vec<Template>,
    explicit_edges: Vec<(usize, usize)>,
    buffers: Vec<RecordedBuffer>,
    /// One for each buffer.
    trackers: Vec<Tracker>,
    buffer_index: FxHashMap<StorageId, usize>,
}

impl RecordingBuilder {
    pub fn len(&self) -> usize {
        self.templates.len()
    }

    /// Records a verified call, which waits for those before it that it conflicts with. Returns its number.
    /// `new_buffer` is called for each buffer that the recording has not used before.
    pub fn push(&mut self, draft: Draft<'_>, new_buffer: &mut dyn FnMut(&Storage)) -> usize {
        assert!(draft.other_accesses().is_empty() && !has_conflict(&draft.sorted_accesses()));
        assert!(draft.accesses().all(|access| !access.storage.has(flags::BORROWED)));
        // SAFETY: the recording keeps each buffer from below on.
        let (args, copy) = unsafe { (draft.args.duplicate(), draft.args.duplicate()) };
        let number = self.len();
        self.templates.push(Template { args, route: draft.node().route(), place: draft.node().place() });
        let (id, mut found) = (self.nodes.push(draft), Predecessors::default());
        for (Access { storage, region, mode }, parameter) in copy.accesses().zip(copy.buffers()) {
            let index = *self.buffer_index.entry(storage.id()).or_insert_with(|| {
                new_buffer(storage);
                self.buffers.push(RecordedBuffer {
                    storage: storage.share(),
                    is_written: false,
                    uses: Vec::new(),
                });
                self.trackers.push(Tracker::new(storage.bytes));
                self.buffers.len() - 1
            });
            self.buffers[index].is_written |= mode.writes();
            self.buffers[index].uses.push((number, parameter.index));
            self.trackers[index].access(id.dependency(), region, mode.writes(), &mut found, &mut |tasks| {
                let join = Draft::join();
                self.templates.push(Template {
                    args: Packed::default(),
                    route: join.node().route(),
                    place: On::Any,
                });
                let join = self.nodes.push(join);
                for &task in tasks {
                    add_edge(task, join.node, false);
                }
                Some(join.dependency())
            });
        }
        for &earlier in found.iter() {
            add_edge(earlier, id.node, false);
        }
        number
    }

    /// Makes `later` wait for `earlier`, and be skipped if that does not succeed.
    pub fn add_explicit_edge(&mut self, earlier: usize, later: usize) {
        self.explicit_edges.push((earlier, later));
        add_edge(self.nodes.0[earlier].dependency(), self.nodes.0[later].node, true);
    }

    /// Copies another graph, as it is bound now, between two joins. Returns their numbers.
    pub fn include(&mut self, run: &Run, new_buffer: &mut dyn FnMut(&Storage)) -> (usize, usize) {
        let first = self.push(Draft::join(), new_buffer);
        // The trackers' joins may come between them.
        let numbers: Vec<usize> =
            run.drafts().into_iter().map(|draft| self.push(draft, new_buffer)).collect();
        for &number in &numbers {
            self.add_explicit_edge(first, number);
        }
        for &(earlier, later) in &run.recording.explicit_edges {
            self.add_explicit_edge(numbers[earlier], numbers[later]);
        }
        let last = self.push(Draft::join(), new_buffer);
        for number in first..last {
            self.add_explicit_edge(number, last);
        }
        (first, last)
    }

    /// Ends the recording, for a pool of this many `workers`. `allocate` makes the buffers that it needs for itself.
    pub fn finish(mut self, workers: usize, allocate: &mut dyn FnMut(Layout) -> Arc<Storage>) -> Result<Run> {
        if self.explicit_edges.iter().any(|(earlier, later)| earlier >= later) {
            self.refuse_cycle()?;
        }
        let mut own_buffers =
            share_copies(&self.nodes, &self.buffers, &self.explicit_edges, workers, allocate);
        own_buffers.push(allocate(Layout::new::<u8>()));
        let (end, roots) = self.add_end();
        let roots = self.fan_out(roots);
        let Self { nodes, templates, explicit_edges, buffers, buffer_index, .. } = self;
        Ok(Run::new(Recording {
            nodes,
            templates,
            explicit_edges,
            buffers,
            buffer_index,
            roots,
            end,
            own_buffers,
        }))
    }

    /// Adds the node that waits for those that nothing else waits for. Returns it, and those that wait for nothing.
    fn add_end(&mut self) -> (&'static Node, Vec<&'static Node>) {
        let mut end = Draft::join();
        end.extra_mut().action = Action::End;
        let end = self.nodes.push(end).node;
        let (mut roots, mut sinks, mut successors) = (Vec::new(), 0, Vec::new());
        for id in &self.nodes.0[..self.len()] {
            // SAFETY: the end waits for the sinks, and every other node leads to one.
            unsafe { id.node.set_parent(Some(end)) };
            id.successors(0, 1, &mut successors);
            if successors.pop().is_none() {
                id.node.set_route(id.node.route().with(Route::REPORTS));
                sinks += 1;
            }
            if id.node.links.inputs() == 0 {
                roots.push(id.node);
            }
        }
        end.links.set_inputs(sinks);
        (end, roots)
    }

    /// Puts a tree of empty nodes before many roots. Returns its top, whose nodes wait for the start of a run.
    fn fan_out(&mut self, mut roots: Vec<&'static Node>) -> Vec<&'static Node> {
        while roots.len() > FAN_OUT {
            let mut spreaders = Vec::new();
            for group in roots.chunks(FAN_OUT) {
                // It has no flag for an action, so a worker carries it out.
                let spreader = self.nodes.push(Draft::new(Route::default()));
                for root in group {
                    add_edge(spreader.dependency(), root, false);
                }
                spreaders.push(spreader.node);
            }
            roots = spreaders;
        }
        for root in &roots {
            root.links.set_inputs(1);
        }
        roots
    }

    fn refuse_cycle(&self) -> Result<()> {
        let number_of: FxHashMap<*const Node, usize> =
            self.nodes.0.iter().map(|id| std::ptr::from_ref(id.node)).zip(0..).collect();
        let numbers_after = |id: &NodeId| {
            let mut successors = Vec::new();
            id.successors(0, usize::MAX, &mut successors);
            successors.into_iter().map(|node| number_of[&std::ptr::from_ref(node)]).collect()
        };
        let successors: Vec<Vec<usize>> = self.nodes.0.iter().map(numbers_after).collect();
        let Some(cycle) = find_cycle(&successors) else { return Ok(()) };
        let name = |number: usize| {
            Some(format!("`{}` (step {})", self.templates[number].args.task()?.name(), number + 1))
        };
        let mut names: Vec<String> = cycle.into_iter().filter_map(name).collect();
        let more =
            if names.len() > NAMED { format!(" and {} more", names.len() - NAMED) } else { String::new() };
        names.truncate(NAMED);
        Err(Error::new(ErrorKind::Deadlock, format!("the graph has a cycle: {}{more}", names.join(" → "))))
    }
}
