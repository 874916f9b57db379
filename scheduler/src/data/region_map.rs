//! A value for every byte of a buffer, kept by region. Dependencies, validity and failure all use it.
//!
//! The buffer is seen as rows of `pitch` bytes, the stride of the first tile that was used on it. Equal rows
//! form bands, and each band is a list of runs, so a tile costs as much as the pieces that it touches,
//! not as its rows. A tile of another stride is exact too, row by row.

use std::ops::ControlFlow::{self, Break, Continue};
use std::ops::Range;

use super::region::Region;
use super::runs::{Position, Runs};

/// The end of the last run, and the pitch of a buffer that has seen no tile.
pub(super) const ENDLESS: usize = usize::MAX;

/// The fewest pieces that are touched between two tidyings, each of which costs as much as the map is large.
const TIDY_AFTER: usize = 4096;

/// Rows and columns of a buffer that is seen as rows of some pitch.
#[derive(Clone)]
pub(super) struct Rect {
    pub rows: Range<usize>,
    pub columns: Range<usize>,
}

impl Rect {
    pub fn meets(&self, other: &Self) -> bool {
        let meet = |a: &Range<usize>, b: &Range<usize>| a.start < b.end && b.start < a.end;
        meet(&self.rows, &other.rows) && meet(&self.columns, &other.columns)
    }

    #[inline]
    pub fn region(&self, pitch: usize) -> Region {
        let Self { rows, columns } = self;
        Region::strided(rows.start * pitch + columns.start, columns.len(), rows.len(), pitch)
    }
}

/// Calls `each` with the rectangles that make up `region`.
#[inline]
pub(super) fn each_rect(pitch: usize, region: Region, mut each: impl FnMut(Rect)) {
    let _ = try_each_rect(pitch, region, &mut |rect| {
        each(rect);
        Continue::<()>(())
    });
}

#[inline]
fn try_each_rect<B>(
    pitch: usize,
    region: Region,
    each: &mut impl FnMut(Rect) -> ControlFlow<B>,
) -> ControlFlow<B> {
    if pitch == ENDLESS && region.rows == 1 {
        return each(Rect { rows: 0..1, columns: region.start..region.end() });
    }
    if region.rows > 1 && region.stride != pitch {
        return region.each_row().try_for_each(|row| try_each_rect(pitch, row, each));
    }
    let (y, x) = (region.start / pitch, region.start % pitch);
    let mut left = region.width;
    let mut next = y;
    if x > 0 || left < pitch {
        let width = left.min(pitch - x);
        each(Rect { rows: y..y + region.rows, columns: x..x + width })?;
        (left, next) = (left - width, y + 1);
    }
    if left >= pitch {
        each(Rect { rows: next..next + left / pitch, columns: 0..pitch })?;
        (left, next) = (left % pitch, next + left / pitch);
    }
    if left > 0 {
        each(Rect { rows: next..next + region.rows, columns: 0..left })?;
    }
    Continue(())
}

/// Where an update found its piece. A loop over a buffer's parts finds the next one there without a search.
#[derive(Clone, Copy, Default)]
pub(super) struct Cursor {
    band: Position,
    run: Position,
}

struct Grid<V> {
    pitch: usize,
    bands: Runs<Runs<V>>,
    /// Pieces left to touch until equal neighbours are joined everywhere.
    until_tidy: usize,
}

impl<V: Tidy> Grid<V> {
    fn new(pitch: usize, value: V) -> Self {
        let rows = if pitch == ENDLESS { 1 } else { ENDLESS };
        Self { pitch, bands: Runs::new(rows, Runs::new(pitch, value)), until_tidy: TIDY_AFTER }
    }

