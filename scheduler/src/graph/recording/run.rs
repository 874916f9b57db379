//! The runs of a recorded graph.
//!
//! A run is one node in the scheduler's order, over the graph's buffers. Runs of one graph take turns, so each can
//! point the recorded nodes at its own buffers and scalars when it starts.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use smallvec::SmallVec;

use super::Recording;
use super::builder::FAN_OUT;
use crate::data::access::{Access, Data, Mode, OwnedAccess};
use crate::data::storage::Storage;
use crate::error::{Error, Result};
use crate::failure::Failure;
use crate::graph::action::Action;
use crate::graph::limit::Limit;
use crate::graph::node::NodeRef;
use crate::graph::node::draft::Draft;
use crate::graph::node::ready::Ready;
use crate::task::packed::Packed;
use crate::task::parameter::{Parameter, ParameterKind};
use crate::task::shapes::Shapes;

/// How a run differs from the recording. Entries are replaced, but never removed.
#[derive(Clone, Default)]
struct Bindings {
    /// By index among the recording's buffers.
    buffers: BTreeMap<usize, Arc<Storage>>,
    /// By node and argument.
    scalars: BTreeMap<(usize, usize), Box<[u8]>>,
}

/// Has a run repeat while a flag is not zero.
#[derive(Clone)]
pub(crate) struct Condition {
    /// One `u32`, which is read.
    pub flag: OwnedAccess,
    pub most_rounds: usize,
}

/// A recording, with the buffers and scalars of one run.
#[derive(Clone)]
pub(crate) struct Run {
    pub(super) recording: Arc<Recording>,
    bindings: Arc<Bindings>,
    /// The bindings that the nodes have now.
    applied: Arc<Mutex<Arc<Bindings>>>,
    /// What the run uses, sorted by storage. It is kept until a buffer is replaced.
    accesses: OnceLock<Arc<[OwnedAccess]>>,
    pub condition: Option<Condition>,
    /// The rounds that the run has begun.
    pub rounds: usize,
    /// The loop was cancelled, and its present round is only there to be skipped.
    pub is_cut_short: bool,
}

impl Run {
    pub(super) fn new(recording: Recording) -> Self {
        Self {
            recording: Arc::new(recording),
            bindings: Arc::default(),
            applied: Arc::default(),
            accesses: OnceLock::new(),
            condition: None,
            rounds: 0,
            is_cut_short: false,
        }
    }

    /// The number of recorded nodes.
    pub fn len(&self) -> usize {
        self.recording.templates.len()
    }

    fn buffer(&self, index: usize) -> &Arc<Storage> {
        self.bindings.buffers.get(&index).unwrap_or(&self.recording.buffers[index].storage)
    }

    /// The limits that the graph's calls were given.
    pub fn limits(&self) -> &[Limit] {
        &self.recording.limits
    }

    /// The buffer that this run has in place of one that was recorded.
    fn replacement(&self, recorded: &Arc<Storage>) -> Arc<Storage> {
        self.index_of(recorded).map_or(recorded, |index| self.buffer(index)).clone()
    }

