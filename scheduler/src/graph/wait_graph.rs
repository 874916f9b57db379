//! Who waits for whom: the process's sleeping threads, joined to the task graph.
//!
//! It finds cycles of waits, and the job that a waiter needs when threads are scarce. A search holds the lock,
//! which a waiter takes before it goes on. So the waiters' tasks and guards stay unfinished, and with them every node
//! that the search reaches.

#![expect(clippy::mutable_key_type, reason = "a node is hashed by its address")]

use std::collections::BTreeMap;
use std::thread::{self, Thread};

use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};

use super::node::{NodeId, Ready};
use super::route::Route;
use crate::memory::guard;
use crate::pool::runner::Runner;
use crate::{Error, ErrorKind};

/// The most waiters that an error names.
const NAMED: usize = 8;

/// What a wait cannot end without.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Need {
    Node(NodeId),
    /// The children in this domain.
    Children(u64),
    /// The tasks of the scheduler with this domain.
    All(u64),
    /// Nothing in particular: back-pressure gives way in the end.
    Room,
}

impl Need {
    /// The needs that `id` is part of. It cannot finish meanwhile.
    fn of(id: NodeId) -> impl Iterator<Item = Self> {
        let route = id.node.route();
        let family = id.node.family().filter(|_| route.has(Route::CHILD));
        // SAFETY: a node that waits, or whose task does, is not changed.
        let access = unsafe { id.node.body() }.accesses().next();
        let all = access.filter(|_| route.has(Route::COUNTED | Route::CHILD));
        let all = all.map(|access| Self::All(access.storage.core.domain));
        [Self::Node(id)].into_iter().chain(family.map(|family| Self::Children(family.domain))).chain(all)
    }

    /// How many of the nodes that it needs are `stuck`, or wait for one that is.
    pub fn count_behind(self, stuck: &[NodeId]) -> usize {
        let mut count = 0;
        visit_behind(stuck.to_vec(), &mut FxHashSet::default(), |need| count += usize::from(need == self));
        count
    }
}

/// Visits the needs of `stuck`, and of each node that cannot finish before one of them.
fn visit_behind(mut stuck: Vec<NodeId>, seen: &mut FxHashSet<NodeId>, mut visit: impl FnMut(Need)) {
    let mut edges = Vec::new();
    while let Some(id) = stuck.pop() {
        if seen.insert(id) {
            debug_assert!(!id.is_finished());
            Need::of(id).for_each(&mut visit);
            id.peek(0, usize::MAX, &mut edges);
            stuck.extend(
                edges.drain(..).map(|edge| edge.target()).chain(id.node.parent()).map(|node| node.id()),
            );
            // A split task's helper has a family too, but may outlast it.
            if id.node.route().has(Route::CHILD) {
                stuck.extend(id.node.ancestors().next());
            }
        }
    }
}

/// A thread that sleeps in a wait.
pub(crate) struct Waiter {
    need: Need,
    /// The task whose body waits, with its scheduler's domain.
    task: Option<(NodeId, u64)>,
    guards: Vec<NodeId>,
    has_deadline: bool,
    thread: Thread,
}

impl Waiter {
    /// The calling thread.
    pub fn here(need: Need, has_deadline: bool) -> Self {
        let task = Runner::with_current(|runner| Some((runner?.task()?.id(), runner?.core().domain)));
        Self { need, task, guards: guard::held(), has_deadline, thread: thread::current() }
    }

    fn task_name(&self) -> Option<&str> {
        // SAFETY: the task is waiting.
        self.task.map(|(task, _)| unsafe { task.node.body() }.name())
    }

    fn is_task_of(&self, scheduler: u64) -> bool {
        self.task.is_some_and(|task| task.1 == scheduler)
    }

    fn name(&self) -> String {
        match (self.task_name(), self.thread.name()) {
            (Some(task), _) => format!("task `{task}`"),
            (None, Some(name)) => format!("thread `{name}`"),
            (None, None) => format!("{:?}", self.thread.id()),
        }
    }
}

/// Waiters are numbered in the order in which they began.
type Waiters = BTreeMap<u64, Waiter>;

static WAITERS: Mutex<Waiters> = Mutex::new(BTreeMap::new());

/// A waiter's place in the graph, until this is dropped.
pub(crate) struct Listed(u64);

impl Listed {
    pub fn new(waiter: Waiter) -> Self {
        let mut waiters = WAITERS.lock();
        let number = waiters.last_key_value().map_or(0, |(last, _)| last + 1);
        waiters.insert(number, waiter);
        Self(number)
    }

