//! Graphs that are recorded once and run many times.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use super::buffer::Buffer;
use super::call::Call;
use super::scheduler::Scheduler;
use super::view::View;
use crate::data::access::{Data, Mode, OwnedAccess};
use crate::data::storage::flags;
use crate::error::{Error, Result};
use crate::graph::call_builder::CallBuilder;
use crate::graph::node::draft::Draft;
use crate::graph::recording::calls::CallList;
use crate::graph::recording::run::{Condition, Run};
use crate::graph::verify::verify;
use crate::raw::fork::new_domain;
use crate::runtime::Runtime;
use crate::runtime::owner::Owner;
use crate::task::parameter::ParameterKind;

/// A call that was recorded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Step {
    graph: u64,
    /// The calls that edges to it, and from it, are attached to. The first holds its arguments.
    first: usize,
    last: usize,
}

/// A graph that is being recorded. Nothing runs until the [`Graph`] is spawned.
pub struct Recorder {
    runtime: Arc<Runtime>,
    id: u64,
    domain: u64,
    calls: CallList,
    /// One for each buffer that the calls use.
    owners: Vec<Owner>,
}

impl Scheduler {
    /// Starts recording a graph, to be run many times at less cost than spawning its tasks.
    ///
    /// ```
    /// # #[cerium::task] fn double(x: &mut [i32]) { x.iter_mut().for_each(|x| *x *= 2); }
    /// # #[cerium::task] fn add(n: i32, x: &mut [i32]) { x.iter_mut().for_each(|x| *x += n); }
    /// # let scheduler = cerium::start()?;
    /// let x = scheduler.buffer(vec![1, 2, 3]);
    /// let mut recorder = scheduler.record();
    /// recorder.add(double(&x))?;
    /// recorder.add(add(1, &x))?;
    /// let graph = recorder.finish()?;
    /// for _ in 0..2 {
    ///     scheduler.spawn(graph.run())?;
    /// }
    /// assert_eq!(*x.read()?, [7, 11, 15]);
    /// # Ok::<(), cerium::Error>(())
    /// ```
    pub fn record(&self) -> Recorder {
        let (runtime, domain) = (self.runtime.clone(), self.runtime.current_domain());
        Recorder { runtime, id: new_domain(), domain, calls: CallList::default(), owners: Vec::new() }
    }
}

impl Recorder {
    /// Records a call, which waits for those before it as it would if it were spawned.
    /// The call may be the [run](Graph::run) of another graph, a [loop](Graph::run_while) or a [branch](Graph::run_if), which
    /// is taken as it is bound now.
    ///
    /// # Errors
    /// As [`Scheduler::spawn`]. Closures, owned values, borrowed memory, groups, deadlines and handles cannot be recorded.
    pub fn add<R>(&mut self, call: Call<'_, R>) -> Result<Step> {
        let (runtime, draft) = (&self.runtime, call.builder.finish()?);
        verify(&draft, &draft.sorted_accesses(), runtime.domain, self.domain)?;
        if let Some(why) = why_unrecordable(&draft) {
            return Err(Error::refused(draft.name(), why));
        }
        if draft.run().is_none_or(|run| run.condition.is_some()) || draft.controls().is_some() {
            draft.mark(runtime.check(&draft, true)?);
        }
        let (first, last) =
            self.calls.push(&draft, &mut |storage| self.owners.push(Owner::new(runtime, storage.share())));
        Ok(Step { graph: self.id, first, last })
    }

    /// Makes `later` wait for `earlier`, and be skipped if that does not succeed.
    ///
    /// # Errors
    /// If either is another recorder's.
    pub fn edge(&mut self, earlier: Step, later: Step) -> Result<()> {
        if earlier.graph != self.id || later.graph != self.id {
            return Err(Error::invalid("the step belongs to another graph"));
        }
        self.calls.add_explicit_edge(earlier.last, later.first);
        Ok(())
    }

    /// Ends the recording.
    ///
    /// # Errors
    /// If the edges make a cycle. The error names its tasks.
    pub fn finish(self) -> Result<Graph> {
        let (next, owners) = self.runtime.build_recording(self.calls)?;
        Ok(Graph { id: self.id, next, _owners: owners, replacements: BTreeMap::new() })
    }
}

