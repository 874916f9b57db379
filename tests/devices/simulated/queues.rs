//! The simulated device's three queues.

use std::collections::VecDeque;

use cerium::device::{Fault, Progress, Tag};

use super::memory::Rows;
use super::{Command, Device, Step, Trouble};

const LOADS: usize = 0;
const COMPUTES: usize = 1;
const STORES: usize = 2;

/// Changes a copy of each operand. Those that the command writes are then put back.
pub type Effect = Box<dyn FnOnce(&mut [Vec<u32>]) -> Result<(), String> + Send>;

#[derive(Clone, Copy, Debug)]
pub struct Operand {
    pub rows: Rows,
    pub is_written: bool,
}

impl Operand {
    pub fn read(rows: Rows) -> Self {
        Self { rows, is_written: false }
    }

    pub fn written(rows: Rows) -> Self {
        Self { rows, is_written: true }
    }

    fn conflicts_with(&self, other: &Self) -> bool {
        (self.is_written || other.is_written) && self.rows.overlaps(other.rows)
    }
}

enum State {
    Waiting(Effect),
    Ended(Result<(), Fault>),
    Panicked,
}

/// A command that the scheduler has not yet been told the end of.
struct Queued {
    tag: Tag,
    command: Command,
    operands: Vec<Operand>,
    /// The tag of the last load that it comes after, or 0.
    after: u64,
    state: State,
}

impl Queued {
    fn is_waiting(&self) -> bool {
        matches!(self.state, State::Waiting(_))
    }
}

pub struct Queues {
    device: Device,
    random: fastrand::Rng,
    queues: [VecDeque<Queued>; 3],
    started: u64,
    /// The last load that the compute queue has been put behind.
    awaited: u64,
    is_lost: bool,
}

fn lost() -> Fault {
    Fault::Lost("injected loss".into())
}

/// Without the hook, which would print it.
pub fn panic() -> ! {
    std::panic::resume_unwind(Box::new("injected panic"))
}

impl Queues {
    pub fn new(device: &Device) -> Self {
        let (queues, started, awaited, is_lost) = Default::default();
        let random = fastrand::Rng::with_seed(device.seed);
        Self { device: device.clone(), random, queues, started, awaited, is_lost }
    }

    /// Fails, or panics, if the script says so.
    pub fn pass(&mut self, step: Step) -> Result<(), Fault> {
        if self.is_lost {
            return Err(lost());
        }
        self.device
            .trouble_at(step)
            .map_or(Ok(()), |trouble| Err(self.fault(step, trouble).unwrap_or_else(|| panic())))
    }

    fn fault(&mut self, step: Step, trouble: Trouble) -> Option<Fault> {
        self.is_lost |= trouble == Trouble::Loss;
        match trouble {
            Trouble::OutOfMemory => Some(Fault::OutOfMemory(format!("injected shortage at {step:?}"))),
            Trouble::Refusal if matches!(step, Step::Start(Command::Launch) | Step::Run(Command::Launch)) => {
                Some(Fault::Refused(format!("injected refusal at {step:?}")))
            }
            Trouble::Failure | Trouble::Refusal => {
                Some(Fault::Failed(format!("injected failure at {step:?}")))
            }
            Trouble::Loss => Some(lost()),
            Trouble::Panic => None,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.queues.iter().all(VecDeque::is_empty)
    }

    pub fn is_using(&self, rows: Rows) -> bool {
        self.queues.iter().flatten().flat_map(|queued| &queued.operands).any(|it| it.rows.overlaps(rows))
    }

    /// # Safety
    /// The operands are alive until the tag is done, and only this device's commands use them meanwhile.
    pub unsafe fn start(
        &mut self,
        command: Command,
        operands: Vec<Operand>,
        after: Option<Tag>,
        effect: Effect,
    ) -> Result<Tag, Fault> {
        let is_unfinished_load = |tag| self.queues[LOADS].iter().any(|load| load.tag == tag);
        self.device
            .require(after.is_none_or(is_unfinished_load), || format!("{after:?} is no unfinished load"));
        self.pass(Step::Start(command))?;
        self.awaited = self.awaited.max(after.map_or(0, |tag| tag.0));
        let (queue, after) = match command {
            Command::Load => (LOADS, 0),
            Command::Store => (STORES, 0),
            _ => (COMPUTES, self.awaited),
        };
        for (_, others) in self.queues.iter().enumerate().filter(|(other, _)| *other != queue) {
            for other in others.iter().filter(|other| other.command != Command::Load || other.tag.0 > after) {
                let conflict =
                    operands.iter().any(|one| other.operands.iter().any(|it| it.conflicts_with(one)));
                self.device.require(!conflict, || {
                    format!("a {command:?} conflicts with an unfinished {:?} on another queue", other.command)
                });
            }
        }
        self.started += 1;
        let tag = Tag(self.started);
        self.queues[queue].push_back(Queued { tag, command, operands, after, state: State::Waiting(effect) });
        Ok(tag)
    }

    pub fn test(&mut self, tag: Tag) -> Result<Progress, Fault> {
        let Some(queue) = self.queues.iter().position(|queue| queue.front().is_some_and(|it| it.tag == tag))
        else {
            self.device.require(false, || format!("{tag:?} is tested, but is not first in a queue"));
            return Err(Fault::Failed("unknown tag".into()));
        };
        while !self.is_lost && self.random.f32() < self.device.eagerness {
            self.advance();
        }
        if self.queues[queue][0].is_waiting() && !self.is_lost {
            return Ok(Progress::Pending);
        }
        match self.queues[queue].pop_front().map(|queued| queued.state) {
            // A loss may hide a success that came before it.
            Some(State::Ended(outcome)) if !self.is_lost || self.random.bool() => {
                outcome.map(|()| Progress::Done(None))
            }
            Some(State::Panicked) => panic(),
            _ => Err(lost()),
        }
    }

    /// Runs the next command of a random queue that has one that can run.
    fn advance(&mut self) {
        let next = |queue: usize| self.queues[queue].iter().position(Queued::is_waiting);
        let first_load = next(LOADS).map_or(u64::MAX, |at| self.queues[LOADS][at].tag.0);
        let runnable = (0..3).filter_map(|queue| Some((queue, next(queue)?)));
        let runnable =
            Vec::from_iter(runnable.filter(|&(queue, at)| self.queues[queue][at].after < first_load));
        let Some((queue, at)) = self.random.choice(runnable) else { return };
        let step = Step::Run(self.queues[queue][at].command);
        let fault = self.device.trouble_at(step).map(|it| self.fault(step, it));
        let Queued { operands, state, .. } = &mut self.queues[queue][at];
        let State::Waiting(effect) = std::mem::replace(state, State::Panicked) else { return };
        // SAFETY: by the promise to `start`.
        let mut values = Vec::from_iter(operands.iter().map(|operand| unsafe { operand.rows.read() }));
        *state = match fault {
            None => State::Ended(effect(&mut values).map_err(Fault::Failed)),
            Some(Some(fault)) => State::Ended(Err(fault)),
            Some(None) => State::Panicked,
        };
        if let State::Ended(Err(Fault::Refused(_))) = state {
            return;
        }
        let has_succeeded = matches!(state, State::Ended(Ok(())));
        for (operand, values) in operands.iter().zip(&values).filter(|(operand, _)| operand.is_written) {
            // SAFETY: by the promise to `start`.
            unsafe { operand.rows.write(if has_succeeded { values } else { &[] }) };
        }
    }
}
