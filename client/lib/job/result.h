/* The rowpipe_result of a job, built from the daemon's acceptance. */
#pragma once

#include "client/lib/job/copy.h"
#include "client/lib/rowpipe.h"
#include "proto/frame.h"

struct rp_client_result {
    rowpipe_result exported;
    Rowpipe__Reply *acceptance; /* holds the names and the steps' texts */
    rowpipe_step *steps;
    const rowpipe_step **step_list;
    rowpipe_role *roles;
    const rowpipe_role **role_list;
    char *device;
    bool is_borrowed;              /* all but the device belongs to another result */
    struct rp_client_result *plan; /* of the job as it was before its first looks; or NULL */
    struct rp_findings *findings;  /* or NULL */
    void *allocation;              /* the data, unless the caller gave room for it */
};

/* Checks that the forms are arrays, and that the result has an item for each of the input's, or a total's
 * one. Only then is it safe to use. */
bool rp_acceptance_check(const Rowpipe__Acceptance *acceptance, const struct rp_numbering *input,
                         struct rp_error *error);

/* Takes the reply, even if it fails. */
struct rp_client_result *rp_result_create(Rowpipe__Reply *acceptance, const struct rp_numbering *input,
                                          bool fortran, struct rp_error *error);

/* A copy for a part of the job, which must not outlive the original. */
struct rp_client_result *rp_result_borrow(const struct rp_client_result *result, struct rp_error *error);

/* Under a total: the row of doubles that the job's parts give, and add up to. */
rowpipe_array rp_result_sums(const struct rp_client_result *result);

/* For a partial job, whose result comes in double whatever the acceptance says. */
void rp_result_widen(struct rp_client_result *result);

/* Whether a later attempt was promised the same array, by the same steps, from the same frames. */
bool rp_result_matches(const struct rp_client_result *result, const Rowpipe__Acceptance *acceptance);

bool rp_result_allocate(struct rp_client_result *result, struct rp_error *error);
bool rp_result_finish(struct rp_client_result *result, const Rowpipe__Status *status, struct rp_error *error);

/* Adds the device to the names, which start as NULL, unless it is among them. */
bool rp_name_device(char **names, const char *device, struct rp_error *error);

/* For a result that several jobs make. It leaves the total time alone, since they overlap. */
void rp_timings_add(rowpipe_timings *sum, const rowpipe_timings *part);
