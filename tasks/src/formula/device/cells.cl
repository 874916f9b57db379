// Everything but a number is a NaN with a mark, as in cell.rs. Marks are only ever copied.
#pragma OPENCL FP_CONTRACT OFF
#if DOUBLE
#define BITS(x) as_ulong(x)
#define MARKED(mark) as_double(0x7ff8000000000000UL | (0xce0UL + (mark)) << 29)
#else
#define BITS(x) as_uint(x)
#define MARKED(mark) as_float(0x7fc00ce0U + (mark))
#endif
#define EMPTY MARKED(0)
#define TEXT MARKED(1)
#define DIV_ERROR MARKED(2)
#define NUM_ERROR MARKED(3)
#define VALUE_ERROR MARKED(4)

typedef struct {
    global const real *cells;
    long len;
    long shift; // from a row to its index
} column;

column column_of(global const real *cells, long len, long first_row) {
    column made = {cells, len, -first_row};
    return made;
}

real cell(column from, long row) {
    const long index = row + from.shift;
    return index < 0 ? TEXT : index < from.len ? from.cells[index] : EMPTY;
}

// A finite number or a marked error.
real operand(real x, real empty, real text) {
    if (isfinite(x)) return x;
    if (BITS(x) == BITS(EMPTY)) return empty;
    if (BITS(x) == BITS(TEXT)) return text;
    return (BITS(x) & ~(BITS(MARKED(7)) ^ BITS(EMPTY))) == BITS(EMPTY) ? x : NUM_ERROR;
}

real alone(real x) { return operand(x, 0, VALUE_ERROR); }

real in_range(real x) { return operand(x, EMPTY, TEXT); }

real checked(real result) { return isfinite(result) ? result : NUM_ERROR; }

// The result, unless the operand is an error.
real after(real x, real result) { return isnan(x) ? x : result; }
