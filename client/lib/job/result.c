#include "client/lib/job/result.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "client/lib/transport/channel.h"
#include "client/lib/transport/convert.h"
#include "common/text.h"

#define CACHE_LINE 64
#define HUGE_PAGE (2 * RP_MIB)

/* With too many dimensions it is no valid array, as rp_import_array will find. */
static rowpipe_array array_of(const Rowpipe__Array *given, bool fortran)
{
    rowpipe_array array = {.type = (rowpipe_type)given->type, .rank = given->n_shape, .fortran = fortran};
    for (size_t axis = 0; axis < rp_min(given->n_shape, ROWPIPE_MAX_RANK); axis++)
        array.shape[axis] = given->shape[axis];
    return array;
}

/* Whether the result is one item, with no other axes. */
static bool is_lone(const Rowpipe__Acceptance *acceptance)
{
    return acceptance->total || (acceptance->gathers && !acceptance->result->stacked);
}

/* A stack has one axis in place of the input's others, and a total has none. */
static unsigned item_rank_of(const Rowpipe__Form *form, const struct rp_numbering *input, bool totalled)
{
    const unsigned others = form->stacked ? 1 : totalled ? 0 : input->shape.rank - input->axes.count;
    return form->height ? 2 : form->array->n_shape > others;
}

static rowpipe_axes export_axes(struct rp_axes axes)
{
    return (rowpipe_axes){axes.count, axes.down, axes.across};
}

static rowpipe_axes axes_of(const Rowpipe__Form *form, const struct rp_numbering *input, bool totalled)
{
    return export_axes(rp_result_axes(form->stacked ? rp_row_axes(1) : input->axes,
                                      item_rank_of(form, input, totalled), totalled));
}

/* A stack always comes in C order, and so does a total that is a plane. */
static rowpipe_array array_of_form(const Rowpipe__Form *form, bool fortran, bool totalled)
{
    return array_of(form->array, fortran && !form->stacked && !(totalled && form->height));
}

static bool check_form(const Rowpipe__Form *form, uint64_t *samples, struct rp_error *error)
{
    if (!form || !form->array)
        return rp_bad_reply(error, "an acceptance that lacks an array");
    const rowpipe_array array = array_of(form->array, false);
    struct rp_shape shape;
    struct rp_error cause;
    uint64_t bytes;
    if (!rp_import_array(&array, &shape, &bytes, &cause))
        return rp_bad_reply(error, "a bad acceptance: %s", cause.message);
    *samples = bytes / rp_type_size((enum rp_type)array.type);
    const uint64_t height = rp_max(form->height, 1), width = form->length / height;
    if (form->length % height)
        return rp_bad_reply(error, "a plane of %" PRIu64 " samples in %" PRIu64 " rows", form->length,
                            height);
    return !form->n_columns || form->n_columns == width ||
           rp_bad_reply(error, "%zu names for %" PRIu64 " columns", form->n_columns, width);
}

static bool check_total_row(const Rowpipe__Acceptance *acceptance, struct rp_error *error)
{
    const rowpipe_array row = array_of(acceptance->total_row, false);
    struct rp_shape shape;
    struct rp_error cause;
    uint64_t bytes;
    return (acceptance->total && row.rank == 1 && (row.type == ROWPIPE_F64 || row.type == ROWPIPE_C128) &&
            rp_import_array(&row, &shape, &bytes, &cause)) ||
           rp_bad_reply(error, "a total's row that is no row of doubles");
}

