//! One round of butterflies in a transform on lanes.

use std::array;

use num_complex::Complex32;

use super::butterfly::{Twiddles, Values, butterfly, for_each_leg, root};
use super::lanes::{Cell, Lanes};

/// Forward, it turns each transform of `len` cells into `radix` transforms of `len / radix`, in place
/// (decimation in frequency). The inverse undoes that, but for a factor of `radix`.
pub struct Stage {
    pub radix: usize,
    pub len: usize,
    /// For each butterfly, the factors of all its legs but the first.
    twiddles: Vec<Complex32>,
}

impl Stage {
    /// The stages of a transform of `len`, if it has no prime factor above 7.
    pub fn chain(len: usize) -> Option<Vec<Self>> {
        let (mut radices, mut rest) = (Vec::new(), len);
        while rest > 1 {
            let radix = match rest.trailing_zeros() {
                0 => [3, 5, 7].into_iter().find(|odd| rest.is_multiple_of(*odd))?,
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
            Some(Self { radix, len, twiddles: (0..len / radix).flat_map(factors).collect() })
        });
        Some(stages.collect())
    }

    /// Runs on each `len` of the cells.
    pub fn run<L: Lanes, const INVERSE: bool>(&self, lanes: L, cells: &mut [Cell<L>]) {
        match (self.radix, self.len) {
            (8, 8) => last::<L, 8, INVERSE>(lanes, cells),
            (8, _) => self.twiddled::<L, 8, INVERSE>(lanes, cells),
            (7, _) => self.twiddled::<L, 7, INVERSE>(lanes, cells),
            (5, _) => self.twiddled::<L, 5, INVERSE>(lanes, cells),
            (4, _) => self.twiddled::<L, 4, INVERSE>(lanes, cells),
            (3, _) => self.twiddled::<L, 3, INVERSE>(lanes, cells),
            _ => self.twiddled::<L, 2, INVERSE>(lanes, cells),
        }
    }

    #[inline(never)]
    fn twiddled<L: Lanes, const R: usize, const INVERSE: bool>(&self, lanes: L, cells: &mut [Cell<L>]) {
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
                        let mut x = [Values::splat(lanes, Complex32::ZERO); R];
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

/// The last stage has no twiddles.
#[inline(never)]
fn last<L: Lanes, const R: usize, const INVERSE: bool>(lanes: L, cells: &mut [Cell<L>]) {
    lanes.run(
        #[inline(always)]
        move || {
            for cells in cells.as_chunks_mut::<R>().0 {
                let mut x = [Values::splat(lanes, Complex32::ZERO); R];
                for_each_leg!(k in R { x[k] = Values::load(lanes, &cells[k]) });
                butterfly::<L, R, INVERSE>(lanes, &mut x, Twiddles::None);
                for_each_leg!(k in R { x[k].store(&mut cells[k]) });
            }
        },
    );
}
