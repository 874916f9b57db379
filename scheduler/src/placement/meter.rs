//! Times what one device does, on that device's thread.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::{Duration, Instant};

use super::Direction;
use crate::core::Core;
use crate::graph::node::Ready;

/// The end of a longer task is seen late, since the thread sleeps between polls.
const PROMPTLY_SEEN: Duration = Duration::from_millis(2);
/// Smaller transfers that are queued together are seen to end together.
const SEEN_ALONE: usize = 1 << 20;
/// Larger transfers of pageable memory are staged, and slow until this many bytes have set the staging up.
const STAGED: usize = 256 << 10;
const WARM_UP: usize = 160 << 20;

struct Transfer {
    started: Instant,
    bytes: usize,
    is_pinned: bool,
}

/// Transfers are timed by the host's clock, so that their latency and staging count. Kernels go by the device's.
#[derive(Default)]
pub(crate) struct Meter {
    /// By direction.
    under_way: [VecDeque<Transfer>; 2],
    last_end: [Option<Instant>; 2],
    staged_bytes: usize,
    /// When the loads last ceased to be idle.
    loading_since: Option<Instant>,
    /// When each timed launch that is under way was queued.
    launches: VecDeque<Instant>,
    last_kernel_end: Option<Instant>,
}

impl Ready {
    pub fn is_timed(&self) -> bool {
        self.ticket().is_some_and(|ticket| ticket.is_timed)
    }
}

impl Meter {
    /// Notes a transfer that has been queued by a call that began at `started`.
    pub fn start_transfer(&mut self, direction: Direction, started: Instant, bytes: usize, is_pinned: bool) {
        let queue = &mut self.under_way[direction as usize];
        if let (Direction::Up, true) = (direction, queue.is_empty()) {
            self.loading_since = Some(started);
        }
        queue.push_back(Transfer { started, bytes, is_pinned });
    }

    /// `times` is as for [`end_launch`](Self::end_launch).
    pub fn end_transfer(
        &mut self,
        core: &Core,
        device: usize,
        direction: Direction,
        times: Option<Option<&Range<Instant>>>,
    ) {
        let Some(mut transfer) = self.under_way[direction as usize].pop_front() else { return };
        // The time for which a worker held it back says nothing of the link.
        transfer.started = times.flatten().map_or(transfer.started, |ran| ran.start.max(transfer.started));
        let now = Instant::now();
        let behind = self.last_end[direction as usize].replace(now).filter(|end| *end > transfer.started);
        let is_staged = !transfer.is_pinned && transfer.bytes > STAGED;
        let is_warm = !is_staged || self.staged_bytes >= WARM_UP;
        self.staged_bytes += if is_warm { 0 } else { transfer.bytes };
        let is_clear = times.is_some() && is_warm && (behind.is_none() || transfer.bytes >= SEEN_ALONE);
        if let Some(lane) = core.lanes().get(device).filter(|_| is_clear) {
            let seconds = (now - behind.unwrap_or(transfer.started)).as_secs_f64();
            let curves = &mut lane.link.lock().transfers[direction as usize];
            curves[usize::from(transfer.is_pinned)].add(transfer.bytes as f64, seconds, 1);
        }
    }

    /// Runs the preparation of a task, which builds its kernel if that is needed.
    pub fn prepare<T, E>(core: &Core, job: &Ready, prepare: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
        let Some(ticket) = job.ticket().filter(|ticket| !ticket.is_built) else { return prepare() };
        let (start, prepared) = (Instant::now(), prepare()?);
        let seconds = start.elapsed().as_secs_f64();
        let is_first = ticket.with_record(|record, class| {
            let was_built = std::mem::replace(&mut record.classes.entry(class).or_default().is_built, true);
            let is_first = record.next_build.is_none();
            if !was_built {
                record.next_build = Some(if is_first { 0.0 } else { seconds });
                record.first_build = if is_first { Some(seconds) } else { record.first_build };
            }
            is_first
        });
        if is_first {
            core.lane(ticket.device).link.lock().builds.add(seconds);
        }
        Ok(prepared)
    }

    /// Notes a launch that has been queued.
    pub fn start_launch(&mut self, job: &Ready) {
        self.launches.extend(job.is_timed().then(Instant::now));
    }

    /// `times` is `None` after a fault, and `Some(None)` from a device that has no clock.
    pub fn end_launch(&mut self, core: &Core, job: &Ready, times: Option<Option<&Range<Instant>>>) {
        let now = Instant::now();
        let previous = self.last_kernel_end.replace(now);
        let Some(ticket) = job.ticket().filter(|ticket| ticket.is_timed) else { return };
        let (Some(queued), Some(times)) = (self.launches.pop_front(), times) else { return };
        let loaded = self.last_end[Direction::Up as usize];
        let by_host = || now - previous.max(loaded).map_or(queued, |free| free.max(queued));
        let kernel = times.map_or_else(by_host, |times| times.end - times.start);
        ticket.record(kernel.as_secs_f64(), 1);
        core.placement.models().note_change();
        if let Some(booked) = ticket.booked.filter(|booked| ticket.is_built && now - *booked < PROMPTLY_SEEN)
        {
            let loads = self.loading_since.filter(|since| *since > booked).zip(loaded);
            let busy = kernel + loads.map_or(Duration::ZERO, |(since, end)| end - since);
            let rest = (now - booked).saturating_sub(busy);
            core.lane(ticket.device).link.lock().round_trip.add(rest.as_secs_f64());
        }
    }
}
