//! Runs a split task in parts: on several places at once, or through a device that cannot hold all its data.

use super::Runtime;
use super::controls::will_be_skipped;
use super::dispatch::Destination;
use crate::data::access::Access;
use crate::device::DeviceInfo;
use crate::error::contain;
use crate::graph::node::ready::Ready;
use crate::graph::parts::{Gathered, Parted, ShareOfParts};
use crate::placement::booking::Booking;
use crate::placement::sharing::{LEAST_OVERLAPPED, Share};
use crate::task::shapes::Shapes;
use crate::task::split::Division;
use crate::task::window::Window;
use crate::worker_id::WorkerId;

/// The parts of a share that a device holds at once: one that is loaded, one that runs, one that is stored, and a spare.
const PARTS_HELD: usize = 4;
/// The most parts of a share that goes to a device and back, and is cut so that its loads and stores overlap.
const OVERLAPPED_PARTS: usize = 8;

/// Sends the parts of a task whose booking has shares to their places.
pub(super) fn divide(runtime: &Runtime, job: Ready) {
    let Some(booking) = job.booking() else { return runtime.dispatch(job) };
    let shares =
        job.shapes().filter(|_| !will_be_skipped(&job)).and_then(|shapes| cut(runtime, &shapes, booking));
    let Some(shares) = shares else {
        // It is skipped or refused there.
        let destination = Destination::of(booking.device());
        return runtime.send(job, destination);
    };
    let places = Vec::from_iter(
        booking.shares.iter().zip(&shares).map(|(share, parts)| (*share, parts.windows.len())),
    );
    let template = booking.for_parts();
    // What is invalid there afterwards has been lost with a device.
    overwrites(&job).for_each(|access| access.storage.set_poison(access.region, None));
    // SAFETY: `cut` gives each share its own indices, and placement gives a task that reduces only one.
    let nodes = unsafe { Parted::start(job, shares) };
    // The devices come first, since they have their data to fetch.
    let (on_devices, others): (Vec<_>, Vec<_>) =
        nodes.into_iter().partition(|(_, share)| share.is_some_and(|share| places[share].0.device.is_some()));
    for (mut node, share) in on_devices.into_iter().chain(others) {
        let Some((share, parts)) = share.map(|share| places[share]) else {
            runtime.dispatch(node);
            continue;
        };
        node.set_booking(runtime.placement.book_part(&template, &share, parts));
        runtime.send(node, Destination::of(share.device));
    }
}

fn overwrites(job: &Ready) -> impl Iterator<Item = Access<'_>> {
    job.accesses().filter(|access| !access.mode.reads())
}

/// The windows of each share, unless one that is too large for its device cannot be made to fit.
fn cut(runtime: &Runtime, shapes: &Shapes<'_>, booking: &Booking) -> Option<Vec<ShareOfParts>> {
    let (division, infos) = (contain(|| shapes.division()).ok()?.ok()?, &runtime.devices.opened()?.infos);
    let (mut start, mut shares) = (0.0, Vec::new());
    for (index, share) in booking.shares.iter().enumerate() {
        let end = if index + 1 == booking.shares.len() { 1.0 } else { start + share.fraction };
        let device = share.device.map(|device| &infos[device]);
        shares.push(contain(|| cut_share(shapes, &division, [start, end], share, device)).ok()??);
        start = end;
    }
    (!division.is_empty()).then_some(shares)
}

fn cut_share(
    shapes: &Shapes<'_>,
    division: &Division,
    [start, end]: [f64; 2],
    share: &Share,
    device: Option<&DeviceInfo>,
) -> Option<ShareOfParts> {
    let in_parts = |count: usize| {
        let at = |part: usize| {
            if part == count { end } else { start + (end - start) * part as f64 / count as f64 }
        };
        Vec::from_iter((0..count).filter_map(|part| Window::of(shapes, division, at(part)..at(part + 1))))
    };
    let mut windows = in_parts(1);
    let Some(device) = device else { return Some(ShareOfParts { windows, returns: false }) };
    let largest = |windows: &[Window]| windows.iter().map(|it| it.sizes().sum::<usize>()).max().unwrap_or(0);
    let fit = |windows: &[Window], memory: usize| {
        largest(windows) <= memory
            && windows.iter().flat_map(Window::sizes).all(|size| size <= device.max_allocation)
    };
    if fit(&windows, device.memory) {
        let count = OVERLAPPED_PARTS.min(largest(&windows) / LEAST_OVERLAPPED);
        let windows = if share.returns && count > 1 { in_parts(count) } else { windows };
        return Some(ShareOfParts { windows, returns: share.returns });
    }
    let mut count = 1;
    while !fit(&windows, device.memory / PARTS_HELD) {
        count *= 2;
        let finer = in_parts(count);
        // What every part needs whole does not shrink.
        let fits = fit(&windows, device.memory);
        let enough =
            if fits { largest(&windows) / PARTS_HELD } else { device.max_allocation.min(device.memory) / 64 };
        if largest(&finer) + enough >= largest(&windows) {
            break;
        }
        windows = finer;
    }
    fit(&windows, device.memory).then_some(ShareOfParts { windows, returns: true })
}

/// Carries out an [`Action::EndShare`](crate::graph::action::Action::EndShare).
pub(super) fn end_share(runtime: &Runtime, parted: &Parted, index: usize) {
    let Some(Gathered { job, errors, seconds }) = parted.end_share(index) else { return };
    let largest =
        job.booking().and_then(|it| it.shares.iter().max_by(|a, b| a.fraction.total_cmp(&b.fraction)));
    let device = largest.and_then(|share| Some(runtime.devices.opened()?.infos[share.device?].id));
    job.set_worker(Some(device.unwrap_or(WorkerId::new("cpu", 0))));
    if let (Some(booking), Some(seconds), true) =
        (job.booking(), seconds, errors.is_empty() && !job.node().has_failure())
    {
        booking.note_shares(&seconds);
    }
    let loss = || overwrites(&job).find_map(|access| access.storage.poison_in(access.region));
    let failure = job.take_failure().or_else(loss).or_else(|| runtime.failure_from(&job, errors));
    runtime.finish(job, failure);
}
