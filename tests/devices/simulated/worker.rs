//! The simulated device's side of the traits, which checks what it is given.

use std::sync::Arc;

use cerium::Mode;
use cerium::ParameterKind::{Brick, Scalar, Slice, Tile};
use cerium::device::{Area, Block, Class, DeviceInfo, Dma, ExtraMemory, Fault, HostArea, HostDma, Launch};
use cerium::device::{PinnedAllocator, Progress, Tag, Worker};

use super::arguments::{Piece, assembled, pieces_of_brick};
use super::memory::{Blocks, Rows};
use super::pinned::Pinner;
use super::queues::{Operand, Queues};
use super::{Command, Device, Flaw, Kernel, Step};

pub struct Simulator {
    index: usize,
    device: Device,
    blocks: Blocks,
    queues: Queues,
    /// The task that may be launched.
    prepared: Option<u64>,
}

impl Simulator {
    pub fn new(index: usize, device: &Device) -> Self {
        let (blocks, prepared) = Default::default();
        Self { index, device: device.clone(), blocks, queues: Queues::new(device), prepared }
    }

    fn refuse(&self, breach: String) -> Fault {
        self.device.require(false, || breach.clone());
        Fault::Failed(breach)
    }

    fn rows(&self, area: Area) -> Result<Rows, Fault> {
        self.blocks.rows(area, self.device.lends).map_err(|breach| self.refuse(breach))
    }

    /// # Safety
    /// As [`Queues::start`].
    unsafe fn transfer(
        &mut self,
        command: Command,
        from: Rows,
        to: Rows,
        after: Option<Tag>,
    ) -> Result<Tag, Fault> {
        if (from.width, from.count) != (to.width, to.count) {
            return Err(self.refuse(format!("a {command:?} from {from:?} to {to:?}")));
        }
        // SAFETY: nothing writes the source of a load.
        let (device, before) =
            (self.device.clone(), (command == Command::Load).then(|| unsafe { from.read() }));
        let effect = move |values: &mut [Vec<u32>]| {
            device.require(before.is_none_or(|it| it == values[0]), || "the source of a load changed".into());
            values.swap(0, 1);
            Ok(())
        };
        // SAFETY: by the caller's promise.
        unsafe {
            self.queues.start(
                command,
                vec![Operand::read(from), Operand::written(to)],
                after,
                Box::new(effect),
            )
        }
    }
}

impl Drop for Simulator {
    fn drop(&mut self) {
        self.device.require(self.queues.is_empty(), || "a tag was not tested to its end".into());
    }
}

// SAFETY: a command touches only its operands, and is forgotten when its tag is done or has failed.
unsafe impl Dma for Simulator {
    fn lend(&self, host: HostArea) -> Option<Area> {
        HostDma.lend(host).filter(|_| self.device.lends)
    }

    fn allocate(&mut self, bytes: usize) -> Result<Block, Fault> {
        let total = self.device.record().bytes + bytes;
        self.device
            .require(bytes > 0 && total <= self.device.budget, || format!("{bytes} more bytes make {total}"));
        self.queues.pass(Step::Allocate)?;
        let mut record = self.device.record();
        if total > self.device.free {
            record.troubles += 1;
            return Err(Fault::OutOfMemory("another program has the rest".into()));
        }
        (record.bytes, record.peak_bytes) = (total, record.peak_bytes.max(total));
        Ok(self.blocks.allocate(bytes))
    }

    unsafe fn release(&mut self, block: Block) {
        match self.blocks.whole(block) {
            Ok(rows) if self.queues.is_using(rows) => {
                drop(self.refuse(format!("{block:?} is released in use")))
            }
            Ok(rows) => {
                self.blocks.release(block);
                self.device.record().bytes -= rows.width;
            }
            Err(breach) => drop(self.refuse(breach)),
        }
        if self.device.trouble_at(Step::Release).is_some() {
            super::queues::panic();
        }
    }

    unsafe fn load(&mut self, from: HostArea, to: Area) -> Result<Tag, Fault> {
        // SAFETY: by the caller's promise.
        unsafe { self.transfer(Command::Load, from.into(), self.rows(to)?, None) }
    }

    unsafe fn store(&mut self, from: Area, to: HostArea) -> Result<Tag, Fault> {
        // SAFETY: by the caller's promise.
        unsafe { self.transfer(Command::Store, self.rows(from)?, to.into(), None) }
    }

