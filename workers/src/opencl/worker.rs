//! One OpenCL device, behind the scheduler's device traits.

use std::collections::HashMap;
use std::sync::Arc;
use std::task::Poll;

use cerium_kernel::worker::{
    Blocks, Description, KernelCalls, ProgramCache, Words, describe, describe_sequence,
};
use cerium_scheduler::device::{
    self, Area, Block, Class, DeviceInfo, Dma, ExtraMemory, Fault, HostArea, Launch, PinnedAllocator,
    Prepared, Progress, Sequence, Tag,
};
use rustc_hash::FxHashMap;

use super::DiskCache;
use super::compiler::DriverCompiler;
use super::context::Context;
use super::discovery::FoundDevice;
use super::driver::BufferHandle;
use super::operation::{Direction, Operation, Pace, block_of};
use super::pinned::Allocator;
use super::queues::{Place, Queues};
use super::sequence::{Issuer, PreparedSequence};
use super::signals::DivisionTrap;
use super::underway::Underway;
use super::words::WordPools;

// The fields are dropped in this order: the queues drain before their memory goes, and builds end before the trap.
pub(super) struct Worker {
    queues: Queues,
    /// Where the next launch, copy or clear goes.
    place: Place,
    words: WordPools,
    underway: FxHashMap<Tag, Underway>,
    blocks: HashMap<Block, BufferHandle>,
    /// How many blocks have been released. A new block can have the handle of one of those.
    releases: u64,
    programs: ProgramCache,
    /// The kernels of the task that was prepared last, its number of temporaries, and the words that it takes.
    prepared: Option<(KernelCalls, usize, Option<Arc<Words>>)>,
    context: Arc<Context>,
    _trap: Option<DivisionTrap>,
}

