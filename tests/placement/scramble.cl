kernel void scramble(SLICE(uint, x)) {
    size_t i = get_global_id(0);
    if (i < x_len) AT(x, i) = AT(x, i) * 3 + 1;
}