    unsafe fn copy(&mut self, from: Area, to: Area, after: Option<Tag>) -> Result<Tag, Fault> {
        self.device.require(from.block != to.block, || "a copy within one block".into());
        // SAFETY: by the caller's promise.
        unsafe { self.transfer(Command::Copy, self.rows(from)?, self.rows(to)?, after) }
    }

    unsafe fn clear(&mut self, area: Area) -> Result<Tag, Fault> {
        self.device.require(area.rows == 1, || format!("a clear of {area:?}"));
        let operands = vec![Operand::written(self.rows(area)?)];
        let effect = |values: &mut [Vec<u32>]| {
            values[0].fill(0);
            Ok(())
        };
        // SAFETY: by the caller's promise.
        unsafe { self.queues.start(Command::Clear, operands, None, Box::new(effect)) }
    }

    fn test(&mut self, tag: Tag) -> Result<Progress, Fault> {
        self.queues.test(tag)
    }
}

fn kernel<'a>(launch: &Launch<'a>) -> &'a Kernel {
    launch.shapes().task().implementation().expect("only tasks with a kernel come to the device")
}

// SAFETY: a kernel gets copies of its operands, and only the mutable ones are put back.
unsafe impl Worker for Simulator {
    fn info(&self) -> DeviceInfo {
        let mut info = DeviceInfo::new(super::id(self.index), "simulator", Class::Gpu, self.device.memory);
        info.features.clone_from(&self.device.features);
        info
    }

    fn pinned_allocator(&self) -> Option<Arc<dyn PinnedAllocator>> {
        Some(Arc::new(Pinner))
    }

    fn prepare(&mut self, launch: &Launch<'_>) -> Result<ExtraMemory, Fault> {
        self.prepared = None;
        self.queues.pass(Step::Prepare)?;
        if kernel(launch).flaw == Some(Flaw::DoesNotBuild) {
            return Err(Fault::Failed("its kernel does not build".into()));
        }
        self.prepared = Some(launch.shapes().task().id());
        let mut extra = ExtraMemory::default();
        extra.temporaries.clone_from(&kernel(launch).temporaries);
        extra.tables.clone_from(&kernel(launch).tables);
        Ok(extra)
    }

    unsafe fn launch(
        &mut self,
        launch: &Launch<'_>,
        extra: &[Block],
        after: Option<Tag>,
    ) -> Result<Tag, Fault> {
        let (shapes, kernel) = (launch.shapes(), kernel(launch));
        if self.prepared.take() != Some(shapes.task().id()) || launch.range().contains(&0) {
            return Err(self.refuse("a launch that is unprepared or empty".into()));
        }
        if kernel.flaw == Some(Flaw::IsRefused) {
            return Err(Fault::Refused("its work-group is too large".into()));
        }
        let (mut scalars, mut operands, mut pieces) = (Vec::new(), Vec::new(), Vec::new());
        for (index, parameter) in shapes.parameters().iter().enumerate() {
            if parameter.kind() == Scalar {
                scalars.push(shapes.scalar::<u32>(index));
                continue;
            }
            let argument = index - scalars.len();
            let is_written =
                !matches!(parameter.kind(), Slice(Mode::Read) | Tile(Mode::Read) | Brick(Mode::Read));
            if let Some(area) = launch.brick(index) {
                let found =
                    pieces_of_brick(argument, shapes.shape(index), area, &self.blocks, self.device.lends);
                for (piece, rows) in found.map_err(|breach| self.refuse(breach))? {
                    pieces.push(piece);
                    operands.push(Operand { rows, is_written });
                }
                continue;
            }
            let rows = launch.area(index).map_or(Ok(Rows::default()), |area| self.rows(area))?;
            if rows.width * rows.count != 4 * shapes.shape(index).len() {
                return Err(self.refuse(format!("`{parameter}` is given {rows:?}")));
            }
            pieces.push(Piece::whole(argument));
            operands.push(Operand { rows, is_written });
        }
        let own = shapes.parameters().len() - scalars.len();
        for (index, &block) in extra.iter().enumerate() {
            let rows = self.blocks.whole(block).map_err(|breach| self.refuse(breach))?;
            pieces.push(Piece::whole(own + index));
            operands.push(Operand { rows, is_written: index < kernel.temporaries.len() });
        }
        let (body, count) = (kernel.body.clone(), own + extra.len());
        let effect =
            move |data: &mut [Vec<u32>]| assembled(&pieces, data, count, |data| body(&scalars, data));
        // SAFETY: by the caller's promise.
        unsafe { self.queues.start(Command::Launch, operands, after, Box::new(effect)) }
    }
}
