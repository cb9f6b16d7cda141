/* The body of a POST to /v1/run, from its first byte to the job's result. */
#pragma once

#include "daemon/http/runner.h"

#define RP_LENGTH_UNKNOWN UINT64_MAX

struct rp_upload {
    struct rp_http *http;
    int socket;
    uint64_t length, received;
    struct rp_query query;
    struct rp_delimiter delimiter;

    struct rp_form_parts parts;
    struct rp_spool spool; /* a form; or else a header that came in pieces, then samples that cannot stream */
    struct rp_runner *runner; /* NULL until the input is known */
    bool streams;
    struct rp_result result;
};

/* Refuses what the request's head is enough to refuse. It keeps `query`. Destroy it after a failure too. */
bool rp_upload_begin(struct rp_upload *upload, struct rp_http *http, int socket, char *query,
                     const char *content_type, uint64_t length, struct rp_error *error);
bool rp_upload_take(struct rp_upload *upload, const uint8_t *data, size_t size, struct rp_error *error);

/* At the body's end. Waits for `result`. */
bool rp_upload_finish(struct rp_upload *upload, struct rp_error *error);

/* Cancels the job, if it is still open. It is harmless on one that is all zeros, and a second time. */
void rp_upload_destroy(struct rp_upload *upload);
