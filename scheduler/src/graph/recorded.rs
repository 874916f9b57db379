//! A recorded graph, and its runs.
//!
//! A run is one node in the scheduler's order, over the graph's buffers. Runs of one graph take turns, so each
//! can point the recorded nodes at its own buffers and scalars when it starts.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;

use super::action::Action;
use super::node::{Draft, Node, NodeId, Ready};
use super::recorder::Step;
use super::route::Route;
use super::submit::run_checks;
use crate::core::Core;
use crate::memory::storage::{Owner, StorageRef};
use crate::task::packed::Packed;
use crate::{Buffer, Call, Data, Error, Mode, On, ParameterKind, Result, Shapes};

/// Nodes that are rewound instead of closed, until this is dropped.
#[derive(Default)]
pub(super) struct Nodes(pub Vec<NodeId>);

impl Nodes {
    pub fn push(&mut self, draft: Draft) -> NodeId {
        draft.node().set_route(draft.node().route().with(Route::RECORDED));
        draft.node().links.set_inputs(0);
        self.0.push(draft.publish(false));
        self.0[self.0.len() - 1]
    }
}

impl Drop for Nodes {
    fn drop(&mut self) {
        for id in &self.0 {
            // SAFETY: every run holds the graph, so none is under way.
            drop(unsafe { id.node.assume_ready() }.close());
        }
    }
}

/// A buffer of the recording.
pub(super) struct Slot {
    pub recorded: Owner,
    pub is_written: bool,
    /// Nodes, with the index of the argument.
    pub uses: Vec<(usize, usize)>,
}

/// How a run differs from the recording. Entries are replaced, but never removed.
#[derive(Clone, Default)]
struct Bindings {
    buffers: BTreeMap<usize, Owner>,
    scalars: BTreeMap<(usize, usize), Box<[u8]>>,
}

pub(super) struct Recorded {
    nodes: Nodes,
    templates: Vec<Packed>,
    /// Each node's route and place as recorded, since a run leaves the worker that ran it there.
    places: Vec<(Route, On)>,
    explicit: Vec<(usize, usize)>,
    slots: Vec<Slot>,
    roots: Vec<&'static Node>,
    end: &'static Node,
    /// Buffers that every run writes: the reductions' shared copies, and one that makes runs take turns in any case.
    own: Vec<Owner>,
    applied: Mutex<Arc<Bindings>>,
}

// SAFETY: templates are only read, and hold nothing that is not `Send` and `Sync`.
unsafe impl Sync for Recorded {}

impl Recorded {
    pub fn new(
        nodes: Nodes,
        templates: Vec<Packed>,
        explicit: Vec<(usize, usize)>,
        slots: Vec<Slot>,
        roots: Vec<&'static Node>,
        end: &'static Node,
        own: Vec<Owner>,
    ) -> Self {
        let places = nodes.0.iter().map(|id| (id.node.route().as_drafted(), id.node.place())).collect();
        Self { nodes, templates, places, explicit, slots, roots, end, own, applied: Mutex::default() }
    }
}

pub(crate) struct Run {
    recorded: Arc<Recorded>,
    bindings: Arc<Bindings>,
}

impl Run {
    fn buffer(&self, slot: usize) -> &Owner {
        self.bindings.buffers.get(&slot).unwrap_or(&self.recorded.slots[slot].recorded)
    }

    /// Calls `arguments` for each node that has to change, to go from `old` to this run's bindings.
    fn patch(&self, old: &Bindings, mut arguments: impl FnMut(usize, &dyn Fn(&mut Packed))) {
        let address = |owner: &Owner| StorageRef::from(&**owner);
        let buffers = self.bindings.buffers.keys().chain(old.buffers.keys());
        for &slot in buffers
            .filter(|slot| old.buffers.get(slot).map(address) != self.bindings.buffers.get(slot).map(address))
        {
            for &(node, index) in &self.recorded.slots[slot].uses {
                arguments(node, &|packed| {
                    let start = packed.rectangle(index).map_or(0, |argument| argument.row.start);
                    // SAFETY: `bind` took a buffer of the same type and size, which the run owns.
                    unsafe { packed.redirect(index, address(self.buffer(slot)), start) }
                });
            }
        }
        for &(node, index) in self.bindings.scalars.keys().chain(old.scalars.keys()) {
            let recorded = self.recorded.templates[node].scalar_bytes(index);
            let value = self.bindings.scalars.get(&(node, index)).map_or(recorded, |value| value);
            arguments(node, &|packed| packed.scalar_bytes_mut(index).copy_from_slice(value));
        }
    }

    /// Its tasks, for another recording.
    pub fn drafts(&self) -> Vec<Draft> {
        let copy = |(template, &(route, place)): (&Packed, &(Route, On))| {
            let mut draft = Draft::new(route);
            draft.node().set_worker(if let On::Worker(worker) = place { Some(worker) } else { None });
            draft.args = template.clone();
            draft
        };
        let mut drafts = Vec::from_iter(self.recorded.templates.iter().zip(&self.recorded.places).map(copy));
        self.patch(&Bindings::default(), |node, change| change(&mut drafts[node].args));
        drafts
    }

    pub fn explicit_edges(&self) -> &[(usize, usize)] {
        &self.recorded.explicit
    }
}

