//! `cerium calc`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result};
use cerium::formula::Formula;

use crate::engine::{Engine, EngineFlags};
use crate::files::cannot_read;
use crate::output::Output;
use crate::progress;
use crate::table::{Dialect, Table};

/// Fill a spreadsheet formula down a CSV table, into a new column `result`
#[derive(clap::Args)]
#[command(after_help = "Examples:
  cerium calc prices.csv '=[unit price]*[quantity]'
  cerium calc log.csv '=AVERAGE(B2:B11)/$C$2' --output smooth.csv
  cerium calc preise.csv '=SUM(B$2:B2)' --decimal-comma")]
pub struct Calc {
    /// The table, with a header in row 1
    input: PathBuf,
    /// The formula for row 2; [name] is this row's cell under that header
    #[arg(allow_hyphen_values = true)]
    formula: String,
    /// Where to write the table [default: standard output]
    #[arg(long, value_name = "OUT.csv")]
    output: Option<PathBuf>,
    /// What separates the cells: one character, or `tab` [default: found from the header]
    #[arg(long, value_name = "C", value_parser = delimiter)]
    delimiter: Option<u8>,
    /// Numbers in the table are written like 1,5
    #[arg(long)]
    decimal_comma: bool,
    /// Numbers in the table are written like 1.5; needed only where no cell shows it
    #[arg(long, conflicts_with = "decimal_comma")]
    decimal_point: bool,
    /// Print the formula's OpenCL source instead, without reading the table
    #[arg(long, conflicts_with = "output")]
    print_kernel: bool,
    #[command(flatten)]
    engine: EngineFlags,
}

fn delimiter(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        &[byte] if !byte.is_ascii_alphanumeric() && !b"\"\r\n".contains(&byte) => Ok(byte),
        _ => Err("expected `tab`, or one ASCII character that is not a letter, a digit or a quote"),
    }
}

impl Calc {
    pub fn run(self) -> Result<()> {
        let formula = Formula::parse(&self.formula).context("cannot use the formula")?.with_header_cells();
        let mut output = Output::create_or_stdout(self.output.as_deref())?;
        if self.print_kernel {
            output.write_all(formula.opencl_source::<f64>().as_bytes())?;
            return output.commit();
        }
        let spinner = progress::spinner("calculating");
        let dialect = Dialect {
            delimiter: self.delimiter,
            decimal_comma: self.decimal_comma,
            decimal_point: self.decimal_point,
        };
        let table =
            Table::open(&self.input, dialect, formula.columns()).with_context(|| cannot_read(&self.input))?;
        let warning = self.engine.run(|Engine { scheduler, on, .. }: &Engine| {
            let cells = table.read(scheduler).with_context(|| cannot_read(&self.input))?;
            let columns: Vec<_> = cells.columns.into_iter().map(|column| scheduler.buffer(column)).collect();
            let results = scheduler.zeros::<f64>(cells.shape.rows())?;
            let call =
                columns.iter().fold(formula.task::<f64>("formula").call(), |call, column| call.reads(column));
            scheduler.spawn(call.overwrites(&results).on(*on))?.wait()?;
            drop(columns);
            // It would mix with a table that goes to the terminal.
            let _spinner = self.output.is_some().then_some(spinner);
            table.write(scheduler, &cells.shape, results.into_vec()?, &mut output)?;
            Ok(cells.warning)
        })?;
        output.commit()?;
        if let Some(warning) = warning {
            // The result is written, so a closed standard error is no failure.
            let _ = writeln!(std::io::stderr(), "cerium: warning: {}: {warning}", self.input.display());
        }
        Ok(())
    }
}
