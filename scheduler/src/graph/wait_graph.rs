//! Who waits for whom: the process's sleeping threads, joined to the task graph.
//!
//! It finds cycles of waits, and the job that a waiter needs when threads are scarce. A search holds the lock,
//! which a waiter takes before it goes on. So the waiters' tasks and guards stay unfinished, and with them every node
//! that the search reaches.

#![allow(clippy::mutable_key_type, reason = "a node is hashed by its address")]

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::marker::PhantomData;
use std::thread::{self, Thread};

use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};

use super::action::Action;
use super::controls::Controls;
use super::node::ready::Ready;
use super::node::{NodeId, NodeRef};
use super::route::Route;
use crate::error::{Error, ErrorKind};
use crate::raw::links::Dependency;

/// The most waiters that an error names.
const NAMED: usize = 8;

/// What a wait cannot end without.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Need {
    Node(Dependency),
    /// The children in this domain.
    Children(u64),
    /// The tasks of the scheduler with this domain.
    All(u64),
    /// Nothing in particular: back-pressure gives way in the end.
    Room,
}

impl Need {
    /// The needs that a node is part of.
    fn of(node: NodeRef<'_>) -> impl Iterator<Item = Self> {
        let family = node.family().filter(|_| node.route().has(Route::CHILD));
        let access =
            node.body().accesses().next().filter(|_| node.route().has(Route::COUNTED | Route::CHILD));
        let children = family.map(|family| Self::Children(family.domain));
        let all = access.map(|access| Self::All(access.storage.home.root_domain));
        [Some(Self::Node(node.id().dependency())), children, all].into_iter().flatten()
    }

    /// How many of the needed nodes wait for a guard that this thread holds, or are one.
    pub fn count_behind_own_guards(self) -> usize {
        let mut count = 0;
        between_searches(|| {
            Walk::default().visit_behind(HeldGuard::all(), |need| count += usize::from(need == self))
        });
        count
    }
}

/// A walk from nodes that cannot finish to those that wait for them. It passes each once, however often it is continued.
#[derive(Default)]
struct Walk {
    seen: FxHashSet<Dependency>,
    /// Other nodes that cannot finish. A limit's queue is stuck only if all its holders are.
    also_stuck: FxHashSet<Dependency>,
    /// A queue was left out, since it has a holder that is not known to be stuck.
    has_passed_queue: bool,
}

impl Walk {
    /// Visits the needs of the `stuck` nodes, and of each node that cannot finish before one of them.
    fn visit_behind(&mut self, mut stuck: Vec<NodeRef<'_>>, mut visit: impl FnMut(Need)) {
        let mut successors = Vec::new();
        while let Some(node) = stuck.pop() {
            if !self.seen.insert(node.id().dependency()) {
                continue;
            }
            debug_assert!(!node.id().is_finished());
            Need::of(node).for_each(&mut visit);
            node.id().successors(0, usize::MAX, &mut successors);
            // SAFETY: a node that waits for a stuck one is stuck too.
            stuck.extend(successors.drain(..).map(|successor| unsafe { NodeRef::new(successor) }));
            for limit in node.body().controls().into_iter().flat_map(Controls::limits) {
                let is_stuck =
                    |holder: &Dependency| self.seen.contains(holder) || self.also_stuck.contains(holder);
                let queued = limit.queued_behind(node.id().dependency(), is_stuck);
                self.has_passed_queue |= queued.is_none();
                // SAFETY: they wait for permits that only stuck nodes hold, and none is withdrawn during a search.
                stuck.extend(queued.into_iter().flatten().map(|id| unsafe { NodeRef::new(id.node) }));
            }
            if let Some(Action::Resume(Some(task))) = node.body().action() {
                stuck.push(task.node());
            }
            stuck.extend(node.parent());
            if node.route().has(Route::CHILD) {
                stuck.extend(node.ancestors().next());
            }
        }
    }
}

/// Does `work` while no other thread searches the graph.
pub(crate) fn between_searches<R>(work: impl FnOnce() -> R) -> R {
    let _waiters = WAITERS.lock();
    work()
}

thread_local! {
    static HELD_GUARDS: RefCell<VecDeque<NodeId>> = const { RefCell::new(VecDeque::new()) };
}

/// Lists a host access as one that cannot end while this thread waits.
pub(crate) struct HeldGuard(NodeId, PhantomData<*const ()>);

impl HeldGuard {
    /// # Safety
    /// The node neither finishes nor changes before the result is dropped.
    pub unsafe fn new(node: NodeId) -> Self {
        let _ = HELD_GUARDS.try_with(|held| held.borrow_mut().push_back(node));
        Self(node, PhantomData)
    }

    /// Whether this thread holds a guard.
    pub fn any() -> bool {
        HELD_GUARDS.try_with(|held| !held.borrow().is_empty()).unwrap_or(false)
    }

    /// This thread's guards, for use before it drops one.
    fn all() -> Vec<NodeRef<'static>> {
        // SAFETY: by the promise of `new`.
        let node = |id: &NodeId| unsafe { NodeRef::new(id.node) };
        HELD_GUARDS.try_with(|held| held.borrow().iter().map(node).collect()).unwrap_or_default()
    }
}

