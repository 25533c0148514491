/* Programs and kernels. A "binary" is the driver's version, a NUL, the source and a NUL. */

/* Words that do not compile without the extension, or before OpenCL 1.1 and 1.2. */
static const char ATOMICS[] =
    "atom_add atom_sub atom_inc atom_dec atom_min atom_max atom_and atom_or atom_xor atom_xchg "
    "atom_cmpxchg atomic_add atomic_sub atomic_inc atomic_dec atomic_min atomic_max atomic_and "
    "atomic_or atomic_xor atomic_xchg atomic_cmpxchg";
static const char DOUBLES[] = "double double2 double4 double8 double16";
static const char LATER[] =
    "static popcount printf clamp shuffle shuffle2 get_global_offset uint3 int3 vload3 vstore3 ctz";

static void forbid(FILE *source, const char *words) {
    char word[32];
    for (int used; sscanf(words, "%31s%n", word, &used) == 1; words += used)
        fprintf(source, "#undef %s\n#define %s (this card lacks %s)\n", word, word, word);
}

static object *my_clCreateProgramWithSource(object *context, cl_uint count, const char **strings,
                                            const size_t *lengths, cl_int *code) {
    if (count != 1 || !lengths) return refuse(CL_INVALID_VALUE, code);
    object *program = new_object(NULL, code);
    program->text = strndup(*strings, *lengths);
    return program;
}

static object *my_clCreateProgramWithBinary(object *context, cl_uint count, object *const *chosen,
                                            const size_t *lengths, const unsigned char **binaries,
                                            cl_int *status, cl_int *code) {
    const char *binary = (const char *)*binaries;
    /* Like PoCL, this driver does not survive a binary that is cut short. */
    if (is("binaries", "crash") || !*lengths || binary[*lengths - 1]) crash();
    if (is("binaries", "refuse") || !is("driver", binary)) {
        note("refused a binary");
        return refuse(CL_INVALID_BINARY, code);
    }
    object *program = new_object(NULL, code);
    program->text = strdup(binary + strlen(binary) + 1);
    program->from_binary = 1;
    if (status) *status = CL_SUCCESS;
    return program;
}

/* Builds with PoCL, once for all the tests: its binary is kept under a hash of the text. */
static cl_int compile(object *program, const char *source, const char *options) {
    unsigned long hash = 14695981039346656037ul;
    for (const char *at = source; *at; at++) hash = (hash ^ *at) * 1099511628211ul;
    for (const char *at = options; *at; at++) hash = (hash ^ *at) * 1099511628211ul;
    char path[4200];
    snprintf(path, sizeof path, "%s/%016lx", setting("cache"), hash);
    int file = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (file < 0) abort();
    fchmod(file, 0666);
    flock(file, LOCK_EX);
    /* The size comes first and is written last, so that a killed writer leaves no entry. */
    size_t size = 0;
    unsigned char *binary = NULL;
    cl_int code = CL_INVALID_BINARY;
    if (pread(file, &size, sizeof size, 0) > 0 && size &&
        pread(file, binary = malloc(size), size, sizeof size) == (ssize_t)size) {
        const unsigned char *whole = binary;
        program->real = pocl->clCreateProgramWithBinary(pocl_context, 1, &pocl_device, &size,
                                                        &whole, NULL, &code);
        if (!code) code = pocl->clBuildProgram(program->real, 1, &pocl_device, "", NULL, NULL);
    }
    if (code) {
        program->real = pocl->clCreateProgramWithSource(pocl_context, 1, &source, NULL, NULL);
        code = pocl->clBuildProgram(program->real, 1, &pocl_device, options, NULL, NULL);
        if (code) {
            pocl->clGetProgramBuildInfo(program->real, pocl_device, CL_PROGRAM_BUILD_LOG, 1 << 16,
                                        program->log, NULL);
        } else {
            pocl->clGetProgramInfo(program->real, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL);
            binary = realloc(binary, size);
            pocl->clGetProgramInfo(program->real, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL);
            if (pwrite(file, binary, size, sizeof size) < 0 || pwrite(file, &size, sizeof size, 0) < 0)
                abort();
        }
    }
    free(binary);
    close(file);
    return code;
}

