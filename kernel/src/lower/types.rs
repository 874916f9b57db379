//! Rust's types as kernels have them. Every value, references and iterators included, is a list of scalars.

use std::rc::Rc;

use super::Closure;
use super::iterate::Adaptor;
use crate::ir::Scalar;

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
    #[cfg_attr(not(feature = "half"), expect(dead_code))]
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
    /// The first plane, the depth, the stride between planes, and the origin's plane.
    Brick,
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
    /// A struct, laid out as Rust has it. One with a field that kernels make larger, such as an `Option`, is never in a
    /// buffer, and is laid out afresh.
    pub fn structure(size: usize, fields: Vec<Field>) -> Self {
        let mut in_memory = Vec::from_iter(&fields);
        in_memory.sort_by_key(|field| (field.offset, field.ty.size()));
        let ends = in_memory.iter().skip(1).map(|next| next.offset).chain([size]);
        let all_fit = in_memory.iter().zip(ends).all(|(Field { offset, ty, .. }, end)| {
            offset + ty.size() <= end && (offset | size).is_multiple_of(ty.align())
        });
        match all_fit {
            true => Form::Record { kind: Kind::Struct, fields, size }.into(),
            false => Self::record(Kind::Struct, fields.into_iter().map(|field| (field.name, field.ty))),
        }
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

    pub(crate) fn brick(self) -> Self {
        Self::unnamed(Kind::Brick, [self.tile()].into_iter().chain(vec![Scalar::U64.into(); 3]))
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

    /// Whether it is numbers alone, as what lies in a buffer must be.
    pub(crate) fn is_plain(&self) -> bool {
        self.size() > 0 && self.leaves().iter().all(|(_, leaf)| leaf.is_integer() || leaf.is_float())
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
