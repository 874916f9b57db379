//! Places and references: a memory, an index into it, and whether that index is in bounds.

use super::tree::{Fact, Leaf, Node};
use super::types::{Form, Kind, Type};
use super::value::Value;
use super::{Flow, Frozen, Lowering};
use crate::ir::Binary::{Add, And, Lt, Mul};
use crate::ir::{Access, Operand, Scalar, Space};

/// The most bytes in a value that is copied, as a GPU keeps little more for each work-item.
const LARGEST_VALUE: usize = 64 << 10;
/// An array of more equal scalars than this is filled by a loop.
const LONGEST_UNROLLED_FILL: usize = 32;

#[derive(Clone, Debug)]
pub(super) struct Place {
    pub ty: Type,
    pub memory: Operand,
    /// A `u64`, which counts the widest scalars of `ty`.
    pub index: Operand,
    pub valid: Operand,
    /// The number of elements, in a slice or an array.
    pub len: Operand,
}

impl Place {
    /// The start of a memory.
    pub fn new(ty: Type, memory: Operand) -> Self {
        Self { ty: ty.clone(), memory, index: Operand::size(0), valid: Operand::TRUE, len: Operand::size(0) }
            .of_type(ty)
    }

    fn of_type(self, ty: Type) -> Self {
        let len = if let Form::Array(_, len) = ty.form() { *len } else { 0 };
        Self { ty, len: Operand::size(len), ..self }
    }

    pub fn reference(&self) -> Value {
        Value { ty: self.ty.clone().reference(), leaves: vec![self.memory, self.index, self.valid, self.len] }
    }

    /// So many elements, of which this is the first.
    pub fn first_of(self, len: Operand) -> Self {
        Self { ty: self.ty.slice(), len, ..self }
    }
}

impl Value {
    /// What it points to, if it is a reference or wraps one.
    pub(super) fn pointee(&self) -> Option<Place> {
        if self.ty.kind() == Some(&Kind::Wrapper) {
            return self.parts()[0].pointee();
        }
        let (ty, &[memory, index, valid, len]) = (self.ty.target()?.clone(), &self.leaves[..]) else {
            return None;
        };
        let place = Place { ty: ty.clone(), memory, index, valid, len };
        Some(if let Form::Slice(_) = ty.form() { place } else { place.of_type(ty) })
    }
}

