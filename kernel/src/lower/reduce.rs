//! Reductions: where a work-item's updates go, and how they reach the target.

use super::place::Place;
use super::slices::Tile;
use super::types::Form;
use super::value::Value;
use super::{Flow, Lowering};
use crate::ir::Binary::{self, Add, Eq, Lt, Mul, Ne, Shr, Sub};
use crate::ir::{Access, Input, Operand, Position, Scalar, Space, Statement, Unary};
use crate::plan::{Detail, Strategy};

#[derive(Clone)]
pub(super) struct Accumulator {
    argument: usize,
    operator: Binary,
    strategy: Strategy,
    /// The memory that the body updates, and the task's own.
    updated: Operand,
    target: Operand,
    scalar: Scalar,
    /// The number of scalars in either.
    count: Operand,
}

impl Accumulator {
    fn identity(&self) -> Operand {
        match (self.operator, self.scalar.is_float()) {
            (Binary::Min, true) => Operand::float(self.scalar, f64::INFINITY),
            (Binary::Max, true) => Operand::float(self.scalar, f64::NEG_INFINITY),
            (Binary::Min, false) => Operand::number(self.scalar, self.scalar.greatest()),
            (Binary::Max, false) => Operand::number(self.scalar, self.scalar.least()),
            _ => Operand::number(self.scalar, 0),
        }
    }

    /// The indices of its scalars, if it is in registers.
    fn registers(&self) -> impl Iterator<Item = Operand> + use<> {
        (0..self.count.as_integer().unwrap_or(0) as usize).map(Operand::size)
    }
}