    /// The error, if this wait is in a cycle. The cycle's other waits then go on, since this one is about to end.
    pub fn find_deadlock(&self) -> Option<Error> {
        let mut waiters = WAITERS.lock();
        let waits_for = Search::new(&waiters).all_held_up_by(self.0, |waiter| !waiter.has_deadline);
        let others = std::iter::successors(Some(waits_for.get(&self.0)?), |number| waits_for.get(number));
        let others = others.take_while(|&&number| number != self.0).take(NAMED);
        let others =
            String::from_iter(others.map(|number| format!("{}, which waits for ", waiters[number].name())));
        let own = waiters.get_mut(&self.0)?;
        // Later searches pass it by, as they do any wait that ends by itself.
        own.has_deadline = true;
        let (name, or_guard) = (own.name(), if own.guards.is_empty() { "" } else { "a guard of " });
        let message = format!("this wait would never end: {name} waits for {others}{or_guard}{name}");
        Some(Error::new(ErrorKind::Deadlock, message))
    }
}

impl Drop for Listed {
    fn drop(&mut self) {
        WAITERS.lock().remove(&self.0);
    }
}

/// A walk that passes each node and each waiter once, however often it is continued.
struct Search<'a> {
    waiters: &'a Waiters,
    unreached: FxHashMap<Need, Vec<u64>>,
    seen: FxHashSet<NodeId>,
}

impl<'a> Search<'a> {
    fn new(waiters: &'a Waiters) -> Self {
        let mut unreached = FxHashMap::<_, Vec<_>>::default();
        waiters.iter().for_each(|(&number, waiter)| unreached.entry(waiter.need).or_default().push(number));
        Self { waiters, unreached, seen: FxHashSet::default() }
    }

    /// The waiters that need one of these nodes.
    fn needing(&mut self, nodes: Vec<NodeId>) -> Vec<u64> {
        let mut found = Vec::new();
        visit_behind(nodes, &mut self.seen, |need| {
            found.extend(self.unreached.remove(&need).unwrap_or_default())
        });
        found
    }

    /// The waiters that need this one's task or guards.
    fn held_up_by(&mut self, number: u64) -> Vec<u64> {
        let Waiter { task, guards, .. } = &self.waiters[&number];
        let mut found = self.needing(guards.iter().copied().chain(task.map(|task| task.0)).collect());
        found.extend(
            task.and_then(|(_, scheduler)| self.unreached.remove(&Need::All(scheduler))).unwrap_or_default(),
        );
        found
    }

    /// Those, and the ones that they hold up in turn if they `count`, each with the one that it waits for.
    fn all_held_up_by(&mut self, first: u64, count: impl Fn(&Waiter) -> bool) -> FxHashMap<u64, u64> {
        let (mut waits_for, mut next) = (FxHashMap::default(), vec![first]);
        while let Some(number) = next.pop() {
            for held_up in self.held_up_by(number) {
                waits_for.insert(held_up, number);
                next.extend(count(&self.waiters[&held_up]).then_some(held_up));
            }
        }
        waits_for
    }
}

/// The one of `jobs` that the oldest waiting task of a scheduler needs next. Failing that, and if `or_any`, one that
/// the newest waiter of any kind does.
///
/// A waiter that needs another gets nothing itself. So the waits that this adds form a chain, and not a tree.
pub(crate) fn most_needed(scheduler: u64, jobs: &[Ready], or_any: bool) -> Option<usize> {
    let waiters = WAITERS.lock();
    let (mut search, mut job_for) = (Search::new(&waiters), BTreeMap::new());
    for (index, job) in jobs.iter().enumerate() {
        job_for.extend(search.needing(vec![job.node().id()]).into_iter().map(|number| (number, index)));
    }
    let mut search = Search::new(&waiters);
    for &number in waiters.keys() {
        search.held_up_by(number).iter().for_each(|held_up| _ = job_for.remove(held_up));
    }
    let oldest = waiters.iter().find(|(_, waiter)| waiter.is_task_of(scheduler)).map(|(&number, _)| number);
    let mut search = Search::new(&waiters);
    let for_oldest = oldest.and_then(|oldest| {
        let mut serves_it =
            |number| number == oldest || search.all_held_up_by(number, |_| true).contains_key(&oldest);
        job_for.iter().find(|(number, _)| serves_it(**number))
    });
    for_oldest.or(job_for.last_key_value().filter(|_| or_any)).map(|(_, &index)| index)
}

/// One of `jobs` that will probably not wait, since no task of its name does. `None` if `most_waiters` tasks wait.
pub(crate) fn unlike_the_waiters(scheduler: u64, jobs: &[Ready], most_waiters: usize) -> Option<usize> {
    let waiters = WAITERS.lock();
    let own = || waiters.values().filter(|waiter| waiter.is_task_of(scheduler));
    let names = FxHashSet::from_iter(own().filter_map(Waiter::task_name));
    jobs.iter().position(|job| !names.contains(job.name())).filter(|_| own().count() < most_waiters)
}
