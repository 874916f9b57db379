// A chain of tiny kernels as a bare loop on one in-order queue.
#include "opencl.hpp"

int main(int count, char **words) {
    bench::Arguments arguments(count, words);
    bench::Device device(arguments);
    cl_kernel kernel = device.kernel("kernel void advance(global uint *x) { *x = *x * 3 + 1; }", "advance");
    cl_uint value = 0, expected = 0;
    cl_mem memory = device.memory(sizeof value);
    bench::ok(clEnqueueWriteBuffer(device.queue, memory, CL_TRUE, 0, sizeof value, &value, 0, nullptr, nullptr));
    size_t tasks = arguments.number("tasks"), one = 1;
    std::vector<double> times = arguments.sample_seconds([&] {
        for (size_t task = 0; task < tasks; task++) expected = expected * 3 + 1;
        double start = bench::now();
        for (size_t task = 0; task < tasks; task++) {
            bench::ok(clSetKernelArg(kernel, 0, sizeof memory, &memory));
            bench::ok(clEnqueueNDRangeKernel(device.queue, kernel, 1, nullptr, &one, &one, 0, nullptr, nullptr));
        }
        bench::ok(clFinish(device.queue));
        return (bench::now() - start) / tasks;
    });
    bench::ok(clEnqueueReadBuffer(device.queue, memory, CL_TRUE, 0, sizeof value, &value, 0, nullptr, nullptr));
    bench::require(value == expected, "the chain's result is wrong");
    bench::Report().metric("time", times).verified().print();
}
