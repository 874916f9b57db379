//! Collects what happens in a scheduler that is traced.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::graph::links::Generation;
use crate::graph::node::{Node, NodeId};
use crate::{ErrorKind, WorkerId};

/// The most finished tasks, and the most transfers, that are kept.
pub(super) const MOST: usize = 1_000_000;

/// Since the scheduler started.
pub(super) type Interval = Range<Duration>;

/// One run of a task, or one of the scheduler's own steps, such as a host access.
#[derive(Clone)]
pub(super) struct Entry {
    pub name: Arc<str>,
    pub is_task: bool,
    pub waits_for: Vec<u64>,
    pub parent: Option<u64>,
    /// The first is the worker that began it. Only a split task has others.
    pub spans: Vec<(WorkerId, Interval)>,
    pub end: Option<End>,
}

#[derive(Clone, Copy)]
pub(super) struct End {
    /// Greater than that of everything that it waited for.
    pub rank: u64,
    pub failure: Option<ErrorKind>,
}

#[derive(Clone)]
pub(super) struct Transfer {
    pub device: WorkerId,
    pub is_upload: bool,
    pub bytes: usize,
    pub time: Interval,
}

/// Entries are numbered in the order of submission.
#[derive(Clone, Default)]
pub(super) struct History {
    pub entries: BTreeMap<u64, Entry>,
    pub transfers: Vec<Transfer>,
    pub left_out: u64,
}

#[derive(Default)]
struct State {
    history: History,
    /// A recorded node has the number of its latest run.
    numbers: HashMap<(usize, Generation), u64>,
    submitted: u64,
    finished: u64,
}

pub(crate) struct Log {
    epoch: Instant,
    state: Mutex<State>,
}

fn key(id: NodeId) -> (usize, Generation) {
    (std::ptr::from_ref(id.node).addr(), id.generation)
}

impl State {
    fn number(&self, id: NodeId) -> Option<u64> {
        self.numbers.get(&key(id)).copied()
    }

    fn entry(&mut self, id: NodeId) -> Option<&mut Entry> {
        self.history.entries.get_mut(self.numbers.get(&key(id))?)
    }

    /// # Safety
    /// The node is published, and cannot have started.
    unsafe fn add(&mut self, id: NodeId, waits_for: Vec<u64>) -> u64 {
        // SAFETY: by the caller's promise.
        let body = unsafe { id.node.body() };
        let parent = id.node.family().and_then(|family| self.number(family.task));
        let (name, is_task) = (body.name().into(), body.args.task().is_some());
        self.submitted += 1;
        self.numbers.insert(key(id), self.submitted);
        self.history
            .entries
            .insert(self.submitted, Entry { name, is_task, waits_for, parent, spans: Vec::new(), end: None });
        self.submitted
    }
}

impl Log {
    pub fn new() -> Self {
        Self { epoch: Instant::now(), state: Mutex::default() }
    }

    pub(super) fn now(&self) -> Duration {
        self.epoch.elapsed()
    }

    fn interval(&self, time: Range<Instant>) -> Interval {
        let [start, end] =
            [time.start, time.end].map(|instant| instant.saturating_duration_since(self.epoch));
        start..end.max(start)
    }

    pub(super) fn read<R>(&self, read: impl FnOnce(&History) -> R) -> R {
        read(&self.state.lock().history)
    }

    /// # Safety
    /// The node is published, and has not been linked to its predecessors yet.
    #[cold]
    pub unsafe fn submitted(&self, id: NodeId, predecessors: impl Iterator<Item = NodeId>) {
        let mut state = self.state.lock();
        let mut waits_for = Vec::from_iter(predecessors.filter_map(|predecessor| state.number(predecessor)));
        waits_for.sort_unstable();
        waits_for.dedup();
        // SAFETY: by the caller's promise.
        let number = unsafe { state.add(id, waits_for) };
        if let Some(array) = id.node.parent().and_then(|array| state.entry(array.id())) {
            array.waits_for.push(number);
        }
    }

    /// Notes the tasks of a recorded graph, for one run.
    ///
    /// # Safety
    /// It is the run's turn, and none of them has been released.
    #[cold]
    pub unsafe fn began_run(&self, run: NodeId, tasks: &[NodeId]) {
        let (mut state, mut edges) = (self.state.lock(), Vec::new());
        let before = state.entry(run).map(|run| std::mem::take(&mut run.waits_for)).unwrap_or_default();
        // SAFETY: by the caller's promise.
        let numbers = Vec::from_iter(tasks.iter().map(|&task| unsafe { state.add(task, Vec::new()) }));
        for (task, &number) in tasks.iter().zip(&numbers) {
            task.peek(0, usize::MAX, &mut edges);
            let last = edges.is_empty().then_some(run);
            for successor in edges.drain(..).map(|edge| edge.target().id()).chain(last) {
                state.entry(successor).into_iter().for_each(|entry| entry.waits_for.push(number));
            }
        }
        for &task in tasks {
            let root = state.entry(task).filter(|entry| entry.waits_for.is_empty());
            root.into_iter().for_each(|entry| entry.waits_for.clone_from(&before));
        }
    }

    /// Notes that a body has begun, so that a task that is running can be told from one that is ready.
    #[cold]
    pub fn began(&self, node: &'static Node, worker: WorkerId) {
        let now = self.now();
        if let Some(entry) =
            self.state.lock().entry(node.id()).filter(|entry| entry.spans.iter().all(|span| span.0 != worker))
        {
            entry.spans.push((worker, now..now));
        }
    }

    /// Notes the end of a body that `worker` began. The chunks that one worker ran make one span.
    #[cold]
    pub fn returned(&self, node: &'static Node, worker: WorkerId) {
        let (now, mut state) = (self.now(), self.state.lock());
        if let Some((_, span)) =
            state.entry(node.id()).and_then(|entry| entry.spans.iter_mut().find(|span| span.0 == worker))
        {
            span.end = now;
        }
    }

    #[cold]
    pub fn ran_on_device(&self, node: &'static Node, device: WorkerId, time: Range<Instant>) {
        if let Some(entry) = self.state.lock().entry(node.id()) {
            entry.spans = vec![(device, self.interval(time))];
        }
    }

    #[cold]
    pub fn transferred(&self, device: WorkerId, is_upload: bool, bytes: usize, time: Range<Instant>) {
        let history = &mut self.state.lock().history;
        if history.transfers.len() < MOST {
            history.transfers.push(Transfer { device, is_upload, bytes, time: self.interval(time) });
        }
    }

    #[cold]
    pub fn finished(&self, node: &'static Node, failure: Option<ErrorKind>) {
        let mut state = self.state.lock();
        let Some(number) = state.number(node.id()) else { return };
        state.finished += 1;
        let end = End { rank: state.finished, failure };
        if end.rank <= MOST as u64 {
            state.entry(node.id()).into_iter().for_each(|entry| entry.end = Some(end));
        } else if let Some(entry) = state.history.entries.remove(&number) {
            state.numbers.remove(&key(node.id()));
            state.history.left_out += u64::from(entry.is_task);
        }
    }
}
