//! A set of bytes in a buffer: a range, or rows at a stride.

/// `rows` runs of `width` bytes, `stride` apart. A contiguous region always has one row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Region {
    pub start: usize,
    pub width: usize,
    pub rows: usize,
    pub stride: usize,
}

impl Region {
    #[inline]
    pub fn range(start: usize, bytes: usize) -> Self {
        Self { start, width: bytes, rows: 1, stride: bytes }
    }

    #[inline]
    pub fn strided(start: usize, width: usize, rows: usize, stride: usize) -> Self {
        if rows <= 1 || width == stride || width == 0 {
            Self::range(start, width * rows)
        } else {
            Self { start, width, rows, stride }
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.width == 0
    }

    #[inline]
    pub fn bytes(&self) -> usize {
        self.width * self.rows
    }

    /// Just past the last byte.
    #[inline]
    pub fn end(&self) -> usize {
        self.start + (self.rows - 1) * self.stride + self.width
    }

    pub fn each_row(self) -> impl Iterator<Item = Region> {
        (0..self.rows).map(move |row| Self::range(self.start + row * self.stride, self.width))
    }

    #[inline]
    pub fn intersects(&self, other: &Self) -> bool {
        let spans_meet = other.start < self.end() && self.start < other.end();
        spans_meet && !self.is_empty() && !other.is_empty() && self.rows_meet(other)
    }

    fn rows_meet(&self, other: &Self) -> bool {
        let (early, late) = if self.start <= other.start { (self, other) } else { (other, self) };
        // At one stride, every later row stands to `early` as the first does.
        let rows = if early.stride == late.stride { 1 } else { late.rows };
        late.each_row().take(rows).any(|row| {
            let distance = row.start - early.start;
            let (index, column) = (distance / early.stride, distance % early.stride);
            index < early.rows
                && (column < early.width || index + 1 < early.rows && column + row.width > early.stride)
        })
    }

    /// Where `inner` lies when this region's rows are packed together: its offset and stride.
    /// `None` if it is not inside, or would not have one stride there.
    pub fn locate(&self, inner: &Self) -> Option<(usize, usize)> {
        let distance = inner.start.checked_sub(self.start).filter(|_| inner.end() <= self.end())?;
        if self.rows == 1 {
            return Some((distance, inner.stride));
        }
        let (row, column) = (distance / self.stride, distance % self.stride);
        if column + (inner.end() - inner.start) <= self.width {
            return Some((row * self.width + column, inner.stride));
        }
        let fits = column + inner.width <= self.width && inner.stride == self.stride;
        fits.then_some((row * self.width + column, self.width))
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    pub fn random(random: &mut fastrand::Rng, len: usize) -> Region {
        loop {
            let stride = [4, 7, 8, 16, len][random.usize(..5)];
            let region =
                Region::strided(random.usize(..len), random.usize(1..=stride), random.usize(1..7), stride);
            if region.end() <= len {
                return region;
            }
        }
    }

    pub fn bytes(region: Region) -> Vec<usize> {
        region.each_row().flat_map(|row| row.start..row.end()).collect()
    }

    #[test]
    fn intersection_and_location_agree_with_sets_of_bytes() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..50_000 {
            let (a, b) = (random(&mut rng, 100), random(&mut rng, 100));
            let (in_a, in_b) = (bytes(a), bytes(b));
            assert_eq!(a.intersects(&b), in_a.iter().any(|byte| in_b.contains(byte)), "{a:?} {b:?}");
            assert!(a.locate(&a).is_some());
            if let Some((start, stride)) = a.locate(&b) {
                let packed = bytes(Region { start, stride, ..b });
                assert_eq!(Vec::from_iter(packed.iter().map(|&at| in_a[at])), in_b, "{a:?} {b:?}");
            }
        }
    }
}
