//! Makes checks before a block instead of in it, where they depend on no loaded value.
//!
//! A stencil then tests its indices once and runs without guards. If the test fails, other code must run instead.

use std::collections::{HashMap, HashSet};

use super::{
    Access, Binary, Block, Builder, Count, Expression, Operand, Register, Scalar, Span, Statement, statements,
};

/// The search of one block.
struct Hoister<'b> {
    builder: &'b mut Builder,
    /// Holds whether all the hoisted checks have passed.
    all: Access,
    /// The block's registers that depend on memory, or that are not safe to compute early.
    late: HashSet<Register>,
    /// The copy of each of its other registers.
    copies: HashMap<Register, Operand>,
    /// What replaces registers in the block, now that its checks are known to pass.
    known: HashMap<Register, Operand>,
}

impl Builder {
    /// Takes the checks that it can out of a block, which is to be run only if the condition that this gives holds.
    pub fn hoist_checks(&mut self, block: &mut Block) -> Operand {
        let all = self.variable("is_safe", Scalar::Bool);
        let (late, copies, known) = (HashSet::new(), HashMap::new(), HashMap::new());
        let mut hoister = Hoister { builder: self, all, late, copies, known };
        let early = hoister.copy_of(block);
        if hoister.known.is_empty() {
            return Operand::TRUE;
        }
        let has_checks = statements(block).iter().any(|it| matches!(it, Statement::Check(..)));
        hoister.substitute(block, has_checks);
        self.store(all, Operand::TRUE);
        self.extend(early);
        self.load(all)
    }
}

fn replaced(replacements: &HashMap<Register, Operand>, operand: Operand) -> Operand {
    match operand {
        Operand::Register(_, register) => replacements.get(&register).copied().unwrap_or(operand),
        Operand::Constant(..) => operand,
    }
}

impl Hoister<'_> {
    fn is_early(&self, statement: &Statement) -> bool {
        let is_late =
            |operand: &Operand| matches!(operand, Operand::Register(_, it) if self.late.contains(it));
        let is_safe = match statement {
            Statement::Let(_, Expression::Load(_) | Expression::LoadLane(..)) => false,
            Statement::Let(_, Expression::Binary(Binary::Div | Binary::Rem, _, divisor)) => {
                divisor.as_integer().is_some_and(|divisor| divisor > 0)
            }
            // A copy of a long loop would double the work.
            Statement::Loop { count, .. } => count.as_ref().is_some_and(|count| count.unroll),
            _ => true,
        };
        is_safe && !statement.operands().iter().any(is_late)
    }

    /// Builds the early part of a block, and removes the checks that are made there.
    fn block(&mut self, block: &mut Block) {
        let (mut own, mut passed) = (HashSet::new(), Operand::TRUE);
        block.retain_mut(|statement| {
            if !self.is_early(statement) {
                self.late.extend(statement.registers());
                return true;
            }
            match statement {
                Statement::Let(register, expression) => {
                    let mut copy = expression.clone();
                    copy.operands_mut().into_iter().for_each(|it| *it = replaced(&self.copies, *it));
                    let info = &self.builder.kernel.registers[register.0];
                    let (ty, span) = (info.ty, Span::of(info.ty));
                    self.copies.insert(*register, self.builder.define(ty, copy, span));
                    own.insert(*register);
                }
                // A condition from outside this block may be used where the check is not reached.
                &mut Statement::Check(holds @ Operand::Register(_, register), _)
                    if own.contains(&register) =>
                {
                    passed = self.builder.binary(Binary::And, passed, replaced(&self.copies, holds));
                    self.known.insert(register, Operand::TRUE);
                    return false;
                }
                _ => self.nested(statement),
            }
            true
        });
        if passed != Operand::TRUE {
            let before = self.builder.load(self.all);
            let after = self.builder.binary(Binary::And, before, passed);
            self.builder.store(self.all, after);
        }
    }

    fn copy_of(&mut self, block: &mut Block) -> Block {
        self.builder.open();
        self.block(block);
        self.builder.close()
    }

    /// The copy has no jumps, so it makes some checks that the block would skip. That errs on the safe side.
    fn nested(&mut self, statement: &mut Statement) {
        let copy = match statement {
            Statement::If(condition, then, otherwise) => {
                Statement::If(replaced(&self.copies, *condition), self.copy_of(then), self.copy_of(otherwise))
            }
            Statement::Loop { count: Some(count), body, .. } => {
                let info = &self.builder.kernel.registers[count.counter.0];
                let (ty, span) = (info.ty, info.span);
                let counter = self.builder.register(ty, span, None);
                self.copies.insert(count.counter, Operand::Register(ty, counter));
                let (label, count) = (self.builder.label(), Some(Count { counter, ..*count }));
                Statement::Loop { label, count, heeds_failure: false, body: self.copy_of(body) }
            }
            Statement::Labelled(_, body) => Statement::Labelled(self.builder.label(), self.copy_of(body)),
            _ => return,
        };
        // What a jump carries out of a block is not computed in the same way by the copy.
        self.late.extend(statement.registers());
        self.builder.push(copy);
    }

    fn substitute(&mut self, block: &mut Block, has_checks: bool) {
        block.retain(|statement| has_checks || !matches!(statement, Statement::Rank(_)));
        for statement in block {
            statement.operands_mut().into_iter().for_each(|it| *it = replaced(&self.known, *it));
            if let Statement::Let(register, expression) = statement
                && let Expression::Binary(Binary::And, Operand::TRUE, rest)
                | Expression::Binary(Binary::And, rest, Operand::TRUE)
                | Expression::Select(Operand::TRUE, rest, _) = *expression
            {
                self.known.entry(*register).or_insert(rest);
            }
            statement.blocks_mut().into_iter().for_each(|inner| self.substitute(inner, has_checks));
        }
    }
}
