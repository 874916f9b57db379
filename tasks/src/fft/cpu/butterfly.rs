//! Complex arithmetic on lanes, and the short transforms that longer ones are made of.

use std::f64::consts::FRAC_1_SQRT_2;
use std::ops::{Add, Mul, Sub};

use num_complex::Complex;

use super::lanes::{Cell, Lanes};
use crate::api::Number;

/// One complex value for each lane, in registers.
#[derive(Clone, Copy)]
pub struct Values<L: Lanes> {
    pub re: L::Vector,
    pub im: L::Vector,
}

impl<L: Lanes> Values<L> {
    #[inline(always)]
    pub fn zero(lanes: L) -> Self {
        Self::splat(lanes, Complex::new(Number::ZERO, Number::ZERO))
    }

    #[inline(always)]
    pub fn splat(lanes: L, value: Complex<L::Real>) -> Self {
        Self { re: lanes.splat(value.re), im: lanes.splat(value.im) }
    }

    #[inline(always)]
    pub fn load(lanes: L, [re, im]: &Cell<L>) -> Self {
        Self { re: lanes.load(re.as_ref()), im: lanes.load(im.as_ref()) }
    }

    #[inline(always)]
    pub fn store(self, [re, im]: &mut Cell<L>) {
        L::store(self.re, re.as_mut());
        L::store(self.im, im.as_mut());
    }

    /// Exchanges the parts if `swap`. Doing so before and after a forward transform makes it an inverse one.
    #[inline(always)]
    pub fn swapped_if(self, swap: bool) -> Self {
        if swap { Self { re: self.im, im: self.re } } else { self }
    }

    #[inline(always)]
    pub fn scaled(self, factor: L::Vector) -> Self {
        Self { re: self.re * factor, im: self.im * factor }
    }

    /// self × factor + addend
    #[inline(always)]
    pub fn scaled_add(self, factor: L::Vector, addend: Self) -> Self {
        Self { re: L::mul_add(self.re, factor, addend.re), im: L::mul_add(self.im, factor, addend.im) }
    }

    /// self − i × other, and self + i × other
    #[inline(always)]
    pub fn minus_plus_i(self, other: Self) -> (Self, Self) {
        (
            Self { re: self.re + other.im, im: self.im - other.re },
            Self { re: self.re - other.im, im: self.im + other.re },
        )
    }
}

impl<L: Lanes> Add for Values<L> {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self { re: self.re + other.re, im: self.im + other.im }
    }
}

impl<L: Lanes> Sub for Values<L> {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self { re: self.re - other.re, im: self.im - other.im }
    }
}

impl<L: Lanes> Mul for Values<L> {
    type Output = Self;

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        Self {
            re: L::mul_sub(self.re, other.re, self.im * other.im),
            im: L::mul_add(self.re, other.im, self.im * other.re),
        }
    }
}

/// A loop over a butterfly's legs. The compiler does not always unroll one, and then the values go to memory.
macro_rules! for_each_leg {
    ($k:ident in $radix:ident $body:block) => {
        for_each_leg!($k, $radix, $body, 0 1 2 3 4 5 6 7)
    };
    ($k:ident, $radix:ident, $body:block, $($leg:literal)*) => {
        $(if const { $leg < $radix } {
            let $k = $leg % $radix;
            $body
        })*
    };
}
pub(super) use for_each_leg;

