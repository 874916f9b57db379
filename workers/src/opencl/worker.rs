//! One OpenCL device, behind the scheduler's device traits.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use cerium_scheduler::__private::DiskCache;
use cerium_scheduler::device::{
    self, Area, Block, DeviceInfo, Dma, ExtraMemory, Fault, HostArea, Launch, PinnedAllocator, Progress, Tag,
};

use super::Kernel;
use super::clock::Clock;
use super::context::Context;
use super::discovery::Found;
use super::driver::BufferHandle;
use super::launcher::Launcher;
use super::operation::{Direction, Operation, Transfer};
use super::pinned::Allocator;
use super::programs::Programs;
use super::queue::{Command, Queue};
use super::staging::Staging;
use super::step::Steps;

const LOADS: usize = 0;
const COMPUTE: usize = 1;
const STORES: usize = 2;

fn tag(queue: usize, number: u64) -> Tag {
    Tag(number << 2 | queue as u64)
}

fn untag(tag: Tag) -> (usize, u64) {
    ((tag.0 & 3) as usize, tag.0 >> 2)
}

/// A command for the compute queue.
struct Compute {
    operation: Operation,
    /// The number of the last load that it needs.
    after: Option<u64>,
    timed: bool,
}

// The fields are dropped in this order: transfers and queues drain before their memory goes.
pub(super) struct Worker {
    staging: Staging,
    queues: [Queue; 3],
    /// The end of the compute queue, held back because the first of these needs a load that is being staged.
    held: VecDeque<Compute>,
    blocks: HashMap<Block, BufferHandle>,
    /// How many blocks have been released. A new block can have the handle of one of those.
    releases: u64,
    programs: Programs,
    /// The kernels of the task that was prepared last, and its number of temporaries.
    prepared: Option<(Steps, usize)>,
    timed: bool,
    clock: Clock,
    context: Arc<Context>,
}

impl Worker {
    pub(super) fn open(device: &Found, cache: Option<DiskCache>) -> Result<Self, Fault> {
        let context = Arc::new(Context::open(device)?);
        Ok(Self {
            staging: Staging::new(Arc::clone(&context))?,
            queues: [Queue::new(&context)?, Queue::new(&context)?, Queue::new(&context)?],
            held: VecDeque::new(),
            blocks: HashMap::new(),
            releases: 0,
            programs: Programs::new(Arc::clone(&context), cache),
            prepared: None,
            timed: false,
            clock: Clock::default(),
            context,
        })
    }

    /// # Safety
    /// Both areas are in bounds, and left alone until the tag is done.
    unsafe fn transfer(&mut self, direction: Direction, host: HostArea, area: Area) -> Result<Tag, Fault> {
        let index = if direction == Direction::Load { LOADS } else { STORES };
        let (queue, timed, transfer) =
            (&mut self.queues[index], self.timed, Transfer::new(direction, host, area));
        // SAFETY: the caller vouches for both areas until the command is reported, and a slot is kept as long.
        let command = unsafe {
            if host.pinned {
                Command::Started(queue.start(Operation::Transfer(transfer), None, timed)?, None)
            } else if let Some(bounce) = self.staging.bounce(transfer)? {
                match queue.start(Operation::Transfer(bounce.packed()), None, timed) {
                    Ok(started) => Command::Started(started, Some(Box::new(bounce))),
                    Err(fault) => {
                        self.staging.finish(bounce, false);
                        return Err(fault);
                    }
                }
            } else {
                Command::Staged { staged: self.staging.start(transfer)?, timed }
            }
        };
        // Another queue may wait for this one. If the flush fails, a test repeats it and reports that.
        let _ = queue.flush();
        Ok(tag(index, queue.push(command)))
    }

    /// # Safety
    /// All the operation's memory is in bounds, and lives until the tag is done.
    unsafe fn compute(&mut self, operation: Operation, after: Option<Tag>) -> Result<Tag, Fault> {
        let compute = Compute { operation, after: after.map(|load| untag(load).1), timed: self.timed };
        self.start_held();
        let number = self.queues[COMPUTE].next() + self.held.len() as u64;
        if self.held.is_empty() && self.can_start(&compute) {
            // SAFETY: the caller vouches for the memory.
            unsafe { self.start(compute) }?;
        } else {
            self.held.push_back(compute);
        }
        Ok(tag(COMPUTE, number))
    }

    fn can_start(&self, compute: &Compute) -> bool {
        compute.after.is_none_or(|load| !self.queues[LOADS].is_staging(load))
    }

