//! What one work-item does: it finds its indices, and runs the body on each one's part of the arguments.

use cerium_scheduler::{Mode, ParameterKind};

use super::brick::Brick;
use super::control::reached;
use super::place::Place;
use super::slices::Tile;
use super::types::{Form, Kind, Type};
use super::value::Value;
use super::{Flow, Lowering};
use crate::ir::Binary::{Add, And, Div, Lt, Min, Mul, Ne, Sub};
use crate::ir::{Access, Input, Operand, Position, Scalar, Space, Span, Statement};
use crate::plan::{Body, Detail, Extent, NARROW, Neighbours, Over};
use crate::print::RANK_BITS;

/// The most work-items by which a launch is rounded up along an axis.
const PADDING: i128 = 1 << 16;

/// The arguments, before they are divided.
enum Whole {
    Plain(Value),
    /// A slice is a tile of one row.
    Buffer(Tile),
    Brick(Brick),
}

struct Job {
    wholes: Vec<Whole>,
    range: [Operand; 3],
    /// The first index that is run, from which work-items count, and how many are.
    start: [Operand; 3],
    counts: [Operand; 3],
}

/// Where a work-item keeps the elements that it has loaded as vectors, by argument.
type Staged = Vec<Option<Place>>;

impl Lowering<'_> {
    /// The span of any size or index.
    fn sizes(&self) -> Span {
        Span::new(0, if self.variant.is_narrow { NARROW as i128 } else { i64::MAX.into() })
    }

    pub(super) fn size_input(&mut self, input: Input, name: &str) -> Operand {
        let least =
            if let Input::Side { argument, .. } = input { self.variant.least_lens[argument] } else { 0 };
        let held = self.ir.input(input, name, self.index_type(), Span::new(least.into(), self.sizes().high));
        self.ir.cast(Scalar::U64, held)
    }

    pub(super) fn position(&mut self, position: Position, name: &str) -> Operand {
        let held = self.ir.position(position, self.index_type(), Span::new(0, self.sizes().high + PADDING));
        let held = self.ir.named(held, name);
        self.ir.cast(Scalar::U64, held)
    }

    /// A buffer argument, whole.
    pub(super) fn buffer(&mut self, argument: usize) -> Tile {
        let declared = &self.signature.arguments[argument];
        let space = Space::Argument {
            argument,
            is_writable: declared.is_writable(),
            has_first: !self.variant.has_empty,
            vector: if declared.is_uniform { declared.vector(1) } else { 1 },
        };
        let first = Place::new((declared.element)(), self.ir.memory(declared.name, space, declared.scalar));
        let mut input = |input, what: &str| self.size_input(input, &format!("{}_{what}", declared.name));
        if !declared.has_rows() {
            let (len, zero) = (input(Input::Side { argument, axis: 0 }, "len"), Operand::size(0));
            return Tile { first, sides: [len, Operand::size(1)], stride: zero, origin: [zero; 2] };
        }
        Tile {
            first,
            sides: [0, 1].map(|axis| input(Input::Side { argument, axis }, ["width", "height"][axis])),
            stride: input(Input::Stride { argument }, "stride"),
            origin: [0, 1].map(|axis| input(Input::Origin { argument, axis }, ["x", "y"][axis])),
        }
    }

    fn plain_argument(&mut self, argument: usize) -> Value {
        let declared = &self.signature.arguments[argument];
        let ty = (declared.element)();
        let leaves = ty.leaves().into_iter().map(|(offset, scalar)| {
            let (held, span) = match self.variant.details[argument] {
                _ if scalar == Scalar::Bool => (Scalar::U8, Span::of(Scalar::U8)),
                Detail::Small => (Scalar::U32, Span::new(0, NARROW as i128)),
                _ => (scalar, Span::of(scalar)),
            };
            let input = self.ir.input(Input::Field { argument, offset }, declared.name, held, span);
            match scalar {
                // OpenCL passes no `bool`.
                Scalar::Bool => self.ir.binary(Ne, input, Operand::number(held, 0)),
                _ => self.ir.cast(scalar, input),
            }
        });
        Value { leaves: leaves.collect(), ty }
    }

    pub(super) fn work_item(&mut self) -> Flow<()> {
        let signature = self.signature;
        let mut wholes = Vec::new();
        for (index, argument) in signature.arguments.iter().enumerate() {
            wholes.push(match argument.operator {
                _ if argument.kind == ParameterKind::Scalar => Whole::Plain(self.plain_argument(index)),
                _ if matches!(argument.kind, ParameterKind::Brick(_)) => Whole::Brick(self.brick(index)),
                Some(operator) => Whole::Buffer(self.begin_reduction(index, operator)?),
                None => Whole::Buffer(self.buffer(index)),
            });
        }
        let range = [0, 1, 2].map(|axis| match axis < signature.dimensions {
            true => self.size_input(Input::Range { axis }, ["columns", "rows", "planes"][axis]),
            false => Operand::size(1),
        });
        let mut job = Job { wholes, range, start: [Operand::size(0); 3], counts: range };
        for axis in (0..signature.dimensions).filter(|_| self.variant.is_window) {
            job.start[axis] = self.size_input(Input::Start { axis }, "start");
            job.counts[axis] = self.size_input(Input::Count { axis }, "count");
        }
        if signature.is_serial() {
            self.bodies(&job, None, &Staged::new())?;
        } else {
            self.spread(&job, signature.dimensions, [Operand::size(0); 3])?;
        }
        self.end_reductions()
    }

    /// The number of work-items' shares along an axis.
    fn shares(&mut self, job: &Job, axis: usize) -> Operand {
        let neighbours = self.variant.neighbours;
        let count = if axis == neighbours.axis() { neighbours.count() } else { 1 };
        let padded = self.ir.binary(Add, job.counts[axis], Operand::size(count - 1));
        self.ir.binary(Div, padded, Operand::size(count))
    }

    /// Finds this work-item's shares along the first so many axes, and runs them.
    fn spread(&mut self, job: &Job, axes: usize, mut share: [Operand; 3]) -> Flow<()> {
        if !self.variant.is_persistent() {
            let mut is_inside = Operand::TRUE;
            for axis in 0..axes {
                share[axis] = self.position(Position::Item(axis), ["x", "y", "z"][axis]);
                let shares = self.shares(job, axis);
                let is_before_end = self.ir.binary(Lt, share[axis], shares);
                is_inside = self.ir.binary(And, is_inside, is_before_end);
            }
            return self.when(is_inside, |this| this.share(job, share));
        }
        let Some(axis) = axes.checked_sub(1) else { return self.share(job, share) };
        let (first, step) =
            (self.position(Position::Item(axis), "item"), self.position(Position::Items(axis), "items"));
        let shares = self.shares(job, axis);
        self.counted([first, shares, step], false, &mut |this, at| {
            share[axis] = this.ir.named(at, ["x", "y", "z"][axis]);
            this.spread(job, axis, share)
        })
    }

    /// Runs the indices of one share: unrolled, unless it is the end of the range or a check is about to fail.
    fn share(&mut self, job: &Job, share: [Operand; 3]) -> Flow<()> {
        let neighbours = self.variant.neighbours;
        let (axis, count) = (neighbours.axis(), Operand::size(neighbours.count()));
        let (first, step) = match neighbours {
            Neighbours::One => return self.bodies(job, Some(share), &Staged::new()),
            Neighbours::Interleaved(_) => (share[axis], self.shares(job, axis)),
            _ => (self.ir.within(Mul, share[axis], count, self.sizes()), Operand::size(1)),
        };
        let first = self.ir.named(first, "first");
        let moved = |at: Operand| std::array::from_fn(|other| if other == axis { at } else { share[other] });
        let reach = self.ir.binary(Mul, step, Operand::size(neighbours.count() - 1));
        let last = self.ir.binary(Add, first, reach);
        let is_complete = self.ir.binary(Lt, last, job.counts[axis]);
        let (mut unrolled, _) = self.arm(is_complete, true, |this| {
            let staged = this.stage(job, first)?;
            this.repeat(count, &mut |this, lane| {
                let lane = this.ir.named(lane, "lane");
                let distance = this.ir.binary(Mul, lane, step);
                let at = this.ir.within(Add, first, distance, this.sizes());
                let elements = staged
                    .iter()
                    .map(|it| it.as_ref().map(|it| this.element(it, lane, Operand::TRUE)).transpose());
                elements
                    .collect::<Flow<_>>()
                    .and_then(|elements| this.bodies(job, Some(moved(at)), &elements))
            })?;
            this.move_vectors(job, first, &staged, true).map(|()| Value::unit())
        })?;
        let hoist = |this: &mut Self| Ok(this.ir.hoist_checks(&mut unrolled).into());
        let is_safe = self.branch(is_complete, hoist, |_| Ok(Operand::FALSE.into()))?.leaves[0];
        let (one_by_one, _) = self.arm(is_safe, false, |this| {
            let reach = this.ir.binary(Mul, step, count);
            let end = this.ir.binary(Add, first, reach);
            let end = this.ir.binary(Min, end, job.counts[axis]);
            let mut one = |this: &mut Self, at| this.bodies(job, Some(moved(at)), &Staged::new());
            this.counted([first, end, step], false, &mut one).map(|()| Value::unit())
        })?;
        self.ir.push(Statement::If(is_safe, unrolled, one_by_one));
        Ok(())
    }

    fn stage(&mut self, job: &Job, first: Operand) -> Flow<Staged> {
        let (Neighbours::Vector(count), mut staged) = (self.variant.neighbours, Staged::new()) else {
            return Ok(Staged::new());
        };
        for argument in &self.signature.arguments {
            let ty = Type::from(Form::Array((argument.element)(), count));
            staged.push(match argument.mode().filter(|_| argument.split.is_some()) {
                None => None,
                Some(Mode::Overwrite) => Some(self.variable(argument.name, Value::zeroed(ty))?),
                Some(_) => {
                    let memory =
                        self.ir.memory(argument.name, Space::Private { bytes: ty.size() }, argument.scalar);
                    Some(Place::new(ty, memory))
                }
            });
        }
        self.move_vectors(job, first, &staged, false).map(|()| staged)
    }

    /// Loads the staged elements that the body may read, or stores those that it may write.
    fn move_vectors(&mut self, job: &Job, first: Operand, staged: &Staged, is_store: bool) -> Flow<()> {
        let first = self.absolute(job, 0, first);
        for ((argument, whole), private) in self.signature.arguments.iter().zip(&job.wholes).zip(staged) {
            let (Whole::Buffer(buffer), Some(private)) = (whole, private) else { continue };
            if argument.mode() == Some(if is_store { Mode::Read } else { Mode::Overwrite }) {
                continue;
            }
            let start = self.element(&buffer.first.clone().first_of(first), first, Operand::TRUE)?;
            let (shared, own) =
                (self.accesses(&Place { ty: private.ty.clone(), ..start })?, self.accesses(private)?);
            let count = argument.vector(self.variant.neighbours.count());
            for (shared, own) in shared.into_iter().zip(own).step_by(count) {
                let [to, from]: [Access; 2] = if is_store { [shared, own] } else { [own, shared] };
                self.ir.push(Statement::Move { to, from, count });
            }
        }
        Ok(())
    }

    /// The index of the range that a launch's index along an axis stands for.
    fn absolute(&mut self, job: &Job, axis: usize, index: Operand) -> Operand {
        self.ir.within(Add, index, job.start[axis], self.sizes())
    }

    /// Runs each body for one index, or for the whole range.
    fn bodies(&mut self, job: &Job, index: Option<[Operand; 3]>, staged: &Staged) -> Flow<()> {
        let (bodies, index) = (
            &self.signature.bodies,
            index.map(|at| [0, 1, 2].map(|axis| self.absolute(job, axis, at[axis]))),
        );
        for (number, body) in bodies.iter().enumerate() {
            if bodies.len() > 1 {
                self.ir.begin_body(number, body.sources);
            }
            self.body(body, job, index, staged)?;
        }
        Ok(())
    }

    fn body(&mut self, body: &Body, job: &Job, index: Option<[Operand; 3]>, staged: &Staged) -> Flow<()> {
        let mut arguments = Vec::new();
        for &(number, kind) in &body.arguments {
            let part = match (&job.wholes[number], index, staged.get(number)) {
                (Whole::Plain(value), ..) => {
                    arguments.push(value.clone());
                    continue;
                }
                (Whole::Brick(brick), ..) => {
                    let part = match index.filter(|_| self.signature.arguments[number].split.is_some()) {
                        Some(cell) => self.subbrick(brick, cell, [Operand::size(1); 3], Operand::TRUE)?,
                        None => brick.clone(),
                    };
                    arguments.push(part.value());
                    continue;
                }
                (Whole::Buffer(buffer), _, Some(Some(first))) => {
                    Tile { first: first.clone(), sides: [Operand::size(1); 2], ..buffer.clone() }
                }
                (Whole::Buffer(buffer), Some(index), _) => self.part_of(number, buffer, index, job.range)?,
                (Whole::Buffer(buffer), None, _) => buffer.clone(),
            };
            arguments.push(match kind {
                ParameterKind::Tile(_) => part.value(),
                ParameterKind::Slice(Mode::Read | Mode::Write) => self.flattened(part).reference(),
                _ => Value::record(Kind::Wrapper, [self.flattened(part).reference()]),
            });
        }
        self.note_cuts(body, &arguments);
        let starts = index.unwrap_or([Operand::size(0); 3]);
        let ends = index.map_or(job.range, |index| index.map(|at| self.ir.binary(Add, at, Operand::size(1))));
        for &position in &body.chunks {
            arguments
                .insert(position, Value { ty: Type::chunk(), leaves: [starts, ends, job.range].concat() });
        }
        self.rank(starts, job.range);
        let ran = self.leavable(|this, end| {
            this.end = end;
            this.inline(body.describe, arguments).map(|_| Value::unit())
        });
        reached(ran).map(drop)
    }

    fn rank(&mut self, [x, y, z]: [Operand; 3], range: [Operand; 3]) {
        let row = self.advance(y, z, range[1]);
        let index = self.advance(x, row, range[0]);
        // The last rank would leave a word of zero, which means no failure.
        let rank = self.ir.binary(Min, index, Operand::size((1 << RANK_BITS) - 2));
        let rank = self.ir.cast(Scalar::U32, rank);
        self.ir.push(Statement::Rank(rank));
    }

    /// One index's part of a buffer. The parts of different indices do not overlap.
    fn part_of(
        &mut self,
        argument: usize,
        buffer: &Tile,
        mut index: [Operand; 3],
        range: [Operand; 3],
    ) -> Flow<Tile> {
        let declared = &self.signature.arguments[argument];
        let (Some(split), Detail::Split(extents)) = (declared.split, self.variant.details[argument]) else {
            return Ok(buffer.clone());
        };
        if split.form == Over::planes {
            let above = self.ir.within(Mul, index[2], range[1], self.sizes());
            index[1] = self.ir.within(Add, above, index[1], self.sizes());
        }
        let (mut at, mut sides) = ([Operand::size(0); 2], buffer.sides);
        for side in 0..if declared.has_rows() { 2 } else { 1 } {
            let Some(axis) = split.axes()[side] else { continue };
            let (size, divides) = match extents[side] {
                Extent::Fixed { size, divides } => (Operand::size(size.into()), divides),
                Extent::Given => (
                    self.size_input(Input::Part { argument, axis: side }, &format!("{}_part", declared.name)),
                    false,
                ),
            };
            at[side] = self.ir.within(Mul, index[axis], size, self.sizes());
            let left = self.ir.within(Sub, buffer.sides[side], at[side], self.sizes());
            sides[side] = if divides { size } else { self.ir.binary(Min, size, left) };
        }
        self.subtile(buffer, at, sides, Operand::TRUE)
    }
}
