//! Tidies a kernel that has just been built: every access gets one memory, and what has no effect goes.

use std::collections::BTreeSet;

use rustc_hash::FxHashSet;

use super::{
    Access, Binary, Block, Expression, Kernel, Label, Memory, Operand, Register, RegisterInfo, Scalar, Space,
    Span, Statement, statements,
};

/// The memories that each register of type [`Scalar::Memory`] can name.
struct Targets(Vec<BTreeSet<usize>>);

impl Targets {
    fn find(kernel: &Kernel) -> Self {
        let mut targets = Self(vec![BTreeSet::new(); kernel.registers.len()]);
        let mut stored = vec![BTreeSet::new(); kernel.memories.len()];
        let total = |sets: &[BTreeSet<usize>]| sets.iter().map(BTreeSet::len).sum::<usize>();
        loop {
            let before = total(&targets.0) + total(&stored);
            for statement in statements(&kernel.body) {
                match *statement {
                    Statement::Let(register, Expression::Select(_, a, b)) if a.ty() == Scalar::Memory => {
                        targets.0[register.0] = &targets.of(a) | &targets.of(b);
                    }
                    Statement::Let(register, Expression::Load(access)) if access.ty == Scalar::Memory => {
                        for memory in targets.of(access.memory) {
                            targets.0[register.0].extend(&stored[memory]);
                        }
                    }
                    Statement::Store(access, value) if access.ty == Scalar::Memory => {
                        for memory in targets.of(access.memory) {
                            stored[memory].extend(targets.of(value));
                        }
                    }
                    _ => {}
                }
            }
            if total(&targets.0) + total(&stored) == before {
                return targets;
            }
        }
    }

    fn of(&self, operand: Operand) -> BTreeSet<usize> {
        match operand {
            Operand::Register(_, register) => self.0[register.0].clone(),
            _ => operand.as_memory().into_iter().collect(),
        }
    }
}

impl Kernel {
    /// Gives the memories that are written through references chosen at run time.
    pub(super) fn simplify(&mut self) -> Vec<usize> {
        let (targets, mut written) = (Targets::find(self), Vec::new());
        let body = std::mem::take(&mut self.body);
        self.body = self.resolve(body, &targets, &mut written);
        let live = self.live();
        let mut body = std::mem::take(&mut self.body);
        sweep(&mut body, &live, self);
        self.body = body;
        self.inputs.retain(|(_, register)| live.registers.contains(register));
        written
    }

    fn add_register(&mut self, ty: Scalar, block: &mut Block, expression: Expression) -> Operand {
        self.registers.push(RegisterInfo { ty, name: None, span: Span::of(ty), definition: None });
        let register = Register(self.registers.len() - 1);
        block.push(Statement::Let(register, expression));
        Operand::Register(ty, register)
    }

    /// Turns each access to a memory that is chosen at run time into one access for each candidate.
    fn resolve(&mut self, block: Block, targets: &Targets, written: &mut Vec<usize>) -> Block {
        let mut resolved = Block::new();
        for mut statement in block {
            for inner in statement.blocks_mut() {
                *inner = self.resolve(std::mem::take(inner), targets, written);
            }
            match statement {
                Statement::Store(access, value) if access.memory.as_memory().is_none() => {
                    let mut candidates = targets.of(access.memory);
                    // The others can only come from shared references that were kept beside this one.
                    candidates.retain(|&memory| self.memories[memory].is_writable());
                    written.extend(&candidates);
                    for access in self.each_candidate(access, &candidates, &mut resolved) {
                        resolved.push(Statement::Store(access, value));
                    }
                }
                Statement::Let(register, Expression::Load(access)) if access.memory.as_memory().is_none() => {
                    let mut value = Expression::Cast(access.ty, Operand::Constant(access.ty, 0));
                    for access in self.each_candidate(access, &targets.of(access.memory), &mut resolved) {
                        let otherwise = self.add_register(access.ty, &mut resolved, value);
                        let loaded = self.add_register(access.ty, &mut resolved, Expression::Load(access));
                        value = Expression::Select(access.valid, loaded, otherwise);
                    }
                    resolved.push(Statement::Let(register, value));
                }
                _ => resolved.push(statement),
            }
        }
        resolved
    }

