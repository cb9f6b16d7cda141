#include "client/lib/job/arrays.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "client/lib/memory/gpu_region.h"
#include "client/lib/transport/convert.h"

/* ---- Memory ---- */

/* The daemon's streams serve all clients, so none of them may wait on the caller's, which could stall for
 * ever. The wait is here instead, once for each job. */
static bool wait_for_stream(rowpipe_job *job, const struct rp_pointer_info *where, struct rp_error *error)
{
    if (!job->has_waited_for_stream)
        job->has_waited_for_stream =
            rp_driver_wait(job->session->regions.driver, where->context, job->options.gpu_stream, error);
    return job->has_waited_for_stream;
}

/* Does nothing to an array on the host. */
static bool attach_gpu_region(rowpipe_job *job, struct rp_client_array *array, const char *name,
                              struct rp_error *error)
{
    struct rp_client_regions *regions = &job->session->regions;
    struct rp_pointer_info where;
    if (!rp_gpu_region_locate(regions, array->data, &where, error))
        return false;
    if (!where.on_gpu)
        return true;
    array->region = rp_gpu_region_acquire(regions, array->data, &where, error);
    if (array->region && wait_for_stream(job, &where, error))
        return true;
    rp_error_prefix(error, "the %s is on a GPU: ", name);
    return false;
}

/* Notes the shared buffer or the GPU's allocation that the array lies in, if there is one. */
static bool find_region(rowpipe_job *job, struct rp_client_array *array, const char *name,
                        struct rp_error *error)
{
    if (!array->size)
        return true;
    if (job->options.gpu && !attach_gpu_region(job, array, name, error))
        return false;
    struct rp_client_region *region =
        array->region ? array->region : rp_region_find(&job->session->regions, array->data);
    if (!region)
        return true;
    if (region->is_exposed)
        return rp_fail(error, RP_FAILED,
                       "the %s lies in a buffer that a lost daemon may still write to; allocate another",
                       name);
    const size_t room = (size_t)(region->base + region->size - array->data);
    if (array->size > room)
        return rp_fail(error, RP_INVALID, "the %s has %" PRIu64 " bytes, but its buffer ends after %zu", name,
                       array->size, room);
    /* A device needs whole samples. The result's are not known yet: see withdraw_guess in attempt.c. */
    const bool aligned = !array->sample_bytes || (uintptr_t)array->data % array->sample_bytes == 0;
    if (region->on_gpu)
        return aligned ||
               rp_fail(error, RP_INVALID, "the %s is on a GPU, so it must be aligned to its samples", name);
    array->region = region->descriptor >= 0 && aligned ? region : NULL;
    return true;
}

static void leave_region(struct rp_client_array *array)
{
    if (!rp_array_is_on_gpu(array))
        array->region = NULL;
}

static bool overlap(const struct rp_client_array *a, const struct rp_client_array *b)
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
    if (job->in_place && !rp_array_is_on_gpu(&job->output))
        job->output.region = job->input.region;
    if (job->options.partial)
        leave_region(&job->output); /* its sums come in a frame */
    if (rp_axes_lie_apart(job->numbering.axes)) {
        job->input.scattered = job->output.scattered = true;
        leave_region(&job->output); /* also if it turns out to be a total */
    }
    return true;
}

/* ---- Operands ---- */

static void set_item(struct rp_client_array *array, struct rp_item item)
{
    array->item = item;
    array->length = rp_item_samples(item);
}

/* An operand can be streamed if it has the input's shape but for the items' axes, which it may lack. The item
 * of any other is empty. */
static struct rp_item streamable_item(const struct rp_shape *shape, const struct rp_shape *input,
                                      struct rp_axes axes)
{
    const struct rp_item item = rp_item_of(shape, shape->rank == input->rank ? axes : (struct rp_axes){0});
    const struct rp_shape fitting = rp_result_shape(input, axes, item, false);
    const bool fits = fitting.rank == shape->rank &&
                      !memcmp(fitting.extents, shape->extents, shape->rank * sizeof *shape->extents);
    return fits ? item : (struct rp_item){0};
}

static bool lies_alike_in_both_orders(const struct rp_shape *shape)
{
    return !rp_item_orders_differ(shape, (struct rp_axes){0}); /* no axis is left out */
}

static void orient(struct rp_client_operand *operand, const struct rp_numbering *numbering)
{
    struct rp_client_array *array = &operand->array;
    set_item(array, streamable_item(&operand->shape, &numbering->shape, numbering->axes));
    if (lies_alike_in_both_orders(&operand->shape))
        array->fortran = numbering->fortran;
    array->scattered =
        array->length && (array->fortran != numbering->fortran || rp_axes_lie_apart(numbering->axes));
}

static void orient_operands(rowpipe_job *job)
{
    for (size_t i = 0; i < job->operand_count; i++)
        orient(&job->operands[i], &job->numbering);
}

/* Whether it is to be gathered depends on what the default axis means, but its place must be named before
 * that is known. */
static bool depends_on_default_axis(const rowpipe_job *job, const struct rp_client_operand *operand)
{
    const struct rp_shape *input = &job->numbering.shape;
    if (!job->has_default_axis || input->rank < 2 || operand->array.fortran == job->numbering.fortran)
        return false;
    const struct rp_item of_planes = streamable_item(&operand->shape, input, rp_last_two_axes(input->rank));
    return operand->array.length || rp_item_samples(of_planes);
}