    /// The node that runs the graph as it is bound now.
    pub fn into_draft(self) -> Draft<'static> {
        let accesses = self.accesses();
        Draft::action(Action::Run(Box::new(self)), accesses)
    }

    /// What the run uses: its graph's buffers, and its flag.
    pub fn accesses(&self) -> Arc<[OwnedAccess]> {
        let of_graph = self.accesses_of_graph();
        match self.condition.as_ref().map(|condition| &condition.flag) {
            Some(flag) if of_graph.iter().all(|access| !Arc::ptr_eq(&access.storage, &flag.storage)) => {
                of_graph.iter().chain([flag]).cloned().collect()
            }
            _ => of_graph.clone(),
        }
    }

    /// This run, on the buffers that an outer one has in place of those that it was recorded with.
    fn within(&self, outer: &Self) -> Self {
        let mut run = self.clone();
        for index in 0..self.recording.buffers.len() {
            let new = outer.replacement(self.buffer(index));
            if !Arc::ptr_eq(&new, self.buffer(index)) {
                run.bind(index, new);
            }
        }
        if let Some(Condition { flag, .. }) = &mut run.condition {
            flag.storage = outer.replacement(&flag.storage);
        }
        run
    }

    /// The inner runs that use a buffer that this run, or the `old` bindings, replace. Each is as it must be now.
    fn rebound_inner_runs(&self, old: &Bindings) -> Vec<(usize, Self)> {
        let replaced = self.bindings.buffers.keys().chain(old.buffers.keys());
        let nodes: BTreeSet<usize> =
            replaced.flat_map(|&index| &self.recording.buffers[index].inner_runs).copied().collect();
        nodes
            .into_iter()
            .filter_map(|node| Some((node, self.recording.templates[node].run.as_ref()?.within(self))))
            .collect()
    }

    /// What the graph's tasks use, sorted by storage.
    pub fn accesses_of_graph(&self) -> &Arc<[OwnedAccess]> {
        self.accesses.get_or_init(|| {
            let recorded = self.recording.buffers.iter().enumerate().map(|(index, buffer)| {
                self.buffer(index).whole(if buffer.is_written { Mode::Write } else { Mode::Read })
            });
            let own = self.recording.own_buffers.iter().map(|storage| storage.whole(Mode::Write));
            let mut accesses: Vec<_> = recorded.chain(own).collect();
            accesses.sort_unstable_by_key(|access| access.storage.id());
            accesses.into_iter().map(Access::into_owned).collect()
        })
    }

    /// The index of a buffer that the recording used.
    pub fn index_of(&self, storage: &Storage) -> Option<usize> {
        self.recording.buffer_index.get(&storage.id()).copied()
    }

    /// Replaces a buffer with another of the same size and type.
    pub fn bind(&mut self, index: usize, replacement: Arc<Storage>) {
        Arc::make_mut(&mut self.bindings).buffers.insert(index, replacement);
        self.accesses = OnceLock::new();
    }

    /// Gives the scalar called `parameter` of a node this value, if the task's checks accept that.
    pub fn set_scalar<T: Data>(&mut self, node: usize, parameter: &str, value: T) -> Result<()> {
        let template = self.recording.templates.get(node).map(|template| &template.args);
        let shapes = template
            .and_then(Shapes::of)
            .ok_or_else(|| Error::invalid("the step is not a task of this graph"))?;
        let is_it =
            |it: &Parameter| it.name() == parameter && it.kind() == ParameterKind::Scalar && it.holds::<T>();
        let Some(index) = shapes.parameters().iter().position(is_it) else {
            let why = format!("it has no scalar `{parameter}: {}`", std::any::type_name::<T>());
            return Err(Error::refused(shapes.task.name(), why));
        };
        // SAFETY: the copy goes before the recording does.
        let mut changed = unsafe { shapes.packed.duplicate() };
        for (&(_, index), earlier) in self.bindings.scalars.range((node, 0)..(node + 1, 0)) {
            changed.scalar_bytes_mut(index).copy_from_slice(earlier);
        }
        changed.scalar_bytes_mut(index).copy_from_slice(bytemuck::bytes_of(&value));
        Shapes { packed: &changed, ..shapes }.check()?;
        Arc::make_mut(&mut self.bindings).scalars.insert((node, index), bytemuck::bytes_of(&value).into());
        Ok(())
    }

    /// Calls `with_arguments` for each node that has to change, to go from `old` to this run's bindings.
    ///
    /// # Safety
    /// This run's buffers outlive the uses of the arguments that are changed.
    unsafe fn rebind(&self, old: &Bindings, mut with_arguments: impl FnMut(usize, &dyn Fn(&mut Packed))) {
        let mut lists = BTreeSet::new();
        for &index in self.bindings.buffers.keys().chain(old.buffers.keys()) {
            let (new, before) = (self.buffer(index), old.buffers.get(&index));
            if before.is_some_and(|before| Arc::ptr_eq(before, new)) {
                continue;
            }
            for &(node, argument) in &self.recording.buffers[index].uses {
                if self.recording.templates[node].args.tile(argument).is_none() {
                    lists.insert((node, argument));
                    continue;
                }
                // SAFETY: by the caller's promise. A run in which two buffers then conflict is refused.
                with_arguments(node, &|args| unsafe { args.redirect(argument, new, false) });
            }
        }
        // A list may lie in several buffers, so it is made afresh from the one that was recorded.
        for (node, argument) in lists {
            let recorded = self.recording.templates[node].args.indirect(argument);
            let list = recorded.replaced(&|storage| self.replacement(storage));
            // SAFETY: as above.
            with_arguments(node, &|args| unsafe { args.replace_indirect(argument, list.clone()) });
        }
        for &(node, index) in self.bindings.scalars.keys().chain(old.scalars.keys()) {
            let recorded = self.recording.templates[node].args.scalar_bytes(index);
            let value = self.bindings.scalars.get(&(node, index)).map_or(recorded, |value| value);
            with_arguments(node, &|args| args.scalar_bytes_mut(index).copy_from_slice(value));
        }
    }

    /// The graph's nodes as they are bound now, for another recording.
    pub(super) fn drafts(&self) -> Vec<Draft<'_>> {
        let mut drafts = Vec::new();
        for template in &self.recording.templates {
            let inner = template.run.as_ref().map(|run| run.within(self).into_draft());
            let mut draft = inner.unwrap_or_else(|| Draft::new(template.route));
            draft.set_place(template.place);
            if let Some(controls) = &template.controls {
                *draft.controls_mut() = controls.clone();
            }
            // SAFETY: the drafts borrow this run, which keeps the buffers.
            unsafe { *draft.args_mut() = template.args.duplicate() };
            drafts.push(draft);
        }
        // SAFETY: as above.
        unsafe { self.rebind(&Bindings::default(), |node, change| change(drafts[node].args_mut())) };
        drafts
    }
}

