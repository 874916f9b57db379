//! TIFF, through the `tiff` crate itself: `image` reads no palettes, no grey with alpha and no YCbCr.

use std::io::{self, Cursor};

use anyhow::{Context, Result, anyhow, bail, ensure};
use image::metadata::Orientation;
use tiff::decoder::{ChunkType, Decoder, Limits};
use tiff::encoder::colortype::{self, ColorType as Encodable};
use tiff::encoder::{TiffEncoder, TiffValue};
use tiff::tags::{ByteOrder, CompressionMethod, ExtraSamples, PhotometricInterpretation, SampleFormat, Tag};
use tiff::{ColorType, TiffError};

use super::read::{CUT_SHORT, Size};
use crate::files::{Raster, zeros};

/// What the stored samples of a pixel mean.
enum Model {
    /// Grey or RGB, and perhaps alpha.
    Direct,
    /// An index into all the reds, then all the greens, then all the blues.
    Palette(Vec<u16>),
    Cmyk,
    /// With JPEG's coefficients.
    YCbCr,
}

/// Whether a file is BigTIFF, whose offsets have 64 bits.
pub(super) fn is_big(bytes: &[u8]) -> bool {
    bytes.starts_with(b"II+\0") || bytes.starts_with(b"MM\0+")
}

pub(super) fn read(mut bytes: Vec<u8>) -> Result<Raster> {
    decode(&mut bytes).map_err(|error| match error.downcast::<TiffError>() {
        Ok(error) if is_cut(&error) => anyhow!(CUT_SHORT),
        // Its text includes its causes.
        Ok(error) => anyhow!("{error}"),
        Err(error) => error,
    })
}

fn is_cut(error: &TiffError) -> bool {
    matches!(error, TiffError::IoError(error) if error.kind() == io::ErrorKind::UnexpectedEof)
}

fn decode(bytes: &mut [u8]) -> Result<Raster> {
    let palette = take_palette(bytes)?;
    let mut limits = Limits::default();
    // A picture may be one strip.
    limits.intermediate_buffer_size = limits.intermediate_buffer_size.max(bytes.len());
    let mut decoder = Decoder::new(Cursor::new(&*bytes))?.with_limits(limits);
    ensure!(!decoder.tag_iter().any(|tag| tag.as_ref().is_err_and(is_cut)), CUT_SHORT);
    let colour = decoder.colortype()?;
    let extra = decoder.find_tag_unsigned_vec::<u16>(Tag::ExtraSamples)?;
    let extra = extra.and_then(|kinds| ExtraSamples::from_u16(*kinds.first()?));
    let (model, channels) = match (colour, palette) {
        (ColorType::Gray(1..=8), Some(palette)) => (Model::Palette(palette), 3),
        (ColorType::Gray(_), None) => (Model::Direct, 1),
        (ColorType::Multiband { num_samples: 2, .. }, None) if extra == Some(ExtraSamples::Unspecified) => {
            (Model::Direct, 1)
        }
        (ColorType::GrayA(_) | ColorType::Multiband { num_samples: 2, .. }, None) => (Model::Direct, 2),
        (ColorType::RGB(_), None) => (Model::Direct, 3),
        (ColorType::RGBA(_), None) => (Model::Direct, 4),
        (ColorType::CMYK(_), None) => (Model::Cmyk, 3),
        (ColorType::YCbCr(8), None) => (Model::YCbCr, 3),
        _ => bail!("its colours are of a kind that cannot be read: {colour:?}"),
    };
    let compression = decoder.find_tag_unsigned(Tag::Compression)?;
    let compression = compression.map_or(CompressionMethod::None, CompressionMethod::from_u16_exhaustive);
    let most_pixels = most_expansion(compression).saturating_mul(8 * bytes.len() as u64)
        / u64::from(colour.bit_depth().max(1));
    let size = Size::checked(decoder.dimensions()?, channels, most_pixels)?;
    let turn = decoder.find_tag_unsigned(Tag::Orientation)?.and_then(Orientation::from_exif);
    let (bits, layout) = (usize::from(colour.bit_depth()), decoder.image_buffer_layout()?);
    ensure!(
        layout.sample_format == SampleFormat::Uint && matches!(bits, 1 | 2 | 4 | 8 | 16),
        "its samples are not unsigned integers of up to 16 bits; save it as .npy"
    );
    refuse_misread(&mut decoder, colour, layout.planes)?;
    // The JPEG decoder paints what is missing grey. Plain pixels show a cut themselves, and may be miscounted.
    let compressed = compression != CompressionMethod::None;
    ensure!(!compressed || end_of_pixels(&mut decoder)? <= bytes.len() as u64, CUT_SHORT);
    let mut stored = zeros(layout.complete_len)?;
    match decoder.read_image_bytes(&mut stored) {
        // The LZW decoder gives up on some valid tiles.
        Err(error) if compressed && is_cut(&error) => bail!(
            "the decoder cannot read its compressed pixels; unless it is damaged, save it in strips or uncompressed"
        ),
        outcome => outcome?,
    }

    let [row_stride, plane_stride] =
        [layout.row_stride, layout.plane_stride].map(|n| n.map_or(0, usize::from));
    let stored_channels = usize::from(colour.num_samples());
    let sample = |x: usize, y: usize, channel: usize| {
        let (plane, index) =
            if layout.planes > 1 { (channel, x) } else { (0, x * stored_channels + channel) };
        unpack(&stored[plane * plane_stride + y * row_stride..], index, bits)
    };
    let white = if bits == 16 { u16::MAX } else { 255 };
    let mut samples = zeros::<u16>(size.samples())?;
    for (y, row) in samples.chunks_exact_mut(size.width * channels).enumerate() {
        for (x, pixel) in row.chunks_exact_mut(channels).enumerate() {
            for (channel, value) in pixel.iter_mut().enumerate() {
                *value = model.channel(channel, bits, |stored| sample(x, y, stored))?;
            }
        }
    }
    if extra == Some(ExtraSamples::AssociatedAlpha) && channels.is_multiple_of(2) {
        samples.chunks_exact_mut(channels).for_each(|pixel| divide_by_alpha(pixel, white));
    }
    size.upright(&samples, white, turn.unwrap_or(Orientation::NoTransforms))
}

