//! Where a call's data is, and what moving it would cost after the [credit](crate::data::usage) that it has earned.

use std::sync::Arc;

use smallvec::SmallVec;

use super::Placement;
use crate::data::access::Access;
use crate::data::usage::{ChainGains, Direction, PlacedUse, note_placed_use};

/// Where one argument is.
struct ArgumentResidence<'a> {
    access: Access<'a>,
    /// Each of the devices that were asked about, with the bytes that it holds.
    held: SmallVec<[(usize, usize); 2]>,
    /// The bytes that the host lacks.
    stale: usize,
    /// The device that has those.
    source: usize,
    pinned_for: Option<usize>,
    /// The buffer has never been written, so a device makes its own zeros.
    is_blank: bool,
    /// The seconds that moving it to a device may cost for nothing.
    credit_up: f64,
    /// The same, for moving it to the host.
    credit_down: f64,
}

impl<'a> ArgumentResidence<'a> {
    /// `first_credit` is for a buffer that has no account yet, in seconds a byte.
    fn of(access: Access<'a>, first_credit: f64, devices: &[usize]) -> Self {
        let (coherence, bytes) = (access.storage.coherence(), access.region.bytes() as f64);
        let usage = coherence.usage.as_deref();
        let mut argument = Self {
            access,
            held: devices.iter().map(|&device| (device, 0)).collect(),
            stale: 0,
            source: 0,
            pinned_for: coherence.pinned_for(),
            is_blank: coherence.is_blank(),
            credit_up: bytes * usage.map_or(first_credit, |usage| usage.credit(Direction::Up)),
            credit_down: bytes * usage.map_or(0.0, |usage| usage.credit(Direction::Down)),
        };
        coherence.visit(access.region, |piece, copies| {
            for (device, held) in &mut argument.held {
                if copies.holders.iter().any(|holder| holder.device as usize == *device) {
                    *held += piece.bytes();
                }
            }
            if let Some(holder) = copies.source() {
                argument.stale += piece.bytes();
                argument.source = holder.device as usize;
            }
        });
        argument
    }

    fn missing_on(&self, device: usize) -> usize {
        self.access.region.bytes() - self.held.iter().find(|held| held.0 == device).map_or(0, |held| held.1)
    }

    fn transfer_time(&self, placement: &Placement, device: usize, direction: Direction, bytes: usize) -> f64 {
        if bytes == 0 {
            return 0.0;
        }
        placement.place(Some(device)).link.lock().transfer(direction, self.pinned_for == Some(device), bytes)
    }
}

/// Where a call's arguments are.
#[derive(Default)]
pub(super) struct Residence<'a>(SmallVec<[ArgumentResidence<'a>; 3]>);

/// In seconds.
#[derive(Clone, Copy, Default)]
pub(super) struct TransferCost {
    /// What the transfers before the task take.
    pub inbound: f64,
    /// All that the task is answerable for.
    pub charge: f64,
    /// The part of that which costs a stream nothing: pinned memory moves both ways at once, with no work by the CPU.
    pub overlap: f64,
    /// The lesser of the loads from the host and the stores back, which a task in parts may hide behind the other.
    pub two_way: f64,
}

impl<'a> Residence<'a> {
    pub fn of(
        accesses: impl Iterator<Item = Access<'a>>,
        gains: Option<&ChainGains>,
        devices: &[usize],
    ) -> Self {
        let first_credit = |index| gains.map_or(0.0, |gains| gains.get(index));
        Self(
            accesses
                .enumerate()
                .map(|(index, access)| ArgumentResidence::of(access, first_credit(index), devices))
                .collect(),
        )
    }

    pub fn bytes(&self) -> usize {
        self.0.iter().map(|argument| argument.access.region.bytes()).sum()
    }

    pub fn is_on_host(&self) -> bool {
        self.0.iter().all(|argument| argument.stale == 0)
    }

