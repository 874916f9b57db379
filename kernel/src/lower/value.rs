//! Values: a type, and an operand for each of its scalars.

use super::types::{Form, Kind, Type};
use crate::ir::Operand;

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
