// The mix of src/bin/placement/mix.rs in StarPU, with its history-based models. Ours must have run first.
#include <fstream>

#include "opencl.hpp"
#include "starpu.hpp"

constexpr cl_uint PAIRS = 64, MAP_LEN = 1 << 16, MAP_STEPS = 4096, LANES = 32;

static const char *SOURCE = R"(
kernel void advance(uint seed, uint steps, global uint *out) {
    uint x = seed + get_global_id(0);
    for (uint step = 0; step < steps; step++) {
        x ^= x << 13;
        x ^= x >> 17;
        x ^= x << 5;
    }
    out[get_global_id(0)] = x;
})";

static starpu_opencl_program program;

// Fills `out` with the values that `seed`, `seed + 1` and so on have after `steps`.
template <cl_uint N> static void xorshift(cl_uint seed, cl_uint steps, cl_uint *out) {
    cl_uint values[N];
    for (cl_uint lane = 0; lane < N; lane++) values[lane] = seed + lane;
    for (cl_uint step = 0; step < steps; step++)
        for (cl_uint &x : values) {
            x ^= x << 13;
            x ^= x >> 17;
            x ^= x << 5;
        }
    std::copy(values, values + N, out);
}

template <cl_uint N> static void on_cpu(void *buffers[], void *values) {
    cl_uint seed, steps, *out = reinterpret_cast<cl_uint *>(STARPU_VECTOR_GET_PTR(buffers[0]));
    starpu_codelet_unpack_args(values, &seed, &steps);
    for (cl_uint at = 0; at < STARPU_VECTOR_GET_NX(buffers[0]); at += N) xorshift<N>(seed + at, steps, out + at);
}

static void on_device(void *buffers[], void *values) {
    static cl_kernel kernel;
    static cl_command_queue queue;
    int device = starpu_worker_get_devid(starpu_worker_get_id());
    if (!kernel) bench::ok(starpu_opencl_load_kernel(&kernel, &queue, &program, "advance", device));
    cl_uint seed, steps;
    starpu_codelet_unpack_args(values, &seed, &steps);
    cl_mem out = reinterpret_cast<cl_mem>(STARPU_VECTOR_GET_DEV_HANDLE(buffers[0]));
    size_t items = STARPU_VECTOR_GET_NX(buffers[0]), group = std::min<size_t>(items, 256);
    bench::ok(clSetKernelArg(kernel, 0, sizeof seed, &seed));
    bench::ok(clSetKernelArg(kernel, 1, sizeof steps, &steps));
    bench::ok(clSetKernelArg(kernel, 2, sizeof out, &out));
    bench::ok(clEnqueueNDRangeKernel(queue, kernel, 1, nullptr, &items, &group, 0, nullptr, nullptr));
}

// One kind of task, with an output for each call of it.
struct Kind {
    cl_uint len, steps;
    std::string name;
    starpu_perfmodel model{};
    starpu_codelet codelet;
    starpu_data_handle_t outputs[PAIRS];

    Kind(const std::string &label, cl_uint len, cl_uint steps, starpu_cpu_func_t body)
        : len(len), steps(steps), name(label + std::to_string(steps)) {
        model.type = STARPU_HISTORY_BASED;
        model.symbol = name.c_str();
        starpu_codelet_init(&codelet);
        codelet.cpu_funcs[0] = body;
        codelet.opencl_funcs[0] = on_device;
        codelet.opencl_flags[0] = STARPU_OPENCL_ASYNC;
        codelet.nbuffers = 1;
        codelet.modes[0] = STARPU_W;
        codelet.model = &model;
        for (starpu_data_handle_t &output : outputs) starpu_vector_data_register(&output, -1, 0, len, sizeof(cl_uint));
    }

    void spawn(cl_uint pair, cl_uint seed) {
        int refused = starpu_task_insert(&codelet, STARPU_W, outputs[pair], STARPU_VALUE, &seed, sizeof seed,
                                         STARPU_VALUE, &steps, sizeof steps, 0);
        bench::require(!refused, "StarPU refused a task");
    }

    void check(cl_uint seed) {
        starpu_data_handle_t output = outputs[seed % PAIRS];
        cl_uint at = seed * 7919 % len, expected;
        xorshift<1>(seed + at, steps, &expected);
        starpu_data_acquire(output, STARPU_R);
        bench::require(static_cast<cl_uint *>(starpu_data_get_local_ptr(output))[at] == expected, "a result is wrong");
        starpu_data_release(output);
    }
};

int main(int count, char **words) {
    bench::Arguments arguments(count, words);
    cl_uint steps = 0, seed = 0;
    std::ifstream(arguments.text("cache") + "/mix-steps-" + arguments.text("device") + "-" + arguments.text("threads")) >> steps;
    bench::require(steps, "the mix has not been balanced");
    bench::StarPu starpu(arguments, 1);
    bench::ok(starpu_opencl_load_opencl_from_string(SOURCE, &program, nullptr));
    // StarPU saves the models when it shuts down.
    static Kind kinds[] = {{"recurrence", 1, steps, on_cpu<1>}, {"wide_map", MAP_LEN, MAP_STEPS, on_cpu<LANES>}};

    auto run = [&] {
        seed++;
        double start = bench::now();
        for (cl_uint pair = 0; pair < PAIRS; pair++)
            for (Kind &kind : kinds) kind.spawn(pair, seed);
        starpu_task_wait_for_all();
        double time = bench::now() - start;
        for (Kind &kind : kinds) kind.check(seed);
        return time;
    };
    // Its first runs calibrate the models.
    for (int calibration = 0; calibration < 4; calibration++) run();
    for (double end = bench::now() + std::stod(arguments.text("warm")); bench::now() < end;) run();
    std::vector<double> times = arguments.sample_seconds(run);
    for (Kind &kind : kinds)
        for (starpu_data_handle_t output : kind.outputs) starpu_data_unregister_no_coherency(output);
    bench::Report().metric("time", times).verified().print();
}
