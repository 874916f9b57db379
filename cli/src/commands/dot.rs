//! `cerium dot`

use std::fmt::{Display, LowerExp};
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail, ensure};
use cerium::dot::exact::{self, I192};
use cerium::dot::{self, Float, f16};

use crate::engine::{Engine, EngineFlags};
use crate::files::npy::{self, Array};
use crate::files::{Kind, Samples, show_shape};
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
    input: PathBuf,
    /// An array of the same shape
    #[arg(value_name = "B.npy")]
    second_input: PathBuf,
    /// Gets the products, as i64 for integers, or else in the wider float type [default: print them, one to a line]
    #[arg(value_name = "OUT.npy")]
    output: Option<PathBuf>,
    #[command(flatten)]
    engine: EngineFlags,
}

impl Dot {
    pub fn run(self) -> Result<()> {
        let file = self.output.as_deref().map(npy::create).transpose()?;
        let (a, b) = (Array::open(&self.input)?, Array::open(&self.second_input)?);
        let cannot =
            || format!("cannot multiply {} and {}", self.input.display(), self.second_input.display());
        check(&a, &b).with_context(cannot)?;
        let (shape, kind) = (a.shape().to_vec(), result_kind(a.kind(), b.kind()));
        let width = shape.get(1).copied();
        // The library would round each row's product to f16, where it may not fit.
        let read_as = if kind == Kind::F16 && width.is_some() { Kind::F32 } else { kind };

        let spinner = progress::spinner("multiplying");
        let (a, b) = (a.read(read_as)?, b.read(read_as)?);
        let products = self.engine.run(|engine| match read_as {
            Kind::I64 => multiply_integers(engine, width, a.as_slice(), b.as_slice()),
            Kind::F16 => multiply::<f16>(engine, width, a.as_slice(), b.as_slice(), Kind::F32),
            Kind::F32 => multiply::<f32>(engine, width, a.as_slice(), b.as_slice(), Kind::F32),
            _ => multiply::<f64>(engine, width, a.as_slice(), b.as_slice(), Kind::F64),
        });
        let mut products = products.with_context(cannot)?;
        drop(spinner);

        let Some(file) = file else { return print(&products) };
        if kind == Kind::F16 {
            let narrowed = products.to_float(kind).map_err(|error| anyhow!("{error}: omit OUT to print it"));
            products = narrowed.with_context(cannot)?;
        }
        npy::write(file, &shape[..shape.len() - 1], false, &[&products])
    }
}

/// The narrowest type that holds every value of both, as NumPy chooses it, except that integers get i64.
fn result_kind(a: Kind, b: Kind) -> Kind {
    let float_size = |kind: Kind| if kind.is_float() { kind.size() } else { (2 * kind.size()).max(4) };
    match float_size(a).max(float_size(b)) {
        _ if !a.is_float() && !b.is_float() => Kind::I64,
        2 => Kind::F16,
        4 => Kind::F32,
        _ => Kind::F64,
    }
}

/// The product of each row of `width` values, or of the whole vectors, in the type `kind` that the library gives.
fn multiply<T: Float + Into<f64>>(
    engine: &Engine,
    width: Option<usize>,
    a: &[T],
    b: &[T],
    kind: Kind,
) -> Result<Samples> {
    let scheduler = &engine.scheduler;
    let mut products = Samples::zeros(kind, width.map_or(1, |width| a.len() / width));
    scheduler.scope(|scope| {
        let (a, b) = (scope.borrow(a), scope.borrow(b));
        match width {
            Some(width) => {
                dot::spawn_rows(scheduler, width, a, b, scope.borrow_mut(products.as_mut_slice()), engine.on)
            }
            None => dot::spawn_product(scheduler, a, b, scope.borrow_mut(products.as_mut_slice()), engine.on),
        }?
        .wait()
    })?;

    let (width, mut row, mut overflows) = (width.unwrap_or(a.len()), 0, false);
    let is_finite = |values: &[T]| values.iter().all(|&value| value.into().is_finite());
    products.for_each_pixel(1, |product| {
        let terms = row * width..(row + 1) * width;
        overflows |= !product[0].is_finite() && is_finite(&a[terms.clone()]) && is_finite(&b[terms]);
        row += 1;
    });
    ensure!(!overflows, "a product or a sum is too large for {}", kind.name());
    Ok(products)
}

fn multiply_integers(engine: &Engine, width: Option<usize>, a: &[i64], b: &[i64]) -> Result<Samples> {
    let scheduler = &engine.scheduler;
    let sums = scheduler.zeros::<I192>(width.map_or(1, |width| a.len() / width))?;
    scheduler.scope(|scope| {
        let (a, b) = (scope.borrow(a), scope.borrow(b));
        match width {
            Some(width) => exact::spawn_rows(scheduler, width, a, b, &sums, engine.on),
            None => exact::spawn_product(scheduler, a, b, &sums, engine.on),
        }?
        .wait()
    })?;
    let mut products = Samples::zeros(Kind::I64, sums.len());
    for (product, sum) in products.as_mut_slice::<i64>().iter_mut().zip(sums.read()?.iter()) {
        *product =
            sum.narrow().context("the result is too large for i64; save an array as floats to round it")?;
    }
    Ok(products)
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

fn print(products: &Samples) -> Result<()> {
    let mut output = Output::stdout();
    match products.kind() {
        Kind::I64 => products.as_slice::<i64>().iter().try_for_each(|value| writeln!(output, "{value}")),
        Kind::F32 => products.as_slice::<f32>().iter().try_for_each(|&value| print_float(&mut output, value)),
        _ => products.as_slice::<f64>().iter().try_for_each(|&value| print_float(&mut output, value)),
    }?;
    output.commit()
}

/// Prints a number so that it reads back exactly, with an exponent where plain digits would be too many.
fn print_float(output: &mut Output, value: impl Copy + Display + LowerExp + Into<f64>) -> io::Result<()> {
    let size = f64::abs(value.into());
    match size == 0.0 || (1e-5..1e16).contains(&size) {
        true => writeln!(output, "{value}"),
        false => writeln!(output, "{value:e}"),
    }
}
