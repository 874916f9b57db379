//! Tasks that are queued on a device: how their successors get in behind them, and how they end.
//!
//! A task is *claimed* when all that it still waits for is queued here. Its commands are then queued at once, and
//! since flights are published in order, it ends after its predecessors, whose failures it learns of only then.

use std::sync::atomic::Ordering::Relaxed;

use smallvec::SmallVec;

use super::Fault;
use super::cache::{Content, ResidentId};
use super::driver::{DEPTH, Driver};
use super::launch::Obstacle;
use super::queues::Command;
use crate::graph::node::{NodeId, Ready};
use crate::graph::route::Route;
use crate::memory::region::Region;
use crate::placement::Ticket;

/// The most successors of one flight that are considered.
const SUCCESSORS: usize = 16;

pub(super) struct Flight {
    pub job: Ready,
    pub is_claimed: bool,
    pub is_launched: bool,
    pub pinned: SmallVec<[ResidentId; 6]>,
    /// What it made valid in each resident.
    pub fills: Vec<(ResidentId, Region)>,
    pub unfinished: u32,
    pub fault: Option<Fault>,
    /// What it filled may hold anything.
    pub is_tainted: bool,
    successors: SmallVec<[NodeId; 4]>,
    /// Set as it ends: a successor has begun to start, and may have overwritten its inputs.
    is_followed: bool,
}

/// A task that waits for flights.
#[derive(Default)]
pub(super) struct Behind {
    edges: u32,
    /// It has been claimed, or is to take the ordinary way.
    is_settled: bool,
    /// It has begun to start, even if it was then given back.
    was_tried: bool,
}

impl Flight {
    pub fn new(job: Ready, is_claimed: bool, pinned: SmallVec<[ResidentId; 6]>) -> Self {
        Self {
            job,
            is_claimed,
            is_launched: false,
            pinned,
            fills: Vec::new(),
            unfinished: 0,
            fault: None,
            is_tainted: false,
            successors: SmallVec::new(),
            is_followed: false,
        }
    }

    /// Whether its successors may be claimed. A prefetch has nothing to launch.
    fn may_be_followed(&self) -> bool {
        self.is_launched || self.job.args.task().is_none()
    }

    /// Whether it ended with nothing of its task run, and with its inputs as they were.
    fn may_run_elsewhere(&self) -> bool {
        match self.fault {
            None => false,
            // It was refused late, so its arguments count as written here. They are intact if their loads were.
            Some(Fault::Refused(_)) if self.is_launched => !self.is_tainted && !self.is_followed,
            Some(_) => !self.may_be_followed(),
        }
    }

    pub fn end_command(&mut self, command: Command, outcome: Result<(), Fault>) {
        self.unfinished -= 1;
        if let Err(fault) = outcome {
            self.fault.get_or_insert(fault);
            self.is_tainted |= command.fills;
        }
    }
}

impl Driver {
    /// Starts the tasks that wait only for flights.
    pub fn queue_ahead(&mut self) -> bool {
        let (mut edges, mut progressed, mut at) = (Vec::new(), false, 0);
        while at < self.flights.len() && self.flights.len() < DEPTH && !self.is_full && !self.lends {
            let flight = &mut self.flights[at];
            let seen = flight.successors.len();
            if flight.may_be_followed() {
                flight.job.node().id().peek(seen, SUCCESSORS - seen, &mut edges);
            }
            for successor in edges.drain(..).map(|edge| edge.target().id()) {
                flight.successors.push(successor);
                self.behind.entry(successor).or_default().edges += 1;
            }
            for index in 0..self.flights[at].successors.len() {
                progressed |=
                    self.flights.len() < DEPTH && self.try_claim(self.flights[at].successors[index]);
            }
            at += 1;
        }
        progressed
    }

