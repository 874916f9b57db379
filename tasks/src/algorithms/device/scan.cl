// Each group takes `span` elements, which are whole tiles. With SELECTS, the terms are flags, of which each counts 1 or 0.
#if SELECTS
typedef uchar term;
#define TERM(at) (number)(AT(input, at) != 0)
#define OUTPUT SLICE(const value, values), SLICE(value, output), SLICE(uint, count)
#else
typedef number term;
#define TERM(at) AT(input, at)
#define OUTPUT uchar is_exclusive, SLICE(number, output)
#endif

KERNEL total_spans(SLICE(const term, input), ulong span, number identity, SLICE(number, totals)) {
    local number shared[2 * GROUP + 1];
    number sum = identity;
    for (ulong tile = get_group_id(0) * span, end = min(tile + span, input_len); tile < end; tile += TILE_LEN) {
        number part = identity;
        UNROLL for (int k = 0; k < ITEMS; k++) {
            const ulong at = tile + k * GROUP + get_local_id(0);
            part = COMBINE(part, at < end ? TERM(at) : identity);
        }
        sum = COMBINE(sum, part);
    }
    scan_group(shared, sum, identity);
    if (get_local_id(0) == 0) AT(totals, get_group_id(0)) = shared[2 * GROUP];
}

KERNEL scan_spans(SLICE(const term, input), ulong span, number identity, SLICE(const number, totals), OUTPUT) {
    local number shared[2 * GROUP + 1], staged[TILE_LEN];
    const int id = get_local_id(0);
    number start = identity, carried = identity;
    for (ulong first = 0; first < get_group_id(0); first += GROUP)
        start = COMBINE(start, first + id < get_group_id(0) ? AT(totals, first + id) : identity);
    scan_group(shared, start, identity);
    start = shared[2 * GROUP];

    for (ulong tile = get_group_id(0) * span, end = min(tile + span, input_len); tile < end; tile += TILE_LEN) {
        number terms[ITEMS], own[ITEMS], sum = identity;
        UNROLL for (int k = 0; k < ITEMS; k++) terms[k] = tile + k * GROUP + id < end ? TERM(tile + k * GROUP + id) : identity;
        UNROLL for (int k = 0; k < ITEMS; k++) staged[k * GROUP + id] = terms[k];
        SYNC;
        UNROLL for (int k = 0; k < ITEMS; k++) {
            own[k] = sum;
            sum = COMBINE(sum, staged[id * ITEMS + k]);
        }
        const number before = scan_group(shared, sum, identity);
        UNROLL for (int k = 0; k < ITEMS; k++) staged[id * ITEMS + k] = COMBINE(before, own[k]);
        SYNC;
        // The large parts are added last, so that small floats are not lost beside them.
        UNROLL for (int k = 0; k < ITEMS; k++) {
            const ulong at = tile + k * GROUP + id;
            number within = staged[k * GROUP + id];
#if SELECTS
            if (HAS_VALUES && terms[k]) AT(output, start + carried + within) = AT(values, at);
#else
            within = is_exclusive ? within : COMBINE(within, terms[k]);
            if (at < end) AT(output, at) = COMBINE(start, COMBINE(carried, within));
#endif
        }
        carried = COMBINE(carried, shared[2 * GROUP]);
    }
#if SELECTS
    if (id == 0 && get_group_id(0) == get_num_groups(0) - 1) AT(count, 0) = start + carried;
#endif
}
