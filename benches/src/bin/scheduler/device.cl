kernel void advance(SLICE(uint, x)) {
    if (get_global_id(0) == 0) AT(x, 0) = AT(x, 0) * 3 + 1;
}

kernel void dawdle(ulong rounds, SLICE(uint, x)) {
    if (get_global_id(0) != 0) return;
    uint value = AT(x, 0);
    for (ulong turn = 0; turn < rounds; turn++) value = (value ^ (value >> 7)) * 3 + 1;
    AT(x, 0) = value;
}
