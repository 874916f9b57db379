// A pyramid over `extent` rows: level 0 has the total of each FAN terms, and each next level that of FAN entries.

// Fills one entry of the level after that which starts at `level` and has `count` entries.
void raise_entry(int fold, global total *level, long count, long entry) {
    total all = level[entry * FAN];
    for (int k = 1; k < FAN; k++) all = merge(fold, all, level[entry * FAN + k]);
    level[count + entry] = all;
}

// The total of the rows from `a` to `b`, in either order: fewer than FAN entries at each end of each level.
total between(int fold, const column *factors, int n, global const total *level, long extent, long a, long b) {
    ulong low = clamp(min(a, b), 0L, extent), high = clamp(max(a, b) + 1, 0L, extent);
    total upper = single(neutral(fold)), lower = upper;
    while (low < high && low % FAN) upper = merge(fold, upper, term_at(fold, factors, n, low++));
    while (low < high && high % FAN) lower = merge(fold, term_at(fold, factors, n, --high), lower);
    for (ulong count = extent / FAN; low < high; level += count, count /= FAN) {
        low /= FAN;
        high /= FAN;
        while (low < high && low % FAN) upper = merge(fold, upper, level[low++]);
        while (low < high && high % FAN) lower = merge(fold, level[--high], lower);
    }
    return merge(fold, upper, lower);
}
