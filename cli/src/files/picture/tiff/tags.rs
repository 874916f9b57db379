//! The tags that go from one TIFF to the next: all but those that say how, or where, data is stored.

use anyhow::Result;
use oxiarc_tiff::{
    CompressionMethod, Endian, ImageInfo, PhotometricInterpretation as Model, PlanarConfiguration, Tag, Value,
};

use super::{Decoder, colour};
use crate::files::Page;
use crate::files::picture::metadata::{Native, Resolution};

const DESCRIPTION: u16 = 270;
const RESOLUTION: [u16; 2] = [282, 283];
const PROFILE: u16 = 34_675;
/// MetaMorph's tag with an entry for each page.
const STK_PAGES: u16 = 33_629;

/// What a page's writer takes from its reader.
pub struct Carried {
    pub(super) tags: Vec<(u16, Value)>,
    /// ImageJ's tags are bytes in the file's order.
    pub(super) endian: Endian,
    /// A description may give the array's shape, which depends on this.
    pub(super) planar: PlanarConfiguration,
    /// `None` if the colours were converted.
    pub(super) model: Option<Model>,
    pub(super) is_compressed: bool,
}

/// The writer sets these afresh, or has no use for them.
fn describes_storage(tag: u16) -> bool {
    matches!(tag, 256..=259 | 262 | 266 | 273 | 274 | 277..=281 | 284 | 288 | 289 | 292 | 293 | 317 | 320
        | 322..=328 | 332..=334 | 336 | 338..=341 | 347 | 512..=521 | 529..=532 | 32_995..=32_998 | 50_674)
}

/// What a tag leads to, if it holds places in the file, which a copy of the tag would not take along.
fn points_to(tag: u16, value: &Value) -> Option<&'static str> {
    match (tag, value) {
        (330, _) => Some("its sub-pictures"),
        (34_665 | 40_965, _) => Some("its EXIF data"),
        (34_853, _) => Some("its GPS position"),
        (400 | 33_560 | 33_628..=33_631 | 34_361 | 34_412 | 51_123, _)
        | (_, Value::Ifd(_) | Value::Ifd8(_)) => Some("its instrument's data"),
        _ => None,
    }
}

/// Fills in the metadata of a page that is yet to be turned upright. Of pages that share their tags, only the
/// one that `owns` them keeps more than the resolution.
pub(super) fn describe(decoder: &mut Decoder, info: &ImageInfo, page: &mut Page, owns: bool) -> Result<()> {
    let (metadata, mut tags) = (&mut page.metadata, Vec::new());
    let (turn, is_converted) = (info.orientation.to_u16(), colour::is_converted(info.photometric));
    let swaps_axes = (5..=8).contains(&turn);
    let numbers = Vec::from_iter(decoder.directory()?.iter().map(|(tag, _)| tag));
    // Large tags are not copied to each of the pages that share them.
    let is_kept = |tag: &u16| owns || RESOLUTION.contains(tag) || *tag == Tag::ResolutionUnit.to_u16();
    for tag in numbers.into_iter().filter(|&tag| !describes_storage(tag)).filter(is_kept) {
        let Some(value) = decoder.find_tag_raw(tag)? else { continue };
        match tag {
            _ if points_to(tag, &value).is_some() => metadata.lost = metadata.lost.or(points_to(tag, &value)),
            PROFILE => metadata.profile = value.as_bytes().map(Vec::from),
            // GeoTIFF ties its position to the stored rows.
            33_550 | 33_922 | 34_264 if (2..=8).contains(&turn) => metadata.note_lost(true, "its position"),
            DESCRIPTION if (is_converted || swaps_axes) && gives_shape(&value) => {
                metadata.note_lost(true, "its description");
            }
            _ if swaps_axes && RESOLUTION.contains(&tag) => {
                tags.push((RESOLUTION[usize::from(tag == RESOLUTION[0])], value))
            }
            _ => tags.push((tag, value)),
        }
    }
    metadata.note_lost(info.photometric == Model::Palette, "the indices of its palette");
    metadata.note_lost(info.photometric == Model::Separated, "its CMYK inks");
    metadata.note_lost(info.photometric == Model::CieLab, "its Lab colours");
    if let (Some(x), Some(y), unit) = info.resolution {
        let pixels = [x, y].map(|count| count.as_f64().unwrap_or(0.0));
        metadata.resolution = Resolution::from_tiff(pixels, unit.to_u16().into());
    }
    metadata.native = Native::Tiff(Carried {
        tags,
        endian: info.endian,
        planar: info.planar,
        model: (!is_converted).then_some(info.photometric),
        is_compressed: info.compression != CompressionMethod::None,
    });
    Ok(())
}

/// Whether a description is tifffile's or OME's, by which programs size the array.
fn gives_shape(description: &Value) -> bool {
    description.as_str().is_some_and(|text| text.starts_with("{\"shape\"") || text.contains("<OME"))
}

/// The pages that lie one after another behind a file's only directory, as ImageJ, MetaMorph and tifffile save them.
pub(super) fn stacked_pages(decoder: &mut Decoder) -> Result<u64> {
    let description = decoder.find_tag(Tag::ImageDescription)?.map(|value| value.to_bytes(Endian::Little));
    let description = description.transpose()?.unwrap_or_default().0;
    let description = String::from_utf8_lossy(&description);
    let imagej = || {
        let mut lines = description.strip_prefix("ImageJ=")?.split(['\n', '\0']);
        lines.find_map(|line| line.strip_prefix("images=")?.parse().ok())
    };
    let samples = decoder.info()?.expected_sample_count()?;
    let tifffile = || {
        let json: serde_json::Value = serde_json::from_str(description.trim_end_matches('\0')).ok()?;
        let mut sides = json["shape"].as_array().filter(|_| json["truncated"] == true)?.iter();
        Some(sides.try_fold(1, |all: u64, side| all.checked_mul(side.as_u64()?))? / samples)
    };
    let metamorph = decoder.directory()?.get_raw(STK_PAGES).map(|entry| entry.count);
    Ok(metamorph.or_else(imagej).or_else(tifffile).unwrap_or(1).max(1))
}
