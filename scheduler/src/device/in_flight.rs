//! Tasks that are queued on a device: how their successors get in behind them, and how they end.
//!
//! A task is *claimed* when all that it still waits for is queued here. Its commands are then queued at once, and
//! since tasks are published in order, it ends after its predecessors, whose failures it learns of only then.

use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use smallvec::SmallVec;

use super::cache::{BlockId, Content};
use super::client::GiveBack;
use super::driver::{Driver, MOST_IN_FLIGHT};
use super::launch::Obstacle;
use super::queues::Command;
use crate::data::dma::Fault;
use crate::data::region::Region;
use crate::data::storage::MemoryInUse;
use crate::error::Result;
use crate::failure::Failure;
use crate::graph::node::ready::Ready;
use crate::graph::node::{Node, NodeId};
use crate::graph::route::Route;
use crate::placement::booking::Booking;

/// The most successors of one task that are considered, since each step of the driver looks at them all.
const MOST_SUCCESSORS: usize = 16;

/// What has been queued for one task.
#[derive(Default)]
pub(super) struct Commands {
    pub in_use: MemoryInUse,
    pub is_launched: bool,
    pub pinned: SmallVec<[BlockId; 6]>,
    /// What the commands make valid in each block.
    pub fills: Vec<(BlockId, Region)>,
    pub unfinished: u32,
    pub fault: Option<Fault>,
    /// What they filled may hold anything.
    pub is_tainted: bool,
}

impl Commands {
    pub fn end_one(&mut self, command: Command, outcome: Result<(), Fault>) {
        self.unfinished -= 1;
        if let Err(fault) = outcome {
            self.fault.get_or_insert(fault);
            self.is_tainted |= command.fills;
        }
    }
}

pub(super) struct InFlight {
    pub job: Ready,
    pub commands: Commands,
    is_claimed: bool,
    successors: SmallVec<[NodeId; 4]>,
}

/// A task that waits for tasks in flight.
#[derive(Default)]
pub(super) struct Follower {
    /// Its edges from those.
    edges: u32,
    /// The task has been claimed, or is to take the ordinary way.
    is_settled: bool,
    /// The task has begun to start, even if it was then given back.
    was_tried: bool,
}

impl InFlight {
    pub fn new(job: Ready, is_claimed: bool, commands: Commands) -> Self {
        Self { job, commands, is_claimed, successors: SmallVec::new() }
    }

    /// Whether the task's successors may be claimed. A prefetch has nothing to launch.
    fn may_be_followed(&self) -> bool {
        self.commands.is_launched || self.job.task().is_none()
    }

    /// The fault, if it ended the task with nothing run and with its inputs as they were. A successor that `was_tried`
    /// may have overwritten those.
    fn harmless_fault(&self, was_tried: bool) -> Option<&Fault> {
        self.commands.fault.as_ref().filter(|fault| match fault {
            // It was refused late, so its arguments count as written here. They are intact if their loads were.
            Fault::Refused(_) if self.commands.is_launched => !self.commands.is_tainted && !was_tried,
            _ => !self.may_be_followed(),
        })
    }
}

impl Driver {
    /// Starts the tasks that wait only for tasks in flight.
    pub(super) fn queue_ahead(&mut self) -> bool {
        let (mut found, mut progressed, mut at) = (Vec::new(), false, 0);
        while at < self.in_flight.len()
            && self.has_room_in_flight()
            && !self.is_full
            && !self.shares_host_memory
        {
            let task = &mut self.in_flight[at];
            let seen = task.successors.len();
            // What is queued behind a task would see a failed attempt.
            if task.may_be_followed() && task.job.controls().is_none_or(|controls| controls.retry.is_none()) {
                task.job.node().id().successors(seen, MOST_SUCCESSORS - seen, &mut found);
            }
            for successor in found.drain(..).map(Node::id) {
                task.successors.push(successor);
                self.followers.entry(successor.dependency()).or_default().edges += 1;
            }
            for index in 0..self.in_flight[at].successors.len() {
                progressed |=
                    self.has_room_in_flight() && self.try_claim(self.in_flight[at].successors[index]);
            }
            at += 1;
        }
        progressed
    }

    fn has_room_in_flight(&self) -> bool {
        self.in_flight.len() < MOST_IN_FLIGHT
    }

