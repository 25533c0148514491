/* Memory, launches and transfers. A command is carried out as it is queued; its event ends when
 * the card that is posed would have got there. */

static object *buffers[MOST_BUFFERS];
static size_t resident_bytes;
static double busy_until;
static int lost, hung;

/* Whether the fault `kind` strikes now: at its turn in this process, if it has strikes left. */
static int strikes(const char *kind, long count) {
    if (!is("fault", kind) || count != number("fault_at")) return 0;
    struct stat fired;
    int file = open_own("fired");
    flock(file, LOCK_EX);
    fstat(file, &fired);
    int now = (number("fault_times") < 0 || fired.st_size < number("fault_times")) &&
              write(file, "x", 1) == 1;
    close(file);
    if (now) note("fault %s", kind);
    return now;
}

/* Gives a buffer its memory, if there is any left. */
static cl_int settle(object *buffer) {
    size_t most = number("free_kib") ? number("free_kib") << 10 : number("memory_mib") << 20;
    if (buffer->resident) return CL_SUCCESS;
    if (resident_bytes + buffer->size > most) {
        note("out of memory");
        return CL_MEM_OBJECT_ALLOCATION_FAILURE;
    }
    resident_bytes += buffer->size;
    buffer->resident = 1;
    note("resident %zu", resident_bytes);
    return CL_SUCCESS;
}

static void fill(object *buffer, unsigned char byte) {
    pocl->clEnqueueFillBuffer(pocl_queue, buffer->real, &byte, 1, 0, buffer->size, 0, NULL, NULL);
    pocl->clFinish(pocl_queue);
}

static object *my_clCreateBuffer(object *context, cl_mem_flags flags, size_t size, void *host,
                                 cl_int *code) {
    if (!size || size > (size_t)number("memory_mib") << 18) return refuse(CL_INVALID_BUFFER_SIZE, code);
    object *buffer = new_object(NULL, code);
    buffer->size = size;
    if (flags & CL_MEM_ALLOC_HOST_PTR) {
        buffer->host = calloc(1, size);
        return buffer;
    }
    need_pocl();
    pthread_mutex_lock(&turn);
    cl_int why = number("lazy") ? CL_SUCCESS : settle(buffer);
    if (!why) {
        int at = 0;
        while (buffers[at]) if (++at == MOST_BUFFERS) abort();
        buffers[at] = buffer;
        buffer->real = pocl->clCreateBuffer(pocl_context, flags, size, host, NULL);
        fill(buffer, 0xA5);
    }
    pthread_mutex_unlock(&turn);
    return why ? refuse(why, code) : buffer;
}

/* The wrapper stays, because a kernel may still name it. */
static cl_int my_clReleaseMemObject(object *buffer) {
    pthread_mutex_lock(&turn);
    for (int at = 0; at < MOST_BUFFERS; at++)
        if (buffers[at] == buffer) buffers[at] = NULL;
    if (buffer->resident) resident_bytes -= buffer->size;
    if (buffer->real) pocl->clReleaseMemObject(buffer->real);
    buffer->real = NULL;
    pthread_mutex_unlock(&turn);
    free(buffer->host);
    return CL_SUCCESS;
}

static cl_int my_clSetKernelArg(object *kernel, cl_uint index, size_t size, const void *value) {
    if (index >= MOST_ARGUMENTS) return CL_INVALID_ARG_INDEX;
    object *buffer = NULL;
    pthread_mutex_lock(&turn);
    for (int at = 0; value && size == sizeof buffer && at < MOST_BUFFERS && !buffer; at++)
        if (buffers[at] && !memcmp(&buffers[at], value, size)) buffer = buffers[at];
    kernel->arguments[index] = buffer;
    cl_int code = pocl->clSetKernelArg(kernel->real, index, size, buffer ? &buffer->real : value);
    pthread_mutex_unlock(&turn);
    return code;
}

