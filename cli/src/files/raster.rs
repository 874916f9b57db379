//! What the filters work on, whether it came from a picture or from an array.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use image::ImageFormat;

use super::picture::{self, Metadata};
use super::{Input, Samples, cannot_read, npy, show_shape};

/// The contents of a file.
pub struct Raster {
    pub path: PathBuf,
    /// `None` for an array.
    pub format: Option<ImageFormat>,
    /// Its pages or frames: at least one.
    pub pages: Vec<Page>,
}

/// Rows of pixels, each a run of samples. It is never empty.
pub struct Page {
    pub width: usize,
    pub height: usize,
    pub channels: usize,
    /// Whether, as an array, it has a third axis. Only a single channel can do without.
    pub has_channel_axis: bool,
    /// Whether each channel is two samples: a real and an imaginary part.
    pub complex: bool,
    /// The first channels, which are grey or RGB: 1 or 3.
    pub colours: usize,
    /// The channel that is alpha, which is not premultiplied. Any other is a band of data.
    pub alpha: Option<usize>,
    /// The sample that is white, and opaque.
    pub white: f64,
    pub samples: Samples,
    pub metadata: Metadata,
}

impl Raster {
    /// Reads a picture or an array, whichever the file's content shows it to be.
    pub fn read(path: &Path) -> Result<Self> {
        let read = Input::open(path).and_then(|input| match input.signature().starts_with(npy::SIGNATURE) {
            true => Ok((None, vec![Page::from_array(npy::Array::new(path, input)?)?])),
            false => picture::read(input).map(|(format, pages)| (Some(format), pages)),
        });
        let (format, pages) = read.with_context(|| cannot_read(path))?;
        Ok(Self { path: path.into(), format, pages })
    }
}

impl Page {
    /// Grey or RGB, and then alpha if the number of channels is even.
    pub fn new([width, height]: [usize; 2], samples: Samples) -> Self {
        let channels = samples.len() / (width * height);
        Self {
            width,
            height,
            channels,
            has_channel_axis: channels > 1,
            complex: false,
            colours: if channels < 3 { 1 } else { 3 },
            alpha: channels.is_multiple_of(2).then_some(channels - 1),
            white: samples.kind().white(),
            samples,
            metadata: Metadata::default(),
        }
    }

    fn from_array(mut array: npy::Array) -> Result<Self> {
        let shape = array.shape().to_vec();
        let shown = show_shape(&shape);
        ensure!(
            matches!(shape.len(), 2 | 3),
            "its shape is {shown}, not height × width or height × width × channels"
        );
        ensure!(!shape.contains(&0), "the array is empty: its shape is {shown}");
        let channels = shape.get(2).copied().unwrap_or(1);
        let mut page = Self {
            channels,
            has_channel_axis: shape.len() == 3,
            complex: array.is_complex(),
            colours: if channels == 3 { 3 } else { 1 },
            alpha: None,
            ..Self::new([shape[1], shape[0]], array.read_samples(array.kind())?)
        };
        page.metadata.note_lost(array.is_long_double(), "the digits of its long doubles");
        Ok(page)
    }

    pub fn shape(&self) -> Vec<usize> {
        [self.height, self.width].into_iter().chain(self.has_channel_axis.then_some(self.channels)).collect()
    }

    pub fn samples_per_pixel(&self) -> usize {
        self.channels * (1 + usize::from(self.complex))
    }

    /// The places in a pixel of the samples that are not alpha.
    pub fn colour_samples(&self) -> impl Iterator<Item = usize> + use<> {
        let alpha = self.alpha;
        (0..self.samples_per_pixel()).filter(move |&sample| Some(sample) != alpha)
    }

    /// Whether a channel has the same value in every pixel.
    pub fn is_uniform(&self, channel: usize) -> bool {
        let (size, bytes) = (self.samples.kind().size(), self.samples.as_slice::<u8>());
        let first = &bytes[channel * size..][..size];
        bytes[channel * size..]
            .chunks(self.channels * size)
            .all(|pixel| pixel.iter().zip(first).all(|(a, b)| a == b))
    }

    /// Stretches the samples so that white is the largest number of their type.
    pub fn fill_range(&mut self) {
        let kind = self.samples.kind();
        if self.white != kind.white() {
            self.samples = self.samples.scaled(kind.white() / self.white, kind);
            self.white = kind.white();
        }
    }
}
