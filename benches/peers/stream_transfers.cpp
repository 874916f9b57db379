// The ceiling for streaming: the same bytes up and down at once, on two queues, with no kernel.
#include <cstring>

#include "opencl.hpp"

int main(int count, char **words) {
    bench::Arguments arguments(count, words);
    bench::Device device(arguments);
    cl_command_queue up = device.queue, down = device.new_queue();
    size_t bytes = arguments.number("mib") << 20, block = arguments.number("block") << 20;
    auto pinned = [&] {
        cl_int code;
        cl_mem memory = device.memory(bytes, CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR);
        void *mapped = clEnqueueMapBuffer(up, memory, CL_TRUE, CL_MAP_WRITE, 0, bytes, 0, nullptr, nullptr, &code);
        bench::ok(code);
        return static_cast<char *>(mapped);
    };
    char *input = pinned(), *output = pinned();
    for (size_t index = 0; index < bytes; index++) input[index] = char(index >> 4);
    cl_mem arriving = device.memory(block), leaving = device.memory(block);
    bench::ok(clEnqueueWriteBuffer(up, leaving, CL_TRUE, 0, block, input, 0, nullptr, nullptr));

    std::vector<double> times = arguments.sample([&] {
        for (size_t offset = 0; offset < bytes; offset += block) {
            bench::ok(clEnqueueWriteBuffer(up, arriving, CL_FALSE, 0, block, input + offset, 0, nullptr, nullptr));
            bench::ok(clEnqueueReadBuffer(down, leaving, CL_FALSE, 0, block, output + offset, 0, nullptr, nullptr));
            bench::ok(clFlush(up));
            bench::ok(clFlush(down));
        }
        bench::ok(clFinish(up));
        bench::ok(clFinish(down));
    });

    for (size_t offset = 0; offset < bytes; offset += block)
        bench::require(std::memcmp(output + offset, input, block) == 0, "a download is wrong");
    bench::ok(clEnqueueReadBuffer(down, arriving, CL_TRUE, 0, block, output, 0, nullptr, nullptr));
    bench::require(std::memcmp(output, input + bytes - block, block) == 0, "the last upload is wrong");
    bench::Report().metric("time", times).verified().print();
}
