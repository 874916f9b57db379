//! `cerium highpass`

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use cerium::fft::{self, Complex32, Filter, Mask};

use crate::engine::{Engine, EngineFlags};
use crate::files::{Raster, RasterOutput, zeros};
use crate::progress;

/// A result below this share of the input's peak is rounding error, which is not worth making white.
const NOISE: f32 = 1e-5;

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
        let output = RasterOutput::create(&self.output)?;
        let spinner = progress::spinner("reading");
        let mut raster = Raster::read(&self.input)?;
        output.check(&raster)?;
        spinner.set_message("filtering");
        let filtered = self.filter(&mut raster, output.is_picture());
        filtered.with_context(|| format!("cannot filter {}", self.input.display()))?;
        spinner.set_message("writing");
        output.write(&raster)
    }

    fn filter(&self, raster: &mut Raster, for_picture: bool) -> Result<()> {
        let radius = self.radius.unwrap_or_else(|| fft::default_radius(raster.width(), raster.height()));
        let method = if self.staged { filter_staged } else { filter_tuned };
        let input_peak = for_picture.then(|| peak(raster)).transpose()?;
        self.engine.run(|engine| method(engine, raster, radius))?;
        input_peak.map_or(Ok(()), |input_peak| show_magnitude(raster, input_peak))
    }
}

/// The mask is real and even, so the two parts of a complex channel are filtered as two real planes.
fn filter_tuned(engine: &Engine, raster: &mut Raster, radius: usize) -> Result<()> {
    let filter = Filter::new(raster.width(), raster.height(), Mask::high_pass(radius))?;
    let scheduler = &engine.scheduler;
    let apply = |plane: &mut [f32]| {
        scheduler.scope(|scope| {
            scheduler.spawn(filter.apply_real_in_place(scope.borrow_mut(plane)).on(engine.on))?.wait()
        })
    };
    if raster.samples_per_pixel() == 1 {
        return Ok(apply(&mut raster.samples)?);
    }
    for sample in 0..raster.colour_samples() {
        let mut plane = raster.plane(sample)?;
        apply(&mut plane)?;
        raster.set_plane(sample, plane);
    }
    Ok(())
}

fn filter_staged(engine: &Engine, raster: &mut Raster, radius: usize) -> Result<()> {
    let (width, height) = (raster.width(), raster.height());
    for sample in 0..raster.colour_samples() {
        let mut plane = zeros::<Complex32>(width * height)?;
        plane.iter_mut().zip(raster.plane(sample)?).for_each(|(value, real)| value.re = real);
        let plane = engine.scheduler.buffer(plane);
        fft::staged::high_pass(&engine.scheduler, &plane, width, height, radius, engine.on)?.wait()?;
        raster.set_plane(sample, plane.read()?.iter().map(|value| value.re));
    }
    Ok(())
}

/// The largest magnitude in any colour channel.
fn peak(raster: &Raster) -> Result<f32> {
    ensure!(
        raster.samples.iter().all(|sample| sample.is_finite()),
        "a value is NaN or infinite, so no pixel of the result has a brightness"
    );
    let (colours, parts) = (raster.colour_samples(), 1 + usize::from(raster.complex));
    let pixels = raster.samples.chunks_exact(raster.samples_per_pixel());
    Ok(pixels.flat_map(|pixel| pixel[..colours].chunks_exact(parts)).map(magnitude).fold(0.0, f32::max))
}

fn magnitude(parts: &[f32]) -> f32 {
    parts.get(1).map_or(parts[0].abs(), |&imaginary| parts[0].hypot(imaginary))
}

/// Replaces each colour channel by its magnitude, scaled so that the largest is white.
fn show_magnitude(raster: &mut Raster, input_peak: f32) -> Result<()> {
    let largest = peak(raster)?;
    if raster.complex {
        raster.samples = raster.samples.chunks_exact(2).map(magnitude).collect();
        raster.complex = false;
    }
    let visible = largest > 0.0 && largest >= NOISE * input_peak;
    let (channels, colours, white) = (raster.channels(), raster.colour_samples(), raster.white);
    for sample in raster.samples.chunks_exact_mut(channels).flat_map(|pixel| &mut pixel[..colours]) {
        *sample = if visible { sample.abs() / largest * white } else { 0.0 };
    }
    Ok(())
}