impl Worker {
    pub(super) fn open(device: &FoundDevice, cache: Option<DiskCache>) -> Result<Self, Fault> {
        let context = Arc::new(Context::open(device)?);
        let queues = Queues::new(&context)?;
        Ok(Self {
            words: WordPools::new(&context, &queues),
            queues,
            place: Place::default(),
            underway: FxHashMap::default(),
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

    /// The place that was selected, behind a load too.
    fn place_after(&mut self, load: Option<Tag>) -> Place {
        self.place.after.extend(load);
        self.place.take()
    }
}

// SAFETY: each command is given only its own areas, and is reported once the driver and the staging threads have
// let go of them. Blocks are zeroed when allocated, so a store writes initialised bytes.
unsafe impl Dma for Worker {
    fn allocate(&mut self, bytes: usize) -> Result<Block, Fault> {
        let buffer = self.context.allocate(bytes)?;
        let block = block_of(&buffer);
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
        unsafe { self.queues.transfer(Direction::Load, from, to, self.place.timed) }
    }

    unsafe fn store(&mut self, from: Area, to: HostArea) -> Result<Tag, Fault> {
        // SAFETY: the caller's promise is the one needed.
        unsafe { self.queues.transfer(Direction::Store, to, from, self.place.timed) }
    }

    unsafe fn copy(&mut self, from: Area, to: Area, after: Option<Tag>) -> Result<Tag, Fault> {
        let place = self.place_after(after);
        // SAFETY: the areas are in bounds, and a block is not released while a command uses it.
        unsafe {
            self.queues.compute(Operation::Copy { from, to }, place, [(from.block, false), (to.block, true)])
        }
    }

    unsafe fn clear(&mut self, area: Area) -> Result<Tag, Fault> {
        // SAFETY: the area is in bounds, and a block is not released while a command uses it.
        unsafe { self.queues.compute(Operation::Clear(area), self.place.take(), [(area.block, true)]) }
    }

    fn test(&mut self, tag: Tag) -> Result<Progress, Fault> {
        let Some(underway) = self.underway.get_mut(&tag) else { return self.queues.test(tag) };
        let progress = underway.test(&mut self.queues, &mut self.words, self.releases);
        if !matches!(progress, Ok(Progress::Pending | Progress::Advanced)) {
            self.underway.remove(&tag);
        }
        progress
    }

    fn set_timed(&mut self, timed: bool) {
        self.place.timed = timed;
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
        let Description { calls, extra, words } =
            outcome.map_err(|error| Fault::Failed(error.to_string()))?;
        self.prepared = Some((calls, extra.temporaries.len(), words));
        Ok(extra)
    }

    unsafe fn launch(
        &mut self,
        launch: &Launch<'_>,
        extra: &[Block],
        after: Option<Tag>,
    ) -> Result<Tag, Fault> {
        let place = self.place_after(after);
        let Some((mut calls, temporaries, words)) = self.prepared.take() else {
            return Err(Fault::Failed("no task was prepared".into()));
        };
        let (slot, address) = words.as_ref().map(|words| self.words.take(words.count())).transpose()?.unzip();
        let (temporaries, tables) = extra.split_at(temporaries);
        let blocks = Blocks { temporaries, tables, words: address };
        calls.iter_mut().for_each(|call| call.resolve(&blocks));
        let pace = if launch.is_short() { Pace::InRun } else { Pace::Long };
        let operation = Operation::Launch { pace, calls, releases: self.releases };
        // Only this queue uses a temporary, and a table is loaded once, before any kernel gets it.
        // SAFETY: the caller keeps the blocks alive, and the maker of the `Kernel` keeps it in bounds.
        let launched = unsafe { self.queues.compute(operation, place, launch.blocks()) };
        match (&launched, slot.zip(words)) {
            (&Ok(tag), Some((slot, words))) => {
                _ = self.underway.insert(tag, Underway::of_task(tag, slot, words, &mut self.words))
            }
            (Err(_), Some((slot, _))) => self.words.give_back(slot, false),
            (_, None) => {}
        }
        launched
    }

    fn compute_queues(&self) -> usize {
        self.queues.compute_queues()
    }

    fn leaves_room(&self) -> bool {
        let mut calls = self.prepared.iter().flat_map(|(calls, ..)| calls);
        calls.all(|call| call.leaves_room(&self.context.device.limits))
    }

    fn select_queue(&mut self, queue: usize, after: &[Tag]) {
        (self.place.queue, self.place.after) = (queue, after.into());
    }

    fn prepare_sequence(&mut self, sequence: &Sequence<'_>) -> Result<Option<Prepared>, Fault> {
        let Poll::Ready(outcome) = describe_sequence(sequence, &mut self.programs) else {
            return Err(Fault::Building);
        };
        let mut description = outcome.map_err(|error| Fault::Failed(error.to_string()))?;
        let (extra, limits) = (std::mem::take(&mut description.extra), &self.context.device.limits);
        let leaves_room = description.steps.iter().flatten().all(|shared| shared.call.leaves_room(limits));
        let temporaries = extra.temporaries.len();
        let mut prepared = Prepared::new(PreparedSequence::new(sequence, description, temporaries));
        (prepared.extra, prepared.leaves_room) = (extra, leaves_room);
        Ok(Some(prepared))
    }

    unsafe fn launch_sequence(
        &mut self,
        prepared: &Prepared,
        rounds: usize,
        extra: &[Block],
        after: Option<Tag>,
    ) -> Result<Tag, Fault> {
        let place = self.place_after(after);
        let Ok(sequence) = Arc::clone(&prepared.native).downcast::<PreparedSequence>() else {
            return Err(Fault::Refused("the sequence was prepared by another worker".into()));
        };
        let words = sequence.description.words.clone();
        let (slot, address) = words.as_ref().map(|words| self.words.take(words.count())).transpose()?.unzip();
        let issuer = Issuer {
            sequence,
            extra: extra.into(),
            words: address,
            place,
            is_first: true,
            releases: self.releases,
        };
        // SAFETY: the caller keeps the blocks alive until the tag is done, and the slot is given back only then.
        match unsafe {
            Underway::of_sequence(issuer, slot.zip(words), rounds, &mut self.queues, &mut self.words)
        } {
            Ok((tag, underway)) => {
                self.underway.insert(tag, underway);
                Ok(tag)
            }
            Err(fault) => {
                slot.into_iter().for_each(|slot| self.words.give_back(slot, false));
                Err(fault)
            }
        }
    }
}
