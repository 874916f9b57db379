//! A small typed IR for kernels, which knows no kind of device.
//!
//! Registers hold one scalar and are assigned once. All that changes lives in a [`Memory`]. Control flow is
//! structured. A failed [`Statement::Check`] only sets a flag, so each [`Access`] says whether it is in bounds.

mod build;
mod check;
mod fold;
mod hoist;
mod operand;
mod reach;
mod scalar;
mod simplify;
mod span;
mod termination;
mod walk;

pub(crate) use build::Builder;
pub(crate) use operand::Operand;
pub use scalar::Scalar;
pub(crate) use span::Span;
pub(crate) use walk::{statements, weight};

/// The kernel of one task.
pub(crate) struct Program {
    pub kernel: Kernel,
    /// How many bodies it runs, each of which fails by itself.
    pub bodies: usize,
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

/// A number that the host gives at each launch. Arguments go by their index in the task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Input {
    Range {
        axis: usize,
    },
    /// The first index of a window, and how many it has.
    Start {
        axis: usize,
    },
    Count {
        axis: usize,
    },
    /// The width, the height or the depth, in elements.
    Side {
        argument: usize,
        axis: usize,
    },
    Stride {
        argument: usize,
    },
    PlaneStride {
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
    Groups,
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
        /// Its elements are made of aligned vectors of so many scalars.
        vector: usize,
    },
    /// A work-group's copy of a reduction, or one for each of its members.
    Group {
        argument: usize,
        for_each_member: bool,
    },
    /// Each work-group's total of a reduction, in words that are stored and loaded atomically.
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

/// One scalar of an aligned vector.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Lane {
    pub number: usize,
    pub of: usize,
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
    /// A load from a buffer whose index counts vectors, so that those of one vector become a single load.
    LoadLane(Access, Lane),
    Position(Position),
    /// Counts the work-group as having stored its totals, and tells whether it is the last. One member does this, once.
    FinishGroup,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Label(pub usize);

pub(crate) type Block = Vec<Statement>;

/// The counter of a loop.
#[derive(Clone, Copy)]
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
    /// Says which body the following checks and loops are of, if there are several. It fails if one of its `sources`,
    /// a set of earlier bodies, has: what those left could keep its loops from ending.
    Body {
        number: usize,
        sources: u32,
    },
    /// Waits for the rest of the work-group.
    Barrier,
    /// Statements that the builder is given later.
    Later(usize),
}
