//! Starts the waiting calls of one derived kernel as one launch.
//!
//! That is done for those of a task array or a recorded graph, and for narrow ones that would crowd the queues. Queues
//! alone do not fill a GPU: an H200 runs only eight at once if their launches have events.

use std::task::Waker;
use std::time::{Duration, Instant};

use smallvec::SmallVec;

use super::driver::{Driver, MOST_IN_FLIGHT};
use super::in_flight::{Commands, InFlight};
use super::launch::Obstacle;
use super::order::Turn;
use super::queues::Command;
use super::reservation::Reservation;
use super::sequence::{Prepared, Sequence};
use super::types::Launch;
use crate::data::dma::Fault;
use crate::error::contain;
use crate::graph::node::ready::Ready;
use crate::graph::recording::whole::MOST_IN_SEQUENCE;
use crate::graph::route::Route;
use crate::placement::builds::IfUnbuilt;
use crate::task::Task;

/// Fewer calls are launched sooner than the table of their arguments is sent.
const FEWEST: usize = 4;
/// The most bytes that a batch loads. Its launch waits for them all, so larger loads are better overlapped by kernels.
const MOST_LOADED: usize = 4 << 20;
/// The most seconds that a batch takes, since none of its tasks ends before the last, or can be cancelled.
const LONGEST: f64 = 20e-3;
/// The search for like calls ends after so many others in a row.
const MOST_OTHERS: usize = 16;
/// Launches of one narrow kernel that are under way before further calls of it are gathered.
const CROWD: usize = 2;
/// Those wait for each other for this share of the time that one takes.
const GATHERING: f64 = 1.0 / 8.0;

fn is_batchable(job: &Ready) -> bool {
    job.task().is_some_and(|task| task.derived().is_some() && !task.0.has_reduction)
        && job.part().is_none()
        && job.booking().is_some_and(|booking| booking.if_unbuilt != IfUnbuilt::OnlyAsks)
        && !(job.node().has_failure() || job.node().is_cancelled() || job.may_meet_poison())
}

impl Driver {
    /// The seconds that a task takes, if it is better joined to its like than given a queue of its own.
    pub(super) fn crowding(&self, job: &Ready) -> Option<f64> {
        let booking =
            job.booking().filter(|booking| self.takes_sequences && !self.timer.is_short(booking))?;
        let run = booking.measured_run().filter(|&run| run <= LONGEST * GATHERING && is_batchable(job))?;
        let like = self.in_flight.iter().filter(|task| {
            task.job.task().map(Task::id) == job.task().map(Task::id)
                && self.computes.narrow_depth(task.commands.queue) > 0
        });
        let mut queues = SmallVec::<[usize; 16]>::from_iter(like.map(|task| task.commands.queue));
        queues.sort_unstable();
        queues.dedup();
        (queues.len() >= CROWD).then_some(run)
    }

    /// Whether the first waiting task, which could not start in a batch, is to wait a little longer for its like.
    pub(super) fn is_gathering(&mut self) -> bool {
        let first = self.waiting.by_turn.first_key_value().filter(|_| self.singles_ahead == 0);
        let run =
            first.and_then(|(_, job)| self.crowding(job).filter(|_| self.bytes_to_load(job) == Some(0)));
        let Some(run) = run else { return false };
        let now = Instant::now();
        now < *self.gathering_until.get_or_insert(now + Duration::from_secs_f64(run * GATHERING))
    }

    /// Starts the first waiting task together with its like, if there are enough. Tells whether it did.
    pub(super) fn start_batch(&mut self) -> bool {
        if self.singles_ahead > 0 {
            self.singles_ahead -= 1;
            return false;
        }
        let turns = self.like_the_first();
        if turns.len() < FEWEST {
            return false;
        }
        let jobs = Vec::from_iter(turns.iter().filter_map(|turn| self.waiting.by_turn.remove(turn)));
        let mut reserved = Vec::new();
        let prepared = self.clear_batch_to_start(&jobs, &mut reserved);
        let started = prepared.map(|prepared| self.queue_batch(&jobs, &mut reserved, &prepared));
        reserved.iter_mut().for_each(|reserved| self.cancel(reserved));
        drop(reserved);
        let mut jobs = turns.into_iter().zip(jobs);
        let Some(started) = started else {
            self.singles_ahead = jobs.len();
            self.waiting.by_turn.extend(jobs);
            return false;
        };
        for (index, (commands, (_, job))) in started.into_iter().zip(jobs.by_ref()).enumerate() {
            self.push_in_flight(InFlight::in_batch(job, commands, index == 0));
        }
        self.waiting.by_turn.extend(jobs);
        true
    }

