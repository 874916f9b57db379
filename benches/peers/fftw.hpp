// FFTW in the precision of this build, with threads, and with plans that are measured once and kept.
#pragma once

#include <fftw3.h>
#include <omp.h>

#include <fstream>

#include "common.hpp"

#ifdef DOUBLE
#define FFTW(name) fftw_##name
using Real = double;
#else
#define FFTW(name) fftwf_##name
using Real = float;
#endif

namespace bench {

struct Planner {
    std::string kept;
    // How long the measuring took, in this run or an earlier one.
    double seconds = 0;

    Planner(const Arguments &arguments, const std::string &name)
        : kept(arguments.text("cache") + "/fftw-" + name + "-" + std::to_string(sizeof(Real)) + "-" + arguments.text("threads")) {
        omp_set_num_threads(arguments.threads());
        require(FFTW(init_threads)(), "FFTW cannot start threads");
        FFTW(plan_with_nthreads)(arguments.threads());
        FFTW(set_timelimit)(arguments.number("plan_seconds") ? double(arguments.number("plan_seconds")) : FFTW_NO_TIMELIMIT);
        if (FFTW(import_wisdom_from_filename)((kept + ".wisdom").c_str())) std::ifstream(kept + ".seconds") >> seconds;
    }

    // `make` gets the flags.
    template <class Make> FFTW(plan) plan(Make make) {
        if (FFTW(plan) known = make(FFTW_MEASURE | FFTW_WISDOM_ONLY)) return known;
        double start = now();
        FFTW(plan) made = make(FFTW_MEASURE);
        require(made, "FFTW made no plan");
        seconds += now() - start;
        FFTW(export_wisdom_to_filename)((kept + ".wisdom").c_str());
        std::ofstream(kept + ".seconds") << seconds << "\n";
        return made;
    }
};

} // namespace bench
