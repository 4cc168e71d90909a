// The little of OpenCL that the driver needs. Objects live until the program ends.
#ifndef DSE_DEVICE_H
#define DSE_DEVICE_H

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <cstdio>
#include <fstream>
#include <iterator>
#include <stdexcept>
#include <string>
#include <vector>

inline void require(cl_int status, const char* step) {
    if (status == CL_SUCCESS) return;
    throw std::runtime_error(std::string("OpenCL could not ") + step + " (error " + std::to_string(status) + ")");
}

class Device {
    cl_int status;
    cl_device_id device;
    cl_context context;
    cl_program program;

    static std::string contents(const char* path) {
        std::ifstream file(path, std::ios::binary);
        if (!file) throw std::runtime_error(std::string(path) + " is not in the working directory. Run from the project's folder.");
        return std::string(std::istreambuf_iterator<char>(file), {});
    }

    void find(cl_device_type type) {
        cl_platform_id platforms[16];
        cl_uint count = 0;
        require(clGetPlatformIDs(16, platforms, &count), "find a driver, such as PoCL");
        for (cl_uint n = 0; n < count && n < 16; ++n)
            if (clGetDeviceIDs(platforms[n], type, 1, &device, nullptr) == CL_SUCCESS) {
                context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, &status);
                return require(status, "open the device");
            }
        require(CL_DEVICE_NOT_FOUND, "find a device");
    }

    void build(const char* options) {
        require(status, "load the kernels");
        status = clBuildProgram(program, 1, &device, options, nullptr, nullptr);
        char log[16384] = "";
        clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, sizeof log, log, nullptr);
        if (status != CL_SUCCESS) std::fputs(log, stderr);
        require(status, "build the kernels");
    }

  public:
    Device() {
#ifdef CHANNELS_AS_BUFFERS
        find(CL_DEVICE_TYPE_ALL);
        // The headers are pasted in, so that a driver's cache sees every change to them.
        const std::string source = contents("pragmas.h") + contents("pixels.h") + contents("filter.cl");
        const char* text = source.c_str();
        program = clCreateProgramWithSource(context, 1, &text, nullptr, &status);
        build("-w -I . -D CHANNELS_AS_BUFFERS");
#else
        find(CL_DEVICE_TYPE_ACCELERATOR);
        const std::string binary = contents("filter.aocx");
        const std::size_t size = binary.size();
        auto bytes = reinterpret_cast<const unsigned char*>(binary.data());
        program = clCreateProgramWithBinary(context, 1, &device, &size, &bytes, nullptr, &status);
        build("");
#endif
    }

    cl_command_queue queue() {
        cl_command_queue made = clCreateCommandQueue(context, device, 0, &status);
        require(status, "make a queue");
        return made;
    }

    // Banks count from 0.
    cl_mem buffer(std::size_t bytes, int bank = 0) {
        cl_mem_flags flags = CL_MEM_READ_WRITE;
{% if has_banks %}
#ifndef CHANNELS_AS_BUFFERS
        // CL_CHANNEL_1_INTELFPGA and those after it, which older SDKs call CL_MEM_BANK_1_ALTERA.
        flags |= cl_mem_flags(bank + 1) << 16;
#endif
{% endif %}
        cl_mem made = clCreateBuffer(context, flags, bytes, nullptr, &status);
        require(status, "allocate a buffer");
        return made;
    }

    cl_kernel kernel(const std::string& name) {
        cl_kernel made = clCreateKernel(program, name.c_str(), &status);
        require(status, "find a kernel");
        return made;
    }
};

#endif
