//! What operations take.

use super::{Register, Scalar};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Operand {
    /// Its bits, zero-extended.
    Constant(Scalar, u64),
    Register(Scalar, Register),
}

impl Operand {
    pub const TRUE: Self = Self::Constant(Scalar::Bool, 1);
    pub const FALSE: Self = Self::Constant(Scalar::Bool, 0);

    /// A number of any type. An integer wraps to it.
    pub fn number(ty: Scalar, value: i128) -> Self {
        match ty.is_float() {
            true => Self::float(ty, value as f64),
            false => Self::Constant(ty, value as u64 & ty.mask()),
        }
    }

    pub fn float(ty: Scalar, value: f64) -> Self {
        Self::Constant(ty, if ty == Scalar::F32 { (value as f32).to_bits().into() } else { value.to_bits() })
    }

    pub fn size(value: usize) -> Self {
        Self::Constant(Scalar::U64, value as u64)
    }

    pub fn memory(index: usize) -> Self {
        // Zero is no memory, as in the reference that a `None` holds.
        Self::Constant(Scalar::Memory, index as u64 + 1)
    }

    /// The index of the memory that a constant names.
    pub fn as_memory(self) -> Option<usize> {
        let Self::Constant(Scalar::Memory, number) = self else { return None };
        (number as usize).checked_sub(1)
    }

    pub fn ty(self) -> Scalar {
        let (Self::Constant(ty, _) | Self::Register(ty, _)) = self;
        ty
    }

    /// A constant of the same type.
    pub fn like(self, value: i128) -> Self {
        Self::number(self.ty(), value)
    }

    /// Its value, if it is a constant and no float.
    pub fn as_integer(self) -> Option<i128> {
        match self {
            Self::Constant(ty, bits) if !ty.is_float() => Some(ty.value_of(bits)),
            _ => None,
        }
    }
}
