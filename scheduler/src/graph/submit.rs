//! How a call enters the graph.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::action::Action;
use super::family::Family;
use super::node::{After, Body, Draft, Node, NodeId, failure_of_held};
use super::route::Route;
use super::throttle::Admission;
use super::wait::block;
use crate::core::{Core, is_between_tasks};
use crate::error::contain;
use crate::memory::access::{Access, Accesses};
use crate::memory::guard;
use crate::memory::reduction::PrivateCopy;
use crate::memory::storage::track;
use crate::memory::tracker::Predecessors;
use crate::os::refuse_inherited;
use crate::{Call, Error, ErrorKind, Handle, On, Result, Shapes};

/// What a task array's end waits for until its length is known, and so the most that it can hold.
const ARRAY_OPEN: u32 = u32::MAX;

/// A node's accesses, in the order in which their storages are locked.
pub(crate) fn sorted_accesses(body: &Body) -> Accesses {
    let mut accesses = Accesses::from_iter(body.accesses());
    accesses.sort_unstable_by_key(|access| access.storage);
    accesses
}

impl Core {
    #[inline]
    pub(crate) fn spawn<R>(&self, call: Call<'_, R>, admission: Admission) -> Result<Handle<R>> {
        let (id, domain) = self.submit(call.into_draft()?, admission, true)?;
        // SAFETY: just published as held.
        Ok(unsafe { Handle::new(id, domain) })
    }

    /// Checks what the program asks for, counts it and enters it. Returns it with its domain.
    #[inline]
    pub(crate) fn submit(&self, draft: Draft, admission: Admission, held: bool) -> Result<(NodeId, u64)> {
        let uses_only_arguments = draft.extra.as_ref().is_none_or(|extra| extra.accesses.is_empty());
        match uses_only_arguments.then(|| draft.args.slots().len()) {
            Some(1) => self.submit_few::<1>(draft, admission, held),
            Some(2) => self.submit_few::<2>(draft, admission, held),
            Some(3) => self.submit_few::<3>(draft, admission, held),
            Some(4) => self.submit_few::<4>(draft, admission, held),
            _ => self.submit_any(draft, admission, held),
        }
    }

    /// With a constant number of accesses the loops over them unroll, and they need no list.
    fn submit_few<const N: usize>(
        &self,
        draft: Draft,
        admission: Admission,
        held: bool,
    ) -> Result<(NodeId, u64)> {
        let mut accesses: [Access; N] = std::array::from_fn(|index| draft.args.access(index));
        for last in (1..N).rev() {
            for at in 0..last {
                if accesses[at].storage > accesses[at + 1].storage {
                    accesses.swap(at, at + 1);
                }
            }
        }
        self.submit_sorted(draft, &accesses, admission, held)
    }

    fn submit_any(&self, draft: Draft, admission: Admission, held: bool) -> Result<(NodeId, u64)> {
        let accesses = sorted_accesses(&draft);
        self.submit_sorted(draft, &accesses, admission, held)
    }

    #[inline(always)]
    fn submit_sorted(
        &self,
        mut draft: Draft,
        accesses: &[Access],
        admission: Admission,
        held: bool,
    ) -> Result<(NodeId, u64)> {
        refuse_inherited(self.domain)?;
        let origin = self.origin();
        let domain = self.domain_of(origin.family.as_deref());
        self.verify(&draft, accesses, domain)?;
        let route = self.check(&draft, admission == Admission::Wait)?;
        if self.run_ahead.holds_submitters() && admission == Admission::Wait {
            self.wait_for_orphans(domain)?;
        }
        let counted = self.count(&mut draft, origin.family, origin.is_worker, admission)?;
        draft.node().set_route(route.with(counted));
        if draft.args.task().is_some_and(|task| task.0.reduces) {
            return Ok((self.enter_reducer(draft, held), domain));
        }
        Ok((self.enter(draft, accesses, Vec::new(), held), domain))
    }

    #[inline(never)]
    fn enter_reducer(&self, mut draft: Draft, held: bool) -> NodeId {
        let copies = PrivateCopy::divert(&self.share(), &mut draft);
        let accesses = sorted_accesses(&draft);
        self.enter(draft, &accesses, copies, held)
    }

    /// A wait with a deadline runs no task on this stack, where the submitter may hold a lock.
    #[cold]
    fn wait_for_orphans(&self, domain: u64) -> Result<()> {
        if !guard::any_held() && !is_between_tasks() {
            while !block(&self.run_ahead.room(domain), Some(Instant::now() + Duration::from_secs(60)))? {}
        }
        Ok(())
    }

