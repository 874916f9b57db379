//! One trip through memory, and the source of its kernel.
//!
//! Callers add their own statements to a pass. These see the value `z`, its line `across`, and its index in that
//! line as `i + c`, of which `c` is a compile-time constant. They reach memory by `FROM` and `TO`.

use std::collections::BTreeSet;

use super::array::{Array, Layout, Orientation};
use super::butterfly;
use super::geometry::Geometry;

/// A table of constants that a kernel reads.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Constants {
    /// For each (radix, span) in turn, e^(−2πi·jk/(radix·span)) at (k − 1)·span + j.
    Twiddles(Vec<(usize, usize)>),
    /// e^(−2πik/n) for k < `fine`, then for every multiple of `fine` below n.
    Roots { n: usize, fine: usize },
    /// e^(−πik²/n).
    Chirp(usize),
    /// The transform of the chirp's conjugate, wrapped round to length `padded`, over `padded`.
    ChirpSpectrum { n: usize, padded: usize },
    /// The filter's own gains, over the number of points, in matrices of this layout.
    Gains { layout: Layout, real: bool },
}

/// Statements that run on each value, with the tables and macros that they use.
#[derive(Clone, Debug, Default)]
pub(super) struct Snippet {
    pub statements: String,
    pub tables: Vec<(&'static str, Constants)>,
    pub macros: String,
    /// They read `gains`, which is an argument of the task.
    pub reads_gains: bool,
}

impl Snippet {
    pub fn new(statements: impl Into<String>) -> Self {
        Self { statements: statements.into(), ..Self::default() }
    }

    pub fn reading(mut self, name: &'static str, table: Constants) -> Self {
        self.tables.push((name, table));
        self
    }

    /// Lets the statements call `NAME(e)` for e^(−2πie/n), e < n.
    pub fn with_roots(mut self, name: &'static str, n: usize) -> Self {
        let fine = if n <= 16384 { n } else { n.isqrt().next_power_of_two() };
        let root =
            if fine == n { format!("ROOT({name}, e)") } else { format!("SPLIT_ROOT({name}, {fine}u, e)") };
        self.macros += &format!("#define {}(e) {root}\n", name.to_uppercase());
        self.reading(name, Constants::Roots { n, fine })
    }

    /// Puts the statements where `template` has `@`.
    pub fn within(mut self, template: &str) -> Self {
        self.statements = template.replace('@', &self.statements);
        self
    }
}

/// The lines that a pass works on.
#[derive(Clone, Copy, Debug)]
pub(super) struct Pieces {
    pub direction: Orientation,
    /// Rows or columns in a matrix, and matrices in a frame. A kernel knows its matrix as `frame`.
    pub count: usize,
    pub matrices: usize,
    /// The pieces into which each is cut. A kernel knows its piece as `piece`.
    pub pieces: usize,
}

/// A finished kernel, named `pass`. Its parameters are `from`, `to`, the gains if it reads them, the tables, then [`SCALARS`].
#[derive(Debug)]
pub(super) struct KernelPass {
    pub source: String,
    pub from: Array,
    pub to: Array,
    pub tables: Vec<Constants>,
    pub reads_gains: bool,
    pub matrices: usize,
    pub work_items: usize,
    lanes: usize,
    lines_per_frame: usize,
}

const SCALARS: &str = "ulong first_frame, uint frames, ulong ring_start, ulong ring_width";

impl KernelPass {
    pub fn global_size(&self, frames: usize) -> usize {
        (frames * self.matrices * self.lines_per_frame).div_ceil(self.lanes) * self.work_items
    }
}

/// A pass that is being written.
pub(super) struct Draft {
    geometry: Geometry,
    lines: Pieces,
    from: Array,
    code: Snippet,
    twiddles: Vec<(usize, usize)>,
    /// The distance in the line between neighbouring values of a piece.
    spacing: usize,
    shared_in_use: bool,
}

impl Draft {
    pub fn new(geometry: Geometry, lines: Pieces, from: Array) -> Self {
        let code = Snippet::new("int i = piece + t * PIECES;\n");
        Self {
            geometry,
            lines,
            from,
            code,
            twiddles: Vec::new(),
            spacing: lines.pieces,
            shared_in_use: false,
        }
    }