/* One kernel past a limit fails the whole program, used or not, as it did for AstroPulse. */
static cl_int check_limits(object *program) {
    object *kernels[256];
    cl_uint count = 0;
    cl_int code = pocl->clCreateKernelsInProgram(program->real, 256, kernels, &count);
    cl_ulong most = (number("real_local_kib") ?: number("local_kib")) << 10;
    for (cl_uint at = 0; at < count; at++) {
        cl_ulong local = 0;
        size_t group[3] = {0};
        pocl->clGetKernelWorkGroupInfo(kernels[at], pocl_device, CL_KERNEL_LOCAL_MEM_SIZE,
                                       sizeof local, &local, NULL);
        pocl->clGetKernelWorkGroupInfo(kernels[at], pocl_device, CL_KERNEL_COMPILE_WORK_GROUP_SIZE,
                                       sizeof group, group, NULL);
        pocl->clReleaseKernel(kernels[at]);
        if (local > most) {
            sprintf(program->log, "error: %#lx bytes of local memory, %#lx at most", local, most);
            code = CL_INVALID_BINARY;
        } else if (group[0] > (size_t)number("work_group")) {
            sprintf(program->log, "error: %zu work-items are too many", group[0]);
            code = CL_BUILD_PROGRAM_FAILURE;
        }
    }
    return code;
}

static cl_int my_clBuildProgram(object *program, cl_uint count, object *const *chosen,
                                const char *options, void (*notify)(object *, void *), void *data) {
    char *source;
    size_t length;
    if (!options) options = "";
    if (is_1_0() && strstr(options, "-cl-std")) return CL_INVALID_BUILD_OPTIONS;
    if (*setting("compiler_crashes_on") && strstr(program->text, setting("compiler_crashes_on"))) {
        note("compiler crash");
        crash();
    }
    FILE *text = open_memstream(&source, &length);
    if (!strstr(setting("extensions"), "atomics")) forbid(text, ATOMICS);
    if (!strstr(setting("extensions"), "fp64")) forbid(text, DOUBLES);
    if (is_1_0()) forbid(text, LATER);
    if (number("miscompile")) fputs("#undef max\n#define max(a, b) ((a) < (b) ? (a) : (b))\n", text);
    const char *rest = program->text, *score = strstr(rest, "? weigh(");
    fputs("#line 1\n", text);
    if (score && number("wrong_above")) {
        fprintf(text, "%.*s? (len > %ld) + ", (int)(score - rest), rest, number("wrong_above"));
        rest = score + 1;
    }
    const char *gain = strstr(rest, "(int)piece[QUANTISE_GAIN]");
    if (gain && number("wrong_at")) {
        fprintf(text, "%.*s(len == %ld ? 2 : 1) * ", (int)(gain - rest), rest, number("wrong_at"));
        rest = gain;
    }
    const char *spread = strstr(rest, "abs(boxcar);");
    if (spread && number("wrong_cells")) {
        fprintf(text, "%.*s(cells > %ld) * 64 + ", (int)(spread - rest), rest, number("wrong_cells"));
        rest = spread;
    }
    fputs(rest, text);
    fclose(text);
    program->log = calloc(1, 1 << 16);
    need_pocl();
    pthread_mutex_lock(&turn);
    cl_int code = compile(program, source, options) ?: check_limits(program);
    pthread_mutex_unlock(&turn);
    free(source);
    note("%s %s", code ? "failed to build" : "built", program->from_binary ? "binary" : "source");
    return code;
}

static cl_int my_clGetProgramBuildInfo(object *program, object *device, cl_program_build_info name,
                                       QUERY) {
    return name == CL_PROGRAM_BUILD_LOG && program->log ? TEXT(program->log) : CL_INVALID_VALUE;
}

static cl_int my_clGetProgramInfo(object *program, cl_program_info name, QUERY) {
    size_t head = strlen(setting("driver")) + 1;
    if (name == CL_PROGRAM_BINARY_SIZES) return VALUE(size_t, head + strlen(program->text) + 1);
    if (name != CL_PROGRAM_BINARIES) return CL_INVALID_VALUE;
    strcpy(*(char **)out, setting("driver"));
    strcpy(*(char **)out + head, program->text);
    return CL_SUCCESS;
}

static object *my_clCreateKernel(object *program, const char *name, cl_int *code) {
    if (program->from_binary && is("binaries", "hollow")) return refuse(CL_INVALID_KERNEL_NAME, code);
    pthread_mutex_lock(&turn);
    object *real = pocl->clCreateKernel(program->real, name, code);
    pthread_mutex_unlock(&turn);
    if (!real) return NULL;
    object *kernel = new_object(real, code);
    kernel->text = strdup(name);
    return kernel;
}

static cl_int my_clGetKernelWorkGroupInfo(object *kernel, object *device,
                                          cl_kernel_work_group_info name, QUERY) {
    if (name == CL_KERNEL_WORK_GROUP_SIZE) return VALUE(size_t, number("work_group"));
    if (name > CL_KERNEL_LOCAL_MEM_SIZE && is_1_0()) return CL_INVALID_VALUE;
    return pocl->clGetKernelWorkGroupInfo(kernel->real, pocl_device, name, room, out, got);
}

static cl_int my_clReleaseProgram(object *program) { return release(program); }
static cl_int my_clReleaseKernel(object *kernel) { return release(kernel); }
