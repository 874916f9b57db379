//! A command whose end has not been reported.

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use cerium_scheduler::device::Fault;
use opencl3::event::{CL_PROFILING_COMMAND_END, CL_PROFILING_COMMAND_QUEUED, CL_PROFILING_COMMAND_START};

use super::clock::Clock;
use super::driver::Event;
use super::staging::{BounceBuffer, StagedTransfer};

pub(super) enum Command {
    /// The driver or the feeder has it. The driver may be using a staging slot for it.
    Started(Started, Option<Box<BounceBuffer>>),
    /// The staging threads have it.
    Staged { staged: Arc<StagedTransfer>, timed: bool },
    /// It was accepted, and could not be started when its turn came.
    Failed(Fault),
    /// Its end was reported before that of an earlier command.
    Reported,
}

pub(super) struct Started {
    /// The event of its end. Without one, a later command's serves.
    pub(super) end: Option<Event>,
    /// The event of the first of several timed launches.
    pub(super) start: Option<Event>,
    /// If it is timed, the moment just before it was given to the driver.
    pub(super) timed_from: Option<Instant>,
    /// When a transfer that was held back began.
    pub(super) released: Option<Instant>,
    pub(super) action: &'static str,
}

impl Command {
    pub(super) fn started(&self) -> Option<&Started> {
        if let Self::Started(started, _) = self { Some(started) } else { None }
    }
}

impl Started {
    /// When the finished command ran, if that is known.
    pub(super) fn time(&self, clock: &mut Clock) -> Option<Range<Instant>> {
        let Some(timed_from) = self.timed_from else {
            return self.released.map(|released| released..Instant::now());
        };
        let last = self.end.as_ref()?;
        let first = self.start.as_ref().unwrap_or(last);
        let ran = first.time(CL_PROFILING_COMMAND_START)?..last.time(CL_PROFILING_COMMAND_END)?;
        Some(clock.map(first.time(CL_PROFILING_COMMAND_QUEUED)?, ran, timed_from..Instant::now()))
    }
}