    fn try_visit<'a, B>(
        &'a self,
        region: Region,
        visit: &mut impl FnMut(Region, &'a V) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        try_each_rect(self.pitch, region, &mut |rect| {
            self.bands.within(rect.rows).try_for_each(|(rows, band)| {
                band.within(rect.columns.clone()).try_for_each(|(columns, value)| {
                    visit(Rect { rows: rows.clone(), columns }.region(self.pitch), value)
                })
            })
        })
    }

    /// Makes `region` a piece of its own, if it is a rectangle within one, and gives its value.
    #[inline(always)]
    fn isolate(&mut self, region: Region, near: &mut Cursor) -> Option<&mut V> {
        if self.pitch == ENDLESS && region.rows == 1 {
            return self.bands.first_mut().isolate(region.start..region.start + region.width, &mut near.run);
        }
        let (y, x) = (region.start / self.pitch, region.start % self.pitch);
        if x + region.width > self.pitch || region.rows > 1 && region.stride != self.pitch {
            return None;
        }
        self.bands.isolate(y..y + region.rows, &mut near.band)?.isolate(x..x + region.width, &mut near.run)
    }

    /// Returns how many pieces it changed.
    fn update(&mut self, region: Region, update: &mut impl FnMut(Region, &mut V)) -> usize {
        let (pitch, mut pieces) = (self.pitch, 0);
        each_rect(pitch, region, |rect| {
            self.bands.update(rect.rows, |rows, band| {
                band.update(rect.columns.clone(), |columns, value| {
                    pieces += 1;
                    update(Rect { rows: rows.clone(), columns }.region(pitch), value);
                });
            });
        });
        pieces
    }

    fn with_pitch(&self, pitch: usize, len: usize) -> Self {
        let mut grid = None;
        let _ = self.try_visit(Region::range(0, len), &mut |region, value| {
            let grid = grid.get_or_insert_with(|| Self::new(pitch, value.clone()));
            grid.update(region, &mut |_, old| old.clone_from(value));
            Continue::<()>(())
        });
        grid.expect("a buffer with a tile is not empty")
    }

    fn tidy(&mut self) {
        for band in self.bands.values_mut() {
            band.values_mut().for_each(Tidy::tidy);
            band.merge(0..ENDLESS);
        }
        self.bands.merge(0..ENDLESS);
        let pieces: usize = self.bands.values_mut().map(|band| band.len()).sum();
        self.until_tidy = TIDY_AFTER.max(2 * pieces);
    }
}

/// A value in a [`RegionMap`].
pub(crate) trait Tidy: Clone + PartialEq {
    /// Forgets what no longer matters, so that it may come to equal its neighbours.
    fn tidy(&mut self) {}
}

/// A value for every byte. While only the whole buffer is used, it is just that value.
#[repr(C)]
pub(crate) struct RegionMap<V> {
    len: usize,
    parts: Option<Box<Grid<V>>>,
    whole: V,
}

impl<V: Tidy> RegionMap<V> {
    pub fn new(len: usize, value: V) -> Self {
        Self { len, parts: None, whole: value }
    }

    #[inline]
    pub fn is_whole(&self, region: Region) -> bool {
        region.width == self.len
    }

    /// The one value, if the map is not in parts.
    #[inline]
    pub fn uniform(&self) -> Option<&V> {
        self.parts.is_none().then_some(&self.whole)
    }

    /// Visits the pieces of `region`, each with one value.
    #[inline]
    pub fn visit(&self, region: Region, mut visit: impl FnMut(Region, &V)) {
        let _ = self.try_visit(region, |piece, value| {
            visit(piece, value);
            Continue::<()>(())
        });
    }

