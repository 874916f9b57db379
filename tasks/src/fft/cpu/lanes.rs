//! SIMD vectors that hold one transform in each lane, so that a butterfly needs no shuffles.

use std::marker::PhantomData;
use std::ops::{Add, Mul, Sub};

use bytemuck::Pod;
use fearless_simd::{Level, SimdBase, SimdFloat};
use rustfft::FftNum;

use crate::api::Number;

/// The most lanes that any processor has.
pub const MAX_LANES: usize = 16;

/// A precision, with its vectors of 128, 256 and 512 bits.
pub trait Float: Number + FftNum {
    #[cfg(any(target_arch = "aarch64", target_arch = "x86_64"))]
    type Narrow: Lanes<Real = Self> + From<Baseline>;
    #[cfg(target_arch = "x86_64")]
    type Medium: Lanes<Real = Self> + From<fearless_simd::Avx2>;
    #[cfg(target_arch = "x86_64")]
    type Wide: Lanes<Real = Self> + From<fearless_simd::Avx512>;
}

#[cfg(target_arch = "aarch64")]
type Baseline = fearless_simd::Neon;
#[cfg(target_arch = "x86_64")]
type Baseline = fearless_simd::Sse2;

/// One complex value for each lane, in memory: the real parts, then the imaginary parts.
pub type Cell<L> = [<L as Lanes>::Array; 2];

/// The proof that this processor has one kind of vector, and that vector's operations.
///
/// Code that uses them must be inlined into [`Lanes::run`], which compiles it for that processor.
pub trait Lanes: Copy + Send + Sync {
    const COUNT: usize;
    type Real: Float;
    type Array: Pod + AsRef<[Self::Real]> + AsMut<[Self::Real]>;
    type Vector: Copy + Add<Output = Self::Vector> + Sub<Output = Self::Vector> + Mul<Output = Self::Vector>;

    fn run(self, code: impl FnOnce());
    fn splat(self, value: Self::Real) -> Self::Vector;
    /// Takes exactly `COUNT` values.
    fn load(self, values: &[Self::Real]) -> Self::Vector;
    fn store(vector: Self::Vector, values: &mut [Self::Real]);
    /// a × b + c
    fn mul_add(a: Self::Vector, b: Self::Vector, c: Self::Vector) -> Self::Vector;
    /// a × b − c
    fn mul_sub(a: Self::Vector, b: Self::Vector, c: Self::Vector) -> Self::Vector;
    fn interleave(a: Self::Vector, b: Self::Vector) -> (Self::Vector, Self::Vector);
    fn deinterleave(a: Self::Vector, b: Self::Vector) -> (Self::Vector, Self::Vector);

    /// Transposes the square that the first `COUNT` vectors make.
    #[inline(always)]
    fn transpose(self, square: &mut [Self::Vector; MAX_LANES]) {
        let half = Self::COUNT / 2;
        for _ in 0..Self::COUNT.ilog2() {
            let before = *square;
            for i in 0..half {
                (square[2 * i], square[2 * i + 1]) = Self::interleave(before[i], before[half + i]);
            }
        }
    }
}

/// The vectors that a pass works with.
#[derive(Clone, Copy)]
pub enum Vectors<T: Float> {
    One(One<T>),
    #[cfg(any(target_arch = "aarch64", target_arch = "x86_64"))]
    Narrow(T::Narrow),
    #[cfg(target_arch = "x86_64")]
    Medium(T::Medium),
    #[cfg(target_arch = "x86_64")]
    Wide(T::Wide),
}

/// Evaluates an expression that is generic over [`Lanes`] with the given [`Vectors`].
macro_rules! with_lanes {
    ($vectors:expr, $lanes:ident => $code:expr) => {
        match $vectors {
            Vectors::One($lanes) => $code,
            #[cfg(any(target_arch = "aarch64", target_arch = "x86_64"))]
            Vectors::Narrow($lanes) => $code,
            #[cfg(target_arch = "x86_64")]
            Vectors::Medium($lanes) => $code,
            #[cfg(target_arch = "x86_64")]
            Vectors::Wide($lanes) => $code,
        }
    };
}
pub(super) use with_lanes;

impl<T: Float> Vectors<T> {
    /// This processor's widest vectors of at most `limit` lanes.
    pub fn widest(limit: usize) -> Self {
        let level = Level::new();
        let offered = [
            #[cfg(target_arch = "x86_64")]
            level.as_avx512().map(|simd| Self::Wide(simd.into())),
            #[cfg(target_arch = "x86_64")]
            level.as_avx2().map(|simd| Self::Medium(simd.into())),
            #[cfg(target_arch = "x86_64")]
            level.as_sse2().map(|simd| Self::Narrow(simd.into())),
            #[cfg(target_arch = "aarch64")]
            level.as_neon().map(|simd| Self::Narrow(simd.into())),
            None::<Self>,
        ];
        let fitting = offered.into_iter().flatten().find(|vectors| vectors.lanes() <= limit);
        fitting.unwrap_or(Self::One(One(PhantomData)))
    }

    pub fn lanes(self) -> usize {
        fn count<L: Lanes>(_: L) -> usize {
            L::COUNT
        }
        with_lanes!(self, lanes => count(lanes))
    }
}

/// A single lane, whose cell is an ordinary complex number.
#[derive(Clone, Copy)]
pub struct One<T>(PhantomData<T>);