bool rp_acceptance_check(const Rowpipe__Acceptance *acceptance, const struct rp_numbering *input,
                         struct rp_error *error)
{
    uint64_t samples, expected;
    for (size_t i = 0; i < acceptance->n_steps; i++) {
        if (!check_form(acceptance->steps[i]->form, &samples, error))
            return false;
    }
    if (!check_form(acceptance->result, &samples, error))
        return false;
    if ((unsigned)acceptance->total > ROWPIPE__TOTAL__TOTAL_MEAN)
        return rp_bad_reply(error, "an unknown kind of total");
    if (acceptance->total_row && !check_total_row(acceptance, error))
        return false;
    if (acceptance->gathers ? acceptance->total != ROWPIPE__TOTAL__TOTAL_UNSPECIFIED
                            : acceptance->result->stacked != 0)
        return rp_bad_reply(error, "a result that is gathered only in part");
    if (acceptance->fitting_slices && acceptance->fitting_slices >= acceptance->result->stacked)
        return rp_bad_reply(error, "slabs that are no smaller than their volume");
    const uint64_t rows = is_lone(acceptance)   ? 1
                          : acceptance->gathers ? acceptance->result->stacked
                                                : input->rows;
    if (__builtin_mul_overflow(rows, acceptance->result->length, &expected) || samples != expected)
        return rp_bad_reply(error, "a result of %" PRIu64 " samples for %" PRIu64 " rows of %" PRIu64,
                            samples, rows, acceptance->result->length);
    const unsigned item_rank = item_rank_of(acceptance->result, input, is_lone(acceptance));
    if (acceptance->gathers && (acceptance->result->array->n_shape != item_rank + !is_lone(acceptance) ||
                                (!is_lone(acceptance) && acceptance->result->array->shape[0] != rows)))
        return rp_bad_reply(error, "a gathered result whose axes do not fit its items");
    if (!acceptance->total && !acceptance->gathers &&
        (input->shape.rank - input->axes.count + item_rank > RP_MAX_DIMENSIONS ||
         (!item_rank && acceptance->result->length != 1)))
        return rp_bad_reply(error, "a result whose axes do not fit the input's");
    return acceptance->chunk_rows || rp_bad_reply(error, "an acceptance that allows no row in a chunk");
}

static bool list_steps(struct rp_client_result *result, const struct rp_numbering *input, bool fortran,
                       struct rp_error *error)
{
    const Rowpipe__Acceptance *acceptance = result->acceptance->acceptance;
    if (!acceptance->n_steps)
        return true;
    result->steps = calloc(acceptance->n_steps, sizeof *result->steps);
    result->step_list = calloc(acceptance->n_steps, sizeof(const rowpipe_step *));
    if (!result->steps || !result->step_list)
        return rp_out_of_memory(error);
    for (size_t i = 0; i < acceptance->n_steps; i++) {
        const Rowpipe__Step *step = acceptance->steps[i];
        /* A daemon of the wire's first version does not say so, but its total is the last step. */
        const bool is_total = step->is_total || (acceptance->total && i + 1 == acceptance->n_steps);
        const bool totalled = is_total && !step->form->stacked;
        result->steps[i] = (rowpipe_step){
            .text = step->text,
            .array = array_of_form(step->form, fortran, totalled),
            .start = step->form->start,
            .step = step->form->step,
            .columns = (const char *const *)step->form->columns,
            .column_count = step->form->n_columns,
            .fused = step->fused,
            .height = step->form->height,
            .down_start = step->form->down_start,
            .down_step = step->form->down_step,
            .axes = axes_of(step->form, input, totalled),
            .is_total = is_total,
        };
        result->step_list[i] = &result->steps[i];
    }
    result->exported.steps = result->step_list;
    result->exported.step_count = acceptance->n_steps;
    return true;
}

static bool list_roles(struct rp_client_result *result, struct rp_error *error)
{
    const Rowpipe__Acceptance *acceptance = result->acceptance->acceptance;
    if (!acceptance->n_roles)
        return true;
    result->roles = calloc(acceptance->n_roles, sizeof *result->roles);
    result->role_list = calloc(acceptance->n_roles, sizeof(const rowpipe_role *));
    if (!result->roles || !result->role_list)
        return rp_out_of_memory(error);
    for (size_t i = 0; i < acceptance->n_roles; i++) {
        result->roles[i] =
            (rowpipe_role){acceptance->roles[i]->shared, acceptance->roles[i]->streamed_length};
        result->role_list[i] = &result->roles[i];
    }
    result->exported.roles = result->role_list;
    result->exported.role_count = acceptance->n_roles;
    return true;
}