    /// Like [`visit`](Self::visit), until `visit` breaks.
    #[inline]
    pub fn try_visit<'a, B>(
        &'a self,
        region: Region,
        mut visit: impl FnMut(Region, &'a V) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        match &self.parts {
            _ if region.is_empty() => Continue(()),
            None => visit(region, &self.whole),
            Some(grid) => grid.try_visit(region, &mut visit),
        }
    }

    /// Changes the pieces of `region`, and nothing outside it. Tells whether the map was then tidied.
    pub fn update(&mut self, region: Region, update: impl FnMut(Region, &mut V)) -> bool {
        self.update_near(region, &mut Cursor::default(), update)
    }

    /// As [`update`](Self::update), with a hint.
    #[inline(always)]
    pub(super) fn update_near(
        &mut self,
        region: Region,
        near: &mut Cursor,
        mut update: impl FnMut(Region, &mut V),
    ) -> bool {
        if region.is_empty() {
            return false;
        }
        match self.isolate(region, near) {
            Some(value) => {
                update(region, value);
                self.charge(1)
            }
            None => self.update_pieces(region, update),
        }
    }

    /// Makes `region`, which is not empty, a piece of its own where that is simple, and gives its value.
    #[inline(always)]
    fn isolate(&mut self, region: Region, near: &mut Cursor) -> Option<&mut V> {
        match &mut self.parts {
            Some(grid) => grid.isolate(region, near),
            None => (region.width == self.len).then_some(&mut self.whole),
        }
    }

    #[inline(never)]
    fn update_pieces(&mut self, region: Region, mut update: impl FnMut(Region, &mut V)) -> bool {
        let grid = self.parts.get_or_insert_with(|| Box::new(Grid::new(ENDLESS, self.whole.clone())));
        if region.rows > 1 && grid.pitch == ENDLESS {
            **grid = grid.with_pitch(region.stride, self.len);
        }
        let pieces = grid.update(region, &mut update);
        self.charge(pieces)
    }

    /// Counts work on that many pieces, and tidies once the work has paid for it. Tells whether it did.
    #[inline]
    pub fn charge(&mut self, pieces: usize) -> bool {
        let Some(grid) = &mut self.parts else { return false };
        grid.until_tidy = grid.until_tidy.saturating_sub(pieces);
        let is_due = grid.until_tidy == 0;
        if is_due {
            self.tidy();
        }
        is_due
    }

    #[cold]
    fn tidy(&mut self) {
        self.parts.iter_mut().for_each(|grid| grid.tidy());
        let mut first = None;
        let same = self.try_visit(Region::range(0, self.len), |_, value| {
            if *first.get_or_insert(value) == value { Continue(()) } else { Break(()) }
        });
        if let Some(only) = first.filter(|_| same.is_continue()).cloned() {
            (self.parts, self.whole) = (None, only);
        }
    }

    /// Gives all of `region` one value.
    pub fn set(&mut self, region: Region, value: V) {
        if self.is_whole(region) {
            (self.parts, self.whole) = (None, value);
        } else {
            self.update(region, |_, old| old.clone_from(&value));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::region::tests::{bytes, random};
    use super::*;

    impl Tidy for u8 {}

    #[test]
    fn a_map_agrees_with_one_value_per_byte() {
        const LEN: usize = 101;
        for seed in 0..300 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (mut map, mut plain) = (RegionMap::new(LEN, 0u8), [0u8; LEN]);
            for _ in 0..if seed == 0 { 3 * TIDY_AFTER } else { 60 } {
                let (region, value) = (random(&mut rng, LEN), rng.u8(..3));
                if rng.bool() {
                    map.set(region, value);
                    bytes(region).into_iter().for_each(|byte| plain[byte] = value);
                } else {
                    map.update(region, |_, old| *old = (*old + 1) % 3);
                    bytes(region).into_iter().for_each(|byte| plain[byte] = (plain[byte] + 1) % 3);
                }
                let (asked, mut seen) = (random(&mut rng, LEN), Vec::new());
                map.visit(asked, |piece, value| {
                    seen.extend(bytes(piece).into_iter().map(|byte| (byte, *value)))
                });
                seen.sort_unstable();
                assert_eq!(seen, Vec::from_iter(bytes(asked).into_iter().map(|byte| (byte, plain[byte]))));
            }
        }
    }

    #[test]
    fn pieces_that_became_equal_are_forgotten() {
        let mut map = RegionMap::new(1 << 20, 0u8);
        (0..100_000).for_each(|at| map.set(Region::range(at, 1), 1));
        let mut pieces = 0;
        map.visit(Region::range(0, 1 << 20), |_, _| pieces += 1);
        assert!(pieces <= TIDY_AFTER + 2, "{pieces}");
    }
}
