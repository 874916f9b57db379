// Totals that can be merged in any grouping, as in total.rs.
enum { Sum, Count, Min, Max };

typedef struct {
    real value; // or the first error
    real lost;  // to rounding
} total;

total single(real term) {
    total made = {term, 0};
    return made;
}

real neutral(int fold) { return fold == Min ? INFINITY : fold == Max ? -INFINITY : 0; }

real term(int fold, real x) {
    return fold == Count ? (isfinite(x) ? 1 : 0) : operand(x, neutral(fold), neutral(fold));
}

total merge(int fold, total a, total b) {
    if (fold == Min || fold == Max) {
        const bool better = fold == Min ? b.value < a.value : b.value > a.value;
        return single(better || (isnan(b.value) && !isnan(a.value)) ? b.value : a.value);
    }
    const real sum = a.value + b.value, from_b = sum - a.value;
    const real lost = (a.value - (sum - from_b)) + (b.value - from_b);
    total made = {checked(sum, a.value, b.value), b.lost + (a.lost + lost)};
    return made;
}

real finish(total all) { return isinf(all.value) ? 0 : checked(all.value + all.lost, all.value, 0); }

column shifted(column from, long rows) {
    from.shift += rows;
    return from;
}

// The term of a row: one cell, or the product of `n`.
total term_at(int fold, const column *factors, int n, long row) {
    real product = term(fold, cell(factors[0], row));
    for (int k = 1; k < n; k++) {
        const real next = term(fold, cell(factors[k], row));
        product = checked(product * next, product, next);
    }
    return single(product);
}

total window(int fold, const column *factors, int n, long first, int height) {
    if (fold == Count) {
        int count = 0;
        for (int k = 0; k < height; k++) count += isfinite(cell(factors[0], first + k));
        return single(count);
    }
    total all = term_at(fold, factors, n, first);
    for (int k = 1; k < height; k++) all = merge(fold, all, term_at(fold, factors, n, first + k));
    return all;
}
