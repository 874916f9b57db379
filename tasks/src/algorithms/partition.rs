//! Deals pairs out to buckets, in their order: one pass of a radix sort.

use super::PIECE;
use crate::api::{Data, Error, ErrorKind, Result, Scheduler};

pub(super) const BUCKETS: usize = 256;

/// Keys, and as many values.
pub(super) type Pairs<'a, K, V> = (&'a [K], &'a [V]);
pub(super) type PairsMut<'a, K, V> = (&'a mut [K], &'a mut [V]);

/// How many keys of each piece go to each bucket.
pub(super) struct Counts {
    piece: usize,
    pieces: Vec<[usize; BUCKETS]>,
}

impl Counts {
    pub fn of<K: Data>(scheduler: &Scheduler, keys: &[K], bucket: impl Fn(K) -> u8 + Sync) -> Result<Self> {
        // Long pieces write long runs to each bucket.
        let piece = keys.len().div_ceil(4 * scheduler.threads()).max(PIECE);
        let pieces = scheduler.map("count_piece", keys.chunks(piece), |keys| {
            let mut counts = [0; BUCKETS];
            keys.iter().for_each(|&key| counts[usize::from(bucket(key))] += 1);
            counts
        })?;
        Ok(Self { piece, pieces })
    }

    pub fn sizes(&self) -> impl Iterator<Item = usize> {
        (0..BUCKETS).map(|bucket| self.pieces.iter().map(|counts| counts[bucket]).sum())
    }

    /// Moves the pairs whose keys were counted, by the same `bucket`.
    pub fn deal<K: Data, V: Data>(
        &self,
        scheduler: &Scheduler,
        (keys, values): Pairs<K, V>,
        (mut to_keys, mut to_values): PairsMut<K, V>,
        bucket: impl Fn(K) -> u8 + Sync,
    ) -> Result<()> {
        let mut places = Vec::from_iter(self.pieces.iter().map(|_| Vec::with_capacity(BUCKETS)));
        for bucket in 0..BUCKETS {
            for (places, counts) in places.iter_mut().zip(&self.pieces) {
                let run =
                    to_keys.split_off_mut(..counts[bucket]).zip(to_values.split_off_mut(..counts[bucket]));
                places.extend(run.map(|(keys, values)| keys.iter_mut().zip(values)));
            }
        }
        let pieces = keys.chunks(self.piece).zip(values.chunks(self.piece)).zip(places);
        scheduler.map("deal_piece", pieces, |((keys, values), mut places)| {
            let places = &mut places[..BUCKETS];
            for (&key, &value) in keys.iter().zip(values) {
                if let Some((to_key, to_value)) = places[usize::from(bucket(key))].next() {
                    (*to_key, *to_value) = (key, value);
                }
            }
        })?;
        Ok(())
    }
}

/// Room for so many pairs.
pub(super) fn spare<K: Data, V: Data>(len: usize) -> Result<(Vec<K>, Vec<V>)> {
    bytemuck::try_zeroed_vec(len).ok().zip(bytemuck::try_zeroed_vec(len).ok()).ok_or_else(|| {
        Error::new(ErrorKind::OutOfMemory, format!("the host has no room for a copy of {len} elements"))
    })
}