impl Drop for HeldGuard {
    fn drop(&mut self) {
        let _ = HELD_GUARDS.try_with(|held| {
            let (mut held, is_it) = (held.borrow_mut(), |id: &NodeId| id.dependency() == self.0.dependency());
            // Guards are mostly dropped in order or in reverse, and this finds either at once.
            let at = if held.front().is_some_and(is_it) { Some(0) } else { held.iter().rposition(is_it) };
            at.map(|at| held.remove(at))
        });
    }
}

/// A thread that sleeps in a wait. Its task and guards stay as they are for as long as it is listed.
struct Waiter {
    need: Need,
    /// The task whose body waits, with its scheduler's domain.
    task: Option<(NodeRef<'static>, u64)>,
    guards: Vec<NodeRef<'static>>,
    has_deadline: bool,
    thread: Thread,
}

impl Waiter {
    fn task_name(&self) -> Option<&str> {
        self.task.map(|(task, _)| task.body().name())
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
type WaiterList = BTreeMap<u64, Waiter>;

static WAITERS: Mutex<WaiterList> = Mutex::new(BTreeMap::new());

/// A waiter's place in the graph, until this is dropped.
struct ListedWaiter(u64);

/// Lists the calling thread, which runs `task` of the scheduler with that domain, as waiting while `wait` runs.
/// That gets a function that gives the error if the wait is in a cycle.
///
/// # Safety
/// `wait` drops none of the guards that this thread holds.
pub(crate) unsafe fn while_listed<R>(
    need: Need,
    task: Option<(NodeRef<'_>, u64)>,
    has_deadline: bool,
    wait: impl FnOnce(&dyn Fn() -> Option<Error>) -> R,
) -> R {
    // SAFETY: the waiter is taken off the list before the borrow of the task ends.
    let task = task.map(|(task, scheduler)| (unsafe { NodeRef::new(task.id().node) }, scheduler));
    let waiter = Waiter { need, task, guards: HeldGuard::all(), has_deadline, thread: thread::current() };
    let mut waiters = WAITERS.lock();
    let number = waiters.last_key_value().map_or(0, |(last, _)| last + 1);
    waiters.insert(number, waiter);
    drop(waiters);
    let listed = ListedWaiter(number);
    wait(&|| listed.find_deadlock())
}

impl ListedWaiter {
    /// The error, if this wait is in a cycle. The cycle's other waits then go on, since this one is about to end.
    fn find_deadlock(&self) -> Option<Error> {
        let mut waiters = WAITERS.lock();
        let mut search = WaitSearch::new(&waiters);
        let mut waits_for = search.all_held_up_by(self.0, |waiter| !waiter.has_deadline);
        if search.walk.has_passed_queue {
            search = WaitSearch::new(&waiters);
            search.walk.also_stuck = stuck_for_ever(&waiters);
            waits_for = search.all_held_up_by(self.0, |waiter| !waiter.has_deadline);
        }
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

/// The nodes behind the largest set of waiters that all need each other.
fn stuck_for_ever(waiters: &WaiterList) -> FxHashSet<Dependency> {
    let mut blocked =
        Vec::from_iter(waiters.iter().filter(|(_, it)| !it.has_deadline).map(|(&number, _)| number));
    loop {
        let (mut search, before) = (WaitSearch::new(waiters), blocked.len());
        let held_up = FxHashSet::from_iter(blocked.iter().flat_map(|&number| search.held_up_by(number)));
        blocked.retain(|number| held_up.contains(number));
        if blocked.len() == before {
            return search.walk.seen;
        }
    }
}

impl Drop for ListedWaiter {
    fn drop(&mut self) {
        WAITERS.lock().remove(&self.0);
    }
}

/// A walk that passes each node and each waiter once, however often it is continued.
struct WaitSearch<'a> {
    waiters: &'a WaiterList,
    unreached: FxHashMap<Need, Vec<u64>>,
    walk: Walk,
}

impl<'a> WaitSearch<'a> {
    fn new(waiters: &'a WaiterList) -> Self {
        let mut unreached = FxHashMap::<_, Vec<_>>::default();
        waiters.iter().for_each(|(&number, waiter)| unreached.entry(waiter.need).or_default().push(number));
        Self { waiters, unreached, walk: Walk::default() }
    }

    /// The waiters that need one of these nodes.
    fn needing(&mut self, nodes: Vec<NodeRef<'_>>) -> Vec<u64> {
        let mut found = Vec::new();
        self.walk.visit_behind(nodes, |need| found.extend(self.unreached.remove(&need).unwrap_or_default()));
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

    /// The waiters that `first` holds up, and those that they hold up in turn if they `count`, each with the one that it waits for.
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
    let (mut search, mut job_for) = (WaitSearch::new(&waiters), BTreeMap::new());
    for (index, job) in jobs.iter().enumerate() {
        job_for.extend(search.needing(vec![job.node()]).into_iter().map(|number| (number, index)));
    }
    let mut search = WaitSearch::new(&waiters);
    for &number in waiters.keys() {
        for held_up in search.held_up_by(number) {
            job_for.remove(&held_up);
        }
    }
    let oldest = waiters.iter().find(|(_, waiter)| waiter.is_task_of(scheduler)).map(|(&number, _)| number);
    let mut search = WaitSearch::new(&waiters);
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
