//! NumPy's names for number types, and how it stores them.

use std::ffi::c_long;

use anyhow::{Context, Result, ensure};

use crate::files::Kind;

/// The letters and names that NumPy takes for a type, beside its kind of number and its size in bytes.
const ALIASES: [(&str, char, usize); 18] = [
    ("? bool bool_", 'b', 1),
    ("b byte", 'i', 1),
    ("B ubyte", 'u', 1),
    ("h short", 'i', 2),
    ("H ushort", 'u', 2),
    ("i intc", 'i', 4),
    ("I uintc", 'u', 4),
    ("l long", 'i', size_of::<c_long>()),
    ("L ulong", 'u', size_of::<c_long>()),
    ("q longlong n p int int_ intp", 'i', 8),
    ("Q ulonglong N P uint uintp", 'u', 8),
    ("e half", 'f', 2),
    ("f single", 'f', 4),
    ("d double float", 'f', 8),
    ("g longdouble", 'f', 16),
    ("F csingle", 'c', 8),
    ("D cdouble complex", 'c', 16),
    ("G clongdouble", 'c', 32),
];

/// How the elements of an array are stored.
#[derive(Clone, Copy)]
pub struct Dtype {
    /// What the numbers are read as: f64 for a `long double`.
    pub kind: Kind,
    pub complex: bool,
    /// Bytes in a real number, or in either part of a complex one.
    pub size: usize,
    big_endian: bool,
}

impl Dtype {
    /// Reads a type such as `<f4`, `<f` or `float32`.
    pub fn parse(name: &str) -> Result<Self> {
        Self::try_parse(name).with_context(|| format!("its elements are of type {name:?}, not numbers"))
    }

    fn try_parse(name: &str) -> Option<Self> {
        let code = name.trim_start_matches(['<', '>', '|', '=']);
        let (letter, size) =
            match ALIASES.iter().find(|(names, ..)| names.split(' ').any(|name| name == code)) {
                Some(&(_, letter, size)) => (letter, size),
                None => {
                    let (word, digits) = code.split_at(code.find(|c: char| c.is_ascii_digit())?);
                    let (letter, number) = (word.chars().next()?, digits.parse::<usize>().ok()?);
                    match word {
                        "int" | "uint" | "float" | "complex" if number % 8 == 0 => (letter, number / 8),
                        _ => (word.len() == 1).then_some((letter, number))?,
                    }
                }
            };
        let kind = match (letter, size) {
            ('b', 1) => Kind::Bool,
            ('i', 1) => Kind::I8,
            ('i', 2) => Kind::I16,
            ('i', 4) => Kind::I32,
            ('i', 8) => Kind::I64,
            ('u', 1) => Kind::U8,
            ('u', 2) => Kind::U16,
            ('u', 4) => Kind::U32,
            ('u', 8) => Kind::U64,
            ('f', 2) => Kind::F16,
            ('f', 4) | ('c', 8) => Kind::F32,
            ('f', 8 | 16) | ('c', 16 | 32) => Kind::F64,
            _ => return None,
        };
        let complex = letter == 'c';
        Some(Self { kind, complex, size: size >> usize::from(complex), big_endian: name.starts_with('>') })
    }

    /// The name of a type as we write it.
    pub fn name(kind: Kind, complex: bool) -> String {
        let letter = match kind {
            Kind::Bool => 'b',
            _ if complex => 'c',
            _ if kind.is_float() => 'f',
            _ if kind.is_signed_integer() => 'i',
            _ => 'u',
        };
        let order = if kind.size() == 1 { '|' } else { '<' };
        format!("{order}{letter}{}", kind.size() << usize::from(complex))
    }

    pub fn is_long_double(self) -> bool {
        self.size != self.kind.size()
    }

    /// Puts stored numbers in this machine's byte order.
    pub fn to_native_order(self, bytes: &mut [u8]) {
        if self.big_endian {
            bytes.chunks_exact_mut(self.size).for_each(<[u8]>::reverse);
        }
    }
}

/// A file does not say which `long double` it holds, so, like NumPy, we take it for this machine's: 80 bits on
/// x86 and IEEE quadruple precision elsewhere.
pub fn from_long_double(bits: u128) -> Result<f64> {
    let (head, fraction) = if cfg!(target_arch = "x86_64") {
        ((bits >> 64) as u16, (bits as u64) << 1)
    } else {
        ((bits >> 112) as u16, (bits >> 48) as u64)
    };
    let size = match i32::from(head & 0x7fff) {
        0x7fff if fraction == 0 => f64::INFINITY,
        0x7fff => f64::NAN,
        biased => (1.0 + fraction as f64 / 2f64.powi(64)) * f64::from(biased - 16383).exp2(),
    };
    ensure!(size.is_finite() || head & 0x7fff == 0x7fff, "it holds a number that is too large for f64");
    Ok(if head >> 15 == 1 { -size } else { size })
}
