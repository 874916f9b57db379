//! Finds which bytes of its buffers a kernel can touch, for some of its work-items, by running it on intervals.
//!
//! An interval may reach outside its type, and then stands for its values modulo the type's size. So `y - 1` stays near
//! `y` at 0, where it is an index that no check lets through.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::{
    Access, Binary, Expression, Input, Kernel, Operand, Position, Scalar, Space, Span, Statement, statements,
};

/// A variable that still grows after this many passes is changed in a loop, and may hold anything.
const PASSES_BEFORE_WIDENING: usize = 3;
/// An interval that reaches further than this from zero says nothing, and its products could overflow.
const FARTHEST: i128 = 1 << 62;

/// A scalar of a private memory. Without an index, it stands for the stores to any of them.
type Variable = (usize, Scalar, Option<i128>);

struct Intervals<'k> {
    kernel: &'k Kernel,
    items: [Range<usize>; 3],
    registers: Vec<Span>,
    variables: FxHashMap<Variable, Span>,
}

impl Kernel {
    /// For each argument that the work-items with these positions touch, by its index, a range that holds those bytes.
    /// `input` gives the bits of each input.
    pub fn reach(
        &self,
        items: [Range<usize>; 3],
        input: impl Fn(Input) -> u64,
    ) -> Vec<(usize, Range<usize>)> {
        let registers = self.registers.iter().map(|register| Span::of(register.ty)).collect();
        let mut intervals = Intervals { kernel: self, items, registers, variables: FxHashMap::default() };
        for &(given, register) in &self.inputs {
            let ty = self.registers[register.0].ty;
            intervals.registers[register.0] = intervals.of(Operand::Constant(ty, input(given) & ty.mask()));
        }
        let (all, mut passes) = (statements(&self.body), 0);
        while intervals.pass(&all, passes >= PASSES_BEFORE_WIDENING) {
            passes += 1;
        }
        let mut reached = Vec::new();
        for statement in all {
            // The index of a load from a vector counts vectors.
            let lanes =
                if let Statement::Let(_, Expression::LoadLane(_, lane)) = statement { lane.of } else { 1 };
            reached.extend(
                statement.accesses().into_iter().filter_map(|access| intervals.bytes_of(access, lanes)),
            );
        }
        reached
    }
}

impl Intervals<'_> {
    fn of(&self, operand: Operand) -> Span {
        match operand {
            Operand::Register(_, register) => self.registers[register.0],
            Operand::Constant(ty, _) if ty.is_float() => Span::of(ty),
            Operand::Constant(ty, bits) => {
                let value = if ty == Scalar::U64 { (bits as i64).into() } else { ty.value_of(bits) };
                Span::new(value, value)
            }
        }
    }

    /// The values that the operand's type gives it.
    fn exact(&self, operand: Operand) -> Span {
        self.of(operand).in_type(operand.ty())
    }

    fn variable(&self, access: Access) -> Option<Variable> {
        let memory = access.memory.as_memory()?;
        let is_private = matches!(self.kernel.memories[memory].space, Space::Private { .. });
        is_private.then(|| (memory, access.ty, access.index.as_integer()))
    }

    /// Tells whether a variable has grown.
    fn pass(&mut self, statements: &[&Statement], widens: bool) -> bool {
        let mut has_grown = false;
        for statement in statements {
            match **statement {
                Statement::Let(register, ref expression) => {
                    let ty = self.kernel.registers[register.0].ty;
                    let span = self
                        .evaluate(expression, ty)
                        .filter(|it| !ty.is_float() && it.high.max(-it.low) < FARTHEST);
                    self.registers[register.0] = span.unwrap_or(Span::of(ty));
                }
                Statement::Loop { count: Some(count), .. } => {
                    let (start, end) = (self.exact(count.start), self.exact(count.end));
                    self.registers[count.counter.0] = Span::new(start.low, end.high - 1);
                }
                Statement::Store(to, value) => {
                    let (Some(variable), value) = (self.variable(to), self.of(value)) else { continue };
                    let before = self.variables.get(&variable).copied();
                    let mut after = before.map_or(value, |before| before.union(value));
                    if widens && before != Some(after) {
                        // It holds every interval that is kept, so it cannot grow again.
                        after = Span::of(to.ty).union(Span::new(-FARTHEST, FARTHEST)).union(after);
                    }
                    has_grown |= self.variables.insert(variable, after) != Some(after);
                }
                _ => {}
            }
        }
        has_grown
    }

    fn evaluate(&self, expression: &Expression, ty: Scalar) -> Option<Span> {
        match *expression {
            Expression::Binary(Binary::Eq | Binary::Ne | Binary::Lt | Binary::Le | Binary::MulHigh, ..) => {
                None
            }
            Expression::Binary(op, a, b) | Expression::Exact(op, a, b) if ty.is_integer() => {
                let is_modular = matches!(op, Binary::Add | Binary::Sub | Binary::Mul);
                let [a, b] =
                    [a, b].map(|operand| if is_modular { self.of(operand) } else { self.exact(operand) });
                Span::combine(op, ty, a, b)
            }
            Expression::Select(_, a, b) => Some(self.of(a).union(self.of(b))),
            Expression::Cast(_, a) if a.ty().is_integer() && ty.size() <= a.ty().size() => Some(self.of(a)),
            Expression::Cast(_, a) if !a.ty().is_float() => Some(self.exact(a)),
            Expression::Position(Position::Item(axis)) => {
                Some(Span::new(self.items[axis].start as i128, self.items[axis].end as i128 - 1))
            }
            Expression::Load(access) => {
                let (memory, ty, index) = self.variable(access)?;
                let stores =
                    [Some(index?), None].map(|index| self.variables.get(&(memory, ty, index)).copied());
                let unread = (access.valid != Operand::TRUE).then_some(Span::new(0, 0));
                stores.into_iter().flatten().chain(unread).reduce(Span::union)
            }
            _ => None,
        }
    }

    fn bytes_of(&self, access: Access, lanes: usize) -> Option<(usize, Range<usize>)> {
        let Space::Argument { argument, .. } = self.kernel.memories[access.memory.as_memory()?].space else {
            return None;
        };
        let index = self.of(access.index);
        // An index of 64 bits that counts as negative is beyond any buffer. A narrower one may have wrapped into it.
        let is_whole = access.index.ty() == Scalar::U64 && index.high.max(-index.low) < FARTHEST;
        let index = if is_whole { index } else { self.exact(access.index) };
        let bytes = |index: i128| {
            (index.max(0) * (lanes * access.ty.size()) as i128).min(usize::MAX as i128) as usize
        };
        Some((argument, bytes(index.low)..bytes(index.high + 1)))
    }
}
