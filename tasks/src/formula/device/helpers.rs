//! The parts of a formula's kernel that are the same for every formula.

use crate::api::opencl::Helper;

/// All of this helper is a declaration, so that its types and macros come before every function's code.
pub static CELLS: Helper = Helper::new("calc_cells", include_str!("cells.cl"), "");

pub static DECIMAL: Helper = Helper::new("calc_decimal", "", include_str!("decimal.cl")).uses(&[&CELLS]);

pub static TOTALS: Helper = Helper::new("calc_totals", "", include_str!("totals.cl")).uses(&[&DECIMAL]);

pub static PYRAMID: Helper = Helper::new("calc_pyramid", "", include_str!("pyramid.cl")).uses(&[&TOTALS]);

pub static QUOTIENT: Helper = Helper::new(
    "calc_quotient",
    "",
    "// A device may divide floats inexactly, and then INT(6/3) is 1: one step of Newton's method mends that.
real quotient(real x, real y) {
    const real rough = x / y;
    if (sizeof(real) == 8) return rough;
    const real mended = rough + fma(-rough, y, x) / y;
    return isfinite(mended) && fabs(x) > 0x1p-100f ? mended : rough;
}",
);

pub static POWER_OF_TEN: Helper = Helper::new(
    "calc_power_of_ten",
    "",
    "// Exact wherever the type can hold it. The exponent's fraction is dropped.
real power_of_ten(real exponent) {
    real power = 1, square = 10;
    for (int n = (int)fmin(exponent, (real)511); n > 0; n >>= 1, square *= square) power *= n & 1 ? square : 1;
    return power;
}",
);

pub static GATHER: Helper = Helper::new(
    "calc_gather",
    "",
    "// Copies a column to its place in a table of columns that are all `height` long.
kernel void gather(SLICE(const real, from), SLICE(real, table), ulong height, ulong place) {
    const size_t index = get_global_id(0);
    if (index < height) AT(table, place * height + index) = index < from_len ? AT(from, index) : EMPTY;
}",
);
