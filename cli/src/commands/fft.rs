//! `cerium fft`

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use cerium::View;
use cerium::fft::{Complex32, Transform};

use crate::engine::{Engine, EngineFlags};
use crate::files::npy::{self, Array};
use crate::files::{Kind, Samples, show_shape};
use crate::headroom::Headroom;
use crate::progress;

/// Fourier-transform the last two axes of an array, or the only one, as numpy.fft does
#[derive(clap::Args)]
#[command(after_help = "Examples:
  cerium fft signal.npy spectrum.npy
  cerium fft spectrum.npy signal.npy --inverse --on gpu")]
pub struct Fft {
    /// An array of any real or complex type
    #[arg(value_name = "IN.npy")]
    input: PathBuf,
    /// Gets complex64 values, in the same shape
    #[arg(value_name = "OUT.npy")]
    output: PathBuf,
    /// Run the inverse transform, which divides by the number of values in a frame
    #[arg(long)]
    inverse: bool,
    #[command(flatten)]
    engine: EngineFlags,
}

impl Fft {
    pub fn run(self) -> Result<()> {
        let output = npy::create(&self.output)?;
        let spinner = progress::spinner("reading");
        let array = Array::open(&self.input)?;
        let shape = array.shape().to_vec();
        let cannot = || format!("cannot transform {}", self.input.display());
        let transform = plan(&shape).with_context(cannot)?;
        let mut parts = read_complex(array)?;
        spinner.set_message("transforming");
        let frame = 2 * transform.width() * transform.height();
        let headroom = Vec::from_iter(parts.as_mut_slice().chunks_mut(frame).map(Headroom::make));
        let transformed = self.engine.run(|engine| {
            let data = parts.as_mut_slice();
            Ok(engine.scheduler.scope(|scope| self.transform(engine, &transform, scope.borrow_mut(data)))?)
        });
        transformed.with_context(cannot)?;
        let mut frames = headroom.into_iter().zip(parts.as_mut_slice().chunks_mut(frame));
        frames.try_for_each(|(headroom, frame)| headroom.undo(frame)).with_context(cannot)?;
        spinner.set_message("writing");
        npy::write(output, &shape, true, &[&parts])
    }

    fn transform(
        &self,
        engine: &Engine,
        transform: &Transform,
        data: View<'_, Complex32>,
    ) -> cerium::Result<()> {
        // A batch goes in pieces, so that it need not fit a device whole. A piece leaves room for working space.
        let frame = transform.width() * transform.height();
        let piece = engine.device_memory.map_or(1 << 28, |bytes| bytes / 8) / size_of::<Complex32>();
        for frames in data.chunks(frame * (piece / frame).max(1))? {
            let call = match self.inverse {
                true => transform.inverse_in_place(frames),
                false => transform.forward_in_place(frames),
            };
            engine.scheduler.spawn(call.on(engine.on))?;
        }
        engine.scheduler.wait_all()
    }
}

fn plan(shape: &[usize]) -> Result<Transform> {
    match *shape {
        [] | [.., 0] | [.., 0, _] => bail!("it has no axis to transform: its shape is {}", show_shape(shape)),
        [width] => Ok(Transform::new(width, 1)?),
        [.., height, width] => Ok(Transform::new(width, height)?),
    }
}

/// Pairs of real and imaginary parts.
fn read_complex(array: Array) -> Result<Samples> {
    if array.is_complex() {
        return array.read(Kind::F32);
    }
    let reals = array.read(Kind::F32)?;
    let mut parts = Samples::zeros(Kind::F32, 2 * reals.len());
    parts.set_plane(0, 2, &reals);
    Ok(parts)
}