/// Refuses the valid files on which the decoder gives wrong pixels, or panics.
fn refuse_misread(decoder: &mut Decoder<Cursor<&[u8]>>, colour: ColorType, planes: usize) -> Result<()> {
    let mut tag = |tag| decoder.find_tag_unsigned::<u16>(tag).map(|value| value.unwrap_or(1));
    ensure!(tag(Tag::FillOrder)? != 2, "its bits are in reverse order (FillOrder 2); convert it to PNG");
    ensure!(
        planes > 1 || tag(Tag::Predictor)? == 1 || tag(Tag::SamplesPerPixel)? == colour.num_samples(),
        "it has both a predictor and a channel that is neither colour nor alpha; save it without one of them"
    );
    let overhangs = decoder.get_chunk_type() == ChunkType::Tile
        && !decoder.dimensions()?.1.is_multiple_of(decoder.chunk_dimensions().1);
    ensure!(planes == 1 || !overhangs, "it has separate planes in tiles that overhang it; save it in strips");
    Ok(())
}

/// Where the furthest strip or tile ends in the file.
fn end_of_pixels(decoder: &mut Decoder<Cursor<&[u8]>>) -> Result<u64> {
    let (starts, lens) = match decoder.get_chunk_type() {
        ChunkType::Strip => (Tag::StripOffsets, Tag::StripByteCounts),
        ChunkType::Tile => (Tag::TileOffsets, Tag::TileByteCounts),
    };
    let chunks = decoder.get_tag_u64_vec(starts)?.into_iter().zip(decoder.get_tag_u64_vec(lens)?);
    Ok(chunks.map(|(start, len)| start.saturating_add(len)).max().unwrap_or(0))
}

/// Undoes premultiplied alpha, which no other format here has.
fn divide_by_alpha(pixel: &mut [u16], white: u16) {
    let [colours @ .., alpha @ 1..=u16::MAX] = pixel else { return };
    let (alpha, white) = (u32::from(*alpha), u32::from(white));
    for colour in colours {
        *colour = ((u32::from(*colour) * white + alpha / 2) / alpha).min(white) as u16;
    }
}

/// The most bytes that one byte can stand for, under this compression.
fn most_expansion(compression: CompressionMethod) -> u64 {
    match compression {
        CompressionMethod::None => 1,
        CompressionMethod::PackBits => 64,
        CompressionMethod::Deflate | CompressionMethod::OldDeflate | CompressionMethod::ModernJPEG => 1032,
        CompressionMethod::LZW => 4096,
        _ => u64::MAX,
    }
}

