// The filter down the columns, on keys (see key.rs). It precedes fused.cl or transposing.cl.
//
// KEY     the signed integer as wide as a sample
// MAGNITUDE, NANS    as in `Order`
// ROWS    outputs of one work-item
// SPAN    outputs that share a suffix and a prefix scan: the largest power of two within ROWS and the window

// PoCL would report each loop that it does not unroll on the program's standard error.
#ifdef __clang__
#pragma clang diagnostic ignored "-Wpass-failed"
#endif

// Only a sample's bits are used, so doubles need no fp64.
typedef struct {
    KEY bits;
} Sample;

#define JOIN_(a, b) a##b
#define JOIN(a, b) JOIN_(a, b)
#define UNSIGNED JOIN(u, KEY)
#define WRAP(number) JOIN(as_, KEY)((UNSIGNED)(number))
#define SIGN_BIT (8 * sizeof(KEY) - 1)
#define LOWEST WRAP(1UL << SIGN_BIT)

KEY fold(KEY bits) {
    return bits ^ ((bits >> SIGN_BIT) & (KEY)MAGNITUDE);
}

KEY to_key(KEY bits, KEY flip) {
    return WRAP((UNSIGNED)(fold(bits) ^ flip) + (UNSIGNED)NANS);
}

KEY from_key(KEY key, KEY flip) {
    return fold(WRAP((UNSIGNED)key - (UNSIGNED)NANS) ^ flip);
}

#define PASS_PARAMETERS \
    uint columns,  /* values across the source */ \
    uint length,   /* rows of the source */ \
    uint first,    /* the source row at the centre of the first window */ \
    uint count,    /* windows in a column */ \
    uint radius,   /* at most `length` */ \
    uint whole,    /* blocks of ROWS rows that a window takes from the scans; 0 if there are no scans */ \
    KEY flip
#define PASS columns, length, first, count, radius, whole, flip

// Rows past either end repeat the end row, which leaves every extreme as it is.
#define LOAD(row) load(source + (ulong)(uint)clamp(row, 0, (int)length - 1) * stride, is_first, flip)
// Brings a run of at most ROWS rows into the range of an int, without changing what it loads.
#define NEAR(row) ((int)clamp((long)(row), (long)-ROWS, (long)length))
#define INLINE static inline __attribute__((always_inline))

INLINE KEY load(global const KEY *value, bool is_first, KEY flip) {
    return is_first ? to_key(*value, flip) : *value;
}

// Van Herk's scans over the extremes of blocks of ROWS rows, in segments of `whole` blocks.
// Block 0 follows the first ROWS rows of the first window.
INLINE void scan(global const KEY *source, ulong stride, global KEY *scans, bool is_first, PASS_PARAMETERS) {
    uint blocks = (count + ROWS - 1) / ROWS + whole - 1;
    ulong segment = get_global_id(0) / columns;
    uint column = get_global_id(0) - segment * columns;
    if (segment * whole >= blocks) return;
    uint begin = segment * whole, end = min(begin + whole, blocks);
    source += column;
    global KEY *prefixes = scans + column, *suffixes = prefixes + (ulong)blocks * columns;

    KEY prefix = LOWEST, suffix = LOWEST;
    for (uint block = begin; block < end; block++) {
        int row = NEAR((long)first - radius + (block + 1L) * ROWS);
        KEY extreme = LOWEST;
#pragma unroll
        for (int i = 0; i < ROWS; i++) extreme = max(extreme, LOAD(row + i));
        suffixes[(ulong)block * columns] = extreme;
        prefixes[(ulong)block * columns] = prefix = max(prefix, extreme);
    }
    for (uint block = end; block-- > begin;) {
        suffixes[(ulong)block * columns] = suffix = max(suffix, suffixes[(ulong)block * columns]);
    }
}

// The ROWS windows of `block`. Each is a suffix of SPAN rows, a middle that the span shares, and a prefix.
INLINE void slide(KEY *keys, global const KEY *source, ulong stride, global const KEY *scans, uint block,
                  uint zero_edge, bool is_first, PASS_PARAMETERS) {
#pragma unroll
    for (int span = 0; span < ROWS; span += SPAN) {
        long top = (long)first + block * ROWS + span - radius, bottom = top + 2L * radius;
        KEY extreme = LOWEST;
        int middle = NEAR(top + SPAN + (long)whole * ROWS), end = NEAR(bottom);
#if SPAN == ROWS
        if (whole) {
            ulong blocks = (count + ROWS - 1) / ROWS + whole - 1;
            extreme = max(scans[(blocks + block) * columns], scans[(ulong)(block + whole - 1) * columns]);
        }
#pragma unroll 8
        for (int row = middle; row < end; row++) extreme = max(extreme, LOAD(row));
#else
        // A loop of unknown length would keep the spans' loads from overlapping.
#pragma unroll
        for (int i = 0; i < SPAN - 2; i++) {
            if (middle + i < end) extreme = max(extreme, LOAD(middle + i));
        }
#endif

        int row = NEAR(top);
#pragma unroll
        for (int i = SPAN - 1; i >= 0; i--) keys[span + i] = extreme = max(extreme, LOAD(row + i));
        extreme = LOWEST;
#pragma unroll
        for (int i = 0; i < SPAN; i++) {
            extreme = max(extreme, LOAD(end + i));
            keys[span + i] = max(keys[span + i], extreme);
        }
    }
    if (zero_edge) {
#pragma unroll
        for (int i = 0; i < ROWS; i++) {
            uint centre = first + block * ROWS + i;
            if (centre < radius || centre + radius >= length) keys[i] = max(keys[i], to_key(0, flip));
        }
    }
}

kernel void scan_down(TILE(const Sample, input), SLICE(KEY, scans), PASS_PARAMETERS) {
    scan((global const KEY *)&AT2(input, 0, 0), input_stride, &AT(scans, 0), true, PASS);
}
