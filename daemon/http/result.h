/* A job's result, gathered as a .npy file, and what its headers tell. */
#pragma once

#include <microhttpd.h>

#include "common/notes.h"
#include "daemon/engine/job/chunk.h"
#include "daemon/http/spool.h"

struct rp_result {
    struct rp_spool file;
    uint64_t header_bytes;
    char columns[RP_COLUMN_LIST_BYTES];
    bool fortran, has_planes;
    double start, step, down_start, down_step, slice_step;
    struct rp_notes notes;
    struct rp_timings timings;
};

/* Makes room for all of it, unless its samples would take more than `most` bytes. */
bool rp_result_begin(struct rp_result *result, const struct rp_job *job, bool fortran, uint64_t most,
                     struct rp_error *error);
void rp_result_add(struct rp_result *result, const struct rp_job *job, const struct rp_job_chunk *chunk);

/* The result must last until it has been sent. */
struct MHD_Response *rp_result_response(const struct rp_result *result, const char *device);
