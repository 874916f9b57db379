//! The order in which a device starts the tasks that wait for it: by priority, and then the critical path first.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::in_flight::MOST_SUCCESSORS;
use crate::graph::node::ready::Ready;
use crate::graph::node::{Node, NodeId};
use crate::graph::route::Route;
use crate::placement::booking::Booking;
use crate::raw::links::Dependency;

/// Each task in the longest chain behind a task lets it pass this many earlier ones: what a device has in flight.
const PLACES_FOR_EACH: i64 = 64;
/// Longer chains count as this long, so that no task is passed for ever.
const LONGEST_CHAIN: u32 = 256;
/// The most tasks that one search visits, which takes about as long as ten launches.
const MOST_VISITS: usize = 1024;
/// The most lengths that are remembered: those of twice the tasks that a program may have unfinished.
const MOST_REMEMBERED: usize = 1 << 16;

/// A task's priority, its place in the line, and the number of its arrival.
pub(super) type Turn = (Reverse<i8>, i64, i64);

#[derive(Default)]
pub(super) struct WaitingTasks {
    /// Those that have no turn yet.
    arrived: Vec<Ready>,
    pub by_turn: BTreeMap<Turn, Ready>,
    arrivals: i64,
    /// The length of the longest chain of tasks for a device that waits for each task.
    chains: FxHashMap<Dependency, u32>,
}

impl WaitingTasks {
    pub fn is_empty(&self) -> bool {
        self.arrived.is_empty() && self.by_turn.is_empty()
    }

    pub fn add(&mut self, job: Ready) {
        self.arrived.push(job);
    }

    /// Gives the new tasks their turns. One that is alone and can start at once has no need to look ahead.
    pub fn sort(&mut self, has_room: bool) {
        let is_contested = !has_room || self.arrived.len() + self.by_turn.len() > 1;
        if self.chains.len() > MOST_REMEMBERED {
            self.chains = FxHashMap::default();
        }
        for job in self.arrived.drain(..) {
            let looks_ahead = is_contested && !job.booking().is_some_and(Booking::is_tiny);
            let chain = if looks_ahead { longest_chain(&mut self.chains, job.node().id()) } else { 0 };
            self.arrivals += 1;
            let place = self.arrivals - PLACES_FOR_EACH * i64::from(chain);
            self.by_turn.insert((Reverse(job.route().priority()), place, self.arrivals), job);
        }
    }

    /// Forgets what is known of a graph that has ended.
    pub fn forget_chains(&mut self) {
        if !self.chains.is_empty() {
            self.chains = FxHashMap::default();
        }
    }
}

#[allow(clippy::mutable_key_type, reason = "a dependency is hashed by its address and generation")]
fn longest_chain(known: &mut FxHashMap<Dependency, u32>, first: NodeId) -> u32 {
    let (mut pending, mut visits, mut found) = (vec![first], 0, Vec::new());
    while let Some(&task) = pending.last() {
        let (before, mut longest) = (pending.len(), 0);
        if !known.contains_key(&task.dependency()) {
            visits += 1;
            task.successors(0, MOST_SUCCESSORS, &mut found);
        }
        let is_for_device = |node: &&Node| node.route().has(Route::DEVICE | Route::PLACEABLE);
        for successor in found.drain(..).filter(is_for_device).map(Node::id) {
            match known.get(&successor.dependency()) {
                Some(chain) => longest = longest.max(chain + 1),
                None if visits < MOST_VISITS => pending.push(successor),
                None => longest = longest.max(1),
            }
        }
        if pending.len() == before {
            known.entry(task.dependency()).or_insert(longest.min(LONGEST_CHAIN));
            pending.pop();
        }
    }
    known[&first.dependency()]
}