static bool attach_operand_memory(rowpipe_job *job, struct rp_client_array *array, struct rp_error *error)
{
    if (!array->data && array->size) {
        /* With an origin, only the acceptance tells whether it is needed. */
        return job->stream.read_operand || job->origin.shape.rank ||
               rp_fail(error, RP_INVALID, "its data is NULL%s",
                       job->kind == RP_JOB_STREAM ? ", and the stream has no read_operand callback" : "");
    }
    if (overlap(array, &job->output))
        return rp_fail(error, RP_INVALID, "the result's memory overlaps it");
    return find_region(job, array, "array", error);
}

static bool attach_operand(rowpipe_job *job, const rowpipe_operand *given, struct rp_client_operand *operand,
                           struct rp_error *error)
{
    struct rp_client_array *array = &operand->array;
    if (!rp_import_operand(given, operand->name, &operand->shape, &array->size, error))
        return false;
    operand->type = (enum rp_type)given->array.type;
    array->fortran = given->array.fortran;
    array->data = given->array.data;
    array->sample_bytes = rp_type_size(operand->type);
    orient(operand, &job->numbering);
    if (job->kind == RP_JOB_EXPLAIN || attach_operand_memory(job, array, error)) {
        if (depends_on_default_axis(job, operand))
            leave_region(array);
        return true;
    }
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

bool rp_job_arrays_check_roles(const rowpipe_job *job, const Rowpipe__Acceptance *acceptance,
                               struct rp_error *error)
{
    if (acceptance->n_roles != job->operand_count)
        return rp_bad_reply(error, "%zu roles for %zu operands", acceptance->n_roles, job->operand_count);
    for (size_t i = 0; i < job->operand_count; i++) {
        const Rowpipe__Role *role = acceptance->roles[i];
        if (role->streamed_length ? role->streamed_length != job->operands[i].array.length
                                  : !role->shared && !job->origin.shape.rank)
            return rp_bad_reply(error, "a role that does not fit the operand \"%s\"", job->operands[i].name);
    }
    return true;
}

/* ---- The whole job ---- */

void rp_job_arrays_set_axes(rowpipe_job *job, struct rp_axes axes)
{
    job->numbering.axes = axes;
    rp_numbering_set_order(&job->numbering, job->input.fortran);
    job->end_row = job->numbering.rows;
    set_item(&job->input, rp_item_of(&job->numbering.shape, axes));
    orient_operands(job);
}

bool rp_job_arrays_attach(rowpipe_job *job, void *input, struct rp_error *error)
{
    return (job->kind != RP_JOB_IN_MEMORY || attach_memory(job, input, error)) && attach_operands(job, error);
}

/* It leaves the scratch alone, which the caller's thread may be changing. */
static struct rp_client_array borrow(const struct rp_client_array *array)
{
    return (struct rp_client_array){
        .data = array->data,
        .size = array->size,
        .item = array->item,
        .length = array->length,
        .sample_bytes = array->sample_bytes,
        .fortran = array->fortran,
        .scattered = array->scattered,
    };
}

bool rp_job_arrays_borrow(rowpipe_job *part, const rowpipe_job *whole, struct rp_error *error)
{
    if (part->is_part) /* a rest has the total for its input */
        part->input = borrow(&whole->input);
    part->output = borrow(&whole->output);
    if (whole->operand_count && !(part->operands = calloc(whole->operand_count, sizeof *part->operands)))
        return rp_out_of_memory(error);
    for (; part->operand_count < whole->operand_count; part->operand_count++) {
        const struct rp_client_operand *from = &whole->operands[part->operand_count];
        struct rp_client_operand *to = &part->operands[part->operand_count];
        *to = (struct rp_client_operand){
            .type = from->type, .shape = from->shape, .array = borrow(&from->array)};
        memcpy(to->name, from->name, sizeof to->name);
    }
    return true;
}

void rp_job_arrays_leave_regions(rowpipe_job *job)
{
    leave_region(&job->input);
    leave_region(&job->output);
    for (size_t i = 0; i < job->operand_count; i++)
        leave_region(&job->operands[i].array);
}

static bool lies_row_on_row(const rowpipe_job *job)
{
    const struct rp_item in = job->input.item, out = job->output.item;
    if (!rp_job_maps_rows(job) || rp_bytes_of_rows(&job->output, 1) != rp_bytes_of_rows(&job->input, 1))
        return false;
    if (rp_axes_lie_apart(job->numbering.axes))
        return out.rank == in.rank && out.height == in.height && out.width == in.width;
    return job->numbering.inner == 1 || job->output.length == job->input.length;
}

bool rp_job_arrays_attach_result(rowpipe_job *job, struct rp_error *error)
{
    rowpipe_result *result = &job->result->exported;
    const uint64_t height = rp_max(result->height, 1);
    set_item(&job->output, (struct rp_item){result->axes.count, height, result->row_length / height});
    job->output.fortran = result->array.fortran;
    job->output.scattered &= rp_job_maps_rows(job);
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
        job->session->last_result_bytes = job->output.size = bytes;
    }
    job->output.data = result->array.data;
    return true;
}

void rp_job_arrays_transpose(rowpipe_job *job)
{
    rp_numbering_set_order(&job->numbering, false);
    job->input.scattered = true;
    job->output.scattered = rp_job_maps_rows(job);
    orient_operands(job);
}

static void destroy_array(struct rp_client_array *array)
{
    if (rp_array_is_on_gpu(array))
        array->region->users--;
    free(array->frame.data);
    free(array->overlap.data);
}

void rp_job_arrays_destroy(rowpipe_job *job)
{
    destroy_array(&job->input);
    destroy_array(&job->output);
    for (size_t i = 0; i < job->operand_count; i++) {
        destroy_array(&job->operands[i].array);
        free(job->operands[i].whole.data);
    }
    free(job->operands);
}
