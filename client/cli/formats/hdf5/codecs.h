/* Unpacks the chunks of filters that HDF5 leaves to plugins. Debian's plugins would load a second, shared
 * HDF5 beside the one that is linked in, so the codecs' own libraries are called instead. Any thread may call
 * this. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* As registered with The HDF Group. */
enum hdf5_codec {
    HDF5_DEFLATE = 1, /* the library has these two as well, but only for its own thread */
    HDF5_SHUFFLE = 2,
    HDF5_LZF = 32000,
    HDF5_BLOSC = 32001,
    HDF5_LZ4 = 32004,
    HDF5_BITSHUFFLE = 32008,
    HDF5_ZSTD = 32015,
};

struct hdf5_filter {
    int number;
    unsigned values[8]; /* its parameters, with 0 for those that the file leaves out */
};

struct hdf5_chunk {
    uint8_t *data; /* from malloc */
    size_t size;
};

bool hdf5_can_unpack(int filter);

/* Replaces the chunk with what it holds. It fails, and leaves the chunk, if that is damaged or would be more
 * than `most` bytes. */
bool hdf5_unpack(const struct hdf5_filter *filter, struct hdf5_chunk *chunk, size_t most);
