//! Describes a task at run time. The macro expands to this too.

use std::any::TypeId;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::args::Args;
use super::packed::{INLINE_WORDS, packed_words};
use super::parameter::{Parameter, ParameterKind};
use super::shapes::Shapes;
use super::split::Split;
use super::{BufferParameter, Definition, Implementation, Task};
use crate::data::access::Mode;
use crate::error::{BoxError, Error, Result};

/// The most parameters that a task may write.
const MOST_MUTABLE: usize = u64::BITS as usize;

/// A task that is being described.
///
/// ```
/// # let scheduler = cerium::start()?;
/// use cerium::{Mode, Parameter, Split, Task};
///
/// let scale = Task::builder("scale")
///     .parameter(Parameter::scalar::<i32>("factor"))
///     .parameter(Parameter::slice::<i32>("x", Mode::Write))
///     .split(1, |_| Split::elements())
///     .cpu(|args| {
///         let factor: i32 = args.scalar(0);
///         args.slice_mut::<i32>(1).iter_mut().for_each(|x| *x *= factor);
///         Ok(())
///     })
///     .build()?;
/// let x = scheduler.buffer(vec![1, 2, 3]);
/// scheduler.spawn(scale.call().scalar(3).writes(&x))?;
/// assert_eq!(*x.read()?, [3, 6, 9]);
/// # Ok::<(), cerium::Error>(())
/// ```
#[must_use]
pub struct TaskBuilder(Definition);

impl TaskBuilder {
    pub(super) fn new(name: String) -> Self {
        Self(Definition { qualified_name: name.clone(), name, ..Definition::default() })
    }

    /// Qualifies the name with a module's path.
    pub fn module(mut self, path: &str) -> Self {
        self.0.qualified_name = format!("{path}::{}", self.0.name);
        self
    }

    /// Gives it a number, by which [`Scheduler::task_numbered`](crate::Scheduler::task_numbered) finds it.
    pub fn number(mut self, number: u32) -> Self {
        self.0.number = Some(number);
        self
    }

    /// Adds the next parameter.
    pub fn parameter(mut self, parameter: Parameter) -> Self {
        self.0.parameters.push(parameter);
        self
    }