impl Lowering<'_> {
    fn slot(&mut self, of: &Accumulator, memory: Operand, index: Operand) -> Access {
        Access { memory, ty: of.scalar, index: self.ir.cast(self.index_type(), index), valid: Operand::TRUE }
    }

    fn combine_into(&mut self, to: Access, operator: Binary, value: Operand) {
        let before = self.ir.load(to);
        let after = self.ir.binary(operator, before, value);
        self.ir.store(to, after);
    }

    /// Runs a body for the indices below `count` that fall to this member of the work-group.
    fn share_out(
        &mut self,
        count: Operand,
        body: &mut dyn FnMut(&mut Self, Operand) -> Flow<()>,
    ) -> Flow<()> {
        let (member, members) =
            (self.position(Position::Member, "member"), self.position(Position::Members, "members"));
        self.counted([member, count, members], false, body)
    }

    /// Makes what the body updates for a `Reduce` argument, filled with the identity.
    pub(super) fn begin_reduction(&mut self, argument: usize, operator: Binary) -> Flow<Tile> {
        let (declared, mut buffer) = (&self.signature.arguments[argument], self.buffer(argument));
        let Detail::Reduced(strategy) = self.variant.details[argument] else {
            return Err(self.unexpected("Reduce"));
        };
        if let Strategy::Registers(len) = strategy {
            buffer.sides[0] = Operand::size(len.into());
        }
        let (target, scalar) = (buffer.first.memory, declared.scalar);
        let count = self.ir.binary(Mul, buffer.sides[0], Operand::size(declared.scalars()));
        let mut it = Accumulator { argument, operator, strategy, updated: target, target, scalar, count };
        match strategy {
            Strategy::Registers(_) => {
                let leaves = Vec::from_iter(it.registers().map(|_| it.identity()));
                let identities = Value { ty: Form::Array(scalar.into(), leaves.len()).into(), leaves };
                it.updated = self.variable(&format!("own_{}", declared.name), identities)?.memory;
            }
            Strategy::Local => {
                let space = Space::Group { argument, for_each_member: false };
                it.updated = self.ir.memory(&format!("group_{}", declared.name), space, scalar);
                self.share_out(count, &mut |this, at| {
                    let slot = this.slot(&it, it.updated, at);
                    this.ir.store(slot, it.identity());
                    Ok(())
                })?;
                self.ir.push(Statement::Barrier);
            }
            Strategy::Global | Strategy::Alone => {}
        }
        buffer.first.memory = it.updated;
        self.accumulators.push(it);
        Ok(buffer)
    }

    pub(super) fn refuse_accumulator(&self, place: &Place) -> Flow<()> {
        match self.accumulators.iter().any(|it| it.updated == place.memory) {
            true => Err(self.refusal("a kernel may only update a `Reduce` by its operator")),
            false => Ok(()),
        }
    }

    pub(super) fn accumulate(&mut self, place: &Place, value: Value) -> Flow<()> {
        let found = self.accumulators.iter().find(|it| it.updated == place.memory);
        let Accumulator { operator, strategy, .. } = *found.ok_or_else(|| self.unexpected("Reduce"))?;
        for (access, leaf) in self.accesses(place)?.into_iter().zip(value.leaves) {
            match strategy {
                Strategy::Local | Strategy::Global => self.ir.push(Statement::Atomic(access, operator, leaf)),
                _ => self.combine_into(access, operator, leaf),
            }
        }
        Ok(())
    }

    /// `Reduction::combine`.
    pub(super) fn combined(&mut self, operator: Binary, arguments: &[Value]) -> Flow {
        let [a, b] = arguments else { return Err(self.unexpected("combine")) };
        let leaves = a.leaves.iter().zip(&b.leaves).map(|(&a, &b)| self.ir.binary(operator, a, b));
        Ok(Value { leaves: leaves.collect(), ty: a.ty.clone() })
    }

    /// Hands on what this work-group has gathered.
    pub(super) fn end_reductions(&mut self) -> Flow<()> {
        for it in self.accumulators.clone() {
            match it.strategy {
                Strategy::Registers(_) => {
                    let (totals, group) = (self.totals(&it), self.position(Position::Group, "group"));
                    self.tree(&it, &mut |this, at, total| {
                        let index = this.advance(at, group, it.count);
                        let slot = this.slot(&it, totals, index);
                        this.ir.store(slot, total);
                    })?;
                }
                Strategy::Local => {
                    self.ir.push(Statement::Barrier);
                    self.share_out(it.count, &mut |this, at| {
                        let (own, target) = (this.slot(&it, it.updated, at), this.slot(&it, it.target, at));
                        let total = this.ir.load(own);
                        let valid = this.ir.binary(Ne, total, it.identity());
                        this.ir.push(Statement::Atomic(Access { valid, ..target }, it.operator, total));
                        Ok(())
                    })?;
                }
                Strategy::Global | Strategy::Alone => {}
            }
        }
        Ok(())
    }

    /// One work-group combines the totals of the first kernel's work-groups into the targets.
    pub(super) fn second_kernel(&mut self) -> Flow<()> {
        let mut firsts = std::mem::take(&mut self.accumulators);
        firsts.retain(|first| matches!(first.strategy, Strategy::Registers(1..)));
        for first in firsts {
            self.begin_reduction(first.argument, first.operator)?;
            let it = self.accumulators.pop().unwrap_or(first);
            let (totals, groups) = (self.totals(&it), self.size_input(Input::FirstGroups, "groups"));
            self.share_out(groups, &mut |this, group| {
                for at in it.registers() {
                    let index = this.advance(at, group, it.count);
                    let (own, slot) = (this.slot(&it, it.updated, at), this.slot(&it, totals, index));
                    let total = this.ir.load(slot);
                    this.combine_into(own, it.operator, total);
                }
                Ok(())
            })?;
            self.tree(&it, &mut |this, at, total| {
                let target = this.slot(&it, it.target, at);
                this.combine_into(target, it.operator, total);
            })?;
        }
        Ok(())
    }

    fn totals(&mut self, of: &Accumulator) -> Operand {
        self.ir.memory("totals", Space::Totals { argument: of.argument }, of.scalar)
    }

    /// Combines the registers of a work-group, whose size is a power of two. Its first member delivers each total.
    fn tree(&mut self, it: &Accumulator, deliver: &mut dyn FnMut(&mut Self, Operand, Operand)) -> Flow<()> {
        let shared =
            self.ir.memory("tree", Space::Group { argument: it.argument, for_each_member: true }, it.scalar);
        let (member, members) =
            (self.position(Position::Member, "member"), self.position(Position::Members, "members"));
        let slot = |this: &mut Self, member, at| {
            let index = this.advance(member, at, members);
            this.slot(it, shared, index)
        };
        for at in it.registers() {
            let (own, shared) = (self.slot(it, it.updated, at), slot(self, member, at));
            let total = self.ir.load(own);
            self.ir.store(shared, total);
        }
        self.ir.push(Statement::Barrier);
        let size = self.ir.cast(Scalar::U32, members);
        let zeros = self.ir.unary(Unary::LeadingZeros, size);
        let levels = self.ir.binary(Sub, size.like(u32::BITS.into()), zeros);
        let levels = self.ir.cast(Scalar::U64, levels);
        self.counted([Operand::size(1), levels, Operand::size(1)], false, &mut |this, level| {
            let half = this.shift(Shr, members, level);
            let (is_active, partner) = (this.ir.binary(Lt, member, half), this.ir.binary(Add, member, half));
            this.when(is_active, |this| {
                for at in it.registers() {
                    let (own, other) = (slot(this, member, at), slot(this, partner, at));
                    let total = this.ir.load(other);
                    this.combine_into(own, it.operator, total);
                }
                Ok(())
            })?;
            this.ir.push(Statement::Barrier);
            Ok(())
        })?;
        let is_first = self.ir.binary(Eq, member, Operand::size(0));
        self.when(is_first, |this| {
            for at in it.registers() {
                let first = slot(this, Operand::size(0), at);
                let total = this.ir.load(first);
                deliver(this, at, total);
            }
            Ok(())
        })
    }
}
