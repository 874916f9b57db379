//! How a call enters the graph: it is checked, counted, noted as its buffers' latest user, and linked.

use std::time::{Duration, Instant};

use smallvec::SmallVec;

use super::Runtime;
use super::pending::{track_behind_pending, track_with_pending};
use super::reduction::private_copies;
use super::wait::wait_for;
use super::worker::{WorkerContext, is_scheduler_at_work, may_be_awaited};
use crate::data::access::Access;
use crate::data::storage::track;
use crate::data::tracker::users::Predecessors;
use crate::error::{Error, ErrorKind, Result};
use crate::graph::action::Action;
use crate::graph::commute::marked_accesses;
use crate::graph::controls::why_uncontrollable;
use crate::graph::node::NodeId;
use crate::graph::node::body::Body;
use crate::graph::node::draft::{Draft, OpenArray};
use crate::graph::node::hold::Hold;
use crate::graph::node::ready::Ready;
use crate::graph::route::Route;
use crate::graph::throttle::Admission;
use crate::graph::verify::{has_conflict, verify};
use crate::graph::wait_graph::HeldGuard;
use crate::raw::fork::{is_inherited, refuse_inherited};
use crate::raw::links::Dependency;
use crate::worker_id::On;

/// How long a submitter waits for half the limit to drain before it settles for any room: a few time slices.
const HALF_LIMIT_PATIENCE: Duration = Duration::from_millis(5);
/// Any deadline would do: a wait with one runs no task on this stack, where the submitter may hold a lock.
const ORPHAN_PATIENCE: Duration = Duration::from_secs(60);

/// A call that has entered the graph.
pub(crate) struct Submitted {
    /// If one was asked for.
    pub hold: Option<Hold>,
    pub domain: u64,
}

/// Evaluates `$then` with a draft's accesses sorted by storage. With a constant number of them the loops over them
/// unroll and need no list, which saves a small task a tenth of its cost.
macro_rules! with_sorted_accesses {
    ($draft:ident, |$accesses:ident| $then:expr) => {
        match if $draft.has_only_buffer_arguments() { $draft.args.buffers().len() } else { usize::MAX } {
            1 => with_sorted_accesses!(sorted_arguments::<1>(&$draft), $accesses, $then),
            2 => with_sorted_accesses!(sorted_arguments::<2>(&$draft), $accesses, $then),
            3 => with_sorted_accesses!(sorted_arguments::<3>(&$draft), $accesses, $then),
            4 => with_sorted_accesses!(sorted_arguments::<4>(&$draft), $accesses, $then),
            _ => with_sorted_accesses!($draft.sorted_accesses(), $accesses, $then),
        }
    };
    ($sorted:expr, $accesses:ident, $then:expr) => {{
        let $accesses = &$sorted;
        $then
    }};
}

#[inline(always)]
fn sorted_arguments<const N: usize>(body: &Body) -> [Access<'_>; N] {
    // Not `array::from_fn`, whose closure is not always inlined, at a tenth of a small task's cost.
    let mut accesses = [body.args.access(0); N];
    for (index, access) in accesses.iter_mut().enumerate().skip(1) {
        *access = body.args.access(index);
    }
    for last in (1..N).rev() {
        for at in 0..last {
            if accesses[at].storage.id() > accesses[at + 1].storage.id() {
                accesses.swap(at, at + 1);
            }
        }
    }
    accesses
}

impl Runtime {
    /// Submits what the program asks for.
    pub fn submit(&self, mut draft: Draft<'_>, admission: Admission, is_held: bool) -> Result<Submitted> {
        refuse_inherited(self.domain)?;
        let mut domain = self.domain;
        if let Some(family) = self.current_family() {
            domain = family.domain;
            draft.extra_mut().family = Some(family);
        }
        if draft.task().is_some_and(|task| task.0.has_reduction || task.0.has_commuting) {
            return self.submit_unordered(draft, domain, admission, is_held);
        }
        let mut found = Predecessors::default();
        let hold = with_sorted_accesses!(draft, |accesses| {
            self.admit(&draft, accesses, domain, admission)?;
            // SAFETY: it is linked below.
            unsafe { self.track(&draft, accesses, is_held, &mut found) }
        });
        // SAFETY: verified by `admit`, and tracked.
        if let Some(job) = unsafe { self.link(draft, &found) } {
            self.dispatch(job);
        }
        Ok(Submitted { hold, domain })
    }

