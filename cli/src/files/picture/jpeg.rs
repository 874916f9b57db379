//! JPEG.

use anyhow::{Context, Result, anyhow};
use image::ImageEncoder;
use image::codecs::jpeg::{JpegEncoder, PixelDensity, PixelDensityUnit};
use zune_jpeg::JpegDecoder;
use zune_jpeg::errors::DecodeErrors;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;

use super::metadata::{Metadata, Native, Resolution};
use super::read::{CUT_SHORT, checked_size};
use super::write::encode_with;
use crate::files::{Kind, Page, Samples};

const QUALITY: u8 = 95;

/// The most that a segment holds after its length, and the prefix of the one for EXIF.
const LONGEST_SEGMENT: usize = u16::MAX as usize - 2;
const EXIF: &[u8] = b"Exif\0\0";

/// Goes to the decoder itself, since through `image` it paints what a cut file lacks grey (test `cut_files`).
pub(super) fn read(bytes: &[u8]) -> Result<Page> {
    let explain = |error: DecodeErrors| match error.is_recoverable_eof() {
        true => anyhow!(CUT_SHORT),
        false => anyhow!("the JPEG data is damaged: {}", error.to_string().trim()),
    };
    let options = DecoderOptions::default().set_max_width(usize::MAX).set_max_height(usize::MAX);
    // Cameras leave harmless stray bytes between headers, so only the pixels are read strictly.
    let mut decoder = JpegDecoder::new_with_options(ZCursor::new(bytes), options.set_strict_mode(false));
    decoder.decode_headers().map_err(explain)?;
    let info = decoder.info().context("it has no JPEG header")?;
    let colours = if info.components == 1 { ColorSpace::Luma } else { ColorSpace::RGB };
    let most_pixels = 8 * 64 * dc_scans_len(bytes) as u64;
    let size = checked_size((info.width.into(), info.height.into()), colours.num_components(), most_pixels)?;

    let captions = [
        segment(0xe1, b"http://ns.adobe.com/xap/1.0/\0", info.xmp_data.as_deref()),
        segment(0xed, b"Photoshop 3.0\0", info.iptc_data.as_deref()),
    ];
    let mut metadata = Metadata {
        profile: decoder.icc_profile(),
        resolution: jfif_resolution(bytes),
        exif: decoder.exif().cloned(),
        native: Native::Jpeg(captions.concat()),
        ..Metadata::default()
    };
    metadata.note_lost(info.components == 4, "its CMYK inks");
    metadata.note_lost(info.multi_picture_information.is_some(), "the other pictures that it holds");
    metadata.note_lost(info.extended_xmp.is_some(), "its extended XMP data");

    decoder.set_options(options.set_strict_mode(true).jpeg_set_out_colorspace(colours));
    let mut samples = Samples::zeros(Kind::U8, size[0] * size[1] * colours.num_components());
    decoder.decode_into(samples.as_mut_slice()).map_err(explain)?;
    Ok(Page { metadata, ..Page::new(size, samples) })
}

/// The bytes in the scans of DC coefficients, where each block of 64 pixels takes at least a bit. The decoder makes
/// up the blocks that a scan lacks (test `a_progressive_jpeg_with_too_few_blocks_for_its_header`).
fn dc_scans_len(bytes: &[u8]) -> usize {
    let scans = memchr::memmem::find_iter(bytes, b"\xff\xda").filter_map(|start| {
        // A length, the number of components, two bytes for each, and three of which one is the first coefficient.
        let components = usize::from(*bytes.get(start + 4).filter(|&&count| count <= 4)?);
        let [0, _, _, data @ ..] = bytes.get(start + 5 + 2 * components..)? else { return None };
        let ends_scan = |&at: &usize| !matches!(data.get(at + 1), Some(0 | 0xd0..=0xd7 | 0xff));
        Some(memchr::memchr_iter(0xff, data).find(ends_scan).unwrap_or(data.len()))
    });
    scans.sum()
}

/// The decoder skips the JFIF header, which comes first if there is one.
fn jfif_resolution(bytes: &[u8]) -> Option<Resolution> {
    let &[_, _, unit, a, b, c, d, ..] = bytes.get(6..)?.strip_prefix(b"JFIF\0")? else { return None };
    Resolution::from_tiff([[a, b], [c, d]].map(|count| u16::from_be_bytes(count).into()), u32::from(unit) + 1)
}

/// Empty if there is no `content`.
fn segment(marker: u8, prefix: &[u8], content: Option<&[u8]>) -> Vec<u8> {
    let whole = content.and_then(|content| {
        let len = u16::try_from(2 + prefix.len() + content.len()).ok()?;
        Some([&[0xff, marker], &len.to_be_bytes(), prefix, content].concat())
    });
    whole.unwrap_or_default()
}

pub(super) fn encode(page: &Page) -> Result<Vec<u8>> {
    let (mut bytes, metadata) = (Vec::new(), &page.metadata);
    let mut encoder = JpegEncoder::new_with_quality(&mut bytes, QUALITY);
    if let Some(resolution) = metadata.resolution {
        let unit =
            if resolution.per_metre { PixelDensityUnit::Inches } else { PixelDensityUnit::PixelAspectRatio };
        let density = resolution.per_inch().map(|count| count.round() as u16);
        // A scale that the header cannot hold is better absent than wrong.
        if density.iter().all(|count| (1..u16::MAX).contains(count)) {
            encoder.set_pixel_density(PixelDensity { density: density.into(), unit });
        }
    }
    if let Some(profile) = metadata.profile_for(page.colours) {
        encoder.set_icc_profile(profile)?;
    }
    if let Some(exif) = metadata.exif.clone().filter(|exif| EXIF.len() + exif.len() <= LONGEST_SEGMENT) {
        encoder.set_exif_metadata(exif)?;
    }
    encode_with(encoder, page)?;
    if let Native::Jpeg(segments) = &metadata.native {
        let after_jfif = 4 + usize::from(u16::from_be_bytes([bytes[4], bytes[5]]));
        bytes.splice(after_jfif..after_jfif, segments.iter().copied());
    }
    Ok(bytes)
}
