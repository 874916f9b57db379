// A high-pass filter with FFTW: forward transform, one pass that masks and scales, inverse transform.
// Plans are measured with no time limit. Their wisdom, and how long they took, is kept for later runs.
#include <fftw3.h>
#include <omp.h>

#include <algorithm>
#include <fstream>

#include "common.hpp"

int main(int count, char **words) {
    bench::Arguments arguments(count, words);
    const size_t width = arguments.number("width"), height = arguments.number("height");
    const bool real = arguments.text("kind") == "real";
    const size_t floats = width * height * (real ? 1 : 2), columns = real ? width / 2 + 1 : width;

    omp_set_num_threads(arguments.threads());
    bench::require(fftwf_init_threads(), "FFTW cannot start threads");
    fftwf_plan_with_nthreads(arguments.threads());
    float *input = fftwf_alloc_real(floats), *output = fftwf_alloc_real(floats);
    auto *spectrum = real ? fftwf_alloc_complex(columns * height) : reinterpret_cast<fftwf_complex *>(output);

    const std::string kept = arguments.text("cache") + "/fftw-" + arguments.text("kind") + "-" + arguments.text("width") +
                             "x" + arguments.text("height") + "-" + arguments.text("threads");
    double planning = 0;
    if (fftwf_import_wisdom_from_filename((kept + ".wisdom").c_str())) std::ifstream(kept + ".seconds") >> planning;
    auto plan = [&](auto make) {
        if (fftwf_plan known = make(FFTW_MEASURE | FFTW_WISDOM_ONLY)) return known;
        double start = bench::now();
        fftwf_plan made = make(FFTW_MEASURE);
        bench::require(made, "FFTW made no plan");
        planning += bench::now() - start;
        fftwf_export_wisdom_to_filename((kept + ".wisdom").c_str());
        std::ofstream(kept + ".seconds") << planning << "\n";
        return made;
    };
    fftwf_plan forward = plan([&](unsigned flags) {
        if (real) return fftwf_plan_dft_r2c_2d(height, width, input, spectrum, flags);
        return fftwf_plan_dft_2d(height, width, reinterpret_cast<fftwf_complex *>(input), spectrum, FFTW_FORWARD, flags);
    });
    fftwf_plan inverse = plan([&](unsigned flags) {
        if (real) return fftwf_plan_dft_c2r_2d(height, width, spectrum, output, flags);
        return fftwf_plan_dft_2d(height, width, spectrum, spectrum, FFTW_BACKWARD, flags);
    });
    for (size_t index = 0; index < floats; index++) input[index] = bench::uniform(index);

    const auto square = [](size_t value) { return value * value; };
    const size_t bound = square(std::max(width, height) / 8 * std::min(width, height));
    const float scale = 1.0f / float(width * height);
    auto times = arguments.sample([&] {
        fftwf_execute(forward);
#pragma omp parallel for
        for (size_t v = 0; v < height; v++) {
            size_t removed = 0;
            while (square(removed * height) + square(std::min(v, height - v) * width) < bound) removed++;
            float *row = spectrum[v * columns];
            const size_t first = std::min(removed, columns), end = std::clamp(width + 1 - removed, first, columns);
            std::fill(row, row + 2 * first, 0.0f);
            for (size_t index = 2 * first; index < 2 * end; index++) row[index] *= scale;
            std::fill(row + 2 * end, row + 2 * columns, 0.0f);
        }
        fftwf_execute(inverse);
    });
    bench::Report().metric("time", times).metric("plan", {planning}).check(bench::probe(output, floats)).print();
}
