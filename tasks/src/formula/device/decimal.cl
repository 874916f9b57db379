// Decimal arithmetic on binary numbers, as in decimal.rs. All the bits of a float count.
bool is_near(real x, real y) {
    const real gap = fabs(x - y), a = fabs(x), b = fabs(y);
    return x == y || (DOUBLE && gap < 0x1p-48f * (a < b ? a : b) && (gap < 1 || a > 2 * WHOLE));
}

real minus(real x, real y) { return DOUBLE && is_near(x, y) ? 0 : x - y; }

#if DOUBLE
bool is_noise_of(real sum, real size) { return fabs(sum) < 0x1p-49 * size && fabs(sum) < 0.005; }

// What rounding to 15 digits drops.
real slack(real x) {
    real decade = 0.1;
    decade *= fabs(x) >= decade * 1e6 ? 1e6 : 1;
    decade *= fabs(x) >= decade * 1e3 ? 1e3 : 1;
    decade *= fabs(x) >= decade * 1e2 ? 1e2 : 1;
    decade *= fabs(x) >= decade * 1e1 ? 1e1 : 1;
    return decade * 5.7e-15;
}
#else
bool is_noise_of(real sum, real size) { return false; }

real slack(real x) { return 0; }
#endif

real decimal_floor(real x) {
    const real above = ceil(x);
    return above - x < slack(x) && above != 0 ? above : floor(x);
}
