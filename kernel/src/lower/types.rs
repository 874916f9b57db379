//! Rust's types as kernels have them. Every value, references and iterators included, is a list of scalars.

use std::rc::Rc;

use super::Closure;
use super::iterate::Adaptor;
use crate::ir::{Operand, Scalar};

/// The type of a value in a kernel.
#[derive(Clone, Debug, PartialEq)]
pub struct Type(Rc<Form>);

#[derive(Debug, PartialEq)]
pub(crate) enum Form {
    Scalar(Scalar),
    Record {
        kind: Kind,
        fields: Vec<Field>,
        size: usize,
    },
    Array(Type, usize),
    /// Only ever behind a reference.
    Slice(Type),
    Reference(Type),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Kind {
    Tuple,
    Struct,
    Complex,
    /// An `f16`, as its bits.
    Half,
    /// A flag and a payload, which is all zeros in a `None`.
    Option,
    /// It has the fields `start` and `end`, unless that side is open.
    Range {
        is_inclusive: bool,
    },
    /// `Out` or `Reduce`, around a reference to a slice.
    Wrapper,
    /// A reference to the first element, the width, the height, the stride, and the origin's column and row.
    Tile,
    /// The starts, the ends and the range, three of each.
    Chunk,
    Iterator(Adaptor),
    /// Its fields are what was moved into it.
    Closure(Closure),
}

/// A field of a struct.
#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    /// Its name, or its number.
    pub name: &'static str,
    /// Its first byte.
    pub offset: usize,
    /// Its type.
    pub ty: Type,
}

/// The offsets of a reference's memory, index, validity and length.
const REFERENCE: [(usize, Scalar); 4] =
    [(0, Scalar::Memory), (8, Scalar::U64), (4, Scalar::Bool), (16, Scalar::U64)];

impl From<Form> for Type {
    fn from(form: Form) -> Self {
        Self(Rc::new(form))
    }
}

impl From<Scalar> for Type {
    fn from(scalar: Scalar) -> Self {
        Form::Scalar(scalar).into()
    }
}

impl Type {
    /// A struct, laid out as Rust has it.
    pub fn structure(size: usize, fields: Vec<Field>) -> Self {
        Form::Record { kind: Kind::Struct, fields, size }.into()
    }

