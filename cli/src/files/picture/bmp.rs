//! The fields of a BMP's header that `image` neither reads nor writes.

use anyhow::Result;
use image::codecs::bmp::BmpEncoder;

use super::metadata::{Metadata, Resolution};
use super::write::encode_with;
use crate::files::Page;

/// Places in the file, each of a 32-bit number.
const HEADER_LEN: usize = 14;
const PIXELS_PER_METRE: [usize; 2] = [38, 42];
const COLOUR_SPACE: usize = 70;
const PROFILE: [usize; 2] = [126, 130];

pub(super) fn describe(bytes: &[u8]) -> Metadata {
    let number = |at: usize| Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?) as usize);
    let field = |at| number(at).filter(|_| at < HEADER_LEN + number(HEADER_LEN).unwrap_or(0)).unwrap_or(0);
    let [start, len] = PROFILE.map(field);
    let is_embedded = field(COLOUR_SPACE) == u32::from_be_bytes(*b"MBED") as usize;
    Metadata {
        profile: bytes
            .get(HEADER_LEN + start..HEADER_LEN + start + len)
            .filter(|_| is_embedded)
            .map(Vec::from),
        resolution: Resolution::new(PIXELS_PER_METRE.map(|at| field(at) as f64), Some(1.0)),
        ..Metadata::default()
    }
}

pub(super) fn encode(page: &Page) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    encode_with(BmpEncoder::new(&mut bytes), page)?;
    if let Some(Resolution { pixels, per_metre: true }) = page.metadata.resolution {
        for (at, count) in PIXELS_PER_METRE.into_iter().zip(pixels) {
            bytes[at..at + 4].copy_from_slice(&(count.round() as i32).to_le_bytes());
        }
    }
    Ok(bytes)
}