/* Ends a command that was queued at `queued` and takes the card for `duration`. */
static cl_int schedule(cl_int code, double queued, double duration, object **event) {
    double start = queued > busy_until ? queued : busy_until;
    busy_until = hung ? 1e300 : start + duration;
    if (event && !code) {
        *event = new_object(NULL, NULL);
        (*event)->start = start;
        (*event)->end = busy_until;
    }
    pthread_mutex_unlock(&turn);
    return code;
}

static cl_int my_clEnqueueNDRangeKernel(object *queue, object *kernel, cl_uint dimensions,
                                        const size_t *offset, const size_t *items,
                                        const size_t *group, cl_uint waits, object *const *awaited,
                                        object **event) {
    static long count;
    if (offset && is_1_0()) return CL_INVALID_GLOBAL_OFFSET;
    if (!group || *group > (size_t)number("work_group")) return CL_INVALID_WORK_GROUP_SIZE;
    if (is_1_0() && *items / *group > 65535) return CL_INVALID_GLOBAL_WORK_SIZE;
    if (number("real_work_group") && *group > (size_t)number("real_work_group")) {
        note("refused a launch");
        return CL_OUT_OF_RESOURCES;
    }
    pthread_mutex_lock(&turn);
    double queued = seconds(CLOCK_MONOTONIC);
    for (int at = 0; at < MOST_ARGUMENTS; at++) {
        object *buffer = kernel->arguments[at];
        cl_int code = !buffer ? CL_SUCCESS : buffer->real ? settle(buffer) : CL_INVALID_KERNEL_ARGS;
        if (code) return schedule(code, queued, 0, event);
    }
    count++;
    if (strikes("crash", count)) crash();
    if (strikes("stuck_call", count)) hang();
    hung |= strikes("hang", count);
    lost |= strikes("reset", count);
    int wiped = strikes("silent_reset", count);
    for (int at = 0; wiped && at < MOST_BUFFERS; at++)
        if (buffers[at]) fill(buffers[at], 0);
    if (lost || hung || wiped || strikes("dropped_launch", count))
        return schedule(CL_SUCCESS, queued, 1e-5, event);
    double before = seconds(CLOCK_THREAD_CPUTIME_ID);
    cl_int code = pocl->clEnqueueNDRangeKernel(pocl_queue, kernel->real, dimensions, offset, items,
                                               group, 0, NULL, NULL);
    pocl->clFinish(pocl_queue);
    double duration = (seconds(CLOCK_THREAD_CPUTIME_ID) - before) * (number("slowdown") ?: 1);
    /* Windows can put everything that is queued under one timeout. */
    double backlog = duration + (busy_until > queued ? busy_until - queued : 0);
    note("launch %s %zu %.3f %.3f", kernel->text, *items / *group, duration * 1e3, backlog * 1e3);
    if (number("watchdog_ms") && backlog * 1e3 > number("watchdog_ms")) {
        note("watchdog");
        lost = 1;
        duration = 0;
    }
    return schedule(code, queued, duration, event);
}

static cl_int my_clFlush(object *queue) { return CL_SUCCESS; }

/* A real driver would spin here. */
static cl_int my_clFinish(object *queue) {
    if (seconds(CLOCK_MONOTONIC) < busy_until) note("spin");
    while (seconds(CLOCK_MONOTONIC) < busy_until) usleep(1000);
    return lost ? CL_INVALID_COMMAND_QUEUE : CL_SUCCESS;
}

static int is_pinned(const void *memory);

static void flip_a_bit(void *memory, size_t size) {
    size_t bit = (size_t)number("seed") * 2654435761u % (8 * size);
    ((unsigned char *)memory)[bit / 8] ^= 1 << bit % 8;
}

