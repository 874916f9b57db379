// The eight kernels written by hand, with no checks, on one in-order queue. Like Cerium's, they round division and
// square roots correctly and contract nothing. `only=copy` instead times a copy that moves as many bytes as the triad.
#include <algorithm>
#include <memory>

#include "opencl.hpp"

const char *SOURCE = R"(
#pragma OPENCL FP_CONTRACT OFF
#pragma OPENCL EXTENSION cl_khr_fp64 : enable

kernel void triad(global float *a, global const float *b, global const float *c, float scale, uint n) {
    uint i = get_global_id(0);
    if (i < n) a[i] = b[i] + scale * c[i];
}

kernel void jacobi(global float *next, global const float *grid, uint side) {
    uint x = get_global_id(0), y = get_global_id(1), width = side + 2;
    if (x >= side || y >= side) return;
    uint i = (y + 1) * width + x + 1;
    next[y * side + x] = 0.25f * (grid[i - width] + grid[i + width] + grid[i - 1] + grid[i + 1]);
}

kernel void csr(global double *y, global const uint *starts, global const uint *columns,
                global const double *values, global const double *x, uint rows) {
    uint row = get_global_id(0);
    if (row >= rows) return;
    double sum = 0;
    for (uint k = starts[row], end = starts[row + 1]; k < end; k++) sum += values[k] * x[columns[k]];
    y[row] = sum;
}

kernel void nbody(global float4 *accelerations, global const float4 *bodies, uint n) {
    uint i = get_global_id(0);
    if (i >= n) return;
    float3 position = bodies[i].xyz, sum = 0;
    for (uint j = 0; j < n; j++) {
        float4 other = bodies[j];
        float3 d = other.xyz - position;
        float squared = d.x * d.x + d.y * d.y + d.z * d.z + 0.01f;
        sum += other.w / (squared * sqrt(squared)) * d;
    }
    accelerations[i] = (float4)(sum, 0);
}

kernel void mandelbrot(global uint *counts, float step, uint side) {
    uint x = get_global_id(0), y = get_global_id(1), count = 0;
    if (x >= side || y >= side) return;
    float real = x * step - 2, imaginary = y * step - 1.5f, a = 0, b = 0;
    for (; count < 256 && a * a + b * b <= 4; count++) {
        float next = a * a - b * b + real;
        b = 2 * a * b + imaginary;
        a = next;
    }
    counts[y * side + x] = count;
}

kernel void sobel(global uchar *edges, global const uchar *picture, uint side) {
    uint x = get_global_id(0), y = get_global_id(1), width = side + 2;
    if (x >= side || y >= side) return;
    global const uchar *above = picture + y * width + x, *row = above + width, *below = row + width;
    int across = above[2] + 2 * row[2] + below[2] - above[0] - 2 * row[0] - below[0];
    int down = below[0] + 2 * below[1] + below[2] - above[0] - 2 * above[1] - above[2];
    edges[y * side + x] = convert_uchar_sat(sqrt((float)(across * across + down * down)));
}

kernel void histogram(global uint *counts, global const uchar *values, uint n) {
    local uint bins[256];
    for (uint bin = get_local_id(0); bin < 256; bin += get_local_size(0)) bins[bin] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint i = get_global_id(0); i < n; i += get_global_size(0)) atomic_inc(&bins[values[i]]);
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint bin = get_local_id(0); bin < 256; bin += get_local_size(0)) atomic_add(&counts[bin], bins[bin]);
}

float normal(float d) {
    float k = 1 / (1 + 0.2316419f * fabs(d));
    float series = k * (0.3193815f + k * (-0.3565638f + k * (1.781478f + k * (-1.821256f + k * 1.330274f))));
    float tail = 0.3989423f * exp(-0.5f * d * d) * series;
    return d > 0 ? 1 - tail : tail;
}

kernel void black_scholes(global float *prices, global const float *spots, global const float *strikes,
                          global const float *years, uint n) {
    uint i = get_global_id(0);
    if (i >= n) return;
    float rate = 0.02f, volatility = 0.3f, spread = volatility * sqrt(years[i]);
    float d = (log(spots[i] / strikes[i]) + (rate + 0.5f * volatility * volatility) * years[i]) / spread;
    prices[i] = spots[i] * normal(d) - strikes[i] * exp(-rate * years[i]) * normal(d - spread);
})";

using bench::ok;

// A launch's work-items. Groups have 256 of them.
struct Grid {
    size_t width, height = 1;
};

struct Bench {
    bench::Arguments arguments;
    bench::Device device{arguments};
    bench::Report report;
    cl_program program = nullptr;

    // Uploads `make(0)` to `make(len - 1)`.
    template <class Make> cl_mem upload(size_t len, Make make) {
        using Value = decltype(make(0));
        std::unique_ptr<Value[]> values(new Value[len]);
#pragma omp parallel for
        for (size_t index = 0; index < len; index++) values[index] = make(index);
        cl_mem memory = device.memory(len * sizeof(Value));
        ok(clEnqueueWriteBuffer(device.queue, memory, CL_TRUE, 0, len * sizeof(Value), values.get(), 0, nullptr, nullptr));
        return memory;
    }