    fn try_claim(&mut self, id: NodeId) -> bool {
        if !id.node.route().has(Route::DEVICE | Route::PLACEABLE) || id.node.route().has(Route::CONTROLLED) {
            return false;
        }
        let Some(follower) = self.followers.get_mut(&id.dependency()).filter(|it| !it.is_settled) else {
            return false;
        };
        // SAFETY: those edges are from tasks in flight here. This one's commands and its end come after theirs.
        let Some(mut job) = (unsafe { Ready::claim(id.node, follower.edges) }) else { return false };
        follower.is_settled = true;
        // A prefetch has nothing to queue behind a kernel, and a failure is taken only once.
        let is_ours = job.task().is_some()
            && !job.node().has_failure()
            && self.client.book_behind(&mut job, self.index, &|| self.seconds_ahead_of(id));
        if is_ours {
            let started = self.start(&job, true);
            let is_full = matches!(started, Err(Obstacle::Full));
            self.is_full |= is_full;
            if let Some(follower) = self.followers.get_mut(&id.dependency()) {
                follower.was_tried = true;
                follower.is_settled = !is_full;
            }
            if let Ok(commands) = started {
                self.status.load.fetch_add(1, Relaxed);
                self.in_flight.push_back(InFlight::new(job, true, commands));
                return true;
            }
        }
        if let Some(booking) = job.take_booking() {
            self.client.placement().end_booking(&booking, None);
        }
        // SAFETY: it was claimed above.
        if let Some(job) = unsafe { job.unclaim() } {
            self.client.take_back(job, GiveBack::Unplaced);
        }
        false
    }

    /// How long the tasks in flight take, up to the last that this one waits for.
    fn seconds_ahead_of(&self, id: NodeId) -> f64 {
        let is_awaited =
            |task: &InFlight| task.successors.iter().any(|it| it.dependency() == id.dependency());
        let ahead = self.in_flight.iter().rev().skip_while(|task| !is_awaited(task));
        ahead.filter_map(|task| task.job.booking()).map(Booking::seconds).sum()
    }

    /// Gives back the tasks that have ended, in order.
    pub(super) fn publish(&mut self) -> bool {
        let before = self.published;
        while self.in_flight.front().is_some_and(|task| task.commands.unfinished == 0) {
            let Some(task) = self.in_flight.pop_front() else { break };
            self.published += 1;
            self.is_full = false;
            let mut was_successor_tried = false;
            for successor in &task.successors {
                if let Entry::Occupied(mut follower) = self.followers.entry(successor.dependency()) {
                    was_successor_tried |= follower.get().was_tried;
                    follower.get_mut().edges -= 1;
                    if follower.get().edges == 0 {
                        follower.remove();
                    }
                }
            }
            self.end_task(task, was_successor_tried);
        }
        self.published > before
    }

    fn end_task(&mut self, task: InFlight, was_successor_tried: bool) {
        let why = match task.harmless_fault(was_successor_tried) {
            Some(_) if self.lost.is_some() => GiveBack::Unplaced,
            Some(fault) => GiveBack::Refused(self.error(fault)),
            None => GiveBack::Finished(self.failure_of(&task)),
        };
        let InFlight { job, commands, is_claimed, .. } = task;
        if let Some(fault) = commands.fault.as_ref().filter(|_| commands.is_tainted) {
            self.undo_fills(&commands.fills, fault);
        }
        for &id in &commands.pinned {
            self.cache.unpin(id);
        }
        drop(commands.in_use);
        self.status.load.fetch_sub(1, Relaxed);
        let job = match &why {
            GiveBack::Finished(failure) => {
                if failure.is_none() {
                    job.clear_poison_of_overwrites();
                }
                job.set_worker(commands.is_launched.then_some(self.info.id));
                Some(job)
            }
            // SAFETY: it was claimed.
            _ if is_claimed => unsafe { job.unclaim() },
            _ => Some(job),
        };
        if let Some(job) = job {
            self.client.take_back(job, why);
        }
    }

    /// A task that was queued behind one that failed counts as skipped, whatever its own commands did.
    fn failure_of(&self, InFlight { job, commands, .. }: &InFlight) -> Option<Arc<Failure>> {
        let inherited = job.take_failure().map(|cause| job.skipped(&cause));
        inherited.or_else(|| job.task().and_then(|_| job.skipped_for_invalid_input())).or_else(|| {
            let error = self.error(commands.fault.as_ref()?).for_task(job.name());
            Some(self.client.record_failure(Some(job.node()), error))
        })
    }

    /// Forgets what a task failed to fill, and fails the later ones that may have relied on it.
    fn undo_fills(&mut self, fills: &[(BlockId, Region)], fault: &Fault) {
        self.suspect_until = self.next_number();
        for &(id, piece) in fills {
            self.cache[id].is_filled = false;
            if let Content::Data(storage, _) = self.cache[id].content.clone() {
                // What was written there since is a later task's, which fails too and is reported.
                self.abandon(&storage, piece, id, |driver| Failure::quiet(driver.error(fault)));
            }
            for later in self.in_flight.iter_mut().filter(|later| later.commands.pinned.contains(&id)) {
                later.commands.fault.get_or_insert_with(|| fault.clone());
                later.commands.is_tainted = true;
            }
        }
    }
}