    /// Whether other tasks on any of the data would gain on a device.
    pub fn has_credit(&self) -> bool {
        self.0.iter().any(|argument| argument.credit_up > 0.0)
    }

    /// Whether what the task writes is expected to be used by a chain of others, before the host wants it.
    pub fn writes_for_chain(&self) -> bool {
        self.0.iter().any(|argument| argument.access.mode.writes() && argument.credit_up > 0.0)
    }

    /// To one of the devices that were asked about, or else to the CPU workers.
    pub fn cost_of_moving(&self, device: Option<usize>, placement: &Placement) -> TransferCost {
        let has_own_memory =
            placement.place(device).device.as_ref().is_some_and(|facts| !facts.shares_host_memory);
        match device.filter(|_| has_own_memory) {
            Some(device) => self.cost_to_device(device, placement),
            None => self.cost_to_host(placement),
        }
    }

    /// What is written on the host is charged its way back.
    fn cost_to_host(&self, placement: &Placement) -> TransferCost {
        let mut cost = TransferCost::default();
        for argument in self.0.iter().filter(|argument| argument.stale > 0) {
            let time =
                |direction| argument.transfer_time(placement, argument.source, direction, argument.stale);
            let inbound = if argument.access.mode.reads() { time(Direction::Down) } else { 0.0 };
            let back = if argument.access.mode.writes() { time(Direction::Up) } else { 0.0 };
            cost.inbound += inbound;
            cost.charge += (inbound + back - argument.credit_down).max(0.0);
        }
        cost
    }

    /// What the task is the first to write on a device is charged its way back.
    fn cost_to_device(&self, device: usize, placement: &Placement) -> TransferCost {
        let mut cost = TransferCost::default();
        let (mut spare_credit, mut pinned_up, mut pinned_down) = (0.0, 0.0, 0.0);
        let (mut up, mut down) = (0.0, 0.0);
        for argument in &self.0 {
            let Access { region, mode, .. } = argument.access;
            let time = |device, direction, bytes| argument.transfer_time(placement, device, direction, bytes);
            let missing = if mode.reads() { argument.missing_on(device) } else { 0 };
            let foreign = if argument.source == device { 0 } else { argument.stale.min(missing) };
            let relay =
                time(argument.source, Direction::Down, foreign) + time(device, Direction::Up, foreign);
            let upload = time(device, Direction::Up, if argument.is_blank { 0 } else { missing - foreign });
            let back = time(
                device,
                Direction::Down,
                if mode.writes() { region.bytes() - argument.stale } else { 0 },
            );
            // Credit is for leaving the host. Between devices it would only pay for going to and fro.
            let balance = upload + back - argument.credit_up;
            cost.inbound += relay + upload;
            cost.charge += relay + balance.max(0.0);
            spare_credit -= balance.min(0.0);
            (up, down) = (up + upload, down + back);
            if argument.pinned_for == Some(device) {
                pinned_up += upload;
                pinned_down += back;
            }
        }
        (cost.overlap, cost.two_way) = (f64::min(pinned_up, pinned_down), f64::min(up, down));
        if self.is_on_host() {
            cost.charge += (placement.place(Some(device)).link.lock().round_trip() - spare_credit).max(0.0);
        }
        cost
    }

    /// Notes in each buffer's account a task that is `gain` seconds quicker on a device, and where it goes.
    pub fn note_choice(&self, task: &Arc<ChainGains>, gain: f64, device: Option<usize>) {
        let total = self.bytes();
        for (index, argument) in
            self.0.iter().enumerate().filter(|(_, argument)| !argument.access.region.is_empty())
        {
            let gain = gain * argument.access.region.bytes() as f64 / total as f64;
            let placed = match device {
                Some(device) => PlacedUse { gain, side: Direction::Up, moved: argument.missing_on(device) },
                None => PlacedUse { gain, side: Direction::Down, moved: argument.stale },
            };
            note_placed_use(&argument.access, task, index, placed);
        }
    }
}