    /// Enters a node of the scheduler's own, which nothing but its successors waits for.
    pub(crate) fn submit_own(&self, draft: Draft, held: bool) -> NodeId {
        let accesses = sorted_accesses(&draft);
        self.enter(draft, &accesses, Vec::new(), held)
    }

    #[inline(always)]
    fn count(
        &self,
        draft: &mut Draft,
        family: Option<std::sync::Arc<Family>>,
        is_worker: bool,
        admission: Admission,
    ) -> Result<u32> {
        match family {
            Some(family) => {
                family.add_child(draft.node());
                draft.extra_mut().family = Some(family);
                return Ok(Route::CHILD);
            }
            None if is_worker => self.throttle.count_one(),
            None => self.throttle.admit(admission, &self.monitor)?,
        }
        Ok(Route::COUNTED)
    }

    /// The checks that soundness rests on. `accesses` are sorted by storage.
    #[inline(always)]
    pub(crate) fn verify(&self, body: &Body, accesses: &[Access], domain: u64) -> Result<()> {
        for (index, access) in accesses.iter().enumerate() {
            let storage = &*access.storage;
            if storage.domain.load(Relaxed) != domain && storage.current_domain() != domain {
                return Err(refuse_access(body, access, self.why_foreign(access)));
            }
            if storage.read_only && access.mode.writes() {
                return Err(refuse_access(
                    body,
                    access,
                    "is written, but its memory is borrowed only for reading",
                ));
            }
            for other in &accesses[index + 1..] {
                if other.storage != access.storage {
                    break;
                } else if access.conflicts_with(other) {
                    return Err(refuse_overlap(body, access, other));
                }
            }
        }
        let edges = body.extra.as_ref().map_or(&[][..], |extra| &extra.after);
        if edges.iter().any(|after| after.domain != domain && !after.task.is_finished()) {
            let why = "it is to run after an unfinished task of another scheduler or another parent";
            return Err(Error::refused(body.name(), why));
        }
        Ok(())
    }

