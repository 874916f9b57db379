// The kernels of the suite `placement`. StarPU's side has the same two bodies.

kernel void increment(SLICE(uint, x)) {
    AT(x, 0) += 1;
}

uint xorshift(uint x, uint steps) {
    for (uint step = 0; step < steps; step++) {
        x ^= x << 13;
        x ^= x >> 17;
        x ^= x << 5;
    }
    return x;
}

kernel void recurrence(uint seed, uint steps, SLICE(uint, out)) {
    AT(out, 0) = xorshift(seed, steps);
}

kernel void wide_map(uint seed, uint steps, SLICE(uint, out)) {
    uint i = get_global_id(0);
    if (i < out_len) AT(out, i) = xorshift(seed + i, steps);
}
