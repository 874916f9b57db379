//! PNG's metadata, and writing through `png` itself: `image` writes neither a resolution nor frames.

use std::io::Cursor;

use anyhow::Result;
use cerium::Scheduler;
use png::{BitDepth, ColorType, Compression, Decoder, Encoder, Info, PixelDimensions, Unit};

use super::metadata::{Metadata, Native, Resolution};
use super::png_bands::Rows;
use crate::files::{Kind, Page};

pub(super) fn describe(bytes: &[u8], metadata: &mut Metadata) -> Result<()> {
    let reader = Decoder::new(Cursor::new(bytes)).read_info()?;
    let info = reader.info();
    metadata.resolution = info.pixel_dims.and_then(|PixelDimensions { xppu, yppu, unit }| {
        Resolution::new([xppu.into(), yppu.into()], (unit == Unit::Meter).then_some(1.0))
    });
    let has_poster = info.animation_control.is_some() && info.frame_control.is_none();
    metadata.note_lost(has_poster, "the still picture that stands for its animation");

    let mut carried = Info::default();
    (carried.source_gamma, carried.source_chromaticities) = (info.gama_chunk, info.chrm_chunk);
    carried.srgb = info.srgb.filter(|_| info.icc_profile.is_none());
    carried.coding_independent_code_points = info.coding_independent_code_points;
    carried.uncompressed_latin1_text.clone_from(&info.uncompressed_latin1_text);
    carried.compressed_latin1_text.clone_from(&info.compressed_latin1_text);
    carried.utf8_text.clone_from(&info.utf8_text);
    metadata.native = Native::Png(carried.into());
    Ok(())
}

/// Several pages are the frames of an animation.
pub(super) fn encode(scheduler: &Scheduler, pages: &mut [Page]) -> Result<Vec<u8>> {
    let Page { width, height, channels, colours, ref samples, ref metadata, .. } = pages[0];
    let is_deep = samples.kind() == Kind::U16;
    let mut info =
        if let Native::Png(carried) = &metadata.native { (**carried).clone() } else { Info::default() };
    (info.width, info.height) = (width.try_into()?, height.try_into()?);
    info.bit_depth = if is_deep { BitDepth::Sixteen } else { BitDepth::Eight };
    info.color_type =
        [ColorType::Grayscale, ColorType::GrayscaleAlpha, ColorType::Rgb, ColorType::Rgba][channels - 1];
    info.icc_profile = metadata.profile_for(colours).map(Into::into);
    info.exif_metadata = metadata.exif.clone().map(Into::into);
    info.pixel_dims = metadata.resolution.map(|resolution| {
        let [xppu, yppu] = resolution.pixels.map(|count| count.round() as u32);
        PixelDimensions {
            xppu,
            yppu,
            unit: if resolution.per_metre { Unit::Meter } else { Unit::Unspecified },
        }
    });
    let code_points = info.coding_independent_code_points;

    let mut bytes = Vec::new();
    let mut encoder = Encoder::with_info(&mut bytes, info)?;
    encoder.set_compression(Compression::Fast);
    if let Some(timing) = metadata.timing {
        encoder.set_animated(pages.len().try_into()?, timing.plays)?;
    }
    let mut writer = encoder.write_header()?;
    if let Some(it) = code_points {
        let full_range = it.is_video_full_range_image.into();
        let fields = [it.color_primaries, it.transfer_function, it.matrix_coefficients, full_range];
        writer.write_chunk(png::chunk::cICP, &fields)?;
    }
    for page in pages {
        if let Some(timing) = page.metadata.timing {
            let (milliseconds, parts) = timing.delay.numer_denom_ms();
            let seconds = f64::from(milliseconds) / f64::from(parts) / 1000.0;
            let ticks = [1000u16, 100].into_iter().find(|&ticks| seconds * f64::from(ticks) <= 65_535.0);
            let ticks = ticks.unwrap_or(1);
            writer.set_frame_delay((seconds * f64::from(ticks)).round() as u16, ticks)?;
        }
        if is_deep {
            page.samples.as_mut_slice::<u16>().iter_mut().for_each(|sample| *sample = sample.to_be());
        }
        let (bytes, pixel) = (page.samples.as_slice(), channels * page.samples.kind().size());
        if page.metadata.timing.is_some() {
            writer.write_image_data(bytes)?;
        } else {
            let chunks = Rows { bytes, row: width * pixel, pixel }.compress(scheduler)?;
            chunks.iter().try_for_each(|chunk| writer.write_chunk(png::chunk::IDAT, chunk))?;
        }
    }
    writer.finish()?;
    Ok(bytes)
}
