// The high-pass filter with VkFFT on OpenCL: forward transform, one kernel for mask and scale, inverse transform.

#include "opencl.hpp"

#define VKFFT_BACKEND 3
#include <vkFFT.h>

const int QUEUED = 20;
// Each work-item takes four rows, so that enough loads are in flight.
const std::string MASK = R"(
kernel void mask(global float2 *spectrum) {
    const int u = get_global_id(0), top = get_global_id(1) * 4;
    if (u >= BINS) return;
    float2 z[4];
    for (int k = 0; k < 4; k++) z[k] = spectrum[(top + k) * BINS + u];
    for (int k = 0; k < 4; k++) {
        const long du = min(u, W - u) * H, dv = min(top + k, H - top - k) * W;
        spectrum[(top + k) * BINS + u] = z[k] * (du * du + dv * dv < BOUND ? 0.0f : 1.0f / (W * H));
    }
})";

std::string define(const std::string &name, size_t value) {
    return "#define " + name + " " + std::to_string(value) + "\n";
}

void succeed(VkFFTResult code) { bench::require(code == VKFFT_SUCCESS, "VkFFT error " + std::to_string(code)); }

int main(int count, char **words) {
    bench::Arguments arguments(count, words);
    const size_t width = arguments.number("width"), height = arguments.number("height");
    bench::require(height % 4 == 0, "the height must be a multiple of 4");
    const bool real = arguments.text("kind") == "real";
    const size_t bins = real ? width / 2 + 1 : width, row = real ? width : 2 * width;
    const size_t radius = std::max(width, height) / 8 * std::min(width, height);

    bench::Device device(arguments);
    std::vector<float> values(row * height);
    for (size_t index = 0; index < values.size(); index++) values[index] = bench::uniform(index);
    uint64_t input_bytes = 4 * values.size(), spectrum_bytes = 8 * bins * height;
    cl_mem input = device.memory(input_bytes), result = device.memory(input_bytes);
    cl_mem spectrum = device.memory(spectrum_bytes);
    bench::ok(clEnqueueWriteBuffer(device.queue, input, true, 0, input_bytes, values.data(), 0, nullptr, nullptr));
    std::string source = define("W", width) + define("H", height) + define("BINS", bins);
    cl_kernel mask = device.kernel((source + define("BOUND", radius * radius) + MASK).c_str(), "mask");
    bench::ok(clSetKernelArg(mask, 0, sizeof spectrum, &spectrum));

    // The inverse writes to its "input" buffer. Each launch names another, so the real input is kept.
    VkFFTConfiguration configuration = {};
    configuration.FFTdim = 2;
    configuration.size[0] = configuration.inputBufferStride[0] = width;
    configuration.size[1] = height;
    configuration.performR2C = real;
    configuration.platform = &device.platform;
    configuration.device = &device.id;
    configuration.context = &device.context;
    configuration.isInputFormatted = configuration.inverseReturnToInputBuffer = 1;
    configuration.inputBuffer = &input;
    configuration.inputBufferSize = &input_bytes;
    configuration.buffer = &spectrum;
    configuration.bufferSize = &spectrum_bytes;
    VkFFTApplication application = {};
    VkFFTLaunchParams launch = {};
    launch.commandQueue = &device.queue;

    auto run = [&](int filters) {
        const size_t global[] = {(bins + 127) / 128 * 128, height / 4}, local[] = {128, 1};
        for (int filter = 0; filter < filters; filter++) {
            launch.inputBuffer = &input;
            succeed(VkFFTAppend(&application, -1, &launch));
            bench::ok(clEnqueueNDRangeKernel(device.queue, mask, 2, nullptr, global, local, 0, nullptr, nullptr));
            launch.inputBuffer = &result;
            succeed(VkFFTAppend(&application, 1, &launch));
        }
        bench::ok(clFinish(device.queue));
    };
    double start = bench::now();
    succeed(initializeVkFFT(&application, configuration));
    run(1);
    double plan = bench::now() - start;
    std::vector<double> times = arguments.sample([&] { run(QUEUED); });
    for (double &time : times) time /= QUEUED;

    bench::ok(clEnqueueReadBuffer(device.queue, result, true, 0, input_bytes, values.data(), 0, nullptr, nullptr));
    bench::Report report;
    report.metric("time", times).metric("plan", {plan}).check(bench::probe(values.data(), values.size())).print();
}
