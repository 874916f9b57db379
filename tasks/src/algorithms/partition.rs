//! Deals pairs out to buckets, in their order: one pass of a radix sort.

use super::PIECE;
use crate::api::{Data, Error, ErrorKind, Result, Scheduler};

pub(super) const BUCKETS: usize = 256;
/// Two cache lines.
const GATHERED_BYTES: usize = 128;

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
                places.extend(
                    to_keys.split_off_mut(..counts[bucket]).zip(to_values.split_off_mut(..counts[bucket])),
                );
            }
        }
        let pieces = keys.chunks(self.piece).zip(values.chunks(self.piece)).zip(places);
        let dealt =
            scheduler.map("deal_piece", pieces, |(pairs, places)| deal_piece(pairs, places, &bucket))?;
        dealt.into_iter().collect()
    }
}

/// Each bucket's pairs are gathered, and written some cache lines at a time. Written one by one, the buckets would
/// evict each other, the more so where their sizes are equal.
fn deal_piece<K: Data, V: Data>(
    (keys, values): Pairs<K, V>,
    mut places: Vec<PairsMut<K, V>>,
    bucket: impl Fn(K) -> u8,
) -> Result<()> {
    let room = GATHERED_BYTES.div_ceil(size_of::<K>().max(size_of::<V>()));
    let (mut held_keys, mut held_values) = spare::<K, V>(BUCKETS * room)?;
    let mut write = |bucket: usize, len: usize, held_keys: &[K], held_values: &[V]| {
        let (keys, values) = &mut places[bucket];
        if let Some((keys, values)) = keys.split_off_mut(..len).zip(values.split_off_mut(..len)) {
            keys.copy_from_slice(&held_keys[bucket * room..][..len]);
            values.copy_from_slice(&held_values[bucket * room..][..len]);
        }
    };
    let mut lens = [0; BUCKETS];
    for (&key, &value) in keys.iter().zip(values) {
        let bucket = usize::from(bucket(key));
        let len = lens[bucket];
        (held_keys[bucket * room + len], held_values[bucket * room + len]) = (key, value);
        lens[bucket] = (len + 1) % room;
        if len + 1 == room {
            write(bucket, room, &held_keys, &held_values);
        }
    }
    lens.into_iter().enumerate().for_each(|(bucket, len)| write(bucket, len, &held_keys, &held_values));
    Ok(())
}

/// Room for so many pairs.
pub(super) fn spare<K: Data, V: Data>(len: usize) -> Result<(Vec<K>, Vec<V>)> {
    bytemuck::try_zeroed_vec(len).ok().zip(bytemuck::try_zeroed_vec(len).ok()).ok_or_else(|| {
        Error::new(ErrorKind::OutOfMemory, format!("the host has no room for a copy of {len} elements"))
    })
}