static cl_int my_clEnqueueReadBuffer(object *queue, object *buffer, cl_bool blocking, size_t offset,
                                     size_t size, void *to, cl_uint waits, object *const *awaited,
                                     object **event) {
    static long count;
    if (blocking || !is_pinned(to)) my_clFinish(queue);
    pthread_mutex_lock(&turn);
    cl_int code = lost ? CL_OUT_OF_RESOURCES : settle(buffer);
    note("read %zu", size);
    count++;
    if (!code && !strikes("dropped_read", count))
        code = pocl->clEnqueueReadBuffer(pocl_queue, buffer->real, CL_TRUE, offset, size, to, 0, NULL, NULL);
    if (!code && strikes("corrupt_read", count)) flip_a_bit(to, size);
    return schedule(code, seconds(CLOCK_MONOTONIC), 1e-6, event);
}

static cl_int my_clEnqueueWriteBuffer(object *queue, object *buffer, cl_bool blocking, size_t offset,
                                      size_t size, const void *from, cl_uint waits,
                                      object *const *awaited, object **event) {
    static long count;
    if (blocking || !is_pinned(from)) my_clFinish(queue);
    void *copy = memcpy(malloc(size), from, size);
    pthread_mutex_lock(&turn);
    note("write %zu", size);
    if (strikes("corrupt_write", ++count)) flip_a_bit(copy, size);
    cl_int code = settle(buffer) ?: pocl->clEnqueueWriteBuffer(pocl_queue, buffer->real, CL_TRUE,
                                                               offset, size, copy, 0, NULL, NULL);
    free(copy);
    return schedule(code, seconds(CLOCK_MONOTONIC), 1e-6, event);
}

/* Only pinned buffers can be mapped. */
static object *mapped[MOST_BUFFERS];

static int is_pinned(const void *memory) {
    int found = 0;
    pthread_mutex_lock(&turn);
    for (int at = 0; at < MOST_BUFFERS; at++)
        found |= mapped[at] && (size_t)((char *)memory - (char *)mapped[at]->host) < mapped[at]->size;
    pthread_mutex_unlock(&turn);
    return found;
}

static cl_int replace_mapped(object *old, object *new) {
    int at = 0;
    pthread_mutex_lock(&turn);
    while (at < MOST_BUFFERS && mapped[at] != old) at++;
    if (at < MOST_BUFFERS) mapped[at] = new;
    pthread_mutex_unlock(&turn);
    return at < MOST_BUFFERS ? CL_SUCCESS : CL_INVALID_VALUE;
}

static void *my_clEnqueueMapBuffer(object *queue, object *buffer, cl_bool blocking,
                                   cl_map_flags flags, size_t offset, size_t size, cl_uint waits,
                                   object *const *awaited, object **event, cl_int *code) {
    if (!buffer->host || event) return refuse(CL_MAP_FAILURE, code);
    my_clFinish(queue);
    *code = replace_mapped(NULL, buffer);
    return (char *)buffer->host + offset;
}

static cl_int my_clEnqueueUnmapMemObject(object *queue, object *buffer, void *memory, cl_uint waits,
                                         object *const *awaited, object **event) {
    return replace_mapped(buffer, NULL);
}

static cl_int my_clGetEventInfo(object *event, cl_event_info name, QUERY) {
    if (name != CL_EVENT_COMMAND_EXECUTION_STATUS) return CL_INVALID_VALUE;
    return VALUE(cl_int, seconds(CLOCK_MONOTONIC) < event->end ? CL_RUNNING : CL_COMPLETE);
}

static cl_int my_clGetEventProfilingInfo(object *event, cl_profiling_info name, QUERY) {
    if (seconds(CLOCK_MONOTONIC) < event->end) return CL_PROFILING_INFO_NOT_AVAILABLE;
    double time = name == CL_PROFILING_COMMAND_END ? event->end : event->start;
    return VALUE(cl_ulong, number("stopped_clock") ? 0 : time * 1e9 / (number("tick_ns") ?: 1));
}

static cl_int my_clReleaseEvent(object *event) { return release(event); }
