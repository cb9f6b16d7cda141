/* An operand that all rows share: the bytes that the client sent, and the converted copies that devices read.
 * It belongs to one client's thread. */
#pragma once

#include "daemon/engine/client/client.h"

enum rp_copy_kind { RP_COPY_SINGLE, RP_COPY_DOUBLE, RP_COPY_BOTH, RP_COPY_KINDS };

static inline enum rp_copy_kind rp_copy_kind_for(const struct rp_plan *plan, size_t operand)
{
    return plan->operands[operand].also_in_double ? RP_COPY_BOTH
           : plan->is_double                      ? RP_COPY_DOUBLE
                                                  : RP_COPY_SINGLE;
}

/* Its values in a plan's precision, where each device wants them. */
struct rp_operand_copy {
    struct rp_operand *operand;
    bool ready;
    void *values[RP_MAX_DEVICES]; /* by device */
    void *on_host;                /* for those that read it there */
    uint64_t bytes;
    struct rp_link waiting; /* while it is being made */
    uv_work_t work;
    rp_device_set lacking; /* the worker's outcome: the devices that have no values, with `error` for why */
    struct rp_error error;
};

struct rp_operand {
    char name[RP_MAX_NAME + 1];
    enum rp_type type;
    struct rp_shape shape;
    bool fortran, kept;
    bool keeps_data; /* after its copy is made, for rp_operand_doubles */
    uint8_t *data;
    uint64_t bytes;
    struct rp_region *region; /* that `data` lies in; if NULL, the data is the operand's own */

    struct rp_link link; /* among its client's, while it is kept */
    unsigned holders;
    struct rp_engine *engine;
    uv_loop_t *loop;
    struct rp_operand_copy copies[RP_COPY_KINDS];
};

/* How a request describes an operand. */
struct rp_operand_request {
    struct rp_offer offer;
    bool fortran;
    struct rp_place place;
};

/* A job's wait for a copy. When the message comes, some devices may lack the values, and the error says
 * why. */
struct rp_operand_wait {
    struct rp_message message;
    void *const *values; /* by device */
    rp_device_set lacking;
    struct rp_error error;
};

/* Checks its name and size. `bytes` is the size that it comes in. */
bool rp_operand_check(const struct rp_offer *offer, uint64_t *bytes, struct rp_error *error);

/* Its size for limits.operands: the larger of its size as sent and its size once converted. */
uint64_t rp_operand_weight(const struct rp_offer *offer, uint64_t bytes, enum rp_copy_kind kind);

/* With no region, it allocates room for its data, which the caller fills. The caller gets one reference. */
struct rp_operand *rp_operand_make(struct rp_client *client, const struct rp_operand_request *request,
                                   uint64_t bytes, struct rp_region *region, struct rp_error *error);

/* NULL is harmless. */
void rp_operand_drop(struct rp_operand *operand);

/* True if the wait has its values at once, for every device. If not, its message will be posted. */
bool rp_operand_ready(struct rp_operand *operand, enum rp_copy_kind kind, struct rp_operand_wait *wait);

/* The values of one that is kept or keeps its data, in C order. It may be slow, and any thread may call it.
 * Free them. */
double *rp_operand_doubles(const struct rp_operand *operand, struct rp_error *error);

struct rp_operand *rp_kept_find(struct rp_client *client, const char *name);

/* Takes over the caller's reference, and replaces any kept operand of the same name. */
void rp_kept_add(struct rp_client *client, struct rp_operand *operand);
void rp_kept_forget(struct rp_client *client, struct rp_operand *operand);