/// Marks each function to be inlined always.
macro_rules! inlined {
    ($(fn $name:ident($($parameters:tt)*) $(-> $result:ty)? $body:block)*) => {
        $(#[inline(always)] fn $name($($parameters)*) $(-> $result)? $body)*
    };
}

impl<T: Float> Lanes for One<T> {
    const COUNT: usize = 1;
    type Real = T;
    type Array = [T; 1];
    type Vector = T;

    inlined! {
        fn run(self, code: impl FnOnce()) { code() }
        fn splat(self, value: T) -> T { value }
        fn load(self, values: &[T]) -> T { values[0] }
        fn store(vector: T, values: &mut [T]) { values[0] = vector }
        fn mul_add(a: T, b: T, c: T) -> T { a * b + c }
        fn mul_sub(a: T, b: T, c: T) -> T { a * b - c }
        fn interleave(a: T, b: T) -> (T, T) { (a, b) }
        fn deinterleave(a: T, b: T) -> (T, T) { (a, b) }
    }
}

/// Declares the lanes of one `fearless_simd` vector, around the token of its instructions.
macro_rules! simd_lanes {
    ($name:ident, $count:literal x $real:ty, $vector:ident, $token:ty $(, $more:item)?) => {
        #[derive(Clone, Copy, Debug)]
        pub struct $name($token);

        impl From<$token> for $name {
            fn from(token: $token) -> Self {
                Self(token)
            }
        }

        impl Lanes for $name {
            const COUNT: usize = $count;
            type Real = $real;
            type Array = [$real; $count];
            type Vector = fearless_simd::$vector<$token>;

            inlined! {
                fn run(self, code: impl FnOnce()) { fearless_simd::Simd::vectorize(self.0, code) }
                fn splat(self, value: $real) -> Self::Vector { Self::Vector::splat(self.0, value) }
                fn load(self, values: &[$real]) -> Self::Vector { Self::Vector::from_slice(self.0, values) }
                fn store(vector: Self::Vector, values: &mut [$real]) { vector.store_slice(values) }
                fn mul_add(a: Self::Vector, b: Self::Vector, c: Self::Vector) -> Self::Vector { a.mul_add(b, c) }
                fn mul_sub(a: Self::Vector, b: Self::Vector, c: Self::Vector) -> Self::Vector { a.mul_sub(b, c) }
                fn interleave(a: Self::Vector, b: Self::Vector) -> (Self::Vector, Self::Vector) { a.interleave(b) }
                fn deinterleave(a: Self::Vector, b: Self::Vector) -> (Self::Vector, Self::Vector) { a.deinterleave(b) }
            }
            $($more)?
        }
    };
}

impl Float for f32 {
    #[cfg(any(target_arch = "aarch64", target_arch = "x86_64"))]
    type Narrow = FourSingles;
    #[cfg(target_arch = "x86_64")]
    type Medium = x86::EightSingles;
    #[cfg(target_arch = "x86_64")]
    type Wide = x86::SixteenSingles;
}

impl Float for f64 {
    #[cfg(any(target_arch = "aarch64", target_arch = "x86_64"))]
    type Narrow = TwoDoubles;
    #[cfg(target_arch = "x86_64")]
    type Medium = x86::FourDoubles;
    #[cfg(target_arch = "x86_64")]
    type Wide = x86::EightDoubles;
}

#[cfg(any(target_arch = "aarch64", target_arch = "x86_64"))]
simd_lanes!(FourSingles, 4 x f32, f32x4, Baseline);
#[cfg(any(target_arch = "aarch64", target_arch = "x86_64"))]
simd_lanes!(TwoDoubles, 2 x f64, f64x2, Baseline);

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use fearless_simd::{Avx2, Avx512, SimdInto, f32x8};

    use super::*;

    simd_lanes!(SixteenSingles, 16 x f32, f32x16, Avx512);
    simd_lanes!(EightDoubles, 8 x f64, f64x8, Avx512);
    simd_lanes!(FourDoubles, 4 x f64, f64x4, Avx2);
    simd_lanes!(
        EightSingles, 8 x f32, f32x8, Avx2,
        #[inline(always)]
        fn transpose(self, square: &mut [f32x8<Avx2>; MAX_LANES]) {
            transpose_eight(self.0, square);
        }
    );

    // Half the shuffles of the portable form, which crosses the vectors' halves in every round.
    fearless_simd::kernel!(
        #[inline(always)]
        fn transpose_eight(avx2: Avx2, square: &mut [f32x8<Avx2>; MAX_LANES]) {
            let mut rows = [_mm256_setzero_ps(); 8];
            for i in 0..4 {
                let (a, b) = (square[i].into(), square[i + 4].into());
                rows[i] = _mm256_permute2f128_ps::<0x20>(a, b);
                rows[i + 4] = _mm256_permute2f128_ps::<0x31>(a, b);
            }
            for first in [0, 4] {
                let [a, b, c, d] = [rows[first], rows[first + 1], rows[first + 2], rows[first + 3]];
                let low = (_mm256_unpacklo_ps(a, b), _mm256_unpacklo_ps(c, d));
                let high = (_mm256_unpackhi_ps(a, b), _mm256_unpackhi_ps(c, d));
                for (i, (ab, cd)) in [(first, low), (first + 2, high)] {
                    square[i] = _mm256_shuffle_ps::<0x44>(ab, cd).simd_into(avx2);
                    square[i + 1] = _mm256_shuffle_ps::<0xee>(ab, cd).simd_into(avx2);
                }
            }
        }
    );
}