    fn try_claim(&mut self, id: NodeId) -> bool {
        let route = id.node.route();
        if !route.has(Route::DEVICE | Route::PLACEABLE) {
            return false;
        }
        let Some(behind) = self.behind.get_mut(&id).filter(|behind| !behind.is_settled) else { return false };
        let Some(mut job) = id.node.claim(behind.edges) else { return false };
        behind.is_settled = true;
        // A prefetch has nothing to queue behind a kernel, and blame is taken only once.
        let is_ours = job.args.task().is_some()
            && !id.node.is_blamed()
            && self.core.place_behind(&mut job, self.index, || self.seconds_ahead_of(id));
        if let Some(behind) = self.behind.get_mut(&id) {
            behind.was_tried |= is_ours;
        }
        let refused = if is_ours { self.start(job, true).err() } else { Some((job, Obstacle::Lost)) };
        let Some((mut job, obstacle)) = refused else {
            self.status.load.fetch_add(1, Relaxed);
            return true;
        };
        if let (Obstacle::Full, Some(behind)) = (obstacle, self.behind.get_mut(&id)) {
            (behind.is_settled, self.is_full) = (false, true);
        }
        self.core.cancel_booking(&mut job);
        job.unclaim().into_iter().for_each(|job| self.core.dispatch(job));
        false
    }

    /// How long the flights take, up to the last that this task waits for.
    fn seconds_ahead_of(&self, id: NodeId) -> f64 {
        let ahead = self.flights.iter().rev().skip_while(|flight| !flight.successors.contains(&id));
        ahead.filter_map(|flight| flight.job.ticket()).map(Ticket::seconds).sum()
    }

    /// Finishes the flights that have ended, in order.
    pub fn publish(&mut self) -> bool {
        let before = self.published;
        while self.flights.front().is_some_and(|flight| flight.unfinished == 0) {
            let Some(mut flight) = self.flights.pop_front() else { break };
            (self.published, self.is_full) = (self.published + 1, false);
            for successor in &flight.successors {
                if let std::collections::hash_map::Entry::Occupied(mut behind) = self.behind.entry(*successor)
                {
                    flight.is_followed |= behind.get().was_tried;
                    behind.get_mut().edges -= 1;
                    if behind.get().edges == 0 {
                        behind.remove();
                    }
                }
            }
            self.land(flight);
        }
        self.published > before
    }

    fn land(&mut self, flight: Flight) {
        let (job, node) = (&flight.job, flight.job.node());
        let moves_on = flight.may_run_elsewhere();
        let mut failure = None;
        if !moves_on {
            let cause = node.take_blame().or_else(|| job.args.task().and_then(|_| job.poison_read()));
            let error = flight.fault.as_ref().map(|fault| self.error(fault).for_task(job.name()));
            failure = cause
                .map(|cause| job.skipped(&cause))
                .or_else(|| Some(self.core.record_failure(node, error?)));
        }
        if let (true, Some(fault)) = (flight.is_tainted, &flight.fault) {
            self.undo_fills(&flight, fault);
        }
        flight.pinned.iter().for_each(|&id| self.cache.unpin(id));
        job.leave();
        self.status.load.fetch_sub(1, Relaxed);
        if let (true, Some(fault)) = (moves_on, &flight.fault) {
            let Some(job) = (if flight.is_claimed { flight.job.unclaim() } else { Some(flight.job) }) else {
                return;
            };
            return if self.lost.is_some() {
                self.core.place(job)
            } else {
                self.refuse(job, &self.error(fault))
            };
        }
        if failure.is_none() {
            job.heal_overwrites();
        }
        if !node.route().has(Route::RECORDED) {
            node.set_worker(flight.is_launched.then_some(self.info.id));
        }
        self.core.finish(flight.job, failure);
    }

    /// Forgets what a flight failed to fill, and fails the later ones that may have relied on it.
    fn undo_fills(&mut self, flight: &Flight, fault: &Fault) {
        self.suspect_until = self.next_flight();
        for &(id, piece) in &flight.fills {
            self.cache[id].is_filled = false;
            if let Content::Data(storage, _) = self.cache[id].content.clone() {
                // What was written there since is a later flight's, which fails too and is reported.
                self.abandon(&storage, piece, id, |driver| {
                    crate::failure::Failure::quiet(driver.error(fault))
                });
            }
            for later in self.flights.iter_mut().filter(|later| later.pinned.contains(&id)) {
                later.fault.get_or_insert_with(|| fault.clone());
                later.is_tainted = true;
            }
        }
    }
}