    // `len` values of the common sequence, from `first`, times `scale` and plus `offset`.
    template <class Value> cl_mem noise(size_t first, size_t len, float scale = 1, float offset = 0) {
        return upload(len, [=](size_t index) { return Value(bench::uniform(first + index) * scale + offset); });
    }

    template <class Value> cl_mem filled(size_t len, Value value) {
        cl_mem memory = device.memory(len * sizeof value);
        ok(clEnqueueFillBuffer(device.queue, memory, &value, sizeof value, 0, len * sizeof value, 0, nullptr, nullptr));
        return memory;
    }

    template <class Value> std::vector<Value> download(cl_mem memory, size_t first, size_t len) {
        std::vector<Value> values(len);
        size_t size = sizeof(Value);
        ok(clEnqueueReadBuffer(device.queue, memory, CL_TRUE, first * size, len * size, values.data(), 0, nullptr, nullptr));
        return values;
    }

    template <class Launch> void time(const std::string &name, Launch launch) {
        size_t launches = arguments.number("launches");
        std::vector<double> times = arguments.sample([&] {
            for (size_t count = 0; count < launches; count++) launch();
            ok(clFinish(device.queue));
        });
        for (double &time : times) time /= launches;
        report.metric(name, times);
    }

    // Times a kernel whose first argument is an output of `len` values, which its first run gives the check for.
    template <class Value, class... Rest> void measure(const std::string &name, size_t len, Grid grid, Rest... rest) {
        std::string entry = name;
        std::ranges::replace(entry, '-', '_');
        cl_int code;
        cl_kernel kernel = clCreateKernel(program, entry.c_str(), &code);
        ok(code);
        cl_mem output = filled(len, Value(0));
        cl_uint index = 0;
        ok(clSetKernelArg(kernel, index++, sizeof output, &output));
        (ok(clSetKernelArg(kernel, index++, sizeof rest, &rest)), ...);
        size_t across = grid.height == 1 ? 256 : 32, down = 256 / across;
        size_t local[] = {across, down};
        size_t global[] = {(grid.width + across - 1) / across * across, (grid.height + down - 1) / down * down};
        auto launch = [&] { ok(clEnqueueNDRangeKernel(device.queue, kernel, 2, nullptr, global, local, 0, nullptr, nullptr)); };
        launch();
        std::vector<Value> values = download<Value>(output, 0, len);
        std::vector<double> check = bench::probe(values.data(), len);
        if (name == "histogram") check.assign(values.begin(), values.end());
        report.metric(name + "_check", check);
        time(name, launch);
    }

    void copy(cl_uint side) {
        size_t len = size_t(side) * side * 3 / 2;
        cl_mem from = noise<float>(0, len), to = filled(len, 0.0f);
        time("triad", [&] { ok(clEnqueueCopyBuffer(device.queue, from, to, 0, 0, len * sizeof(float), 0, nullptr, nullptr)); });
        bench::require(download<float>(to, len - 1, 1)[0] == bench::uniform(len - 1), "the copy is wrong");
        report.verified();
    }

    void kernels(cl_uint side, cl_uint bodies) {
        program = device.program(SOURCE, "-cl-fp32-correctly-rounded-divide-sqrt");
        cl_uint n = side * side, padded = (side + 2) * (side + 2), half = side / 2, options = n / 4;
        measure<float>("triad", n, {n}, noise<float>(0, n), noise<float>(1, n), 3.0f, n);
        measure<float>("jacobi", n, {side, side}, noise<float>(0, padded), side);

        cl_uint width = side / 4, rows = width * width, offsets[] = {rows - width, rows - 1, 0, 1, width};
        cl_mem starts = upload(rows + 1, [](size_t row) { return cl_uint(5 * row); });
        cl_mem columns = upload(5 * rows, [&](size_t entry) { return cl_uint((entry / 5 + offsets[entry % 5]) % rows); });
        measure<double>("csr", rows, {rows}, starts, columns, noise<double>(0, 5 * rows), noise<double>(1, rows), rows);

        measure<float>("nbody", 4 * bodies, {bodies}, noise<float>(0, 4 * bodies), bodies);
        measure<cl_uint>("mandelbrot", half * half, {half, half}, 3.0f / half, half);
        measure<cl_uchar>("sobel", n, {side, side}, noise<cl_uchar>(0, padded, 64), side);

        // Eight groups of 256 fill one of a GPU's multiprocessors.
        cl_uint units;
        ok(clGetDeviceInfo(device.id, CL_DEVICE_MAX_COMPUTE_UNITS, sizeof units, &units, nullptr));
        measure<cl_uint>("histogram", 256, {units * 8 * 256}, noise<cl_uchar>(0, n, 256), n);

        auto column = [&](size_t first) { return noise<float>(first, options, 1, 0.5f); };
        measure<float>("black-scholes", options, {options}, column(0), column(1), column(2), options);
    }
};

int main(int count, char **words) {
    Bench bench{bench::Arguments(count, words)};
    if (bench.arguments.text("only") == "copy")
        bench.copy(bench.arguments.number("side"));
    else
        bench.kernels(bench.arguments.number("side"), bench.arguments.number("bodies"));
    bench.report.print();
}
