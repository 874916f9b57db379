//! Starts one task on a device: its build, its loads and its launch.

use std::sync::Arc;
use std::task::Waker;
use std::time::Instant;

use super::contract::Worker;
use super::driver::Driver;
use super::in_flight::Commands;
use super::message::EndInBackground;
use super::queues::{Command, Frontier};
use super::replay::Replay;
use super::reservation::Reservation;
use super::types::Launch;
use crate::data::access::Mode;
use crate::data::coherence::WriteBack;
use crate::data::dma::{Area, Fault};
use crate::error::{Error, ErrorKind, Result, contain};
use crate::events::Span;
use crate::failure::Failure;
use crate::graph::node::ready::Ready;
use crate::placement::booking::Booking;
use crate::placement::builds::IfUnbuilt;
use crate::task::parameter::ParameterKind;
use crate::task::shapes::Shapes;

/// Why a task was not started.
pub(super) enum Obstacle {
    /// It cannot be before a task or a store has ended.
    Full,
    /// It cannot be before its kernel is built, which was asked for at this time.
    Building(Instant),
    /// It does not wait for its kernel.
    Unbuilt,
    /// It is a graph or a fused task, some of whose tasks are to be skipped.
    Unfit,
    /// It cannot be before these write-backs.
    WriteBacks(Vec<WriteBack>),
    Skip(Arc<Failure>),
    TooBig(Error),
    /// This device cannot run it, and another place might.
    Refused(Error),
    /// It would fail anywhere.
    Fail(Error),
    Lost,
}

/// What a node launches.
enum Work {
    Nothing,
    Task { range: [usize; 3] },
    Graph(Arc<Replay>),
}

impl Driver {
    /// Queues a task's commands: behind `after`, if it was claimed. One that cannot start is left as it was.
    pub(super) fn start(&mut self, job: &Ready, after: Option<Frontier>) -> Result<Commands, Obstacle> {
        let is_claimed = after.is_some();
        let mut reserved = Reservation::behind(after.unwrap_or_default());
        let work = match self.clear_to_start(job, is_claimed, &mut reserved) {
            Ok(work) => work,
            Err(obstacle) => {
                self.cancel(&mut reserved);
                let is_lost = self.lost.is_some() && !matches!(obstacle, Obstacle::Skip(_));
                return Err(if is_lost { Obstacle::Lost } else { obstacle });
            }
        };
        let mut commands = Commands::new(self.started, &mut reserved);
        let outcome = self.queue(job, &mut commands, &reserved, work);
        self.note_outcome(&mut commands, outcome);
        Ok(commands)
    }

    /// Notes how the queueing of a task's commands went.
    pub(super) fn note_outcome(&mut self, commands: &mut Commands, outcome: Result<(), Fault>) {
        self.notice_loss(&outcome);
        if let Err(fault) = outcome {
            self.suspect_until = commands.number + 1;
            commands.fault = Some(fault);
        }
    }

