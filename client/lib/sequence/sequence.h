/* A sequence does a job's work as other jobs, which the caller's thread starts as earlier ones end: a first
 * look and the job that it settles, or the slabs of a volume. The job itself has only asked for its plan. */
#pragma once

#include "client/lib/job/lifecycle.h"

struct rp_sequence;

struct rp_sequence_type {
    /* Collects the jobs that have ended, and starts or cancels others. True if it has done any of that. */
    bool (*advance)(struct rp_sequence *sequence);
    /* Frees it, but not its jobs on the connection's own session. */
    void (*destroy)(struct rp_sequence *sequence);
};

/* How a sequence starts a job on the connection's own session, as the caller would. */
struct rp_starter {
    rowpipe_job *(*start)(struct rp_starter *starter, const struct rp_job_arguments *arguments,
                          struct rp_kept_set *kept, struct rp_error *error);
};

struct rp_sequence {
    const struct rp_sequence_type *type;
    struct rp_link link;
    struct rp_starter *starter;
    rowpipe_job *whole;
    struct rp_error error; /* RP_OK until it must stop */
    bool is_over;          /* none of its jobs is left */
    uint64_t due_ns;       /* when it must be advanced, whatever the connection's own socket does */
    uint64_t began_ns;
};

/* The first failure counts. It returns false. */
bool rp_sequence_fail(struct rp_sequence *sequence, const struct rp_error *error);

/* What one of a sequence's jobs is given. It must stay where it is until that job has ended. */
struct rp_sequel {
    struct rp_job_arguments arguments;
    rowpipe_array input, origin;
    rowpipe_job_options options;
    rowpipe_stream stream; /* its context is the sequel */
    struct rp_row_range rows;
    rowpipe_operand operands[ROWPIPE_MAX_OPERANDS + 1];
    size_t numbers[ROWPIPE_MAX_OPERANDS + 1]; /* of those, among the whole job's */
    struct rp_sequence *sequence;
};

/* As the whole job, with this chain and no operands. A stream reads as the whole does, and has yet to be
 * told where to write. */
void rp_sequel_init(struct rp_sequel *sequel, struct rp_sequence *sequence, const char *chain);
void rp_sequel_add_operand(struct rp_sequel *sequel, size_t number);

rowpipe_array rp_operand_array(const struct rp_client_operand *operand);
