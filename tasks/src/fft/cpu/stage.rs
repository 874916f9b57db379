//! One round of butterflies in a transform on lanes.

use std::array;

use num_complex::Complex;

use super::butterfly::{Twiddles, Values, butterfly, for_each_leg};
use super::lanes::{Cell, Float, Lanes};
use crate::fft::roots::root;

/// A radix costs its size for each value, so beyond this a [`Chirp`](super::chirp::Chirp) is faster.
const MAX_RADIX: usize = 61;

/// Forward, it turns each transform of `len` cells into `radix` transforms of `len / radix`, in place
/// (decimation in frequency). The inverse undoes that, but for a factor of `radix`.
pub struct Stage<T> {
    pub radix: usize,
    pub len: usize,
    /// For each butterfly, the factors of all its legs but the first.
    twiddles: Vec<Complex<T>>,
    /// Every `radix`th root of unity.
    roots: Vec<Complex<T>>,
}

impl<T: Float> Stage<T> {
    /// The stages of a transform of `len`, if it has no prime factor above [`MAX_RADIX`].
    pub fn chain(len: usize) -> Option<Vec<Self>> {
        let (mut radices, mut rest) = (Vec::new(), len);
        while rest > 1 {
            let radix = match rest.trailing_zeros() {
                0 => (3..=MAX_RADIX).find(|odd| rest.is_multiple_of(*odd))?,
                1 => 2,
                2 | 4 => 4,
                _ => 8,
            };
            radices.push(radix);
            rest /= radix;
        }
        // The widest goes last, where it needs no twiddles. The next widest starts, when the cache is coldest.
        radices.rotate_left(usize::from(len > 1));
        let stages = radices.into_iter().scan(len, |rest, radix| {
            let len = std::mem::replace(rest, *rest / radix);
            let factors = |j| (1..radix).map(move |k| root(j * k, len));
            let roots = (0..radix).map(|k| root(k, radix)).collect();
            Some(Self { radix, len, twiddles: (0..len / radix).flat_map(factors).collect(), roots })
        });
        Some(stages.collect())
    }

    /// Runs on each `len` of the cells.
    pub fn run<L: Lanes<Real = T>, const INVERSE: bool>(&self, lanes: L, cells: &mut [Cell<L>]) {
        match (self.radix, self.len) {
            (8, 8) => last::<L, 8, INVERSE>(lanes, cells),
            (8, _) => self.twiddled::<L, 8, INVERSE>(lanes, cells),
            (7, _) => self.twiddled::<L, 7, INVERSE>(lanes, cells),
            (5, _) => self.twiddled::<L, 5, INVERSE>(lanes, cells),
            (4, _) => self.twiddled::<L, 4, INVERSE>(lanes, cells),
            (3, _) => self.twiddled::<L, 3, INVERSE>(lanes, cells),
            (2, _) => self.twiddled::<L, 2, INVERSE>(lanes, cells),
            _ => self.any_odd(lanes, INVERSE, cells),
        }
    }

    /// Follows the definition, but outputs k and `radix` − k share their cosine and their sine terms.
    #[inline(never)]
    fn any_odd<L: Lanes<Real = T>>(&self, lanes: L, inverse: bool, cells: &mut [Cell<L>]) {
        let radix = self.radix;
        let count = self.len / self.radix;
        lanes.run(
            #[inline(always)]
            move || {
                let mut folded = [[Values::zero(lanes); 2]; MAX_RADIX / 2];
                let folded = &mut folded[..radix / 2];
                for block in cells.chunks_exact_mut(self.len) {
                    for (j, factors) in self.twiddles.chunks_exact(radix - 1).enumerate() {
                        let mut legs =
                            Legs { lanes, cells: &mut block[j..], stride: count, factors, inverse };
                        let first = legs.load(0);
                        let mut sum = first;
                        for (k, folded) in (1..).zip(&mut *folded) {
                            let (a, b) = (legs.load(k), legs.load(radix - k));
                            (*folded, sum) = ([a + b, a - b], sum + (a + b));
                        }
                        legs.store(0, sum);
                        for k in 1..=radix / 2 {
                            let mut cosines = first;
                            let mut sines = Values::zero(lanes);
                            let mut turn = 0;
                            for [even, odd] in &*folded {
                                turn = if turn + k < radix { turn + k } else { turn + k - radix };
                                cosines = even.scaled_add(lanes.splat(self.roots[turn].re), cosines);
                                sines = odd.scaled_add(lanes.splat(self.roots[turn].im), sines);
                            }
                            let (down, up) = cosines.minus_plus_i(sines);
                            legs.store(k, up);
                            legs.store(radix - k, down);
                        }
                    }
                }
            },
        );
    }

    #[inline(never)]
    fn twiddled<L: Lanes<Real = T>, const R: usize, const INVERSE: bool>(
        &self,
        lanes: L,
        cells: &mut [Cell<L>],
    ) {
        let (count, twiddles) = (self.len / R, self.twiddles.as_slice());
        lanes.run(
            #[inline(always)]
            move || {
                let mut rest = cells;
                while !rest.is_empty() {
                    let mut legs: [&mut [Cell<L>]; R] = array::from_fn(|_| Default::default());
                    for leg in &mut legs {
                        (*leg, rest) = rest.split_at_mut(count);
                    }
                    for (j, factors) in (0..count).zip(twiddles.chunks_exact(R - 1)) {
                        let mut x = [Values::zero(lanes); R];
                        for_each_leg!(k in R { x[k] = Values::load(lanes, &legs[k][j]) });
                        let twiddles =
                            if INVERSE { Twiddles::Before(factors) } else { Twiddles::After(factors) };
                        butterfly::<L, R, INVERSE>(lanes, &mut x, twiddles);
                        for_each_leg!(k in R { x[k].store(&mut legs[k][j]) });
                    }
                }
            },
        );
    }
}

/// The cells of one butterfly, which are twiddled as an inverse loads them or a forward one stores them.
struct Legs<'a, L: Lanes> {
    lanes: L,
    cells: &'a mut [Cell<L>],
    stride: usize,
    factors: &'a [Complex<L::Real>],
    inverse: bool,
}

impl<L: Lanes> Legs<'_, L> {
    #[inline(always)]
    fn load(&self, k: usize) -> Values<L> {
        let value = Values::load(self.lanes, &self.cells[k * self.stride]).swapped_if(self.inverse);
        if self.inverse && k > 0 { value * Values::splat(self.lanes, self.factors[k - 1]) } else { value }
    }

    #[inline(always)]
    fn store(&mut self, k: usize, mut value: Values<L>) {
        if !self.inverse && k > 0 {
            value = value * Values::splat(self.lanes, self.factors[k - 1]);
        }
        value.swapped_if(self.inverse).store(&mut self.cells[k * self.stride]);
    }
}

/// The last stage has no twiddles.
#[inline(never)]
fn last<L: Lanes, const R: usize, const INVERSE: bool>(lanes: L, cells: &mut [Cell<L>]) {
    lanes.run(
        #[inline(always)]
        move || {
            for cells in cells.as_chunks_mut::<R>().0 {
                let mut x = [Values::zero(lanes); R];
                for_each_leg!(k in R { x[k] = Values::load(lanes, &cells[k]) });
                butterfly::<L, R, INVERSE>(lanes, &mut x, Twiddles::None);
                for_each_leg!(k in R { x[k].store(&mut cells[k]) });
            }
        },
    );
}
