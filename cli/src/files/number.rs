//! NumPy's number types, and their conversion to those that we compute in.

use anyhow::{Context, Result, ensure};
use bytemuck::Pod;
use half::f16;

/// A type that is computed in and written.
pub trait Number: Pod + Send + Sync {
    /// NumPy's name for it, without the byte order.
    const CODE: &'static str;

    /// The nearest value, or `None` if a finite one would become infinite.
    fn narrow(value: f64) -> Option<Self>;
}

impl Number for f16 {
    const CODE: &'static str = "f2";

    fn narrow(value: f64) -> Option<Self> {
        Some(Self::from_f64(value)).filter(|narrow| narrow.is_finite() || !value.is_finite())
    }
}

impl Number for f32 {
    const CODE: &'static str = "f4";

    fn narrow(value: f64) -> Option<Self> {
        Some(value as Self).filter(|narrow| narrow.is_finite() || !value.is_finite())
    }
}

impl Number for f64 {
    const CODE: &'static str = "f8";

    fn narrow(value: f64) -> Option<Self> {
        Some(value)
    }
}

/// The type of a real number in a file, or of either part of a complex one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Signed,
    Unsigned,
    F16,
    F32,
    F64,
    /// The C type `long double`.
    Extended,
}

/// How the elements of an array are stored.
#[derive(Clone, Copy)]
pub struct Encoding {
    pub kind: Kind,
    pub complex: bool,
    /// Bytes in a real number, or in either part of a complex one.
    pub size: usize,
    big_endian: bool,
}

impl Encoding {
    /// Reads a type such as `<f4`.
    pub fn parse(name: &str) -> Result<Self> {
        Self::try_parse(name).with_context(|| format!("its elements are of type {name:?}, not numbers"))
    }

    fn try_parse(name: &str) -> Option<Self> {
        let code = name.trim_start_matches(['<', '>', '|', '=']);
        let (letter, size) = code.split_at_checked(1)?;
        let complex = letter == "c";
        let size = size.parse::<usize>().ok()? / if complex { 2 } else { 1 };
        let kind = match (letter, size) {
            ("i", 1 | 2 | 4 | 8) => Kind::Signed,
            ("u", 1 | 2 | 4 | 8) | ("b", 1) => Kind::Unsigned,
            ("f", 2) => Kind::F16,
            ("f" | "c", 4) => Kind::F32,
            ("f" | "c", 8) => Kind::F64,
            ("f" | "c", 16) => Kind::Extended,
            _ => return None,
        };
        Some(Self { kind, complex, size, big_endian: name.starts_with('>') })
    }

    /// Whether the stored bytes are those of a `T` in memory.
    pub fn is_native<T: Number>(self) -> bool {
        let float = matches!(self.kind, Kind::F16 | Kind::F32 | Kind::F64);
        float && self.size == size_of::<T>() && !self.big_endian
    }

    /// Converts a run of stored numbers, and leaves `bytes` scrambled.
    pub fn decode<T: Number>(self, bytes: &mut [u8], values: &mut [T]) -> Result<()> {
        if self.big_endian {
            bytes.chunks_exact_mut(self.size).for_each(<[u8]>::reverse);
        }
        match (self.kind, self.size) {
            (Kind::Signed, 1) => convert(bytes, values, |b| i8::from_le_bytes(b).into()),
            (Kind::Signed, 2) => convert(bytes, values, |b| i16::from_le_bytes(b).into()),
            (Kind::Signed, 4) => convert(bytes, values, |b| i32::from_le_bytes(b).into()),
            (Kind::Signed, _) => convert(bytes, values, |b| i64::from_le_bytes(b) as f64),
            (Kind::Unsigned, 1) => convert(bytes, values, |b| u8::from_le_bytes(b).into()),
            (Kind::Unsigned, 2) => convert(bytes, values, |b| u16::from_le_bytes(b).into()),
            (Kind::Unsigned, 4) => convert(bytes, values, |b| u32::from_le_bytes(b).into()),
            (Kind::Unsigned, _) => convert(bytes, values, |b| u64::from_le_bytes(b) as f64),
            (Kind::F16, _) => convert(bytes, values, |b| f16::from_le_bytes(b).into()),
            (Kind::F32, _) => convert(bytes, values, |b| f32::from_le_bytes(b).into()),
            (Kind::F64, _) => convert(bytes, values, f64::from_le_bytes),
            (Kind::Extended, _) => {
                values.iter_mut().zip(bytes.as_chunks().0).try_for_each(|(value, stored)| {
                    *value = narrow(from_extended(u128::from_le_bytes(*stored))?)?;
                    Ok(())
                })
            }
        }
    }
}

fn convert<const SIZE: usize, T: Number>(
    bytes: &[u8],
    values: &mut [T],
    widen: impl Fn([u8; SIZE]) -> f64,
) -> Result<()> {
    for (value, stored) in values.iter_mut().zip(bytes.as_chunks().0) {
        *value = narrow(widen(*stored))?;
    }
    Ok(())
}

#[inline]
fn narrow<T: Number>(wide: f64) -> Result<T> {
    T::narrow(wide)
        .with_context(|| format!("it holds {wide:e}, which is too large for f{}", 8 * size_of::<T>()))
}

/// A file does not say which `long double` it holds, so, like NumPy, we take it for this machine's: 80 bits on
/// x86 and IEEE quadruple precision elsewhere.
fn from_extended(bits: u128) -> Result<f64> {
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
