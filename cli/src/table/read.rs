//! Reads the columns that a formula needs.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use cerium::Scheduler;
use cerium::formula::Cell;

use super::cells::{COMMA, Convention, Meaning, POINT, Side};
use super::conventions::Evidence;
use super::records::{Record, line_at};
use super::write::Shape;
use super::{Table, make_room};

const CONVENTIONS: [Convention; 2] = [Convention::DecimalMark, Convention::DateOrder];
/// What a row of totals starts with.
const TOTAL_WORDS: &str = "total totals totale totaal sum summe somme suma gesamt итого 合计 合計";

/// The cells of a formula's columns. Empty rows are not among them.
pub struct Cells {
    /// Each starts with its cell of the header.
    pub columns: Vec<Vec<f64>>,
    pub rows: usize,
    /// The numbers of the empty rows, the header being row 1.
    pub empty_rows: Vec<usize>,
    /// The line of the last row, if its label says that it holds totals.
    pub totals_line: Option<usize>,
    pub shape: Shape,
    /// About a doubtful header, or else the first cell that has a digit and no value, such as `12 kg`.
    pub warning: Option<String>,
}

/// What some rows hold.
#[derive(Default)]
struct Rows {
    columns: Vec<Vec<f64>>,
    /// For each convention and column.
    evidence: [Vec<Evidence>; 2],
    /// The rows that are not empty, in each piece.
    filled: Vec<usize>,
    /// The indices of the others among all.
    empty: Vec<usize>,
    count: usize,
    width: usize,
    last_row_start: Option<usize>,
    /// The start of its row, its place there, and what it counts as.
    first_unread: Option<(usize, usize, Cell)>,
}

impl Rows {
    fn new(columns: Vec<Vec<f64>>) -> Self {
        let evidence = CONVENTIONS.map(|_| vec![Evidence::default(); columns.len()]);
        Self { columns, evidence, ..Self::default() }
    }

    fn extend(&mut self, later: Self) -> Result<()> {
        for (all, more) in self.columns.iter_mut().zip(later.columns) {
            make_room(all, more.len())?;
            all.extend(more);
        }
        for (all, more) in self.evidence.iter_mut().flatten().zip(later.evidence.into_iter().flatten()) {
            all.extend(more);
        }
        make_room(&mut self.empty, later.empty.len())?;
        self.empty.extend(later.empty.iter().map(|index| self.count + index));
        self.filled.extend(later.filled);
        self.count += later.count;
        self.width = self.width.max(later.width);
        self.last_row_start = later.last_row_start.or(self.last_row_start);
        self.first_unread = self.first_unread.or(later.first_unread);
        Ok(())
    }
}

/// For each convention and column.
type Sides = [Vec<Option<Side>>; 2];

impl Table {
    pub fn read(self: &Arc<Self>, scheduler: &Scheduler) -> Result<Cells> {
        // A cell anywhere may show how its column is written, so a column that was read in the wrong way is read again.
        let tried =
            CONVENTIONS.map(|convention| vec![self.dialect.side(convention); self.layout.places.len()]);
        let mut rows = self.read_rows(scheduler, tried.clone())?;
        let [marks, orders] =
            CONVENTIONS.map(|convention| self.settle(convention, &rows.evidence[convention as usize]));
        let sides = [marks?, orders?];
        let has_mark = |mark| sides[Convention::DecimalMark as usize].contains(&Some(mark));
        let decimal_comma = self.dialect.decimal_comma
            || !self.dialect.decimal_point
                && !has_mark(POINT)
                && (has_mark(COMMA) || self.layout.usual_mark == Some(COMMA));
        let changes = tried.iter().flatten().zip(sides.iter().flatten());
        let is_misread = changes.zip(rows.evidence.iter().flatten()).any(|((tried, side), evidence)| {
            evidence.doubtful.is_some() && tried.unwrap_or(0) != side.unwrap_or(0)
        });
        if is_misread {
            drop(rows);
            rows = self.read_rows(scheduler, sides)?;
        }

        let title = "row 1 was taken as the header; if it is a title, name the columns as [name]";
        let warning = self.layout.header_may_be_title.then(|| title.into());
        rows.empty.iter_mut().for_each(|index| *index += 2);
        let totals_start = rows.last_row_start.filter(|&start| holds_totals(&self.row(start)));
        Ok(Cells {
            columns: rows.columns,
            rows: rows.filled.iter().sum(),
            empty_rows: rows.empty,
            totals_line: totals_start.map(|start| line_at(&self.text, start)),
            shape: Shape { rows_by_piece: rows.filled, width: rows.width, decimal_comma },
            warning: warning.or_else(|| rows.first_unread.map(|unread| self.unread(unread))),
        })
    }

