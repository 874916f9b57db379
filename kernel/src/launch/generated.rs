//! Launches the kernels that are generated from a task's Rust body.

use std::sync::Arc;

use cerium_scheduler::device::Table;
use cerium_scheduler::{Error, ErrorKind, Result, Shapes};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::brick::Pointer;
use super::{Argument, Failures, Launcher, Limits};
use crate::ir::{Input, Scalar, Space};
use crate::lower::lower;
use crate::plan::{Habits, Placed, Signature, Strategy, Variant};
use crate::print::{Formal, formals, opencl};
use crate::source::Source;

/// Work-items in a group that reduces: enough to hide latency, and a tree of only eight levels.
const REDUCING_GROUP: usize = 256;
/// Such groups for each compute unit. An NVIDIA multiprocessor holds 2,048 work-items.
const GROUPS_FOR_EACH_UNIT: usize = 8;

/// The room for parameters that OpenCL promises.
const PARAMETER_BYTES: usize = 1024;

pub(crate) struct Generated {
    signature: Signature,
    habits: Habits,
    printed: Mutex<FxHashMap<Variant, Arc<Printed>>>,
}

/// One variant's source, and what each of its kernels takes.
struct Printed {
    /// Tells it from the task's other variants.
    number: usize,
    source: String,
    kernels: Vec<(String, Vec<Passed>)>,
    failures: Failures,
}

enum Passed {
    Memory(Space),
    Table(Table),
    Offset { argument: usize },
    Input(Input, Scalar),
    Failures,
}

/// The work-items of one launch. Without `local`, the launcher chooses the work-group.
#[derive(Clone, Copy)]
struct Grid {
    global: [usize; 3],
    local: Option<[usize; 3]>,
}

fn invalid(why: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidArgument, why.into())
}

impl Generated {
    /// The kernel, and whether it needs fp64; or why the body can have none.
    pub(crate) fn new(signature: Signature) -> Result<(Self, bool), String> {
        let general = lower(&signature, &Variant::general(&signature))?;
        let bytes = |formal: &Formal| match formal {
            Formal::Input(_, register) => general.kernels[0].registers[register.0].ty.size(),
            Formal::Failures => 16,
            Formal::Memory(_) | Formal::Offset(_) => 8,
        };
        // A reduction may add a buffer and local memory to what the general variant takes.
        let reductions = signature.arguments.iter().filter(|argument| argument.operator.is_some()).count();
        if formals(&general.kernels[0]).iter().map(bytes).sum::<usize>() + 16 * reductions > PARAMETER_BYTES {
            return Err(format!(
                "a kernel's arguments have room for {PARAMETER_BYTES} bytes; pass large ones as `&[T]`"
            ));
        }
        let habits = Habits::of(&general.kernels[0], &signature);
        Ok((Self { signature, habits, printed: Mutex::default() }, general.kernels[0].mentions(Scalar::F64)))
    }

    /// The source for a call whose buffers are aligned, on a GPU that has all that NVIDIA's have.
    pub(crate) fn source(&self, shapes: &Shapes<'_>) -> Result<String> {
        let placed = self.place(shapes, |_| Ok(Pointer::NULL))?;
        let limits = Limits { local_memory: 48 << 10, atomics64: true, ..Limits::default() };
        let variant = Variant::of(&self.signature, &self.habits, shapes, &placed, [1; 3], &limits);
        Ok(self.printed(&variant)?.source.clone())
    }

