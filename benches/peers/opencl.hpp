// An OpenCL device for the C++ peers.
#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <source_location>

#include "common.hpp"

namespace bench {

inline void ok(cl_int code, std::source_location place = std::source_location::current()) {
    if (code != CL_SUCCESS)
        require(false, "OpenCL error " + std::to_string(code) + " at line " + std::to_string(place.line()));
}

// The first GPU, or with `device=any` the first device, and an in-order queue on it.
struct Device {
    cl_platform_id platform = nullptr;
    cl_device_id id = nullptr;
    cl_context context;
    cl_command_queue queue;

    explicit Device(const Arguments &arguments) {
        cl_device_type type = arguments.text("device") == "any" ? CL_DEVICE_TYPE_ALL : CL_DEVICE_TYPE_GPU;
        cl_uint count;
        ok(clGetPlatformIDs(0, nullptr, &count));
        std::vector<cl_platform_id> platforms(count);
        ok(clGetPlatformIDs(count, platforms.data(), nullptr));
        for (cl_platform_id candidate : platforms)
            if (!platform && clGetDeviceIDs(candidate, type, 1, &id, nullptr) == CL_SUCCESS) platform = candidate;
        require(platform, "no OpenCL device");
        cl_int code;
        context = clCreateContext(nullptr, 1, &id, nullptr, nullptr, &code);
        ok(code);
        queue = new_queue();
    }

    cl_command_queue new_queue() const {
        cl_int code;
        cl_command_queue made = clCreateCommandQueue(context, id, 0, &code);
        ok(code);
        return made;
    }

    cl_mem memory(size_t bytes, cl_mem_flags flags = CL_MEM_READ_WRITE) const {
        cl_int code;
        cl_mem made = clCreateBuffer(context, flags, bytes, nullptr, &code);
        ok(code);
        return made;
    }

    cl_program program(const char *source, const char *options) const {
        cl_int code;
        cl_program made = clCreateProgramWithSource(context, 1, &source, nullptr, &code);
        ok(code);
        ok(clBuildProgram(made, 1, &id, options, nullptr, nullptr));
        return made;
    }

    cl_kernel kernel(const char *source, const char *name) const {
        cl_int code;
        cl_kernel made = clCreateKernel(program(source, ""), name, &code);
        ok(code);
        return made;
    }
};

} // namespace bench
