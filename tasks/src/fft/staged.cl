// The six tasks of the staged filter. Each works on n × n values, where n is a power of two.

#define SHIFT(n) (63 - clz(n))

kernel void spin_fact(SLICE(float2, w)) {
    size_t k = get_global_id(0);
    if (k >= w_len) return;
    float half_turns = (float)k / (float)w_len;
    AT(w, k) = (float2)(cospi(half_turns), -sinpi(half_turns));
}

kernel void bit_reverse(ulong n, SLICE(const float2, input), SLICE(float2, output)) {
    size_t i = get_global_id(0);
    if (i >= output_len) return;
    // Four bits at a time, from a table. Compilers turn the usual masks into an instruction that Oclgrind lacks.
    uint column = i & (n - 1), bits = SHIFT(n), reversed = 0, done = 0;
    for (; done < bits; done += 4) reversed = reversed << 4 | (0xf7b3d591e6a2c480UL >> 4 * (column >> done & 15) & 15);
    AT(output, i) = AT(input, i - column + (reversed >> (done - bits)));
}

// One work-item for each pair of values.
kernel void butterfly(ulong n, uint stage, uint inverse, SLICE(const float2, w), SLICE(float2, data)) {
    size_t pair = get_global_id(0);
    if (pair >= data_len / 2) return;
    ulong reach = (ulong)1 << (stage - 1), k = pair & (reach - 1), first = 2 * pair - k;
    float2 factor = AT(w, k * (n >> stage)), a = AT(data, first), b = AT(data, first + reach);
    if (inverse) factor.y = -factor.y;
    b = (float2)(b.x * factor.x - b.y * factor.y, b.x * factor.y + b.y * factor.x);
    AT(data, first) = a + b;
    AT(data, first + reach) = a - b;
}

kernel void transpose(ulong n, SLICE(const float2, input), SLICE(float2, output)) {
    size_t i = get_global_id(0);
    if (i < output_len) AT(output, i) = AT(input, (i & (n - 1)) * n + (i >> SHIFT(n)));
}

kernel void norm(ulong n, SLICE(float2, data)) {
    size_t i = get_global_id(0);
    if (i < data_len) AT(data, i) *= ldexp(1.0f, -(int)SHIFT(n));
}

kernel void high_pass_filter(ulong n, ulong radius, SLICE(float2, data)) {
    size_t i = get_global_id(0);
    if (i >= data_len) return;
    ulong u = i & (n - 1), v = i >> SHIFT(n), du = min(u, n - u), dv = min(v, n - v), reach = min(radius, n);
    if (du * du + dv * dv < reach * reach) AT(data, i) = 0.0f;
}
