/* What the daemon counts, for its report and its metrics. Any thread may add to them or read them. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "daemon/base/config.h"

enum rp_timed { RP_QUEUE, RP_UPLOAD, RP_COMPUTE, RP_DOWNLOAD, RP_TIMED_END };

/* A job's time is counted in the first bucket whose bound, 100 us times a power of 4, it does not pass. */
#define RP_TIME_BUCKETS 10

static inline uint64_t rp_bucket_bound_ns(unsigned bucket)
{
    return UINT64_C(100000) << 2 * bucket;
}

struct rp_counters {
    _Atomic uint64_t clients, jobs_running;
    _Atomic uint64_t region_bytes, pinned_region_bytes, operand_bytes;
    _Atomic uint64_t volume_bytes[RP_MAX_DEVICES];

    _Atomic uint64_t jobs_opened, evictions;
    _Atomic uint64_t jobs_by_code[RP_CODE_END]; /* refused ones too */
    _Atomic uint64_t jobs_by_time[RP_TIME_BUCKETS + 1], job_ns;
    _Atomic uint64_t chunks, input_bytes, result_bytes;
    _Atomic uint64_t chunks_by_device[RP_MAX_DEVICES];
    _Atomic uint64_t stage_ns[RP_TIMED_END];
};
