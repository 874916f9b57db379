//! The types of single values.

/// The type of a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[allow(missing_docs, reason = "the names are Rust's")]
pub enum Scalar {
    Bool,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F32,
    F64,
    /// Says which memory a reference points into.
    Memory,
}

impl Scalar {
    pub(crate) const fn integer(bytes: usize, is_signed: bool) -> Self {
        match (bytes, is_signed) {
            (1, true) => Self::I8,
            (2, true) => Self::I16,
            (4, true) => Self::I32,
            (_, true) => Self::I64,
            (1, false) => Self::U8,
            (2, false) => Self::U16,
            (4, false) => Self::U32,
            (_, false) => Self::U64,
        }
    }

    pub(crate) fn size(self) -> usize {
        match self {
            Self::Bool | Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 => 2,
            Self::I32 | Self::U32 | Self::F32 | Self::Memory => 4,
            Self::I64 | Self::U64 | Self::F64 => 8,
        }
    }

    pub(crate) fn bits(self) -> u32 {
        if self == Self::Bool { 1 } else { 8 * self.size() as u32 }
    }

    pub(crate) fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    pub(crate) fn is_signed(self) -> bool {
        matches!(self, Self::I8 | Self::I16 | Self::I32 | Self::I64)
    }

    pub(crate) fn is_integer(self) -> bool {
        !self.is_float() && !matches!(self, Self::Bool | Self::Memory)
    }

    /// The unsigned integer of the same size.
    pub(crate) fn unsigned(self) -> Self {
        Self::integer(self.size(), false)
    }

    pub(crate) fn signed(self) -> Self {
        Self::integer(self.size(), true)
    }

    pub(crate) fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits())
    }

    pub(crate) fn least(self) -> i128 {
        if self.is_signed() { -(1 << (self.bits() - 1)) } else { 0 }
    }

    pub(crate) fn greatest(self) -> i128 {
        self.least() + i128::from(self.mask())
    }

    /// The integer that has these bits.
    pub(crate) fn value_of(self, bits: u64) -> i128 {
        let value = i128::from(bits);
        if value > self.greatest() { value - (1 << self.bits()) } else { value }
    }

    /// The bits of the scalar at the start of `bytes`.
    pub(crate) fn read(self, bytes: &[u8]) -> u64 {
        bytes[..self.size()].iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte))
    }
}