    /// # Safety
    /// As for [`compute`](Self::compute).
    unsafe fn start(&mut self, compute: Compute) -> Result<(), Fault> {
        let after = compute.after.and_then(|load| self.queues[LOADS].last_event(load));
        // SAFETY: the caller vouches for the memory.
        let started = unsafe { self.queues[COMPUTE].start(compute.operation, after, compute.timed) }?;
        self.queues[COMPUTE].push(Command::Started(started, None));
        Ok(())
    }

    fn start_held(&mut self) {
        while self.held.front().is_some_and(|compute| self.can_start(compute)) {
            let Some(compute) = self.held.pop_front() else { break };
            // SAFETY: the caller of `compute` vouched for the memory, and the tag is not done yet.
            if let Err(fault) = unsafe { self.start(compute) } {
                self.queues[COMPUTE].push(Command::Failed(fault));
            }
            // The scheduler may be testing only loads just now.
            let _ = self.queues[COMPUTE].flush();
        }
    }
}

// SAFETY: each command is given only its own areas, and is reported once the driver and the staging threads have
// let go of them. Blocks are zeroed when allocated, so a store writes initialised bytes.
unsafe impl Dma for Worker {
    fn allocate(&mut self, bytes: usize) -> Result<Block, Fault> {
        let buffer = self.context.allocate(bytes)?;
        let block = Block(buffer.raw().expose_provenance());
        self.blocks.insert(block, buffer);
        Ok(block)
    }

    unsafe fn release(&mut self, block: Block) {
        self.blocks.remove(&block);
        self.releases += 1;
    }

    unsafe fn load(&mut self, from: HostArea, to: Area) -> Result<Tag, Fault> {
        // SAFETY: the caller's promise is the one needed.
        unsafe { self.transfer(Direction::Load, from, to) }
    }

    unsafe fn store(&mut self, from: Area, to: HostArea) -> Result<Tag, Fault> {
        // SAFETY: the caller's promise is the one needed.
        unsafe { self.transfer(Direction::Store, to, from) }
    }

    unsafe fn copy(&mut self, from: Area, to: Area, after: Option<Tag>) -> Result<Tag, Fault> {
        // SAFETY: the areas are in bounds, and a block is not released while a command uses it.
        unsafe { self.compute(Operation::Copy { from, to }, after) }
    }

    unsafe fn clear(&mut self, area: Area) -> Result<Tag, Fault> {
        // SAFETY: the area is in bounds, and a block is not released while a command uses it.
        unsafe { self.compute(Operation::Clear(area), None) }
    }

    fn test(&mut self, tag: Tag) -> Result<Progress, Fault> {
        self.start_held();
        let (index, number) = untag(tag);
        let queue = &mut self.queues[index];
        if index == COMPUTE && number >= queue.next() && !self.held.is_empty() {
            return Ok(Progress::Pending);
        }
        queue.test(number, &mut self.staging, &mut self.clock)
    }

    fn set_timed(&mut self, timed: bool) {
        self.timed = timed;
    }
}

// SAFETY: a kernel is given only the task's own memory, read-only parts through `const` pointers, and whoever
// made the `Kernel` promised that it stays within that.
unsafe impl device::Worker for Worker {
    fn info(&self) -> DeviceInfo {
        self.context.device.info.clone()
    }

    fn pinned_allocator(&self) -> Option<Arc<dyn PinnedAllocator>> {
        Some(Arc::new(Allocator(Arc::clone(&self.context))))
    }

    fn prepare(&mut self, launch: &Launch<'_>) -> Result<ExtraMemory, Fault> {
        self.prepared = None;
        let Some(kernel) = launch.shapes().task().implementation::<Kernel>() else {
            return Err(Fault::Failed("the task has no OpenCL kernel".into()));
        };
        let mut launcher = Launcher::new(launch, &self.programs);
        kernel.describe(&mut launcher).map_err(|error| Fault::Failed(error.to_string()))?;
        let (steps, extra) = launcher.finish();
        self.prepared = Some((steps, extra.temporaries.len()));
        Ok(extra)
    }

    unsafe fn launch(
        &mut self,
        launch: &Launch<'_>,
        extra: &[Block],
        after: Option<Tag>,
    ) -> Result<Tag, Fault> {
        let Some((mut steps, temporaries)) = self.prepared.take() else {
            return Err(Fault::Failed("no task was prepared".into()));
        };
        let (temporaries, tables) = extra.split_at(temporaries);
        steps.iter_mut().for_each(|step| step.resolve(temporaries, tables));
        let operation =
            Operation::Launch { task: launch.shapes().task().id(), steps, releases: self.releases };
        // SAFETY: the caller keeps the blocks alive, and the maker of the `Kernel` keeps it in bounds.
        unsafe { self.compute(operation, after) }
    }
}
