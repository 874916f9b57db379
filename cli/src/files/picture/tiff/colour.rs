//! Makes a TIFF's stored samples grey or RGB. The decoder's own conversion is to 8 bits, and drops other bands.

use anyhow::{Context, Result, bail, ensure};
use oxiarc_tiff::colour::{default_reference_black_white, lab_to_rgb8, ycbcr_to_rgb};
use oxiarc_tiff::{ExtraSamples, ImageInfo, PhotometricInterpretation as Model};

use crate::files::{Kind, Page, Samples};

pub(super) fn interpret(samples: Samples, info: &ImageInfo) -> Result<Page> {
    let (kind, bits) = (samples.kind(), info.bits_per_sample[0]);
    let mut page = Page::new([info.width as usize, info.height as usize], samples);
    if is_unsigned(kind) {
        page.white = (u64::MAX >> (64 - bits)) as f64;
    }
    page.colours = match info.photometric {
        Model::WhiteIsZero | Model::BlackIsZero | Model::TransparencyMask | Model::Palette => 1,
        Model::Rgb | Model::YCbCr | Model::CieLab => 3,
        Model::Separated => 4,
        other => bail!("its colours are of a kind that cannot be read: {other}"),
    };
    ensure!(page.channels >= page.colours, "it has too few channels for {}", info.photometric);

    let extras = &info.extra_samples;
    let is_alpha =
        |extra: &_| matches!(extra, ExtraSamples::AssociatedAlpha | ExtraSamples::UnassociatedAlpha);
    page.alpha = match extras.iter().position(is_alpha) {
        Some(extra) => (page.channels + extra).checked_sub(extras.len()).filter(|&at| at >= page.colours),
        None => (extras.is_empty() && page.channels == page.colours + 1).then_some(page.colours),
    };
    if let Some(alpha) = page.alpha.filter(|_| extras.contains(&ExtraSamples::AssociatedAlpha)) {
        divide_by_alpha(&mut page, alpha);
    }

    let white = page.white;
    match info.photometric {
        Model::WhiteIsZero => invert(&mut page),
        Model::Palette => {
            let palette = info.color_map.as_deref().context("it has no palette")?;
            ensure!(is_unsigned(kind) && (palette.len() / 3) as f64 > white, "its palette is too short");
            // Writers widen an 8-bit colour by 256 or by 257, which the high byte undoes, or not at all.
            let shift = if palette.iter().all(|&level| level < 256) { 0 } else { 8 };
            let level = |colour: usize, index: f64| palette[(colour << bits) + index as usize] >> shift;
            to_rgb(&mut page, 255.0, |stored| [0, 1, 2].map(|colour| level(colour, stored[0]).into()));
        }
        Model::Separated => {
            to_rgb(&mut page, white, |inks| {
                [0, 1, 2].map(|ink| (white - inks[ink]) * (1.0 - inks[3] / white))
            });
        }
        Model::YCbCr => {
            let given = info.reference_black_white.map(|levels| levels.map(|it| it.as_f64().unwrap_or(0.0)));
            let levels = given.unwrap_or(default_reference_black_white(Model::YCbCr, bits));
            to_rgb(&mut page, white, |it| {
                ycbcr_to_rgb(it[0], it[1], it[2], info.ycbcr_coefficients, levels, white)
                    .map(|c| c.clamp(0.0, white))
            });
        }
        Model::CieLab => {
            ensure!(kind == Kind::U8 && bits == 8, "its Lab colours are not of 8 bits");
            let signed = |byte: f64| f64::from(byte as u8 as i8);
            to_rgb(&mut page, white, |it| {
                lab_to_rgb8(it[0] / 2.55, signed(it[1]), signed(it[2])).map(f64::from)
            });
        }
        _ => {}
    }
    Ok(page)
}

pub(super) fn is_unsigned(kind: Kind) -> bool {
    !kind.is_float() && !kind.is_signed_integer()
}

/// Whether [`interpret`] makes other numbers of a page in this model.
pub(super) fn is_converted(model: Model) -> bool {
    matches!(model, Model::Palette | Model::Separated | Model::YCbCr | Model::CieLab)
}

/// Swaps black and white in unsigned grey. Other types have no white, and keep their numbers.
pub(super) fn invert(page: &mut Page) {
    let kind = page.samples.kind();
    if is_unsigned(kind) {
        let white = &(page.white as u64).to_le_bytes()[..kind.size()];
        for pixel in page.samples.as_mut_slice::<u8>().chunks_exact_mut(page.channels * kind.size()) {
            pixel.iter_mut().zip(white).for_each(|(byte, white)| *byte ^= white);
        }
    }
}

/// Replaces the stored colour by RGB that is `white` at most, and keeps the channels after it.
fn to_rgb(page: &mut Page, white: f64, convert: impl Fn(&[f64]) -> [f64; 3]) {
    let (stored, channels) = (page.colours, page.channels + 3 - page.colours);
    let kind = if white == 255.0 { Kind::U8 } else { page.samples.kind() };
    page.samples = page.samples.map_pixels([page.channels, channels], kind, |from, to| {
        to[..3].copy_from_slice(&convert(from));
        to[3..].iter_mut().zip(&from[stored..]).for_each(|(to, from)| *to = from * (white / page.white));
    });
    page.alpha = page.alpha.map(|alpha| alpha + 3 - stored);
    (page.colours, page.channels, page.has_channel_axis, page.white) = (3, channels, true, white);
}

/// Undoes premultiplied alpha, which no other format here has.
fn divide_by_alpha(page: &mut Page, alpha: usize) {
    let kind = page.samples.kind();
    let most = if kind.is_float() { f64::INFINITY } else { page.white };
    page.samples = page.samples.map_pixels([page.channels; 2], kind, |from, to| {
        to.copy_from_slice(from);
        if from[alpha] > 0.0 {
            for colour in &mut to[..page.colours] {
                *colour = (*colour * page.white / from[alpha]).clamp(f64::NEG_INFINITY, most);
            }
        }
    });
}