    /// The turns of the first waiting task, and of those that could share its launch.
    fn like_the_first(&self) -> Vec<Turn> {
        let mut turns = Vec::new();
        let Some(((priority, ..), first)) = self.waiting.by_turn.first_key_value() else { return turns };
        let is_wanted =
            || first.route().has(Route::RECORDED | Route::REPORTS) || self.crowding(first).is_some();
        if !self.takes_sequences
            || self.waiting.by_turn.len() < FEWEST
            || !is_batchable(first)
            || !is_wanted()
        {
            return turns;
        }
        let most = MOST_IN_SEQUENCE / first.task().map_or(1, Task::bodies);
        let (mut others, mut loaded, mut seconds) = (0, 0, 0.0);
        for (turn, job) in self.waiting.by_turn.iter().take_while(|(turn, _)| turn.0 == *priority) {
            let is_like = job.task().map(Task::id) == first.task().map(Task::id) && is_batchable(job);
            let Some(bytes) = is_like.then(|| self.bytes_to_load(job)).flatten() else {
                others += 1;
                if turns.is_empty() || others > MOST_OTHERS {
                    break;
                }
                continue;
            };
            let run = job.booking().and_then(|booking| booking.measured_run());
            (others, loaded, seconds) =
                (0, loaded + bytes, seconds + run.unwrap_or(LONGEST / MOST_IN_FLIGHT as f64));
            if loaded > MOST_LOADED || seconds > LONGEST || turns.len() == most {
                break;
            }
            turns.push(*turn);
        }
        turns
    }

    /// What a task would have to load, or `None` if it must first wait for a write-back.
    fn bytes_to_load(&self, job: &Ready) -> Option<usize> {
        let (mut bytes, device) = (0, self.index as u32);
        for access in job.accesses() {
            let coherence = access.storage.coherence();
            if coherence.write_backs_before(access.region, access.mode, Some(device)) != 0 {
                return None;
            }
            if access.mode.reads() && !coherence.is_blank() {
                coherence.visit(access.region, |piece, copies| {
                    bytes +=
                        if copies.holders.iter().any(|it| it.device == device) { 0 } else { piece.bytes() };
                });
            }
        }
        Some(bytes)
    }

    /// All that can go wrong before a command is queued. It takes as many of the jobs as there is room for, each of which
    /// gets a reservation. After `None`, the jobs are to start one by one, which finds what was wrong.
    fn clear_batch_to_start<'a>(
        &mut self,
        jobs: &'a [Ready],
        all: &mut Vec<Reservation<'a>>,
    ) -> Option<Prepared> {
        if self.lost.is_some() || self.has_suspects() {
            return None;
        }
        let mut ranges = Vec::new();
        for job in jobs {
            let division = job.shapes().and_then(|shapes| contain(|| shapes.division()).ok()?.ok());
            let Some(division) = division.filter(|division| !division.is_empty()) else { break };
            let mut reserved = Reservation::default();
            if self.reserve_arguments(job, true, &mut reserved).is_err() {
                self.cancel(&mut reserved);
                break;
            }
            ranges.push(division.range);
            all.push(reserved);
        }
        if all.len() < FEWEST {
            return None;
        }
        let launches =
            jobs.iter().zip(&*all).zip(ranges).filter_map(|((job, reserved), range)| {
                Some(Launch::new(job.shapes()?, range, &reserved.areas))
            });
        let stages = [Vec::from_iter(launches)];
        // Nothing waits for the joined kernel: until it is built, the calls go by themselves.
        let sequence = Sequence { stages: &stages, flag: None, waker: Waker::noop() };
        let prepared = match contain(|| self.worker.prepare_sequence(&sequence)) {
            Ok(Ok(Some(prepared))) => prepared,
            Ok(Ok(None)) => {
                self.takes_sequences = false;
                return None;
            }
            _ => return None,
        };
        drop(stages);
        let queue = self.computes.choose(&[], prepared.leaves_room);
        for (job, reserved) in jobs.iter().zip(all) {
            reserved.queue = Some(queue);
            let cleared: Result<(), Obstacle> = self.reserve_extra(&prepared.extra, reserved);
            cleared.and_then(|()| self.take_data(job, reserved)).ok()?;
        }
        Some(prepared)
    }

    /// Queues the loads of the jobs that have reservations, and their launch.
    fn queue_batch(
        &mut self,
        jobs: &[Ready],
        all: &mut [Reservation<'_>],
        prepared: &Prepared,
    ) -> Vec<Commands> {
        let (first, mut started) = (self.started, Vec::<Commands>::new());
        for (number, reserved) in (first..).zip(&mut *all) {
            let mut commands = Commands::new(number, reserved);
            let filled = self.fill_arguments(&mut commands, reserved);
            self.note_outcome(&mut commands, filled);
            started.push(commands);
        }
        if started.iter().any(|commands| commands.fault.is_some()) {
            started.iter_mut().for_each(|commands| commands.is_abandoned = commands.fault.is_none());
            return started;
        }
        let mut blocks: SmallVec<[_; 6]> = started.iter().flat_map(|it| it.pinned.iter().copied()).collect();
        blocks.sort_unstable();
        blocks.dedup();
        let mut together = Commands { pinned: blocks, queue: started[0].queue, ..Commands::default() };
        let is_timed =
            jobs[..all.len()].iter().any(|job| job.booking().is_some_and(|booking| booking.is_timed));
        let command = Command { tasks: all.len(), ..Command::launch(first) };
        let launched = self.launch_sequence(&mut together, command, (prepared, 1), &all[0].extra, is_timed);
        let is_refused = matches!(launched, Err(Fault::Refused(_)));
        self.takes_sequences &= !is_refused;
        for (commands, reserved) in started.iter_mut().zip(&*all) {
            (commands.is_launched, commands.is_abandoned) = (!is_refused, is_refused);
            commands.unfinished += together.unfinished;
            self.mark_written(reserved, |mode| !is_refused && mode.writes());
            if !is_refused {
                self.note_outcome(commands, launched.clone());
            }
        }
        started
    }
}
