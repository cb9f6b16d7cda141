#include "client/lib/transport/convert.h"

#include <stdio.h>
#include <string.h>

#include "common/text.h"

_Static_assert((int)ROWPIPE_DENIED + 1 == (int)RP_CODE_END, "codes pass by value");
_Static_assert((int)ROWPIPE_C128 == (int)RP_C128, "types pass by value");
_Static_assert(ROWPIPE_MAX_RANK == RP_MAX_DIMENSIONS, "shapes are copied whole");
_Static_assert(ROWPIPE_MAX_OPERANDS == RP_MAX_OPERANDS, "the header tells the limit");
_Static_assert((int)ROWPIPE_TOTAL_MEAN == (int)ROWPIPE__TOTAL__TOTAL_MEAN, "totals pass by value");

/* A later field could land in padding at the end, which an older caller's size covers but need not clear. */
#define ENDS_WITH(type, field) (offsetof(type, field) + sizeof((type){0}.field) == sizeof(type))
_Static_assert(ENDS_WITH(rowpipe_connect_options, stop_context), "it must be able to grow");
_Static_assert(ENDS_WITH(rowpipe_job_options, progress_context), "it must be able to grow");
_Static_assert(ENDS_WITH(rowpipe_stream, read_threads), "it must be able to grow");

const char *rowpipe_get_release(void)
{
    return RP_RELEASE;
}

void *rp_export_error(const struct rp_error *error, rowpipe_error *out)
{
    if (out) {
        out->code = (rowpipe_code)error->code;
        snprintf(out->message, sizeof out->message, "%s", error->message);
    }
    return NULL;
}

void *rp_export_out_of_memory(rowpipe_error *out)
{
    struct rp_error error;
    (void)rp_out_of_memory(&error);
    return rp_export_error(&error, out);
}

void rp_import_error(const rowpipe_error *error, const char *callback, struct rp_error *out)
{
    const bool is_failure = error->code > ROWPIPE_OK && error->code <= ROWPIPE_DENIED;
    const enum rp_code code = is_failure ? (enum rp_code)error->code : RP_FAILED;
    if (*error->message)
        rp_error_set(out, code, "%.*s", (int)sizeof error->message - 1, error->message);
    else
        rp_error_set(out, code, "the stream's %s callback failed", callback);
}

bool rp_import_options(const void *given, void *options, size_t size, const char *name,
                       struct rp_error *error)
{
    /* Far above any release's, so a size that was never set is not taken for a place to read up to. */
    const size_t largest = 4096;

    memset(options, 0, size);
    if (!given)
        return true;
    const size_t given_size = *(const size_t *)given;
    if (given_size < sizeof given_size || given_size > largest)
        return rp_fail(error, RP_INVALID, "%s.size is %zu: set it to the struct's sizeof", name, given_size);
    for (size_t at = size; at < given_size; at++) {
        if (((const char *)given)[at])
            return rp_fail(error, RP_INVALID, "%s sets a field that librowpipe " RP_RELEASE " does not have",
                           name);
    }
    memcpy(options, given, given_size < size ? given_size : size);
    return true;
}

bool rp_import_array(const rowpipe_array *array, struct rp_shape *shape, uint64_t *bytes,
                     struct rp_error *error)
{
    if (!array)
        return rp_fail(error, RP_INVALID, "the array is NULL");
    if (!rp_type_info((enum rp_type)array->type))
        return rp_fail(error, RP_INVALID, "the array's type, %d, is no rowpipe_type", (int)array->type);
    if (array->rank > ROWPIPE_MAX_RANK)
        return rp_fail(error, RP_LIMIT, "the array has %u dimensions; ROWPIPE_MAX_RANK is %d", array->rank,
                       ROWPIPE_MAX_RANK);
    *shape = (struct rp_shape){.rank = array->rank};
    memcpy(shape->extents, array->shape, array->rank * sizeof *array->shape);
    return rp_shape_bytes(shape, (enum rp_type)array->type, bytes, error);
}

bool rp_import_operand(const rowpipe_operand *operand, char name[RP_MAX_NAME + 1], struct rp_shape *shape,
                       uint64_t *bytes, struct rp_error *error)
{
    if (!operand || !operand->name)
        return rp_fail(error, RP_INVALID, "%s is NULL", operand ? "an operand's name" : "the operand");
    if (!rp_check_name(operand->name, "an operand", error))
        return false;
    snprintf(name, RP_MAX_NAME + 1, "%s", operand->name);
    if (rp_import_array(&operand->array, shape, bytes, error))
        return true;
    rp_error_prefix(error, "the operand \"%s\": ", name);
    return false;
}

Rowpipe__Array rp_array_message(enum rp_type type, struct rp_shape *shape)
{
    Rowpipe__Array array = ROWPIPE__ARRAY__INIT;
    array.type = (Rowpipe__Type)type;
    array.n_shape = shape->rank;
    array.shape = shape->extents;
    return array;
}

uint64_t rowpipe_array_bytes(const rowpipe_array *array)
{
    struct rp_shape shape;
    struct rp_error ignored;
    uint64_t bytes;
    return rp_import_array(array, &shape, &bytes, &ignored) ? bytes : 0;
}
