/* A vendor's driver for Windows, made of Wine's opencl.dll. With CRASH it is a broken one. */
#include <string.h>
#include <windows.h>

/* The first 60 slots of cl_khr_icd's table, in the order of Khronos's own header. */
#include "calls.h"

static void *table[sizeof CALLS / sizeof *CALLS];
static struct { void **table; } platform = {table};
static void *real;
static HMODULE wine;

static FARPROC call(const char *name) { return GetProcAddress(wine, name); }

/* Only the platform is ours. These three calls put the real one in its place. */
static int platform_info(void *ours, unsigned name, size_t room, void *out, size_t *got) {
    return call("clGetPlatformInfo")(real, name, room, out, got);
}

static int device_ids(void *ours, unsigned long long type, unsigned room, void *out, unsigned *count) {
    return call("clGetDeviceIDs")(real, type, room, out, count);
}

static void *context(void *properties, unsigned count, void *devices, void *notify, void *data, int *code) {
    return (void *)call("clCreateContext")(NULL, count, devices, notify, data, code);
}

static int platform_ids(unsigned room, void **out, unsigned *count) {
#ifdef CRASH
    *(volatile int *)real = 1;
#endif
    wine = LoadLibraryA("opencl.dll");
    call("clGetPlatformIDs")(1, &real, NULL);
    for (size_t at = 0; at < sizeof CALLS / sizeof *CALLS; at++)
        table[at] = !strcmp(CALLS[at], "clGetPlatformInfo") ? (void *)platform_info
                    : !strcmp(CALLS[at], "clGetDeviceIDs")  ? (void *)device_ids
                    : !strcmp(CALLS[at], "clCreateContext") ? (void *)context
                                                            : (void *)call(CALLS[at]);
    *out = &platform;
    *count = 1;
    return 0;
}

__declspec(dllexport) void *clGetExtensionFunctionAddress(const char *name) {
    return strcmp(name, "clIcdGetPlatformIDsKHR") ? NULL : (void *)platform_ids;
}
