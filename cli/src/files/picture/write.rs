//! Writing a picture, with as much of its depth and channels as the format can hold.

use anyhow::{Result, anyhow};
use bytemuck::Pod;
use image::codecs::bmp::BmpEncoder;
use image::codecs::jpeg::JpegEncoder;
use image::codecs::png::PngEncoder;
use image::{ColorType, ImageEncoder};

use super::read::Size;
use super::tiff;
use crate::files::{Raster, zeros};

const JPEG_QUALITY: u8 = 95;

/// The weights of red, green and blue in grey, from ITU-R BT.709.
const LUMA: [f32; 3] = [0.2126, 0.7152, 0.0722];

#[derive(Clone, Copy)]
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

    pub fn encode(self, raster: &Raster) -> Result<Vec<u8>> {
        let channels = match (self, raster.channels()) {
            (Self::Pgm, _) | (Self::Jpeg, 2) => 1,
            (Self::Ppm, _) | (Self::Jpeg, 4) => 3,
            (Self::Bmp, 2) => 4,
            (_, channels) => channels,
        };
        let size = Size { width: raster.width(), height: raster.height(), channels };
        if raster.white > 255.0 && !matches!(self, Self::Jpeg | Self::Bmp) {
            let samples = quantise(raster, size, 65535.0, |level| level as u16)?;
            let colour = [ColorType::L16, ColorType::La16, ColorType::Rgb16, ColorType::Rgba16][channels - 1];
            match self {
                Self::Tiff => tiff::encode16(size, &samples),
                Self::Pgm | Self::Ppm => {
                    Ok(netpbm(size, 65535, samples.iter().flat_map(|s| s.to_be_bytes())))
                }
                _ => self.compress(size, colour, bytemuck::cast_slice(&samples)),
            }
        } else {
            let samples = quantise(raster, size, 255.0, |level| level as u8)?;
            let colour = [ColorType::L8, ColorType::La8, ColorType::Rgb8, ColorType::Rgba8][channels - 1];
            match self {
                Self::Tiff => tiff::encode8(size, &samples),
                Self::Pgm | Self::Ppm => Ok(netpbm(size, 255, samples)),
                _ => self.compress(size, colour, &samples),
            }
        }
    }

    fn compress(self, size: Size, colour: ColorType, samples: &[u8]) -> Result<Vec<u8>> {
        let (width, height, colour) = (size.width.try_into()?, size.height.try_into()?, colour.into());
        let mut bytes = Vec::new();
        let outcome = match self {
            Self::Jpeg => JpegEncoder::new_with_quality(&mut bytes, JPEG_QUALITY)
                .write_image(samples, width, height, colour),
            Self::Bmp => BmpEncoder::new(&mut bytes).write_image(samples, width, height, colour),
            _ => PngEncoder::new(&mut bytes).write_image(samples, width, height, colour),
        };
        // Its text includes its causes.
        outcome.map_err(|error| anyhow!("{error}"))?;
        Ok(bytes)
    }
}

/// P5 or P6. The encoder in `image` has no 16-bit P6.
fn netpbm(size: Size, white: u16, samples: impl IntoIterator<Item = u8>) -> Vec<u8> {
    let kind = if size.channels == 1 { "P5" } else { "P6" };
    let mut bytes = format!("{kind}\n{} {}\n{white}\n", size.width, size.height).into_bytes();
    bytes.extend(samples);
    bytes
}

/// Rounds the raster's pixels, once, to the channels of `size` and to levels up to `white`.
/// `cast` saturates, and makes NaN black.
fn quantise<T: Pod>(raster: &Raster, size: Size, white: f32, cast: impl Fn(f32) -> T) -> Result<Vec<T>> {
    let (scale, colours) = (white / raster.white, raster.colour_samples());
    let level = |sample: f32| cast((sample * scale).round());
    let mut levels = zeros(size.samples())?;
    for (to, from) in
        levels.chunks_exact_mut(size.channels).zip(raster.samples.chunks_exact(raster.channels()))
    {
        match (colours, size.channels) {
            (1, _) => to.fill(level(from[0])),
            (_, 1) => to[0] = level(from.iter().zip(LUMA).map(|(sample, weight)| sample * weight).sum()),
            _ => to.iter_mut().zip(from).for_each(|(to, &from)| *to = level(from)),
        }
        if size.channels.is_multiple_of(2) {
            to[size.channels - 1] = level(from[colours]);
        }
    }
    Ok(levels)
}
