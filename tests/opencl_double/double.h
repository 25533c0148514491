/* A test-only OpenCL driver. It poses as the card that its settings describe, holds a program to
 * that card's limits, injects faults, and leaves the computing to PoCL. mod.rs lists the settings.
 *
 * The library NAME reads NAME.conf and appends what happens to NAME.log, so that copies of it are
 * separate vendors. The parts are included by driver.c. */
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 120
#define CL_USE_DEPRECATED_OPENCL_1_0_APIS
#define CL_USE_DEPRECATED_OPENCL_1_1_APIS

/* One structure stands for every kind of object. */
#define _cl_platform_id object
#define _cl_device_id object
#define _cl_context object
#define _cl_command_queue object
#define _cl_mem object
#define _cl_program object
#define _cl_kernel object
#define _cl_event object

#include <CL/cl_icd.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { MOST_ARGUMENTS = 64, MOST_DEVICES = 8, MOST_BUFFERS = 4096 };

typedef struct object {
    void *dispatch;
    struct object *real;                       /* PoCL's object */
    char *text, *log;                          /* a program's source and log; a kernel's name */
    int from_binary;
    size_t size;                               /* of a buffer */
    int resident;
    void *host;                                /* the memory of a pinned buffer */
    struct object *arguments[MOST_ARGUMENTS];  /* a kernel's buffers */
    double start, end;                         /* of an event, on the monotonic clock */
} object;

static char own_path[4096], settings[8192];
static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;

/* Reads the settings as NUL-separated lines. */
__attribute__((constructor)) static void read_settings(void) {
    Dl_info self;
    char path[4200];
    dladdr((void *)read_settings, &self);
    snprintf(own_path, sizeof own_path, "%s", self.dli_fname);
    snprintf(path, sizeof path, "%s.conf", own_path);
    int file = open(path, O_RDONLY);
    if (file < 0 || read(file, settings, sizeof settings - 2) < 0) abort();
    close(file);
    for (char *at = settings; (at = strchr(at, '\n'));) *at++ = 0;
}

/* The last value given for a setting, or "". */
static const char *setting(const char *name) {
    const char *value = "";
    size_t length = strlen(name);
    for (const char *line = settings; *line; line += strlen(line) + 1)
        if (!strncmp(line, name, length) && line[length] == '=') value = line + length + 1;
    return value;
}

static long number(const char *name) { return atol(setting(name)); }
static int is(const char *name, const char *value) { return !strcmp(setting(name), value); }
static int is_1_0(void) { return !strncmp(setting("version"), "OpenCL 1.0", 10); }

static int open_own(const char *suffix) {
    char path[4200];
    snprintf(path, sizeof path, "%s.%s", own_path, suffix);
    return open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
}

static void note(const char *format, ...) {
    va_list arguments;
    char line[512];
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    int file = open_own("log");
    dprintf(file, "%s\n", line);
    close(file);
}

static void crash(void) {
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    signal(SIGSEGV, SIG_DFL);
    raise(SIGSEGV);
}

static void hang(void) {
    for (;;) pause();
}

static double seconds(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec + now.tv_nsec * 1e-9;
}

static cl_icd_dispatch table;

static object *new_object(object *real, cl_int *code) {
    object *made = calloc(1, sizeof *made);
    made->dispatch = &table;
    made->real = real;
    if (code) *code = CL_SUCCESS;
    return made;
}

static object *refuse(cl_int why, cl_int *code) {
    if (code) *code = why;
    return NULL;
}

/* Every query ends with these three parameters, and answers through these macros. */
#define QUERY size_t room, void *out, size_t *got
#define TEXT(text) answer(text, strlen(text) + 1, room, out, got)
#define VALUE(type, value) answer(&(type){value}, sizeof(type), room, out, got)

static cl_int answer(const void *value, size_t size, QUERY) {
    if (out && room < size) return CL_INVALID_VALUE;
    if (out) memcpy(out, value, size);
    if (got) *got = size;
    return CL_SUCCESS;
}
