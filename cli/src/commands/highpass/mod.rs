//! `cerium highpass`

mod planes;

use anyhow::{Result, bail, ensure};
use cerium::fft::{self, Complex32, Filter, Mask, Real};
use image::ImageFormat;

use self::planes::{Planes, Shown};
use crate::batch::Batch;
use crate::engine::{Engine, EngineFlags};
use crate::files::{Format, Kind, Page, Raster};
use crate::headroom::{Headroom, peak};

/// Remove the low frequencies of a picture, which leaves its edges
///
/// A picture gets the magnitude, scaled to white. An .npy array gets the signed result.
#[derive(clap::Args)]
#[command(
    override_usage = "cerium highpass [OPTIONS] <IN>... <OUT>",
    after_help = "Examples:
  cerium highpass photo.jpg edges.png
  cerium highpass holiday/ edges/ --trace timeline.json
  cerium highpass scan.tif signed.npy --radius 20 --on gpu"
)]
pub struct Highpass {
    #[command(flatten)]
    batch: Batch,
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
        self.batch.run(&self.engine, |engine, raster, format| self.filter(engine, raster, format))
    }

    /// `format` is the output's, or `None` for an array.
    fn filter(&self, engine: &Engine, raster: &mut Raster, format: Option<Format>) -> Result<()> {
        let (scheduler, mut results, mut largest, mut noise) =
            (&engine.scheduler, Vec::new(), 0.0f64, 0.0f64);
        for page in &mut raster.pages {
            let mut planes = Planes::of(scheduler, page)?;
            let (input_peak, is_double) = (peak(&planes.peaks), page.samples.kind().precision() == Kind::F64);
            ensure!(
                format.is_none() || input_peak.is_finite(),
                "a value is NaN or infinite, so no pixel of the result has a brightness"
            );
            match (is_double, self.staged) {
                (false, false) => filter_planes(&mut planes, self.tuned::<f32>(engine, page)?)?,
                (true, false) => filter_planes(&mut planes, self.tuned::<f64>(engine, page)?)?,
                (false, true) => filter_planes(&mut planes, |plane| {
                    filter_staged(engine, plane, page.width, self.radius(page))
                })?,
                (true, true) => bail!(
                    "--staged computes in f32, which would round its {} values",
                    page.samples.kind().name()
                ),
            }
            if format.is_none() {
                planes.into_page(scheduler, page, None)?;
                continue;
            }
            // A result below this share of the input's peak is rounding error, which is not worth making white.
            noise = noise.max(input_peak * if is_double { 1e-13 } else { 1e-5 });
            largest = largest.max(planes.largest_magnitude(scheduler)?);
            results.push(planes);
        }
        // The pages share one scale, so that they stay comparable.
        let gain = if largest > 0.0 && largest >= noise { 1.0 / largest } else { 0.0 };
        for (page, planes) in raster.pages.iter_mut().zip(results) {
            let (kind, white) = depth(page, raster.format, format);
            planes.into_page(scheduler, page, Some(Shown { kind, white, gain }))?;
        }
        Ok(())
    }

    fn radius(&self, page: &Page) -> usize {
        self.radius.unwrap_or_else(|| fft::default_radius(page.width, page.height))
    }

    fn tuned<'e, T: Real>(
        &self,
        engine: &'e Engine,
        page: &Page,
    ) -> Result<impl Fn(&mut [T]) -> cerium::Result<()> + use<'e, T>> {
        let filter = Filter::along(&[page.height, page.width], &[0, 1], Mask::high_pass(self.radius(page)))?;
        Ok(move |plane: &mut [T]| {
            engine.scheduler.scope(|scope| {
                engine
                    .scheduler
                    .spawn(filter.apply_real_in_place(scope.borrow_mut(plane)).on(engine.on))?
                    .wait()
            })
        })
    }
}

/// The mask is real and even, so the two parts of a complex channel are filtered as two real planes.
fn filter_planes<T: Real>(
    planes: &mut Planes,
    filter: impl Fn(&mut [T]) -> cerium::Result<()>,
) -> Result<()> {
    for (plane, &peak) in planes.planes.iter_mut().zip(&planes.peaks) {
        let plane = plane.as_mut_slice();
        let headroom = Headroom::make(plane, peak);
        filter(plane)?;
        headroom.undo(plane)?;
    }
    Ok(())
}

fn filter_staged(engine: &Engine, plane: &mut [f32], width: usize, radius: usize) -> cerium::Result<()> {
    let values = engine.scheduler.buffer(plane.iter().map(Complex32::from).collect());
    fft::staged::high_pass(&engine.scheduler, &values, width, plane.len() / width, radius, engine.on)?
        .wait()?;
    plane.iter_mut().zip(values.read()?.iter()).for_each(|(real, value)| *real = value.re);
    Ok(())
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