/// Factors for all the legs of a butterfly but the first. The inverse uses their conjugates.
#[derive(Clone, Copy)]
pub enum Twiddles<'a, T> {
    None,
    Before(&'a [Complex<T>]),
    After(&'a [Complex<T>]),
}

/// The transform of `R` values, at most 8.
#[inline(always)]
pub fn butterfly<L: Lanes, const R: usize, const INVERSE: bool>(
    lanes: L,
    x: &mut [Values<L>; R],
    twiddles: Twiddles<L::Real>,
) {
    for_each_leg!(k in R {
        x[k] = x[k].swapped_if(INVERSE);
        if let (Twiddles::Before(factors), 1..) = (twiddles, k) {
            x[k] = x[k] * Values::splat(lanes, factors[k - 1]);
        }
    });
    match x.as_mut_slice() {
        [_] => {}
        [a, b] => (*a, *b) = (*a + *b, *a - *b),
        [a, b, c, d] => [*a, *b, *c, *d] = four([*a, *b, *c, *d]),
        x @ [_, _, _, _, _, _, _, _] => eight(lanes, x),
        _ => odd(lanes, x),
    }
    for_each_leg!(k in R {
        if let (Twiddles::After(factors), 1..) = (twiddles, k) {
            x[k] = x[k] * Values::splat(lanes, factors[k - 1]);
        }
        x[k] = x[k].swapped_if(INVERSE);
    });
}

#[inline(always)]
fn four<L: Lanes>([a, b, c, d]: [Values<L>; 4]) -> [Values<L>; 4] {
    let (even, odd) = (a + c, b + d);
    let (first, third) = (a - c).minus_plus_i(b - d);
    [even + odd, first, even - odd, third]
}

#[inline(always)]
fn eight<L: Lanes>(lanes: L, x: &mut [Values<L>]) {
    let even = four([x[0], x[2], x[4], x[6]]);
    let odd = four([x[1], x[3], x[5], x[7]]);
    (x[0], x[4]) = (even[0] + odd[0], even[0] - odd[0]);
    (x[2], x[6]) = even[2].minus_plus_i(odd[2]);
    // The eighth roots are (1 − i)/√2 and −(1 + i)/√2.
    let (plus, minus) = (lanes.splat(FRAC_1_SQRT_2.cast()), lanes.splat((-FRAC_1_SQRT_2).cast()));
    let (first, third) = (odd[1].minus_plus_i(odd[1]).0, odd[3].minus_plus_i(odd[3]).1);
    (x[1], x[5]) = (first.scaled_add(plus, even[1]), first.scaled_add(minus, even[1]));
    (x[3], x[7]) = (third.scaled_add(minus, even[3]), third.scaled_add(plus, even[3]));
}

/// The cosine and the sine of 2πk/`radix`, for a radix of 3, 5 or 7 and k from 1 to `radix` − 1.
#[inline(always)]
fn odd_root<T: Number>(k: usize, radix: usize) -> (T, T) {
    let (cos, sin): (f64, f64) = match (radix, if 2 * k < radix { k } else { radix - k }) {
        (3, _) => (-0.5, 0.866_025_403_784_438_6),
        (5, 1) => (0.309_016_994_374_947_45, 0.951_056_516_295_153_5),
        (5, _) => (-0.809_016_994_374_947_3, 0.587_785_252_292_473_2),
        (_, 1) => (0.623_489_801_858_733_6, 0.781_831_482_468_029_8),
        (_, 2) => (-0.222_520_933_956_314_34, 0.974_927_912_181_823_6),
        _ => (-0.900_968_867_902_419, 0.433_883_739_117_558_23),
    };
    (cos.cast(), if 2 * k < radix { sin } else { -sin }.cast())
}

/// Outputs k and R − k share their cosine and their sine terms.
#[inline(always)]
fn odd<L: Lanes, const R: usize>(lanes: L, x: &mut [Values<L>; R]) {
    let mut folded = *x;
    for j in 1..R.div_ceil(2) {
        (folded[j], folded[R - j]) = (x[j] + x[R - j], x[j] - x[R - j]);
        x[0] = x[0] + folded[j];
    }
    for k in 1..R.div_ceil(2) {
        let (cos, sin) = odd_root(k, R);
        let mut cosines = folded[1].scaled_add(lanes.splat(cos), folded[0]);
        let mut sines = folded[R - 1].scaled(lanes.splat(sin));
        for j in 2..R.div_ceil(2) {
            let (cos, sin) = odd_root(j * k % R, R);
            cosines = folded[j].scaled_add(lanes.splat(cos), cosines);
            sines = folded[R - j].scaled_add(lanes.splat(sin), sines);
        }
        (x[k], x[R - k]) = cosines.minus_plus_i(sines);
    }
}
