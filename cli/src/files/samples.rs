//! Numbers of a type that is known only once a file is open.

use bytemuck::Pod;
use half::f16;

/// Numbers converted at a time: few enough to stay in the cache.
pub const RUN: usize = 1 << 12;

const _: () = assert!(cfg!(target_endian = "little"), "numbers go to and from files as they lie in memory");

/// The type of a real number, or of either part of a complex one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Bool,
    U8,
    U16,
    U32,
    U64,
    I8,
    I16,
    I32,
    I64,
    F16,
    F32,
    F64,
}

/// Evaluates `$body` with `$T` as the Rust type of a [`Kind`].
macro_rules! with_type {
    ($kind:expr, $T:ident => $body:expr) => {
        $crate::files::with_type!($kind, $T, $body; Bool u8, U8 u8, U16 u16, U32 u32, U64 u64,
            I8 i8, I16 i16, I32 i32, I64 i64, F16 half::f16, F32 f32, F64 f64)
    };
    ($kind:expr, $T:ident, $body:expr; $($name:ident $type:ty),*) => {
        match $kind {$(
            $crate::files::Kind::$name => {
                type $T = $type;
                $body
            }
        )*}
    };
}

pub(crate) use with_type;

trait Number: Pod {
    const LARGEST: Self;

    fn widen(self) -> f64;
    /// The nearest value. An integer saturates, and a float overflows to infinity.
    fn narrow(value: f64) -> Self;
}

macro_rules! numbers {
    ($($($type:ty),+ => $widen:expr, $narrow:expr;)*) => {$($(
        impl Number for $type {
            const LARGEST: Self = Self::MAX;

            fn widen(self) -> f64 {
                $widen(self)
            }

            fn narrow(value: f64) -> Self {
                $narrow(value)
            }
        }
    )+)*};
}

numbers! {
    // Adding a half is much quicker than `round`.
    u8, u16 => f64::from, |value: f64| (value + 0.5) as Self;
    u32, u64, i8, i16, i32, i64 => |value| value as f64, |value: f64| value.round() as Self;
    f16 => f64::from, f16::from_f64;
    f32 => f64::from, |value| value as f32;
    f64 => f64::from, f64::from;
}

impl Kind {
    pub fn size(self) -> usize {
        with_type!(self, T => size_of::<T>())
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::F32 | Self::F64)
    }

    pub fn is_signed_integer(self) -> bool {
        matches!(self, Self::I8 | Self::I16 | Self::I32 | Self::I64)
    }

    /// The float that a transform of these numbers is computed in: the narrower one, if that holds them all.
    pub fn precision(self) -> Self {
        if self.size() <= 2 || self == Self::F32 { Self::F32 } else { Self::F64 }
    }

    /// The sample that is white, or opaque, unless a file says otherwise.
    pub fn white(self) -> f64 {
        if self.is_float() || self == Self::Bool { 1.0 } else { with_type!(self, T => T::LARGEST.widen()) }
    }

    /// As Rust spells it.
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

/// A vector of numbers of one [`Kind`].
pub struct Samples {
    kind: Kind,
    len: usize,
    /// Aligned for any kind.
    words: Vec<u64>,
}

impl Samples {
    /// Their pages take memory only once they are written, so a false header costs nothing.
    pub fn zeros(kind: Kind, len: usize) -> Self {
        Self { kind, len, words: vec![0; (len * kind.size()).div_ceil(8)] }
    }

    pub fn from_slice<T: Pod>(kind: Kind, values: &[T]) -> Self {
        let mut samples = Self::zeros(kind, size_of_val(values) / kind.size());
        samples.as_mut_slice().copy_from_slice(values);
        samples
    }

    pub fn kind(&self) -> Kind {
        self.kind
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// The numbers' bits, as their own type or as bytes.
    pub fn as_slice<T: Pod>(&self) -> &[T] {
        bytemuck::cast_slice(&bytemuck::cast_slice::<_, u8>(&self.words)[..self.len * self.kind.size()])
    }

    pub fn as_mut_slice<T: Pod>(&mut self) -> &mut [T] {
        let bytes = bytemuck::cast_slice_mut::<_, u8>(&mut self.words);
        bytemuck::cast_slice_mut(&mut bytes[..self.len * self.kind.size()])
    }

    /// Fills `values` with the numbers from `start` on, one in every `step`.
    pub fn load(&self, start: usize, step: usize, values: &mut [f64]) {
        with_type!(self.kind, T => {
            let numbers = &self.as_slice::<T>()[start..];
            match step {
                1 => values.iter_mut().zip(numbers).for_each(|(value, number)| *value = number.widen()),
                _ => values.iter_mut().zip(numbers.iter().step_by(step)).for_each(|(value, number)| *value = number.widen()),
            }
        });
    }

    /// The reverse of [`Self::load`], to the nearest number.
    pub fn store(&mut self, start: usize, step: usize, values: &[f64]) {
        Part { kind: self.kind, bytes: self.as_mut_slice() }.store(start, step, values);
    }

    /// Parts of `len` numbers, which several tasks can fill at once.
    pub fn parts_mut(&mut self, len: usize) -> impl Iterator<Item = Part<'_>> {
        let kind = self.kind;
        self.as_mut_slice().chunks_mut(len * kind.size()).map(move |bytes| Part { kind, bytes })
    }