    /// Adds a check, which refuses a call at submission. Checks run in order, before splits and ranges.
    pub fn check(
        mut self,
        check: impl Fn(&Shapes<'_>) -> Result<(), String> + Send + Sync + 'static,
    ) -> Self {
        self.0.checks.push(Box::new(check));
        self
    }

    /// Says how the argument at `index` is divided among chunks. All splits must give the same range.
    pub fn split(
        mut self,
        index: usize,
        split: impl Fn(&Shapes<'_>) -> Split + Send + Sync + 'static,
    ) -> Self {
        self.0.splits.push((index, Box::new(split)));
        self
    }

    /// For the macro: a split that is the same in every call needs no closure, which is costly to compile.
    #[doc(hidden)]
    pub fn split_always(self, index: usize, split: Split) -> Self {
        self.split(index, move |_| split)
    }

    /// Gives the range without a split. If the task then has a mutable slice or tile, the CPU runs one chunk.
    pub fn range(mut self, range: impl Fn(&Shapes<'_>) -> [usize; 3] + Send + Sync + 'static) -> Self {
        self.0.range = Some(Box::new(range));
        self
    }

    /// Sets the fewest indices that are worth a chunk. The default is as many as cover 16 KiB.
    pub fn grain(mut self, grain: impl Fn(&Shapes<'_>) -> usize + Send + Sync + 'static) -> Self {
        self.0.grain = Some(Box::new(grain));
        self
    }

    /// Gives the rough number of arithmetic operations, by which its time is estimated.
    pub fn work(mut self, work: impl Fn(&Shapes<'_>) -> f64 + Send + Sync + 'static) -> Self {
        self.0.work = Some(Box::new(work));
        self
    }

    /// Gives a key for calls that share its name but not their code. Each key's builds and runs are measured apart.
    pub fn variant<K: Hash>(mut self, key: impl Fn(&Shapes<'_>) -> K + Send + Sync + 'static) -> Self {
        // Unseeded, since measurements are kept between processes.
        let hasher = BuildHasherDefault::<DefaultHasher>::default();
        self.0.variant = Some(Box::new(move |shapes| hasher.hash_one(key(shapes))));
        self
    }

    /// Gives the seconds that it takes on idle CPU workers, which are believed until it has been timed there.
    pub fn cpu_hint(mut self, seconds: impl Fn(&Shapes<'_>) -> f64 + Send + Sync + 'static) -> Self {
        self.0.cpu_hint = Some(Box::new(seconds));
        self
    }

    /// Gives the seconds that it takes on a device, without transfers, which are believed until it has been timed there.
    pub fn device_hint(mut self, seconds: impl Fn(&Shapes<'_>) -> f64 + Send + Sync + 'static) -> Self {
        self.0.device_hint = Some(Box::new(seconds));
        self
    }

    /// Keeps it off devices without this feature, such as `fp64`.
    pub fn needs(mut self, feature: &'static str) -> Self {
        self.0.needs.push(feature);
        self
    }

    /// Sets the body that CPU and I/O workers run. [`Call::returning`](crate::Call::returning) gets its value.
    pub fn cpu<R: Send + 'static>(
        mut self,
        body: impl Fn(&Args<'_>) -> Result<R, BoxError> + Send + Sync + 'static,
    ) -> Self {
        self.0.returns_value = TypeId::of::<R>() != TypeId::of::<()>();
        self.0.cpu = Some(Box::new(move |args| {
            let value = body(args)?;
            Ok(if TypeId::of::<R>() == TypeId::of::<()>() { None } else { Some(Box::new(value) as _) })
        }));
        self
    }

    /// Adds its implementation for a kind of device.
    pub fn implementation(mut self, implementation: impl Implementation) -> Self {
        self.0.implementations.push(Box::new(implementation));
        self
    }

    pub(crate) fn once(mut self) -> Self {
        self.0.runs_once = true;
        self
    }

    /// Makes the task. [`Scheduler::register`](crate::Scheduler::register) then gives it a name to be found by.
    ///
    /// # Errors
    /// If nothing could run it, a split does not fit its parameters, it has more than 64 mutable parameters,
    /// or it returns a value though it is split or has a kernel.
    pub fn build(self) -> Result<Task> {
        self.verify().map(|()| self.assemble(false))
    }

    /// For the macro, which has made the checks of `build` and keeps the task in a static.
    #[doc(hidden)]
    pub fn build_static(self) -> Task {
        self.verify().unwrap_or_else(|error| panic!("{error}"));
        let task = self.assemble(true);
        std::mem::forget(task.clone());
        task
    }

    fn verify(&self) -> Result<()> {
        let task = &self.0;
        let refuse = |why: String| Err(Error::refused(&task.name, why));
        let kinds = Vec::from_iter(task.implementations.iter().map(|implementation| implementation.kind()));
        if task.cpu.is_none() && kinds.is_empty() {
            return refuse("it has neither a body nor a kernel".into());
        }
        if let Some(at) = (0..kinds.len()).find(|&at| kinds[..at].contains(&kinds[at])) {
            return refuse(format!("it has two implementations for {}", kinds[at]));
        }
        if task.returns_value && (!kinds.is_empty() || !task.splits.is_empty() || task.range.is_some()) {
            return refuse(
                "a task that is split or has a kernel cannot return a value; write to a buffer".into(),
            );
        }
        if task.parameters.iter().filter(|it| it.is_exclusive()).count() > MOST_MUTABLE {
            return refuse(format!("it has more than {MOST_MUTABLE} mutable parameters"));
        }
        if let Some((index, _)) = task.splits.iter().find(|(index, _)| *index >= task.parameters.len()) {
            return refuse(format!("it splits parameter {index}, which it does not have"));
        }
        for (index, parameter) in task.parameters.iter().enumerate() {
            if let Some(why) = why_unfit(parameter, !task.splits.is_empty(), !kinds.is_empty()) {
                return refuse(format!("`{parameter}` {why}"));
            }
            let divisible = matches!(
                parameter.kind,
                ParameterKind::Slice(_) | ParameterKind::Tile(_) | ParameterKind::Brick(_)
            );
            match task.splits.iter().filter(|split| split.0 == index).count() {
                0 if divisible && parameter.is_exclusive() && !task.splits.is_empty() => {
                    return refuse(format!("`{parameter}` is mutable, so it must be split too"));
                }
                1.. if !divisible => return refuse(format!("`{parameter}` cannot be split")),
                2.. => return refuse(format!("`{parameter}` is split twice")),
                _ => {}
            }
        }
        Ok(())
    }

    /// The description must be one that `verify` accepts.
    pub(crate) fn assemble(self, is_static: bool) -> Task {
        self.0.assemble(is_static)
    }
}

impl Definition {
    /// Lays the arguments out.
    pub(super) fn assemble(self, is_static: bool) -> Task {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let (mut task, mut loan) = (self, 1u64);
        for (index, parameter) in task.parameters.iter_mut().enumerate() {
            parameter.offset = task.words;
            task.words += packed_words(parameter);
            if parameter.is_exclusive() {
                (parameter.loan, loan) = (loan, loan << 1);
            }
            if let Some(mode) = parameter.kind.mode().filter(|_| !parameter.kind.is_indirect()) {
                let (offset, element_size) = (parameter.offset, parameter.element.size);
                let is_tile = matches!(parameter.kind, ParameterKind::Tile(_) | ParameterKind::Reduce);
                task.buffers.push(BufferParameter { index, offset, element_size, mode, is_tile });
            }
        }
        let has = |kind| task.parameters.iter().any(|parameter| parameter.kind == kind);
        task.has_indirect = task.parameters.iter().any(|parameter| parameter.kind.is_indirect());
        task.has_commuting = task.parameters.iter().any(|parameter| parameter.commutes);
        task.is_trivial = is_static && task.words <= INLINE_WORDS && !task.has_indirect;
        task.has_reduction = has(ParameterKind::Reduce);
        task.has_bricks = task.parameters.iter().any(|it| matches!(it.item, ParameterKind::Brick(_)));
        task.has_range = task.range.is_some() || !task.splits.is_empty() || task.has_bricks;
        task.is_static = is_static;
        task.id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        Task(Arc::new(task))
    }
}

fn why_unfit(parameter: &Parameter, is_split: bool, has_kernel: bool) -> Option<&'static str> {
    use ParameterKind::{Brick, Many, Reduce, Slice, Tile, Value, ValueMut};
    let Parameter { kind, item, commutes, .. } = *parameter;
    if kind == Many && !matches!(item, Slice(_) | Tile(_) | Brick(_) | Value | ValueMut) {
        Some("is a list of what is not a slice, a tile, a brick or a value")
    } else if commutes && (parameter.mode() != Some(Mode::Write) || item == Reduce) {
        Some("commutes, so it must be a slice, a tile, a brick or a value that is read and written")
    } else if matches!(kind, Brick(_)) {
        None
    } else if has_kernel && kind.is_indirect() && kind != Value {
        Some("stays on the host, so the task cannot have a kernel")
    } else if is_split && kind.is_indirect() && parameter.is_exclusive() {
        Some("cannot be shared among the chunks of a split task")
    } else {
        None
    }
}

impl std::fmt::Debug for TaskBuilder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("TaskBuilder").field("name", &self.0.qualified_name).finish_non_exhaustive()
    }
}