static unsigned input_reads_of(const Rowpipe__Acceptance *acceptance)
{
    const uint64_t fitting = acceptance->fitting_slices;
    return (unsigned)(fitting ? rp_divide_up(acceptance->result->stacked, fitting) : 1) +
           (acceptance->look ? acceptance->look->input_looks : 0);
}

struct rp_client_result *rp_result_create(Rowpipe__Reply *acceptance, const struct rp_numbering *input,
                                          bool fortran, struct rp_error *error)
{
    struct rp_client_result *result = malloc(sizeof *result);
    if (!result) {
        rowpipe__reply__free_unpacked(acceptance, NULL);
        rp_out_of_memory(error);
        return NULL;
    }
    const Rowpipe__Acceptance *given = acceptance->acceptance;
    const Rowpipe__Form *form = given->result;
    *result = (struct rp_client_result){.acceptance = acceptance};
    result->exported = (rowpipe_result){
        .array = array_of_form(form, fortran && !given->gathers, given->total),
        .row_length = form->length,
        .start = form->start,
        .step = form->step,
        .columns = (const char *const *)form->columns,
        .column_count = form->n_columns,
        .chunk_rows = given->chunk_rows,
        .device = "",
        .row_order_matters = given->row_order_matters,
        .halo_before = given->halo_before,
        .halo_after = given->halo_after,
        .total = (rowpipe_total)given->total,
        .notes = (const char *const *)given->notes,
        .note_count = given->n_notes,
        .digest = given->digest,
        .total_row = given->total_row ? array_of(given->total_row, false) : (rowpipe_array){0},
        .height = form->height,
        .down_start = form->down_start,
        .down_step = form->down_step,
        .axes = axes_of(form, input, is_lone(given)),
        .input_axes = export_axes(input->axes),
        .window = given->recording ? given->recording->window : 0,
        .hop = given->recording ? given->recording->hop : 0,
        .input_reads = input_reads_of(given),
        .shape_is_guess = given->look && given->look->shape_is_guess,
        .gathers = given->gathers,
        .slice_step = given->slice_step,
    };
    if (list_steps(result, input, fortran, error) && list_roles(result, error))
        return result;
    rowpipe_result_free(&result->exported);
    return NULL;
}

struct rp_client_result *rp_result_borrow(const struct rp_client_result *result, struct rp_error *error)
{
    struct rp_client_result *copy = malloc(sizeof *copy);
    if (!copy) {
        rp_out_of_memory(error);
        return NULL;
    }
    *copy = (struct rp_client_result){
        .exported = result->exported,
        .acceptance = result->acceptance,
        .roles = result->roles,
        .is_borrowed = true,
    };
    return copy;
}

static bool reads_alike(const Rowpipe__Acceptance *a, const Rowpipe__Acceptance *b)
{
    bool alike = a->halo_before == b->halo_before && a->halo_after == b->halo_after && a->total == b->total &&
                 a->row_order_matters == b->row_order_matters && a->n_roles == b->n_roles &&
                 a->digest == b->digest && a->gathers == b->gathers && !a->look == !b->look;
    for (size_t i = 0; alike && i < a->n_roles; i++)
        alike = a->roles[i]->shared == b->roles[i]->shared &&
                a->roles[i]->streamed_length == b->roles[i]->streamed_length;
    return alike;
}

static rowpipe_type in_double(rowpipe_type type)
{
    return (rowpipe_type)rp_working_type(rp_type_is_complex((enum rp_type)type), true);
}