    /// Shows each pixel of `channels` numbers to `visit`.
    pub fn for_each_pixel(&self, channels: usize, mut visit: impl FnMut(&[f64])) {
        let mut run = vec![0.0; RUN.next_multiple_of(channels)];
        for start in (0..self.len).step_by(run.len()) {
            run.truncate(self.len - start);
            self.load(start, 1, &mut run);
            run.chunks_exact(channels).for_each(&mut visit);
        }
    }

    /// Makes each pixel of `from` numbers into one of `to` numbers of `kind`.
    pub fn map_pixels(
        &self,
        [from, to]: [usize; 2],
        kind: Kind,
        mut map: impl FnMut(&[f64], &mut [f64]),
    ) -> Self {
        let (pixels, step) = (self.len / from, RUN.div_ceil(from));
        let mut mapped = Self::zeros(kind, pixels * to);
        let (mut inputs, mut outputs) = (vec![0.0; step * from], vec![0.0; step * to]);
        for start in (0..pixels).step_by(step) {
            outputs.truncate((pixels - start) * to);
            self.load(start * from, 1, &mut inputs);
            inputs.chunks_exact(from).zip(outputs.chunks_exact_mut(to)).for_each(|(a, b)| map(a, b));
            mapped.store(start * to, 1, &outputs);
        }
        mapped
    }

    /// The numbers times `factor`, as the nearest of `kind`.
    pub fn scaled(&self, factor: f64, kind: Kind) -> Self {
        self.map_pixels([1, 1], kind, |from, to| to[0] = from[0] * factor)
    }

    /// The nearest numbers of the float type `kind`, unless a finite one would become infinite.
    pub fn to_float(&self, kind: Kind) -> Result<Self, TooLarge> {
        let converted = self.scaled(1.0, kind);
        if self.kind.size() > kind.size() {
            let (mut before, mut after) = (vec![0.0; RUN], vec![0.0; RUN]);
            for start in (0..self.len).step_by(RUN) {
                self.load(start, 1, &mut before);
                converted.load(start, 1, &mut after);
                if let Some((&value, _)) =
                    before.iter().zip(&after).find(|(a, b)| a.is_finite() && !b.is_finite())
                {
                    return Err(TooLarge { value, kind });
                }
            }
        }
        Ok(converted)
    }

    /// Copies the number at `channel` in each pixel of `channels`, bit for bit.
    pub fn plane(&self, channel: usize, channels: usize) -> Self {
        let mut plane = Self::zeros(self.kind, self.len / channels);
        with_type!(self.kind, T => {
            let pixels = self.as_slice::<T>().chunks_exact(channels);
            plane.as_mut_slice().iter_mut().zip(pixels).for_each(|(number, pixel)| *number = pixel[channel]);
        });
        plane
    }

    /// The reverse of [`Self::plane`].
    pub fn set_plane(&mut self, channel: usize, channels: usize, plane: &Self) {
        with_type!(self.kind, T => {
            let pixels = self.as_mut_slice::<T>().chunks_exact_mut(channels);
            pixels.zip(plane.as_slice()).for_each(|(pixel, &number)| pixel[channel] = number);
        });
    }
}

/// Some neighbouring [`Samples`], to be written.
pub struct Part<'a> {
    kind: Kind,
    bytes: &'a mut [u8],
}

impl Part<'_> {
    /// As [`Samples::store`], where `start` counts from its own first number.
    pub fn store(&mut self, start: usize, step: usize, values: &[f64]) {
        with_type!(self.kind, T => {
            let numbers = &mut bytemuck::cast_slice_mut::<_, T>(self.bytes)[start..];
            match step {
                1 => values.iter().zip(numbers).for_each(|(&value, number)| *number = T::narrow(value)),
                _ => values.iter().zip(numbers.iter_mut().step_by(step)).for_each(|(&value, number)| *number = T::narrow(value)),
            }
        });
    }
}

/// A finite number that a type cannot hold.
#[derive(Debug)]
pub struct TooLarge {
    pub value: f64,
    pub kind: Kind,
}

impl std::fmt::Display for TooLarge {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.value.is_finite() {
            true => write!(f, "{:e} is too large for {}", self.value, self.kind.name()),
            false => write!(f, "a result is too large for {}", self.kind.name()),
        }
    }
}

impl std::error::Error for TooLarge {}
