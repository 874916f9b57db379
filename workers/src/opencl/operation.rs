//! The commands that go on a queue, as OpenCL calls.

use std::ffi::c_void;
use std::ops::Range;
use std::ptr;

use cerium_kernel::worker::{KernelCall, KernelCalls};
use cerium_scheduler::device::{Area, Block, Fault, HostArea};
use opencl3::command_queue::{self as cl, CL_NON_BLOCKING};
use opencl3::memory::{CL_MEM_SIZE, get_mem_object_info};
use opencl3::types::{cl_event, cl_mem};

use super::context::Context;
use super::driver::{BufferHandle, ErrorCode, Event, QueueHandle, wait_list};
use super::kernel;

/// A block's number is its buffer's handle.
pub(super) fn buffer_of(block: Block) -> cl_mem {
    ptr::with_exposed_provenance_mut(block.0)
}

pub(super) fn block_of(buffer: &BufferHandle) -> Block {
    Block(buffer.raw().expose_provenance())
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Direction {
    Load,
    Store,
}

/// Rows of bytes to move between the host and the device.
#[derive(Clone, Copy)]
pub(super) struct Transfer {
    pub(super) direction: Direction,
    pub(super) device: Area,
    pub(super) host: *mut u8,
    pub(super) host_stride: usize,
}

// SAFETY: whoever starts a transfer gives up its host memory, to any thread, until it is done.
unsafe impl Send for Transfer {}

impl Transfer {
    /// Joins rows that have no gap between them on either side.
    pub(super) fn new(direction: Direction, host: HostArea, mut device: Area) -> Self {
        let mut host_stride = host.stride;
        if device.rows == 1 || (device.stride == device.width && host_stride == device.width) {
            (device.width, device.rows) = (device.width * device.rows, 1);
            (device.stride, host_stride) = (device.width, device.width);
        }
        Self { direction, device, host: host.start, host_stride }
    }

    pub(super) fn bytes(&self) -> usize {
        self.device.width * self.device.rows
    }

    pub(super) fn action(&self) -> &'static str {
        match self.direction {
            Direction::Load => "copying to the device",
            Direction::Store => "copying from the device",
        }
    }

    fn rows(&self, rows: Range<usize>) -> Self {
        let host = self.host.wrapping_add(rows.start * self.host_stride);
        let host_stride = if rows.len() == 1 { self.device.width } else { self.host_stride };
        Self { device: rows_of(self.device, rows), host, host_stride, ..*self }
    }

    /// # Safety
    /// Both sides are in bounds, and left alone until the event is complete.
    pub(super) unsafe fn enqueue(&self, queue: &QueueHandle, after: &[cl_event]) -> Result<Event, ErrorCode> {
        // SAFETY: the rows are among those that the caller vouches for.
        in_rectangles(&[self.device], queue, after, |rows, after| unsafe {
            self.rows(rows).enqueue_one(queue, after)
        })
    }

    /// # Safety
    /// As [`enqueue`](Self::enqueue).
    unsafe fn enqueue_one(&self, queue: &QueueHandle, after: &[cl_event]) -> Result<Event, ErrorCode> {
        let queue = queue.raw();
        let (count, list) = wait_list(after);
        let area = self.device;
        let buffer = buffer_of(area.block);
        let host = self.host.cast::<c_void>();
        let (origin, host_origin, region) = (origin(area), [0; 3], [area.width, area.rows, 1]);
        // Reads and writes take the same arguments.
        macro_rules! enqueue {
            ($run:path, $rectangle:path) => {
                if self.host_stride == area.width && is_contiguous(area) {
                    $run(queue, buffer, CL_NON_BLOCKING, area.offset, self.bytes(), host, count, list)
                } else {
                    let at = origin.as_ptr();
                    let host_at = host_origin.as_ptr();
                    let size = region.as_ptr();
                    let pitch = area.stride;
                    let host_pitch = self.host_stride;
                    $rectangle(
                        queue,
                        buffer,
                        CL_NON_BLOCKING,
                        at,
                        host_at,
                        size,
                        pitch,
                        0,
                        host_pitch,
                        0,
                        host,
                        count,
                        list,
                    )
                }
            };
        }
        // SAFETY: the caller vouches for the memory, and the event has no other owner.
        unsafe {
            Ok(Event::own(match self.direction {
                Direction::Load => enqueue!(cl::enqueue_write_buffer, cl::enqueue_write_buffer_rect),
                Direction::Store => enqueue!(cl::enqueue_read_buffer, cl::enqueue_read_buffer_rect),
            }?))
        }
    }
}

