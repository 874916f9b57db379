//! Goes through the statements and operands of a kernel.

use super::{Access, Block, Expression, Kernel, Operand, Register, Scalar, Span, Statement};

/// The operands of an expression or a statement, borrowed as that is.
macro_rules! operands {
    (access $access:expr, $($borrow:tt)+) => {
        vec![$($borrow)+ $access.memory, $($borrow)+ $access.index, $($borrow)+ $access.valid]
    };
    (expression $expression:expr, $($borrow:tt)+) => {
        match $expression {
            Expression::Unary(_, a) | Expression::Cast(_, a) | Expression::Bits(_, a) => vec![a],
            Expression::FromHalf(a) | Expression::ToHalf(a) => vec![a],
            Expression::Binary(_, a, b) | Expression::Exact(_, a, b) => vec![a, b],
            Expression::Select(condition, a, b) => vec![condition, a, b],
            Expression::Math(_, operands) => Vec::from_iter(operands),
            Expression::Load(access) | Expression::LoadLane(access, _) => operands!(access access, $($borrow)+),
            Expression::Position(_) | Expression::FinishGroup => Vec::new(),
        }
    };
    (statement $statement:expr, $($borrow:tt)+) => {
        match $statement {
            Statement::Let(_, expression) => operands!(expression expression, $($borrow)+),
            Statement::Store(to, value) | Statement::Atomic(to, _, value) => {
                operands!(access to, $($borrow)+).into_iter().chain([value]).collect()
            }
            Statement::Move { to, from, .. } => {
                operands!(access to, $($borrow)+).into_iter().chain(operands!(access from, $($borrow)+)).collect()
            }
            Statement::Check(operand, _) | Statement::Rank(operand) | Statement::If(operand, ..) => vec![operand],
            Statement::Loop { count: Some(count), .. } => {
                vec![$($borrow)+ count.start, $($borrow)+ count.end, $($borrow)+ count.step]
            }
            _ => Vec::new(),
        }
    };
}

impl Expression {
    pub fn operands_mut(&mut self) -> Vec<&mut Operand> {
        operands!(expression self, &mut)
    }

    /// What it loads.
    pub fn access(&self) -> Option<Access> {
        if let Self::Load(access) | Self::LoadLane(access, _) = self { Some(*access) } else { None }
    }
}

impl Statement {
    /// What it reads itself, apart from the statements in it.
    pub fn operands(&self) -> Vec<Operand> {
        let operands: Vec<&Operand> = operands!(statement self, &);
        operands.into_iter().copied().collect()
    }

    pub fn operands_mut(&mut self) -> Vec<&mut Operand> {
        operands!(statement self, &mut)
    }

    /// The registers that it and the statements in it assign.
    pub fn registers(&self) -> Vec<Register> {
        let own = match self {
            Self::Let(register, _) => Some(*register),
            Self::Loop { count, .. } => count.map(|count| count.counter),
            _ => None,
        };
        own.into_iter().chain(self.blocks().into_iter().flatten().flat_map(Self::registers)).collect()
    }

    /// The scalars that it loads or stores itself.
    pub fn accesses(&self) -> Vec<Access> {
        match self {
            Self::Let(_, expression) => Vec::from_iter(expression.access()),
            Self::Store(access, _) | Self::Atomic(access, ..) => {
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
    /// The span of an integer's true value.
    pub fn bounds(&self, operand: Operand) -> Span {
        match operand {
            Operand::Constant(ty, bits) => Span::new(ty.value_of(bits), ty.value_of(bits)),
            Operand::Register(ty, register) => self.registers[register.0].span.in_type(ty),
        }
    }

    pub fn can_fail(&self) -> bool {
        statements(&self.body).iter().any(|statement| matches!(statement, Statement::Check(..)))
    }

    pub fn finishes_groups(&self) -> bool {
        statements(&self.body)
            .iter()
            .any(|statement| matches!(statement, Statement::Let(_, Expression::FinishGroup)))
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
