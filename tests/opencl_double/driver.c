/* The table of calls. See double.h. */
#include "double.h"

#include "card.h"
#include "commands.h"
#include "compiler.h"

static void *my_clGetExtensionFunctionAddress(const char *name) {
    if (!strcmp(name, "clIcdGetPlatformIDsKHR")) return my_clGetPlatformIDs;
    return strcmp(name, "clGetPlatformInfo") ? NULL : my_clGetPlatformInfo;
}

#define CALLS(X) \
    X(clGetPlatformIDs) X(clGetPlatformInfo) X(clGetDeviceIDs) X(clGetDeviceInfo) \
    X(clCreateContext) X(clReleaseContext) X(clCreateCommandQueue) X(clReleaseCommandQueue) \
    X(clCreateBuffer) X(clReleaseMemObject) X(clCreateProgramWithSource) \
    X(clCreateProgramWithBinary) X(clReleaseProgram) X(clBuildProgram) X(clGetProgramInfo) \
    X(clGetProgramBuildInfo) X(clCreateKernel) X(clReleaseKernel) X(clSetKernelArg) \
    X(clGetKernelWorkGroupInfo) X(clGetEventInfo) X(clReleaseEvent) X(clGetEventProfilingInfo) \
    X(clFlush) X(clFinish) X(clEnqueueReadBuffer) X(clEnqueueWriteBuffer) X(clEnqueueMapBuffer) \
    X(clEnqueueUnmapMemObject) X(clEnqueueNDRangeKernel) X(clGetExtensionFunctionAddress)

/* Exported too, so that a copy named libOpenCL.so.1 is an old vendor's whole OpenCL. */
#define EXPORT(name) extern __typeof__(name) name __attribute__((alias("my_" #name)));
CALLS(EXPORT)

/* What an old driver does when a loader jumps past the end of its table. */
static void forbidden(void) {
    note("forbidden call");
    crash();
}

__attribute__((constructor)) static void fill_table(void) {
    void *any = forbidden;
    for (size_t at = 0; at < sizeof table; at += sizeof any) memcpy((char *)&table + at, &any, sizeof any);
#define ENTER(name) table.name = my_##name;
    CALLS(ENTER)
}
