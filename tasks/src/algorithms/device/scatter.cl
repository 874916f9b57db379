// Of the values for one place, the last wins. `winners` has an entry for each place, and only those that are named are used.

kernel void clear_winners(SLICE(const uint, indices), SLICE(uint, winners), CERIUM_FAILURE) {
    const size_t at = get_global_id(0);
    if (at >= indices_len) return;
    if (AT(indices, at) < winners_len) atomic_xchg(&AT(winners, AT(indices, at)), 0);
    else CERIUM_FAIL;
}

kernel void find_winners(SLICE(const uint, indices), SLICE(uint, winners)) {
    const size_t at = get_global_id(0);
    if (at < indices_len && AT(indices, at) < winners_len) atomic_max(&AT(winners, AT(indices, at)), (uint)at);
}

kernel void write_winners(SLICE(const uint, indices), SLICE(const uint, winners), SLICE(const value, values), SLICE(value, target)) {
    const size_t at = get_global_id(0);
    if (HAS_VALUES && at < indices_len && AT(indices, at) < winners_len && AT(winners, AT(indices, at)) == at)
        AT(target, AT(indices, at)) = AT(values, at);
}