    fn place(
        &self,
        shapes: &Shapes<'_>,
        locate: impl Fn(usize) -> Result<Pointer>,
    ) -> Result<SmallVec<[Placed; 8]>> {
        let (given, declared) = (shapes.parameters(), &self.signature.arguments);
        if !given
            .iter()
            .map(|it| (it.kind(), it.element().size))
            .eq(declared.iter().map(|it| (it.kind, it.size)))
        {
            return Err(invalid("the kernel was made for other parameters"));
        }
        let place = |(index, argument): (usize, &crate::plan::Argument)| {
            let Some(shape) = argument.mode().map(|_| shapes.shape(index)) else {
                return Ok(Placed::default());
            };
            let Pointer { offset, strides: [stride, plane_stride], .. } = locate(index)?;
            let sizes = argument.split.map_or([1; 2], |split| (split.sizes)(shapes));
            // A reduction's copy of a tile has no gaps between its rows.
            let sides = if argument.has_rows() {
                [shape.width(), shape.height(), shape.depth()]
            } else {
                [shape.len(), 1, 1]
            };
            let origin = [shape.origin()[0], shape.origin()[1], shape.first_plane()];
            Ok(Placed { sides, origin, offset, stride, plane_stride, sizes })
        };
        declared.iter().enumerate().map(place).collect()
    }

    fn printed(&self, variant: &Variant) -> Result<Arc<Printed>> {
        if let Some(printed) = self.printed.lock().get(variant) {
            return Ok(Arc::clone(printed));
        }
        let program = lower(&self.signature, variant).map_err(invalid)?;
        let (source, names) = opencl(&program);
        let passed = program.kernels.iter().map(|kernel| {
            let passed = |formal| match formal {
                Formal::Input(input, register) => Passed::Input(input, kernel.registers[register.0].ty),
                Formal::Failures => Passed::Failures,
                Formal::Memory(memory) | Formal::Offset(memory) => {
                    match (formal, &kernel.memories[memory].space) {
                        (Formal::Offset(_), &Space::Argument { argument, .. }) => Passed::Offset { argument },
                        (_, Space::Table(bytes)) => Passed::Table(Table::new(bytes.clone())),
                        (_, space) => Passed::Memory(space.clone()),
                    }
                }
            };
            Vec::from_iter(formals(kernel).into_iter().map(passed))
        });
        let (kernels, failures) =
            (names.into_iter().zip(passed).collect(), Failures(program.failures.into()));
        let mut all = self.printed.lock();
        let printed = Printed { number: all.len(), source, kernels, failures };
        Ok(Arc::clone(all.entry(variant.clone()).or_insert(Arc::new(printed))))
    }

    pub(super) fn describe(&self, launcher: &Launcher<'_>) -> Result<()> {
        let (shapes, range, arguments) = (launcher.shapes(), launcher.range(), &self.signature.arguments);
        let placed = self.place(shapes, |index| launcher.pointer(index))?;
        // The parts stay inside their buffers and apart only for this range.
        let agrees = |(argument, placed): (&crate::plan::Argument, &Placed)| {
            argument.split.is_none_or(|split| split.range(placed.sizes, placed.sides) == Some(range))
        };
        if !arguments.iter().zip(&placed).all(agrees)
            || range[self.signature.dimensions..].iter().any(|&side| side != 1)
        {
            return Err(invalid("the sizes in `over` must be the same each time that they are computed"));
        }
        let variant = Variant::of(&self.signature, &self.habits, shapes, &placed, range, launcher.limits());
        let printed = self.printed(&variant)?;
        let program = launcher.program(printed.number, || Source::new(printed.source.clone()))?;

        let (mut groups, mut totals) = (1, SmallVec::<[(usize, Argument); 1]>::new());
        for (number, (name, passed)) in printed.kernels.iter().enumerate() {
            let entry = launcher.entry(&program, name)?;
            let mut grid = self.grid(&variant, range, entry.max_work_group(), launcher.limits());
            let members = grid.local.map_or(1, |local| local[0] * local[1]);
            match (number, grid.local) {
                (0, local) => groups = local.map_or(1, |_| grid.global[0] * grid.global[1] / members),
                _ => grid.global = grid.local.unwrap_or([1; 3]),
            }
            let bytes = |argument: usize| placed[argument].len() * arguments[argument].size;
            let mut enqueue = launcher.enqueue(&entry);
            for passed in passed {
                let argument = match *passed {
                    Passed::Memory(Space::Argument { argument, .. }) => launcher.pointer(argument)?.memory,
                    Passed::Memory(Space::Group { argument, for_each_member }) => {
                        Argument::Local(bytes(argument) * if for_each_member { members } else { 1 })
                    }
                    Passed::Memory(Space::Totals { argument }) => {
                        if number == 0 {
                            totals.push((
                                argument,
                                launcher.temporary::<u8>(groups * bytes(argument)).pointer(),
                            ));
                        }
                        totals
                            .iter()
                            .find(|it| it.0 == argument)
                            .map_or(Argument::Block(None), |it| it.1.clone())
                    }
                    Passed::Memory(_) => unreachable!("the others are no parameters"),
                    Passed::Table(ref table) => launcher.table(table).pointer(),
                    Passed::Offset { argument } => {
                        number_of(placed[argument].offset * arguments[argument].scalars(), 8)
                    }
                    Passed::Input(input, ty) => value_of(input, ty.size(), launcher, &placed, groups),
                    Passed::Failures => {
                        launcher.description.borrow_mut().failures = Some(printed.failures.clone());
                        enqueue.push_unchecked(Argument::FailureWords);
                        Argument::FailureIndex
                    }
                };
                enqueue.push_unchecked(argument);
            }
            enqueue.run(grid.global, grid.local)?;
        }
        Ok(())
    }