    /// Checks a call, waits for room for it, and counts it.
    #[inline(always)]
    fn admit(
        &self,
        draft: &Draft<'_>,
        accesses: &[Access<'_>],
        domain: u64,
        admission: Admission,
    ) -> Result<()> {
        verify(draft, accesses, self.domain, domain)?;
        let route = self.check(draft, admission == Admission::Wait)?;
        if self.run_ahead.holds_submitters() && admission == Admission::Wait {
            self.wait_for_orphans(domain)?;
        }
        if let Some(family) = draft.extra.as_ref().and_then(|extra| extra.family.as_ref()) {
            family.add_child(draft.node());
            draft.mark(route | Route::CHILD);
            return Ok(());
        }
        let may_exceed =
            || admission == Admission::Exempt || admission == Admission::Wait && must_not_wait_for_room();
        if WorkerContext::with_own(self, |worker| worker.is_some()) {
            self.throttle.count_one();
        } else {
            while !self.throttle.try_admit(may_exceed)? {
                self.wait_for_room(admission)?;
            }
        }
        draft.mark(route | Route::COUNTED);
        Ok(())
    }

    /// Runs the task's own checks, and gives the flags that say how it is to be dispatched.
    /// If it takes opening the devices to know whether one can run it, that is done only if `may_block`.
    #[inline(always)]
    pub fn check(&self, draft: &Draft<'_>, may_block: bool) -> Result<u32> {
        if draft.extra.is_some() {
            self.check_controls(draft)?;
        }
        // The checks of a call whose buffers are not known yet are run when they are.
        if let Some(shapes) = draft.shapes()
            && (shapes.task.0.has_range || !shapes.task.0.checks.is_empty())
            && draft.controls().is_none_or(|controls| controls.late_buffers.is_empty())
        {
            shapes.check()?;
        }
        let has_choice = draft.node().place() != On::Any
            || draft.task().is_some_and(|task| !task.0.implementations.is_empty());
        if has_choice { self.route(draft, may_block) } else { Ok(0) }
    }

    fn check_controls(&self, draft: &Draft<'_>) -> Result<()> {
        let has_any = draft.controls().is_some() || matches!(draft.action(), Some(Action::Run(_)));
        let why = has_any.then(|| why_uncontrollable(draft.node(), self.domain)).flatten();
        why.map_or(Ok(()), |why| Err(Error::refused(draft.name(), why)))
    }

    fn route(&self, draft: &Draft<'_>, may_block: bool) -> Result<u32> {
        let place = draft.node().place();
        let on_device = || {
            let opened = if may_block { Some(self.open_devices()) } else { self.devices.opened() };
            opened.map_or(Ok(()), |opened| opened.require_one_for(draft.node())).map(|()| Route::DEVICE)
        };
        let Some(task) = draft.task() else {
            let is_to_device = matches!(draft.action(), Some(Action::Prefetch)) && place.is_device();
            return if is_to_device { on_device() } else { Ok(0) };
        };
        let refuse = |why: &str| {
            Err(Error::of_task(ErrorKind::NoWorker, task.name(), format_args!("cannot run: {why}")))
        };
        let is_for_host = draft.args.has_ordered_value();
        match place {
            _ if is_for_host && (place.is_device() || !task.has_cpu_body()) => {
                refuse("it takes a `Value` or a task's result, which only the CPU workers can read")
            }
            On::Any if task.has_cpu_body() && !is_for_host && self.devices.may_exist() => {
                Ok(Route::PLACEABLE)
            }
            On::Any | On::Cpu if task.has_cpu_body() => Ok(0),
            _ if place == On::Any || place.is_device() => on_device(),
            _ if !task.has_cpu_body() => refuse("it has no CPU body"),
            On::Worker(worker)
                if worker.index() >= if worker.is_io() { &self.io } else { &self.cpu }.slots() =>
            {
                refuse(&format!("there is no worker {worker}"))
            }
            _ => Ok(Route::PINNED),
        }
    }

    #[cold]
    fn wait_for_orphans(&self, domain: u64) -> Result<()> {
        if !HeldGuard::any() && !is_scheduler_at_work() {
            while !wait_for(&self.run_ahead.room(domain), Some(Instant::now() + ORPHAN_PATIENCE), None)? {}
        }
        Ok(())
    }

    #[cold]
    fn wait_for_room(&self, admission: Admission) -> Result<()> {
        if admission == Admission::Refuse {
            let message =
                format!("{} tasks are unfinished: wait for some, or raise `task_limit`", self.throttle.limit);
            return Err(Error::new(ErrorKind::Full, message));
        }
        if !wait_for(&self.throttle.half_empty(), Some(Instant::now() + HALF_LIMIT_PATIENCE), None)? {
            wait_for(&self.throttle.room(&self.resources.alarm), None, None)?;
        }
        Ok(())
    }

    /// Awaits room for one more call, as [`Admission::Wait`] would block for it.
    pub async fn room(&self) {
        if !(must_not_wait_for_room() || is_inherited(self.domain)) {
            let (for_bytes, for_task) =
                (self.run_ahead.room(self.domain), self.throttle.room(&self.resources.alarm));
            for_bytes.waiters().reached_or_woken(&for_bytes).await;
            for_task.waiters().reached_or_woken(&for_task).await;
        }
    }

    /// Publishes a draft as the latest user of its buffers, and finds what it must wait for.
    ///
    /// # Safety
    /// The draft is [linked](Self::link) afterwards.
    #[inline(always)]
    unsafe fn track(
        &self,
        draft: &Draft<'_>,
        accesses: &[Access<'_>],
        is_held: bool,
        found: &mut Predecessors,
    ) -> Option<Hold> {
        // SAFETY: by the caller's promise.
        let (id, hold) = unsafe { draft.publish(is_held) };
        if !self.try_track(accesses, id, false, found) {
            track_behind_pending(self, id, accesses, found);
        }
        hold
    }

    /// See [`track`].
    #[inline(always)]
    pub(super) fn try_track(
        &self,
        accesses: &[Access<'_>],
        id: NodeId,
        ignores_pending: bool,
        found: &mut Predecessors,
    ) -> bool {
        let (now, join) = (|| self.run_ahead.now(), &mut |tasks: &[Dependency]| self.join(tasks));
        track(accesses, id.dependency(), ignores_pending, now, join, found)
    }

    /// # Safety
    /// As [`Draft::link`].
    #[inline]
    unsafe fn link(&self, draft: Draft<'_>, found: &[Dependency]) -> Option<Ready> {
        if let Some(log) = &self.log {
            log.submitted(draft.node(), found);
        }
        // SAFETY: by the caller's promise.
        unsafe { draft.link(found) }
    }

    /// Submits a task that need not wait for the earlier ones that write the same data: its reductions get private copies
    /// in place of their targets, and it takes turns with the tasks that it commutes with.
    #[inline(never)]
    fn submit_unordered(
        &self,
        draft: Draft<'_>,
        domain: u64,
        admission: Admission,
        is_held: bool,
    ) -> Result<Submitted> {
        with_sorted_accesses!(draft, |accesses| self.admit(&draft, accesses, domain, admission)?);
        let reduces = draft.task().is_some_and(|task| task.0.has_reduction);
        let copies = if reduces { private_copies(self, &draft, false) } else { Vec::new() };
        let storages: SmallVec<[_; 2]> =
            copies.iter().map(|copy| (copy.argument, copy.storage().clone())).collect();
        let (mut draft, mut found) = (draft, Predecessors::default());
        for (argument, storage) in &storages {
            draft.divert(*argument, storage);
        }
        // SAFETY: it is linked below.
        let (id, hold) = unsafe { draft.publish(is_held) };
        let limits = track_with_pending(self, id, &marked_accesses(&draft), copies, &mut found);
        if !limits.is_empty() {
            draft.controls_mut().add_limits(limits);
        }
        // SAFETY: verified by `admit`, and tracked. The copies are new, and so conflict with nothing.
        if let Some(job) = unsafe { self.link(draft, &found) } {
            self.dispatch(job);
        }
        Ok(Submitted { hold, domain })
    }

    /// Submits a task that fills or combines private copies, and so does not wait for reductions to be combined.
    /// Returns it if it is ready, since the caller may hold a lock.
    pub(super) fn submit_reduction_step(&self, draft: Draft<'_>) -> Option<Ready> {
        let (accesses, mut found) = (draft.sorted_accesses(), Predecessors::default());
        assert!(!has_conflict(&accesses));
        draft.mark(Route::COUNTED);
        self.throttle.count_one();
        // SAFETY: it is linked below.
        let (id, _) = unsafe { draft.publish(false) };
        self.try_track(&accesses, id, true, &mut found);
        drop(accesses);
        // SAFETY: tracked, and its target was verified for the reduction that it serves.
        unsafe { self.link(draft, &found) }
    }

    /// Submits an empty node that takes its turn as this access, whatever is pending. Returns it if it is ready.
    pub(super) fn submit_barrier(&self, access: Access<'_>) -> Option<Ready> {
        let (draft, mut found) = (Draft::join(), Predecessors::default());
        // SAFETY: it is linked below.
        let (id, _) = unsafe { draft.publish(false) };
        self.try_track(&[access], id, true, &mut found);
        // SAFETY: it touches no data.
        unsafe { self.link(draft, &found) }
    }

    /// Submits an action, which nothing but its successors waits for.
    pub fn submit_action(&self, action: Action, access: Access<'_>, is_held: bool) -> Option<Hold> {
        let (draft, mut found) =
            (Draft::action(action, [access.into_owned()].into()), Predecessors::default());
        // SAFETY: it is linked below.
        let hold = unsafe { self.track(&draft, &[access], is_held, &mut found) };
        // SAFETY: tracked, and one access cannot conflict with itself.
        if let Some(job) = unsafe { self.link(draft, &found) } {
            self.dispatch(job);
        }
        hold
    }

    /// Makes a node that finishes once `tasks` have, unless they all have. It runs no user code, so a tracker may call it.
    fn join(&self, tasks: &[Dependency]) -> Option<Dependency> {
        let (id, ready) =
            Draft::join().follow(tasks, |node| _ = self.log.as_ref().map(|log| log.submitted(node, tasks)));
        let Some(job) = ready else { return Some(id.dependency()) };
        // Nothing knows of it yet, so this releases nothing.
        self.finish(job, None);
        None
    }

    /// Submits a task array, and gives the hold on its end. After an error, the calls before it stay submitted.
    pub fn submit_all<'a>(&self, drafts: impl Iterator<Item = Result<Draft<'a>>>) -> Result<Hold> {
        let (mut array, hold) = OpenArray::new();
        if let Some(log) = &self.log {
            log.submitted(array.end(), &[]);
        }
        let submit_members = || {
            for draft in drafts {
                let draft = draft?;
                if array.is_full() {
                    let why = format!("a task array holds at most {} tasks", OpenArray::MOST_MEMBERS);
                    return Err(Error::refused(draft.name(), why));
                }
                // SAFETY: `submit` links the draft exactly when it succeeds.
                unsafe { array.add(draft, |draft| self.submit(draft, Admission::Wait, false).map(drop)) }?;
            }
            Ok(())
        };
        // The program's iterator may panic, and the array must be closed all the same.
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(submit_members));
        if let Some(end) = array.close() {
            self.dispatch(end);
        }
        outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic)).map(|()| hold)
    }
}

/// Whether the unfinished tasks may be waiting for this thread, so that room for more might never come.
fn must_not_wait_for_room() -> bool {
    HeldGuard::any() || may_be_awaited()
}