    fn each_candidate(
        &mut self,
        access: Access,
        candidates: &BTreeSet<usize>,
        block: &mut Block,
    ) -> Vec<Access> {
        let mut accesses = Vec::new();
        for &candidate in candidates {
            if !self.memories[candidate].can_hold(access.ty) {
                continue;
            }
            let (memory, mut valid) = (Operand::memory(candidate), access.valid);
            // A reference into no memory is never valid.
            if candidates.len() > 1 {
                let is_it = self.add_register(
                    Scalar::Bool,
                    block,
                    Expression::Binary(Binary::Eq, access.memory, memory),
                );
                valid = self.add_register(Scalar::Bool, block, Expression::Binary(Binary::And, is_it, valid));
            }
            accesses.push(Access { memory, valid, ..access });
        }
        accesses
    }

    fn live(&self) -> Live {
        let (all, mut live) = (statements(&self.body), Live { can_fail: self.can_fail(), ..Live::default() });
        loop {
            let before = live.registers.len() + live.loaded.len();
            for statement in all.iter().rev() {
                if !live.keeps(statement, self) {
                    continue;
                }
                for operand in statement.operands() {
                    if let Operand::Register(_, register) = operand {
                        live.registers.insert(register);
                    }
                }
                match statement {
                    Statement::Let(_, Expression::Load(from)) => {
                        live.loaded.insert((from.memory, from.ty, from.index.as_integer()));
                    }
                    Statement::Move { from, .. } => {
                        live.loaded.insert((from.memory, from.ty, None));
                    }
                    _ => {}
                }
            }
            if live.registers.len() + live.loaded.len() == before {
                return live;
            }
        }
    }
}

impl Memory {
    pub fn is_writable(&self) -> bool {
        !matches!(self.space, Space::Table(_) | Space::Argument { is_writable: false, .. })
    }

    pub(super) fn can_hold(&self, ty: Scalar) -> bool {
        match self.space {
            Space::Private { .. } => true,
            _ => ty != Scalar::Memory && ty.size() <= self.scalar.size(),
        }
    }
}

#[derive(Default)]
struct Live {
    can_fail: bool,
    registers: FxHashSet<Register>,
    /// The memories that are read, with the type and the index if that is constant.
    loaded: FxHashSet<(Operand, Scalar, Option<i128>)>,
}

impl Live {
    fn keeps(&self, statement: &Statement, kernel: &Kernel) -> bool {
        match statement {
            Statement::Let(register, _) => self.registers.contains(register),
            Statement::Store(to, _) => {
                let space = to.memory.as_memory().map(|memory| &kernel.memories[memory].space);
                let is_read_at = |index| self.loaded.contains(&(to.memory, to.ty, index));
                match (space, to.index.as_integer()) {
                    (Some(Space::Private { .. }), index @ Some(_)) => is_read_at(None) || is_read_at(index),
                    (Some(Space::Private { .. }), None) => self.loaded.iter().any(|load| load.0 == to.memory),
                    _ => true,
                }
            }
            Statement::If(..) | Statement::Loop { count: Some(_), .. } => {
                statement.blocks().into_iter().flatten().any(|inner| self.keeps(inner, kernel))
            }
            Statement::Rank(_) | Statement::Body { .. } => self.can_fail,
            _ => true,
        }
    }
}

fn sweep(block: &mut Block, live: &Live, kernel: &Kernel) {
    let mut is_unreachable = false;
    for mut statement in std::mem::take(block) {
        if is_unreachable || !live.keeps(&statement, kernel) {
            continue;
        }
        // Jumps do not name a loop yet, so only a failure leads to its end.
        is_unreachable = matches!(statement, Statement::Loop { count: None, .. }) && !live.can_fail;
        for inner in statement.blocks_mut() {
            sweep(inner, live, kernel);
        }
        match statement {
            Statement::Labelled(label, mut body) => {
                drop_last_breaks(&mut body, label);
                let is_left =
                    statements(&body).iter().any(|it| matches!(it, Statement::Break(to) if *to == label));
                if is_left { block.push(Statement::Labelled(label, body)) } else { block.append(&mut body) }
            }
            _ => block.push(statement),
        }
    }
}

/// Removes the breaks to a label that go where control would go anyway, or only leave the last loop.
fn drop_last_breaks(block: &mut Block, label: Label) {
    match block.last_mut() {
        Some(Statement::Break(to)) if *to == label => drop(block.pop()),
        Some(Statement::Loop { label: of_loop, body, .. }) => redirect(body, label, *of_loop),
        Some(last @ (Statement::If(..) | Statement::Labelled(..))) => {
            last.blocks_mut().into_iter().for_each(|inner| drop_last_breaks(inner, label));
        }
        _ => {}
    }
}

fn redirect(block: &mut Block, from: Label, to: Label) {
    for statement in block {
        match statement {
            Statement::Break(label) if *label == from => *label = to,
            _ => statement.blocks_mut().into_iter().for_each(|inner| redirect(inner, from, to)),
        }
    }
}
