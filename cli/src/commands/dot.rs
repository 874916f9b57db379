//! `cerium dot`

use std::fmt::{Display, LowerExp};
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use cerium::dot::{self, Float, f16};

use crate::engine::EngineFlags;
use crate::files::npy::{self, Array};
use crate::files::{Kind, Number, show_shape};
use crate::output::Output;
use crate::progress;

/// Multiply two 1-D arrays into one number, or two n × k arrays (k up to 4) into n
#[derive(clap::Args)]
#[command(after_help = "Examples:
  cerium dot prices.npy amounts.npy
  cerium dot normals.npy lights.npy shading.npy --on gpu")]
pub struct Dot {
    /// An array of real numbers
    #[arg(value_name = "A.npy")]
    a: PathBuf,
    /// An array of the same shape
    #[arg(value_name = "B.npy")]
    b: PathBuf,
    /// Gets the products, in the wider type of the two arrays [default: print them, one to a line]
    #[arg(value_name = "OUT.npy")]
    output: Option<PathBuf>,
    #[command(flatten)]
    engine: EngineFlags,
}

impl Dot {
    pub fn run(self) -> Result<()> {
        let file = self.output.as_deref().map(npy::create).transpose()?;
        let (a, b) = (Array::open(&self.a)?, Array::open(&self.b)?);
        check(&a, &b).with_context(|| self.cannot())?;
        match (a.kind(), b.kind()) {
            (Kind::F64 | Kind::Extended, _) | (_, Kind::F64 | Kind::Extended) => {
                self.multiply::<f64>(a, b, file)
            }
            (Kind::F16, Kind::F16) => self.multiply::<f16>(a, b, file),
            _ => self.multiply::<f32>(a, b, file),
        }
    }

    fn cannot(&self) -> String {
        format!("cannot multiply {} and {}", self.a.display(), self.b.display())
    }

    fn multiply<T>(&self, a: Array, b: Array, file: Option<Output>) -> Result<()>
    where
        T: Float + Number + Printed,
        T::Sum: Printed,
    {
        let spinner = progress::spinner("multiplying");
        let shape = a.shape().to_vec();
        let (a, b) = (a.read::<T>()?, b.read::<T>()?);
        if let [rows, width] = shape[..] {
            let products = self.engine.run(|engine| {
                let scheduler = &engine.scheduler;
                let (a, b, out) = (scheduler.buffer(a), scheduler.buffer(b), scheduler.zeros::<T>(rows)?);
                dot::spawn_rows(scheduler, width, &a, &b, &out, engine.on)?.wait()?;
                Ok(out.into_vec()?)
            });
            let products = products.with_context(|| self.cannot())?;
            drop(spinner);
            file.map_or_else(|| print(&products), |file| npy::write(file, &[rows], &products))
        } else {
            let sum = self.engine.run(|engine| {
                let scheduler = &engine.scheduler;
                let (a, b, out) = (scheduler.buffer(a), scheduler.buffer(b), scheduler.zeros::<T::Sum>(1)?);
                dot::spawn_product(scheduler, &a, &b, &out, engine.on)?.wait()?;
                Ok(out.into_vec()?)
            });
            let sum = sum.with_context(|| self.cannot())?;
            drop(spinner);
            let Some(file) = file else { return print(&sum) };
            let wide: f64 = sum[0].into();
            let kept =
                T::narrow(wide).with_context(|| format!("{wide} is too large for f16: omit OUT to print it"));
            npy::write(file, &[], &[kept.with_context(|| self.cannot())?])
        }
    }
}

fn check(a: &Array, b: &Array) -> Result<()> {
    ensure!(!a.is_complex() && !b.is_complex(), "the numbers must be real, not complex");
    let (first, second) = (show_shape(a.shape()), show_shape(b.shape()));
    ensure!(a.shape() == b.shape(), "their shapes differ: {first} and {second}");
    match a.shape() {
        [_] | [_, 1..=4] => Ok(()),
        _ => bail!("their shape is {first}, not 1-D or n × k with k from 1 to 4"),
    }
}

trait Printed: Copy + Display + LowerExp + Into<f64> {}

impl<T: Copy + Display + LowerExp + Into<f64>> Printed for T {}

/// Prints numbers so that they read back exactly, with an exponent where plain digits would be too many.
fn print<T: Printed>(values: &[T]) -> Result<()> {
    let mut output = Output::stdout();
    for &value in values {
        let size = f64::abs(value.into());
        match size == 0.0 || (1e-5..1e16).contains(&size) {
            true => writeln!(output, "{value}")?,
            false => writeln!(output, "{value:e}")?,
        }
    }
    output.commit()
}
