// Plain forward transforms with FFTW.
#include "fftw.hpp"
#include "transforms.hpp"

int main(int count, char **words) {
    bench::Arguments arguments(count, words);
    bench::Report report;
    for (const bench::Transform &it : bench::transforms(arguments)) {
        auto *input = FFTW(alloc_complex)(it.numbers() / 2), *output = FFTW(alloc_complex)(it.numbers() / 2);
        FFTW(plan) plan = bench::Planner(arguments, it.name).plan([&](unsigned flags) {
            return FFTW(plan_many_dft)(it.shape.size(), it.shape.data(), it.frames, input, nullptr, 1, it.frame, output, nullptr, 1,
                                       it.frame, FFTW_FORWARD, flags);
        });
        it.fill(*input);
        report.metric(it.name, arguments.sample([&] { FFTW(execute)(plan); }));
        report.metric(it.name + "_check", bench::probe(*output, it.numbers()));
        FFTW(free)(input);
        FFTW(free)(output);
    }
    report.print();
}
