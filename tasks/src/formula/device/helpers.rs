//! The parts of a formula's kernel that are the same for every formula.

use crate::api::opencl::Helper;

/// All of this helper is a declaration, so that its types and macros come before every function's code.
pub static CELLS: Helper = Helper::new("calc_cells", include_str!("cells.cl"), "");

pub static TOTALS: Helper = Helper::new("calc_totals", "", include_str!("totals.cl")).uses(&[&CELLS]);

pub static PYRAMID: Helper = Helper::new("calc_pyramid", "", include_str!("pyramid.cl")).uses(&[&TOTALS]);

pub static MATCHES: Helper = Helper::new("calc_matches", "", include_str!("matches.cl")).uses(&[&PYRAMID]);

pub static GATHER: Helper = Helper::new(
    "calc_gather",
    "",
    "// Copies a column to its place in a table of columns that are all `height` long.
kernel void gather(SLICE(const real, from), SLICE(real, table), ulong height, ulong place) {
    const size_t index = get_global_id(0);
    if (index < height) AT(table, place * height + index) = index < from_len ? AT(from, index) : EMPTY;
}",
);