fn why_unrecordable(draft: &Draft<'_>) -> Option<&'static str> {
    if draft.task().is_some_and(|task| task.0.runs_once) {
        Some("a closure runs once, so it cannot be recorded")
    } else if draft
        .task()
        .is_some_and(|task| task.parameters().iter().any(|it| it.kind() == ParameterKind::Owned))
    {
        Some("a value moves into a task once, so it cannot be recorded; take it by reference")
    } else if draft.controls().is_some_and(|controls| controls.deadline.is_some()) {
        Some("give `deadline` to the graph's run")
    } else if draft.accesses().any(|access| access.storage.has(flags::BORROWED)) {
        Some("a recorded graph could outlive the scope that borrowed its memory")
    } else if draft.extra.as_ref().is_some_and(|extra| !extra.after.is_empty() || extra.group.is_some()) {
        Some(
            "a handle or a group cannot be recorded: give `after` and `group` to the graph's run; within it, use `Recorder::edge` or a `Value`",
        )
    } else {
        None
    }
}

/// Tasks that were recorded once, to be run many times with no analysis and no allocation for each.
/// It keeps its buffers. See [`Scheduler::record`].
pub struct Graph {
    id: u64,
    next: Run,
    _owners: Vec<Owner>,
    /// By index among the recording's buffers.
    replacements: BTreeMap<usize, Owner>,
}

impl Graph {
    /// A call that runs all its tasks, as they are bound now. It is ordered as one task over the whole of their
    /// buffers, and fails with the first of them that does.
    ///
    /// Spawning it fails if one buffer stands for two of the recording's, and either is written.
    pub fn run(&self) -> Call<'_> {
        // So that the copy finds them worked out.
        self.next.accesses_of_graph();
        Call::of(CallBuilder::of_action(self.next.clone().into_draft()))
    }

    /// A call that runs the graph again and again while `flag` is not zero, but at most `most` times. It gives the number
    /// of rounds. The flag is read before each round, and a round that fails is the last. A loop that is cancelled leaves
    /// all that its tasks write invalid.
    ///
    /// ```
    /// #[cerium::task]
    /// fn halve(x: &mut [u32], go_on: &mut [u32]) {
    ///     x[0] /= 2;
    ///     go_on[0] = u32::from(x[0] > 1);
    /// }
    ///
    /// let scheduler = cerium::start()?;
    /// let (x, go_on) = (scheduler.buffer(vec![64]), scheduler.buffer(vec![1]));
    /// let mut recorder = scheduler.record();
    /// recorder.add(halve(&x, &go_on))?;
    /// assert_eq!(scheduler.spawn(recorder.finish()?.run_while(&go_on, 100))?.join()?, 6);
    /// # Ok::<(), cerium::Error>(())
    /// ```
    ///
    /// Spawning it fails as for [`run`](Self::run), if the flag is not one element, or if no task of the graph writes
    /// the flag's buffer.
    pub fn run_while<'a>(&'a self, flag: impl Into<View<'a, u32>>, most: usize) -> Call<'a, usize> {
        let flag = flag.into();
        let writes_flag =
            |access: &OwnedAccess| access.storage.id() == flag.slice.storage().id() && access.mode.writes();
        let call = self.repeat(flag, most).returning();
        if self.next.accesses_of_graph().iter().any(writes_flag) {
            call
        } else {
            call.refuse("none of its tasks writes the flag, so that could never end the loop")
        }
    }

    /// A call that runs the graph once if `flag`, which is one element, is not zero in its turn.
    pub fn run_if<'a>(&'a self, flag: impl Into<View<'a, u32>>) -> Call<'a> {
        self.repeat(flag.into(), 1)
    }

    fn repeat<'a>(&'a self, flag: View<'a, u32>, most_rounds: usize) -> Call<'a> {
        self.next.accesses_of_graph();
        let mut run = self.next.clone();
        run.condition = Some(Condition { flag: flag.access(Mode::Read).into_owned(), most_rounds });
        let call = Call::of(CallBuilder::of_action(run.into_draft()));
        match flag.len() {
            1 => call,
            len => call.refuse(format_args!("its flag has {len} elements, and must have one")),
        }
    }

    /// Has later runs use `replacement` wherever the recording used `recorded`.
    ///
    /// ```
    /// # #[cerium::task] fn double(x: &mut [i32]) { x.iter_mut().for_each(|x| *x *= 2); }
    /// # let scheduler = cerium::start()?;
    /// let x = scheduler.buffer(vec![1, 2, 3]);
    /// let mut recorder = scheduler.record();
    /// recorder.add(double(&x))?;
    /// let mut graph = recorder.finish()?;
    /// let other = scheduler.buffer(vec![5, 6, 7]);
    /// graph.bind(&x, &other)?;
    /// scheduler.spawn(graph.run())?;
    /// assert_eq!((x.to_vec()?, other.to_vec()?), (vec![1, 2, 3], vec![10, 12, 14]));
    /// # Ok::<(), cerium::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the recording did not use that buffer, or the lengths differ.
    pub fn bind<T: Data>(&mut self, recorded: &Buffer<T>, replacement: &Buffer<T>) -> Result<()> {
        let Some(index) = self.next.index_of(&recorded.owner) else {
            return Err(Error::invalid("the buffer to replace is not one that was recorded"));
        };
        if recorded.len() != replacement.len() {
            let (recorded, given) = (recorded.len(), replacement.len());
            return Err(Error::invalid(format!(
                "a buffer of {recorded} elements cannot be replaced by one of {given}"
            )));
        }
        self.next.bind(index, replacement.owner.storage().clone());
        self.replacements.insert(index, replacement.owner.clone());
        Ok(())
    }

    /// Gives the scalar called `parameter` of one step this value in later runs.
    ///
    /// ```
    /// # #[cerium::task] fn add(n: i32, x: &mut [i32]) { x.iter_mut().for_each(|x| *x += n); }
    /// # let scheduler = cerium::start()?;
    /// let x = scheduler.buffer(vec![1, 2, 3]);
    /// let mut recorder = scheduler.record();
    /// let step = recorder.add(add(1, &x))?;
    /// let mut graph = recorder.finish()?;
    /// graph.set(step, "n", 100)?;
    /// scheduler.spawn(graph.run())?;
    /// assert_eq!(*x.read()?, [101, 102, 103]);
    /// # Ok::<(), cerium::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the step has no such scalar, or the task's checks refuse the value.
    pub fn set<T: Data>(&mut self, step: Step, parameter: &str, value: T) -> Result<()> {
        if step.graph != self.id {
            return Err(Error::invalid("the step is not a task of this graph"));
        }
        self.next.set_scalar(step.first, parameter, value)
    }
}

impl fmt::Debug for Recorder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Recorder({} tasks)", self.calls.len())
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Graph({} tasks)", self.next.len())
    }
}
