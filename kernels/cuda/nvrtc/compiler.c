#include "kernels/cuda/nvrtc/compiler.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* Of an int in decimal, with its comma. */
enum { NUMBER_BYTES = 12 };

/* It lies beside the file that this code is in. */
static void find_compiler(char path[PATH_MAX])
{
    Dl_info self;
    char own[PATH_MAX];
    snprintf(own, sizeof own, "%s", dladdr(RP_CUDA_COMPILER, &self) ? self.dli_fname : "");
    snprintf(path, PATH_MAX, "%s/" RP_CUDA_COMPILER, dirname(own));
}

/* The child writes its code, or else its complaint, to `output`. Returns an errno. */
static int spawn(char *const argv[], int output, pid_t *child)
{
    posix_spawn_file_actions_t actions;
    int failure = posix_spawn_file_actions_init(&actions);
    if (failure)
        return failure;
    if (!(failure = posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO)) &&
        !(failure = posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO)) &&
        !(failure = posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1)))
        failure = posix_spawn(child, argv[0], &actions, NULL, argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    return failure;
}

/* Returns the end of the pipe that its output comes from, or -1. */
static int start(struct rp_cuda_layout layout, int architecture, pid_t *child, struct rp_error *error)
{
    char path[PATH_MAX], target[NUMBER_BYTES], *numbers = calloc(layout.count + 1, NUMBER_BYTES);
    int ends[2] = {-1, -1}, failure = numbers && pipe2(ends, O_CLOEXEC) == 0 ? 0 : errno;
    find_compiler(path);
    if (!failure && numbers) {
        snprintf(target, sizeof target, "%d", architecture);
        for (size_t i = 0, used = 0; i < layout.count; i++)
            used += (size_t)snprintf(numbers + used, NUMBER_BYTES + 1, "%d,", layout.words[i]);
        failure = spawn((char *[]){path, target, (char *)layout.source, numbers, NULL}, ends[1], child);
        close(ends[1]);
    }
    free(numbers);
    if (!failure)
        return ends[0];
    if (ends[0] >= 0)
        close(ends[0]);
    rp_error_set(error, RP_FAILED, "cannot run %s: %s", path, strerror(failure));
    return -1;
}

/* False if it was stopped before the end. */
static bool copy_all(int from, int stop, FILE *to)
{
    char piece[16384];
    for (;;) {
        struct pollfd watched[] = {{from, POLLIN}, {stop, POLLIN}};
        if (poll(watched, 2, -1) < 0 && errno == EINTR)
            continue;
        const ssize_t size = watched[1].revents ? -1 : read(from, piece, sizeof piece);
        if (size <= 0)
            return size == 0;
        fwrite(piece, 1, (size_t)size, to);
    }
}

void *rp_cuda_compile(int stop, struct rp_cuda_layout layout, int architecture, size_t *bytes,
                      struct rp_error *error)
{
    pid_t child = 0;
    const int output = start(layout, architecture, &child, error);
    if (output < 0)
        return NULL;
    char *code = NULL;
    FILE *gathered = open_memstream(&code, bytes);
    bool whole = gathered && copy_all(output, stop, gathered);
    whole = gathered && fclose(gathered) == 0 && whole;
    close(output);
    if (!whole)
        kill(child, SIGKILL);
    int status = -1;
    while (waitpid(child, &status, 0) < 0 && errno == EINTR)
        continue;
    if (whole && status == 0)
        return code;
    rp_error_set(error, RP_FAILED, "%s",
                 whole && WIFEXITED(status) ? code : RP_CUDA_COMPILER " did not finish");
    free(code);
    return NULL;
}