    fn push(&mut self, statement: &str) {
        self.code.statements += statement;
        self.code.statements.push('\n');
    }

    /// Runs `code` on every value. It also sees the value's index in its piece, `t + slot`.
    pub fn map(&mut self, code: Snippet) {
        let (radix, spacing) = (self.geometry.radices[0], self.spacing);
        self.push(&format!(
            "EACH({radix}) {{\nconst int slot = SLOT({radix}), c = slot * {spacing};\n\
             real2 z = VALUE({radix});\n{}\nVALUE({radix}) = z;\n}}",
            code.statements
        ));
        self.code.reads_gains |= code.reads_gains;
        if !self.code.macros.contains(&code.macros) {
            self.code.macros += &code.macros;
        }
        for table in code.tables {
            if !self.code.tables.contains(&table) {
                self.code.tables.push(table);
            }
        }
    }

    /// Transforms each piece, as the step of a longer transform that joins transforms of length `span`.
    pub fn transform(&mut self, span: usize) {
        let Geometry { rows, split, .. } = self.geometry;
        let (radices, cells) = (self.geometry.radices.clone(), self.geometry.cells());
        let parts: &[_] = if split { &["real, .x", "real, .y"] } else { &["real2, "] };
        let mut done = 1;
        for (stage, &radix) in radices.iter().enumerate() {
            // Once a picture's columns are done, its rows begin afresh, side by side.
            let unit = if done >= rows { rows } else { 1 };
            if done > unit {
                // A second transform gets entries of its own. Were they the same, compilers would keep the first
                // one's in registers.
                let first: usize = self.twiddles.iter().map(|(radix, span)| (radix - 1) * span).sum();
                self.push(&format!("TWIDDLE({radix}, {}, {unit}, {first})", done / unit));
                self.twiddles.push((radix, done / unit));
            }
            self.push(&format!("BUTTERFLIES({radix}) dft{radix}(v + b * {radix});"));
            let pad = self.geometry.padding(radix, done);
            for part in parts {
                let exchange = match radices.get(stage + 1) {
                    Some(next) => format!("EXCHANGE({part}, {radix}, {done}, {next}, {pad}, {cells})"),
                    None if rows > 1 => format!("TRANSPOSE({part}, {radix}, {rows}, {cells})"),
                    None => break,
                };
                self.claim_shared();
                self.push(&exchange);
            }
            done *= radix;
        }
        // The values now lie as the last radix left them, which is how a transform in the opposite order starts.
        self.geometry.radices.reverse();
        self.push(&format!("i = (piece / {span} * LENGTH + t) * {span} + piece % {span};"));
        self.spacing = span;
    }

    /// Waits until everyone has read what local memory held.
    fn claim_shared(&mut self) {
        if std::mem::replace(&mut self.shared_in_use, true) {
            self.push("SYNC;");
        }
    }

    /// Runs `store` on the first half of a line of `n` values, with value n − (i + c) as `mirror`.
    pub fn fold(&mut self, n: usize, store: Snippet) {
        self.claim_shared();
        self.map(Snippet::new(format!("if (i + c > {n} / 2 && i + c < {n}) MIRROR({n} - i - c) = z;")));
        self.push("SYNC;");
        self.map(store.within(&format!(
            "if (live && i + c <= {n} / 2) {{\n\
             const real2 mirror = i + c == 0 || 2 * (i + c) == {n} ? z : MIRROR(i + c);\n@\n}}"
        )));
    }