/// The sample at `index` in a row of samples of `bits` bits.
fn unpack(row: &[u8], index: usize, bits: usize) -> u16 {
    match bits {
        16 => u16::from_ne_bytes([row[2 * index], row[2 * index + 1]]),
        _ => (row[index * bits / 8] << (index * bits % 8) >> (8 - bits)).into(),
    }
}

impl Model {
    /// One channel of a pixel, given the pixel's `stored` samples of `bits` bits. White is 255, or 65535 for 16 bits.
    fn channel(&self, channel: usize, bits: usize, stored: impl Fn(usize) -> u16) -> Result<u16> {
        let scale = if bits < 8 { 255 / ((1 << bits) - 1) } else { 1 };
        Ok(match self {
            Self::Direct => stored(channel) * scale,
            // Writers widen an 8-bit colour by 256 or by 257; the high byte undoes both.
            Self::Palette(palette) => {
                palette.get((channel << bits) + usize::from(stored(0))).context("its palette is too short")?
                    >> 8
            }
            Self::Cmyk => {
                let white = ((1u32 << bits) - 1) as f32;
                ((white - f32::from(stored(channel))) * (1.0 - f32::from(stored(3)) / white)).round() as u16
            }
            Self::YCbCr => {
                let [blue, red] = [[0.0, 1.402], [-0.344_136, -0.714_136], [1.772, 0.0]][channel];
                let chroma = |index| f32::from(stored(index)) - 128.0;
                (f32::from(stored(0)) + blue * chroma(1) + red * chroma(2)).round().clamp(0.0, 255.0) as u16
            }
        })
    }
}

/// Returns the palette, if there is one, and relabels the picture as grey: the decoder refuses palettes, and
/// reads the same indices as grey levels.
fn take_palette(bytes: &mut [u8]) -> Result<Option<Vec<u16>>> {
    let mut decoder = Decoder::new(Cursor::new(&*bytes))?;
    let model = decoder.find_tag_unsigned(Tag::PhotometricInterpretation)?;
    if model != Some(PhotometricInterpretation::RGBPalette.to_u16()) {
        return Ok(None);
    }
    let mut palette = decoder.get_tag_u16_vec(Tag::ColorMap)?;
    // Some writers do not widen their colours at all, which would make every one black.
    if palette.iter().all(|&level| level < 256) {
        palette.iter_mut().for_each(|level| *level <<= 8);
    }
    let directory = decoder.ifd_pointer().context("it holds no picture")?.0 as usize;
    let encode =
        if decoder.byte_order() == ByteOrder::BigEndian { u16::to_be_bytes } else { u16::to_le_bytes };
    // After their number, each entry is a tag, a type, a count and the value.
    let (first, len, value) = if is_big(bytes) { (8, 20, 12) } else { (2, 12, 8) };
    let entries = bytes.get_mut(directory + first..).context(CUT_SHORT)?.chunks_exact_mut(len);
    let entry = { entries }.find(|entry| entry[..2] == encode(Tag::PhotometricInterpretation.to_u16()));
    entry.context(CUT_SHORT)?[value..value + 2]
        .copy_from_slice(&encode(PhotometricInterpretation::BlackIsZero.to_u16()));
    Ok(Some(palette))
}

pub(super) fn encode8(size: Size, samples: &[u8]) -> Result<Vec<u8>> {
    encode::<_, colortype::Gray8, colortype::RGB8>(size, samples)
}

pub(super) fn encode16(size: Size, samples: &[u16]) -> Result<Vec<u8>> {
    encode::<_, colortype::Gray16, colortype::RGB16>(size, samples)
}

fn encode<T, Grey: Encodable<Inner = T>, Rgb: Encodable<Inner = T>>(
    size: Size,
    samples: &[T],
) -> Result<Vec<u8>>
where
    [T]: TiffValue,
{
    if size.channels < 3 { encode_as::<Grey>(size, samples) } else { encode_as::<Rgb>(size, samples) }
}

fn encode_as<Colour: Encodable>(size: Size, samples: &[Colour::Inner]) -> Result<Vec<u8>>
where
    [Colour::Inner]: TiffValue,
{
    let mut bytes = Cursor::new(Vec::new());
    let mut encoder = TiffEncoder::new(&mut bytes)?;
    let mut picture = encoder.new_image::<Colour>(size.width.try_into()?, size.height.try_into()?)?;
    if size.channels.is_multiple_of(2) {
        picture.extra_samples(&[ExtraSamples::UnassociatedAlpha])?;
    }
    picture.write_data(samples)?;
    Ok(bytes.into_inner())
}
