//! The runs of a recorded graph.
//!
//! A run is one node in the scheduler's order, over the graph's buffers. Runs of one graph take turns, so each can
//! point the recorded nodes at its own buffers and scalars when it starts.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;

use super::Recording;
use super::calls::{StepPlace, Template};
use super::whole::Whole;
use crate::data::access::{Access, Accesses, Data, Mode, OwnedAccess};
use crate::data::storage::Storage;
use crate::error::{Error, Result};
use crate::graph::action::Action;
use crate::graph::limit::Limit;
use crate::graph::node::draft::Draft;
use crate::graph::node::ready::Ready;
use crate::graph::route::Route;
use crate::task::packed::Packed;
use crate::task::parameter::{Parameter, ParameterKind};
use crate::task::shapes::Shapes;

/// How a run differs from the recording. Entries are replaced, but never removed.
#[derive(Clone, Default)]
struct Bindings {
    /// By index among the recording's buffers.
    buffers: BTreeMap<usize, Arc<Storage>>,
    /// By call and argument.
    scalars: BTreeMap<(usize, usize), Box<[u8]>>,
}

/// Has a run repeat while a flag is not zero.
#[derive(Clone)]
pub(crate) struct Condition {
    /// One `u32`, which is read.
    pub flag: OwnedAccess,
    pub most_rounds: usize,
}

/// The rounds that were last placed together, for a graph that is placed as a whole.
#[derive(Clone, Copy, Default)]
pub(crate) struct Stint {
    /// The rounds that the run had begun before them.
    pub first_round: usize,
    /// Those that are yet to begin node by node.
    pub rounds_left: usize,
    /// In those, no task is placed by itself.
    pub is_on_host: bool,
}

/// Tells one graph with its bindings from all others, and keeps neither.
pub(crate) struct RunIdentity(Weak<Recording>, Weak<Bindings>);

impl RunIdentity {
    pub fn is_of(&self, run: &Run) -> bool {
        self.0.as_ptr() == Arc::as_ptr(&run.recording) && self.1.as_ptr() == Arc::as_ptr(&run.bindings)
    }

    /// Whether such a run can still be made.
    pub fn is_alive(&self) -> bool {
        self.0.strong_count() > 0 && self.1.strong_count() > 0
    }
}

/// A graph's calls with the buffers and scalars of one run.
pub(crate) struct BoundCalls<'a>(Vec<Template>, std::marker::PhantomData<&'a Run>);

