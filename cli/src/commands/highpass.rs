//! `cerium highpass`

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use cerium::fft::{self, Complex32, Filter, Mask};
use image::ImageFormat;

use crate::engine::{Engine, EngineFlags};
use crate::files::{Format, Kind, Page, Raster, RasterOutput, Samples};
use crate::headroom::Headroom;
use crate::progress;

/// A result below this share of the input's peak is rounding error, which is not worth making white.
const NOISE: f64 = 1e-5;

/// Remove the low frequencies of a picture, which leaves its edges
#[derive(clap::Args)]
#[command(after_help = "Examples:
  cerium highpass photo.jpg edges.png
  cerium highpass scan.tif signed.npy --radius 20 --on gpu")]
pub struct Highpass {
    /// A picture, or an .npy array of height × width or height × width × channels
    #[arg(value_name = "IN")]
    input: PathBuf,
    /// A picture gets the magnitude, scaled to white; an .npy array gets the signed result
    #[arg(value_name = "OUT")]
    output: PathBuf,
    /// Remove what has fewer than R cycles along the longer side [default: an eighth of that side]
    #[arg(long, value_name = "R")]
    radius: Option<usize>,
    /// Run the six classic tasks, one radix-2 stage at a time (square pictures, with a power of two as side)
    #[arg(long)]
    staged: bool,
    #[command(flatten)]
    engine: EngineFlags,
}

impl Highpass {
    pub fn run(self) -> Result<()> {
        let mut output = RasterOutput::create(&self.output)?;
        let spinner = progress::spinner("reading");
        let mut raster = output.read_input(&self.input)?;
        spinner.set_message("filtering");
        let filtered = self.filter(&mut raster, output.format());
        filtered.with_context(|| format!("cannot filter {}", self.input.display()))?;
        spinner.set_message("writing");
        output.write(raster)
    }

    /// `format` is the output's, or `None` for an array.
    fn filter(&self, raster: &mut Raster, format: Option<Format>) -> Result<()> {
        let depths = Vec::from_iter(raster.pages.iter().map(|page| depth(page, raster.format, format)));
        for page in &mut raster.pages {
            if page.samples.kind() != Kind::F32 {
                page.samples = page.samples.to_float(Kind::F32)?;
            }
            weigh_by_alpha(page);
        }
        let input_peak = format.map(|_| peak(&raster.pages)).transpose()?;
        self.engine
            .run(|engine| raster.pages.iter_mut().try_for_each(|page| self.filter_page(engine, page)))?;
        if let Some(input_peak) = input_peak {
            // The pages share one scale, so that they stay comparable.
            let largest = peak(&raster.pages)?;
            let gain = if largest > 0.0 && largest >= NOISE * input_peak { 1.0 / largest } else { 0.0 };
            raster.pages.iter_mut().zip(depths).for_each(|(page, depth)| show_magnitude(page, gain, depth));
        }
        Ok(())
    }

    /// The mask is real and even, so the two parts of a complex channel are filtered as two real planes.
    fn filter_page(&self, engine: &Engine, page: &mut Page) -> Result<()> {
        let (width, height, samples) = (page.width, page.height, page.samples_per_pixel());
        let radius = self.radius.unwrap_or_else(|| fft::default_radius(width, height));
        let tuned =
            (!self.staged).then(|| Filter::new(width, height, Mask::high_pass(radius))).transpose()?;
        let apply = |plane: &mut Samples| -> Result<()> {
            let plane = plane.as_mut_slice();
            let headroom = Headroom::make(plane);
            match &tuned {
                Some(filter) => filter_tuned(engine, filter, plane)?,
                None => filter_staged(engine, plane, width, radius)?,
            }
            Ok(headroom.undo(plane)?)
        };
        if samples == 1 {
            return apply(&mut page.samples);
        }
        for sample in page.colour_samples() {
            let mut plane = page.samples.plane(sample, samples);
            apply(&mut plane)?;
            page.samples.set_plane(sample, samples, &plane);
        }
        Ok(())
    }
}

fn filter_tuned(engine: &Engine, filter: &Filter, plane: &mut [f32]) -> cerium::Result<()> {
    engine.scheduler.scope(|scope| {
        engine.scheduler.spawn(filter.apply_real_in_place(scope.borrow_mut(plane)).on(engine.on))?.wait()
    })
}

fn filter_staged(engine: &Engine, plane: &mut [f32], width: usize, radius: usize) -> cerium::Result<()> {
    let values = engine.scheduler.buffer(plane.iter().map(Complex32::from).collect());
    fft::staged::high_pass(&engine.scheduler, &values, width, plane.len() / width, radius, engine.on)?
        .wait()?;
    plane.iter_mut().zip(values.read()?.iter()).for_each(|(real, value)| *real = value.re);
    Ok(())
}

/// Scales the f32 colour of each pixel by its alpha, as a share of the page's largest, so that what is hidden makes
/// no edge.
fn weigh_by_alpha(page: &mut Page) {
    let Some(alpha) = page.alpha.filter(|&alpha| !page.is_uniform(alpha)) else { return };
    let (channels, colours) = (page.channels, Vec::from_iter(page.colour_samples()));
    let samples = page.samples.as_mut_slice::<f32>();
    let most = samples.chunks_exact(channels).map(|pixel| pixel[alpha]).fold(0.0, f32::max);
    for pixel in samples.chunks_exact_mut(channels) {
        let weight = pixel[alpha] / most;
        colours.iter().for_each(|&at| pixel[at] = if weight > 0.0 { pixel[at] * weight } else { 0.0 });
    }
}

/// The largest magnitude in any colour channel.
fn peak(pages: &[Page]) -> Result<f64> {
    let mut peak = 0.0;
    for page in pages {
        ensure!(
            page.samples.as_slice::<f32>().iter().all(|sample| sample.is_finite()),
            "a value is NaN or infinite, so no pixel of the result has a brightness"
        );
        page.samples.for_each_pixel(page.samples_per_pixel(), |pixel| {
            let colours = (0..page.channels).filter(|&channel| Some(channel) != page.alpha);
            peak = colours.map(|channel| magnitude(pixel, channel, page.complex)).fold(peak, f64::max);
        });
    }
    Ok(peak)
}

fn magnitude(pixel: &[f64], channel: usize, complex: bool) -> f64 {
    if complex { pixel[2 * channel].hypot(pixel[2 * channel + 1]) } else { pixel[channel].abs() }
}

/// The type and the white of the picture that shows the result of `page`.
fn depth(page: &Page, source: Option<ImageFormat>, format: Option<Format>) -> (Kind, f64) {
    match page.samples.kind() {
        kind @ (Kind::U8 | Kind::U16) if source == Some(ImageFormat::Pnm) => (kind, page.white),
        Kind::U16 => (Kind::U16, page.white),
        Kind::Bool | Kind::U8 => (Kind::U8, 255.0),
        _ if source == Some(ImageFormat::Tiff) && format == Some(Format::Tiff) => (Kind::F32, 1.0),
        _ => (Kind::U8, 255.0),
    }
}

/// Replaces each colour channel by its magnitude, of which `gain` makes a share of white.
fn show_magnitude(page: &mut Page, gain: f64, (kind, white): (Kind, f64)) {
    page.samples =
        page.samples.map_pixels([page.samples_per_pixel(), page.channels], kind, |pixel, shown| {
            for (channel, shown) in shown.iter_mut().enumerate() {
                *shown = white
                    * match page.alpha == Some(channel) {
                        true => pixel[channel] / page.white,
                        false => magnitude(pixel, channel, page.complex) * gain,
                    };
            }
        });
    (page.complex, page.white) = (false, white);
}
