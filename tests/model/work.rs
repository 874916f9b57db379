//! What work computes, wherever it runs. Every value that it writes depends on every value that it reads.

use cerium::{Mode, Reduction, Sum};

use crate::program::{Cut, Work};

pub fn mix(one: u32, other: u32) -> u32 {
    let mixed = (u64::from(one) << 32 | u64::from(other)).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 32) as u32
}

/// Composes maps `x → a x + b` of 16 bits, which is associative but not commutative.
/// The identity is not 0, so a private copy that was only cleared is wrong.
pub struct Compose;

impl Reduction<u32> for Compose {
    fn identity() -> u32 {
        1 << 16
    }

    fn combine(earlier: u32, later: u32) -> u32 {
        let [(a, b), (c, d)] = [earlier, later].map(|map| ((map >> 16) as u16, map as u16));
        u32::from(a.wrapping_mul(c)) << 16 | u32::from(b.wrapping_mul(c).wrapping_add(d))
    }
}

impl Work {
    pub fn is_ordered(&self) -> bool {
        self.reduction.as_ref().is_some_and(|reduction| reduction.is_ordered)
    }

    pub fn combine(&self, earlier: u32, later: u32) -> u32 {
        if self.is_ordered() { Compose::combine(earlier, later) } else { Sum::combine(earlier, later) }
    }

    /// A task that is split over nothing is never called.
    pub fn is_called(&self) -> bool {
        match self.cut {
            None => true,
            Some(Cut::Rows) => !self.uses[0].part.sides()[1].is_empty(),
            Some(_) => self.uses[0].part.len() > 0,
        }
    }

    /// Sums up what every chunk can see, given the values of each use.
    pub fn digest(&self, salt: u32, data: &[Vec<u32>]) -> u32 {
        let seen = self.uses.iter().zip(data).skip(usize::from(self.cut.is_some()));
        let values = seen.filter(|(used, _)| used.mode != Mode::Overwrite).flat_map(|(_, values)| values);
        values.fold(mix(self.id as u32, salt), |digest, &value| mix(digest, value))
    }

    /// Changes the uses in `data`, and the private copy after them.
    /// `positions` say where the values that are given of the first use lie in the whole of it.
    pub fn apply(&self, digest: u32, data: &mut [Vec<u32>], positions: &[usize]) {
        for (index, (used, values)) in self.uses.iter().zip(&mut *data).enumerate() {
            for (at, value) in values.iter_mut().enumerate().filter(|_| used.mode != Mode::Read) {
                let position = if index == 0 { positions[at] } else { at };
                let old = if used.mode == Mode::Write { *value } else { index as u32 };
                *value = mix(mix(digest, position as u32), old);
                if self.writes_flag {
                    *value %= 3;
                }
            }
        }
        if self.reduction.is_some() {
            for &position in if self.cut.is_some() { positions } else { &[0] } {
                for (at, total) in data[self.uses.len()].iter_mut().enumerate() {
                    *total = self.combine(*total, mix(digest, (position << 8 | at) as u32) | 1 << 16);
                }
            }
        }
    }

    /// Does all of it at once, and returns its digest.
    pub fn apply_whole(&self, salt: u32, data: &mut [Vec<u32>]) -> u32 {
        let digest = self.digest(salt, data);
        self.apply(digest, data, &Vec::from_iter(0..self.uses.first().map_or(0, |used| used.part.len())));
        digest
    }
}