/// Tasks that were recorded once, to be run many times with no analysis and no allocation for each.
/// It keeps its buffers. See [`Scheduler::record`](crate::Scheduler::record).
pub struct Graph {
    id: u64,
    next: Run,
    slot_of: HashMap<StorageRef, usize>,
}

impl Graph {
    pub(super) fn new(id: u64, recorded: Recorded, slot_of: HashMap<StorageRef, usize>) -> Self {
        Self { id, next: Run { recorded: Arc::new(recorded), bindings: Arc::default() }, slot_of }
    }

    /// A call that runs all its tasks, as they are bound now. It is ordered as one task over the whole of their
    /// buffers, and fails with the first of them that does.
    ///
    /// Spawning it fails if one buffer stands for two of the recording's, and either is written.
    pub fn run(&self) -> Call<'_> {
        let Run { recorded, bindings } = &self.next;
        let mut draft =
            Draft::action(Action::Run(Run { recorded: recorded.clone(), bindings: bindings.clone() }));
        let mode = |slot: &Slot| if slot.is_written { Mode::Write } else { Mode::Read };
        let accesses =
            recorded.slots.iter().enumerate().map(|(index, slot)| self.next.buffer(index).access(mode(slot)));
        draft.extra_mut().accesses =
            accesses.chain(recorded.own.iter().map(|own| own.access(Mode::Write))).collect();
        Call::of(draft)
    }

    /// Has later runs use `replacement` wherever the recording used `recorded`.
    ///
    /// # Errors
    /// If the recording did not use that buffer, or the lengths differ.
    pub fn bind<T: Data>(&mut self, recorded: &Buffer<T>, replacement: &Buffer<T>) -> Result<()> {
        let slot = self.slot_of.get(&StorageRef::from(&*recorded.owner));
        let &slot =
            slot.ok_or_else(|| Error::invalid("the buffer to replace is not one that was recorded"))?;
        if recorded.len() != replacement.len() {
            let (recorded, given) = (recorded.len(), replacement.len());
            return Err(Error::invalid(format!(
                "a buffer of {recorded} elements cannot be replaced by one of {given}"
            )));
        }
        Arc::make_mut(&mut self.next.bindings).buffers.insert(slot, replacement.owner.clone());
        Ok(())
    }

    /// Gives the scalar called `parameter` of one step this value in later runs.
    ///
    /// # Errors
    /// If the step has no such scalar, or the task's checks refuse the value.
    pub fn set<T: Data>(&mut self, step: Step, parameter: &str, value: T) -> Result<()> {
        let template = self.next.recorded.templates.get(step.task).filter(|_| step.graph == self.id);
        let shapes = template
            .and_then(Shapes::of)
            .ok_or_else(|| Error::invalid("the step is not a task of this graph"))?;
        let is_it = |it: &crate::Parameter| {
            it.name() == parameter && it.kind() == ParameterKind::Scalar && it.holds::<T>()
        };
        let index = shapes.parameters().iter().position(is_it).ok_or_else(|| {
            Error::refused(
                shapes.task.name(),
                format!("it has no scalar `{parameter}: {}`", std::any::type_name::<T>()),
            )
        })?;
        let mut changed = shapes.packed.clone();
        for (&(_, index), earlier) in self.next.bindings.scalars.range((step.task, 0)..(step.task + 1, 0)) {
            changed.scalar_bytes_mut(index).copy_from_slice(earlier);
        }
        changed.scalar_bytes_mut(index).copy_from_slice(bytemuck::bytes_of(&value));
        run_checks(&Shapes { packed: &changed, ..shapes })?;
        Arc::make_mut(&mut self.next.bindings)
            .scalars
            .insert((step.task, index), bytemuck::bytes_of(&value).into());
        Ok(())
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Graph({} tasks)", self.next.recorded.templates.len())
    }
}

impl Core {
    pub(super) fn start_run(&self, job: Ready) {
        let Some(Action::Run(run)) = job.action() else { return };
        let recorded = run.recorded.clone();
        if recorded.roots.is_empty() {
            let failure = job.objection();
            return self.finish(job, failure);
        }
        let old = std::mem::replace(&mut *recorded.applied.lock(), run.bindings.clone());
        if !Arc::ptr_eq(&old, &run.bindings) {
            run.patch(&old, |node, change| {
                // SAFETY: it is this run's turn, and none of its nodes has been released.
                change(&mut unsafe { recorded.nodes.0[node].node.assume_ready() }.args)
            });
        }
        // Each task is skipped in its turn, which is how what it was to write becomes invalid.
        if let Some(cause) = job.node().take_blame() {
            recorded.nodes.0[..recorded.templates.len()].iter().for_each(|id| id.node.blame(&cause));
        }
        if let Some(log) = &self.log {
            // SAFETY: it is this run's turn, and none of its nodes has been released.
            unsafe { log.began_run(job.node().id(), &recorded.nodes.0[..recorded.templates.len()]) };
        }
        // The token passes to `end_run` through this.
        recorded.end.set_parent(Some(job.node()));
        recorded.roots.iter().filter_map(|root| root.arrive(1)).for_each(|root| self.dispatch(root));
    }

    pub(super) fn end_run(&self, end: Ready) {
        let (run, failure) = (end.node().parent(), end.node().take_blame());
        end.rewind(|_| ());
        if let Some(run) = run {
            // SAFETY: `start_run` gave the run's token up, and this is reached once for each.
            self.finish(unsafe { run.assume_ready() }, failure);
        }
    }
}