/// Starts a round of the run that `job` is, and releases its first nodes. `began` sees the run and its tasks before that.
/// Returns the job if there is nothing to run.
pub(crate) fn start_run(
    mut job: Ready,
    began: impl FnOnce(NodeRef<'_>, &mut dyn Iterator<Item = NodeRef<'_>>),
    mut release: impl FnMut(Ready),
) -> Option<Ready> {
    let Some(run) = job.run_mut() else { return Some(job) };
    run.rounds += 1;
    let recording = run.recording.clone();
    if recording.roots.is_empty() {
        return Some(job);
    }
    let tasks = &recording.nodes.0[..recording.templates.len()];
    let old = std::mem::replace(&mut *run.applied.lock(), run.bindings.clone());
    if !Arc::ptr_eq(&old, &run.bindings) {
        // SAFETY: it is this run's turn, none of its nodes has been released, and `applied` keeps the buffers.
        unsafe { run.rebind(&old, |node, change| change(&mut *Ready::assume(tasks[node].node).args_mut())) };
        for (node, inner) in run.rebound_inner_runs(&old) {
            // SAFETY: as above.
            unsafe { Ready::assume(tasks[node].node).set_run(inner) };
        }
    }
    // Each task is skipped in its turn, which is how what it was to write becomes invalid.
    if let Some(cause) = job.take_failure() {
        for task in tasks {
            task.node.set_failure(&cause);
        }
    }
    // SAFETY: none of them has been released.
    began(job.node(), &mut tasks.iter().map(|task| unsafe { NodeRef::new(task.node) }));
    // SAFETY: the token passes to `end_run` through this, so the run finishes after the end.
    unsafe { recording.end.set_parent(Some(job.node().id().node)) };
    // The run may end, and its graph be expected to be gone, as soon as the last root is released.
    let roots = SmallVec::<[_; FAN_OUT]>::from_slice(&recording.roots);
    drop(recording);
    for root in roots {
        // SAFETY: each root waits for the start of the run.
        if let Some(root) = unsafe { Ready::arrive(root, 1) } {
            release(root);
        }
    }
    None
}

/// Rewinds a graph's end. Returns the run, with the first failure of its tasks.
pub(crate) fn end_run(end: Ready) -> (Ready, Option<Arc<Failure>>) {
    assert!(matches!(end.action(), Some(Action::End)));
    let run = end.node().parent().expect("`start_run` gave the end its parent").id().node;
    let failure = end.take_failure();
    end.discard();
    // SAFETY: `start_run` gave the run's token up, and this is reached once for each.
    (unsafe { Ready::assume(run) }, failure)
}

/// Has a loop that was cancelled run one more round, if it had any left and has not done so yet. All of that round's
/// tasks are skipped, so nothing that the loop was working on passes for its result.
pub(crate) fn cut_short(job: &mut Ready) -> bool {
    let Some(run) = job.run_mut() else { return false };
    let has_rounds_left = run.condition.as_ref().is_some_and(|condition| run.rounds < condition.most_rounds);
    has_rounds_left && !std::mem::replace(&mut run.is_cut_short, true)
}

/// Takes the number of rounds that a run has begun, so that one that is recorded starts from none again.
pub(crate) fn take_rounds(job: &mut Ready) -> usize {
    let Some(run) = job.run_mut() else { return 0 };
    run.is_cut_short = false;
    std::mem::take(&mut run.rounds)
}
