// Terms in the order of their keys, as in cpu/matches.rs. An order is the numbers of its rows.

// -1, 0 or 1. What is no number sorts last.
int compare_keys(real a, real b) { return isnan(a) || isnan(b) ? !!isnan(a) - !!isnan(b) : (a > b) - (a < b); }

// One step of a merge sort: moves entry `at` from its run of `width` to its place in a run of twice that.
void merge_entry(const column *keys, int n, global const long *from, global long *to, long len, long width, long at) {
    const long start = at / (2 * width) * (2 * width), middle = min(start + width, len), row = from[at];
    const long other = at < middle ? middle : start;
    long low = other, high = at < middle ? min(middle + width, len) : middle;
    while (low < high) {
        const long halfway = (low + high) / 2;
        int sign = 0;
        for (int k = 0; k < n && !sign; k++) sign = compare_keys(keys[k].cells[from[halfway]], keys[k].cells[row]);
        if (sign ? sign < 0 : from[halfway] < row) low = halfway + 1; else high = halfway;
    }
    to[at - (at < middle ? 0 : middle - start) + low - other] = row;
}

// The first place from `low` to `high` whose key is greater than `value`, or else not less.
long place_of_key(global const long *order, column keys, long low, long high, real value, bool is_after_equals) {
    while (low < high) {
        const long halfway = (low + high) / 2;
        const real key = keys.cells[order[halfway]];
        if (key < value || (is_after_equals && key == value)) low = halfway + 1; else high = halfway;
    }
    return low;
}

long place_of_row(global const long *order, long low, long high, long row) {
    while (low < high) {
        const long halfway = (low + high) / 2;
        if (order[halfway] < row) low = halfway + 1; else high = halfway;
    }
    return low;
}
