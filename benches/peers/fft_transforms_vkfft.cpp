// Plain forward transforms with VkFFT on OpenCL.
#include "opencl.hpp"
#include "transforms.hpp"

#define VKFFT_BACKEND 3
#include <vkFFT.h>

const int QUEUED = 10;

void succeed(VkFFTResult code) { bench::require(code == VKFFT_SUCCESS, "VkFFT error " + std::to_string(code)); }

template <class Real>
void measure(const bench::Arguments &arguments, bench::Device &device, const bench::Transform &it, bench::Report &report) {
    std::vector<Real> values(it.numbers());
    it.fill(values.data());
    uint64_t bytes = sizeof(Real) * values.size();
    cl_mem input = device.memory(bytes), output = device.memory(bytes);
    bench::ok(clEnqueueWriteBuffer(device.queue, input, true, 0, bytes, values.data(), 0, nullptr, nullptr));

    VkFFTConfiguration configuration = {};
    configuration.FFTdim = it.shape.size();
    std::copy(it.shape.rbegin(), it.shape.rend(), configuration.size);
    configuration.numberBatches = it.frames;
    configuration.doublePrecision = it.is_double;
    configuration.makeForwardPlanOnly = configuration.isInputFormatted = 1;
    configuration.platform = &device.platform;
    configuration.device = &device.id;
    configuration.context = &device.context;
    configuration.inputBuffer = &input;
    configuration.buffer = &output;
    configuration.inputBufferSize = configuration.bufferSize = &bytes;
    VkFFTApplication application = {};
    VkFFTLaunchParams launch = {};
    launch.commandQueue = &device.queue;
    succeed(initializeVkFFT(&application, configuration));
    std::vector<double> times = arguments.sample([&] {
        for (int transform = 0; transform < QUEUED; transform++) succeed(VkFFTAppend(&application, -1, &launch));
        bench::ok(clFinish(device.queue));
    });
    for (double &time : times) time /= QUEUED;

    bench::ok(clEnqueueReadBuffer(device.queue, output, true, 0, bytes, values.data(), 0, nullptr, nullptr));
    report.metric(it.name, times).metric(it.name + "_check", bench::probe(values.data(), values.size()));
    deleteVkFFT(&application);
    for (cl_mem memory : {input, output}) bench::ok(clReleaseMemObject(memory));
}

int main(int count, char **words) {
    bench::Arguments arguments(count, words);
    bench::Device device(arguments);
    bench::Report report;
    for (const bench::Transform &it : bench::transforms(arguments))
        (it.is_double ? measure<double> : measure<float>)(arguments, device, it, report);
    report.print();
}
