//! Where a task's data is, and what moving it is worth.
//!
//! A transfer that is too dear for one task may be cheap for a chain, whose length is not known when it begins. So
//! each buffer keeps an account of what its tasks would gain on the other side, and that is set against the cost of
//! moving it. A chain thus moves once staying has cost as much as moving. The account is closed when the host itself
//! uses the buffer, and the next chain that begins with the same task starts with that much credit.

use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

use super::model::{Direction, TaskModel};
use super::ticket::Lane;
use crate::graph::node::Body;
use crate::memory::access::Access;
use crate::memory::coherence::State;
use crate::memory::host::HostMemory;
use crate::memory::storage::irregular;

/// The account of one buffer, since the host last used it.
pub(crate) struct Usage {
    /// The bytes that placed tasks have used lie within this, and come to `used` in all.
    span: Range<usize>,
    used: f64,
    is_written: bool,
    /// By direction, the seconds that those tasks gain on that side.
    gains: [f64; 2],
    /// The most that it has earned on a device, and that the last chain like it did, in seconds a byte.
    peak: f64,
    expected: f64,
    /// The task that began it, with the number of the argument.
    first: (Arc<TaskModel>, usize),
}

impl Usage {
    fn span(&self) -> f64 {
        self.span.len().max(1) as f64
    }

    /// In seconds a byte. Using each byte once promises nothing: that is a stream.
    fn earned(&self, direction: Direction) -> f64 {
        self.gains[direction as usize] / self.span() * (1.0 - self.span() / self.used).max(0.0)
    }

    fn credit(&self, direction: Direction) -> f64 {
        match (direction, self.earned(direction)) {
            (Direction::Up, earned) => earned.max(self.expected - earned),
            (Direction::Down, earned) => earned,
        }
    }
}

impl Drop for Usage {
    fn drop(&mut self) {
        self.first.0.set_chain_gain(self.first.1, self.peak);
    }
}

impl State {
    /// Notes a use that only the host could make: a guard, or a task with no kernel.
    pub(crate) fn used_by_host(&mut self, access: &Access) {
        let Some(usage) = self.usage.as_mut().filter(|it| it.is_written || access.mode.writes()) else {
            return;
        };
        let kept = 1.0 - access.region.bytes() as f64 / usage.span();
        usage.used *= if kept > 0.5 { kept } else { 1.0 };
        if kept > 0.5 && usage.used > usage.span() / 4.0 {
            usage.gains = usage.gains.map(|gain| gain * kept);
        } else {
            self.usage = None;
            access.storage.set_irregular(irregular::WATCHED, false);
        }
    }
}

/// Where one argument is.
struct Argument {
    access: Access,
    /// The bytes that each of the surveyed devices holds.
    held: SmallVec<[usize; 2]>,
    /// The bytes that the host lacks, and the device that has them.
    stale: usize,
    source: usize,
    pinned_for: Option<usize>,
    /// It has never been written, so a device makes its own zeros.
    is_blank: bool,
    /// By direction, in seconds.
    credit: [f64; 2],
}

/// Where a task's arguments are.
#[derive(Default)]
pub(super) struct Survey(SmallVec<[Argument; 3]>);

/// In seconds.
#[derive(Clone, Copy, Default)]
pub(super) struct Moving {
    /// What the transfers before the task take.
    pub inbound: f64,
    /// All that the task is answerable for.
    pub charge: f64,
    /// The part of that which costs a stream nothing: pinned memory moves both ways at once, with no work by the CPU.
    pub overlap: f64,
}

impl Survey {
    pub fn of(job: &Body, model: Option<&TaskModel>, devices: &[usize]) -> Self {
        let argument = |(index, access): (usize, Access)| {
            let (mut held, mut stale, mut source) = (smallvec::smallvec![0; devices.len()], 0, 0);
            let state = access.storage.state.lock();
            state.visit(access.region, |piece, copies| {
                for (held, &device) in std::iter::zip::<&mut SmallVec<_>, _>(&mut held, devices) {
                    let holds = copies.holders.iter().any(|holder| holder.device as usize == device);
                    *held += if holds { piece.bytes() } else { 0 };
                }
                if let Some(holder) = copies.source() {
                    (stale, source) = (stale + piece.bytes(), holder.device as usize);
                }
            });
            let credit = match &state.usage {
                Some(usage) => [Direction::Up, Direction::Down].map(|direction| usage.credit(direction)),
                None => [model.map_or(0.0, |model| model.chain_gain(index)), 0.0],
            };
            let pinned_for =
                if let HostMemory::Pinned { device, .. } = state.memory { Some(device) } else { None };
            let is_blank = matches!(state.memory, HostMemory::Unallocated { fill: None, .. });
            let credit = credit.map(|credit| credit * access.region.bytes() as f64);
            Argument { access, held, stale, source, pinned_for, is_blank, credit }
        };
        Self(job.accesses().enumerate().map(argument).collect())
    }

