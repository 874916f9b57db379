// A high-pass filter with FFTW: forward transform, one pass that masks and scales, inverse transform.
#include <algorithm>

#include "fftw.hpp"

int main(int count, char **words) {
    bench::Arguments arguments(count, words);
    const size_t width = arguments.number("width"), height = arguments.number("height");
    const bool real = arguments.text("kind") == "real";
    const size_t floats = width * height * (real ? 1 : 2), columns = real ? width / 2 + 1 : width;

    bench::Planner planner(arguments, arguments.text("kind") + "-" + arguments.text("width") + "x" + arguments.text("height"));
    Real *input = FFTW(alloc_real)(floats), *output = FFTW(alloc_real)(floats);
    auto *spectrum = real ? FFTW(alloc_complex)(columns * height) : reinterpret_cast<FFTW(complex) *>(output);

    FFTW(plan) forward = planner.plan([&](unsigned flags) {
        if (real) return FFTW(plan_dft_r2c_2d)(height, width, input, spectrum, flags);
        return FFTW(plan_dft_2d)(height, width, reinterpret_cast<FFTW(complex) *>(input), spectrum, FFTW_FORWARD, flags);
    });
    FFTW(plan) inverse = planner.plan([&](unsigned flags) {
        if (real) return FFTW(plan_dft_c2r_2d)(height, width, spectrum, output, flags);
        return FFTW(plan_dft_2d)(height, width, spectrum, spectrum, FFTW_BACKWARD, flags);
    });
    for (size_t index = 0; index < floats; index++) input[index] = bench::uniform(index);

    const auto square = [](size_t value) { return value * value; };
    const size_t bound = square(std::max(width, height) / 8 * std::min(width, height));
    const Real scale = 1 / Real(width * height);
    auto times = arguments.sample([&] {
        FFTW(execute)(forward);
#pragma omp parallel for
        for (size_t v = 0; v < height; v++) {
            size_t removed = 0;
            while (square(removed * height) + square(std::min(v, height - v) * width) < bound) removed++;
            Real *row = spectrum[v * columns];
            const size_t first = std::min(removed, columns), end = std::clamp(width + 1 - removed, first, columns);
            std::fill(row, row + 2 * first, 0);
            for (size_t index = 2 * first; index < 2 * end; index++) row[index] *= scale;
            std::fill(row + 2 * end, row + 2 * columns, 0);
        }
        FFTW(execute)(inverse);
    });
    bench::Report().metric("time", times).metric("plan", {planner.seconds}).check(bench::probe(output, floats)).print();
}