    /// The reverse of [`Self::fold`]: `load` sets both `z` and `mirror`.
    pub fn unfold(&mut self, n: usize, load: Snippet) {
        self.claim_shared();
        self.map(load.within(&format!(
            "if (i + c <= {n} / 2) {{\nreal2 mirror = ZERO;\nif (live) {{\n@\n}}\nMIRROR(i + c) = mirror;\n}}"
        )));
        self.push("SYNC;");
        self.map(Snippet::new(format!("if (i + c > {n} / 2 && i + c < {n}) z = MIRROR({n} - i - c);")));
    }

    pub fn finish(mut self, to: Array) -> KernelPass {
        let Geometry { length, threads, lanes, interleaved, turns, .. } = self.geometry;
        let Pieces { direction, count, matrices, pieces } = self.lines;
        if !self.twiddles.is_empty() {
            self.code.tables.push(("twiddles", Constants::Twiddles(self.twiddles)));
        }
        // Whole work-groups to a frame keep them aligned with its tiles.
        let padded = if count >= 8 * lanes { count.next_multiple_of(lanes) } else { count };
        let lines_per_frame = padded * pieces;
        let (across, piece) = match direction {
            Orientation::Rows => (format!("line / PIECES % {padded}"), "line % PIECES".to_owned()),
            Orientation::Columns => (format!("line % {padded}"), format!("line / {padded} % PIECES")),
        };
        let live = match (lines_per_frame.is_multiple_of(lanes), padded == count) {
            (true, true) => "true".to_owned(),
            _ => format!("frame < frames && across < {count}"),
        };
        let (from_parameter, from_accessor) = self.from.declare("from", "const", direction);
        let (to_parameter, to_accessor) = to.declare("to", "", direction);
        let (mut table_parameters, mut table_starts) = match self.code.reads_gains {
            true => ("SLICE(const real2, gains),\n".to_owned(), "gains += gains_offset;\n".to_owned()),
            false => Default::default(),
        };
        for (name, _) in &self.code.tables {
            table_parameters +=
                &format!("global const real2 *restrict {name}, ulong {name}_offset, ulong {name}_len,\n");
            table_starts += &format!("{name} += {name}_offset;\n");
        }
        let butterflies: String = BTreeSet::from_iter(&self.geometry.radices)
            .into_iter()
            .map(|&r| butterfly::function(r))
            .collect();
        let (work_items, values) = (self.geometry.work_items(), self.geometry.values());
        let cells = self.geometry.local_bytes().div_ceil(self.geometry.value_bytes).max(1);
        let (real, suffix) = if self.geometry.value_bytes == 8 { ("float", "##f") } else { ("double", "") };
        let interleaved = u8::from(interleaved);
        let Snippet { statements, macros, tables, reads_gains } = self.code;
        let source = format!(
            "typedef {real} real;
typedef {real}2 real2;
#define REAL(literal) literal{suffix}
#define LENGTH {length}
#define THREADS {threads}
#define LANES {lanes}
#define INTERLEAVED {interleaved}
#define TURNS {turns}
#define PIECES {pieces}
#define MIRROR(index) SHARED(real2, LANES, LENGTH / 2 + 1, index)
{PARTS}{macros}{butterflies}
kernel __attribute__((reqd_work_group_size({work_items}, 1, 1)))
void pass({from_parameter}, {to_parameter},
{table_parameters}{SCALARS}) {{
local real2 shared[{cells}];
const uint id = get_local_id(0);
const int t = (INTERLEAVED ? id / LANES : id) % THREADS, lane = (INTERLEAVED ? id : id / THREADS) % LANES;
const uint line = (uint)get_group_id(0) * LANES + lane, frame = line / {lines_per_frame}, piece = {piece};
const int across = {across};
const bool live = {live};
{from_accessor}{to_accessor}{table_starts}real2 v[{values}];
UNROLL for (int k = 0; k < {values}; k++) v[k] = ZERO;
{statements}}}
"
        );
        let tables = tables.into_iter().map(|(_, table)| table).collect();
        KernelPass {
            source,
            from: self.from,
            to,
            tables,
            reads_gains,
            matrices,
            work_items,
            lanes,
            lines_per_frame,
        }
    }
}

const PARTS: &str = include_str!("stockham.cl");
