//! `cerium box-min` and `cerium box-max`

use anyhow::{Result, ensure};
use cerium::morphology::{self, BoxFilter};

use crate::batch::Batch;
use crate::engine::{Engine, EngineFlags};
use crate::files::{Kind, Page, RUN, Samples, with_type};

/// The most interleaved channels that a box filter takes.
const MOST_CHANNELS: usize = 4;

pub fn examples(command: &str) -> String {
    format!(
        "Examples:
  cerium {command} photo.jpg out.png
  cerium {command} scans/*.tif out/ --format tif
  cerium {command} heights.npy out.npy --radius 30 --edge zero --on gpu"
    )
}

#[derive(clap::Args)]
pub struct Morphology {
    #[command(flatten)]
    batch: Batch,
    /// The square has a side of 2R + 1 pixels
    #[arg(long, value_name = "R", default_value_t = 4)]
    radius: usize,
    /// What becomes of the part of a square that lies outside the picture
    #[arg(long, default_value = "clamp")]
    edge: Edge,
    #[command(flatten)]
    engine: EngineFlags,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Edge {
    /// It is ignored
    Clamp,
    /// It counts as 0
    Zero,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Extreme {
    Min,
    Max,
}

impl Morphology {
    pub fn run(self, extreme: Extreme) -> Result<()> {
        let filter =
            if extreme == Extreme::Min { BoxFilter::min(self.radius) } else { BoxFilter::max(self.radius) };
        let filter = filter.edge(match self.edge {
            Edge::Clamp => morphology::Edge::Clamp,
            Edge::Zero => morphology::Edge::Zero,
        });
        self.batch.run(&self.engine, |engine, raster, _| {
            raster.pages.iter_mut().try_for_each(|page| filter_page(engine, filter, extreme, page))
        })
    }
}

fn filter_page(engine: &Engine, filter: BoxFilter, extreme: Extreme, page: &mut Page) -> Result<()> {
    ensure!(!page.complex, "complex numbers have no least or greatest");
    let Page { width, channels, .. } = *page;
    // A minimum also takes the least alpha, so it never shows a colour more than its own pixel did.
    if let Some(alpha) = page.alpha.filter(|&alpha| extreme == Extreme::Max && !page.is_uniform(alpha)) {
        dilate_visible(engine, filter, page, alpha)?;
    } else if channels <= MOST_CHANNELS {
        page.samples = filter_rows(engine, filter.channels(channels), &page.samples, width * channels)?;
    } else {
        for channel in 0..channels {
            let plane = filter_rows(engine, filter, &page.samples.plane(channel, channels), width)?;
            page.samples.set_plane(channel, channels, &plane);
        }
    }
    Ok(())
}

/// Dilates colour times alpha, so that a pixel's colour counts only as far as it shows. What stays transparent keeps
/// its colour.
fn dilate_visible(engine: &Engine, filter: BoxFilter, page: &mut Page, alpha: usize) -> Result<()> {
    let Page { width, channels, .. } = *page;
    let product_kind = match page.samples.kind() {
        Kind::U8 => Kind::U16,
        Kind::U16 => Kind::U32,
        _ => Kind::F64,
    };
    let opacities = filter_rows(engine, filter, &page.samples.plane(alpha, channels), width)?;
    for channel in page.colour_samples() {
        let products = page.samples.map_pixels([channels, 1], product_kind, |pixel, product| {
            product[0] = if pixel[alpha] > 0.0 { pixel[channel] * pixel[alpha] } else { f64::NEG_INFINITY };
        });
        let products = filter_rows(engine, filter, &products, width)?;
        let [colour, product, opacity] = &mut [(); 3].map(|()| vec![0.0; RUN]);
        for start in (0..products.len()).step_by(RUN) {
            page.samples.load(start * channels + channel, channels, colour);
            products.load(start, 1, product);
            opacities.load(start, 1, opacity);
            (0..RUN).filter(|&at| opacity[at] > 0.0).for_each(|at| colour[at] = product[at] / opacity[at]);
            page.samples.store(start * channels + channel, channels, colour);
        }
    }
    page.samples.set_plane(alpha, channels, &opacities);
    Ok(())
}

fn filter_rows(engine: &Engine, filter: BoxFilter, samples: &Samples, row: usize) -> Result<Samples> {
    let mut filtered = Samples::zeros(samples.kind(), samples.len());
    with_type!(samples.kind(), T => engine.scheduler.scope(|scope| {
        let (input, output) = (scope.borrow(samples.as_slice::<T>()), scope.borrow_mut(filtered.as_mut_slice()));
        filter.spawn(&engine.scheduler, input.matrix(row)?, output.matrix(row)?, engine.on)?.wait()
    }))?;
    Ok(filtered)
}
