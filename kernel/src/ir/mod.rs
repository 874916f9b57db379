//! A small typed IR for kernels, which knows no kind of device.
//!
//! Registers hold one scalar and are assigned once. All that changes lives in a [`Memory`]. Control flow is
//! structured. A failed [`Statement::Check`] only sets a flag, so each [`Access`] says whether it is in bounds.

mod build;
mod check;
mod fold;
mod scalar;
mod simplify;
mod span;

pub(crate) use build::Builder;
pub use scalar::Scalar;
pub(crate) use span::Span;

/// The kernels of one task, which run in order.
pub(crate) struct Program {
    pub kernels: Vec<Kernel>,
    /// What each check reports, by its number.
    pub failures: Vec<String>,
    pub fast_math: bool,
}

#[derive(Default)]
pub(crate) struct Kernel {
    pub name: String,
    pub inputs: Vec<(Input, Register)>,
    pub memories: Vec<Memory>,
    pub registers: Vec<RegisterInfo>,
    pub body: Block,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Register(pub usize);

pub(crate) struct RegisterInfo {
    pub ty: Scalar,
    /// The Rust variable that it stands for.
    pub name: Option<String>,
    pub span: Span,
    /// `None` for an input or a loop's counter.
    pub definition: Option<Expression>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Operand {
    /// Its bits, zero-extended.
    Constant(Scalar, u64),
    Register(Scalar, Register),
}

/// A number that the host gives at each launch. Arguments go by their index in the task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Input {
    Range {
        axis: usize,
    },
    /// The width or the height, in elements.
    Side {
        argument: usize,
        axis: usize,
    },
    Stride {
        argument: usize,
    },
    Origin {
        argument: usize,
        axis: usize,
    },
    /// A side of the part that one index of the range gets.
    Part {
        argument: usize,
        axis: usize,
    },
    /// The scalar that starts at this byte of a plain argument.
    Field {
        argument: usize,
        offset: usize,
    },
    /// How many work-groups the first kernel ran as.
    FirstGroups,
}

/// Where a work-item is in its launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Position {
    Item(usize),
    Items(usize),
    /// Its number within its work-group, over all axes.
    Member,
    Members,
    /// Its work-group's number, over all axes.
    Group,
}

