//! Collects what happens in a scheduler that is traced.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Obstacle;
use crate::error::ErrorKind;
use crate::graph::node::{Node, NodeId, NodeRef};
use crate::raw::links::Dependency;
use crate::worker_id::WorkerId;

/// The most finished tasks, and the most transfers, that are kept: some 200 MB.
pub(super) const MOST_ENTRIES: usize = 1_000_000;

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
    pub obstacle: Option<Obstacle>,
    pub end: Option<End>,
    /// Until it ends, the tasks that a fused one stands for, with their failures. They have the numbers up to its own.
    pub members: Vec<(Arc<str>, Option<ErrorKind>)>,
}

/// A launch, or one worker's chunks, that several tasks shared.
#[derive(Clone)]
pub(super) struct Joint {
    pub name: String,
    pub worker: WorkerId,
    pub time: Interval,
}

#[derive(Clone, Copy)]
pub(super) struct End {
    /// Greater than the rank of everything that the entry waited for.
    pub rank: u64,
    pub failure: Option<ErrorKind>,
}

#[derive(Clone)]
pub(super) struct TransferEntry {
    pub device: WorkerId,
    pub is_upload: bool,
    pub bytes: usize,
    pub time: Interval,
}

/// Entries are numbered in the order of submission.
#[derive(Clone, Default)]
pub(super) struct History {
    pub entries: BTreeMap<u64, Entry>,
    pub transfers: Vec<TransferEntry>,
    pub joints: Vec<Joint>,
    pub left_out: u64,
}

#[derive(Default)]
struct LogState {
    history: History,
    /// A recorded node has the number of its latest run.
    numbers: HashMap<Dependency, u64>,
    submitted: u64,
    finished: u64,
}

pub(crate) struct Log {
    epoch: Instant,
    state: Mutex<LogState>,
}

impl LogState {
    fn entry(&mut self, id: NodeId) -> Option<&mut Entry> {
        self.history.entries.get_mut(self.numbers.get(&id.dependency())?)
    }

    /// The entry that a node's work counts for, which for a part is its parent's.
    fn entry_of_work(&mut self, node: NodeRef<'_>) -> Option<&mut Entry> {
        self.entry(node.parent().filter(|_| node.body().part().is_some()).unwrap_or(node).id())
    }

    fn add_joint(&mut self, name: String, worker: WorkerId, time: Interval) {
        if self.history.joints.len() < MOST_ENTRIES {
            self.history.joints.push(Joint { name, worker, time });
        }
    }

    /// Gives each member of a fused task that has ended an entry of its own, with an equal share of its time.
    fn split_members(&mut self, last: u64) {
        let Some(fused) = self.history.entries.get_mut(&last).filter(|entry| !entry.members.is_empty())
        else {
            return;
        };
        let (members, fused) = (std::mem::take(&mut fused.members), fused.clone());
        let (count, mut waits_for) = (members.len(), fused.waits_for.clone());
        for (worker, time) in &fused.spans {
            self.add_joint(fused.name.to_string(), *worker, time.clone());
        }
        for (index, (name, failure)) in members.into_iter().enumerate() {
            let later = (count - 1 - index) as u64;
            let end = fused.end.map(|end| End { rank: end.rank - later, failure: end.failure.or(failure) });
            let spans =
                fused.spans.iter().map(|(worker, time)| (*worker, share(time, index, count))).collect();
            let waits_for = std::mem::replace(&mut waits_for, vec![last - later]);
            self.history.entries.insert(last - later, Entry { name, waits_for, spans, end, ..fused.clone() });
        }
    }

    fn add(&mut self, node: NodeRef<'_>, waits_for: Vec<u64>) -> u64 {
        let parent = node.family().and_then(|family| self.numbers.get(&family.task.dependency()).copied());
        let (name, is_task) = (node.body().name().into(), node.body().task().is_some());
        let members = node.body().task().into_iter().flat_map(|task| task.members());
        let members = Vec::from_iter(members.map(|member| (member.task().name().into(), None)));
        self.submitted += members.len().max(1) as u64;
        self.numbers.insert(node.id().dependency(), self.submitted);
        let entry =
            Entry { name, is_task, waits_for, parent, spans: Vec::new(), obstacle: None, end: None, members };
        self.history.entries.insert(self.submitted, entry);
        self.submitted
    }
}

