//! A value for every number, as runs of equal values.

use std::ops::Range;

/// The most runs in a block. Inserting moves up to this many, and a search has two levels however many there are.
const BLOCK: usize = 32;

/// A block, and a place in it.
pub(super) type Position = (usize, usize);

#[derive(Clone, PartialEq)]
struct Run<V> {
    start: usize,
    end: usize,
    value: V,
}

/// Runs from 0 without a gap, in blocks that are never empty.
#[derive(Clone)]
pub(super) struct Runs<V> {
    /// Where each block starts.
    starts: Vec<usize>,
    blocks: Vec<Vec<Run<V>>>,
}

impl<V: PartialEq> PartialEq for Runs<V> {
    fn eq(&self, other: &Self) -> bool {
        self.blocks.iter().flatten().eq(other.blocks.iter().flatten())
    }
}

impl<V: Clone + PartialEq> Runs<V> {
    pub fn new(end: usize, value: V) -> Self {
        Self { starts: vec![0], blocks: vec![vec![Run { start: 0, end, value }]] }
    }

    pub fn len(&self) -> usize {
        self.blocks.iter().map(Vec::len).sum()
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut V> {
        self.blocks.iter_mut().flatten().map(|run| &mut run.value)
    }

    /// The last run that starts at or before `at`.
    fn find(&self, at: usize) -> Position {
        let block = self.starts.partition_point(|&start| start <= at) - 1;
        (block, self.blocks[block].partition_point(|run| run.start <= at) - 1)
    }

    /// The runs that `range` touches, cut to it.
    pub fn within(&self, range: Range<usize>) -> impl Iterator<Item = (Range<usize>, &V)> {
        let (block, place) = self.find(range.start);
        let runs = self.blocks[block][place..].iter().chain(self.blocks[block + 1..].iter().flatten());
        runs.take_while(move |run| run.start < range.end)
            .map(move |run| (run.start.max(range.start)..run.end.min(range.end), &run.value))
    }

    /// Makes `range` a run of its own, if it lies within one, and gives its value.
    /// That needs no search if it is the run after `near`, which then moves to it.
    #[inline(always)]
    pub fn isolate(&mut self, range: Range<usize>, near: &mut Position) -> Option<&mut V> {
        let (block, place) = (near.0, near.1 + 1);
        let next = self.blocks.get(block).and_then(|runs| runs.get(place));
        if next.is_some_and(|run| run.start == range.start && run.end == range.end) {
            near.1 = place;
            return Some(&mut self.blocks[block][place].value);
        }
        self.cut_out(range, near)
    }

    fn cut_out(&mut self, range: Range<usize>, near: &mut Position) -> Option<&mut V> {
        let runs = self.blocks.get(near.0).map_or(&[][..], Vec::as_slice);
        let holds =
            |&place: &usize| runs.get(place).is_some_and(|run| (run.start..run.end).contains(&range.start));
        let found = [near.1 + 1, near.1].into_iter().find(holds);
        let (mut block, mut place) = found.map_or_else(|| self.find(range.start), |place| (near.0, place));
        let Run { start, end, .. } = self.blocks[block][place];
        if end < range.end {
            return None;
        }
        if start < range.start {
            (block, place) = self.cut(block, place, range.start)[1];
        }
        if end > range.end {
            (block, place) = self.cut(block, place, range.end)[0];
        }
        *near = (block, place);
        Some(&mut self.blocks[block][place].value)
    }

    /// The value of the run that starts at 0.
    #[inline]
    pub fn first_mut(&mut self) -> &mut V {
        &mut self.blocks[0][0].value
    }

    pub fn update(&mut self, range: Range<usize>, mut update: impl FnMut(Range<usize>, &mut V)) {
        let (mut block, mut place) = self.find(range.start);
        if self.blocks[block][place].start < range.start {
            (block, place) = self.cut(block, place, range.start)[1];
        }
        let mut mergeable = false;
        let mut previous = None::<Position>;
        loop {
            if self.blocks[block][place].end > range.end {
                let cut = self.cut(block, place, range.end)[0];
                // A block that was halved may have taken the run before this one along.
                previous = previous.map(|_| self.find(self.blocks[cut.0][cut.1].start - 1));
                (block, place) = cut;
            }
            let run = &mut self.blocks[block][place];
            update(run.start..run.end, &mut run.value);
            let run = &self.blocks[block][place];
            mergeable |= previous.is_some_and(|(block, place)| self.blocks[block][place].value == run.value);
            if run.end == range.end {
                break;
            }
            previous = Some((block, place));
            (block, place) =
                if place + 1 < self.blocks[block].len() { (block, place + 1) } else { (block + 1, 0) };
        }
        if mergeable {
            self.merge(range);
        }
    }

    /// Cuts a run in two at a point inside it, and tells where the two are.
    fn cut(&mut self, block: usize, place: usize, at: usize) -> [Position; 2] {
        let runs = &mut self.blocks[block];
        let tail = Run {
            start: at,
            end: std::mem::replace(&mut runs[place].end, at),
            value: runs[place].value.clone(),
        };
        runs.insert(place + 1, tail);
        if runs.len() < BLOCK {
            return [(block, place), (block, place + 1)];
        }
        // Runs mostly come in order, and then the block that is left behind may as well stay full.
        let kept = (BLOCK / 2).max(place);
        let mut moved = Vec::with_capacity(BLOCK);
        moved.extend(runs.drain(kept..));
        self.starts.insert(block + 1, moved[0].start);
        self.blocks.insert(block + 1, moved);
        [place, place + 1].map(|place| if place < kept { (block, place) } else { (block + 1, place - kept) })
    }

    /// Joins equal neighbours, in the blocks that `range` touches.
    pub fn merge(&mut self, range: Range<usize>) {
        let touched = self.find(range.start).0..=self.find(range.end - 1).0;
        let mut merged = Vec::<Vec<Run<V>>>::new();
        for run in self.blocks[touched.clone()].iter_mut().flat_map(std::mem::take) {
            match merged.last_mut() {
                Some(runs) if runs.last().is_some_and(|last| last.value == run.value) => {
                    runs.last_mut().into_iter().for_each(|last| last.end = run.end);
                }
                Some(runs) if runs.len() + 1 < BLOCK => runs.push(run),
                _ => merged.push(vec![run]),
            }
        }
        self.starts.splice(touched.clone(), merged.iter().map(|runs| runs[0].start));
        self.blocks.splice(touched, merged);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_in_many_blocks_agree_with_one_value_for_each_number() {
        const LEN: usize = 2000;
        let mut rng = fastrand::Rng::with_seed(1);
        let (mut runs, mut plain, mut most_blocks) = (Runs::new(LEN, 0u8), [0u8; LEN], 0);
        for _ in 0..20_000 {
            let (start, longest) = (rng.usize(..LEN), if rng.u8(..) == 0 { 400 } else { 4 });
            let (range, step) = (start..LEN.min(start + rng.usize(1..=longest)), rng.u8(..3));
            let change = |value: &mut u8| *value = if step == 0 { 0 } else { (*value + step) % 5 };
            runs.update(range.clone(), |_, value| change(value));
            plain[range].iter_mut().for_each(change);
            let (asked, mut seen) = (start.saturating_sub(40)..LEN.min(start + 450), Vec::new());
            runs.within(asked.clone()).for_each(|(piece, &value)| seen.extend(piece.map(|_| value)));
            assert_eq!(seen, plain[asked]);
            most_blocks = most_blocks.max(runs.blocks.len());
        }
        runs.update(0..LEN, |_, value| *value = 7);
        assert!(most_blocks > 10 && runs == Runs::new(LEN, 7));
    }
}
