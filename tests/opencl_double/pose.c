/* An OpenCL layer that makes any device pose as a GPU with 32 KiB of local memory, groups of 256 and
 * waves of 64. A CPU runtime is then given the kernels that a real card would get. */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_layer.h>
#include <string.h>

#define QUERY size_t room, void *out, size_t *got
#define VALUE(type, value) answer(&(type){value}, sizeof(type), room, out, got)
#define WAVEFRONT_WIDTH_AMD 0x4043

static const cl_icd_dispatch *below;

static cl_int answer(const void *value, size_t size, QUERY) {
    if (out && room < size) return CL_INVALID_VALUE;
    if (out) memcpy(out, value, size);
    if (got) *got = size;
    return CL_SUCCESS;
}

static cl_int device_info(cl_device_id device, cl_device_info name, QUERY) {
    static const char extensions[] = "cl_amd_device_attribute_query";
    switch (name) {
    case CL_DEVICE_TYPE: return VALUE(cl_device_type, CL_DEVICE_TYPE_GPU);
    case CL_DEVICE_LOCAL_MEM_SIZE: return VALUE(cl_ulong, 32 << 10);
    case CL_DEVICE_MAX_WORK_GROUP_SIZE: return VALUE(size_t, 256);
    case CL_DEVICE_EXTENSIONS: return answer(extensions, sizeof extensions, room, out, got);
    case WAVEFRONT_WIDTH_AMD: return VALUE(cl_uint, 64);
    default: return below->clGetDeviceInfo(device, name, room, out, got);
    }
}

cl_int clGetLayerInfo(cl_layer_info name, QUERY) {
    if (name != CL_LAYER_API_VERSION) return CL_INVALID_VALUE;
    return VALUE(cl_layer_api_version, CL_LAYER_API_VERSION_100);
}

/* The loader fills the empty places of the table from the layer below. */
cl_int clInitLayer(cl_uint count, const cl_icd_dispatch *next, cl_uint *own_count,
                   const cl_icd_dispatch **own) {
    static cl_icd_dispatch table = {.clGetDeviceInfo = device_info};
    below = next;
    *own_count = sizeof table / sizeof(void *);
    *own = &table;
    return CL_SUCCESS;
}
