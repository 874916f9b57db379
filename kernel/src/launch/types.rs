//! Which of OpenCL C's types can stand for a Rust type.

use std::any::{TypeId, type_name};
use std::fmt;

/// OpenCL C's scalar types, with their sizes.
const SCALARS: [(&str, usize); 11] = [
    ("char", 1),
    ("uchar", 1),
    ("short", 2),
    ("ushort", 2),
    ("int", 4),
    ("uint", 4),
    ("long", 8),
    ("ulong", 8),
    ("half", 2),
    ("float", 4),
    ("double", 8),
];

/// A scalar or vector type that OpenCL C has built in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Builtin {
    scalar: &'static str,
    lanes: usize,
}

impl Builtin {
    /// The type and its size; `None` for a struct or a typedef.
    pub(super) fn parse(name: &str) -> Option<(Self, usize)> {
        let name = name.replace("unsigned ", "u");
        let (base, digits) = name.split_at(name.trim_end_matches(|c: char| c.is_ascii_digit()).len());
        let &(scalar, size) = SCALARS.iter().find(|(scalar, _)| *scalar == base)?;
        let lanes = if digits.is_empty() {
            1
        } else {
            digits.parse().ok().filter(|n| [2, 3, 4, 8, 16].contains(n))?
        };
        Some((Self { scalar, lanes }, size * usize::next_power_of_two(lanes)))
    }
}

impl fmt::Display for Builtin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.lanes == 1 { f.write_str(self.scalar) } else { write!(f, "{}{}", self.scalar, self.lanes) }
    }
}

/// A Rust type that is passed, or pointed to.
#[derive(Clone, Copy, Debug)]
pub(super) struct RustType {
    pub(super) id: TypeId,
    pub(super) name: &'static str,
    pub(super) size: usize,
}

impl PartialEq for RustType {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl RustType {
    pub(super) fn of<T: 'static>() -> Self {
        Self { id: TypeId::of::<T>(), name: type_name::<T>(), size: size_of::<T>() }
    }

    /// The same thing in OpenCL C, if it is a number, a complex number or an array that could be a vector.
    fn counterpart(&self) -> Option<Builtin> {
        fn is<T: 'static>(id: TypeId) -> bool {
            #[cfg(feature = "complex")]
            if id == TypeId::of::<num_complex::Complex<T>>() {
                return true;
            }
            let vectors = [
                TypeId::of::<[T; 1]>(),
                TypeId::of::<[T; 2]>(),
                TypeId::of::<[T; 3]>(),
                TypeId::of::<[T; 4]>(),
                TypeId::of::<[T; 8]>(),
                TypeId::of::<[T; 16]>(),
            ];
            id == TypeId::of::<T>() || vectors.contains(&id)
        }
        macro_rules! find {
            ($($rust:ty => $scalar:expr),*) => {$(
                if is::<$rust>(self.id) {
                    return Some(Builtin { scalar: $scalar, lanes: self.size / size_of::<$rust>() });
                }
            )*};
        }
        find!(u64 => "ulong", f32 => "float", u32 => "uint", f64 => "double", i32 => "int", i64 => "long",
            u8 => "uchar", i8 => "char", u16 => "ushort", i16 => "short",
            usize => if usize::BITS == 64 { "ulong" } else { "uint" },
            isize => if isize::BITS == 64 { "long" } else { "int" });
        #[cfg(feature = "half")]
        find!(half::f16 => "half");
        None
    }

    /// If a parameter of a built-in type cannot stand for this one, says what could.
    pub(super) fn differs(&self, (declared, size): (Builtin, usize), is_pointer: bool) -> Option<String> {
        let Some(own) = self.counterpart() else {
            return (size != self.size).then(|| format!("a type of {} bytes", self.size));
        };
        // A vector of three is as large as one of four, and vectors of halves need fp16.
        let by_lane = is_pointer && (own.lanes == 3 || own.scalar == "half");
        if (declared == own && size == self.size) || (by_lane && declared == Builtin { lanes: 1, ..own }) {
            return None;
        }
        Some(match own.lanes {
            3 => format!("a struct of three `{}`", own.scalar),
            _ => format!("`{own}`"),
        })
    }
}
