/* The header of a .npy file is refused with a reason, or describes a whole array, which reads the same when
 * it is written out as NumPy would. */
#include <inttypes.h>

#include "client/cli/formats/npy_header.h"
#include "common/array.h"
#include "common/text.h"
#include "tests/fuzz/fuzz.h"

static void require_reads_as(const char *text, const rowpipe_array *expected, bool expected_big_endian)
{
    /* It starts out wrong in every field, so one that the parser leaves unset shows. */
    rowpipe_array array = {.rank = ROWPIPE_MAX_RANK + 1, .fortran = !expected->fortran};
    bool big_endian = !expected_big_endian;
    struct rp_error error;
    memset(array.shape, 0x7e, sizeof array.shape);
    REQUIRE(npy_header_parse(text, &array, &big_endian, &error));
    REQUIRE(array.type == expected->type && array.fortran == expected->fortran &&
            big_endian == expected_big_endian);
    REQUIRE(array.rank == expected->rank &&
            !memcmp(array.shape, expected->shape, array.rank * sizeof *array.shape));
}

static void check_array(const char *text, const rowpipe_array *array, bool big_endian)
{
    const struct rp_type_info *type = rp_type_info((enum rp_type)array->type);
    REQUIRE(type && array->rank <= ROWPIPE_MAX_RANK && !array->data);
    require_reads_as(text, array, big_endian);

    char usual[320] = "";
    rp_append(usual, sizeof usual, "{'descr': '%c%c%u', 'fortran_order': %s, 'shape': (",
              big_endian ? '>' : '<', type->kind, type->size, array->fortran ? "True" : "False");
    for (unsigned axis = 0; axis < array->rank; axis++)
        rp_append(usual, sizeof usual, "%" PRIu64 ", ", array->shape[axis]);
    rp_append(usual, sizeof usual, "), }  \n");
    require_reads_as(usual, array, big_endian);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = text_of(data, size);
    rowpipe_array array = {0};
    bool big_endian = false;
    struct rp_error error = {0};
    if (npy_header_parse(text, &array, &big_endian, &error))
        check_array(text, &array, big_endian);
    else
        require_refusal(&error, RP_INVALID);
    free(text);
    return 0;
}
