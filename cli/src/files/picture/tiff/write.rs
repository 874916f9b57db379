//! Writes pages of any type and number of channels.

use std::io::Cursor;

use anyhow::Result;
use oxiarc_tiff::{
    ColorType, Compression, Encoder, Endian, ExtraSamples, ImageSpec, Layout,
    PhotometricInterpretation as Model, Rational, ResolutionUnit, SampleFormat, Tag, Value, VariantChoice,
};

use super::{Carried, colour};
use crate::files::Page;
use crate::files::picture::metadata::Native;

const STRIP_BYTES: usize = 1 << 18;

/// Pixels beyond this go to a BigTIFF. It leaves room under 4 GiB for tags, and for data that Deflate makes longer.
const MOST_CLASSIC_BYTES: usize = 0xf000_0000;

pub fn encode(pages: &mut [Page]) -> Result<Vec<u8>> {
    let bytes: usize = pages.iter().map(|page| page.samples.as_slice::<u8>().len()).sum();
    let mut encoder = Encoder::new(Cursor::new(Vec::new()))?
        .with_endian(carried(&pages[0]).map_or(Endian::Little, |carried| carried.endian))
        .with_variant(if bytes > MOST_CLASSIC_BYTES { VariantChoice::Big } else { VariantChoice::Classic });
    // ImageJ takes an uncompressed stack for one block of pixels, and the encoder puts directories between pages.
    let is_stack = pages.len() > 1;
    for page in pages {
        let mut spec = specify(page)?;
        if is_stack || carried(page).is_some_and(|carried| carried.is_compressed) {
            spec.compression = Compression::Deflate { level: 1 };
        }
        if spec.photometric == Model::WhiteIsZero {
            colour::invert(page);
        }
        encoder.write_image(&spec, page.samples.as_slice())?;
    }
    Ok(encoder.finish()?.into_inner())
}

fn carried(page: &Page) -> Option<&Carried> {
    if let Native::Tiff(carried) = &page.metadata.native { Some(carried) } else { None }
}

fn specify(page: &Page) -> Result<ImageSpec> {
    let kind = page.samples.kind();
    let (bit_depth, format) = match kind {
        _ if kind.is_float() => (8 * kind.size() as u8, SampleFormat::IeeeFp),
        _ if kind.is_signed_integer() => (8 * kind.size() as u8, SampleFormat::Int),
        _ => ((page.white as u64).count_ones() as u8, SampleFormat::Uint),
    };
    let colour = ColorType::Multiband { bit_depth, num_samples: page.channels.try_into()? };
    let extra =
        |at| if page.alpha == Some(at) { ExtraSamples::UnassociatedAlpha } else { ExtraSamples::Unspecified };
    let rows = (STRIP_BYTES / (page.width * page.channels * kind.size())).clamp(1, page.height);
    let mut spec = ImageSpec::new(page.width.try_into()?, page.height.try_into()?, colour)
        .with_sample_format(format)
        .with_photometric(if page.colours == 1 { Model::BlackIsZero } else { Model::Rgb })
        .with_extra_samples((page.colours..page.channels).map(extra).collect())
        .with_layout(Layout::Strips { rows_per_strip: rows as u32 });
    if let Some(profile) = page.metadata.profile_for(page.colours) {
        spec.extra_tags.push((Tag::InterColorProfile.to_u16(), Value::Undefined(profile)));
    }
    if let Some(carried) = carried(page) {
        (spec.planar, spec.photometric) = (carried.planar, carried.model.unwrap_or(spec.photometric));
        spec.extra_tags.extend_from_slice(&carried.tags);
    } else if let Some(resolution) = page.metadata.resolution {
        let [x, y] = resolution.per_inch().map(|count| {
            let den = if count < 1e6 { 1000 } else { 1 };
            Rational { num: (count * f64::from(den)).round() as u32, den }
        });
        spec.resolution =
            Some((x, y, if resolution.per_metre { ResolutionUnit::Inch } else { ResolutionUnit::None }));
    }
    Ok(spec)
}
