/* A packed chunk of HDF5 unpacks within its limit, or is refused and left as it was. The input's first bytes
 * are the filter and its five parameters. */
#include "client/cli/formats/hdf5/codecs.h"
#include "common/util.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    enum { PARAMETERS = 5, HEADER = 1 + PARAMETERS, MOST_BYTES = 1 << 16 };
    static const int filters[] = {HDF5_DEFLATE, HDF5_SHUFFLE,    HDF5_LZF, HDF5_BLOSC,
                                  HDF5_LZ4,     HDF5_BITSHUFFLE, HDF5_ZSTD};
    if (size <= HEADER)
        return 0;
    struct hdf5_filter filter = {filters[data[0] % RP_COUNT(filters)]};
    for (size_t each = 0; each < PARAMETERS; each++)
        filter.values[each] = data[1 + each];
    struct hdf5_chunk chunk = {malloc(size - HEADER), size - HEADER};
    REQUIRE(chunk.data);
    memcpy(chunk.data, data + HEADER, chunk.size);

    if (hdf5_unpack(&filter, &chunk, MOST_BYTES))
        REQUIRE(chunk.data && chunk.size <= MOST_BYTES);
    else
        REQUIRE(chunk.size == size - HEADER && !memcmp(chunk.data, data + HEADER, chunk.size));
    free(chunk.data);
    return 0;
}
