/* A job: job.c takes it from the caller and hands it back, and attempt.c plays its part on the wire. */
#pragma once

#include "client/lib/exchange.h"
#include "client/lib/region.h"
#include "client/lib/result.h"
#include "client/lib/walk.h"
#include "common/array.h"

enum rp_job_kind { RP_JOB_IN_MEMORY, RP_JOB_STREAM, RP_JOB_EXPLAIN };

/* One array of a job, and the way that its rows travel. */
struct rp_port {
    uint8_t *data;            /* the whole array; NULL in a stream */
    uint64_t size;            /* bytes from there on */
    struct rp_region *region; /* NULL if the rows travel in frames */
    uint64_t length;
    unsigned sample_bytes;
    uint8_t *buffer; /* a stream's piece, or a result on its way to runs too short to read into */
    size_t buffer_size;
};

/* All that starts afresh when a job goes again. */
struct rp_attempt {
    uint64_t chunk_rows; /* 0 until it is accepted */
    uint64_t rows_sent, rows_received;
    bool overreached; /* the frame sent ahead has more rows than the acceptance allows */
    bool cancel_sent;

    /* The result frame that is arriving. */
    uint64_t rows_arriving;
    struct rp_walk arriving;
    size_t bounced; /* bytes routed to the result's buffer */
};

struct rowpipe_job {
    struct rp_exchange exchange;
    struct rp_link link;

    enum rp_job_kind kind;
    enum rp_type type;
    struct rp_shape shape;
    unsigned axis;
    bool fortran;
    uint64_t rows, inner;
    rowpipe_job_options options;
    rowpipe_stream stream;

    struct rp_port input, output;
    struct rp_attempt attempt;
    struct rp_result *result; /* from the first acceptance on */
    bool waits_for_acceptance;
    bool spent; /* its input cannot be had again */
    bool cancelled;
    bool failed; /* on this side, with `failure`, which outranks the daemon's status */
    struct rp_error failure;

    char chain[];
};

extern const struct rp_exchange_type rp_job_exchange;

void rp_jobs_destroy(rowpipe_connection *connection);
