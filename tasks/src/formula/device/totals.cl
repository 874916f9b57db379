// Totals that can be merged in any grouping, as in total.rs.
enum { Sum, Count, Min, Max, All, Any, Product };

typedef struct {
    real value; // or the first error
    real lost;  // to rounding
    real size;  // the sum of the terms' magnitudes
} total;

total single(real term) {
    total made = {term, 0, fabs(term)};
    return made;
}

bool takes_least(int fold) { return fold == Min || fold == All; }

real neutral(int fold) {
    return fold == Sum || fold == Count ? 0 : fold == Product ? 1 : takes_least(fold) ? INFINITY : -INFINITY;
}

real times(real x, real y) { return after(x, after(y, checked(x * y))); }

real term(int fold, real x) {
    if (fold == Count) return isfinite(x) ? 1 : 0;
    if ((fold == All || fold == Any) && isfinite(x)) return x != 0 ? 1 : 0;
    return operand(x, neutral(fold), neutral(fold));
}

total merge(int fold, total a, total b) {
    if (fold == Product) return single(times(a.value, b.value));
    if (fold != Sum && fold != Count) {
        const bool better = takes_least(fold) ? b.value < a.value : b.value > a.value;
        return single(better || (isnan(b.value) && !isnan(a.value)) ? b.value : a.value);
    }
    const real sum = a.value + b.value, from_b = sum - a.value;
    const real lost = (a.value - (sum - from_b)) + (b.value - from_b);
    total made = {after(a.value, after(b.value, checked(sum))), b.lost + (a.lost + lost), a.size + b.size};
    return made;
}

real finish(int fold, total all) {
    if (isinf(all.value)) return fold == All || fold == Any ? VALUE_ERROR : 0;
    const real value = all.value + all.lost;
    return after(all.value, checked(fold == Sum && is_noise_of(value, all.size) ? 0 : value));
}

real residual(total sum) { return after(sum.value, checked(sum.value - finish(Sum, sum) + sum.lost)); }

column shifted(column from, long rows) {
    from.shift += rows;
    return from;
}

// The term of a row: one cell, or the product of `n`.
total term_at(int fold, const column *factors, int n, long row) {
    real product = term(fold, cell(factors[0], row));
    for (int k = 1; k < n; k++) product = times(product, term(fold, cell(factors[k], row)));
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
