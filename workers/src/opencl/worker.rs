//! One OpenCL device, behind the scheduler's device traits.

use std::collections::HashMap;
use std::sync::Arc;
use std::task::Poll;

use cerium_kernel::worker::{Description, Failures, KernelCalls, ProgramCache, describe};
use cerium_scheduler::device::{
    self, Area, Block, Class, DeviceInfo, Dma, ExtraMemory, Fault, HostArea, Launch, PinnedAllocator,
    Progress, Tag,
};

use super::DiskCache;
use super::compiler::DriverCompiler;
use super::context::Context;
use super::discovery::FoundDevice;
use super::driver::BufferHandle;
use super::failures::FailureWords;
use super::operation::{Direction, Operation};
use super::pinned::Allocator;
use super::queues::Queues;
use super::signals::DivisionTrap;

// The fields are dropped in this order: the queues drain before their memory goes, and builds end before the trap.
pub(super) struct Worker {
    queues: Queues,
    /// Made for the first kernel that checks itself.
    failures: Option<FailureWords>,
    blocks: HashMap<Block, BufferHandle>,
    /// How many blocks have been released. A new block can have the handle of one of those.
    releases: u64,
    programs: ProgramCache,
    /// The kernels of the task that was prepared last, its number of temporaries, and what it can report.
    prepared: Option<(KernelCalls, usize, Option<Failures>)>,
    context: Arc<Context>,
    _trap: Option<DivisionTrap>,
}

impl Worker {
    pub(super) fn open(device: &FoundDevice, cache: Option<DiskCache>) -> Result<Self, Fault> {
        let context = Arc::new(Context::open(device)?);
        Ok(Self {
            queues: Queues::new(&context)?,
            failures: None,
            blocks: HashMap::new(),
            releases: 0,
            programs: ProgramCache::new(
                DriverCompiler::new(Arc::clone(&context), cache),
                device.limits.clone(),
            ),
            prepared: None,
            context,
            _trap: (device.info.class == Class::Cpu).then(DivisionTrap::install),
        })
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
        self.queues.forget(block);
        self.releases += 1;
    }

    unsafe fn load(&mut self, from: HostArea, to: Area) -> Result<Tag, Fault> {
        // SAFETY: the caller's promise is the one needed.
        unsafe { self.queues.transfer(Direction::Load, from, to) }
    }

    unsafe fn store(&mut self, from: Area, to: HostArea) -> Result<Tag, Fault> {
        // SAFETY: the caller's promise is the one needed.
        unsafe { self.queues.transfer(Direction::Store, to, from) }
    }

    unsafe fn copy(&mut self, from: Area, to: Area, after: Option<Tag>) -> Result<Tag, Fault> {
        // SAFETY: the areas are in bounds, and a block is not released while a command uses it.
        unsafe {
            self.queues.compute(Operation::Copy { from, to }, after, [(from.block, false), (to.block, true)])
        }
    }

    unsafe fn clear(&mut self, area: Area) -> Result<Tag, Fault> {
        // SAFETY: the area is in bounds, and a block is not released while a command uses it.
        unsafe { self.queues.compute(Operation::Clear(area), None, [(area.block, true)]) }
    }

    fn test(&mut self, tag: Tag) -> Result<Progress, Fault> {
        match &mut self.failures {
            Some(failures) => failures.test(tag, &mut self.queues),
            None => self.queues.test(tag),
        }
    }

    fn set_timed(&mut self, timed: bool) {
        self.queues.timed = timed;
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
        let Poll::Ready(outcome) = describe(launch, &mut self.programs, launch.waker()) else {
            return Err(Fault::Building);
        };
        let Description { calls, extra, failures } =
            outcome.map_err(|error| Fault::Failed(error.to_string()))?;
        if failures.is_some() && self.failures.is_none() {
            self.failures = Some(FailureWords::new(&self.context, &self.queues)?);
        }
        self.prepared = Some((calls, extra.temporaries.len(), failures));
        Ok(extra)
    }

    unsafe fn launch(
        &mut self,
        launch: &Launch<'_>,
        extra: &[Block],
        after: Option<Tag>,
    ) -> Result<Tag, Fault> {
        let Some((mut calls, temporaries, failures)) = self.prepared.take() else {
            return Err(Fault::Failed("no task was prepared".into()));
        };
        let (temporaries, tables) = extra.split_at(temporaries);
        for call in &mut calls {
            call.resolve(temporaries, tables);
        }
        // Only this queue uses a temporary, and a table is loaded once, before any kernel gets it.
        let uses = launch.blocks();
        let submit = |calls| {
            let operation = Operation::Launch { is_short: launch.is_short(), calls, releases: self.releases };
            // SAFETY: the caller keeps the blocks alive, and the maker of the `Kernel` keeps it in bounds.
            unsafe { self.queues.compute(operation, after, uses) }
        };
        let Some((words, failures)) = self.failures.as_mut().zip(failures) else { return submit(calls) };
        words.watch(failures, |words, index| {
            calls.iter_mut().for_each(|call| call.report_to(words, index));
            submit(calls)
        })
    }
}
