/* The dictionary of a .npy file is refused with a reason, or describes a whole array, which reads the same
 * when it is written out as NumPy would. */
#include "common/npy.h"

#include "tests/fuzz/fuzz.h"

static bool read_file(void *file, void *data, size_t size, size_t *got, struct rp_error *error)
{
    *got = fread(data, 1, size, file);
    return true;
}

static bool read_header(void *bytes, size_t size, struct rp_npy_header *header, struct rp_error *error)
{
    FILE *file = fmemopen(bytes, size, "r");
    REQUIRE(file);
    const bool read = rp_npy_read(read_file, file, "it", header, error);
    fclose(file);
    return read;
}

static void check_round_trip(const struct rp_npy_header *header)
{
    const struct rp_shape *shape = &header->shape;
    REQUIRE(rp_type_info(header->type) && shape->rank <= RP_MAX_DIMENSIONS);
    char text[RP_NPY_LONGEST_WRITTEN];
    struct rp_npy_header again;
    REQUIRE(read_header(text, rp_npy_format(header, text), &again, &(struct rp_error){0}));
    REQUIRE(again.type == header->type && again.fortran == header->fortran);
    REQUIRE(again.big_endian == header->big_endian || rp_type_size(header->type) == 1);
    REQUIRE(again.shape.rank == shape->rank &&
            !memcmp(again.shape.extents, shape->extents, shape->rank * sizeof *shape->extents));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    enum { LENGTH_AT = RP_NPY_MAGIC_SIZE + 2, TEXT_AT = LENGTH_AT + 4 };
    uint8_t *file = malloc(TEXT_AT + size);
    REQUIRE(file);
    memcpy(file, RP_NPY_MAGIC "\x02", LENGTH_AT);
    memcpy(file + LENGTH_AT, &(uint32_t){(uint32_t)size}, sizeof(uint32_t));
    memcpy(file + TEXT_AT, data, size);

    struct rp_npy_header header;
    struct rp_error error = {0};
    if (read_header(file, TEXT_AT + size, &header, &error))
        check_round_trip(&header);
    else
        require_refusal(&error, RP_INVALID);
    free(file);
    return 0;
}
