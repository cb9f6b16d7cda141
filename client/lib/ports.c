#include "client/lib/ports.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "client/lib/boundary.h"
#include "client/lib/connection.h"
#include "client/lib/resident.h"

/* ---- Memory ---- */

/* Notes the shared buffer or the GPU's allocation that the port lies in, if there is one. */
static bool find_region(rowpipe_job *job, struct rp_port *port, const char *name, struct rp_error *error)
{
    if (!port->size)
        return true;
    if (job->options.gpu && !rp_resident_attach(job, port, name, error))
        return false;
    struct rp_region *region =
        port->region ? port->region : rp_region_find(job->exchange.connection, port->data);
    if (!region)
        return true;
    if (region->is_exposed)
        return rp_fail(error, RP_FAILED,
                       "the %s lies in a buffer that a lost daemon may still write to; allocate another",
                       name);
    const size_t room = (size_t)(region->base + region->size - port->data);
    if (port->size > room)
        return rp_fail(error, RP_INVALID, "the %s has %" PRIu64 " bytes, but its buffer ends after %zu", name,
                       port->size, room);
    /* A device needs whole samples. The result's are not known yet: see withdraw_guess in attempt.c. */
    const bool aligned = !port->sample_bytes || (uintptr_t)port->data % port->sample_bytes == 0;
    if (region->on_gpu)
        return aligned ||
               rp_fail(error, RP_INVALID, "the %s is on a GPU, so it must be aligned to its samples", name);
    port->region = region->descriptor >= 0 && aligned ? region : NULL;
    return true;
}

static bool overlap(const struct rp_port *a, const struct rp_port *b)
{
    const uintptr_t at_a = (uintptr_t)a->data, at_b = (uintptr_t)b->data;
    return a->size && b->size && (at_a <= at_b ? at_b - at_a < a->size : at_a - at_b < b->size);
}

static bool attach_memory(rowpipe_job *job, void *input, struct rp_error *error)
{
    job->input.data = input;
    job->output.data = job->options.result;
    job->output.size = job->options.result_size;
    if (!job->input.data && job->input.size)
        return rp_fail(error, RP_INVALID, "the input's data is NULL");
    if (!job->output.data && job->output.size)
        return rp_fail(error, RP_INVALID, "result_size is set, but result is NULL");
    job->in_place = overlap(&job->input, &job->output);
    if (job->in_place && job->input.data != job->output.data)
        return rp_fail(error, RP_INVALID,
                       "the result's memory overlaps the input; to run in place, it must be the input's own");
    if (!find_region(job, &job->input, "input", error) ||
        !find_region(job, &job->output, "result's memory", error))
        return false;
    /* Only the side that both reads and writes the rows can save a halo in time. */
    if (job->in_place && !rp_port_is_resident(&job->output))
        job->output.region = job->input.region;
    return true;
}

/* ---- Operands ---- */

/* An operand can be streamed if it has the input's shape but for the axis, which it may lack. */
static uint64_t streamable_length(const struct rp_shape *shape, const struct rp_numbering *numbering)
{
    const struct rp_shape *input = &numbering->shape;
    const bool lacks_axis = shape->rank + 1 == input->rank;
    if (shape->rank != input->rank && !lacks_axis)
        return 0;
    for (unsigned axis = 0; axis < input->rank; axis++) {
        const unsigned own = axis - (lacks_axis && axis > numbering->axis);
        if (axis != numbering->axis && shape->extents[own] != input->extents[axis])
            return 0;
    }
    return lacks_axis ? 1 : shape->extents[numbering->axis];
}

static bool lies_alike_in_both_orders(const struct rp_shape *shape)
{
    return !rp_orders_differ(shape, RP_MAX_DIMENSIONS); /* no axis is left out */
}

static void orient(struct rp_job_operand *operand, const struct rp_numbering *numbering)
{
    if (lies_alike_in_both_orders(&operand->shape))
        operand->fortran = numbering->fortran;
    operand->port.turned = operand->port.length && operand->fortran != numbering->fortran;
}

static bool attach_operand_memory(rowpipe_job *job, struct rp_port *port, struct rp_error *error)
{
    if (!port->data && port->size) {
        return job->stream.read_operand ||
               rp_fail(error, RP_INVALID, "its data is NULL%s",
                       job->kind == RP_JOB_STREAM ? ", and the stream has no read_operand callback" : "");
    }
    if (overlap(port, &job->output))
        return rp_fail(error, RP_INVALID, "the result's memory overlaps it");
    return find_region(job, port, "array", error);
}

static bool attach_operand(rowpipe_job *job, const rowpipe_operand *given, struct rp_job_operand *operand,
                           struct rp_error *error)
{
    struct rp_port *port = &operand->port;
    if (!rp_import_operand(given, operand->name, &operand->shape, &port->size, error))
        return false;
    operand->type = (enum rp_type)given->array.type;
    operand->fortran = given->array.fortran;
    port->data = given->array.data;
    port->length = streamable_length(&operand->shape, &job->numbering);
    port->sample_bytes = rp_type_size(operand->type);
    orient(operand, &job->numbering);
    if (job->kind == RP_JOB_EXPLAIN || attach_operand_memory(job, port, error))
        return true;
    rp_error_prefix(error, "the operand \"%s\": ", operand->name);
    return false;
}

