/* The platform and its devices, sound or broken. */

static object platform = {&table}, devices[MOST_DEVICES];
static cl_icd_dispatch *pocl;
static object *pocl_device, *pocl_context, *pocl_queue;

/* PoCL's "basic" device computes in the calling thread, whose processor time then measures a
 * launch however busy the machine is. One general build of each kernel serves every group size. */
static void start_pocl(void) {
    char cache[4200], library[256] = "";
    snprintf(cache, sizeof cache, "%s/user%d", setting("cache"), (int)getuid());
    setenv("POCL_CACHE_DIR", cache, 1);
    setenv("POCL_DEVICES", "basic", 1);
    setenv("POCL_WORK_GROUP_SPECIALIZATION", "0", 1);
    setenv("POCL_SIGFPE_HANDLER", "0", 1);
    sscanf(setting("pocl"), "%255s", library);
    void *loaded = dlopen(library, RTLD_NOW);
    if (!loaded) abort();
    void *(*find)(const char *) = dlsym(loaded, "clGetExtensionFunctionAddress");
    object *real;
    ((clIcdGetPlatformIDsKHR_fn)find("clIcdGetPlatformIDsKHR"))(1, &real, NULL);
    pocl = real->dispatch;
    if (pocl->clGetDeviceIDs(real, CL_DEVICE_TYPE_ALL, 1, &pocl_device, NULL)) abort();
    pocl_context = pocl->clCreateContext(NULL, 1, &pocl_device, NULL, NULL, NULL);
    pocl_queue = pocl->clCreateCommandQueue(pocl_context, pocl_device, 0, NULL);
}

static cl_int my_clGetPlatformIDs(cl_uint room, object **out, cl_uint *count) {
    note("platforms");
    /* Drivers do print, and not always a whole line. */
    if (write(1, "driver chatter ", number("chatty") ? 15 : 0) < 0) abort();
    if (is("broken", "crash")) crash();
    if (is("broken", "hang")) hang();
    if (out && room) *out = &platform;
    if (count) *count = 1;
    return CL_SUCCESS;
}

static cl_int my_clGetPlatformInfo(object *asked, cl_platform_info name, QUERY) {
    switch (name) {
    case CL_PLATFORM_PROFILE: return TEXT("FULL_PROFILE");
    case CL_PLATFORM_VERSION: return TEXT(setting("version"));
    case CL_PLATFORM_NAME: return TEXT(setting("platform"));
    case CL_PLATFORM_VENDOR: return TEXT(setting("vendor"));
    case CL_PLATFORM_EXTENSIONS: return TEXT("cl_khr_icd");
    case CL_PLATFORM_ICD_SUFFIX_KHR: return TEXT("DOUBLE");
    default: return CL_INVALID_VALUE;
    }
}

static cl_device_type type_of(object *device) {
    if (device - devices >= number("devices") - number("cpus")) return CL_DEVICE_TYPE_CPU;
    return number("accelerator") ? CL_DEVICE_TYPE_ACCELERATOR : CL_DEVICE_TYPE_GPU;
}

static cl_int my_clGetDeviceIDs(object *asked, cl_device_type type, cl_uint room, object **out,
                                cl_uint *count) {
    int garbage = is("broken", "garbage_count");
    cl_uint have = is("broken", "no_devices") ? 0 : number("devices");
    cl_uint all = have;
    have = 0;
    for (cl_uint at = 0; at < all; at++) {
        if (!(type & (garbage ? CL_DEVICE_TYPE_CPU : type_of(&devices[at])))) continue;
        devices[at].dispatch = &table;
        if (out && have < room) out[have] = &devices[at];
        have++;
    }
    if (count) *count = garbage ? 2047483647 : have;
    return have ? CL_SUCCESS : CL_DEVICE_NOT_FOUND;
}

