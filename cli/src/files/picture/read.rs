//! Reading a picture, without trusting its header.

use std::io::{self, Cursor, Read};

use anyhow::{Context, Result, anyhow, bail, ensure};
use image::metadata::Orientation;
use image::{ImageDecoder, ImageError, ImageFormat, ImageReader};
use zune_jpeg::JpegDecoder;
use zune_jpeg::errors::DecodeErrors;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;

use crate::files::{Input, Raster, count_values, zeros};

pub(super) const CUT_SHORT: &str = "it is cut short";

/// The size of a picture as it is stored. Its channels are grey or RGB, then alpha if their number is even.
#[derive(Clone, Copy)]
pub(super) struct Size {
    pub width: usize,
    pub height: usize,
    pub channels: usize,
}

impl Size {
    /// Refuses an empty picture, one over the limit, and one of more than `most_pixels`, which is all that the
    /// file has room for.
    pub fn checked((width, height): (u32, u32), channels: usize, most_pixels: u64) -> Result<Self> {
        ensure!(width > 0 && height > 0, "the picture is empty: {width} × {height} pixels");
        count_values(&[width.into(), height.into(), channels as u64])?;
        ensure!(
            u64::from(width) * u64::from(height) <= most_pixels,
            "{CUT_SHORT}: its header claims {width} × {height} pixels, more than the file can hold"
        );
        Ok(Self { width: width as usize, height: height as usize, channels })
    }

    pub fn samples(self) -> usize {
        self.width * self.height * self.channels
    }

    /// Makes a raster of the stored samples, turned the right way up.
    pub fn upright<T: Copy + Into<f32>>(self, stored: &[T], white: T, turn: Orientation) -> Result<Raster> {
        // Whether stored rows become columns, and whether x and y then run backwards through the stored picture.
        let (transposed, mirror_x, mirror_y) = match turn {
            Orientation::NoTransforms => (false, false, false),
            Orientation::FlipHorizontal => (false, true, false),
            Orientation::Rotate180 => (false, true, true),
            Orientation::FlipVertical => (false, false, true),
            Orientation::Rotate90FlipH => (true, false, false),
            Orientation::Rotate90 => (true, false, true),
            Orientation::Rotate270FlipH => (true, true, true),
            Orientation::Rotate270 => (true, true, false),
        };
        let (width, height) = if transposed { (self.height, self.width) } else { (self.width, self.height) };
        let mut samples = zeros::<f32>(self.samples())?;
        for (y, row) in samples.chunks_exact_mut(width * self.channels).enumerate() {
            if turn == Orientation::NoTransforms {
                let stored = &stored[y * row.len()..];
                row.iter_mut().zip(stored).for_each(|(sample, &stored)| *sample = stored.into());
                continue;
            }
            for (x, pixel) in row.chunks_exact_mut(self.channels).enumerate() {
                let (x, y) = if transposed { (y, x) } else { (x, y) };
                let x = if mirror_x { self.width - 1 - x } else { x };
                let y = if mirror_y { self.height - 1 - y } else { y };
                for (sample, &stored) in pixel.iter_mut().zip(&stored[(y * self.width + x) * self.channels..])
                {
                    *sample = stored.into();
                }
            }
        }
        let shape = if self.channels == 1 { vec![height, width] } else { vec![height, width, self.channels] };
        Ok(Raster {
            shape,
            complex: false,
            alpha: self.channels.is_multiple_of(2),
            white: white.into(),
            samples,
        })
    }
}

pub fn read(mut input: Input) -> Result<Raster> {
    let guess = if super::tiff::is_big(input.signature()) {
        Ok(ImageFormat::Tiff)
    } else {
        image::guess_format(input.signature())
    };
    // The most pixels that a byte can stand for: bits, deflated bits, blocks of one bit, and runs.
    let (format, pixels_per_byte) = match guess {
        Ok(format @ ImageFormat::Pnm) => (format, 8),
        Ok(format @ ImageFormat::Png) => (format, 8 * 1032),
        Ok(format @ ImageFormat::Jpeg) => (format, 8 * 64),
        Ok(format @ ImageFormat::Bmp) => (format, 1 << 14),
        Ok(format @ ImageFormat::Tiff) => (format, u64::MAX),
        Ok(other) => {
            bail!("it is a {} picture; convert it to PNG or TIFF", other.extensions_str()[0].to_uppercase())
        }
        Err(_) => bail!("it is neither a picture (PGM, PPM, PNG, JPEG, TIFF, BMP) nor a NumPy array"),
    };
    let mut bytes = Vec::new();
    input.reader.read_to_end(&mut bytes)?;
    if format == ImageFormat::Pnm {
        super::netpbm::tidy(&mut bytes)?;
    }
    let len = if format == ImageFormat::Jpeg { dc_scans_len(&bytes) } else { bytes.len() };
    let most_pixels = pixels_per_byte.saturating_mul(len as u64);
    match format {
        ImageFormat::Jpeg => read_jpeg(&bytes, most_pixels),
        ImageFormat::Tiff => super::tiff::read(bytes),
        _ => read_lossless(&bytes, format, most_pixels),
    }
}

fn read_lossless(bytes: &[u8], format: ImageFormat, most_pixels: u64) -> Result<Raster> {
    let mut decoder = ImageReader::with_format(Cursor::new(bytes), format).into_decoder().map_err(explain)?;
    let colour = decoder.color_type();
    let size = Size::checked(decoder.dimensions(), colour.channel_count().into(), most_pixels)?;
    if format == ImageFormat::Pnm {
        super::netpbm::check_maxval(bytes, size.samples())?;
    }
    let turn = decoder.orientation().map_err(explain)?;
    if colour.bytes_per_pixel() == colour.channel_count() {
        let mut stored = zeros(size.samples())?;
        decoder.read_image(&mut stored).map_err(explain)?;
        size.upright(&stored, u8::MAX, turn)
    } else {
        let mut stored = zeros(size.samples())?;
        decoder.read_image(bytemuck::cast_slice_mut(&mut stored)).map_err(explain)?;
        size.upright(&stored, u16::MAX, turn)
    }
}

fn explain(error: ImageError) -> anyhow::Error {
    match error {
        ImageError::IoError(error) if error.kind() == io::ErrorKind::UnexpectedEof => anyhow!(CUT_SHORT),
        // Its text includes its causes.
        other => anyhow!("{other}"),
    }
}

/// The bytes in a JPEG's scans of DC coefficients, where each block takes at least a bit. The other scans of a
/// progressive file say nothing of its size, and the decoder makes up the blocks that a scan lacks.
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

/// Goes to the decoder itself, since through `image` it paints what a cut file lacks grey, and succeeds.
fn read_jpeg(bytes: &[u8], most_pixels: u64) -> Result<Raster> {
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
    let size = Size::checked((info.width.into(), info.height.into()), colours.num_components(), most_pixels)?;
    let turn = decoder.exif().and_then(|exif| Orientation::from_exif_chunk(exif));
    decoder.set_options(options.set_strict_mode(true).jpeg_set_out_colorspace(colours));
    let mut stored = zeros(size.samples())?;
    decoder.decode_into(&mut stored).map_err(explain)?;
    size.upright(&stored, u8::MAX, turn.unwrap_or(Orientation::NoTransforms))
}
