//! The values that pass between the scheduler and a device.

use std::sync::Arc;
use std::task::Waker;

use super::brick::slab_slots;
use crate::data::access::{Data, Mode};
use crate::data::dma::{Area, Block};
use crate::task::shapes::Shapes;
use crate::task::split::Chunk;
use crate::task::window::Window;
use crate::worker_id::WorkerId;

/// The type of a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Class {
    /// A graphics processor.
    Gpu,
    /// Another processor of its own.
    Accelerator,
    /// A driver that runs on the host's cores.
    Cpu,
}

/// What the scheduler knows of a device.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// Its name among workers, such as `gpu:0`.
    pub id: WorkerId,
    /// The maker's name for it.
    pub name: String,
    /// Its driver and version. Cached timings hold for one name and driver.
    pub driver: String,
    /// Its type.
    pub class: Class,
    /// Bytes of memory.
    pub memory: usize,
    /// Bytes in the largest single allocation.
    pub max_allocation: usize,
    /// What tasks may [need](crate::TaskBuilder::needs), such as `fp64`.
    pub features: Vec<&'static str>,
    /// A cap on its [default budget](Self::default_budget), for a device whose memory is the host's.
    pub max_default_budget: usize,
    /// Names the piece of hardware, alike in all of a host's processes, if its driver tells.
    pub hardware_id: Option<String>,
}

impl DeviceInfo {
    /// A device with no features, whose memory can be allocated in one piece. Set the fields that differ.
    pub fn new(id: WorkerId, name: impl Into<String>, class: Class, memory: usize) -> Self {
        Self {
            id,
            name: name.into(),
            driver: String::new(),
            class,
            memory,
            max_allocation: memory,
            features: Vec::new(),
            max_default_budget: usize::MAX,
            hardware_id: None,
        }
    }

    /// The most bytes that a scheduler uses on it unless told otherwise. The driver and other programs need some too.
    pub fn default_budget(&self) -> usize {
        self.max_default_budget.min(self.memory - self.memory / 8)
    }
}

/// A task with its arguments in a device's memory.
pub struct Launch<'a> {
    pub(crate) shapes: Shapes<'a>,
    pub(crate) range: [usize; 3],
    pub(crate) areas: &'a [Option<Area>],
    pub(crate) window: Option<&'a Window>,
    pub(crate) is_short: bool,
    /// `None` once the task has been prepared.
    pub(crate) waker: Option<&'a Waker>,
}

impl<'a> Launch<'a> {
    pub(super) fn new(shapes: Shapes<'a>, range: [usize; 3], areas: &'a [Option<Area>]) -> Self {
        Self { shapes, range, areas, window: None, is_short: false, waker: None }
    }

    /// How many areas a call has: one for each parameter, and then those of its bricks.
    pub(super) fn slots(shapes: &Shapes<'_>) -> usize {
        let parameters = shapes.parameters().len();
        if shapes.task.0.has_bricks { slab_slots(shapes, parameters).start } else { parameters }
    }

    /// The task, its scalars and host values, and the shapes of its buffers.
    pub fn shapes(&self) -> &Shapes<'a> {
        &self.shapes
    }

    /// The range to launch over: ones if the task has none. A task with an empty range is never launched.
    pub fn range(&self) -> [usize; 3] {
        self.range
    }

    /// The indices to run, if they are not the whole range. Only a [derived](super::Derived) implementation gets such a
    /// launch. Each area then holds just the part of its argument that those use, from its [`origin`](Self::origin).
    pub fn window(&self) -> Option<Chunk> {
        self.window.map(|window| window.indices)
    }

    /// The column and the row of the argument at `index` at which its area begins.
    pub fn origin(&self, index: usize) -> [usize; 2] {
        let at = self.shapes.packed.buffers().iter().position(|buffer| buffer.index == index);
        self.window.zip(at).map_or([0; 2], |(window, at)| window.arguments[at].origin)
    }

    /// Where the argument at `index` lies; `None` for a scalar, a host value, a [brick](Self::brick) or an empty view.
    /// A tile has its own rows, and a slice one. Offset and stride are multiples of the element's size.
    pub fn area(&self, index: usize) -> Option<Area> {
        self.areas[index]
    }

    /// The blocks that the arguments lie in, each with whether the task may write it.
    pub fn blocks(&self) -> impl Iterator<Item = (Block, bool)> {
        self.shapes.parameters().iter().enumerate().flat_map(|(index, parameter)| {
            let slabs = self.areas.get(slab_slots(&self.shapes, index)).unwrap_or_default();
            let is_written = parameter.mode() != Some(Mode::Read);
            self.areas[index].iter().chain(slabs.iter().flatten()).map(move |area| (area.block, is_written))
        })
    }

    /// Whether the task has been measured to take so little time here that an event of its own would be a large part
    /// of its cost. A worker may then learn of its end from a later command.
    pub fn is_short(&self) -> bool {
        self.is_short
    }

    /// What to wake when a build ends, well or badly, for which [`prepare`](super::Worker::prepare) gave [`Fault::Building`](super::Fault::Building).
    pub fn waker(&self) -> &'a Waker {
        self.waker.unwrap_or(Waker::noop())
    }
}

impl std::fmt::Debug for Launch<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut launch = f.debug_struct("Launch");
        launch.field("shapes", &self.shapes).field("range", &self.range).field("areas", &self.areas);
        launch.finish_non_exhaustive()
    }
}

/// Memory that a launch needs besides its arguments. It counts against the device's budget.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct ExtraMemory {
    /// Bytes of each block that only this launch uses. Their contents start unspecified.
    pub temporaries: Vec<usize>,
    /// Constant data, which stays on the device until it is evicted or its last clone is dropped.
    pub tables: Vec<Table>,
}

/// Constant data for kernels, such as twiddle factors: uploaded once to each device that uses it.
#[derive(Clone)]
pub struct Table(pub(crate) Arc<dyn Bytes>);

pub(crate) trait Bytes: Send + Sync {
    fn bytes(&self) -> &[u8];
    fn len(&self) -> usize;
}

impl<T: Data> Bytes for Vec<T> {
    fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(self)
    }

    fn len(&self) -> usize {
        Vec::len(self)
    }
}

impl Table {
    /// Takes the values.
    pub fn new<T: Data>(values: Vec<T>) -> Self {
        Self(Arc::new(values))
    }

    /// The number of values.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there are no values.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

impl std::fmt::Debug for Table {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Table").field("bytes", &self.0.len()).finish_non_exhaustive()
    }
}