    /// All that can go wrong before a command is queued.
    fn clear_to_start<'a>(
        &mut self,
        job: &'a Ready,
        is_claimed: bool,
        reserved: &mut Reservation<'a>,
    ) -> Result<Work, Obstacle> {
        if self.lost.is_some() || is_claimed && job.node().is_cancelled() {
            return Err(Obstacle::Lost);
        }
        if self.has_suspects() {
            return Err(Obstacle::Full);
        }
        if job.run().is_some() && (job.node().has_failure() || job.node().is_cancelled()) {
            return Err(Obstacle::Unfit);
        }
        if let Some(failure) = (!is_claimed && job.run().is_none()).then(|| job.reason_to_skip()).flatten() {
            return Err(Obstacle::Skip(failure));
        }
        require_valid_input(job)?;
        let range = match job.shapes().map(|shapes| contain(|| shapes.division()).flatten()) {
            Some(Ok(division)) => (!division.is_empty()).then_some(division.range),
            Some(Err(why)) => return Err(Obstacle::Fail(Error::invalid(why))),
            None => None,
        };
        let work = match self.reserve_and_prepare(job, range, true, reserved) {
            Err(Obstacle::TooBig(_)) => {
                self.cancel(reserved);
                self.reserve_and_prepare(job, range, false, reserved)?
            }
            outcome => outcome?,
        };
        self.choose_queue(reserved, false);
        self.take_data(job, reserved).map(|()| work)
    }

    /// The last step before a task's commands are queued, which gives up the copies that it will outdate.
    pub(super) fn take_data(&self, job: &Ready, reserved: &mut Reservation<'_>) -> Result<(), Obstacle> {
        let write_backs = job.prepare_copies((!self.shares_host_memory).then_some(self.index as u32));
        if !write_backs.is_empty() {
            return Err(Obstacle::WriteBacks(write_backs));
        }
        // A device that is lost poisons its data before it lets go of it.
        require_valid_input(job)?;
        reserved.in_use = job.begin_use().map_err(Obstacle::Fail)?;
        Ok(())
    }

    /// If `generous`, a block may be larger than its access.
    fn reserve_and_prepare<'a>(
        &mut self,
        job: &'a Ready,
        range: Option<[usize; 3]>,
        generous: bool,
        reserved: &mut Reservation<'a>,
    ) -> Result<Work, Obstacle> {
        if job.run().is_some() && !self.takes_sequences {
            return Err(Obstacle::Refused(Error::invalid("the device takes no sequences")));
        }
        self.reserve_arguments(job, generous, reserved)?;
        let gains_from_room = !job.booking().is_some_and(Booking::is_tiny);
        if let Some(run) = job.run() {
            let replay = self.replay_of(job, run, reserved)?;
            self.choose_queue(reserved, gains_from_room && replay.prepared.leaves_room);
            return self.reserve_extra(&replay.prepared.extra, reserved).map(|()| Work::Graph(replay));
        }
        let (Some(shapes), Some(range)) = (job.shapes(), range) else { return Ok(Work::Nothing) };
        for (index, parameter) in shapes.parameters().iter().enumerate() {
            if parameter.kind() == ParameterKind::Scratch
                && let width @ 1.. = shapes.shape(index).len() * parameter.element().size
            {
                let block = self.temporary(width, reserved)?;
                reserved.areas[index] = Some(Area { block, offset: 0, width, rows: 1, stride: width });
            }
        }
        let launch = self.launch_of(job, shapes, range, &reserved.areas);
        let (extra, leaves_room) = self.prepare(job, |worker, waker| {
            Ok((worker.prepare(&Launch { waker: Some(waker), ..launch })?, worker.leaves_room()))
        })?;
        self.choose_queue(reserved, gains_from_room && leaves_room);
        self.reserve_extra(&extra, reserved).map(|()| Work::Task { range })
    }

    fn launch_of<'a>(
        &self,
        job: &'a Ready,
        shapes: Shapes<'a>,
        range: [usize; 3],
        areas: &'a [Option<Area>],
    ) -> Launch<'a> {
        Launch {
            window: job.part().map(|part| &part.window),
            is_short: job.booking().is_some_and(|booking| self.timer.is_short(booking)),
            ..Launch::new(shapes, range, areas)
        }
    }

    /// Has the worker prepare a node's launches. It is given what to wake when a kernel that it lacks is built.
    pub(super) fn prepare<R>(
        &mut self,
        job: &Ready,
        prepare: impl Fn(&mut dyn Worker, &Waker) -> Result<R, Fault>,
    ) -> Result<R, Obstacle> {
        let (began, placement) = (Instant::now(), self.client.placement());
        let outcome = contain(|| prepare(&mut *self.worker, &self.when_built));
        match (outcome, job.booking()) {
            (Ok(Err(Fault::Building)), Some(booking)) if booking.if_unbuilt != IfUnbuilt::Waits => {
                let waker = Arc::new(EndInBackground(Some(placement.begin_background_build(booking)).into()));
                let _ = contain(|| prepare(&mut *self.worker, &waker.into()));
                booking.note_asked();
                Err(Obstacle::Unbuilt)
            }
            (Ok(Ok(_)), Some(booking)) if booking.if_unbuilt == IfUnbuilt::OnlyAsks => {
                booking.note_asked();
                Err(Obstacle::Unbuilt)
            }
            (Ok(Ok(prepared)), booking) => {
                booking.inspect(|booking| placement.note_prepared(booking, began));
                Ok(prepared)
            }
            (Ok(Err(Fault::Building)), _) => Err(Obstacle::Building(began)),
            (Ok(Err(fault)), _) => {
                let error = self.error(&fault);
                self.notice_loss::<()>(&Err(fault));
                Err(Obstacle::Refused(error))
            }
            // A panic here is the task's own, since it describes its launches.
            (Err(panic), _) => {
                Err(Obstacle::Refused(Error::new(ErrorKind::Panicked, format!("it panicked: {panic}"))))
            }
        }
    }

    /// Queues what it takes to make a task's inputs and tables valid.
    pub(super) fn fill_arguments(
        &mut self,
        commands: &mut Commands,
        reserved: &Reservation<'_>,
    ) -> Result<(), Fault> {
        for (access, id) in reserved.blocks.iter().filter(|(access, _)| access.mode.reads()) {
            self.fill(commands, access, *id)?;
        }
        self.fill_tables(commands)
    }

    fn queue(
        &mut self,
        job: &Ready,
        commands: &mut Commands,
        reserved: &Reservation<'_>,
        work: Work,
    ) -> Result<(), Fault> {
        self.fill_arguments(commands, reserved)?;
        let launched = match (work, job.shapes()) {
            (Work::Task { range }, Some(shapes)) => {
                let launch = self.launch_of(job, shapes, range, &reserved.areas);
                let span = Span::new(
                    || tracing::trace_span!("task", name = shapes.task().name(), worker = %self.info.id),
                );
                let is_timed = job.booking().is_some_and(|booking| booking.is_timed);
                self.launch(commands, &launch, &reserved.extra, is_timed, span)
            }
            (Work::Graph(replay), _) => {
                let (command, rounds) =
                    (Command::launch(commands.number), job.booking().map_or(1, |it| it.rounds));
                commands.replay = Some(replay.clone());
                self.launch_sequence(commands, command, (&replay.prepared, rounds), &reserved.extra, false)
            }
            _ => {
                // An empty range writes nothing, and so leaves what it would have overwritten unspecified.
                commands.is_launched = job.task().is_some();
                self.mark_written(reserved, |mode| !mode.reads());
                return Ok(());
            }
        };
        commands.is_launched = !matches!(launched, Err(Fault::Refused(_)));
        // Even a launch that failed may have written part of these.
        self.mark_written(reserved, |mode| commands.is_launched && mode.writes());
        launched
    }

    /// Makes this device's copy of the chosen accesses the only valid one.
    pub(super) fn mark_written(&self, reserved: &Reservation<'_>, chosen: impl Fn(Mode) -> bool) {
        for (access, id) in reserved.blocks.iter().filter(|(access, _)| chosen(access.mode)) {
            access.storage.coherence().written_on(access.storage, access.region, self.holder(*id));
        }
    }
}

/// A prefetch moves invalid data too.
fn require_valid_input(job: &Ready) -> Result<(), Obstacle> {
    match (job.task().is_some() || job.run().is_some()).then(|| job.skipped_for_invalid_input()).flatten() {
        Some(_) if job.run().is_some() => Err(Obstacle::Unfit),
        Some(failure) => Err(Obstacle::Skip(failure)),
        None if job.has_members_to_skip() => Err(Obstacle::Unfit),
        None => Ok(()),
    }
}
