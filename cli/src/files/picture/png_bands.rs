//! A PNG's pixels, compressed in bands that do not depend on each other. The `png` crate would use one core.

use anyhow::{Result, anyhow};
use cerium::Scheduler;
use zlib_rs::adler32::{adler32, adler32_combine};
use zlib_rs::{Deflate, DeflateConfig, DeflateFlush, Strategy};

/// The bytes in a band. Starting anew so rarely costs under 0.1% of the file.
const BAND: usize = 1 << 20;
/// The rows of a band by which its filter is chosen.
const SAMPLED_ROWS: usize = 4;
/// Runs are not worth coding if fewer than one in so many bytes lie in them.
const FEW_RUNS: usize = 100;

/// PNG's numbers for what a byte is predicted from: nothing, the pixel to its left, the one above, or the best of three.
const FILTERS: [u8; 4] = [0, 1, 2, 4];

/// Rows of pixels, with their sizes in bytes.
#[derive(Clone, Copy)]
pub struct Rows<'a> {
    pub bytes: &'a [u8],
    pub row: usize,
    pub pixel: usize,
}

impl Rows<'_> {
    /// The contents of the picture's data chunks, which together are one zlib stream.
    pub fn compress(self, scheduler: &Scheduler) -> Result<Vec<Vec<u8>>> {
        let (height, rows) = (self.bytes.len() / self.row, BAND.div_ceil(self.row));
        let bands = scheduler.map("compress_band", (0..height).step_by(rows), |top| {
            let filtered = self.filter_band(top..height.min(top + rows));
            deflate(&filtered).map(|bytes| (bytes, adler32(1, &filtered), filtered.len()))
        })?;
        let (mut chunks, mut checksum) = (vec![vec![0x78, 0x01]], 1);
        for band in bands {
            let (bytes, own, len) = band?;
            checksum = adler32_combine(checksum, own, len as u64);
            chunks.push(bytes);
        }
        // An empty last block.
        chunks.push([&[0x03, 0x00][..], &checksum.to_be_bytes()].concat());
        Ok(chunks)
    }

    /// The rows under the filter that leaves the least entropy in some of them.
    fn filter_band(self, rows: std::ops::Range<usize>) -> Vec<u8> {
        let filtered = |filter, step| {
            let rows = rows.clone().rev().step_by(step).rev();
            let mut bytes = vec![filter; rows.len() * (self.row + 1)];
            rows.zip(bytes.chunks_mut(self.row + 1))
                .for_each(|(y, bytes)| self.filter(filter, y, &mut bytes[1..]));
            bytes
        };
        let entropy = |filter| {
            let mut counts = [0u32; 256];
            filtered(filter, rows.len().div_ceil(SAMPLED_ROWS))
                .iter()
                .for_each(|&byte| counts[usize::from(byte)] += 1);
            counts.map(f64::from).iter().map(|count| -count * count.max(1.0).ln()).sum::<f64>() as i64
        };
        filtered(FILTERS.into_iter().min_by_key(|&filter| entropy(filter)).unwrap_or(0), 1)
    }

    fn filter(self, filter: u8, y: usize, filtered: &mut [u8]) {
        let (row, zeros) =
            (&self.bytes[y * self.row..][..self.row], vec![0; if y == 0 { self.row } else { 0 }]);
        let above = if y == 0 { &zeros } else { &self.bytes[(y - 1) * self.row..][..self.row] };
        match filter {
            0 => filtered.copy_from_slice(row),
            1 => self.subtract(row, above, filtered, |left, _, _| left),
            2 => self.subtract(row, above, filtered, |_, up, _| up),
            _ => self.subtract(row, above, filtered, paeth),
        }
    }

    /// `predict` gets the bytes to the left, above, and above to the left.
    fn subtract(self, row: &[u8], above: &[u8], filtered: &mut [u8], predict: impl Fn(u8, u8, u8) -> u8) {
        let (first, rest) = filtered.split_at_mut(self.pixel);
        for ((filtered, byte), &up) in first.iter_mut().zip(row).zip(above) {
            *filtered = byte.wrapping_sub(predict(0, up, 0));
        }
        let neighbours = row.iter().zip(&above[self.pixel..]).zip(above);
        for ((filtered, byte), ((&left, &up), &corner)) in
            rest.iter_mut().zip(&row[self.pixel..]).zip(neighbours)
        {
            *filtered = byte.wrapping_sub(predict(left, up, corner));
        }
    }
}

/// The neighbour that is nearest to left + up − corner, and the first of them in a tie.
fn paeth(left: u8, up: u8, corner: u8) -> u8 {
    let [down, across] = [up, left].map(|side| i16::from(side) - i16::from(corner));
    let (to_left, to_up, to_corner) = (down.abs(), across.abs(), (down + across).abs());
    let other = if to_up <= to_corner { up } else { corner };
    if to_left <= to_up.min(to_corner) { left } else { other }
}

/// Blocks that end on a byte, and of which none is the last. Photographs have few repeats but runs.
fn deflate(bytes: &[u8]) -> Result<Vec<u8>> {
    // Looking for runs takes as long as all the rest.
    let is_run = |&word: &[u8; 4]| u32::from_ne_bytes(word) == u32::from_ne_bytes(word).rotate_left(8);
    let runs = bytes.as_chunks().0.iter().filter(|word| is_run(word)).count();
    let strategy = if 4 * runs < bytes.len() / FEW_RUNS { Strategy::HuffmanOnly } else { Strategy::Rle };
    let config = DeflateConfig { level: 1, window_bits: -15, mem_level: 9, strategy, ..Default::default() };
    let (mut stream, mut blocks) =
        (Deflate::new_with_config(config), vec![0; zlib_rs::compress_bound(bytes.len()) + 64]);
    stream.compress(bytes, &mut blocks, DeflateFlush::SyncFlush).map_err(|error| anyhow!(error.as_str()))?;
    blocks.truncate(stream.total_out() as usize);
    blocks.shrink_to_fit();
    Ok(blocks)
}
