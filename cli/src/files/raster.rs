//! What the filters work on, whether it came from a picture or from an array.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::picture::{self, Format};
use super::{Input, cannot_read, npy, show_shape, zeros};
use crate::output::Output;

/// Rows of pixels, each a run of samples. It is never empty.
pub struct Raster {
    /// Height and width, then the number of channels, unless it is a grey picture or a 2-D array.
    pub shape: Vec<usize>,
    /// Whether each channel is two samples: a real and an imaginary part.
    pub complex: bool,
    /// Whether the last channel is alpha.
    pub alpha: bool,
    /// The sample that is white: 255 or 65535.
    pub white: f32,
    pub samples: Vec<f32>,
}

impl Raster {
    /// Reads a picture or an array, whichever the file's content shows it to be.
    pub fn read(path: &Path) -> Result<Self> {
        let raster =
            Input::open(path).and_then(|input| match input.signature().starts_with(npy::SIGNATURE) {
                true => Self::from_array(npy::Array::new(path, input)?),
                false => picture::read(input),
            });
        raster.with_context(|| cannot_read(path))
    }

    fn from_array(mut array: npy::Array) -> Result<Self> {
        let shape = array.shape().to_vec();
        let shown = show_shape(&shape);
        ensure!(
            matches!(shape.len(), 2 | 3),
            "its shape is {shown}, not height × width or height × width × channels"
        );
        ensure!(!shape.contains(&0), "the array is empty: its shape is {shown}");
        let samples = array.read_numbers()?;
        Ok(Self { shape, complex: array.is_complex(), alpha: false, white: 255.0, samples })
    }

    pub fn height(&self) -> usize {
        self.shape[0]
    }

    pub fn width(&self) -> usize {
        self.shape[1]
    }

    pub fn channels(&self) -> usize {
        self.shape.get(2).copied().unwrap_or(1)
    }

    pub fn samples_per_pixel(&self) -> usize {
        self.channels() * (1 + usize::from(self.complex))
    }

    /// The samples of each pixel that come before its alpha.
    pub fn colour_samples(&self) -> usize {
        self.samples_per_pixel() - usize::from(self.alpha)
    }

    /// Copies one sample of every pixel.
    pub fn plane(&self, sample: usize) -> Result<Vec<f32>> {
        let mut plane = zeros(self.width() * self.height())?;
        for (value, pixel) in plane.iter_mut().zip(self.samples.chunks_exact(self.samples_per_pixel())) {
            *value = pixel[sample];
        }
        Ok(plane)
    }

    /// Replaces one sample of every pixel.
    pub fn set_plane(&mut self, sample: usize, plane: impl IntoIterator<Item = f32>) {
        let samples_per_pixel = self.samples_per_pixel();
        for (value, pixel) in plane.into_iter().zip(self.samples.chunks_exact_mut(samples_per_pixel)) {
            pixel[sample] = value;
        }
    }
}

/// A picture or an array that is yet to be written.
pub struct RasterOutput {
    path: PathBuf,
    output: Output,
    /// `None` for an array.
    format: Option<Format>,
}

impl RasterOutput {
    /// Chooses the format by the extension, in any letter case.
    pub fn create(path: &Path) -> Result<Self> {
        let extension = path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
        let format = Format::from_extension(&extension);
        if format.is_none() && extension != "npy" {
            let path = path.display();
            let known = ".png, .jpg, .tif, .bmp, .pgm, .ppm or .npy";
            return Err(crate::usage(format!("cannot write {path}: the name must end in {known}")));
        }
        Ok(Self { path: path.into(), output: Output::create(path)?, format })
    }

    pub fn is_picture(&self) -> bool {
        self.format.is_some()
    }

    /// Refuses, before any work is done, what the format cannot hold.
    pub fn check(&self, raster: &Raster) -> Result<()> {
        let channels = raster.channels();
        if self.is_picture() && !raster.alpha && !matches!(channels, 1 | 3) {
            let path = self.path.display();
            bail!(
                "cannot write {path}: an array needs 1 or 3 channels to be a picture, not {channels}; write .npy"
            );
        }
        Ok(())
    }

    /// Writes and commits. A picture takes real samples, rounded to nearest and clipped to black and white.
    pub fn write(mut self, raster: &Raster) -> Result<()> {
        match self.format {
            Some(format) => {
                let bytes =
                    format.encode(raster).with_context(|| format!("cannot write {}", self.path.display()))?;
                self.output.write_all(&bytes)?;
                self.output.commit()
            }
            None if raster.complex => npy::write_complex(self.output, &raster.shape, &raster.samples),
            None => npy::write(self.output, &raster.shape, &raster.samples),
        }
    }
}