    fn grid(&self, variant: &Variant, range: [usize; 3], most: usize, limits: &Limits) -> Grid {
        if self.signature.is_serial() || variant.strategies().any(|strategy| strategy == Strategy::Alone) {
            return Grid { global: [1; 3], local: Some([1; 3]) };
        }
        let (mut shares, axis) = (range, variant.neighbours.axis());
        shares[axis] = shares[axis].div_ceil(variant.neighbours.count());
        if !variant.is_persistent() {
            return Grid { global: shares, local: None };
        }
        let reductions = self.signature.arguments.iter().filter(|argument| argument.operator.is_some());
        // The body may have any loops, and a work-item that is alone in its group cannot be led astray by a barrier.
        let wanted = if limits.adds_barriers { 1 } else { REDUCING_GROUP };
        let mut members = wanted.min(most).min(limits.max_work_items[0]);
        for (argument, strategy) in reductions.zip(variant.strategies()) {
            if let Strategy::Registers(len @ 1..) = strategy {
                let room = limits.local_memory / variant.strategies().count();
                members = members.min(room / (usize::from(len) * argument.size));
            }
        }
        let members = 1 << members.ilog2();
        // A narrow range of two dimensions fills the group with rows.
        let rows = if shares[1] > 1 { members / shares[0].min(members).next_power_of_two() } else { 1 };
        let rows = rows.min(1 << limits.max_work_items[1].ilog2());
        let (columns, groups) = (members / rows, GROUPS_FOR_EACH_UNIT * limits.compute_units);
        let across = shares[0].div_ceil(columns).min(groups);
        let down = shares[1].div_ceil(rows).min(groups / across);
        Grid { global: [across * columns, down * rows, 1], local: Some([columns, rows, 1]) }
    }
}

fn number_of(value: usize, bytes: usize) -> Argument {
    Argument::of(&(value as u64).to_le_bytes()[..bytes])
}

fn value_of(
    input: Input,
    bytes: usize,
    launcher: &Launcher<'_>,
    placed: &[Placed],
    groups: usize,
) -> Argument {
    let value = match input {
        Input::Field { argument, offset } => {
            return Argument::of(&launcher.shapes().scalar_bytes(argument)[offset..][..bytes]);
        }
        Input::Range { axis } => launcher.range()[axis],
        Input::Side { argument, axis } => placed[argument].sides[axis],
        // The stride of a single row may be anything.
        Input::Stride { argument } if placed[argument].sides[1] <= 1 => 0,
        Input::Stride { argument } => placed[argument].stride,
        Input::PlaneStride { argument } if placed[argument].sides[2] <= 1 => 0,
        Input::PlaneStride { argument } => placed[argument].plane_stride,
        Input::Origin { argument, axis } => placed[argument].origin[axis],
        Input::Part { argument, axis } => placed[argument].sizes[axis].min(placed[argument].sides[axis]),
        Input::FirstGroups => groups,
    };
    number_of(value, bytes)
}