pub(crate) struct Memory {
    pub name: String,
    pub space: Space,
    /// The widest scalar in it.
    pub scalar: Scalar,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Space {
    /// A work-item's own.
    Private {
        bytes: usize,
    },
    Table(Vec<u8>),
    /// A buffer of the task. One that `has_first` is known not to be empty.
    Argument {
        argument: usize,
        is_writable: bool,
        has_first: bool,
    },
    /// A work-group's copy of a reduction, or one for each of its members.
    Group {
        argument: usize,
        for_each_member: bool,
    },
    /// Each work-group's total of a reduction, kept from one kernel to the next.
    Totals {
        argument: usize,
    },
}

/// One scalar of a memory. If it is not `valid`, a load gives any value and a store does nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Access {
    /// A constant, once the kernel is simplified.
    pub memory: Operand,
    pub ty: Scalar,
    /// It counts scalars of type `ty`.
    pub index: Operand,
    pub valid: Operand,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Unary {
    Not,
    /// Floats only.
    Negate,
    CountOnes,
    LeadingZeros,
}

/// Integers wrap. A divisor is not zero, a quotient does not overflow, and a shift is a `u32` below the width.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Binary {
    Add,
    Sub,
    Mul,
    /// The upper half of the product.
    MulHigh,
    Div,
    Rem,
    And,
    Or,
    Xor,
    Shl,
    Shr,
    Min,
    Max,
    Eq,
    Ne,
    Lt,
    Le,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Expression {
    Unary(Unary, Operand),
    Binary(Binary, Operand, Operand),
    /// A sum, difference or product of integers that is known not to wrap.
    Exact(Binary, Operand, Operand),
    Select(Operand, Operand, Operand),
    /// As `as` does, except that a float outside an integer's range gives any value.
    Cast(Scalar, Operand),
    Bits(Scalar, Operand),
    /// A function of floats, by its name in C.
    Math(&'static str, Vec<Operand>),
    /// An `f32` from the bits of an `f16`.
    FromHalf(Operand),
    /// The bits of the nearest `f16`.
    ToHalf(Operand),
    Load(Access),
    Position(Position),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Label(pub usize);

pub(crate) type Block = Vec<Statement>;

/// The counter of a loop.
pub(crate) struct Count {
    pub counter: Register,
    pub start: Operand,
    pub end: Operand,
    pub step: Operand,
    pub unroll: bool,
}

pub(crate) enum Statement {
    Let(Register, Expression),
    Store(Access, Operand),
    /// Combines a value into memory that other work-items combine into too.
    Atomic(Access, Binary, Operand),
    /// Copies neighbouring scalars between a buffer, where they are aligned to their joint size, and a constant
    /// index of a private memory.
    Move {
        to: Access,
        from: Access,
        count: usize,
    },
    /// Notes the failure of this number unless the operand is true, or one is noted already.
    Check(Operand, usize),
    /// Says which index of the range the following checks are for. The lowest that fails is reported.
    Rank(Operand),
    If(Operand, Block, Block),
    /// A loop that `heeds_failure` ends once a check has failed.
    Loop {
        label: Label,
        count: Option<Count>,
        heeds_failure: bool,
        body: Block,
    },
    Labelled(Label, Block),
    /// Goes on after the loop or the block with this label.
    Break(Label),
    /// Waits for the rest of the work-group.
    Barrier,
    /// Statements that the builder is given later.
    Later(usize),
}

impl Operand {
    pub const TRUE: Self = Self::Constant(Scalar::Bool, 1);
    pub const FALSE: Self = Self::Constant(Scalar::Bool, 0);

    /// A number of any type. An integer wraps to it.
    pub fn number(ty: Scalar, value: i128) -> Self {
        match ty.is_float() {
            true => Self::float(ty, value as f64),
            false => Self::Constant(ty, value as u64 & ty.mask()),
        }
    }

    pub fn float(ty: Scalar, value: f64) -> Self {
        Self::Constant(ty, if ty == Scalar::F32 { (value as f32).to_bits().into() } else { value.to_bits() })
    }

    pub fn size(value: usize) -> Self {
        Self::Constant(Scalar::U64, value as u64)
    }

    pub fn memory(index: usize) -> Self {
        // Zero is no memory, as in the reference that a `None` holds.
        Self::Constant(Scalar::Memory, index as u64 + 1)
    }

    /// The index of the memory that a constant names.
    pub fn as_memory(self) -> Option<usize> {
        let Self::Constant(Scalar::Memory, number) = self else { return None };
        (number as usize).checked_sub(1)
    }

    pub fn ty(self) -> Scalar {
        let (Self::Constant(ty, _) | Self::Register(ty, _)) = self;
        ty
    }

    /// A constant of the same type.
    pub fn like(self, value: i128) -> Self {
        Self::number(self.ty(), value)
    }

    /// Its value, if it is a constant and no float.
    pub fn as_integer(self) -> Option<i128> {
        match self {
            Self::Constant(ty, bits) if !ty.is_float() => Some(ty.value_of(bits)),
            _ => None,
        }
    }
}

impl Access {
    fn operands(&self) -> Vec<Operand> {
        vec![self.memory, self.index, self.valid]
    }
}

impl Expression {
    pub fn operands(&self) -> Vec<Operand> {
        match self {
            Self::Unary(_, a) | Self::Cast(_, a) | Self::Bits(_, a) | Self::FromHalf(a) | Self::ToHalf(a) => {
                vec![*a]
            }
            Self::Binary(_, a, b) | Self::Exact(_, a, b) => vec![*a, *b],
            Self::Select(condition, a, b) => vec![*condition, *a, *b],
            Self::Math(_, operands) => operands.clone(),
            Self::Load(access) => access.operands(),
            Self::Position(_) => Vec::new(),
        }
    }
}

impl Statement {
    /// What it reads itself, apart from the statements in it.
    pub fn operands(&self) -> Vec<Operand> {
        match self {
            Self::Let(_, expression) => expression.operands(),
            Self::Store(access, value) | Self::Atomic(access, _, value) => {
                [access.operands(), vec![*value]].concat()
            }
            Self::Move { to, from, .. } => [to.operands(), from.operands()].concat(),
            Self::Check(operand, _) | Self::Rank(operand) | Self::If(operand, ..) => vec![*operand],
            Self::Loop { count: Some(count), .. } => vec![count.start, count.end, count.step],
            _ => Vec::new(),
        }
    }

    /// The scalars that it loads or stores itself.
    pub fn accesses(&self) -> Vec<Access> {
        match self {
            Self::Let(_, Expression::Load(access)) | Self::Store(access, _) | Self::Atomic(access, ..) => {
                vec![*access]
            }
            Self::Move { to, from, .. } => vec![*to, *from],
            _ => Vec::new(),
        }
    }

    pub fn blocks(&self) -> Vec<&Block> {
        match self {
            Self::If(_, then, otherwise) => vec![then, otherwise],
            Self::Loop { body, .. } | Self::Labelled(_, body) => vec![body],
            _ => Vec::new(),
        }
    }

    pub fn blocks_mut(&mut self) -> Vec<&mut Block> {
        match self {
            Self::If(_, then, otherwise) => vec![then, otherwise],
            Self::Loop { body, .. } | Self::Labelled(_, body) => vec![body],
            _ => Vec::new(),
        }
    }
}

/// Every statement of a block, at any depth, in order.
pub(crate) fn statements(block: &Block) -> Vec<&Statement> {
    let mut all = Vec::new();
    for statement in block {
        all.push(statement);
        all.extend(statement.blocks().into_iter().flat_map(statements));
    }
    all
}

/// The number of statements that a block has with its loops unrolled, if that is fixed and small.
pub(crate) fn weight(block: &Block) -> Option<usize> {
    // Unrolled, a 5 × 5 filter with all its checks stays below this.
    const MOST: usize = 2048;
    let mut total = 0usize;
    for statement in block {
        let rounds = match statement {
            Statement::Loop { count, .. } => usize::try_from(count.as_ref()?.end.as_integer()?).ok()?,
            _ => 1,
        };
        let inner = statement.blocks().into_iter().map(weight).sum::<Option<usize>>()?;
        total = total.saturating_add(inner.saturating_mul(rounds)).saturating_add(1);
    }
    (total <= MOST).then_some(total)
}

impl Kernel {
    pub fn can_fail(&self) -> bool {
        statements(&self.body).iter().any(|statement| matches!(statement, Statement::Check(..)))
    }

    /// The memories that it uses, by index.
    pub fn used_memories(&self) -> Vec<usize> {
        let accesses = statements(&self.body).into_iter().flat_map(Statement::accesses);
        let mut used = Vec::from_iter(accesses.filter_map(|access| access.memory.as_memory()));
        used.sort_unstable();
        used.dedup();
        used
    }

    /// Whether any value in it has this type.
    pub fn mentions(&self, ty: Scalar) -> bool {
        statements(&self.body).into_iter().flat_map(Statement::operands).any(|operand| operand.ty() == ty)
    }
}
