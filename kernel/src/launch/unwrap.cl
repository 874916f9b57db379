// Copies a brick that wraps round its grid to where it has no seams. `unit` is a type whose size divides an element's.

// Few cells are past the end, so few pay for the division.
ulong wrapped(ulong at, ulong side) {
    if (at >= side) at %= side;
    return at;
}

kernel void unwrap(
    global const unit *front, ulong front_offset, ulong front_stride, ulong front_plane_stride, ulong front_depth,
    global const unit *back, ulong back_offset, ulong back_stride, ulong back_plane_stride, ulong back_depth,
    ulong held_width, ulong held_height, ulong start_x, ulong start_y, ulong start_z,
    ulong width, ulong height, ulong depth, global unit *copy
) {
    ulong i = get_global_id(0), j = get_global_id(1), k = get_global_id(2);
    if (i >= width || j >= height || k >= depth) return;
    ulong x = wrapped(start_x + i, held_width);
    ulong y = wrapped(start_y + j, held_height);
    ulong z = wrapped(start_z + k, front_depth + back_depth);
    copy[(k * height + j) * width + i] = z < front_depth
        ? front[front_offset + z * front_plane_stride + y * front_stride + x]
        : back[back_offset + (z - front_depth) * back_plane_stride + y * back_stride + x];
}
