//! `cerium calc`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use cerium::formula::{Cell, Formula};

use crate::engine::{Engine, EngineFlags};
use crate::files::cannot_read;
use crate::output::Output;
use crate::progress;
use crate::table::{Dialect, Digits, Table};

/// Fill a spreadsheet formula down a CSV table, into a new column `result`
#[derive(clap::Args)]
#[command(after_help = "Examples:
  cerium calc prices.csv '=[unit price]*[quantity]'
  cerium calc prices.csv '=[@price]/SUM([price])'
  cerium calc log.csv '=AVERAGE(B2:B11)/$C$2' --output smooth.csv
  cerium calc preise.csv '=SUM(B$2:B2)' --decimal-comma")]
pub struct Calc {
    /// The table, with a header in row 1
    input: PathBuf,
    /// The formula for row 2; [name] is this row's cell under that header, and in SUM([name]) the whole column
    #[arg(allow_hyphen_values = true)]
    formula: String,
    /// Where to write the table [default: standard output]
    #[arg(long, value_name = "OUT.csv")]
    output: Option<PathBuf>,
    #[command(flatten)]
    dialect: Dialect,
    /// What the last row holds; needed only where it is labelled as a total and other rows would read it
    #[arg(long, value_name = "KIND")]
    last_row: Option<LastRow>,
    /// Write results so that they read back exactly, not in 15 significant digits
    #[arg(long)]
    exact: bool,
    /// Print the formula's OpenCL source instead, without reading the table
    #[arg(long, conflicts_with = "output")]
    print_kernel: bool,
    #[command(flatten)]
    engine: EngineFlags,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum LastRow {
    /// It is a row like the others
    Data,
    /// It is no part of the table, and gets no result
    Totals,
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
        let table = Table::open(&self.input, self.dialect, formula.columns())
            .with_context(|| cannot_read(&self.input))?;
        let warning = self.engine.run(|Engine { scheduler, on, .. }: &Engine| {
            let mut cells = table.read(scheduler).with_context(|| cannot_read(&self.input))?;
            let formula = formula.without_rows(cells.empty_rows).context("cannot skip the empty rows")?;
            let task = formula.task::<f64>("formula");
            let columns: Vec<_> = cells.columns.into_iter().map(|column| scheduler.buffer(column)).collect();
            let fill = |rows: usize| -> Result<Vec<f64>> {
                let (mut call, results) = (task.call(), scheduler.zeros::<f64>(rows)?);
                for column in &columns {
                    call = call.reads(column.slice(0..1 + rows)?);
                }
                scheduler.spawn(call.overwrites(&results).on(*on))?.wait()?;
                Ok(results.into_vec()?)
            };
            let results = fill(cells.rows.saturating_sub(usize::from(self.last_row == Some(LastRow::Totals))))?;
            if let (None, Some(line)) = (self.last_row, cells.totals_line) {
                let totals = format!("line {line} looks like a row of totals");
                if !fill(cells.rows - 1)?.into_iter().zip(&results).all(|(a, &b)| agree(a, b)) {
                    bail!(
                        "{}: {totals}, and would change the results of other rows; use --last-row totals to leave it \
                         out, or --last-row data to count it",
                        self.input.display()
                    );
                }
                cells.warning.get_or_insert(format!("{totals}; with --last-row totals it gets no result"));
            }
            drop(columns);
            // It would mix with a table that goes to the terminal.
            let _spinner = self.output.is_some().then_some(spinner);
            let digits = if self.exact { Digits::Exact } else { Digits::Significant };
            table.write(scheduler, cells.shape, results, digits, &mut output)?;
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

/// Whether two results are the same, as far as two workers give the same.
fn agree(a: f64, b: f64) -> bool {
    (a - b).abs() <= 1e-12 * a.abs() || Cell::from(a) == Cell::from(b)
}
