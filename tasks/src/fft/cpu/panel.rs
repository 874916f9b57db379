//! Copies between rows in memory and cells of scratch, with a butterfly on the way.
//!
//! Several rows are copied together, which keeps more requests to memory in flight than one row can.

use std::array;

use bytemuck::{Zeroable, cast_slice, cast_slice_mut};

use super::butterfly::{Values, for_each_leg};
use super::lanes::{Cell, Lanes};

/// The complex values of a row, as `[pairs of a real and an imaginary part]` or `[real parts, imaginary parts]`.
pub type Row<'a, T, const PARTS: usize> = [&'a [T]; PARTS];
/// A [`Row`] to write.
pub type RowMut<'a, T, const PARTS: usize> = [&'a mut [T]; PARTS];

/// Where `R` rows lie in scratch: each `L::COUNT` values of row k are cell `positions[k]` of a column of `pitch`.
#[derive(Clone, Copy)]
pub struct Panel<const R: usize> {
    pub positions: [usize; R],
    pub pitch: usize,
}

impl<const R: usize> Panel<R> {
    /// Reads rows of equal length, padded with zeros to whole cells, and stores what `step` makes of them.
    pub fn gather<L: Lanes, const PARTS: usize>(
        self,
        lanes: L,
        rows: [Row<L::Real, PARTS>; R],
        cells: &mut [Cell<L>],
        step: impl Fn(L, &mut [Values<L>; R]),
    ) {
        let floats = 2 * L::COUNT / PARTS;
        let (whole, rest) = (rows[0][0].len() / floats, rows[0][0].len() % floats);
        self.gather_whole(lanes, &rows, whole, cells, &step);
        if rest > 0 {
            let mut padded = [[Cell::<L>::zeroed(); PARTS]; R];
            for (padded, part) in padded.as_flattened_mut().iter_mut().zip(rows.as_flattened()) {
                cast_slice_mut(padded)[..rest].copy_from_slice(&part[whole * floats..]);
            }
            let rows = padded.each_ref().map(|parts| parts.each_ref().map(|part| cast_slice(part)));
            self.gather_whole(lanes, &rows, 1, &mut cells[whole * self.pitch..], &step);
        }
    }

    /// Fills rows of equal length with what `step` makes of the cells.
    pub fn scatter<L: Lanes, const PARTS: usize>(
        self,
        lanes: L,
        mut rows: [RowMut<L::Real, PARTS>; R],
        cells: &[Cell<L>],
        step: impl Fn(L, &mut [Values<L>; R]),
    ) {
        let floats = 2 * L::COUNT / PARTS;
        let (whole, rest) = (rows[0][0].len() / floats, rows[0][0].len() % floats);
        self.scatter_whole(lanes, &mut rows, whole, cells, &step);
        if rest > 0 {
            let mut padded = [[Cell::<L>::zeroed(); PARTS]; R];
            let mut last = padded.each_mut().map(|parts| parts.each_mut().map(|part| cast_slice_mut(part)));
            self.scatter_whole(lanes, &mut last, 1, &cells[whole * self.pitch..], &step);
            for (padded, part) in last.as_flattened().iter().zip(rows.as_flattened_mut()) {
                part[whole * floats..].copy_from_slice(&padded[..rest]);
            }
        }
    }

    #[inline(never)]
    fn gather_whole<L: Lanes, const PARTS: usize>(
        self,
        lanes: L,
        rows: &[Row<L::Real, PARTS>; R],
        count: usize,
        cells: &mut [Cell<L>],
        step: &impl Fn(L, &mut [Values<L>; R]),
    ) {
        let Self { positions, pitch } = self;
        lanes.run(
            #[inline(always)]
            move || {
                let (mut legs, arrays) = ([[<&[L::Array]>::default(); PARTS]; R], count * 2 / PARTS);
                for_each_leg!(k in R {
                    assert!(positions[k] < pitch);
                    for part in 0..PARTS {
                        legs[k][part] = &cast_slice(&rows[k][part][..arrays * L::COUNT])[..arrays];
                    }
                });
                for c in 0..count {
                    let column = &mut cells[c * pitch..][..pitch];
                    let [first, second] = halves::<PARTS>(c);
                    let mut x = [Values::zero(lanes); R];
                    for_each_leg!(k in R {
                        let a = legs[k][0][first].as_ref();
                        let b = legs[k][PARTS - 1][second].as_ref();
                        let (a, b) = (lanes.load(a), lanes.load(b));
                        (x[k].re, x[k].im) = if PARTS == 1 { L::deinterleave(a, b) } else { (a, b) };
                    });
                    step(lanes, &mut x);
                    for_each_leg!(k in R { x[k].store(&mut column[positions[k]]) });
                }
            },
        );
    }

    #[inline(never)]
    fn scatter_whole<L: Lanes, const PARTS: usize>(
        self,
        lanes: L,
        rows: &mut [RowMut<L::Real, PARTS>; R],
        count: usize,
        cells: &[Cell<L>],
        step: &impl Fn(L, &mut [Values<L>; R]),
    ) {
        let Self { positions, pitch } = self;
        lanes.run(
            #[inline(always)]
            move || {
                let mut legs: [[&mut [L::Array]; PARTS]; R] = array::from_fn(|_| array::from_fn(|_| Default::default()));
                let (mut parts, arrays) = (rows.as_flattened_mut().iter_mut(), count * 2 / PARTS);
                for_each_leg!(k in R {
                    assert!(positions[k] < pitch);
                    for leg in &mut legs[k] {
                        let Some(part) = parts.next() else { return };
                        *leg = &mut cast_slice_mut(&mut part[..arrays * L::COUNT])[..arrays];
                    }
                });
                for c in 0..count {
                    let column = &cells[c * pitch..][..pitch];
                    let [first, second] = halves::<PARTS>(c);
                    let mut x = [Values::zero(lanes); R];
                    for_each_leg!(k in R { x[k] = Values::load(lanes, &column[positions[k]]) });
                    step(lanes, &mut x);
                    for_each_leg!(k in R {
                        let (a, b) = if PARTS == 1 { L::interleave(x[k].re, x[k].im) } else { (x[k].re, x[k].im) };
                        L::store(a, legs[k][0][first].as_mut());
                        L::store(b, legs[k][PARTS - 1][second].as_mut());
                    });
                }
            },
        );
    }
}

/// Which vectors of a row's first and last part make cell `c`.
#[inline(always)]
fn halves<const PARTS: usize>(c: usize) -> [usize; 2] {
    if PARTS == 1 { [2 * c, 2 * c + 1] } else { [c, c] }
}

/// Exchanges lanes with cells in each `L::COUNT` cells.
pub fn transpose<L: Lanes>(lanes: L, cells: &mut [Cell<L>]) {
    lanes.run(
        #[inline(always)]
        move || {
            for cells in cells.chunks_exact_mut(L::COUNT) {
                for part in [0, 1] {
                    let mut square = [Values::zero(lanes).re; _];
                    for i in 0..L::COUNT {
                        square[i] = lanes.load(cells[i][part].as_ref());
                    }
                    lanes.transpose(&mut square);
                    for i in 0..L::COUNT {
                        L::store(square[i], cells[i][part].as_mut());
                    }
                }
            }
        },
    );
}