    /// A record laid out as C would.
    pub(crate) fn record(kind: Kind, fields: impl IntoIterator<Item = (&'static str, Self)>) -> Self {
        let (mut placed, mut size, mut align) = (Vec::new(), 0usize, 1);
        for (name, ty) in fields {
            let offset = size.next_multiple_of(ty.align());
            (size, align) = (offset + ty.size(), align.max(ty.align()));
            placed.push(Field { name, offset, ty });
        }
        Form::Record { kind, fields: placed, size: size.next_multiple_of(align) }.into()
    }

    pub(crate) fn unnamed(kind: Kind, fields: impl IntoIterator<Item = Self>) -> Self {
        Self::record(kind, fields.into_iter().map(|ty| ("", ty)))
    }

    pub(crate) fn reference(self) -> Self {
        Form::Reference(self).into()
    }

    pub(crate) fn slice(self) -> Self {
        Form::Slice(self).into()
    }

    pub(crate) fn option(self) -> Self {
        Self::unnamed(Kind::Option, [Scalar::Bool.into(), self])
    }

    pub(crate) fn complex(self) -> Self {
        Self::record(Kind::Complex, [("re", self.clone()), ("im", self)])
    }

    pub(crate) fn tile(self) -> Self {
        Self::unnamed(Kind::Tile, [self.reference()].into_iter().chain(vec![Scalar::U64.into(); 5]))
    }

    pub(crate) fn chunk() -> Self {
        Self::unnamed(Kind::Chunk, vec![Scalar::U64.into(); 9])
    }

    pub(crate) fn form(&self) -> &Form {
        &self.0
    }

    pub(crate) fn kind(&self) -> Option<&Kind> {
        if let Form::Record { kind, .. } = self.form() { Some(kind) } else { None }
    }

    pub(crate) fn fields(&self) -> &[Field] {
        if let Form::Record { fields, .. } = self.form() { fields } else { &[] }
    }

    /// The index of the field with this name or number.
    pub(super) fn position(&self, name: &str) -> Option<usize> {
        let numbered = name.parse().ok().filter(|&index| index < self.fields().len());
        match self.kind()? {
            Kind::Tuple => numbered,
            _ => self.fields().iter().position(|field| field.name == name),
        }
    }

    pub(crate) fn as_scalar(&self) -> Option<Scalar> {
        if let Form::Scalar(scalar) = self.form() { Some(*scalar) } else { None }
    }

    pub(super) fn element(&self) -> Option<&Self> {
        if let Form::Array(element, _) | Form::Slice(element) = self.form() { Some(element) } else { None }
    }

    pub(super) fn target(&self) -> Option<&Self> {
        if let Form::Reference(target) = self.form() { Some(target) } else { None }
    }

    /// Whether `*` leads somewhere else.
    pub(super) fn is_pointer(&self) -> bool {
        self.target().is_some() || self.kind() == Some(&Kind::Wrapper)
    }

    pub(crate) fn size(&self) -> usize {
        match self.form() {
            Form::Scalar(scalar) => scalar.size(),
            Form::Record { size, .. } => *size,
            Form::Array(element, len) => element.size() * len,
            Form::Slice(_) => 0,
            Form::Reference(_) => 24,
        }
    }

    /// Its widest scalar. The index of a place counts in these.
    pub(crate) fn widest(&self) -> Scalar {
        match self.form() {
            Form::Scalar(scalar) => *scalar,
            Form::Record { fields, .. } => {
                fields.iter().map(|field| field.ty.widest()).max_by_key(|it| it.size()).unwrap_or(Scalar::U8)
            }
            Form::Array(element, _) | Form::Slice(element) => element.widest(),
            Form::Reference(_) => Scalar::U64,
        }
    }

    pub(crate) fn align(&self) -> usize {
        self.widest().size()
    }

    /// The offset and type of each scalar, field by field.
    pub(crate) fn leaves(&self) -> Vec<(usize, Scalar)> {
        let shifted =
            |ty: &Self, by: usize| ty.leaves().into_iter().map(move |(offset, leaf)| (by + offset, leaf));
        match self.form() {
            Form::Scalar(scalar) => vec![(0, *scalar)],
            Form::Record { fields, .. } => {
                fields.iter().flat_map(|field| shifted(&field.ty, field.offset)).collect()
            }
            Form::Array(element, len) => {
                (0..*len).flat_map(|at| shifted(element, at * element.size())).collect()
            }
            Form::Slice(_) => Vec::new(),
            Form::Reference(_) => REFERENCE.into(),
        }
    }

    /// Whether it is numbers alone, each aligned and inside it, as what lies in a buffer must be.
    pub(crate) fn is_plain(&self) -> bool {
        let is_inside = |(offset, leaf): (usize, Scalar)| {
            (leaf.is_integer() || leaf.is_float())
                && offset % leaf.size() == 0
                && offset + leaf.size() <= self.size()
        };
        self.size() > 0
            && self.size().is_multiple_of(self.align())
            && self.leaves().into_iter().all(is_inside)
    }

    /// The type that values of both can be taken as: a reference to an array is one to a slice too.
    pub(super) fn common(&self, other: &Self) -> Option<Self> {
        match (self.form(), other.form()) {
            _ if self == other => Some(self.clone()),
            (Form::Reference(a), Form::Reference(b)) => {
                let element = a.element().zip(b.element()).and_then(|(a, b)| a.common(b));
                Some(a.common(b).or(element.map(Self::slice))?.reference())
            }
            (Form::Array(a, len), Form::Array(b, other)) if len == other => {
                Some(Form::Array(a.common(b)?, *len).into())
            }
            (Form::Record { kind: kind @ (Kind::Tuple | Kind::Option), fields, .. }, _)
                if other.kind() == Some(kind) && fields.len() == other.fields().len() =>
            {
                let common = fields.iter().zip(other.fields()).map(|(a, b)| a.ty.common(&b.ty));
                Some(Self::unnamed(kind.clone(), common.collect::<Option<Vec<_>>>()?))
            }
            _ => None,
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Value {
    pub ty: Type,
    pub leaves: Vec<Operand>,
}

impl From<Operand> for Value {
    fn from(operand: Operand) -> Self {
        Self { ty: operand.ty().into(), leaves: vec![operand] }
    }
}

impl Value {
    pub fn unit() -> Self {
        Self::tuple([])
    }

    /// All zeros. A reference in it is not valid.
    pub fn zeroed(ty: Type) -> Self {
        Self { leaves: ty.leaves().into_iter().map(|(_, leaf)| Operand::Constant(leaf, 0)).collect(), ty }
    }

    pub fn record(kind: Kind, fields: impl IntoIterator<Item = Self>) -> Self {
        let (types, leaves): (Vec<_>, Vec<_>) =
            fields.into_iter().map(|field| (field.ty, field.leaves)).unzip();
        Self { ty: Type::unnamed(kind, types), leaves: leaves.concat() }
    }

    pub fn tuple(fields: impl IntoIterator<Item = Self>) -> Self {
        Self::record(Kind::Tuple, fields)
    }

    /// `Some` of it where the condition holds.
    pub fn when(self, is_some: Operand) -> Self {
        Self::record(Kind::Option, [is_some.into(), self])
    }

    pub fn range(start: Option<Self>, end: Option<Self>, is_inclusive: bool) -> Self {
        let sides =
            [("start", start), ("end", end)].into_iter().filter_map(|(name, side)| Some((name, side?)));
        let (fields, leaves): (Vec<_>, Vec<_>) =
            sides.map(|(name, side)| ((name, side.ty), side.leaves)).unzip();
        Self { ty: Type::record(Kind::Range { is_inclusive }, fields), leaves: leaves.concat() }
    }

    /// The start or the end of a range of numbers, unless that side is open.
    pub fn side(&self, name: &str) -> Option<Operand> {
        self.leaves.get(self.ty.position(name)?).copied()
    }

    /// Its fields, or its elements.
    pub fn parts(&self) -> Vec<Self> {
        let types = match self.ty.form() {
            Form::Array(element, len) => vec![element.clone(); *len],
            _ => self.ty.fields().iter().map(|field| field.ty.clone()).collect(),
        };
        let mut rest = self.leaves.iter().copied();
        types
            .into_iter()
            .map(|ty| Self { leaves: rest.by_ref().take(ty.leaves().len()).collect(), ty })
            .collect()
    }

    pub fn as_scalar(&self) -> Option<Operand> {
        self.ty.as_scalar().map(|_| self.leaves[0])
    }
}
