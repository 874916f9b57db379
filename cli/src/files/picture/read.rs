//! Reading a picture, without trusting its header.

use std::io::{self, Cursor, Read};

use anyhow::{Context, Result, anyhow, bail, ensure};
use image::codecs::bmp::BmpDecoder;
use image::codecs::gif::GifDecoder;
use image::codecs::png::PngDecoder;
use image::codecs::webp::WebPDecoder;
use image::metadata::{LoopCount, Orientation};
use image::{AnimationDecoder, DynamicImage, GrayImage, ImageDecoder, ImageError, ImageFormat};

use super::metadata::{Metadata, Resolution, Timing};
use super::{bmp, jpeg, netpbm, png, tiff};
use crate::files::{Input, Kind, Page, Samples, count_values};

pub(super) const CUT_SHORT: &str = "it is cut short";

pub fn read(mut input: Input) -> Result<(ImageFormat, Vec<Page>)> {
    let format = recognise(input.signature())?;
    let mut bytes = Vec::with_capacity(input.len.unwrap_or(0).try_into()?);
    input.reader.read_to_end(&mut bytes)?;
    let pages = match format {
        ImageFormat::Jpeg => jpeg::read(&bytes).map(|page| vec![page]),
        ImageFormat::Pnm => netpbm::read(&mut bytes),
        ImageFormat::Tiff => tiff::read(&mut bytes),
        _ => read_with_image(&bytes, format),
    };
    let mut pages = pages.map_err(explain)?;
    pages.iter_mut().for_each(apply_exif);
    Ok((format, pages))
}

fn recognise(signature: &[u8]) -> Result<ImageFormat> {
    use ImageFormat::{Bmp, Gif, Jpeg, Png, Pnm, Tiff, WebP};
    // These start with a list of the brands that they conform to.
    let brands = signature.get(4..).and_then(|rest| rest.strip_prefix(b"ftyp")).unwrap_or_default();
    let has_brand = |names: &[&[u8]]| brands.chunks(4).any(|brand| names.contains(&brand));
    let name = match image::guess_format(signature) {
        Ok(format @ (Bmp | Gif | Jpeg | Png | Pnm | Tiff | WebP)) => return Ok(format),
        _ if signature.starts_with(b"II+\0") || signature.starts_with(b"MM\0+") => return Ok(Tiff),
        _ if has_brand(&[b"avif", b"avis"]) => "AVIF".into(),
        _ if has_brand(&[b"heic", b"heix", b"hevc", b"mif1", b"msf1"]) => "HEIC".into(),
        Ok(other) => other.extensions_str()[0].to_uppercase(),
        Err(_) => {
            bail!("it is neither a picture (PNG, JPEG, TIFF, WebP, GIF, BMP, PGM, PPM) nor a NumPy array")
        }
    };
    bail!("{name} pictures are not supported; convert it to PNG or TIFF")
}

/// Refuses an empty picture, one over the limit, and one of more than `most_pixels`, which is all that the file
/// has room for.
pub(super) fn checked_size(
    (width, height): (u32, u32),
    channels: usize,
    most_pixels: u64,
) -> Result<[usize; 2]> {
    ensure!(width > 0 && height > 0, "the picture is empty: {width} × {height} pixels");
    count_values(&[width.into(), height.into(), channels as u64])?;
    ensure!(
        u64::from(width) * u64::from(height) <= most_pixels,
        "{CUT_SHORT}: its header claims {width} × {height} pixels, more than the file can hold"
    );
    Ok([width as usize, height as usize])
}

fn read_with_image(bytes: &[u8], format: ImageFormat) -> Result<Vec<Page>> {
    let (file, len) = (Cursor::new(bytes), bytes.len() as u64);
    match format {
        ImageFormat::Png => {
            let mut decoder = PngDecoder::new(file)?;
            // A byte of deflated bits stands for at most this many pixels.
            checked_size(decoder.dimensions(), 1, 8 * 1032 * len)?;
            let mut metadata = embedded(&mut decoder)?;
            png::describe(bytes, &mut metadata)?;
            match decoder.is_apng()? {
                true => read_frames(decoder.dimensions(), decoder.apng()?, metadata),
                false => Ok(vec![read_still(decoder, u64::MAX, metadata)?]),
            }
        }
        ImageFormat::Gif => {
            let mut decoder = GifDecoder::new(file)?;
            let metadata = embedded(&mut decoder)?;
            read_frames(decoder.dimensions(), decoder, metadata)
        }
        ImageFormat::WebP => {
            let mut decoder = WebPDecoder::new(file)?;
            let metadata = embedded(&mut decoder)?;
            match decoder.has_animation() {
                true => read_frames(decoder.dimensions(), decoder, metadata),
                false => Ok(vec![read_still(decoder, u64::MAX, metadata)?]),
            }
        }
        // A byte of a BMP's runs stands for at most this many pixels.
        _ => Ok(vec![read_still(BmpDecoder::new(file)?, len << 14, bmp::describe(bytes))?]),
    }
}

