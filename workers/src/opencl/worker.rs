//! One OpenCL device, behind the scheduler's device traits.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::task::{Poll, Wake, Waker};
use std::time::Instant;

use cerium_kernel::worker::{Description, KernelCalls, ProgramCache, describe};
use cerium_scheduler::__private::{DiskCache, Pace};
use cerium_scheduler::Mode;
use cerium_scheduler::ParameterKind::{Slice, Tile};
use cerium_scheduler::device::{
    self, Area, Block, Class, DeviceInfo, Dma, ExtraMemory, Fault, HostArea, Launch, PinnedAllocator,
    Progress, Tag,
};

use super::clock::Clock;
use super::compiler::DriverCompiler;
use super::context::Context;
use super::discovery::Found;
use super::driver::BufferHandle;
use super::hazards::{After, COMPUTE, Hazards, LOADS, STORES};
use super::operation::{Direction, Operation, Transfer};
use super::pinned::Allocator;
use super::queue::{Command, Queue};
use super::signals::DivisionTrap;
use super::staging::{Bounce, Staging};

fn tag(queue: usize, number: u64) -> Tag {
    Tag(number << 2 | queue as u64)
}

fn untag(tag: Tag) -> (usize, u64) {
    ((tag.0 & 3) as usize, tag.0 >> 2)
}

/// A command that has not been given to its queue.
struct Request {
    operation: Operation,
    /// It is a transfer of pinned memory.
    is_pinned: bool,
    after: After,
    timed: bool,
}

// The fields are dropped in this order: transfers and queues drain before their memory goes.
pub(super) struct Worker {
    staging: Staging,
    queues: [Queue; 3],
    /// The end of each queue, held back because the first of these must come after what no event stands for.
    held: [VecDeque<Request>; 3],
    /// `None` if the driver lets queues share a buffer.
    hazards: Option<Hazards>,
    blocks: HashMap<Block, BufferHandle>,
    /// How many blocks have been released. A new block can have the handle of one of those.
    releases: u64,
    programs: ProgramCache,
    /// The kernels of the task that was prepared last, and its number of temporaries.
    prepared: Option<(KernelCalls, usize)>,
    timed: bool,
    clock: Clock,
    context: Arc<Context>,
    _trap: Option<DivisionTrap>,
}

impl Worker {
    pub(super) fn open(device: &Found, cache: Option<DiskCache>) -> Result<Self, Fault> {
        let context = Arc::new(Context::open(device)?);
        Ok(Self {
            staging: Staging::new(Arc::clone(&context))?,
            queues: [Queue::new(&context)?, Queue::new(&context)?, Queue::new(&context)?],
            held: Default::default(),
            hazards: (!device.quirks.shares_buffers).then(Hazards::default),
            blocks: HashMap::new(),
            releases: 0,
            programs: ProgramCache::new(
                DriverCompiler::new(Arc::clone(&context), cache),
                device.limits.clone(),
            ),
            prepared: None,
            timed: false,
            clock: Clock::default(),
            context,
            _trap: (device.info.class == Class::Cpu).then(DivisionTrap::install),
        })
    }

    /// # Safety
    /// Both areas are in bounds, and left alone until the tag is done.
    unsafe fn transfer(&mut self, direction: Direction, host: HostArea, area: Area) -> Result<Tag, Fault> {
        let index = if direction == Direction::Load { LOADS } else { STORES };
        let operation = Operation::Transfer(Transfer::new(direction, host, area));
        let request =
            Request { operation, is_pinned: host.pinned, after: After::default(), timed: self.timed };
        // SAFETY: the caller vouches for both areas.
        unsafe { self.submit(index, request, [(area.block, index == LOADS)]) }
    }

    /// # Safety
    /// As for [`submit`](Self::submit).
    unsafe fn compute(
        &mut self,
        operation: Operation,
        load: Option<Tag>,
        uses: impl IntoIterator<Item = (Block, bool)>,
    ) -> Result<Tag, Fault> {
        let after = [load.map(|load| untag(load).1), None, None];
        // SAFETY: the caller vouches for the memory.
        unsafe {
            self.submit(COMPUTE, Request { operation, is_pinned: false, after, timed: self.timed }, uses)
        }
    }

    /// Starts a command, or holds it back. `uses` are its blocks, each with whether it is written.
    ///
    /// # Safety
    /// All its memory is in bounds, and lives until the tag is done. Nothing else touches its host memory till then.
    unsafe fn submit(
        &mut self,
        index: usize,
        mut request: Request,
        uses: impl IntoIterator<Item = (Block, bool)>,
    ) -> Result<Tag, Fault> {
        let number = self.queues[index].next() + self.held[index].len() as u64;
        if let Some(hazards) = &mut self.hazards {
            for (block, writes) in uses {
                hazards.add((index, number), block, writes, &mut request.after);
            }
        }
        let mut pace = Pace::new();
        loop {
            self.start_held();
            if self.held[index].is_empty() && self.can_start(index, &request) {
                break;
            }
            // An untried launch waits here, so that a refusal comes before any task is queued behind it.
            if !request.operation.is_untried() {
                self.held[index].push_back(request);
                return Ok(tag(index, number));
            }
            pace.pause();
        }
        // SAFETY: the caller vouches for the memory.
        match unsafe { self.start(index, request, None) } {
            Ok(command) => Ok(tag(index, self.queues[index].push(command))),
            Err(fault) => {
                // Its number is used up, since the hazards have it.
                self.queues[index].skip();
                Err(fault)
            }
        }
    }