impl BoundCalls<'_> {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// The call at `index`, if it is one of a task.
    pub fn get(&self, index: usize) -> Option<Shapes<'_>> {
        self.0[index].shapes()
    }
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
    pub stint: Stint,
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
            stint: Stint::default(),
        }
    }

    /// The number of recorded steps.
    pub fn len(&self) -> usize {
        self.recording.calls.steps.len()
    }

    /// What a device needs to take the graph whole, if one can.
    pub fn whole(&self) -> Option<&Whole> {
        self.recording.whole.as_ref()
    }

    /// A number that no other living graph has.
    pub fn graph_id(&self) -> usize {
        Arc::as_ptr(&self.recording).addr()
    }

    pub fn identity(&self) -> RunIdentity {
        RunIdentity(Arc::downgrade(&self.recording), Arc::downgrade(&self.bindings))
    }

    /// The rounds that the run may still begin.
    pub fn most_rounds_left(&self) -> usize {
        self.condition.as_ref().map_or(1, |condition| condition.most_rounds).saturating_sub(self.rounds)
    }

    /// What a device needs to run the graph whole: all of each buffer that the calls use, and of the flag's.
    pub fn used_as_whole(&self) -> Accesses<'_> {
        let buffers = self.whole().into_iter().flat_map(|whole| &whole.buffers);
        let mut used: Accesses<'_> = buffers.map(|&(index, mode)| self.buffer(index).whole(mode)).collect();
        if let Some(Condition { flag, .. }) = &self.condition
            && used.iter().all(|access| access.storage.id() != flag.storage.id())
        {
            used.push(flag.get());
        }
        used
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
        // A loop has to see a failure before its next round, and so is never queued behind a task that may fail.
        let (accesses, can_follow) = (self.accesses(), self.whole().is_some() && self.condition.is_none());
        let draft = Draft::action(Action::Run(Box::new(self)), accesses);
        draft.mark(if can_follow { Route::WHOLE } else { 0 });
        draft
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

    /// Gives the scalar called `parameter` of a step this value, if the task's checks accept that.
    pub fn set_scalar<T: Data>(&mut self, step: usize, parameter: &str, value: T) -> Result<()> {
        let not_a_task = || Error::invalid("the step is not a task of this graph");
        let &StepPlace { call, member } = self.recording.calls.steps.get(step).ok_or_else(not_a_task)?;
        // SAFETY: the copy goes before the recording does.
        let mut changed = unsafe { self.bound_arguments(call) };
        let whole = changed.task().ok_or_else(not_a_task)?;
        let task = member.map_or(whole, |member| whole.members()[member].task());
        let is_it =
            |it: &Parameter| it.name() == parameter && it.kind() == ParameterKind::Scalar && it.holds::<T>();
        let Some(index) = task.parameters().iter().position(is_it) else {
            let why = format!("it has no scalar `{parameter}: {}`", std::any::type_name::<T>());
            return Err(Error::refused(task.name(), why));
        };
        let index = member.map_or(index, |member| whole.members()[member].arguments()[index]);
        changed.scalar_bytes_mut(index).copy_from_slice(bytemuck::bytes_of(&value));
        match member {
            Some(member) => changed.member(member).shapes().check()?,
            None => Shapes::of(&changed).ok_or_else(not_a_task)?.check()?,
        }
        Arc::make_mut(&mut self.bindings).scalars.insert((call, index), bytemuck::bytes_of(&value).into());
        Ok(())
    }

    /// The arguments of one call in this run.
    ///
    /// # Safety
    /// This run's buffers outlive every use of them.
    unsafe fn bound_arguments(&self, call: usize) -> Packed {
        let recorded = &self.recording.calls.templates[call].args;
        // SAFETY: by the caller's promise. A run in which two buffers then conflict is refused.
        unsafe {
            let mut bound = recorded.duplicate();
            for (&(_, index), value) in self.bindings.scalars.range((call, 0)..(call + 1, 0)) {
                bound.scalar_bytes_mut(index).copy_from_slice(value);
            }
            if self.bindings.buffers.is_empty() {
                return bound;
            }
            for (buffer, storage) in recorded.buffers().iter().zip(recorded.storages()) {
                bound.redirect(
                    buffer.index,
                    self.index_of(storage).map_or(storage, |at| self.buffer(at)),
                    false,
                );
            }
            for (index, _, list) in recorded.indirect_arguments() {
                bound.replace_indirect(index, list.replaced(&|storage| self.replacement(storage)));
            }
            bound
        }
    }

    /// The graph's calls as they are bound now.
    ///
    /// # Safety
    /// As [`bound_arguments`](Self::bound_arguments).
    pub(super) unsafe fn bound_calls(&self) -> Vec<Template> {
        let bind = |(call, template): (usize, &Template)| Template {
            run: template.run.as_ref().map(|run| run.within(self)),
            // SAFETY: by the caller's promise.
            ..template.with_args(unsafe { self.bound_arguments(call) })
        };
        self.recording.calls.templates.iter().enumerate().map(bind).collect()
    }

    pub fn calls(&self) -> BoundCalls<'_> {
        // SAFETY: they borrow this run, which keeps its buffers.
        BoundCalls(unsafe { self.bound_calls() }, std::marker::PhantomData)
    }

    /// Gives the recording's nodes this run's bindings, where they have others.
    ///
    /// # Safety
    /// It is this run's turn, and none of its nodes has been released.
    pub(super) unsafe fn bind_nodes(&self) {
        let old = std::mem::replace(&mut *self.applied.lock(), self.bindings.clone());
        if Arc::ptr_eq(&old, &self.bindings) {
            return;
        }
        let Recording { nodes, calls, node_of_call, buffers, .. } = &*self.recording;
        let (mut lists, mut inner_runs) = (BTreeSet::new(), BTreeSet::new());
        // SAFETY: the nodes are this run's to change, by the caller's promise, and `applied` keeps the buffers. A run in
        // which two buffers then conflict is refused.
        unsafe {
            let node = |number: usize| Ready::assume(nodes.0[number].node);
            for &index in self.bindings.buffers.keys().chain(old.buffers.keys()) {
                let new = self.buffer(index);
                if old.buffers.get(&index).is_some_and(|before| Arc::ptr_eq(before, new)) {
                    continue;
                }
                for &(number, argument) in &buffers[index].uses {
                    node(number).args_mut().redirect(argument, new, false);
                }
                lists.extend(buffers[index].lists.iter().copied());
                inner_runs.extend(buffers[index].inner_runs.iter().copied());
            }
            // A list may lie in several buffers, so it is made afresh from the one that was recorded.
            for (call, argument) in lists {
                let list = calls.templates[call].args.indirect(argument).replaced(&|it| self.replacement(it));
                node(node_of_call[call]).args_mut().replace_indirect(argument, list);
            }
            for call in inner_runs {
                if let Some(inner) = &calls.templates[call].run {
                    node(node_of_call[call]).set_run(inner.within(self));
                }
            }
            for &(call, index) in self.bindings.scalars.keys().chain(old.scalars.keys()) {
                let recorded = calls.templates[call].args.scalar_bytes(index);
                let value = self.bindings.scalars.get(&(call, index)).map_or(recorded, |value| value);
                node(node_of_call[call]).args_mut().scalar_bytes_mut(index).copy_from_slice(value);
            }
        }
    }

    /// Has a loop that was cancelled run one more round, if it had any left and has not done so yet. All of that round's
    /// tasks are skipped, so nothing that the loop was working on passes for its result.
    pub fn cut_short(&mut self) -> bool {
        self.most_rounds_left() > 0 && !std::mem::replace(&mut self.is_cut_short, true)
    }

    /// Takes the number of rounds that have been begun, so that a run that is recorded starts from none again.
    pub fn take_rounds(&mut self) -> usize {
        (self.is_cut_short, self.stint) = (false, Stint::default());
        std::mem::take(&mut self.rounds)
    }
}
