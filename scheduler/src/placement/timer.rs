//! Times what one device does, on that device's thread.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::booking::Booking;
use super::{Placement, SHORT};
use crate::data::usage::Direction;

/// The end of a longer task is seen late, since the thread then sleeps between polls.
const PROMPTLY_SEEN: Duration = Duration::from_millis(2);
/// Smaller transfers that are queued together are seen to end together.
const SEEN_ALONE: usize = 1 << 20;
/// Larger transfers of pageable memory go through a worker's staging buffers.
const STAGED: usize = 256 << 10;
/// Staged transfers are slow until about this many bytes have set those buffers up.
const STAGING_WARM_UP: usize = 160 << 20;
/// Short launches are seen to end in batches. One that takes this many seconds held a launch that was not short.
const LONGEST_SHORT_BATCH: f64 = 64.0 * SHORT;
/// A device's concurrency is averaged over about this many launches: twice as many as it has queues.
const CONCURRENCY_WINDOW: f64 = 32.0;

struct TimedTransfer {
    started: Instant,
    bytes: usize,
    is_pinned: bool,
}

/// How a command ended.
pub(crate) struct Ended {
    pub has_failed: bool,
    /// When it ran: by the device's clock if `is_by_device`, and otherwise from when it could start until it was seen.
    pub ran: Range<Instant>,
    pub is_by_device: bool,
}

/// Transfers are timed by the host's clock, so that their latency and staging count. Kernels go by the device's.
#[derive(Default)]
pub(crate) struct DeviceTimer {
    /// By direction.
    under_way: [VecDeque<TimedTransfer>; 2],
    last_end: [Option<Instant>; 2],
    staged_bytes: [usize; 2],
    /// When the loads last ceased to be idle.
    loading_since: Option<Instant>,
    /// Until then, no launch counts as short.
    doubts_short_until: Option<Instant>,
    /// Over the latest launches, the seconds that they take one by one and those for which the device was busy.
    work: f64,
    busy: f64,
    last_launch_end: Option<Instant>,
}

impl DeviceTimer {
    /// Notes a transfer that has been queued by a call that began at `started`.
    pub fn start_transfer(&mut self, direction: Direction, started: Instant, bytes: usize, is_pinned: bool) {
        let queue = &mut self.under_way[direction as usize];
        if direction == Direction::Up && queue.is_empty() {
            self.loading_since = Some(started);
        }
        queue.push_back(TimedTransfer { started, bytes, is_pinned });
    }

    pub fn end_transfer(
        &mut self,
        placement: &Placement,
        device: usize,
        direction: Direction,
        ended: &Ended,
    ) {
        let Some(mut transfer) = self.under_way[direction as usize].pop_front() else { return };
        // The time for which a worker held it back says nothing of the link.
        if ended.is_by_device {
            transfer.started = transfer.started.max(ended.ran.start);
        }
        let now = Instant::now();
        let behind = self.last_end[direction as usize].replace(now).filter(|end| *end > transfer.started);
        let staged = &mut self.staged_bytes[direction as usize];
        if !transfer.is_pinned && transfer.bytes > STAGED && *staged < STAGING_WARM_UP {
            *staged += transfer.bytes;
        } else if !ended.has_failed && (behind.is_none() || transfer.bytes >= SEEN_ALONE) {
            let seconds = (now - behind.unwrap_or(transfer.started)).as_secs_f64();
            let curves = &mut placement.place(Some(device)).link.lock().transfers[direction as usize];
            curves[usize::from(transfer.is_pinned)].add(transfer.bytes as f64, seconds, 1);
        }
    }

    /// Whether a launch is expected to be short. The time of some kernels depends on what their size does not show.
    pub fn is_short(&self, booking: &Booking) -> bool {
        booking.is_short && self.doubts_short_until.is_none()
    }

    /// Learns how many tasks the device runs at once, from the tasks of a launch that has ended while so many
    /// other queues were `running`.
    pub fn note_concurrency<'a>(
        &mut self,
        placement: &Placement,
        launches: impl Iterator<Item = &'a Booking>,
        ended: &Ended,
        running: usize,
    ) {
        let Range { start, end } = ended.ran;
        let since = self.last_launch_end.map_or(start, |last| last.max(start));
        self.last_launch_end = self.last_launch_end.max(Some(end));
        let (mut work, mut device) = (0.0, None);
        for booking in launches.filter(|booking| booking.is_measured) {
            (work, device) = (work + booking.run * booking.rounds as f64, booking.device);
        }
        if device.is_none() {
            return;
        }
        // A launch that ran alone says nothing of how long it should have taken.
        let busy = if running == 0 && since == start {
            work
        } else {
            end.saturating_duration_since(since).as_secs_f64()
        };
        self.work += (work - self.work) / CONCURRENCY_WINDOW;
        self.busy += (busy - self.busy) / CONCURRENCY_WINDOW;
        let concurrency = (self.work / self.busy.max(f64::MIN_POSITIVE)).clamp(1.0, CONCURRENCY_WINDOW);
        placement.place(device).concurrency.store((concurrency as f32).to_bits(), Relaxed);
    }

    /// Learns from a launch, of which the task was one of `tasks`.
    pub fn end_launch(&mut self, placement: &Placement, booking: &Booking, ended: &Ended, tasks: usize) {
        let (loaded, Range { start, end }) = (self.last_end[Direction::Up as usize], ended.ran.clone());
        let start = loaded.filter(|_| !ended.is_by_device).map_or(start, |loaded| loaded.max(start));
        let kernel = end.saturating_duration_since(start) / tasks as u32;
        if booking.is_short && kernel.as_secs_f64() > LONGEST_SHORT_BATCH {
            self.doubts_short_until = Some(end + kernel);
        } else {
            self.doubts_short_until.take_if(|until| *until < end);
        }
        // Long tasks that shared a launch ran side by side, and one alone would take no less than before.
        if !booking.is_timed || ended.has_failed || tasks > 1 && booking.is_measured && !booking.is_short {
            return;
        }
        booking.add_sample(kernel.as_secs_f64(), 1);
        placement.models().note_change();
        let now = Instant::now();
        if let Some(booked_at) = booking.booked_at.filter(|at| booking.is_built && now - *at < PROMPTLY_SEEN)
        {
            let loads = self.loading_since.filter(|since| *since > booked_at).zip(loaded);
            let busy = kernel + loads.map_or(Duration::ZERO, |(since, end)| end - since);
            let rest = (now - booked_at).saturating_sub(busy);
            placement.place(booking.device).link.lock().round_trip.add(rest.as_secs_f64());
        }
    }
}