fn embedded(decoder: &mut impl ImageDecoder) -> Result<Metadata> {
    // Some writers keep the prefix that EXIF has in a JPEG.
    let exif = decoder.exif_metadata()?.map(|exif| exif.strip_prefix(b"Exif\0\0").unwrap_or(&exif).into());
    Ok(Metadata { profile: decoder.icc_profile()?, exif, ..Metadata::default() })
}

pub(super) fn read_still(decoder: impl ImageDecoder, most_pixels: u64, metadata: Metadata) -> Result<Page> {
    let colour = decoder.color_type();
    let channels = colour.channel_count().into();
    let size = checked_size(decoder.dimensions(), channels, most_pixels)?;
    let kind = if colour.bytes_per_pixel() == colour.channel_count() { Kind::U8 } else { Kind::U16 };
    let mut samples = Samples::zeros(kind, size[0] * size[1] * channels);
    decoder.read_image(samples.as_mut_slice())?;
    Ok(Page { metadata, ..Page::new(size, samples) })
}

/// Whole frames, as a viewer shows them: RGBA, or RGB if all are opaque.
fn read_frames<'a>(
    size: (u32, u32),
    decoder: impl AnimationDecoder<'a>,
    metadata: Metadata,
) -> Result<Vec<Page>> {
    let size = checked_size(size, 4, u64::MAX)?;
    let plays = if let LoopCount::Finite(count) = decoder.loop_count() { count.get() } else { 0 };
    let mut frames = Vec::new();
    for frame in decoder.into_frames() {
        frames.push(frame?);
        count_values(&[frames.len(), size[0], size[1], 4].map(|side| side as u64))?;
    }
    let opaque = frames.iter().all(|frame| frame.buffer().pixels().all(|pixel| pixel[3] == u8::MAX));
    let is_animated = frames.len() > 1;
    let pages = frames.into_iter().map(|frame| {
        let timing = is_animated.then(|| Timing { delay: frame.delay(), plays });
        let picture = DynamicImage::from(frame.into_buffer());
        let bytes = if opaque { picture.into_rgb8().into_raw() } else { picture.into_bytes() };
        let metadata = Metadata { timing, exif: metadata.exif.clone(), ..Metadata::default() };
        Page { metadata, ..Page::new(size, Samples::from_slice(Kind::U8, &bytes)) }
    });
    let mut pages = Vec::from_iter(pages);
    let first = pages.first_mut().context("it holds no picture")?;
    first.metadata = Metadata { timing: first.metadata.timing, ..metadata };
    Ok(pages)
}

fn explain(error: anyhow::Error) -> anyhow::Error {
    match error.downcast() {
        Ok(ImageError::IoError(error)) if error.kind() == io::ErrorKind::UnexpectedEof => anyhow!(CUT_SHORT),
        // Its text includes its causes.
        Ok(other) => anyhow!("{other}"),
        Err(other) => other,
    }
}

fn apply_exif(page: &mut Page) {
    let Some(exif) = &mut page.metadata.exif else { return };
    page.metadata.resolution = page.metadata.resolution.or_else(|| Resolution::from_exif(exif));
    if let Some(turn) = Orientation::remove_from_exif_chunk(exif) {
        turn_upright(page, turn);
    }
}

/// `image` has few types of pixel, so it turns each byte of ours as a grey picture.
pub(super) fn turn_upright(page: &mut Page, turn: Orientation) {
    if turn == Orientation::NoTransforms {
        return;
    }
    let (stride, width, height) = (page.channels * page.samples.kind().size(), page.width, page.height);
    let bytes = page.samples.as_mut_slice::<u8>();
    for byte in 0..stride {
        let plane = bytes.chunks_exact(stride).map(|pixel| pixel[byte]).collect();
        let plane = GrayImage::from_raw(width as u32, height as u32, plane).expect("a byte for each pixel");
        let mut plane = DynamicImage::from(plane);
        plane.apply_orientation(turn);
        bytes.chunks_exact_mut(stride).zip(plane.as_bytes()).for_each(|(pixel, &value)| pixel[byte] = value);
    }
    // EXIF numbers the turns that swap the axes from 5.
    if turn.to_exif() >= 5 {
        (page.width, page.height) = (height, width);
        page.metadata.resolution.iter_mut().for_each(|resolution| resolution.pixels.reverse());
    }
}
