// A chain of tiny tasks in StarPU: all on the device, or with `alternate=1` every other one on the CPU.
#include "opencl.hpp"
#include "starpu.hpp"

static starpu_opencl_program program;

static void on_cpu(void *buffers[], void *) {
    cl_uint &value = *reinterpret_cast<cl_uint *>(STARPU_VECTOR_GET_PTR(buffers[0]));
    value = value * 3 + 1;
}

static void on_device(void *buffers[], void *) {
    static cl_kernel kernel;
    static cl_command_queue queue;
    int device = starpu_worker_get_devid(starpu_worker_get_id());
    if (!kernel) bench::ok(starpu_opencl_load_kernel(&kernel, &queue, &program, "advance", device));
    cl_mem memory = reinterpret_cast<cl_mem>(STARPU_VECTOR_GET_DEV_HANDLE(buffers[0]));
    size_t one = 1;
    bench::ok(clSetKernelArg(kernel, 0, sizeof memory, &memory));
    bench::ok(clEnqueueNDRangeKernel(queue, kernel, 1, nullptr, &one, &one, 0, nullptr, nullptr));
}

int main(int count, char **words) {
    bench::Arguments arguments(count, words);
    bench::StarPu starpu(arguments, 1);
    const char *source = "kernel void advance(global uint *x) { *x = *x * 3 + 1; }";
    bench::ok(starpu_opencl_load_opencl_from_string(source, &program, nullptr));

    starpu_codelet codelets[2];
    for (starpu_codelet &codelet : codelets) {
        starpu_codelet_init(&codelet);
        codelet.nbuffers = 1;
        codelet.modes[0] = STARPU_RW;
    }
    codelets[0].opencl_funcs[0] = on_device;
    codelets[0].opencl_flags[0] = STARPU_OPENCL_ASYNC;
    codelets[1].cpu_funcs[0] = on_cpu;

    cl_uint *value, expected = 0;
    starpu_malloc(reinterpret_cast<void **>(&value), sizeof *value);
    *value = 0;
    starpu_data_handle_t handle;
    starpu_vector_data_register(&handle, STARPU_MAIN_RAM, uintptr_t(value), 1, sizeof *value);
    size_t tasks = arguments.number("tasks"), kinds = 1 + arguments.number("alternate");
    std::vector<double> times = arguments.sample_seconds([&] {
        for (size_t task = 0; task < tasks; task++) expected = expected * 3 + 1;
        double start = bench::now();
        for (size_t task = 0; task < tasks; task++) starpu_task_insert(&codelets[task % kinds], STARPU_RW, handle, 0);
        starpu_task_wait_for_all();
        return (bench::now() - start) / tasks;
    });
    starpu_data_unregister(handle);
    bench::require(*value == expected, "the chain's result is wrong");
    bench::Report().metric("time", times).verified().print();
}