/// One of `count` equal parts of a time.
fn share(time: &Interval, index: usize, count: usize) -> Interval {
    let at = |index: usize| time.start + (time.end - time.start) * index as u32 / count as u32;
    at(index)..at(index + 1)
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

    /// Notes a node that is published, and has not been linked to its predecessors yet.
    #[cold]
    pub fn submitted(&self, node: NodeRef<'_>, predecessors: &[Dependency]) {
        let explicit =
            node.body().extra.iter().flat_map(|extra| &extra.after).map(|after| after.task.dependency());
        let mut state = self.state.lock();
        let predecessors = predecessors.iter().copied().chain(explicit);
        let mut waits_for: Vec<u64> =
            predecessors.filter_map(|task| state.numbers.get(&task).copied()).collect();
        waits_for.sort_unstable();
        waits_for.dedup();
        let number = state.add(node, waits_for);
        if let Some(array) = node.parent().and_then(|array| state.entry(array.id())) {
            array.waits_for.push(number);
        }
    }

    /// Notes the tasks of a recorded graph, for one run.
    #[cold]
    pub fn began_run<'a>(&self, run: NodeId, tasks: impl Iterator<Item = NodeRef<'a>>) {
        let (mut state, mut successors) = (self.state.lock(), Vec::new());
        let before = state.entry(run).map(|run| std::mem::take(&mut run.waits_for)).unwrap_or_default();
        let tasks: Vec<(NodeId, u64)> = tasks.map(|task| (task.id(), state.add(task, Vec::new()))).collect();
        for &(task, number) in &tasks {
            task.successors(0, usize::MAX, &mut successors);
            let last = successors.is_empty().then_some(run);
            for successor in successors.drain(..).map(Node::id).chain(last) {
                if let Some(entry) = state.entry(successor) {
                    entry.waits_for.push(number);
                }
            }
        }
        for &(task, _) in &tasks {
            if let Some(root) = state.entry(task).filter(|entry| entry.waits_for.is_empty()) {
                root.waits_for.clone_from(&before);
            }
        }
    }

    /// Notes what keeps a task whose turn has come from starting.
    #[cold]
    pub fn held_by(&self, node: NodeRef<'_>, obstacle: Option<Obstacle>) {
        if let Some(entry) = self.state.lock().entry(node.id()) {
            entry.obstacle = obstacle;
        }
    }

    /// Gives an attempt that will be repeated an entry of its own, which the task's entry then waits for.
    #[cold]
    pub fn attempt_failed(&self, node: NodeRef<'_>, failure: ErrorKind) {
        let mut state = self.state.lock();
        state.submitted += 1;
        state.finished += 1;
        let (number, end) = (state.submitted, End { rank: state.finished, failure: Some(failure) });
        let Some(task) = state.entry(node.id()) else { return };
        let attempt = Entry { end: Some(end), ..task.clone() };
        (task.waits_for, task.spans, task.obstacle) = (vec![number], Vec::new(), Some(Obstacle::Pause));
        if end.rank <= MOST_ENTRIES as u64 {
            state.history.entries.insert(number, attempt);
        } else {
            state.history.left_out += 1;
        }
    }

    /// Notes that a body has begun, so that a task that is running can be told from one that is ready.
    #[cold]
    pub fn began(&self, node: NodeRef<'_>, worker: WorkerId) {
        let now = self.now();
        if let Some(entry) = self
            .state
            .lock()
            .entry_of_work(node)
            .filter(|entry| entry.spans.iter().all(|span| span.0 != worker))
        {
            entry.spans.push((worker, now..now));
        }
    }

    /// Notes the end of a body that `worker` began. The chunks that one worker ran make one span.
    #[cold]
    pub fn returned(&self, node: NodeRef<'_>, worker: WorkerId) {
        let (now, mut state) = (self.now(), self.state.lock());
        if let Some((_, span)) =
            state.entry_of_work(node).and_then(|entry| entry.spans.iter_mut().find(|span| span.0 == worker))
        {
            span.end = now;
        }
    }

    /// Notes when a device ran some tasks. Those that have the same time shared a launch, and get equal shares of it.
    #[cold]
    pub fn ran_on_device(&self, device: WorkerId, mut tasks: Vec<(NodeRef<'_>, Range<Instant>)>) {
        tasks.sort_by_key(|(_, time)| (time.start, time.end));
        let mut state = self.state.lock();
        for launch in tasks.chunk_by(|a, b| a.1 == b.1 && a.0.body().name() == b.0.body().name()) {
            let (time, count) = (self.interval(launch[0].1.clone()), launch.len());
            if count > 1 {
                state.add_joint(format!("{count} × {}", launch[0].0.body().name()), device, time.clone());
            }
            for (index, &(node, _)) in launch.iter().enumerate() {
                let Some(entry) = state.entry_of_work(node) else { continue };
                if node.body().part().is_none() {
                    entry.spans.clear();
                }
                entry.spans.push((device, share(&time, index, count)));
            }
        }
    }

    /// Notes how each member of a fused task has ended.
    #[cold]
    pub fn members_ended(&self, node: NodeRef<'_>, failures: impl Iterator<Item = Option<ErrorKind>>) {
        for ((_, noted), failure) in
            self.state.lock().entry(node.id()).into_iter().flat_map(|it| &mut it.members).zip(failures)
        {
            *noted = failure;
        }
    }

    #[cold]
    pub fn transferred(&self, device: WorkerId, is_upload: bool, bytes: usize, time: Range<Instant>) {
        let history = &mut self.state.lock().history;
        if history.transfers.len() < MOST_ENTRIES {
            history.transfers.push(TransferEntry { device, is_upload, bytes, time: self.interval(time) });
        }
    }

    #[cold]
    pub fn finished(&self, node: NodeRef<'_>, failure: Option<ErrorKind>) {
        let mut state = self.state.lock();
        let Some(number) = state.numbers.get(&node.id().dependency()).copied() else { return };
        let tasks = node.body().task().map_or(1, |task| task.bodies()) as u64;
        state.finished += tasks;
        let end = End { rank: state.finished, failure };
        if end.rank <= MOST_ENTRIES as u64 {
            if let Some(entry) = state.entry(node.id()) {
                entry.end = Some(end);
            }
            state.split_members(number);
        } else if let Some(entry) = state.history.entries.remove(&number) {
            state.numbers.remove(&node.id().dependency());
            state.history.left_out += if entry.is_task { tasks } else { 0 };
        }
    }
}
