//! Brings a page to the depth and the channels of a format, rounding once and never clipping.

use anyhow::{Result, bail, ensure};
use image::ImageFormat;

use super::Format;
use crate::files::{Kind, Page};

/// The weights of red, green and blue in grey, from ITU-R BT.709.
const LUMA: [f64; 3] = [0.2126, 0.7152, 0.0722];

/// Fractions are rounded to whole levels only if the samples reach this. Below it they are the picture.
const FEWEST_LEVELS: f64 = 16.0;

/// The finite samples of the pages whose type does not say what is white, and 0.
#[derive(Clone, Copy, Default)]
pub struct Range {
    least: f64,
    most: f64,
    has_fractions: bool,
}

impl Range {
    pub fn of(pages: &[Page]) -> Self {
        let mut range = Self::default();
        for page in pages.iter().filter(|page| !has_levels(page.samples.kind())) {
            page.samples.for_each_pixel(page.samples_per_pixel(), |pixel| {
                for sample in page.colour_samples().map(|at| pixel[at]).filter(|sample| sample.is_finite()) {
                    (range.least, range.most) = (range.least.min(sample), range.most.max(sample));
                    range.has_fractions = range.has_fractions || sample.fract() != 0.0;
                }
            });
        }
        range
    }

    /// The sample of `page` that is white, and the level that it becomes.
    fn whites(self, page: &Page, format: Format) -> Result<[f64; 2]> {
        let (kind, deepest) = (page.samples.kind(), if format.has_16_bits() { 65_535.0 } else { 255.0 });
        Ok(match kind {
            Kind::Bool => [1.0, 255.0],
            Kind::U8 | Kind::U16 if format.is_netpbm() => [page.white; 2],
            Kind::U8 | Kind::U16 => [page.white, kind.white().min(deepest)],
            _ if kind.is_float() && self.most <= 1.0 => [1.0, deepest],
            _ => {
                ensure!(
                    !self.has_fractions || self.most >= FEWEST_LEVELS,
                    "the values reach {}: they are neither from 0 to 1 nor whole levels; write .tif or .npy",
                    self.most as f32
                );
                [if self.most.round() <= 255.0 { 255.0 } else { deepest }; 2]
            }
        })
    }
}

fn has_levels(kind: Kind) -> bool {
    matches!(kind, Kind::Bool | Kind::U8 | Kind::U16)
}

/// Leaves `page`, which was read from `source`, as the encoder of `format` takes it.
pub(super) fn fit(page: &mut Page, source: Option<ImageFormat>, format: Format, range: Range) -> Result<()> {
    let kind = page.samples.kind();
    if format == Format::Tiff {
        // TIFF holds any type, but an array gets the plainest one that holds its values, which more programs open.
        let fits_16_bits = range.least >= 0.0 && range.most <= 65_535.0;
        if source.is_none() && kind == Kind::F16 {
            page.samples = page.samples.to_float(Kind::F32)?;
        }
        if source == Some(ImageFormat::Tiff) || kind.is_float() || !fits_16_bits {
            return Ok(());
        }
    }
    let [from, white] = range.whites(page, format)?;
    let depth = if white > 255.0 { Kind::U16 } else { Kind::U8 };
    let alpha = page.alpha.filter(|_| format.has_alpha());
    let colours = match format {
        Format::Pgm => 1,
        Format::Ppm => 3,
        Format::Bmp if alpha.is_some() => 3,
        _ => page.colours,
    };
    let channels =
        if format == Format::Tiff { page.channels } else { colours + usize::from(alpha.is_some()) };
    if (kind, from, page.colours, page.channels) == (depth, white, colours, channels) {
        return Ok(());
    }

    let mut outside = None;
    let samples = page.samples.map_pixels([page.channels, channels], depth, |pixel, levels| {
        let opacity = page.alpha.map_or(1.0, |alpha| (pixel[alpha] / page.white).clamp(0.0, 1.0));
        let cover = if alpha.is_some() { 1.0 } else { opacity };
        let mut level = |channel: usize| {
            let level = pixel[channel] * white / from;
            if !(level > -0.5 && level < white + 0.5) {
                outside.get_or_insert(pixel[channel]);
            }
            level * cover + white * (1.0 - cover)
        };
        match (page.colours, colours) {
            (1, 3) => levels.fill(level(0)),
            (3, 1) => levels[0] = (0..3).map(|channel| level(channel) * LUMA[channel]).sum(),
            _ => (0..channels - usize::from(alpha.is_some()))
                .for_each(|channel| levels[channel] = level(channel)),
        }
        if alpha.is_some() {
            levels[channels - 1] = opacity * white;
        }
    });
    if let Some(value) = outside {
        bail!("it holds values from 0 to {from}, and the result has {value:?}; write .tif or .npy");
    }
    (page.samples, page.white, page.colours, page.channels) = (samples, white, colours, channels);
    page.alpha = alpha.map(|_| channels - 1);
    Ok(())
}
