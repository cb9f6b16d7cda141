/* rowpipe-nvrtc ARCHITECTURE SOURCE NUMBER,NUMBER,...
 *
 * Writes the machine code of that source's kernel, for that layout, to standard output. The CUDA device runs
 * it. */
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <err.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>

#include "kernels/cuda/nvrtc/embedded.h"

enum { MAJOR = CUDART_VERSION / 1000, MINOR = CUDART_VERSION % 1000 / 10 };

/* NVRTC is opened by name, so that a Toolkit without it can still build this. Its functions return 0
 * for success. */
static void *function(const char *name)
{
    char file[32];
    snprintf(file, sizeof file, "libnvrtc.so.%d%s", MAJOR, MAJOR == 11 ? ".2" : "");
    void *library = dlopen(file, RTLD_NOW), *found = library ? dlsym(library, name) : NULL;
    if (!found)
        errx(1, "cannot load NVRTC: %s", dlerror());
    return found;
}

/* Another release's sine or logarithm might round otherwise than the interpreter's. */
static void check_release(void)
{
    int (*get_version)(int *, int *) = function("nvrtcVersion");
    int major = 0, minor = 0;
    if (get_version(&major, &minor) || major != MAJOR || minor != MINOR)
        errx(1, "NVRTC is %d.%d, and this build needs its own %d.%d", major, minor, MAJOR, MINOR);
}

static char *fetch(void *program, const char *size_name, const char *name, size_t *bytes)
{
    int (*get_size)(void *, size_t *) = function(size_name);
    int (*get)(void *, char *) = function(name);
    char *data = get_size(program, bytes) ? NULL : malloc(*bytes);
    if (!data || get(program, data))
        errx(1, "%s failed", name);
    return data;
}

int main(int count, char **words)
{
    if (count != 4)
        errx(2, "this is part of rowpiped, which runs it by itself");
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    check_release();

    int (*create)(void **, const char *, const char *, int, const char *const *, const char *const *) =
        function("nvrtcCreateProgram");
    int (*compile)(void *, int, const char *const *) = function("nvrtcCompileProgram");
    char *source, *target;
    void *program;
    if (asprintf(&target, "-arch=sm_%s", words[1]) < 0 ||
        asprintf(&source,
                 "#define RP_LAYOUT {%s}\n"
                 "#include \"kernels/cuda/nvrtc/freestanding.cuh\"\n"
                 "#include \"%s\"\n",
                 words[3], words[2]) < 0 ||
        create(&program, source, "kernel.cu", rp_cuda_source_count, rp_cuda_sources, rp_cuda_source_names))
        errx(1, "out of memory");

    size_t bytes;
    const char *const options[] = {target, "-std=c++17", "-default-device", "-fmad=false", "-w"};
    if (compile(program, sizeof options / sizeof *options, options))
        errx(1, "NVRTC failed: %s", fetch(program, "nvrtcGetProgramLogSize", "nvrtcGetProgramLog", &bytes));
    char *code = fetch(program, "nvrtcGetCUBINSize", "nvrtcGetCUBIN", &bytes);
    const int status = fwrite(code, bytes, 1, stdout) != 1 || fflush(stdout) != 0;
    free(code);
    free(source);
    free(target);
    return status;
}
