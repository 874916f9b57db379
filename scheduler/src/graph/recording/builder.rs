//! Makes the nodes of a recording, and the edges between them.

use std::alloc::Layout;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use rustc_hash::FxHashMap;

use super::calls::{Calls, Template};
use super::run::Run;
use super::shared_copies::share_copies;
use super::whole::Whole;
use super::{RecordedBuffer, RecordedNodes, Recording, add_edge};
use crate::data::access::OwnedAccess;
use crate::data::region::Region;
use crate::data::storage::{Storage, StorageId, flags};
use crate::data::tracker::Tracker;
use crate::data::tracker::users::Predecessors;
use crate::error::{Error, ErrorKind, Result};
use crate::graph::action::Action;
use crate::graph::commute::{CommuteGroups, marked_accesses};
use crate::graph::controls::Controls;
use crate::graph::cycle::find_cycle;
use crate::graph::limit::Limit;
use crate::graph::node::draft::Draft;
use crate::graph::node::{Node, NodeId};
use crate::graph::route::Route;
use crate::graph::verify::has_conflict;

/// The most nodes that one node releases at the start of a run, so that all workers share that work. Releasing this
/// many takes about as long as waking a worker.
pub(super) const FAN_OUT: usize = 64;
/// The most tasks that an error names.
const NAMED: usize = 12;

/// A graph whose nodes are being made. They are numbered from 0.
#[derive(Default)]
pub(crate) struct RecordingBuilder {
    nodes: RecordedNodes,
    node_of_call: Vec<usize>,
    buffers: Vec<RecordedBuffer>,
    /// One for each buffer.
    trackers: Vec<(Tracker, CommuteGroups)>,
    buffer_index: FxHashMap<StorageId, usize>,
}

impl RecordingBuilder {
    /// Adds the node of the next call. See [`push`](Self::push).
    pub fn push_call(&mut self, draft: Draft<'_>, new_buffer: &mut dyn FnMut(&Storage)) {
        let node = self.push(draft, new_buffer);
        self.node_of_call.push(node);
    }

    /// Adds a verified node, which waits for those before it that it conflicts with. Returns its number.
    /// `new_buffer` is called for each buffer that the recording has not used before.
    pub fn push(&mut self, mut draft: Draft<'_>, new_buffer: &mut dyn FnMut(&Storage)) -> usize {
        assert!(!has_conflict(&draft.sorted_accesses()));
        assert!(draft.accesses().all(|access| !access.storage.has(flags::BORROWED)));
        let accesses: Vec<_> =
            marked_accesses(&draft).into_iter().map(|(it, commutes)| (it.into_owned(), commutes)).collect();
        for (access, _) in &accesses {
            let index = self.index_of(&access.storage, new_buffer);
            self.buffers[index].is_written |= access.mode.writes();
        }
        let turns = self.take_turns(&accesses);
        if !turns.is_empty() {
            draft.controls_mut().add_limits(turns);
        }
        let number = self.nodes.0.len();
        self.note_uses(number, &draft);
        let id = self.nodes.push(draft);
        let tracked = accesses.iter().map(|(access, commutes)| {
            (self.buffer_index[&access.storage.id()], access.region, access.mode.writes() && !commutes)
        });
        self.track(id, &tracked.collect::<Vec<_>>());
        number
    }

    fn index_of(&mut self, storage: &Arc<Storage>, new_buffer: &mut dyn FnMut(&Storage)) -> usize {
        *self.buffer_index.entry(storage.id()).or_insert_with(|| {
            new_buffer(storage);
            self.buffers.push(RecordedBuffer {
                storage: storage.clone(),
                is_written: false,
                uses: Vec::new(),
                lists: Vec::new(),
                inner_runs: Vec::new(),
            });
            self.trackers.push((Tracker::new(storage.bytes), CommuteGroups::default()));
            self.buffers.len() - 1
        })
    }

    /// Notes where a node names each of its buffers, so that a run can replace them. Only a call has lists or a run.
    fn note_uses(&mut self, node: usize, draft: &Draft<'_>) {
        let call = self.node_of_call.len();
        for (argument, access) in draft.args.accesses_by_parameter() {
            let buffer = &mut self.buffers[self.buffer_index[&access.storage.id()]];
            if draft.args.tile(argument).is_some() {
                buffer.uses.push((node, argument));
            } else if buffer.lists.last() != Some(&(call, argument)) {
                buffer.lists.push((call, argument));
            }
        }
        for access in draft.other_accesses() {
            self.buffers[self.buffer_index[&access.storage.id()]].inner_runs.push(call);
        }
    }