static bool attach_operands(rowpipe_job *job, struct rp_error *error)
{
    const size_t count = job->options.operand_count;
    if (!count)
        return true;
    if (!job->options.operands)
        return rp_fail(error, RP_INVALID, "operand_count is set, but operands is NULL");
    if (count > ROWPIPE_MAX_OPERANDS)
        return rp_fail(error, RP_LIMIT, "the job has %zu operands; ROWPIPE_MAX_OPERANDS is %d", count,
                       ROWPIPE_MAX_OPERANDS);
    if (!(job->operands = calloc(count, sizeof *job->operands)))
        return rp_out_of_memory(error);
    job->operand_count = count;
    for (size_t i = 0; i < count; i++)
        if (!attach_operand(job, &job->options.operands[i], &job->operands[i], error))
            return false;
    return true;
}

bool rp_ports_check_roles(const rowpipe_job *job, const Rowpipe__Acceptance *acceptance,
                          struct rp_error *error)
{
    if (acceptance->n_roles != job->operand_count)
        return rp_bad_reply(error, "%zu roles for %zu operands", acceptance->n_roles, job->operand_count);
    for (size_t i = 0; i < job->operand_count; i++) {
        const Rowpipe__Role *role = acceptance->roles[i];
        if (role->streamed_length ? role->streamed_length != job->operands[i].port.length : !role->shared)
            return rp_bad_reply(error, "a role that does not fit the operand \"%s\"", job->operands[i].name);
    }
    return true;
}

/* ---- The whole job ---- */

bool rp_ports_attach(rowpipe_job *job, void *input, struct rp_error *error)
{
    return (job->kind != RP_JOB_IN_MEMORY || attach_memory(job, input, error)) && attach_operands(job, error);
}

/* It leaves the scratch alone, which the caller's thread may be changing. */
static struct rp_port borrow(const struct rp_port *port)
{
    return (struct rp_port){
        .data = port->data,
        .size = port->size,
        .length = port->length,
        .sample_bytes = port->sample_bytes,
        .turned = port->turned,
    };
}

bool rp_ports_borrow(rowpipe_job *part, const rowpipe_job *whole, struct rp_error *error)
{
    part->input = borrow(&whole->input);
    part->output = borrow(&whole->output);
    if (whole->operand_count && !(part->operands = calloc(whole->operand_count, sizeof *part->operands)))
        return rp_out_of_memory(error);
    for (; part->operand_count < whole->operand_count; part->operand_count++) {
        const struct rp_job_operand *from = &whole->operands[part->operand_count];
        struct rp_job_operand *to = &part->operands[part->operand_count];
        *to = (struct rp_job_operand){
            .type = from->type, .shape = from->shape, .fortran = from->fortran, .port = borrow(&from->port)};
        memcpy(to->name, from->name, sizeof to->name);
    }
    return true;
}

static void leave_region(struct rp_port *port)
{
    if (!rp_port_is_resident(port))
        port->region = NULL;
}

void rp_ports_leave_regions(rowpipe_job *job)
{
    leave_region(&job->input);
    leave_region(&job->output);
    for (size_t i = 0; i < job->operand_count; i++)
        leave_region(&job->operands[i].port);
}

static bool lies_row_on_row(const rowpipe_job *job)
{
    return !job->result->exported.total && rp_port_bytes(&job->output, 1) == rp_port_bytes(&job->input, 1) &&
           (job->numbering.inner == 1 || job->output.length == job->input.length);
}

bool rp_ports_attach_result(rowpipe_job *job, struct rp_error *error)
{
    rowpipe_result *result = &job->result->exported;
    job->output.length = result->row_length;
    job->output.sample_bytes = rp_type_size((enum rp_type)result->array.type);
    if (job->kind != RP_JOB_IN_MEMORY)
        return true;

    const uint64_t bytes = rowpipe_array_bytes(&result->array);
    if (job->output.data && bytes > job->output.size)
        return rp_fail(error, RP_INVALID, "the result needs %" PRIu64 " bytes, but has room for %" PRIu64,
                       bytes, job->output.size);
    if (job->in_place && !lies_row_on_row(job))
        return rp_fail(error, RP_INVALID,
                       "the result's memory overlaps the input; to run in place, each row's result must lie "
                       "exactly on that row");
    result->array.data = job->output.data;
    if (!job->output.data) {
        if (!rp_result_allocate(job->result, error))
            return false;
        job->exchange.connection->last_result_bytes = job->output.size = bytes;
    }
    job->output.data = result->array.data;
    return true;
}

void rp_ports_turn(rowpipe_job *job)
{
    rp_numbering_set_order(&job->numbering, false);
    job->input.turned = true;
    job->output.turned = !job->result->exported.total;
    for (size_t i = 0; i < job->operand_count; i++)
        orient(&job->operands[i], &job->numbering);
}

static void destroy_port(struct rp_port *port)
{
    if (rp_port_is_resident(port))
        port->region->users--;
    free(port->frame.data);
    free(port->overlap.data);
}

void rp_ports_destroy(rowpipe_job *job)
{
    destroy_port(&job->input);
    destroy_port(&job->output);
    for (size_t i = 0; i < job->operand_count; i++) {
        destroy_port(&job->operands[i].port);
        free(job->operands[i].whole.data);
    }
    free(job->operands);
}
