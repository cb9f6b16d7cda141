/* The daemon's settings. config/rowpiped.ini explains each one. */
#pragma once

#include <limits.h>
#include <stdint.h>

#include "common/address.h"
#include "kernels/chain/planner/preset.h"

#define RP_MAX_LISTENERS 16
#define RP_MAX_DEVICES 16
#define RP_MAX_KEPT 256

struct rp_addresses {
    struct rp_address each[RP_MAX_LISTENERS];
    size_t count;
};

enum { RP_DEVICE_AUTO, RP_DEVICE_CPU, RP_DEVICE_CUDA };

struct rp_device_choice {
    unsigned kind;
    uint64_t index;
};

struct rp_device_choices {
    struct rp_device_choice each[RP_MAX_DEVICES];
    unsigned count;
};

struct rp_limits {
    uint64_t dimensions, steps, chain, message;
    uint64_t taps, escape;
    uint64_t operands, operand_memory, kept;
    uint64_t volumes;
    uint64_t regions, pinned;
    uint64_t connections, jobs;
    uint64_t hello_ms, stall_ms;
};

struct rp_config {
    struct rp_addresses listen;
    struct rp_device_choices devices;
    uint64_t io_threads;
    unsigned log_level, log_json;
    uint64_t drain_ms;

    /* Each text is empty if it is not set. */
    char socket_group[PATH_MAX], token_file[PATH_MAX];
    unsigned allow_unencrypted;
    char certificate[PATH_MAX], key[PATH_MAX];

    uint64_t http_body, http_result, http_spool, http_jobs;

    uint64_t pool, overflow, chunk, watchdog_ms;

    uint64_t cpu_threads, cpu_memory;
    const char *cpu_isa;

    uint64_t cuda_streams, cuda_memory;
    uint64_t cuda_shared_memory;
    unsigned cuda_fused, cuda_compile;

    struct rp_limits limits;
    struct rp_presets presets;

    /* An argz vector of each name and value that has been set, for a restart to set again. The presets and
     * the addresses are left out, since it takes those over as they are. */
    char *given;
    size_t given_bytes;
};

/* Sets the defaults. Destroy it after a failure too. */
bool rp_config_init(struct rp_config *config, struct rp_error *error);
void rp_config_destroy(struct rp_config *config);

/* `name` is SECTION.KEY. Setting daemon.listen adds an address. */
bool rp_config_set(struct rp_config *config, const char *name, const char *value, struct rp_error *error);

bool rp_config_read(struct rp_config *config, const char *path, struct rp_error *error);

/* The most bytes of input, and of result, in a chunk. A slot holds both, within a quarter of the pool. */
uint64_t rp_config_chunk_bytes(const struct rp_config *config);

/* engine.overflow, or its default on this machine. */
uint64_t rp_config_overflow_bytes(const struct rp_config *config);