    fn can_start(&mut self, index: usize, request: &Request) -> bool {
        // A kernel waits for a load's event, and a load that is not staged is on that event's queue.
        let follows_events = match &request.operation {
            Operation::Transfer(transfer) => {
                index == LOADS && (request.is_pinned || self.staging.has_slot_for(transfer))
            }
            _ => true,
        };
        self.queues.iter_mut().zip(request.after).enumerate().all(|(other, (queue, number))| match number {
            None => true,
            Some(number) if other == LOADS && follows_events => {
                number < queue.next() && !queue.is_staging(number)
            }
            Some(number) => queue.is_over(number),
        })
    }

    /// The caller pushes the command. It is `released` now if it was held back.
    ///
    /// # Safety
    /// As for [`submit`](Self::submit).
    unsafe fn start(
        &mut self,
        index: usize,
        request: Request,
        released: Option<Instant>,
    ) -> Result<Command, Fault> {
        let Request { operation, is_pinned, after, timed } = request;
        let Operation::Transfer(transfer) = operation else {
            let after = after[LOADS].and_then(|load| self.queues[LOADS].last_event(load));
            // SAFETY: the caller vouches for the memory.
            return unsafe { self.queues[index].start(operation, after, timed) }
                .map(|it| Command::Started(it, None));
        };
        // SAFETY: the caller vouches for both areas until the command is reported, and a slot is kept as long.
        unsafe {
            let bounce = if is_pinned { None } else { self.staging.bounce(transfer)? };
            if bounce.is_none() && !is_pinned {
                return Ok(Command::Staged {
                    staged: self.staging.start(transfer)?,
                    timed: timed || released.is_some(),
                });
            }
            let (queue, direct) = (&mut self.queues[index], bounce.as_ref().map_or(transfer, Bounce::packed));
            match queue.start(Operation::Transfer(direct), None, timed) {
                Ok(mut started) => {
                    started.released = released;
                    // Another queue may wait for this one. If the flush fails, a test repeats it and reports that.
                    let _ = queue.flush();
                    Ok(Command::Started(started, bounce.map(Box::new)))
                }
                Err(fault) => {
                    bounce.into_iter().for_each(|bounce| self.staging.finish(bounce, Some(&fault)));
                    Err(fault)
                }
            }
        }
    }

    fn start_held(&mut self) {
        for index in [LOADS, COMPUTE, STORES] {
            while let Some(request) = self.held[index].pop_front() {
                if !self.can_start(index, &request) {
                    self.held[index].push_front(request);
                    break;
                }
                // SAFETY: the caller of `submit` vouched for the memory, and the tag is not done yet.
                let command = unsafe { self.start(index, request, Some(Instant::now())) };
                self.queues[index].push(command.unwrap_or_else(Command::Failed));
                // The scheduler may be testing only another queue just now.
                let _ = self.queues[index].flush();
            }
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
        self.hazards.iter_mut().for_each(|hazards| hazards.forget(block));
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
        unsafe { self.compute(Operation::Copy { from, to }, after, [(from.block, false), (to.block, true)]) }
    }

    unsafe fn clear(&mut self, area: Area) -> Result<Tag, Fault> {
        // SAFETY: the area is in bounds, and a block is not released while a command uses it.
        unsafe { self.compute(Operation::Clear(area), None, [(area.block, true)]) }
    }

    fn test(&mut self, tag: Tag) -> Result<Progress, Fault> {
        self.start_held();
        let (index, number) = untag(tag);
        let queue = &mut self.queues[index];
        if number >= queue.next() && !self.held[index].is_empty() {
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
        struct Unpark(std::thread::Thread);

        impl Wake for Unpark {
            fn wake(self: Arc<Self>) {
                self.0.unpark();
            }
        }

        let mut described = describe(launch, &mut self.programs, Waker::noop());
        let Description { calls, extra } = loop {
            if let Poll::Ready(outcome) = described {
                break outcome.map_err(|error| Fault::Failed(error.to_string()))?;
            }
            described =
                describe(launch, &mut self.programs, &Arc::new(Unpark(std::thread::current())).into());
            if described.is_pending() {
                std::thread::park();
            }
        };
        self.prepared = Some((calls, extra.temporaries.len()));
        Ok(extra)
    }

    unsafe fn launch(
        &mut self,
        launch: &Launch<'_>,
        extra: &[Block],
        after: Option<Tag>,
    ) -> Result<Tag, Fault> {
        let Some((mut calls, temporaries)) = self.prepared.take() else {
            return Err(Fault::Failed("no task was prepared".into()));
        };
        let (temporaries, tables) = extra.split_at(temporaries);
        for call in &mut calls {
            call.resolve(temporaries, tables);
        }
        let operation =
            Operation::Launch { task: launch.shapes().task().id(), calls, releases: self.releases };
        // Only this queue uses a temporary, and a table is loaded once, before any kernel gets it.
        let uses = launch.shapes().parameters().iter().enumerate().filter_map(|(index, parameter)| {
            let is_read_only = matches!(parameter.kind(), Slice(Mode::Read) | Tile(Mode::Read));
            Some((launch.area(index)?.block, !is_read_only))
        });
        // SAFETY: the caller keeps the blocks alive, and the maker of the `Kernel` keeps it in bounds.
        unsafe { self.compute(operation, after, uses) }
    }
}
