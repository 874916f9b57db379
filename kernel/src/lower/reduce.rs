//! Reductions: where a work-item's updates go, and how they reach the target.

use super::place::Place;
use super::slices::Tile;
use super::types::Form;
use super::value::Value;
use super::{Flow, Lowering};
use crate::ir::Binary::{self, Add, Eq, Lt, Mul, Ne, Or, Shl, Shr, Sub};
use crate::ir::{Access, Expression, Operand, Position, Scalar, Space, Span, Statement, Unary};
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

/// A reduction in registers, with the memories in which a work-group, and then the last one, combines it.
struct Tree {
    of: Accumulator,
    shared: Operand,
    totals: Operand,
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
        let mut trees = Vec::new();
        for it in self.accumulators.clone() {
            match it.strategy {
                Strategy::Registers(1..) => {
                    let space = Space::Group { argument: it.argument, for_each_member: true };
                    let shared = self.ir.memory("tree", space, it.scalar);
                    let totals =
                        self.ir.memory("totals", Space::Totals { argument: it.argument }, Scalar::U32);
                    let group = self.position(Position::Group, "group");
                    self.tree(&it, shared, &mut |this, at, total| {
                        let words = this.words_of_total(&it, totals, group, at);
                        this.store_words(&words, total);
                    })?;
                    trees.push(Tree { of: it, shared, totals });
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
                Strategy::Registers(0) | Strategy::Global | Strategy::Alone => {}
            }
        }
        let Some(first) = trees.first() else { return Ok(()) };
        let is_last = self.is_last_group(first)?;
        self.when(is_last, |this| trees.iter().try_for_each(|tree| this.combine_totals(tree)))
    }

    /// Whether every other work-group has stored its totals. The first member finds out, and tells the others.
    fn is_last_group(&mut self, Tree { of, shared, .. }: &Tree) -> Flow<Operand> {
        let (told, member) =
            (self.slot(of, *shared, Operand::size(0)), self.position(Position::Member, "member"));
        let (is_first, [no, yes]) =
            (self.ir.binary(Eq, member, Operand::size(0)), [0, 1].map(|it| Operand::number(of.scalar, it)));
        self.when(is_first, |this| {
            let is_last = this.ir.define(Scalar::Bool, Expression::FinishGroup, Span::of(Scalar::Bool));
            let answer = this.ir.select(is_last, yes, no);
            this.ir.store(told, answer);
            Ok(())
        })?;
        self.ir.push(Statement::Barrier);
        let answer = self.ir.load(told);
        let is_last = self.ir.binary(Ne, answer, no);
        self.ir.push(Statement::Barrier);
        Ok(self.ir.named(is_last, "is_last"))
    }

    /// Combines the totals of all the work-groups into the target, in an order that does not depend on which is last.
    fn combine_totals(&mut self, Tree { of: it, shared, totals }: &Tree) -> Flow<()> {
        for at in it.registers() {
            let own = self.slot(it, it.updated, at);
            self.ir.store(own, it.identity());
        }
        let groups = self.position(Position::Groups, "groups");
        self.share_out(groups, &mut |this, group| {
            for at in it.registers() {
                let (own, words) =
                    (this.slot(it, it.updated, at), this.words_of_total(it, *totals, group, at));
                let total = this.load_words(&words, it.scalar);
                this.combine_into(own, it.operator, total);
            }
            Ok(())
        })?;
        self.tree(it, *shared, &mut |this, at, total| {
            let target = this.slot(it, it.target, at);
            this.combine_into(target, it.operator, total);
        })
    }

    /// The words, the low one first, that hold one scalar of a work-group's total.
    fn words_of_total(
        &mut self,
        of: &Accumulator,
        totals: Operand,
        group: Operand,
        at: Operand,
    ) -> Vec<Access> {
        let (scalar, words) = (self.advance(at, group, of.count), of.scalar.size().div_ceil(4));
        let word = |word| {
            let index = self.advance(Operand::size(word), scalar, Operand::size(words));
            Access { ty: Scalar::U32, ..self.slot(of, totals, index) }
        };
        (0..words).map(word).collect()
    }

    fn store_words(&mut self, words: &[Access], value: Operand) {
        let ty = if words.len() == 2 { Scalar::U64 } else { Scalar::U32 };
        let bits = if value.ty().is_float() { self.ir.bits(ty, value) } else { self.ir.cast(ty, value) };
        for (shift, &word) in (0..).step_by(32).zip(words) {
            let shifted = self.ir.binary(Shr, bits, Operand::number(Scalar::U32, shift));
            let low = self.ir.cast(Scalar::U32, shifted);
            self.ir.store(word, low);
        }
    }

    fn load_words(&mut self, words: &[Access], scalar: Scalar) -> Operand {
        let ty = if words.len() == 2 { Scalar::U64 } else { Scalar::U32 };
        let mut bits = Operand::number(ty, 0);
        for (shift, &word) in (0..).step_by(32).zip(words) {
            let loaded = self.ir.load(word);
            let wide = self.ir.cast(ty, loaded);
            let shifted = self.ir.binary(Shl, wide, Operand::number(Scalar::U32, shift));
            bits = self.ir.binary(Or, bits, shifted);
        }
        if scalar.is_float() { self.ir.bits(scalar, bits) } else { self.ir.cast(scalar, bits) }
    }

    /// Combines the registers of a work-group, whose size is a power of two, in the local memory `shared`. Its first
    /// member delivers each total.
    fn tree(
        &mut self,
        it: &Accumulator,
        shared: Operand,
        deliver: &mut dyn FnMut(&mut Self, Operand, Operand),
    ) -> Flow<()> {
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