/// How a launch is given to the driver.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Pace {
    Long,
    /// Its end may be learnt from a later command's.
    Short,
    /// It is short, and if many like it follow each other the feeder takes them.
    InRun,
}

/// What one tag stands for.
#[expect(clippy::large_enum_variant, reason = "a launch is the common case, and must not allocate")]
pub(super) enum Operation {
    Transfer(Transfer),
    Copy {
        from: Area,
        to: Area,
    },
    Clear(Area),
    /// A task's kernels, and how many blocks had been released when their arguments were resolved.
    Launch {
        pace: Pace,
        calls: KernelCalls,
        releases: u64,
    },
}

/// The events of an operation's first and last commands. A single command is the last.
#[derive(Default)]
pub(super) struct Events {
    pub(super) first: Option<Event>,
    pub(super) last: Option<Event>,
}

/// Which events a launch is to have. Other operations always get their last.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum WantedEvents {
    None,
    End,
    StartAndEnd,
}

impl Operation {
    pub(super) fn action(&self) -> &'static str {
        match self {
            Self::Transfer(transfer) => transfer.action(),
            Self::Copy { .. } => "copying within the device",
            Self::Clear(_) => "clearing device memory",
            Self::Launch { .. } => "running the kernel",
        }
    }

    /// Whether it begins with a launch of a kind that the driver has not yet accepted.
    pub(super) fn is_untried(&self) -> bool {
        matches!(self, Self::Launch { calls, .. } if calls.first().is_some_and(kernel::is_untried))
    }

    pub(super) fn pace(&self) -> Pace {
        if let Self::Launch { pace, .. } = self { *pace } else { Pace::Long }
    }

    /// Queues the operation behind the events. After an error, nothing of it is running.
    ///
    /// # Safety
    /// All its memory is in bounds, and lives until it has finished.
    pub(super) unsafe fn enqueue(
        &self,
        context: &Context,
        queue: &QueueHandle,
        after: &[cl_event],
        wanted: WantedEvents,
    ) -> Result<Events, Fault> {
        // SAFETY: the caller vouches for the memory.
        let event = unsafe {
            match self {
                Self::Transfer(transfer) => transfer.enqueue(queue, after),
                Self::Copy { from, to } => in_rectangles(&[*from, *to], queue, after, |rows, after| {
                    copy(queue, rows_of(*from, rows.clone()), rows_of(*to, rows), after)
                }),
                Self::Clear(area) => zero(queue, buffer_of(area.block), area.offset, area.width, after),
                Self::Launch { calls, .. } if calls.is_empty() => queue.barrier(after),
                Self::Launch { calls, releases, .. } => {
                    return launch(calls, context, queue, after, wanted, *releases);
                }
            }
        };
        event
            .map(|last| Events { first: None, last: Some(last) })
            .map_err(|code| context.fault(self.action(), code))
    }
}

