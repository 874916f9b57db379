//! The account that placement keeps of each buffer: what its tasks would gain on the other side of the bus.
//!
//! A transfer that is too dear for one task may be cheap for a chain, whose length is not known when it begins. So the
//! gains are added up and set against the cost of moving, and a chain moves once staying has cost as much as moving.
//! The account is closed when the host itself uses the buffer, and the next chain that begins with the same task
//! starts with that much credit.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use super::access::Access;
use super::coherence::Coherence;
use super::storage::flags;

/// A task's buffer parameters beyond these share the last one's gain. The built-in tasks have four at most.
const PARAMETERS: usize = 8;

/// The way that a transfer goes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Direction {
    Up,
    Down,
}

/// For each buffer parameter of a task: what a device gained, in seconds a byte, on the latest chain that began there.
#[derive(Default)]
pub(crate) struct ChainGains([AtomicU32; PARAMETERS]);

impl ChainGains {
    pub fn get(&self, parameter: usize) -> f64 {
        f32::from_bits(self.0[parameter.min(PARAMETERS - 1)].load(Relaxed)).into()
    }

    fn set(&self, parameter: usize, gain: f64) {
        self.0[parameter.min(PARAMETERS - 1)].store((gain as f32).to_bits(), Relaxed);
    }
}

/// The account of one buffer, since the host last used it.
pub(crate) struct Usage {
    /// The bytes that placed tasks have used lie within this range.
    range: Range<usize>,
    /// Those bytes, counted once for each task.
    bytes_used: f64,
    is_written: bool,
    /// By direction, the seconds that the tasks gain on that side.
    gains: [f64; 2],
    /// The most that the chain has earned on a device, in seconds a byte.
    peak: f64,
    /// The peak of the last chain like it.
    expected: f64,
    /// The task that began the chain, and which of its buffer parameters this is.
    first_task: Arc<ChainGains>,
    parameter: usize,
}

/// A task's use of a buffer, as placed.
pub(crate) struct PlacedUse {
    /// The seconds that this argument's share of the task is quicker on a device.
    pub gain: f64,
    /// The side that the task went to.
    pub side: Direction,
    /// The bytes that have to move there.
    pub moved: usize,
}

impl Usage {
    fn len(&self) -> f64 {
        self.range.len().max(1) as f64
    }

    /// In seconds a byte. Using each byte once promises nothing: that is a stream.
    fn earned(&self, direction: Direction) -> f64 {
        self.gains[direction as usize] / self.len() * (1.0 - self.len() / self.bytes_used).max(0.0)
    }

    /// What moving the buffer this way may cost, in seconds a byte.
    pub fn credit(&self, direction: Direction) -> f64 {
        let earned = self.earned(direction);
        match direction {
            Direction::Up => earned.max(self.expected - earned),
            Direction::Down => earned,
        }
    }

    fn add(&mut self, Access { region, mode, .. }: &Access<'_>, placed: PlacedUse) {
        self.range = self.range.start.min(region.start)..self.range.end.max(region.end());
        self.bytes_used += region.bytes() as f64;
        self.is_written |= mode.writes();
        let [up, down] = self.gains;
        self.gains = [(up + placed.gain).max(0.0), (down - placed.gain).max(0.0)];
        self.peak = self.peak.max(self.earned(Direction::Up));
        // What has just moved has to earn its way back.
        let kept = 1.0 - placed.moved as f64 / self.len();
        match placed.side {
            Direction::Up => self.gains[Direction::Down as usize] *= kept,
            Direction::Down => {
                self.gains[Direction::Up as usize] *= kept;
                self.expected *= kept;
            }
        }
    }
}

impl Drop for Usage {
    fn drop(&mut self) {
        self.first_task.set(self.parameter, self.peak);
    }
}

/// Adds a use by a placed task, whose `parameter` it is, to its buffer's account.
pub(crate) fn note_placed_use(
    access: &Access<'_>,
    task: &Arc<ChainGains>,
    parameter: usize,
    placed: PlacedUse,
) {
    let mut coherence = access.storage.coherence();
    access.storage.set_flag(flags::WATCHED, true);
    let open = || Usage {
        range: access.region.start..access.region.end(),
        bytes_used: 0.0,
        is_written: false,
        gains: [0.0; 2],
        peak: 0.0,
        expected: task.get(parameter),
        first_task: task.clone(),
        parameter,
    };
    coherence.usage.get_or_insert_with(|| Box::new(open())).add(access, placed);
}

/// Notes a use that only the host could make: a guard, or a task with no kernel.
pub(crate) fn note_host_use(coherence: &mut Coherence, access: &Access<'_>) {
    let Some(usage) = coherence.usage.as_mut().filter(|usage| usage.is_written || access.mode.writes())
    else {
        return;
    };
    // A look at a small part, such as a residual, does not end the chain.
    let kept = 1.0 - access.region.bytes() as f64 / usage.len();
    if kept > 0.5 && usage.bytes_used * kept > usage.len() / 4.0 {
        usage.bytes_used *= kept;
        usage.gains = usage.gains.map(|gain| gain * kept);
    } else {
        coherence.usage = None;
        access.storage.set_flag(flags::WATCHED, false);
    }
}