/* The row that a partial job of this plan gives. */
static rowpipe_array sums_of(const Rowpipe__Acceptance *acceptance)
{
    const Rowpipe__Form *form = acceptance->result;
    return acceptance->total_row ? array_of(acceptance->total_row, false)
                                 : (rowpipe_array){.type = in_double((rowpipe_type)form->array->type),
                                                   .rank = 1,
                                                   .shape = {form->length}};
}

rowpipe_array rp_result_sums(const struct rp_client_result *result)
{
    return sums_of(result->acceptance->acceptance);
}

void rp_result_widen(struct rp_client_result *result)
{
    result->exported.array.type = in_double(result->exported.array.type);
}

static bool same_array(rowpipe_array a, rowpipe_array b)
{
    return a.type == b.type && a.rank == b.rank && !memcmp(a.shape, b.shape, sizeof a.shape);
}

bool rp_result_matches(const struct rp_client_result *result, const Rowpipe__Acceptance *acceptance)
{
    const Rowpipe__Acceptance *first = result->acceptance->acceptance;
    const bool stops_short =
        result->is_borrowed && first->total_row; /* a part runs no steps after the total */
    return reads_alike(first, acceptance) && same_array(sums_of(first), sums_of(acceptance)) &&
           (stops_short ||
            same_array(array_of(first->result->array, false), array_of(acceptance->result->array, false)));
}

bool rp_result_allocate(struct rp_client_result *result, struct rp_error *error)
{
    const uint64_t bytes = rp_max(rowpipe_array_bytes(&result->exported.array), 1);
    const bool is_large = bytes >= 2 * HUGE_PAGE;
    if (posix_memalign(&result->allocation, is_large ? HUGE_PAGE : CACHE_LINE, bytes) != 0)
        return rp_fail(error, RP_FAILED, "out of memory for a result of %s", rp_bytes_text(bytes).text);
    /* Faulting in small pages takes longer than receiving what fills them. */
    if (is_large)
        madvise(result->allocation, bytes, MADV_HUGEPAGE);
    result->exported.array.data = result->allocation;
    return true;
}

bool rp_result_finish(struct rp_client_result *result, const Rowpipe__Status *status, struct rp_error *error)
{
    const Rowpipe__Timings *timings = status->timings;
    if (timings) {
        result->exported.timings = (rowpipe_timings){
            .total_ns = timings->total_ns,
            .queue_ns = timings->queue_ns,
            .upload_ns = timings->upload_ns,
            .compute_ns = timings->compute_ns,
            .download_ns = timings->download_ns,
            .chunks = timings->chunks,
        };
    }
    result->exported.device = result->device = strdup(status->device);
    return result->device || rp_out_of_memory(error);
}

bool rp_name_device(char **names, const char *device, struct rp_error *error)
{
    char *known = *names, *longer;
    if (known && strstr(known, device))
        return true;
    if (asprintf(&longer, "%s%s%s", known ? known : "", known ? " + " : "", device) < 0)
        return rp_out_of_memory(error);
    free(known);
    *names = longer;
    return true;
}

void rp_timings_add(rowpipe_timings *sum, const rowpipe_timings *part)
{
    sum->queue_ns += part->queue_ns;
    sum->upload_ns += part->upload_ns;
    sum->compute_ns += part->compute_ns;
    sum->download_ns += part->download_ns;
    sum->chunks += part->chunks;
}

void rowpipe_result_free(rowpipe_result *result)
{
    if (!result)
        return;
    struct rp_client_result *whole = RP_CONTAINER(result, struct rp_client_result, exported);
    if (!whole->is_borrowed) {
        rowpipe__reply__free_unpacked(whole->acceptance, NULL);
        free(whole->roles);
    }
    if (whole->plan)
        rowpipe_result_free(&whole->plan->exported);
    free(whole->findings);
    free(whole->steps);
    free(whole->step_list);
    free(whole->role_list);
    free(whole->device);
    free(whole->allocation);
    free(whole);
}