    fn read_rows(self: &Arc<Self>, scheduler: &Scheduler, sides: Sides) -> Result<Rows> {
        let header = &self.layout.header;
        let tops = self.layout.places.iter().map(|&place| vec![self.header_cell(&header.cell(place)).into()]);
        let mut rows = Rows { width: header.width(), ..Rows::new(tops.collect()) };
        let read_piece = move |table: &Self, index| table.read_piece(index, &sides);
        self.for_pieces(scheduler, "read_csv", read_piece, |piece| rows.extend(piece))?;
        Ok(rows)
    }

    /// A header is a name unless it is a bare number: `SUM(B:B)` must not add `USD 1000` or `2024-01-31`.
    fn header_cell(&self, text: &str) -> Cell {
        let mark = self.dialect.side(Convention::DecimalMark);
        match Meaning::of_number(text).filter(|_| !text.contains(char::is_alphabetic)) {
            _ if text.is_empty() => Cell::Empty,
            Some(Meaning::Certain(cell)) => cell,
            Some(Meaning::Depends(_, [Some(number), None] | [None, Some(number)])) => Cell::Number(number),
            Some(Meaning::Depends(_, values)) => {
                mark.and_then(|mark| values[mark]).map_or(Cell::Text, Cell::Number)
            }
            _ => Cell::Text,
        }
    }

    fn read_piece(&self, index: usize, sides: &Sides) -> Result<Rows> {
        let places = &self.layout.places;
        let mut rows = Rows::new(vec![Vec::new(); places.len()]);
        self.for_rows(index, |row| {
            let (start, filled) = (row.span.start, row.filled());
            if filled > self.layout.header.width() {
                return Err(self.too_wide(row));
            }
            (rows.count, rows.width) = (rows.count + 1, rows.width.max(row.width()));
            if filled == 0 {
                make_room(&mut rows.empty, 1)?;
                rows.empty.push(rows.count - 1);
                return Ok(());
            }
            rows.last_row_start = Some(start);
            for (column, &place) in places.iter().enumerate() {
                let cell = match Meaning::of(&row.cell(place)) {
                    Meaning::Certain(cell) => cell,
                    Meaning::Unread(cell) => {
                        rows.first_unread.get_or_insert((start, place, cell));
                        cell
                    }
                    Meaning::Depends(convention, values) => {
                        rows.evidence[convention as usize][column].note(values, start);
                        let side = sides[convention as usize][column].unwrap_or(0);
                        values[side].or(values[1 - side]).map_or(Cell::Text, Cell::Number)
                    }
                };
                make_room(&mut rows.columns[column], 1)?;
                rows.columns[column].push(cell.into());
            }
            Ok(())
        })?;
        rows.filled.push(rows.count - rows.empty.len());
        Ok(rows)
    }

    fn unread(&self, (row_start, place, cell): (usize, usize, Cell)) -> String {
        let what = match cell {
            Cell::Text => "is text, so it is #VALUE! alone and skipped in a range",
            _ if self.cell(row_start, place).contains(char::REPLACEMENT_CHARACTER) => {
                "is not UTF-8, so it is #VALUE!; save the file as UTF-8"
            }
            _ => "is not read as a number, an amount, a date or a time, so it is #VALUE!",
        };
        format!("{} {what}", self.describe(row_start, place))
    }

    fn too_wide(&self, row: &Record) -> anyhow::Error {
        let header = &self.layout.header;
        let [line, header_line] = [row, header].map(|row| line_at(&self.text, row.span.start));
        anyhow!(
            "line {line} has {} cells, but the header on line {header_line} has {}. If the header is further down, name \
             the columns as [name]; if cells are cut wrongly, use --delimiter or --decimal-comma, or put them in quotes",
            row.filled(),
            header.width()
        )
    }
}

fn holds_totals(row: &Record) -> bool {
    let label = row.cells().find(|cell| !cell.is_empty()).unwrap_or_default().to_lowercase();
    let mut words = label.trim_start_matches("grand ").split(|c: char| !c.is_alphanumeric());
    words.next().is_some_and(|first| TOTAL_WORDS.split(' ').any(|word| word == first))
}
