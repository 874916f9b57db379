//! Finds a TIFF's pages, and decodes their samples.

use std::collections::HashSet;
use std::io::Cursor;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use image::metadata::Orientation;
use oxiarc_tiff::decode::{ChunkBuffers, decode_chunk, place_chunk};
use oxiarc_tiff::{
    ChunkGeometry, CodecRegistry, CompressionMethod, EndianReader, FormatError, Header, ImageInfo, Leniency,
    Limits, OutputBudget, SampleType, Tag, TiffError, Warnings,
};

use super::group4::Group4;
use super::{Decoder, colour, tags};
use crate::files::picture::read::{CUT_SHORT, checked_size, turn_upright};
use crate::files::{Kind, Page, Samples};

pub fn read(bytes: &mut [u8]) -> Result<Vec<Page>> {
    read_pages(bytes).map_err(|error| match error.downcast() {
        Ok(TiffError::Format(
            FormatError::ChunkOffsetOutOfBounds { .. }
            | FormatError::ValueOffsetOutOfBounds { .. }
            | FormatError::IfdTruncated { .. },
        )) => anyhow!(CUT_SHORT),
        Ok(TiffError::Io(_)) => anyhow!(CUT_SHORT),
        // Its text includes its causes.
        Ok(other) => anyhow!("{other}"),
        Err(other) => other,
    })
}

fn read_pages(bytes: &mut [u8]) -> Result<Vec<Page>> {
    let (mut header, mut pages, mut seen) = (Header::parse(bytes)?, Vec::<Page>::new(), HashSet::new());
    while header.first_ifd != 0 && seen.insert(header.first_ifd) {
        // The decoder's own walk takes time as the square of the pages, so each page is opened as the first.
        let (start, len) = header.to_bytes();
        bytes[..len].copy_from_slice(&start[..len]);
        let mut decoder = Decoder::new(Cursor::new(bytes))?.with_limits(Limits::unlimited());
        header.first_ifd = decoder.directory()?.next_ifd().map_or(0, |next| next.get());

        let is_reduced = decoder.get_tag_u32(Tag::NewSubfileType)?.is_some_and(|kind| kind & 1 == 1);
        if is_reduced && let Some(first) = pages.first_mut() {
            first.metadata.note_lost(true, "its thumbnails or overviews");
            continue;
        }
        let is_alone = pages.is_empty() && header.first_ifd == 0;
        let count = if is_alone { tags::stacked_pages(&mut decoder)? } else { 1 };
        let mut info = decoder.info()?.clone();
        ensure!(
            count == 1 || info.compression == CompressionMethod::None,
            "it claims {count} pages, and describes only the first"
        );
        for _ in 0..count {
            let mut page = colour::interpret(decode(bytes, &mut info)?, &info)?;
            tags::describe(&mut decoder, &info, &mut page, pages.is_empty() || !is_alone)?;
            if let Some(turn) = u8::try_from(info.orientation.to_u16()).ok().and_then(Orientation::from_exif)
            {
                turn_upright(&mut page, turn);
            }
            pages.push(page);
            let (offsets, lens) = chunks(&mut info);
            let len = lens.iter().fold(0, |sum: u64, &len| sum.saturating_add(len));
            offsets.iter_mut().for_each(|offset| *offset = offset.saturating_add(len));
        }
    }
    ensure!(!pages.is_empty(), "it holds no picture");
    Ok(pages)
}

/// Where the strips or tiles start, and their lengths.
fn chunks(info: &mut ImageInfo) -> (&mut [u64], &mut [u64]) {
    let (ChunkGeometry::Strips { offsets, byte_counts, .. }
    | ChunkGeometry::Tiles { offsets, byte_counts, .. }) = &mut info.chunks;
    (offsets, byte_counts)
}

/// The samples as they are stored, a pixel after another.
fn decode(bytes: &[u8], info: &mut ImageInfo) -> Result<Samples> {
    let bits = info.uniform_bit_depth().context("its channels differ in depth")?;
    let most_bits = most_expansion(info.compression).saturating_mul(8 * bytes.len() as u64);
    let channels = usize::from(info.samples_per_pixel);
    let [width, height] = checked_size((info.width, info.height), channels, most_bits / u64::from(bits))?;
    let (across, down) = info.chunk_dimensions();
    checked_size((across, down), info.plane_samples_per_pixel().into(), most_bits / u64::from(bits))?;
    // No data starts at 0, where the header is.
    ensure!(!chunks(info).0.contains(&0), "some of its strips or tiles were never written");

    let limits = Limits::unlimited();
    if info.compression == CompressionMethod::None {
        // Writers miscount plain pixels, whose length follows from their size.
        for index in 0..chunks(info).1.len().min(info.chunk_count() as usize) {
            chunks(info).1[index] = info.chunk_packed_len(index as u64, &limits)? as u64;
        }
    }
    let mut samples = Samples::zeros(kind(info.sample_type()?), width * height * channels);
    let (mut file, mut buffers) = (EndianReader::new(Cursor::new(bytes), info.endian)?, ChunkBuffers::new());
    let mut codecs = CodecRegistry::new();
    codecs.register(Arc::new(Group4));
    for index in 0..info.chunk_count() {
        let mut decode = |info: &ImageInfo| {
            let (budget, warnings) = (&mut OutputBudget::new(u64::MAX), &mut Warnings::new());
            // Only strictly does the decoder refuse to make up the pixels that a strip lacks.
            decode_chunk(
                &mut file,
                info,
                index,
                &limits,
                Leniency::Strict,
                budget,
                Some(&codecs),
                warnings,
                &mut buffers,
            )
        };
        let shape = match decode(info) {
            // Writers omit this tag, and the JPEG data is right.
            Err(TiffError::Format(FormatError::JpegSubsamplingMismatch { coded, .. })) => {
                info.ycbcr_subsampling = coded;
                decode(info)
            }
            outcome => outcome,
        }?;
        let ImageInfo { width, height, samples_per_pixel, planar, .. } = *info;
        place_chunk(
            buffers.native(),
            &shape,
            samples.as_mut_slice(),
            width,
            height,
            samples_per_pixel,
            planar,
        )?;
    }
    Ok(samples)
}

fn kind(stored: SampleType) -> Kind {
    match stored {
        SampleType::U8 => Kind::U8,
        SampleType::U16 => Kind::U16,
        SampleType::U32 => Kind::U32,
        SampleType::U64 => Kind::U64,
        SampleType::I8 => Kind::I8,
        SampleType::I16 => Kind::I16,
        SampleType::I32 => Kind::I32,
        SampleType::I64 => Kind::I64,
        SampleType::F16 => Kind::F16,
        SampleType::F32 => Kind::F32,
        SampleType::F64 => Kind::F64,
    }
}

/// The most bytes that one byte can stand for, under this compression.
fn most_expansion(compression: CompressionMethod) -> u64 {
    match compression {
        CompressionMethod::None => 1,
        CompressionMethod::PackBits => 64,
        CompressionMethod::Deflate | CompressionMethod::AdobeDeflate8 | CompressionMethod::Jpeg => 1032,
        CompressionMethod::Lzw => 4096,
        _ => u64::MAX,
    }
}