    /// Opens and closes the groups of commuting tasks for a node that is about to be added. Returns its groups' limits.
    fn take_turns(&mut self, accesses: &[(OwnedAccess, bool)]) -> Vec<Limit> {
        let (mut barriers, mut limits) = (Vec::new(), Vec::new());
        for (access, _) in accesses.iter().filter(|(_, commutes)| *commutes) {
            let index = self.buffer_index[&access.storage.id()];
            self.trackers[index].1.close_all_if_crowded(|region| barriers.push((index, region)));
        }
        for (access, commutes) in accesses {
            let index = self.buffer_index[&access.storage.id()];
            let (groups, barrier) = (&mut self.trackers[index].1, |region| barriers.push((index, region)));
            if *commutes {
                limits.push(groups.enter(access.region, barrier));
            } else {
                groups.close(access.region, barrier);
            }
        }
        for (index, region) in barriers {
            let barrier = self.nodes.push(Draft::join());
            self.track(barrier, &[(index, region, true)]);
        }
        limits
    }

    /// Adds the edges into a node that uses these regions, each of the buffer at an index, and written or not.
    fn track(&mut self, id: NodeId, accesses: &[(usize, Region, bool)]) {
        let mut found = Predecessors::default();
        for &(index, region, writes) in accesses {
            self.trackers[index].0.access(id.dependency(), region, writes, &mut found, &mut |tasks| {
                let join = self.nodes.push(Draft::join());
                for &task in tasks {
                    add_edge(task, join.node, false);
                }
                Some(join.dependency())
            });
        }
        for &earlier in found.iter() {
            add_edge(earlier, id.node, false);
        }
    }

    /// Ends the recording of `calls`, for a pool of this many `workers`. `allocate` makes the buffers that it needs for
    /// itself.
    pub fn finish(
        mut self,
        calls: Calls,
        workers: usize,
        allocate: &mut dyn FnMut(Layout) -> Arc<Storage>,
    ) -> Result<Run> {
        let between_nodes =
            |&(earlier, later): &(usize, usize)| (self.node_of_call[earlier], self.node_of_call[later]);
        let explicit_edges = Vec::from_iter(calls.explicit_edges.iter().map(between_nodes));
        for &(earlier, later) in &explicit_edges {
            add_edge(self.nodes.0[earlier].dependency(), self.nodes.0[later].node, true);
        }
        if explicit_edges.iter().any(|(earlier, later)| earlier >= later) {
            self.refuse_cycle(&calls)?;
        }
        let mut own_buffers = share_copies(&self.nodes, &self.buffers, &explicit_edges, workers, allocate);
        own_buffers.push(allocate(Layout::new::<u8>()));
        let working_nodes = self.nodes.0.len();
        let (end, roots) = self.add_end();
        let roots = self.fan_out(roots);
        let mut limits = Vec::new();
        for Template { controls, run, .. } in &calls.templates {
            limits.extend(
                controls.iter().flat_map(Controls::limits).chain(run.iter().flat_map(Run::limits)).cloned(),
            );
        }
        limits.sort_unstable_by_key(Limit::rank);
        limits.dedup_by_key(|limit| limit.rank());
        let Self { nodes, node_of_call, buffers, buffer_index, .. } = self;
        Ok(Run::new(Recording {
            whole: Whole::of(&calls, |storage| buffer_index[&storage.id()]),
            is_kept_on_host: AtomicBool::new(false),
            nodes,
            working_nodes,
            calls,
            node_of_call,
            buffers,
            buffer_index,
            roots,
            end,
            own_buffers,
            limits,
        }))
    }

    /// Adds the node that waits for those that nothing else waits for. Returns it, and those that wait for nothing.
    fn add_end(&mut self) -> (&'static Node, Vec<&'static Node>) {
        let mut end = Draft::join();
        end.extra_mut().action = Action::End;
        let end = self.nodes.push(end).node;
        let (mut roots, mut sinks, mut successors) = (Vec::new(), 0, Vec::new());
        for id in &self.nodes.0[..self.nodes.0.len() - 1] {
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

    fn refuse_cycle(&self, calls: &Calls) -> Result<()> {
        let number_of: FxHashMap<*const Node, usize> =
            self.nodes.0.iter().map(|id| std::ptr::from_ref(id.node)).zip(0..).collect();
        let numbers_after = |id: &NodeId| {
            let mut successors = Vec::new();
            id.successors(0, usize::MAX, &mut successors);
            successors.into_iter().map(|node| number_of[&std::ptr::from_ref(node)]).collect()
        };
        let successors: Vec<Vec<usize>> = self.nodes.0.iter().map(numbers_after).collect();
        let Some(cycle) = find_cycle(&successors) else { return Ok(()) };
        let name = |node: usize| {
            let call = self.node_of_call.binary_search(&node).ok()?;
            Some(format!("`{}` (step {})", calls.templates[call].args.task()?.name(), call + 1))
        };
        let mut names: Vec<String> = cycle.into_iter().filter_map(name).collect();
        let more =
            if names.len() > NAMED { format!(" and {} more", names.len() - NAMED) } else { String::new() };
        names.truncate(NAMED);
        Err(Error::new(ErrorKind::Deadlock, format!("the graph has a cycle: {}{more}", names.join(" → "))))
    }
}
