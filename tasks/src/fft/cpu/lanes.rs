//! SIMD vectors that hold one transform in each lane, so that a butterfly needs no shuffles.

use std::ops::{Add, Mul, Sub};

use bytemuck::Pod;
use fearless_simd::{Level, Simd, SimdBase, SimdFloat, f32x4};

/// The most lanes that any processor has.
pub const MAX_LANES: usize = 16;

/// One complex value for each lane, in memory: the real parts, then the imaginary parts.
pub type Cell<L> = [<L as Lanes>::Array; 2];

/// The proof that this processor has one kind of vector, and that vector's operations.
///
/// Code that uses them must be inlined into [`Lanes::run`], which compiles it for that processor.
pub trait Lanes: Copy {
    const COUNT: usize;
    type Array: Pod + AsRef<[f32]> + AsMut<[f32]>;
    type Vector: Copy + Add<Output = Self::Vector> + Sub<Output = Self::Vector> + Mul<Output = Self::Vector>;

    fn run(self, code: impl FnOnce());
    fn splat(self, value: f32) -> Self::Vector;
    /// Takes exactly `COUNT` values.
    fn load(self, values: &[f32]) -> Self::Vector;
    fn store(vector: Self::Vector, values: &mut [f32]);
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
#[derive(Clone, Copy, Debug)]
pub enum Vectors {
    One(One),
    #[cfg(target_arch = "aarch64")]
    Four(Four<fearless_simd::Neon>),
    #[cfg(target_arch = "x86_64")]
    Four(Four<fearless_simd::Sse2>),
    #[cfg(target_arch = "x86_64")]
    Eight(x86::Eight),
    #[cfg(target_arch = "x86_64")]
    Sixteen(x86::Sixteen),
}

/// Evaluates an expression that is generic over [`Lanes`] with the given [`Vectors`].
macro_rules! with_lanes {
    ($vectors:expr, $lanes:ident => $code:expr) => {
        match $vectors {
            Vectors::One($lanes) => $code,
            #[cfg(any(target_arch = "aarch64", target_arch = "x86_64"))]
            Vectors::Four($lanes) => $code,
            #[cfg(target_arch = "x86_64")]
            Vectors::Eight($lanes) => $code,
            #[cfg(target_arch = "x86_64")]
            Vectors::Sixteen($lanes) => $code,
        }
    };
}
pub(super) use with_lanes;

impl Vectors {
    /// This processor's widest vectors of at most `limit` lanes.
    pub fn widest(limit: usize) -> Self {
        let level = Level::new();
        let offered = [
            #[cfg(target_arch = "x86_64")]
            level.as_avx512().map(|simd| Self::Sixteen(x86::Sixteen(simd))),
            #[cfg(target_arch = "x86_64")]
            level.as_avx2().map(|simd| Self::Eight(x86::Eight(simd))),
            #[cfg(target_arch = "x86_64")]
            level.as_sse2().map(|simd| Self::Four(Four(simd))),
            #[cfg(target_arch = "aarch64")]
            level.as_neon().map(|simd| Self::Four(Four(simd))),
            None::<Self>,
        ];
        offered.into_iter().flatten().find(|vectors| vectors.lanes() <= limit).unwrap_or(Self::One(One))
    }

    pub fn lanes(self) -> usize {
        fn count<L: Lanes>(_: L) -> usize {
            L::COUNT
        }
        with_lanes!(self, lanes => count(lanes))
    }
}

/// A single lane, whose cell is an ordinary complex number.
#[derive(Clone, Copy, Debug)]
pub struct One;

/// Marks each function to be inlined always.
macro_rules! inlined {
    ($(fn $name:ident($($parameters:tt)*) $(-> $result:ty)? $body:block)*) => {
        $(#[inline(always)] fn $name($($parameters)*) $(-> $result)? $body)*
    };
}

impl Lanes for One {
    const COUNT: usize = 1;
    type Array = [f32; 1];
    type Vector = f32;

    inlined! {
        fn run(self, code: impl FnOnce()) { code() }
        fn splat(self, value: f32) -> f32 { value }
        fn load(self, values: &[f32]) -> f32 { values[0] }
        fn store(vector: f32, values: &mut [f32]) { values[0] = vector }
        fn mul_add(a: f32, b: f32, c: f32) -> f32 { a * b + c }
        fn mul_sub(a: f32, b: f32, c: f32) -> f32 { a * b - c }
        fn interleave(a: f32, b: f32) -> (f32, f32) { (a, b) }
        fn deinterleave(a: f32, b: f32) -> (f32, f32) { (a, b) }
    }
}

/// The body of `impl Lanes` for a wrapper of a `fearless_simd` token.
macro_rules! simd_lanes {
    ($count:literal, $vector:ty) => {
        const COUNT: usize = $count;
        type Array = [f32; $count];
        type Vector = $vector;

        inlined! {
            fn run(self, code: impl FnOnce()) { self.0.vectorize(code) }
            fn splat(self, value: f32) -> $vector { <$vector>::splat(self.0, value) }
            fn load(self, values: &[f32]) -> $vector { <$vector>::from_slice(self.0, values) }
            fn store(vector: $vector, values: &mut [f32]) { vector.store_slice(values) }
            fn mul_add(a: $vector, b: $vector, c: $vector) -> $vector { a.mul_add(b, c) }
            fn mul_sub(a: $vector, b: $vector, c: $vector) -> $vector { a.mul_sub(b, c) }
            fn interleave(a: $vector, b: $vector) -> ($vector, $vector) { a.interleave(b) }
            fn deinterleave(a: $vector, b: $vector) -> ($vector, $vector) { a.deinterleave(b) }
        }
    };
}

/// 128-bit vectors.
#[derive(Clone, Copy, Debug)]
pub struct Four<S>(S);

impl<S: Simd> Lanes for Four<S> {
    simd_lanes!(4, f32x4<S>);
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use fearless_simd::{Avx2, Avx512, SimdInto, f32x8, f32x16};

    use super::*;

    #[derive(Clone, Copy, Debug)]
    pub struct Sixteen(pub Avx512);

    impl Lanes for Sixteen {
        simd_lanes!(16, f32x16<Avx512>);
    }

    #[derive(Clone, Copy, Debug)]
    pub struct Eight(pub Avx2);

    impl Lanes for Eight {
        simd_lanes!(8, f32x8<Avx2>);

        #[inline(always)]
        fn transpose(self, square: &mut [f32x8<Avx2>; MAX_LANES]) {
            transpose_eight(self.0, square);
        }
    }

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
