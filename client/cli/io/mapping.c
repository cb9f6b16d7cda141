#include "client/cli/io/mapping.h"

#include <sys/mman.h>

/* A signal handler can reach only static state. */
static struct {
    void *data;
    size_t size;
    volatile sig_atomic_t lost;
    struct sigaction usual_action;
} mapping;

/* The faulting read is repeated on return. A fault anywhere else then meets the usual action. */
static void replace_with_zeros(int number, siginfo_t *fault, void *context)
{
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
    if ((uintptr_t)fault->si_addr - (uintptr_t)mapping.data < mapping.size)
        mapping.lost = mmap(mapping.data, mapping.size, PROT_READ, flags, -1, 0) != MAP_FAILED;
    sigaction(SIGBUS, &mapping.usual_action, NULL);
}

const void *file_map(const struct file *file, size_t size, struct rp_error *error)
{
    mapping.data = mmap(NULL, size, PROT_READ, MAP_PRIVATE, file->descriptor, 0);
    if (mapping.data == MAP_FAILED) {
        file_fail(file, "read", error);
        return NULL;
    }
    mapping.size = size;
    mapping.lost = false;
    const struct sigaction action = {.sa_sigaction = replace_with_zeros, .sa_flags = SA_SIGINFO};
    sigaction(SIGBUS, &action, &mapping.usual_action);
    return mapping.data;
}

bool file_unmap(const struct file *file, struct rp_error *error)
{
    sigaction(SIGBUS, &mapping.usual_action, NULL);
    munmap(mapping.data, mapping.size);
    return !mapping.lost || file_fail_cut_off(file, error);
}
