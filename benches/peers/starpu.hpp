// Starts and stops StarPU for the peers that use it.
#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <starpu.h>

#include "common.hpp"

namespace bench {

// StarPU with `threads=` CPU workers, the policy `policy=`, and this many OpenCL devices.
struct StarPu {
    StarPu(const Arguments &arguments, int devices) {
        setenv("STARPU_SILENT", "1", 1);
        // Its measurements of the bus are kept apart for each set of devices.
        std::string kinds = devices ? arguments.text("device") : "cpu";
        setenv("STARPU_HOME", (arguments.text("cache") + "/starpu-" + kinds).c_str(), 1);
        if (kinds == "any") setenv("STARPU_OPENCL_ON_CPUS", "1", 1);
        // Otherwise it opens and times every device even when it is to use none.
        if (kinds == "cpu") setenv("OCL_ICD_VENDORS", arguments.text("cache").c_str(), 1);
        starpu_conf conf;
        starpu_conf_init(&conf);
        conf.ncpus = arguments.threads();
        conf.nopencl = devices;
        conf.sched_policy_name = arguments.text("policy").c_str();
        require(starpu_init(&conf) == 0, "StarPU did not start");
        require(int(starpu_cpu_worker_get_count()) == conf.ncpus, "StarPU has fewer CPU workers than asked for");
        require(int(starpu_opencl_worker_get_count()) == devices, "StarPU has fewer devices than asked for");
    }
    ~StarPu() { starpu_shutdown(); }
};

} // namespace bench