impl Lowering<'_> {
    /// The type in which indices are computed. One that is in bounds fits it, so others may wrap.
    pub(super) fn index_type(&self) -> Scalar {
        if self.variant.is_narrow { Scalar::U32 } else { Scalar::U64 }
    }

    /// `start + count × step`, as an index.
    pub(super) fn advance(&mut self, start: Operand, count: Operand, step: Operand) -> Operand {
        let ty = self.index_type();
        if let (Operand::Constant(_, start), Operand::Constant(_, count), Operand::Constant(_, step)) =
            (start, count, step)
        {
            return Operand::Constant(Scalar::U64, start.wrapping_add(count.wrapping_mul(step)) & ty.mask());
        }
        let [start, count, step] = [start, count, step].map(|operand| self.ir.cast(ty, operand));
        let distance = self.ir.binary(Mul, count, step);
        let index = self.ir.binary(Add, start, distance);
        self.ir.cast(Scalar::U64, index)
    }

    /// The part of a place that has this type and starts at this byte.
    fn part(&mut self, place: &Place, offset: usize, ty: Type) -> Place {
        let (offset, scale) = (offset / ty.align(), place.ty.align() / ty.align());
        let index = self.advance(Operand::size(offset), place.index, Operand::size(scale));
        Place { index, ..place.clone() }.of_type(ty)
    }

    pub(super) fn field(&mut self, place: &Place, index: usize) -> Flow<Place> {
        let field = place.ty.fields().get(index).ok_or_else(|| self.unexpected("a field"))?;
        Ok(self.part(place, field.offset, field.ty.clone()))
    }

    /// An element of a slice or an array. The caller knows that it is inside where `is_inside` holds.
    pub(super) fn element(&mut self, sequence: &Place, at: Operand, is_inside: Operand) -> Flow<Place> {
        let ty = sequence.ty.element().ok_or_else(|| self.unexpected("an index"))?.clone();
        let index = self.advance(sequence.index, at, Operand::size(ty.size() / ty.align()));
        let valid = self.ir.binary(And, sequence.valid, is_inside);
        Ok(Place { index, valid, ..sequence.clone() }.of_type(ty))
    }

    pub(super) fn checked_element(&mut self, sequence: &Place, at: Operand) -> Flow<Place> {
        let is_inside = self.ir.binary(Lt, at, sequence.len);
        self.check(is_inside, "index out of bounds");
        self.element(sequence, at, is_inside)
    }

    pub(super) fn accesses(&mut self, place: &Place) -> Flow<Vec<Access>> {
        if place.ty.size() > LARGEST_VALUE {
            return Err(self.refusal("a value is too large for a kernel to copy; use it through a reference"));
        }
        let mut accesses = Vec::new();
        for (offset, ty) in place.ty.leaves() {
            let index = self.part(place, offset, ty.into()).index;
            let index = self.ir.cast(self.index_type(), index);
            accesses.push(Access { memory: place.memory, ty, index, valid: self.ir.decided(place.valid) });
        }
        Ok(accesses)
    }

    pub(super) fn load(&mut self, place: &Place) -> Flow {
        self.refuse_accumulator(place)?;
        let accesses = self.accesses(place)?;
        let leaves =
            accesses.into_iter().map(|access| self.known(access).unwrap_or_else(|| self.ir.load(access)));
        Ok(Value { leaves: leaves.collect(), ty: place.ty.clone() })
    }

    fn known(&self, access: Access) -> Option<Operand> {
        let (memory, index) = (access.memory.as_memory()?, access.index.as_integer()?);
        match &self.ir.kernel.memories[memory].space {
            Space::Table(bytes) => {
                let bytes = bytes.chunks_exact(access.ty.size()).nth(index as usize)?;
                Some(Operand::Constant(access.ty, access.ty.read(bytes)))
            }
            _ => self.frozen.get(&memory)?.contents.get(&(access.ty, index)).copied(),
        }
    }

    pub(super) fn store(&mut self, place: &Place, value: Value) -> Flow<()> {
        self.refuse_accumulator(place)?;
        let value = self.convert(value, &place.ty)?;
        place.memory.as_memory().into_iter().for_each(|memory| self.thaw(memory));
        let is_uniform =
            value.leaves.len() > LONGEST_UNROLLED_FILL && value.leaves.windows(2).all(|it| it[0] == it[1]);
        if is_uniform && place.ty.size() == value.leaves.len() * place.ty.align() {
            let scalars = Place { ty: Type::from(value.leaves[0].ty()).slice(), ..place.clone() };
            return self.repeat(Operand::size(value.leaves.len()), &mut |this, at| {
                let scalar = this.element(&scalars, at, Operand::TRUE)?;
                this.store(&scalar, value.leaves[0].into())
            });
        }
        for (access, leaf) in self.accesses(place)?.into_iter().zip(value.leaves) {
            self.ir.store(access, leaf);
        }
        Ok(())
    }

    /// Gives up the belief that a memory never changes.
    pub(super) fn thaw(&mut self, memory: usize) {
        self.learnt.changing.extend(self.frozen.remove(&memory).map(|frozen| frozen.site));
    }

    /// A private memory that starts with a value, and may change.
    pub(super) fn variable(&mut self, name: &str, value: Value) -> Flow<Place> {
        let memory = self.ir.memory(name, Space::Private { bytes: value.ty.size() }, value.ty.widest());
        let place = Place::new(value.ty.clone(), memory);
        self.store(&place, value).map(|()| place)
    }

    /// A private memory that starts with a value, and keeps it unless an earlier pass has seen it change.
    pub(super) fn spill(&mut self, name: &str, value: Value) -> Flow<Place> {
        let place = self.variable(name, value.clone())?;
        if let Some(memory) = place.memory.as_memory().filter(|_| !self.learnt.changing.contains(&self.site))
        {
            let keys = value.ty.leaves().into_iter().map(|(offset, ty)| (ty, (offset / ty.size()) as i128));
            self.frozen
                .insert(memory, Frozen { site: self.site, contents: keys.zip(value.leaves).collect() });
        }
        Ok(place)
    }

    pub(super) fn place(&mut self, node: &Node) -> Flow<Place> {
        self.at(node, |this| match node.parts() {
            ("var", [name]) => this
                .frame
                .variables
                .get(name.head)
                .cloned()
                .flatten()
                .ok_or_else(|| this.unexpected(name.head)),
            ("const", [fact]) => {
                let Some(Fact::Constant(ty, leaves)) = this.fact(fact).cloned() else {
                    return Err(this.unexpected("a constant"));
                };
                this.constant(&ty, &leaves)
            }
            ("deref", [pointer]) => {
                let value = this.value(pointer)?;
                // Some methods give a number here where Rust's give a reference to it.
                value.pointee().map_or_else(|| this.spill("t", value), Ok)
            }
            ("field", [base, name]) => {
                let base = this.referent(base)?;
                this.field(&base, base.ty.position(name.head).unwrap_or(usize::MAX))
            }
            ("index", [base, index]) => {
                let (base, index) = (this.referent(base)?, this.value(index)?);
                match index.as_scalar() {
                    Some(at) => this.checked_element(&base, at),
                    None if base.ty.kind() == Some(&Kind::Brick) => this.checked_cell(&base, &index),
                    None => this.checked_range(&base, &index),
                }
            }
            _ => this.value(node).and_then(|value| this.spill("t", value)),
        })
    }

    /// The place behind all the references of an expression.
    pub(super) fn referent(&mut self, node: &Node) -> Flow<Place> {
        if node.is_place() {
            return self.place(node).and_then(|place| self.innermost(place));
        }
        let value = self.value(node)?;
        let place = value.pointee().map_or_else(|| self.at(node, |this| this.spill("t", value)), Ok)?;
        self.innermost(place)
    }

    pub(super) fn innermost(&mut self, mut place: Place) -> Flow<Place> {
        while place.ty.is_pointer() {
            place = self.load(&place)?.pointee().ok_or_else(|| self.unexpected("*"))?;
        }
        Ok(place)
    }

    /// The value behind all references, or one reference if that is a slice or an array.
    pub(super) fn plain(&mut self, value: Value) -> Flow {
        let Some(place) = value.pointee() else { return Ok(value) };
        let place = self.innermost(place)?;
        if place.ty.element().is_some() { Ok(place.reference()) } else { self.load(&place) }
    }

    /// Takes a value as one of this type, by Rust's coercions.
    pub(super) fn convert(&mut self, mut value: Value, ty: &Type) -> Flow {
        while value.ty.common(ty).as_ref() != Some(ty) {
            let inner = value.pointee().filter(|inner| inner.ty.is_pointer());
            let pointer = self.load(&inner.ok_or_else(|| self.mismatch())?)?;
            value = pointer.pointee().ok_or_else(|| self.mismatch())?.reference();
        }
        Ok(Value { ty: ty.clone(), ..value })
    }

    /// Coerces to a declared type, of which the macro has said whether it is a `slice` or another `ref`.
    pub(super) fn coerce(&mut self, value: Value, declared: &Node) -> Flow {
        let Some(mut place) = value.pointee().filter(|_| declared.given().is_some()) else {
            return Ok(value);
        };
        while place.ty.target().is_some() || declared.head == "slice" && place.ty.is_pointer() {
            place = self.load(&place)?.pointee().ok_or_else(|| self.mismatch())?;
        }
        if let Some(element) = place.ty.element().filter(|_| declared.head == "slice") {
            place.ty = element.clone().slice();
        }
        Ok(place.reference())
    }

    fn constant(&mut self, ty: &Type, leaves: &[Leaf]) -> Flow<Place> {
        let mut bytes = vec![0; ty.size().max(8)];
        for ((offset, scalar), leaf) in ty.leaves().into_iter().zip(leaves) {
            let (Leaf::Bits(bits), false) = (leaf, scalar == Scalar::Memory) else {
                return self.constant_value(ty, &mut leaves.iter()).and_then(|value| self.spill("t", value));
            };
            bytes[offset..][..scalar.size()].copy_from_slice(&bits.to_le_bytes()[..scalar.size()]);
        }
        let space = Space::Table(bytes);
        let known =
            self.ir.kernel.memories.iter().position(|it| it.space == space && it.scalar == ty.widest());
        let memory = known.map_or_else(|| self.ir.memory("table", space, ty.widest()), Operand::memory);
        Ok(Place::new(ty.clone(), memory))
    }

    /// A constant that holds references, each to a table of its own.
    fn constant_value(&mut self, ty: &Type, leaves: &mut std::slice::Iter<'_, Leaf>) -> Flow {
        if ty.as_scalar().is_none() && ty.target().is_none() {
            let parts = Value::zeroed(ty.clone()).parts().into_iter();
            let parts = parts.map(|part| Ok(self.constant_value(&part.ty, leaves)?.leaves));
            return Ok(Value { leaves: parts.collect::<Flow<Vec<_>>>()?.concat(), ty: ty.clone() });
        }
        match (ty.form(), leaves.next()) {
            (&Form::Scalar(scalar), Some(&Leaf::Bits(bits))) => Ok(Operand::Constant(scalar, bits).into()),
            (Form::Reference(target), Some(Leaf::Reference(len, inner))) => {
                let whole = match target.form() {
                    Form::Slice(element) => Form::Array(element.clone(), *len).into(),
                    _ => target.clone(),
                };
                Ok(Value { ty: ty.clone(), ..self.constant(&whole, inner)?.reference() })
            }
            // The reference in a `None` is all zeros.
            (Form::Reference(_), Some(Leaf::Bits(0))) => {
                leaves.nth(ty.leaves().len() - 2);
                Ok(Value::zeroed(ty.clone()))
            }
            _ => Err(self.unexpected("a constant")),
        }
    }
}