/// Queues a task's calls in order. If the driver rejects the first, nothing has run, so the task is only refused.
///
/// # Safety
/// As for [`kernel::enqueue`].
unsafe fn launch(
    calls: &[KernelCall],
    context: &Context,
    queue: &QueueHandle,
    after: &[cl_event],
    wanted: WantedEvents,
    releases: u64,
) -> Result<Events, Fault> {
    let mut events = Events::default();
    for (index, call) in calls.iter().enumerate() {
        let is_first = index == 0;
        let is_last = index + 1 == calls.len();
        let wants_event = match wanted {
            WantedEvents::None => false,
            WantedEvents::End => is_last,
            WantedEvents::StartAndEnd => is_first || is_last,
        };
        let after = if is_first { after } else { &[] };
        // SAFETY: the caller's promise is the one needed.
        match unsafe { kernel::enqueue(call, context, queue, after, wants_event, releases) } {
            Ok(event) if is_last => events.last = event,
            Ok(event) if is_first => events.first = event,
            Ok(_) => {}
            Err(fault @ (Fault::Failed(_) | Fault::OutOfMemory(_))) if is_first => {
                return Err(Fault::Refused(fault.to_string()));
            }
            Err(fault) => return Err(context.halt(queue, fault)),
        }
    }
    Ok(events)
}

fn is_contiguous(area: Area) -> bool {
    area.rows == 1 || area.stride == area.width
}

fn rows_of(mut area: Area, rows: Range<usize>) -> Area {
    (area.offset, area.rows) = (area.offset + rows.start * area.stride, rows.len());
    if area.rows == 1 {
        area.stride = area.width;
    }
    area
}

/// Queues a command for all the rows of areas of one shape. NVIDIA's driver refuses a rectangle if the block ends before the
/// stride of its last row does, so such a row goes by itself.
fn in_rectangles(
    areas: &[Area],
    queue: &QueueHandle,
    after: &[cl_event],
    enqueue: impl Fn(Range<usize>, &[cl_event]) -> Result<Event, ErrorCode>,
) -> Result<Event, ErrorCode> {
    let rows = areas[0].rows;
    for area in areas.iter().filter(|area| !is_contiguous(**area)) {
        let size = usize::from(get_mem_object_info(buffer_of(area.block), CL_MEM_SIZE)?);
        if (area.offset / area.stride + rows) * area.stride > size {
            enqueue(rows - 1..rows, after)?;
            return enqueue(0..rows - 1, &[]).inspect_err(|_| _ = queue.finish());
        }
    }
    enqueue(0..rows, after)
}

fn origin(area: Area) -> [usize; 3] {
    [area.offset % area.stride, area.offset / area.stride, 0]
}

/// # Safety
/// Both blocks are live.
unsafe fn copy(queue: &QueueHandle, from: Area, to: Area, after: &[cl_event]) -> Result<Event, ErrorCode> {
    let queue = queue.raw();
    let source = buffer_of(from.block);
    let target = buffer_of(to.block);
    let (count, list) = wait_list(after);
    let from_origin = origin(from);
    let to_origin = origin(to);
    let region = [from.width, from.rows, 1];
    // SAFETY: the driver checks the bounds of live buffers, and the event has no other owner.
    unsafe {
        Ok(Event::own(if is_contiguous(from) && is_contiguous(to) {
            cl::enqueue_copy_buffer(
                queue,
                source,
                target,
                from.offset,
                to.offset,
                from.width * from.rows,
                count,
                list,
            )
        } else {
            let at = from_origin.as_ptr();
            let to_at = to_origin.as_ptr();
            let size = region.as_ptr();
            cl::enqueue_copy_buffer_rect(
                queue,
                source,
                target,
                at,
                to_at,
                size,
                from.stride,
                0,
                to.stride,
                0,
                count,
                list,
            )
        }?))
    }
}

/// # Safety
/// The buffer is live.
pub(super) unsafe fn zero(
    queue: &QueueHandle,
    buffer: cl_mem,
    offset: usize,
    bytes: usize,
    after: &[cl_event],
) -> Result<Event, ErrorCode> {
    static ZERO: u32 = 0;
    let pattern = ptr::from_ref(&ZERO).cast();
    let (count, list) = wait_list(after);
    let unit = if (offset | bytes).is_multiple_of(4) { 4 } else { 1 };
    // SAFETY: the driver checks the bounds of a live buffer, and the event has no other owner.
    unsafe {
        Ok(Event::own(cl::enqueue_fill_buffer(
            queue.raw(),
            buffer,
            pattern,
            unit,
            offset,
            bytes,
            count,
            list,
        )?))
    }
}
