//! Builds a kernel statement by statement, computing nothing twice.

use rustc_hash::FxHashMap;

use super::{
    Access, Binary, Block, Count, Expression, Input, Kernel, Label, Lane, Memory, Operand, Position,
    Register, RegisterInfo, Scalar, Space, Span, Statement,
};

/// A block under construction, and what holds from here to its end.
#[derive(Default)]
struct Scope {
    block: Block,
    computed: FxHashMap<Expression, Operand>,
    /// Conditions that are known.
    decided: Vec<(Register, bool)>,
    checked: Vec<Operand>,
}

pub(crate) struct Builder {
    pub kernel: Kernel,
    scopes: Vec<Scope>,
    later: Vec<Block>,
    labels: usize,
}

impl Builder {
    pub fn new(name: String) -> Self {
        Self {
            kernel: Kernel { name, ..Kernel::default() },
            scopes: vec![Scope::default()],
            later: Vec::new(),
            labels: 0,
        }
    }

    /// The kernel, simplified and checked, and the memories that a reference chosen at run time may write.
    pub fn finish(mut self) -> Result<(Kernel, Vec<usize>), String> {
        let body = std::mem::take(&mut self.scope().block);
        self.kernel.body = splice(body, &mut self.later);
        let written = self.kernel.simplify();
        self.kernel.check()?;
        Ok((self.kernel, written))
    }

    fn scope(&mut self) -> &mut Scope {
        self.scopes.last_mut().expect("the outermost scope is never closed")
    }

    pub fn push(&mut self, statement: Statement) {
        self.scope().block.push(statement);
    }

    pub fn extend(&mut self, block: Block) {
        self.scope().block.extend(block);
    }

    pub fn open(&mut self) {
        self.scopes.push(Scope::default());
    }

    pub fn close(&mut self) -> Block {
        self.scopes.pop().map(|scope| scope.block).unwrap_or_default()
    }

    /// Closes a block that is always run to its end, so that what holds in it goes on holding.
    pub fn merge(&mut self) {
        let inner = self.scopes.pop().unwrap_or_default();
        let outer = self.scope();
        outer.block.extend(inner.block);
        outer.computed.extend(inner.computed);
        outer.decided.extend(inner.decided);
        outer.checked.extend(inner.checked);
    }

    /// Keeps a place here for [`fill`](Self::fill).
    pub fn reserve(&mut self) -> usize {
        self.later.push(Block::new());
        self.push(Statement::Later(self.later.len() - 1));
        self.later.len() - 1
    }

    pub fn fill(&mut self, place: usize, statement: Statement) {
        self.later[place].push(statement);
    }

    pub fn label(&mut self) -> Label {
        self.labels += 1;
        Label(self.labels)
    }

    pub fn memory(&mut self, name: &str, space: Space, scalar: Scalar) -> Operand {
        self.kernel.memories.push(Memory { name: name.into(), space, scalar });
        Operand::memory(self.kernel.memories.len() - 1)
    }

    /// A private memory of one scalar.
    pub fn variable(&mut self, name: &str, ty: Scalar) -> Access {
        let memory = self.memory(name, Space::Private { bytes: ty.size() }, ty);
        Access { memory, ty, index: Operand::Constant(Scalar::U32, 0), valid: Operand::TRUE }
    }

    pub(super) fn register(&mut self, ty: Scalar, span: Span, definition: Option<Expression>) -> Register {
        self.kernel.registers.push(RegisterInfo { ty, name: None, span, definition });
        Register(self.kernel.registers.len() - 1)
    }

    pub fn input(&mut self, input: Input, name: &str, ty: Scalar, span: Span) -> Operand {
        if let Some((_, register)) = self.kernel.inputs.iter().find(|(other, _)| *other == input) {
            return Operand::Register(ty, *register);
        }
        let register = self.register(ty, span, None);
        self.kernel.inputs.push((input, register));
        self.named(Operand::Register(ty, register), name)
    }

