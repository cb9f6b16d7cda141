/* The header of a .npy file is refused with a reason, or describes a whole array, which reads the same when
 * it is written out as NumPy would. */
#include <inttypes.h>
#include <stdio.h>

#include "client/cli/formats/npy_header.h"
#include "common/array.h"
#include "common/text.h"
#include "tests/fuzz/fuzz.h"

static bool read_stream(void *stream, void *data, size_t size, size_t *got, struct rp_error *error)
{
    *got = fread(data, 1, size, stream);
    return true;
}

/* Reads the dictionary as the head of a file of version 2. */
static bool parse(const char *text, struct npy_header *header, struct rp_error *error)
{
    const uint32_t length = (uint32_t)strlen(text);
    FILE *stream = fmemopen(NULL, length + 64, "w+");
    REQUIRE(stream);
    fwrite(NPY_MAGIC "\2", 1, NPY_MAGIC_SIZE + 2, stream);
    fwrite(&length, sizeof length, 1, stream);
    fputs(text, stream);
    rewind(stream);
    const bool parsed = npy_header_read(read_stream, stream, "file", header, error);
    fclose(stream);
    return parsed;
}

static void require_reads_as(const char *text, const rowpipe_array *expected, bool big_endian)
{
    struct npy_header header;
    struct rp_error error;
    REQUIRE(parse(text, &header, &error));
    const rowpipe_array *array = &header.array;
    REQUIRE(array->type == expected->type && array->fortran == expected->fortran &&
            header.big_endian == big_endian);
    REQUIRE(array->rank == expected->rank &&
            !memcmp(array->shape, expected->shape, array->rank * sizeof *array->shape));
}

static void check_array(const rowpipe_array *array, bool big_endian)
{
    const struct rp_type_info *type = rp_type_info((enum rp_type)array->type);
    REQUIRE(type && array->rank <= ROWPIPE_MAX_RANK && !array->data);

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
    struct npy_header header;
    struct rp_error error = {0};
    if (parse(text, &header, &error))
        check_array(&header.array, header.big_endian);
    else
        require_refusal(&error, RP_INVALID);
    free(text);
    return 0;
}
