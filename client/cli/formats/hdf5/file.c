#include "client/cli/formats/hdf5/file.h"

#include <stdio.h>
#include <sys/stat.h>

#include "client/cli/formats/hdf5/codecs.h"
#include "common/util.h"

static size_t least_chunk_bytes;

void hdf5_expect_chunks(size_t bytes)
{
    least_chunk_bytes = bytes;
}

static size_t run_filter(int number, unsigned flags, size_t count, const unsigned *values, size_t size,
                         size_t *room, void **data)
{
    struct hdf5_filter filter = {number};
    for (size_t each = 0; each < rp_min(count, RP_COUNT(filter.values)); each++)
        filter.values[each] = values[each];
    struct hdf5_chunk chunk = {*data, size};
    if (!(flags & H5Z_FLAG_REVERSE) || !hdf5_unpack(&filter, &chunk, UINT32_MAX))
        return 0;
    *data = chunk.data;
    *room = chunk.size;
    return chunk.size < least_chunk_bytes ? 0 : chunk.size;
}

/* The library does not tell a filter its own number. */
#define FILTER(name, number)                                                                            \
    static size_t name(unsigned flags, size_t count, const unsigned *values, size_t size, size_t *room, \
                       void **data)                                                                     \
    {                                                                                                   \
        return run_filter(number, flags, count, values, size, room, data);                              \
    }

FILTER(run_lzf, HDF5_LZF)
FILTER(run_blosc, HDF5_BLOSC)
FILTER(run_lz4, HDF5_LZ4)
FILTER(run_bitshuffle, HDF5_BITSHUFFLE)
FILTER(run_zstd, HDF5_ZSTD)

static void register_filters(void)
{
    static const H5Z_class2_t filters[] = {
        {H5Z_CLASS_T_VERS, HDF5_LZF, .decoder_present = true, .name = "lzf", .filter = run_lzf},
        {H5Z_CLASS_T_VERS, HDF5_BLOSC, .decoder_present = true, .name = "blosc", .filter = run_blosc},
        {H5Z_CLASS_T_VERS, HDF5_LZ4, .decoder_present = true, .name = "lz4", .filter = run_lz4},
        {H5Z_CLASS_T_VERS, HDF5_BITSHUFFLE, .decoder_present = true, .name = "bitshuffle",
         .filter = run_bitshuffle},
        {H5Z_CLASS_T_VERS, HDF5_ZSTD, .decoder_present = true, .name = "zstd", .filter = run_zstd},
    };
    for (size_t each = 0; each < RP_COUNT(filters); each++)
        H5Zregister(&filters[each]);
}

hid_t hdf5_access(const struct file *file)
{
    H5dont_atexit(); /* after a damaged file, its tidying up prints pages of errors */
    H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
    register_filters();
    const hid_t access = H5Pcreate(H5P_FILE_ACCESS);
    /* The default driver tells more of a failure, but wants a real path, which a spool lacks. */
    struct stat status;
    if (fstat(file->descriptor, &status) == 0 && status.st_nlink == 0)
        H5Pset_fapl_stdio(access);
    return access;
}

static herr_t keep_deepest(unsigned depth, const H5E_error2_t *record, void *context)
{
    struct hdf5_cause *cause = context;
    if (depth == 0 && record->desc)
        snprintf(cause->text, sizeof cause->text, "%s", record->desc);
    return 0;
}

struct hdf5_cause hdf5_cause(void)
{
    struct hdf5_cause cause = {"the HDF5 library gives no cause"};
    H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, keep_deepest, &cause);
    return cause;
}

bool hdf5_damaged(const char *file_name, const char *place, struct rp_error *error)
{
    return rp_fail(error, RP_INVALID, "%s is damaged at %.100s: %s", file_name, place, hdf5_cause().text);
}

static hid_t half_type(void)
{
    const hid_t type = H5Tcopy(H5T_NATIVE_FLOAT);
    H5Tset_fields(type, 15, 10, 5, 0, 10);
    H5Tset_size(type, 2);
    H5Tset_ebias(type, 15);
    return type;
}

/* As h5py has it. */
static hid_t bool_type(void)
{
    const hid_t type = H5Tenum_create(H5T_NATIVE_INT8);
    H5Tenum_insert(type, "FALSE", &(int8_t){0});
    H5Tenum_insert(type, "TRUE", &(int8_t){1});
    return type;
}

static hid_t complex_type(hid_t part, const char *real, const char *imaginary)
{
    const size_t size = H5Tget_size(part);
    const hid_t type = H5Tcreate(H5T_COMPOUND, 2 * size);
    H5Tinsert(type, real, 0, part);
    H5Tinsert(type, imaginary, size, part);
    return type;
}

hid_t hdf5_type(enum rp_type type, const char *real, const char *imaginary)
{
    const hid_t natives[RP_TYPE_END] = {
        [RP_I8] = H5T_NATIVE_INT8,    [RP_U8] = H5T_NATIVE_UINT8,   [RP_I16] = H5T_NATIVE_INT16,
        [RP_U16] = H5T_NATIVE_UINT16, [RP_I32] = H5T_NATIVE_INT32,  [RP_U32] = H5T_NATIVE_UINT32,
        [RP_I64] = H5T_NATIVE_INT64,  [RP_U64] = H5T_NATIVE_UINT64, [RP_F32] = H5T_NATIVE_FLOAT,
        [RP_F64] = H5T_NATIVE_DOUBLE, [RP_C64] = H5T_NATIVE_FLOAT,  [RP_C128] = H5T_NATIVE_DOUBLE,
    };
    if (type == RP_BOOL)
        return bool_type();
    if (type == RP_F16)
        return half_type();
    return rp_type_is_complex(type) ? complex_type(natives[type], real, imaginary) : H5Tcopy(natives[type]);
}
