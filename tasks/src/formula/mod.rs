//! Spreadsheet formulas as tasks: written once, they run on every worker, with no OpenCL and no `unsafe`.
//!
//! See [`Formula`], and `docs/formulas.md` for the language.

mod builder;
mod cell;
mod column;
mod cpu;
mod device;
mod functions;
mod plan;
mod program;
mod range;
mod syntax;
mod task;
mod total;

use std::fmt;
use std::sync::{Arc, OnceLock};

pub use cell::{Cell, CellError, Real};
pub use column::Column;
pub use syntax::ParseError;

use crate::api::{Call, Task, View};
use plan::FormulaPlan;

/// One spreadsheet formula, to be filled down a table whose columns are buffers of `f64` or `f32`.
///
/// Row 1 is the header and the formula is written for row 2, so `A2` is this row's value in the first column, and
/// `SUM(A$2:A2)` is its running total. Parse it once and call it often: its kernel is built once for each device.
/// A clone shares all that.
#[derive(Clone)]
pub struct Formula {
    text: Arc<str>,
    /// The rows that its columns lack, which make another program of the same text.
    omitted: Arc<[i64]>,
    plan: Arc<FormulaPlan>,
    /// The tasks for `f32` and for `f64`.
    tasks: Arc<[OnceLock<Task>; 2]>,
}

impl Formula {
    /// Reads a formula. A leading `=` is optional.
    ///
    /// # Errors
    /// The formula is wrong or past a limit. The error points at the place, and converts to the scheduler's.
    pub fn parse(text: &str) -> Result<Self, ParseError> {
        let plan = Arc::new(FormulaPlan::new(syntax::parse(text, &[])?));
        Ok(Self { text: text.into(), omitted: Arc::default(), plan, tasks: Arc::default() })
    }

    /// The same formula, for columns that start with their cell of row 1 and so are one longer than the result.
    /// Otherwise that row is text.
    #[must_use]
    pub fn with_header_cells(&self) -> Self {
        let plan =
            Arc::new(FormulaPlan::new(program::Program { header_cells: true, ..self.plan.program.clone() }));
        Self { plan, tasks: Arc::default(), ..self.clone() }
    }

    /// The formula as it is written, for columns from which the rows with these numbers are left out. Fixed
    /// references follow their cells, as when a spreadsheet deletes rows, and a cell that is left out is empty.
    /// Relative references count the rows that remain.
    ///
    /// # Errors
    /// Ranges that go together no longer have one shape.
    pub fn without_rows(&self, rows: impl IntoIterator<Item = usize>) -> Result<Self, ParseError> {
        let below_header = rows.into_iter().filter_map(|row| i64::try_from(row).ok().filter(|&row| row > 1));
        let mut omitted: Vec<_> = below_header.map(|row| row - 1).collect();
        omitted.sort_unstable();
        omitted.dedup();
        let mut program = syntax::parse(&self.text, &omitted)?;
        program.header_cells = self.plan.program.header_cells;
        let plan = Arc::new(FormulaPlan::new(program));
        Ok(Self { text: self.text.clone(), omitted: omitted.into(), plan, tasks: Arc::default() })
    }

    /// Fills `result` from the columns A, B, C and so on. Those that the formula does not mention are left alone.
    ///
    /// Spawning fails if a column is missing or its length is not the result's. A column that is read only at fixed
    /// rows, as in `$C$2`, may have any length.
    pub fn call<'a, T: Real>(
        &self,
        columns: impl IntoIterator<Item = impl Into<View<'a, T>>>,
        result: impl Into<View<'a, T>>,
    ) -> Call<'a> {
        self.call_named(columns.into_iter().map(|column| ("", column)), result)
    }

    /// Like [`call`](Self::call), with a header for each column, by which `[unit price]` finds it.
    pub fn call_named<'a, T: Real>(
        &self,
        columns: impl IntoIterator<Item = (impl AsRef<str>, impl Into<View<'a, T>>)>,
        result: impl Into<View<'a, T>>,
    ) -> Call<'a> {
        let table: Vec<_> = columns.into_iter().map(|(header, cells)| (header, cells.into())).collect();
        let mut call = self.tasks[usize::from(T::IS_DOUBLE)].get_or_init(|| self.task::<T>("formula")).call();
        for column in self.columns() {
            let mut found = table
                .iter()
                .enumerate()
                .filter(|(index, (header, _))| column.matches(*index, header.as_ref()));
            call = match (found.next(), found.next(), column) {
                (Some((_, (_, cells))), None, _) => call.reads(*cells),
                (Some(_), Some(_), _) => {
                    return call.refuse(format!("more than one column is called {column}"));
                }
                (None, _, Column::Named(_)) => {
                    return call
                        .refuse(format!("no column is called {column}; `call_named` takes the headers"));
                }
                (None, ..) => {
                    return call.refuse(format!(
                        "the formula reads column {column}, past the {} given",
                        table.len()
                    ));
                }
            };
        }
        call.overwrites(result.into())
    }

    /// A task to register under `name`. It reads each of [`columns`](Self::columns), and overwrites the result.
    pub fn task<T: Real>(&self, name: &str) -> Task {
        task::build(T::IS_DOUBLE, name, self)
    }

    /// The columns that it reads: letters in alphabetical order, and then names in the order of the text.
    pub fn columns(&self) -> &[Column] {
        &self.plan.program.columns
    }

    /// The OpenCL C that a device is given.
    pub fn opencl_source<T: Real>(&self) -> String {
        let source = self.plan.kernels.source::<T>(&self.plan.program);
        source.expand().expect("the generated source has no pragmas of ours, and its helpers' names differ")
    }
}

impl std::str::FromStr for Formula {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        Self::parse(text)
    }
}

impl fmt::Display for Formula {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl fmt::Debug for Formula {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Formula").field(&self.text).finish()
    }
}