    #[cold]
    fn why_foreign(&self, access: &Access) -> &'static str {
        if access.storage.core.domain != self.domain {
            "belongs to another scheduler"
        } else {
            "is not this task's to use: inside a task, use buffers that it made, or lend its arguments with `scope`"
        }
    }

    /// Runs the task's own checks, and finds how it is to be dispatched.
    #[inline(always)]
    pub(crate) fn check(&self, draft: &Draft, may_block: bool) -> Result<Route> {
        let (route, place) = (draft.node().route(), draft.node().place());
        let Some(shapes) = Shapes::of(&draft.args) else {
            let to_device =
                matches!(draft.action(), Some(Action::Prefetch)) && crate::placement::is_device(place);
            return if to_device {
                self.require_device(draft, may_block).map(|()| route.with(Route::DEVICE))
            } else {
                Ok(route)
            };
        };
        let task = &shapes.task.0;
        if task.ranged || !task.checks.is_empty() {
            run_checks(&shapes)?;
        }
        if place == On::Any && task.implementations.is_empty() {
            Ok(route)
        } else {
            self.route(draft, may_block)
        }
    }

    fn route(&self, draft: &Draft, may_block: bool) -> Result<Route> {
        let (route, place) = (draft.node().route(), draft.node().place());
        let has_body = draft.args.task().is_some_and(|task| task.has_cpu_body());
        let refuse = |why: String| {
            Err(Error::of_task(ErrorKind::NoWorker, draft.name(), format_args!("cannot run: {why}")))
        };
        match place {
            On::Any if has_body && self.devices.may_exist() => Ok(route.with(Route::PLACEABLE)),
            On::Any | On::Cpu if has_body => Ok(route),
            _ if place == On::Any || crate::placement::is_device(place) => {
                self.require_device(draft, may_block).map(|()| route.with(Route::DEVICE))
            }
            _ if !has_body => refuse("it has no CPU body".into()),
            On::Worker(worker)
                if worker.index() >= if worker.is_io() { &self.io } else { &self.cpu }.seats() =>
            {
                refuse(format!("there is no worker {worker}"))
            }
            _ => Ok(route.with(Route::PINNED)),
        }
    }

    #[inline(always)]
    fn enter(&self, mut draft: Draft, accesses: &[Access], copies: Vec<PrivateCopy>, held: bool) -> NodeId {
        let after = draft.extra.as_mut().map(|extra| std::mem::take(&mut extra.after)).unwrap_or_default();
        let (id, mut found) = (draft.publish(held), Predecessors::default());
        if !copies.is_empty() || !track(accesses, id, false, &mut found) {
            found = self.enter_with_reductions(id, accesses, copies);
        }
        self.link(id, &found, &after);
        id
    }

    /// Makes a published node wait for its predecessors, or dispatches it if they have all finished.
    #[inline]
    pub(crate) fn link(&self, id: NodeId, found: &[NodeId], after: &[After]) {
        let (node, count) = (id.node, (found.len() + after.len()) as u32);
        if let Some(log) = &self.log {
            // SAFETY: nothing can start it before it is linked.
            unsafe { log.submitted(id, found.iter().copied().chain(after.iter().map(|edge| edge.task))) };
        }
        node.links.expect(count);
        let mut finished = 0;
        for edge in after {
            if !edge.task.link(node, edge.carries_failure) {
                // SAFETY: an explicit edge's handle is alive until submission ends.
                let failure = edge.carries_failure.then(|| unsafe { failure_of_held(edge.task) }).flatten();
                failure.inspect(|failure| node.blame(failure));
                finished += 1;
            }
        }
        for predecessor in found {
            finished += u32::from(!predecessor.link(node, false));
        }
        // Otherwise the node is its predecessors' now, and may be gone already.
        if (finished > 0 || count == 0)
            && let Some(job) = node.arrive(finished)
        {
            self.dispatch(job);
        }
    }

    /// Makes a node that finishes once `tasks` have, unless they all have. It runs no user code, so a tracker may call it.
    pub(crate) fn join(&self, tasks: &[NodeId]) -> Option<NodeId> {
        let id = Draft::join().publish(false);
        if let Some(log) = &self.log {
            // SAFETY: nothing can start it before it is linked.
            unsafe { log.submitted(id, tasks.iter().copied()) };
        }
        id.node.links.expect(tasks.len() as u32 + 1);
        let finished = tasks.iter().filter(|task| !task.link(id.node, false)).count();
        let Some(job) = id.node.arrive(finished as u32 + 1) else { return Some(id) };
        // Nothing knows of it yet, so this releases nothing.
        self.finish(job, None);
        None
    }

    pub(crate) fn spawn_all<'a, R>(&self, calls: impl IntoIterator<Item = Call<'a, R>>) -> Result<Handle> {
        let domain = self.domain_of(self.origin().family.as_deref());
        let id = Draft::join().publish(true);
        // SAFETY: just published as held.
        let handle = unsafe { Handle::new(id, domain) };
        if let Some(log) = &self.log {
            // SAFETY: it has no members yet.
            unsafe { log.submitted(id, std::iter::empty()) };
        }
        id.node.links.expect(ARRAY_OPEN);
        let mut array = OpenArray { core: self, end: id.node, members: 0 };
        for call in calls {
            let draft = call.into_draft()?;
            if array.members == ARRAY_OPEN - 1 {
                return Err(Error::refused(
                    draft.name(),
                    format!("a task array holds at most {} tasks", array.members),
                ));
            }
            draft.node().set_parent(Some(array.end));
            draft.node().set_route(draft.node().route().with(Route::REPORTS));
            self.submit(draft, Admission::Wait, false)?;
            array.members += 1;
        }
        Ok(handle)
    }
}

/// Closes a task array, however its submission ends.
struct OpenArray<'a> {
    core: &'a Core,
    end: &'static Node,
    members: u32,
}

impl Drop for OpenArray<'_> {
    fn drop(&mut self) {
        if let Some(job) = self.end.arrive(ARRAY_OPEN - self.members) {
            self.core.dispatch(job);
        }
    }
}

pub(super) fn run_checks(shapes: &Shapes<'_>) -> Result<()> {
    let checked =
        contain(|| shapes.check()).unwrap_or_else(|panic| Err(format!("its check panicked: {panic}")));
    checked.map_err(|why| Error::refused(shapes.task.name(), why))
}

/// The names of the arguments that make this access.
fn arguments<'a>(body: &'a Body, access: &'a Access) -> impl Iterator<Item = String> {
    let same = |other: &Access| {
        (other.storage, other.region, other.mode) == (access.storage, access.region, access.mode)
    };
    let slots = body.args.slots().iter().zip(body.args.accesses()).filter(move |(_, other)| same(other));
    slots.filter_map(|(slot, _)| Some(format!("`{}`", body.args.task()?.parameters()[slot.index].name())))
}

#[cold]
fn refuse_access(body: &Body, access: &Access, why: &str) -> Error {
    match arguments(body, access).next() {
        Some(argument) => Error::refused(body.name(), format!("{argument} {why}")),
        None => Error::invalid(format!("the buffer {why}")),
    }
}

#[cold]
fn refuse_overlap(body: &Body, one: &Access, other: &Access) -> Error {
    let first = arguments(body, one).next().unwrap_or_else(|| "a buffer".into());
    let second = arguments(body, other).find(|name| *name != first).unwrap_or_else(|| "another".into());
    Error::refused(body.name(), format!("{first} and {second} overlap, and one of them is written"))
}
