/* A job, from its request to its status. */
#pragma once

#include "daemon/engine/client.h"

struct rp_place {
    bool given; /* if not, the rows pass through the front, and through slots */
    uint64_t region, offset, size;
};

struct rp_job_request {
    uint64_t id;
    const char *chain;
    enum rp_type type;
    struct rp_shape shape;
    int64_t axis;
    bool fortran;
    enum rp_precision precision;
    bool ranged; /* it covers only these rows */
    uint64_t first_row, row_count;
    struct rp_place input, result;
    uint64_t chunk_rows; /* 0 for no limit of the client's own */
    bool explain;
};

/* A job's input or its result. */
struct rp_side {
    uint64_t length, row_bytes;
    struct rp_region *region; /* NULL where the rows lie in slots */
    uint8_t *data;            /* the whole array, in that region */
};

struct rp_timings {
    uint64_t total_ns, queue_ns, upload_ns, compute_ns, download_ns;
    uint64_t chunks;
};

struct rp_job {
    uint64_t id;
    struct rp_client *client;
    struct rp_link link;
    uint64_t serial; /* among all the daemon's jobs */

    struct rp_cached_plan *cached;
    struct rp_shape shape;
    unsigned axis;
    uint64_t inner;
    struct rp_side input, result;
    uint64_t chunk_rows;
    bool explain;

    uint64_t next_row, end_row; /* the rows that are in no chunk yet */
    bool wants_input;           /* the front has yet to bring some of its rows */
    struct rp_link chunks;      /* in row order */
    uint64_t chunk_count;
    bool preparing;
    struct rp_letter prepared;

    struct rp_error error; /* RP_OK until it fails */
    uint64_t opened_ns;
    struct rp_timings timings;
};

/* Refuses the job, or else the front hears `accepted` now and `ended` in the end, which may also be now. */
bool rp_job_open(struct rp_client *client, const struct rp_job_request *request, struct rp_error *error);

struct rp_job *rp_job_find(struct rp_client *client, uint64_t id);

/* The front has these rows coming. They become the client's intake, or else the job fails. */
void rp_job_expect(struct rp_job *job, uint64_t first_row, uint64_t rows, uint64_t bytes);

/* Where the intake's rows go; NULL while it waits for a slot. If its job fails, the intake is gone. */
void *rp_intake_memory(const struct rp_client *client);
void rp_intake_filled(struct rp_client *client);

/* The job ends, which frees it, as soon as the device has none of its chunks. The first cause stands. */
void rp_job_fail(struct rp_job *job, const struct rp_error *cause);

/* The shape of the whole array once its rows have this form. */
struct rp_shape rp_job_shape(const struct rp_job *job, const struct rp_form *form);
