//! What a task uses to describe its launches.

use std::cell::RefCell;
use std::hash::Hash;

use cerium_scheduler::device::{ExtraMemory, Launch, Table};
use cerium_scheduler::{Data, Error, ErrorKind, Mode, ParameterKind, Result, Shapes};

use super::programs::Programs;
use super::signature::{Passed, Type};
use super::step::{Step, Steps, Value, Values};
use super::{Entry, Limits, Program, Source, work_group};

/// Drivers count some local memory of their own in a kernel's, without taking it from the device's limit.
const DRIVER_LOCAL_MEMORY: usize = 1024 + 64;

fn invalid(message: String) -> Error {
    Error::new(ErrorKind::InvalidArgument, message)
}

/// Collects the launches of one task. They run later, in order, each after the one before has finished.
pub struct Launcher<'a> {
    launch: &'a Launch<'a>,
    programs: &'a Programs,
    pub(super) local_size: Option<[usize; 3]>,
    steps: RefCell<Steps>,
    extra: RefCell<ExtraMemory>,
}

/// Where a buffer argument lies behind the pointer that a kernel gets, in elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Location {
    /// From the pointer to the first element. The pointer itself is aligned for any vector type.
    pub offset: usize,
    /// From one row of a tile to the next.
    pub stride: usize,
}

/// A temporary or a table, for the [`Launcher`] that made it.
#[derive(Clone, Copy)]
pub struct Memory {
    /// Its place among the task's temporaries or tables; `None` if it is empty.
    index: Option<usize>,
    len: usize,
    /// The type of a temporary's elements; `None` for a table.
    element: Option<Type>,
}

impl<'a> Launcher<'a> {
    pub(super) fn new(launch: &'a Launch<'a>, programs: &'a Programs) -> Self {
        Self { launch, programs, local_size: None, steps: RefCell::default(), extra: RefCell::default() }
    }

    pub(super) fn finish(self) -> (Steps, ExtraMemory) {
        (self.steps.into_inner(), self.extra.into_inner())
    }

    /// What this device allows.
    pub fn limits(&self) -> &'a Limits {
        self.programs.limits()
    }

    /// The task's scalars and host values, and the shapes of its buffers.
    pub fn shapes(&self) -> &'a Shapes<'a> {
        self.launch.shapes()
    }

    /// The task's range: ones if it has none, and never empty.
    pub fn range(&self) -> [usize; 3] {
        self.launch.range()
    }

    /// Where the buffer argument at `index` lies. Both numbers are 0 for an empty view or another kind of argument.
    ///
    /// # Panics
    /// If the task has no such argument.
    pub fn location(&self, index: usize) -> Location {
        self.launch.area(index).map_or(Location { offset: 0, stride: 0 }, |area| {
            let size = self.shapes().parameters()[index].element().size;
            Location { offset: area.offset / size, stride: area.stride / size }
        })
    }

    /// The program that this task calls `key`, built from `source` unless the device has it already.
    /// The key must hold all that the source depends on, apart from the device's limits.
    ///
    /// # Errors
    /// The build failed. The error has the compiler's log. One in the source is remembered as a program would be.
    pub fn program(
        &self,
        key: impl Hash + Eq + Send + 'static,
        source: impl FnOnce() -> Source,
    ) -> Result<Program> {
        self.programs.get((self.shapes().task().id(), key), source)
    }

    /// The kernel function `name` of a program.
    ///
    /// # Errors
    /// The program has no such kernel.
    pub fn entry(&self, program: &Program, name: &str) -> Result<Entry> {
        program.0.iter().find(|entry| entry.0.name == name).cloned().ok_or_else(|| {
            let names: Vec<_> = program.0.iter().map(|entry| format!("`{}`", entry.0.name)).collect();
            let names = if names.is_empty() { "none".into() } else { names.join(", ") };
            invalid(format!("the source has no kernel called `{name}` (it has {names})"))
        })
    }

    /// Device memory for `len` elements that only this task uses. Its contents start unspecified.
    pub fn temporary<T: Data>(&self, len: usize) -> Memory {
        // A size that overflows is refused as any other that is too large.
        let (bytes, temporaries) =
            (len.saturating_mul(size_of::<T>()), &mut self.extra.borrow_mut().temporaries);
        let index = (bytes > 0).then_some(temporaries.len());
        temporaries.extend(index.map(|_| bytes));
        Memory { index, len, element: Some(Type::of::<T>()) }
    }

    /// Constant data, which is uploaded once and then kept on the device. Kernels take it as `const`.
    pub fn table(&self, table: &Table) -> Memory {
        let tables = &mut self.extra.borrow_mut().tables;
        let index = (!table.is_empty()).then_some(tables.len());
        tables.extend(index.map(|_| table.clone()));
        Memory { index, len: table.len(), element: None }
    }

    /// Begins a launch. Pass its arguments in the kernel's order, and then [`run`](Enqueue::run) it.
    pub fn enqueue(&self, entry: &Entry) -> Enqueue<'_> {
        Enqueue { launcher: self, entry: entry.clone(), values: Values::new(), mistake: None }
    }
}

