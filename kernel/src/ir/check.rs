//! Checks a kernel before it is printed, so that a mistake is never left for a device's compiler to find.

use std::collections::HashSet;

use super::{
    Access, Binary, Block, Expression, Kernel, Label, Operand, Register, Scalar, Space, Statement, Unary,
};

struct Checker<'k> {
    kernel: &'k Kernel,
    defined: HashSet<Register>,
    enclosing: Vec<Label>,
}

fn require(holds: bool, what: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(format!("its kernel {what}")) }
}

impl Kernel {
    pub(super) fn check(&self) -> Result<(), String> {
        let defined = self.inputs.iter().map(|(_, register)| *register).collect();
        Checker { kernel: self, defined, enclosing: Vec::new() }.block(&self.body)
    }
}

impl Checker<'_> {
    fn block(&mut self, block: &Block) -> Result<(), String> {
        block.iter().try_for_each(|statement| self.statement(statement))
    }

    fn statement(&mut self, statement: &Statement) -> Result<(), String> {
        for operand in statement.operands() {
            if let Operand::Register(ty, register) = operand {
                let is_defined =
                    self.defined.contains(&register) && self.kernel.registers[register.0].ty == ty;
                require(is_defined, "uses a value that it has not computed")?;
            }
        }
        for access in statement.accesses() {
            self.access(access)?;
        }
        let is_well_typed = match statement {
            Statement::Let(register, expression) => {
                let ty = self.kernel.registers[register.0].ty;
                self.defined.insert(*register) && gives(expression, ty)
            }
            Statement::Store(to, value) | Statement::Atomic(to, _, value) => {
                self.writes(to)? && to.ty == value.ty()
            }
            Statement::Move { to, from, .. } => self.writes(to)? && to.ty == from.ty,
            Statement::Check(condition, _) | Statement::If(condition, ..) => condition.ty() == Scalar::Bool,
            Statement::Rank(rank) => rank.ty() == Scalar::U32,
            Statement::Loop { count: Some(count), .. } => {
                let ty = self.kernel.registers[count.counter.0].ty;
                self.defined.insert(count.counter) && statement.operands().iter().all(|it| it.ty() == ty)
            }
            Statement::Break(label) => self.enclosing.contains(label),
            Statement::Loop { .. }
            | Statement::Labelled(..)
            | Statement::Body { .. }
            | Statement::Barrier => true,
            Statement::Later(_) => false,
        };
        require(is_well_typed, "has an operation on the wrong types")?;

        let depth = self.enclosing.len();
        if let Statement::Loop { label, .. } | Statement::Labelled(label, _) = statement {
            self.enclosing.push(*label);
        }
        statement.blocks().into_iter().try_for_each(|block| self.block(block))?;
        self.enclosing.truncate(depth);
        Ok(())
    }

    fn access(&self, access: Access) -> Result<(), String> {
        let memory = access.memory.as_memory().and_then(|memory| self.kernel.memories.get(memory));
        let memory =
            memory.filter(|memory| memory.can_hold(access.ty)).ok_or("its kernel uses no such memory")?;
        require(matches!(access.index.ty(), Scalar::U32 | Scalar::U64), "has an index that is no size")?;
        require(access.valid.ty() == Scalar::Bool, "has a guard that is no condition")?;
        match (&memory.space, access.index.as_integer(), access.valid) {
            (Space::Private { bytes }, Some(index), Operand::TRUE) => {
                require(index < (bytes / access.ty.size()) as i128, "reaches past a variable")
            }
            _ => Ok(()),
        }
    }

    fn writes(&self, to: &Access) -> Result<bool, String> {
        let is_writable =
            to.memory.as_memory().is_some_and(|memory| self.kernel.memories[memory].is_writable());
        require(is_writable, "writes to what it may only read").map(|()| true)
    }
}

/// Whether the operands fit an expression, and it gives this type.
fn gives(expression: &Expression, ty: Scalar) -> bool {
    let is_number = |ty: Scalar| ty.is_integer() || ty.is_float();
    match *expression {
        Expression::Unary(op, a) => {
            a.ty() == ty
                && match op {
                    Unary::Negate => ty.is_float(),
                    Unary::Not => ty.is_integer() || ty == Scalar::Bool,
                    Unary::CountOnes | Unary::LeadingZeros => ty.is_integer(),
                }
        }
        Expression::Binary(op, a, b) | Expression::Exact(op, a, b) => match op {
            Binary::Eq | Binary::Ne | Binary::Lt | Binary::Le => a.ty() == b.ty() && ty == Scalar::Bool,
            Binary::Shl | Binary::Shr => a.ty() == ty && ty.is_integer() && b.ty() == Scalar::U32,
            _ if a.ty() != ty || b.ty() != ty => false,
            Binary::And | Binary::Or | Binary::Xor => ty.is_integer() || ty == Scalar::Bool,
            Binary::MulHigh | Binary::Rem => ty.is_integer(),
            _ => is_number(ty),
        },
        Expression::Select(condition, a, b) => condition.ty() == Scalar::Bool && a.ty() == ty && b.ty() == ty,
        Expression::Cast(to, a) => to == ty && (a.ty() == ty || is_number(ty) && a.ty() != Scalar::Memory),
        Expression::Bits(to, a) => {
            to == ty && is_number(ty) && is_number(a.ty()) && a.ty().size() == ty.size()
        }
        Expression::Math(_, ref operands) => ty.is_float() && operands.iter().all(|it| it.ty() == ty),
        Expression::FromHalf(a) => a.ty() == Scalar::U16 && ty == Scalar::F32,
        Expression::ToHalf(a) => a.ty() == Scalar::F32 && ty == Scalar::U16,
        Expression::Load(access) => access.ty == ty,
        Expression::LoadLane(access, lane) => access.ty == ty && lane.number < lane.of,
        Expression::Position(_) => ty.is_integer(),
        Expression::FinishGroup => ty == Scalar::Bool,
    }
}
