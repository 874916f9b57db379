// The kernels of tasks.rs. Every work-group is GROUP × GROUP.

// Rows in local memory are padded, so that a column lies in different banks.
#define PITCH (GROUP + 1)
#define BLOCK (GROUP * REACH)
#define X ((uint)get_local_id(0))
#define Y ((uint)get_local_id(1))

// Passing a tile on to a function.
#define SOURCE(t) global const double *t, ulong t##_stride, uint t##_width, uint t##_height
#define TARGET(t) global double *t, ulong t##_stride, uint t##_width, uint t##_height
#define PASS(t) t + t##_offset, t##_stride, t##_width, t##_height
#define PASS_ON(t) t, t##_stride, t##_width, t##_height

double value_or_zero(SOURCE(t), uint x, uint y) {
    return x < t_width && y < t_height ? t[y * t_stride + x] : 0.0;
}

// One BLOCK × BLOCK part of c −= a·bᵀ. Each work-item keeps REACH × REACH sums in registers.
void subtract_product(SOURCE(a), SOURCE(b), TARGET(c), bool lower_only, local double *from_a, local double *from_b) {
    uint left = get_group_id(0) * BLOCK, top = get_group_id(1) * BLOCK;
    uint depth = lower_only && left > top ? 0 : a_width;
    double sums[REACH][REACH] = {{0.0}};
    for (uint first = 0; first < depth; first += GROUP) {
        for (uint y = Y; y < BLOCK; y += GROUP) {
            from_a[y * PITCH + X] = value_or_zero(PASS_ON(a), first + X, top + y);
            from_b[y * PITCH + X] = value_or_zero(PASS_ON(b), first + X, left + y);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        for (uint k = 0; k < GROUP; k++)
#pragma unroll
            for (uint i = 0; i < REACH; i++)
#pragma unroll
                for (uint j = 0; j < REACH; j++)
                    sums[i][j] += from_a[(Y + i * GROUP) * PITCH + k] * from_b[(X + j * GROUP) * PITCH + k];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
#pragma unroll
    for (uint i = 0; i < REACH; i++)
#pragma unroll
        for (uint j = 0; j < REACH; j++) {
            uint x = left + X + j * GROUP, y = top + Y + i * GROUP;
            if (x < c_width && y < c_height && (!lower_only || x <= y)) c[y * c_stride + x] -= sums[i][j];
        }
}

kernel void gemm(TILE(const double, a), TILE(const double, b), TILE(double, c)) {
    local double from_a[BLOCK * PITCH], from_b[BLOCK * PITCH];
    subtract_product(PASS(a), PASS(b), PASS(c), false, from_a, from_b);
}

kernel void syrk(TILE(const double, a), TILE(double, c)) {
    local double from_a[BLOCK * PITCH], from_b[BLOCK * PITCH];
    subtract_product(PASS(a), PASS(a), PASS(c), true, from_a, from_b);
}

// Solves the GROUP × GROUP square of b at (left, top), once the squares to its left are solved.
// With `factor`, the square lies on the diagonal of l itself, and becomes its own Cholesky factor.
void solve_square(SOURCE(l), TARGET(b), uint left, uint top, bool factor, local double *from_l, local double *from_b) {
    uint x = left + X, y = top + Y;
    double rest = value_or_zero(PASS_ON(b), x, y);
    for (uint first = 0; first < left; first += GROUP) {
        from_b[Y * PITCH + X] = value_or_zero(PASS_ON(b), first + X, y);
        from_l[Y * PITCH + X] = value_or_zero(PASS_ON(l), first + X, left + Y);
        barrier(CLK_LOCAL_MEM_FENCE);
        for (uint k = 0; k < GROUP; k++) rest -= from_b[Y * PITCH + k] * from_l[X * PITCH + k];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    from_l[Y * PITCH + X] = value_or_zero(PASS_ON(l), x, left + Y);
    local const double *triangle = factor ? from_b : from_l;
    for (uint k = 0; k < GROUP; k++) {
        if (factor && X == k && Y == k) from_b[k * PITCH + k] = rest = sqrt(rest);
        barrier(CLK_LOCAL_MEM_FENCE);
        if (X == k && (!factor || Y > k)) from_b[Y * PITCH + k] = rest /= triangle[k * PITCH + k];
        barrier(CLK_LOCAL_MEM_FENCE);
        if (X > k && (!factor || Y >= X)) rest -= from_b[Y * PITCH + k] * triangle[X * PITCH + k];
    }
    if (x < b_width && y < b_height && (!factor || x <= y)) b[y * b_stride + x] = rest;
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
}

kernel void trsm(TILE(const double, l), TILE(double, b)) {
    local double from_l[GROUP * PITCH], from_b[GROUP * PITCH];
    for (uint left = 0; left < b_width; left += GROUP)
        solve_square(PASS(l), PASS(b), left, get_group_id(1) * GROUP, false, from_l, from_b);
}

// One work-group does it all: each square needs those above it and to its left.
kernel void potrf(TILE(double, a)) {
    local double from_l[GROUP * PITCH], from_b[GROUP * PITCH];
    for (uint top = 0; top < a_height; top += GROUP)
        for (uint left = 0; left <= top; left += GROUP)
            solve_square(PASS(a), PASS(a), left, top, left == top, from_l, from_b);
}
