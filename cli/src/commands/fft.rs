//! `cerium fft`

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use cerium::View;
use cerium::fft::{Complex, Real, Transform};

use crate::engine::{Engine, EngineFlags};
use crate::files::npy::{self, Array};
use crate::files::{Kind, Samples, show_shape};
use crate::headroom::{Headroom, peak};
use crate::{progress, usage};

/// Fourier-transform an array, as numpy.fft does
#[derive(clap::Args)]
#[command(after_help = "Examples:
  cerium fft signal.npy spectrum.npy
  cerium fft volume.npy spectrum.npy --axes 0,1,2
  cerium fft spectrum.npy signal.npy --inverse --on gpu")]
pub struct Fft {
    /// An array of any real or complex type
    #[arg(value_name = "IN.npy")]
    input: PathBuf,
    /// Gets the same shape, as complex128 if IN has more digits than f32 holds, and otherwise as complex64
    #[arg(value_name = "OUT.npy")]
    output: PathBuf,
    /// The axes to transform, from 0, or from -1 for the last [default: the last two, or the only one]
    #[arg(long, value_name = "A,B", value_delimiter = ',', allow_hyphen_values = true)]
    axes: Vec<isize>,
    /// Run the inverse transform, which divides by the lengths of those axes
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
        let axes = self.axes(&shape).with_context(cannot)?;
        let mut parts = read_complex(array)?;
        spinner.set_message("transforming");
        let transformed = match parts.kind() {
            Kind::F32 => self.transform::<f32>(&shape, &axes, parts.as_mut_slice()),
            _ => self.transform::<f64>(&shape, &axes, parts.as_mut_slice()),
        };
        transformed.with_context(cannot)?;
        spinner.set_message("writing");
        npy::write(output, &shape, true, &[&parts])
    }

    /// In ascending order, and at least one.
    fn axes(&self, shape: &[usize]) -> Result<Vec<usize>> {
        let index = |&axis: &isize| {
            let index =
                if axis < 0 { shape.len().checked_add_signed(axis) } else { usize::try_from(axis).ok() };
            let index = index.filter(|&index| index < shape.len());
            index.with_context(|| format!("it has no axis {axis}: its shape is {}", show_shape(shape)))
        };
        let mut axes = match self.axes[..] {
            [] => Vec::from_iter(shape.len().saturating_sub(2)..shape.len()),
            _ => self.axes.iter().map(index).collect::<Result<_>>()?,
        };
        axes.sort_unstable();
        if let Some(pair) = axes.windows(2).find(|pair| pair[0] == pair[1]) {
            return Err(usage(format!("--axes names axis {} twice", pair[0])));
        }
        if axes.first().is_none_or(|&first| shape[first..].contains(&0)) {
            bail!("it has no axis to transform: its shape is {}", show_shape(shape));
        }
        Ok(axes)
    }

    /// The axes before the first that is transformed count frames.
    fn transform<T: Real>(&self, shape: &[usize], axes: &[usize], parts: &mut [T]) -> Result<()> {
        let transform = Transform::<T>::along(
            &shape[axes[0]..],
            &Vec::from_iter(axes.iter().map(|axis| axis - axes[0])),
        )?;
        let frame = 2 * transform.width() * transform.height();
        let headroom = Vec::from_iter(parts.chunks_mut(frame).map(|frame| {
            let peak = peak(frame);
            Headroom::make(frame, peak)
        }));
        self.engine.run(|engine| {
            let data = bytemuck::cast_slice_mut(parts);
            Ok(engine.scheduler.scope(|scope| self.spawn(engine, &transform, scope.borrow_mut(data)))?)
        })?;
        Ok(headroom
            .into_iter()
            .zip(parts.chunks_mut(frame))
            .try_for_each(|(headroom, frame)| headroom.undo(frame))?)
    }

    fn spawn<T: Real>(
        &self,
        engine: &Engine,
        transform: &Transform<T>,
        data: View<'_, Complex<T>>,
    ) -> cerium::Result<()> {
        // A batch goes in pieces, so that it need not fit a device whole. A piece leaves room for working space.
        let frame = transform.width() * transform.height();
        let piece = engine.device_memory.map_or(1 << 28, |bytes| bytes / 8) / size_of::<Complex<T>>();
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

/// Pairs of real and imaginary parts.
fn read_complex(array: Array) -> Result<Samples> {
    let kind = array.kind().precision();
    if array.is_complex() {
        return array.read(kind);
    }
    let reals = array.read(kind)?;
    let mut parts = Samples::zeros(kind, 2 * reals.len());
    parts.set_plane(0, 2, &reals);
    Ok(parts)
}
