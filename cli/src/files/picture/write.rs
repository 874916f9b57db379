//! The formats that are written, and what each can hold.

use anyhow::{Result, anyhow, ensure};
use cerium::Scheduler;
use image::{ColorType, ImageEncoder};

use super::levels::{self, Range};
use super::metadata::Native;
use super::{bmp, jpeg, netpbm, png, tiff};
use crate::files::{Kind, Page, Raster};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Png,
    Jpeg,
    Tiff,
    Bmp,
    Pgm,
    Ppm,
}

impl Format {
    /// Takes the extension in lower case.
    pub fn from_extension(extension: &str) -> Option<Self> {
        match extension {
            "png" => Some(Self::Png),
            "jpg" | "jpeg" => Some(Self::Jpeg),
            "tif" | "tiff" => Some(Self::Tiff),
            "bmp" => Some(Self::Bmp),
            "pgm" => Some(Self::Pgm),
            "ppm" => Some(Self::Ppm),
            _ => None,
        }
    }

    pub(super) fn has_alpha(self) -> bool {
        matches!(self, Self::Png | Self::Tiff | Self::Bmp)
    }

    pub(super) fn has_16_bits(self) -> bool {
        !matches!(self, Self::Jpeg | Self::Bmp)
    }

    pub(super) fn is_netpbm(self) -> bool {
        matches!(self, Self::Pgm | Self::Ppm)
    }

    /// Refuses pages and channels that have no place in this format.
    pub fn check(self, raster: &Raster) -> Result<()> {
        if self == Self::Tiff {
            return Ok(());
        }
        let (input, count) = (raster.path.display(), raster.pages.len());
        if raster.pages[0].metadata.timing.is_some() {
            ensure!(
                self == Self::Png,
                "it cannot hold the {count} frames of {input}; write .png, .tif or .npy"
            );
        } else {
            // Few programs look past the first picture of a PGM, so only one that had several gets several.
            let stays_netpbm = self.is_netpbm() && raster.format == Some(image::ImageFormat::Pnm);
            ensure!(
                count == 1 || stays_netpbm,
                "it cannot hold the {count} pages of {input}; write .tif or .npy"
            );
        }
        for page in &raster.pages {
            let channels = page.channels;
            let mut bands = (page.colours..channels).filter(|&channel| Some(channel) != page.alpha);
            // A picture's band that never varies is padding.
            ensure!(
                bands.all(|band| raster.format.is_some() && page.is_uniform(band)),
                "it holds 1 or 3 channels of colour, and {input} has {channels}; write .tif or .npy"
            );
        }
        Ok(())
    }

    /// A part of `page` that this format would not keep.
    pub fn loses(self, page: &Page) -> Option<&'static str> {
        let (metadata, kind) = (&page.metadata, page.samples.kind());
        let keeps_depth = self == Self::Tiff || kind == Kind::U8 || kind == Kind::U16 && self.has_16_bits();
        let parts = [
            (page.alpha.is_some() && !self.has_alpha(), "its transparency"),
            (!keeps_depth, "its depth"),
            (page.colours == 3 && self == Self::Pgm, "its colour"),
            (metadata.profile.is_some() && (self.is_netpbm() || self == Self::Bmp), "its colour profile"),
            (metadata.resolution.is_some() && self.is_netpbm(), "its resolution"),
            (matches!(metadata.native, Native::Tiff(_)) && self != Self::Tiff, "its TIFF tags"),
        ];
        parts.into_iter().find_map(|(lost, part)| lost.then_some(part))
    }

    /// `range` is that of the samples before they were filtered.
    pub fn encode(self, scheduler: &Scheduler, mut raster: Raster, range: Range) -> Result<Vec<u8>> {
        for page in &mut raster.pages {
            levels::fit(page, raster.format, self, range)?;
        }
        let pages = &mut raster.pages;
        match self {
            Self::Png => png::encode(scheduler, pages),
            Self::Jpeg => jpeg::encode(&pages[0]),
            Self::Tiff => tiff::encode(pages),
            Self::Bmp => bmp::encode(&pages[0]),
            Self::Pgm | Self::Ppm => Ok(netpbm::encode(pages)),
        }
    }
}

/// Takes a page of 8 bits.
pub(super) fn encode_with(encoder: impl ImageEncoder, page: &Page) -> Result<()> {
    let colour = [ColorType::L8, ColorType::La8, ColorType::Rgb8, ColorType::Rgba8][page.channels - 1];
    let (width, height) = (page.width.try_into()?, page.height.try_into()?);
    // Its text includes its causes.
    encoder
        .write_image(page.samples.as_slice(), width, height, colour.into())
        .map_err(|error| anyhow!("{error}"))
}
