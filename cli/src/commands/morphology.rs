//! `cerium box-min` and `cerium box-max`

use std::mem;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use cerium::morphology::{self, BoxFilter};

use crate::engine::{Engine, EngineFlags};
use crate::files::{Raster, RasterOutput};
use crate::progress;

/// The most interleaved channels that a box filter takes.
const MOST_CHANNELS: usize = 4;

pub fn examples(command: &str) -> String {
    format!(
        "Examples:
  cerium {command} photo.jpg out.png
  cerium {command} heights.npy out.npy --radius 30 --edge zero --on gpu"
    )
}

#[derive(clap::Args)]
pub struct Morphology {
    /// A picture, or an .npy array of height × width or height × width × channels
    #[arg(value_name = "IN")]
    input: PathBuf,
    /// A picture, or an .npy array of f32
    #[arg(value_name = "OUT")]
    output: PathBuf,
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

impl Morphology {
    pub fn run(self, with_radius: fn(usize) -> BoxFilter) -> Result<()> {
        let filter = with_radius(self.radius).edge(match self.edge {
            Edge::Clamp => morphology::Edge::Clamp,
            Edge::Zero => morphology::Edge::Zero,
        });
        let output = RasterOutput::create(&self.output)?;
        let spinner = progress::spinner("reading");
        let mut raster = Raster::read(&self.input)?;
        output.check(&raster)?;
        spinner.set_message("filtering");
        let filtered = self.engine.run(|engine| filter_raster(engine, filter, &mut raster));
        filtered.with_context(|| format!("cannot filter {}", self.input.display()))?;
        spinner.set_message("writing");
        output.write(&raster)
    }
}

fn filter_raster(engine: &Engine, filter: BoxFilter, raster: &mut Raster) -> Result<()> {
    ensure!(!raster.complex, "complex numbers have no least or greatest");
    let (width, channels) = (raster.width(), raster.channels());
    if channels <= MOST_CHANNELS {
        let samples = mem::take(&mut raster.samples);
        raster.samples = filter_rows(engine, filter.channels(channels), samples, width * channels)?;
    } else {
        for channel in 0..channels {
            let plane = filter_rows(engine, filter, raster.plane(channel)?, width)?;
            raster.set_plane(channel, plane);
        }
    }
    Ok(())
}

fn filter_rows(engine: &Engine, filter: BoxFilter, samples: Vec<f32>, row: usize) -> Result<Vec<f32>> {
    let output = engine.scheduler.zeros::<f32>(samples.len())?;
    let input = engine.scheduler.buffer(samples);
    filter.spawn(&engine.scheduler, input.matrix(row)?, output.matrix(row)?, engine.on)?.wait()?;
    Ok(output.into_vec()?)
}