    pub fn is_on_host(&self) -> bool {
        self.0.iter().all(|argument| argument.stale == 0)
    }

    /// To the CPU workers, or to a device that lends their memory. What is written there is charged its way back.
    pub fn to_host(&self, lanes: &[impl std::ops::Deref<Target = Lane>]) -> Moving {
        let mut moving = Moving::default();
        for argument in self.0.iter().filter(|argument| argument.stale > 0) {
            let (mode, link) = (argument.access.mode, lanes[argument.source].link.lock());
            let time = |direction| {
                link.transfer(direction, argument.pinned_for == Some(argument.source), argument.stale)
            };
            let inbound = if mode.reads() { time(Direction::Down) } else { 0.0 };
            let back = if mode.writes() { time(Direction::Up) } else { 0.0 };
            moving.inbound += inbound;
            moving.charge += (inbound + back - argument.credit[Direction::Down as usize]).max(0.0);
        }
        moving
    }

    /// To the `nth` of the surveyed devices. What it is the first to write there is charged its way back.
    pub fn to_device(
        &self,
        nth: usize,
        device: usize,
        lanes: &[impl std::ops::Deref<Target = Lane>],
    ) -> Moving {
        let (mut moving, mut spare_credit, mut pinned) = (Moving::default(), 0.0, [0.0; 2]);
        for argument in &self.0 {
            let (mode, bytes) = (argument.access.mode, argument.access.region.bytes());
            let time = |device: usize, direction, bytes| match bytes {
                0 => 0.0,
                _ => {
                    lanes[device].link.lock().transfer(direction, argument.pinned_for == Some(device), bytes)
                }
            };
            let missing = if mode.reads() { bytes - argument.held[nth] } else { 0 };
            let foreign = if argument.source == device { 0 } else { argument.stale.min(missing) };
            let relay =
                time(argument.source, Direction::Down, foreign) + time(device, Direction::Up, foreign);
            let upload = time(device, Direction::Up, if argument.is_blank { 0 } else { missing - foreign });
            let back = time(device, Direction::Down, if mode.writes() { bytes - argument.stale } else { 0 });
            // Credit is for leaving the host. Between devices it would only pay for going to and fro.
            let balance = upload + back - argument.credit[Direction::Up as usize];
            moving.inbound += relay + upload;
            moving.charge += relay + balance.max(0.0);
            spare_credit -= balance.min(0.0);
            if argument.pinned_for == Some(device) {
                pinned = [pinned[0] + upload, pinned[1] + back];
            }
        }
        moving.overlap = f64::min(pinned[0], pinned[1]);
        if self.is_on_host() {
            moving.charge += (lanes[device].link.lock().round_trip() - spare_credit).max(0.0);
        }
        moving
    }

    /// Enters a task that is `gain` seconds quicker on a device, and goes to the `nth` of those or else to the CPU.
    pub fn enter(&self, model: &Arc<TaskModel>, gain: f64, nth: Option<usize>) {
        let total: usize = self.0.iter().map(|argument| argument.access.region.bytes()).sum();
        let arguments = self.0.iter().enumerate().filter(|(_, argument)| !argument.access.region.is_empty());
        for (index, argument) in arguments {
            let Access { storage, region, mode } = argument.access;
            let mut state = storage.state.lock();
            // So that the host's own uses are seen.
            storage.set_irregular(irregular::WATCHED, true);
            let usage = state.usage.get_or_insert_with(|| {
                let (span, expected) = (region.start..region.end(), model.chain_gain(index));
                let first = (model.clone(), index);
                Box::new(Usage {
                    span,
                    used: 0.0,
                    is_written: false,
                    gains: [0.0; 2],
                    peak: 0.0,
                    expected,
                    first,
                })
            });
            usage.span = usage.span.start.min(region.start)..usage.span.end.max(region.end());
            usage.used += region.bytes() as f64;
            usage.is_written |= mode.writes();
            let (share, [up, down]) = (gain * region.bytes() as f64 / total as f64, usage.gains);
            usage.gains = [(up + share).max(0.0), (down - share).max(0.0)];
            usage.peak = usage.peak.max(usage.earned(Direction::Up));
            // What has just moved has to earn its way back.
            let (moved, back) = match nth {
                Some(nth) => (region.bytes() - argument.held[nth], Direction::Down),
                None => (argument.stale, Direction::Up),
            };
            let kept = 1.0 - moved as f64 / usage.span();
            usage.gains[back as usize] *= kept;
            usage.expected *= if nth.is_none() { kept } else { 1.0 };
        }
    }
}