    pub fn position(&mut self, position: Position, ty: Scalar, span: Span) -> Operand {
        self.define(ty, Expression::Position(position), span)
    }

    /// Gives a register a name for the printer, unless it has one.
    pub fn named(&mut self, operand: Operand, name: &str) -> Operand {
        let held = match self.definition(operand) {
            // Most uses of a widened index are of the narrow one.
            Some(&Expression::Cast(ty, narrow))
                if ty.is_integer() && ty.size() == 8 && narrow.ty().is_integer() =>
            {
                narrow
            }
            _ => operand,
        };
        if let Operand::Register(_, register) = held {
            self.kernel.registers[register.0].name.get_or_insert_with(|| name.into());
        }
        operand
    }

    pub fn definition(&self, operand: Operand) -> Option<&Expression> {
        let Operand::Register(_, register) = operand else { return None };
        self.kernel.registers[register.0].definition.as_ref()
    }

    /// The value of an expression without effects.
    pub fn define(&mut self, ty: Scalar, expression: Expression, span: Span) -> Operand {
        if let Some(&operand) = self.scopes.iter().rev().find_map(|scope| scope.computed.get(&expression)) {
            return self.decided(operand);
        }
        let register = self.register(ty, span, Some(expression.clone()));
        self.scope().computed.insert(expression.clone(), Operand::Register(ty, register));
        self.push(Statement::Let(register, expression));
        Operand::Register(ty, register)
    }

    /// A condition's value where that is known here, or else the condition.
    pub fn decided(&self, condition: Operand) -> Operand {
        let Operand::Register(Scalar::Bool, register) = condition else { return condition };
        match self.scopes.iter().flat_map(|scope| &scope.decided).find(|decided| decided.0 == register) {
            Some(&(_, value)) => Operand::number(Scalar::Bool, value.into()),
            None => condition,
        }
    }

    /// Notes that a condition has this value until the block ends.
    pub fn assume(&mut self, condition: Operand, value: bool) {
        if let Operand::Register(_, register) = condition {
            self.scope().decided.push((register, value));
        }
        match (self.definition(condition), value) {
            (Some(&Expression::Binary(Binary::And, a, b)), true)
            | (Some(&Expression::Binary(Binary::Or, a, b)), false) => {
                self.assume(a, value);
                self.assume(b, value);
            }
            _ => {}
        }
    }

    pub fn load(&mut self, access: Access) -> Operand {
        self.load_within(access, Span::of(access.ty))
    }

    /// A load of a value that is known to lie in a span.
    pub fn load_within(&mut self, access: Access, span: Span) -> Operand {
        let space = access.memory.as_memory().map(|memory| &self.kernel.memories[memory].space);
        if let Some(Space::Table(_) | Space::Argument { is_writable: false, .. }) = space {
            let load = self.as_lane(access).unwrap_or(Expression::Load(access));
            return self.define(access.ty, load, span);
        }
        let register = self.register(access.ty, span, Some(Expression::Load(access)));
        self.push(Statement::Let(register, Expression::Load(access)));
        Operand::Register(access.ty, register)
    }

    /// A load as one of a vector, if the buffer's elements are vectors and it is known which scalar is meant.
    fn as_lane(&mut self, access: Access) -> Option<Expression> {
        let memory = &self.kernel.memories[access.memory.as_memory()?];
        let Space::Argument { vector: of @ 2.., .. } = memory.space else { return None };
        let (quotient, number) = self.divided(access.index, of as i128)?;
        // The index may have wrapped where the quotient has not.
        let index = self.binary(Binary::And, quotient, quotient.like(quotient.ty().greatest() / of as i128));
        Some(Expression::LoadLane(Access { index, ..access }, Lane { number: number as usize, of }))
    }