/// A launch that is being given its arguments. Each is compared with the kernel's parameter.
#[must_use = "nothing is launched without `run`"]
pub struct Enqueue<'l> {
    launcher: &'l Launcher<'l>,
    entry: Entry,
    values: Values,
    /// The first thing that was wrong, kept for `run`.
    mistake: Option<String>,
}

impl Enqueue<'_> {
    /// Passes the task's argument at `index`: a scalar as it is, a tile as a `TILE`, another buffer as a `SLICE`.
    pub fn argument(mut self, index: usize) -> Self {
        self.push_argument(index);
        self
    }

    /// Passes a temporary or a table as a `SLICE`.
    pub fn memory(mut self, Memory { index, len, element }: Memory) -> Self {
        let (value, origin) = match element {
            Some(_) => (index.map(Value::Temporary), "temporary"),
            None => (index.map(Value::Table), "table"),
        };
        let passed = Passed::Pointer { element, read_only: element.is_none() };
        self.push(value.unwrap_or(Value::Block(None)), passed, origin);
        self.push_numbers([0, len as u64], origin);
        self
    }

    /// Passes a value.
    pub fn scalar<T: Data>(mut self, value: T) -> Self {
        self.push_numbers([value], "scalar");
        self
    }

    /// Passes this much local memory to a `local` pointer.
    pub fn local_memory(mut self, bytes: usize) -> Self {
        // OpenCL refuses a size of 0.
        self.push(Value::Local(bytes.max(1)), Passed::Local, "local_memory");
        self
    }

    /// Launches `global` work-items, rounded up to whole work-groups of `local`; nothing if a side of `global` is 0.
    ///
    /// Without `local`, the kernel's `reqd_work_group_size` holds, or else the worker chooses: it never pads
    /// an axis of 1.
    ///
    /// # Errors
    /// The arguments do not match the kernel's parameters, or the work-group is more than the device allows.
    pub fn run(self, global: [usize; 3], local: Option<[usize; 3]>) -> Result<()> {
        if let Some(mistake) = self.mistake {
            return Err(invalid(mistake));
        }
        self.entry.0.signature.check_count(&self.entry.0.name, self.values.len()).map_err(invalid)?;
        if global.contains(&0) {
            return Ok(());
        }
        let refuse = |cause| invalid(format!("kernel `{}` cannot be launched: {cause}", self.entry.0.name));
        let local = self.work_group(global, local).map_err(refuse)?;
        self.check_local_memory().map_err(refuse)?;
        let [Some(x), Some(y), Some(z)] =
            [0, 1, 2].map(|axis| global[axis].checked_next_multiple_of(local[axis]))
        else {
            return Err(refuse(format!("the range {global:?} is too large")));
        };
        self.launcher.steps.borrow_mut().push(Step {
            entry: self.entry,
            values: self.values,
            global: [x, y, z],
            local,
        });
        Ok(())
    }

    fn work_group(
        &self,
        global: [usize; 3],
        asked: Option<[usize; 3]>,
    ) -> std::result::Result<[usize; 3], String> {
        let (limits, required) = (self.launcher.limits(), self.entry.0.required_group);
        let most = self.entry.max_work_group();
        let Some(local) = asked.or(required).or(self.launcher.local_size) else {
            return Ok(work_group::choose(global, most, limits));
        };
        match required {
            Some(required) if required != local => {
                Err(format!("it requires work-groups of {required:?}, not {local:?}"))
            }
            _ if !work_group::fits(local, limits) => Err(format!(
                "this device allows work-groups of 1 to {} items, with sides up to {:?}, not {local:?}",
                limits.max_work_group, limits.max_work_items
            )),
            _ if local.iter().product::<usize>() > most
                && !self.launcher.programs.quirks().understates_groups =>
            {
                Err(format!("the driver allows it work-groups of up to {most} items, not {local:?}"))
            }
            _ => Ok(local),
        }
    }

    fn check_local_memory(&self) -> std::result::Result<(), String> {
        let sizes = self.values.iter().map(|value| if let Value::Local(bytes) = value { *bytes } else { 0 });
        let (passed, limit) = (sizes.fold(0, usize::saturating_add), self.launcher.limits().local_memory);
        let all = passed.saturating_add(self.entry.0.local_memory);
        if passed > limit || all.saturating_sub(DRIVER_LOCAL_MEMORY) > limit {
            return Err(format!("it needs {all} bytes of local memory, and this device has {limit}"));
        }
        Ok(())
    }

    pub(super) fn push_argument(&mut self, index: usize) {
        let shapes = self.launcher.shapes();
        let Some(parameter) = shapes.parameters().get(index) else {
            return self.refuse(format!("the task has no argument with index {index}"));
        };
        let (name, kind, element) = (parameter.name(), parameter.kind(), parameter.element());
        let element = Type { id: element.id, name: element.name, size: element.size };
        match kind {
            ParameterKind::Value => {
                return self.refuse(format!("`{name}` is a host value, which no kernel can take"));
            }
            ParameterKind::Scalar => {
                return self.push(Value::of(shapes.scalar_bytes(index)), Passed::Value(element), name);
            }
            _ => {}
        }
        let read_only = matches!(kind, ParameterKind::Slice(Mode::Read) | ParameterKind::Tile(Mode::Read));
        let block = self.launcher.launch.area(index).map(|area| area.block);
        self.push(Value::Block(block), Passed::Pointer { element: Some(element), read_only }, name);
        let (shape, Location { offset, stride }) = (shapes.shape(index), self.launcher.location(index));
        if !matches!(kind, ParameterKind::Tile(_)) {
            return self.push_numbers([offset as u64, shape.len() as u64], name);
        }
        self.push_numbers([offset as u64, stride as u64], name);
        match [shape.width(), shape.height(), shape.origin()[0], shape.origin()[1]].map(u32::try_from) {
            [Ok(width), Ok(height), Ok(x), Ok(y)] => self.push_numbers([width, height, x, y], name),
            _ => self.refuse(format!(
                "the sides and the origin of the tile `{name}` must be below 2³² for a kernel"
            )),
        }
    }

    fn push_numbers<T: Data, const N: usize>(&mut self, numbers: [T; N], origin: &str) {
        for number in &numbers {
            self.push(Value::of(bytemuck::bytes_of(number)), Passed::Value(Type::of::<T>()), origin);
        }
    }

    #[inline]
    fn push(&mut self, value: Value, passed: Passed, origin: &str) {
        let kernel = &self.entry.0;
        if let Err(mistake) = kernel.signature.check(&kernel.name, self.values.len(), passed, origin) {
            self.refuse(mistake);
        }
        self.values.push(value);
    }

    fn refuse(&mut self, mistake: String) {
        self.mistake.get_or_insert(mistake);
    }
}

impl std::fmt::Debug for Launcher<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Launcher").field("launch", self.launch).finish_non_exhaustive()
    }
}

impl std::fmt::Debug for Memory {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Memory").field("len", &self.len).finish_non_exhaustive()
    }
}

impl std::fmt::Debug for Enqueue<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Enqueue").field("entry", &self.entry).finish_non_exhaustive()
    }
}