static cl_int my_clGetDeviceInfo(object *device, cl_device_info name, QUERY) {
    size_t group = number("work_group"), sizes[3] = {group, group, 64};
    int nvidia = !!strstr(setting("extensions"), "cl_nv_device_attribute_query");
    int amd = !!strstr(setting("extensions"), "cl_amd_device_attribute_query");
    if (is("broken", "garbage_count")) crash();
    if (is_1_0() && name > CL_DEVICE_HALF_FP_CONFIG && name < 0x2000) {
        note("forbidden query %#x", name);
        return CL_INVALID_VALUE;
    }
    if (nvidia) switch (name) {
        case 0x4000: return VALUE(cl_uint, number("capability") / 10);
        case 0x4001: return VALUE(cl_uint, number("capability") % 10);
        case 0x4003: return VALUE(cl_uint, 32);
        case 0x4005: return VALUE(cl_bool, number("watchdog_ms") > 0);
        }
    if (amd && name == 0x4043) return VALUE(cl_uint, 64);
    switch (name) {
    case CL_DEVICE_NAME: return TEXT(setting("name"));
    case CL_DEVICE_VENDOR: return TEXT(setting("vendor"));
    case CL_DEVICE_VERSION: return TEXT(setting("version"));
    case CL_DRIVER_VERSION: return TEXT(setting("driver"));
    case CL_DEVICE_EXTENSIONS: return TEXT(setting("extensions"));
    case CL_DEVICE_PROFILE: return TEXT("FULL_PROFILE");
    case CL_DEVICE_PLATFORM: return VALUE(object *, &platform);
    case CL_DEVICE_TYPE: return VALUE(cl_device_type, type_of(device));
    case 0x106A: return answer((unsigned char[16]){number("uuid"), device - devices}, 16, room, out, got);
    case CL_DEVICE_VENDOR_ID: return VALUE(cl_uint, 0);
    case CL_DEVICE_AVAILABLE: return VALUE(cl_bool, !is("broken", "says_unavailable"));
    case CL_DEVICE_COMPILER_AVAILABLE: return VALUE(cl_bool, !is("broken", "no_compiler"));
    case CL_DEVICE_ENDIAN_LITTLE: return VALUE(cl_bool, CL_TRUE);
    case CL_DEVICE_ERROR_CORRECTION_SUPPORT:
    case CL_DEVICE_HOST_UNIFIED_MEMORY: return VALUE(cl_bool, CL_FALSE);
    case CL_DEVICE_MAX_COMPUTE_UNITS: return VALUE(cl_uint, number("units"));
    case CL_DEVICE_MAX_CLOCK_FREQUENCY: return VALUE(cl_uint, number("clock_mhz"));
    case CL_DEVICE_MAX_WORK_GROUP_SIZE: return VALUE(size_t, group);
    case CL_DEVICE_MAX_WORK_ITEM_SIZES: return answer(sizes, sizeof sizes, room, out, got);
    case CL_DEVICE_LOCAL_MEM_SIZE: return VALUE(cl_ulong, number("local_kib") << 10);
    case CL_DEVICE_GLOBAL_MEM_SIZE: return VALUE(cl_ulong, number("memory_mib") << 20);
    case CL_DEVICE_MAX_MEM_ALLOC_SIZE: return VALUE(cl_ulong, number("memory_mib") << 18);
    case CL_DEVICE_SINGLE_FP_CONFIG: return VALUE(cl_ulong, CL_FP_ROUND_TO_NEAREST | CL_FP_INF_NAN);
    case CL_DEVICE_HALF_FP_CONFIG:
    case CL_DEVICE_DOUBLE_FP_CONFIG: return VALUE(cl_ulong, 0);
    case CL_DEVICE_EXECUTION_CAPABILITIES: return VALUE(cl_ulong, CL_EXEC_KERNEL);
    default: return CL_INVALID_VALUE;
    }
}

static object *my_clCreateContext(const cl_context_properties *properties, cl_uint count,
                                  object *const *chosen,
                                  void (*notify)(const char *, const void *, size_t, void *),
                                  void *data, cl_int *code) {
    if (is("broken", "unavailable")) return refuse(CL_DEVICE_NOT_AVAILABLE, code);
    if (is("broken", "crash_in_context")) crash();
    return new_object(*chosen, code);
}

static object *my_clCreateCommandQueue(object *context, object *device,
                                       cl_command_queue_properties properties, cl_int *code) {
    note("queue %d", (int)(device - devices));
    return new_object(NULL, code);
}

/* PoCL is slow to load, so only a process that computes loads it. */
static void need_pocl(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_pocl);
}

static cl_int release(object *released) {
    free(released);
    return CL_SUCCESS;
}

static cl_int my_clReleaseContext(object *context) { return release(context); }
static cl_int my_clReleaseCommandQueue(object *queue) { return release(queue); }