    /// The quotient and the remainder of an index, if the remainder is a constant.
    fn divided(&mut self, index: Operand, by: i128) -> Option<(Operand, i128)> {
        if let Some(index_value) = index.as_integer() {
            return Some((index.like(index_value / by), index_value % by));
        }
        let &Expression::Binary(op, a, b) = self.definition(index)? else { return None };
        match (op, b.as_integer()) {
            (Binary::Mul, Some(factor)) if factor % by == 0 => {
                Some((self.binary(op, a, b.like(factor / by)), 0))
            }
            (Binary::Add, _) => {
                let ((a, first), (b, second)) = (self.divided(a, by)?, self.divided(b, by)?);
                (first + second < by).then(|| (self.binary(op, a, b), first + second))
            }
            _ => None,
        }
    }

    pub fn store(&mut self, access: Access, value: Operand) {
        if access.valid != Operand::FALSE {
            self.push(Statement::Store(access, value));
        }
    }

    /// Whether a condition could be false here without a failure having been noted.
    pub fn needs_check(&self, holds: Operand) -> bool {
        self.decided(holds) != Operand::TRUE
            && !self.scopes.iter().any(|scope| scope.checked.contains(&holds))
    }

    /// Begins another body, which makes its own checks whatever the earlier ones have found.
    pub fn begin_body(&mut self, number: usize, sources: u32) {
        self.scopes.iter_mut().for_each(|scope| scope.checked.clear());
        self.push(Statement::Body { number, sources });
    }

    pub fn check(&mut self, holds: Operand, failure: usize) {
        self.scope().checked.push(holds);
        self.push(Statement::Check(holds, failure));
    }

    /// Opens the body of a counted loop, and gives its counter. `start`, `end` and `step` are `u64`s.
    pub fn open_count(&mut self, start: Operand, end: Operand, step: Operand) -> (Count, Operand) {
        let (first, last) = (self.bounds(start).low, self.bounds(end).high - 1);
        let is_narrow = last.max(self.bounds(start).high) + self.bounds(step).high <= Scalar::U32.greatest();
        let ty = if is_narrow { Scalar::U32 } else { Scalar::U64 };
        let [start_held, end_held, step] = [start, end, step].map(|operand| self.cast(ty, operand));
        let counter = self.register(ty, Span::new(first, last), None);
        self.open();
        let wide = self.cast(Scalar::U64, Operand::Register(ty, counter));
        let is_inside = self.binary(Binary::Lt, wide, end);
        self.assume(is_inside, true);
        (Count { counter, start: start_held, end: end_held, step, unroll: false }, wide)
    }

    /// Whether a block only computes a few values, and may be run when they are not wanted.
    pub fn is_cheap(&self, block: &Block) -> bool {
        // A branch costs a GPU about as much as this many operations.
        const MOST: usize = 8;
        let is_cheap = |statement: &Statement| match statement {
            Statement::Later(_) => true,
            Statement::Let(
                _,
                Expression::Binary(Binary::Div | Binary::Rem, ..)
                | Expression::Math(..)
                | Expression::LoadLane(..),
            ) => false,
            Statement::Let(_, Expression::Load(access)) => {
                let memory = access.memory.as_memory().map(|memory| &self.kernel.memories[memory].space);
                matches!(memory, Some(Space::Private { .. })) && access.index.as_integer().is_some()
            }
            Statement::Let(..) => true,
            _ => false,
        };
        let is_free =
            |it: &&Statement| matches!(it, Statement::Let(_, Expression::Cast(..) | Expression::Load(_)));
        let is_filled =
            |it: &Statement| matches!(it, Statement::Later(place) if !self.later[*place].is_empty());
        block.iter().all(|it| is_cheap(it) && !is_filled(it))
            && block.iter().filter(|it| !is_free(it)).count() <= MOST
    }
}

fn splice(block: Block, later: &mut [Block]) -> Block {
    let mut spliced = Block::new();
    for mut statement in block {
        for inner in statement.blocks_mut() {
            *inner = splice(std::mem::take(inner), later);
        }
        match statement {
            Statement::Later(place) => spliced.append(&mut later[place]),
            _ => spliced.push(statement),
        }
    }
    spliced
}
