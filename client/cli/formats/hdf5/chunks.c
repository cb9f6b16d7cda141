#include "client/cli/formats/hdf5/chunks.h"

#include <libdeflate.h>
#include <stdlib.h>

#include "client/cli/formats/hdf5/file.h"

struct hdf5_chunks {
    hid_t dataset;
    size_t size, room, sample_size;
    bool shuffled;
    struct libdeflate_decompressor *inflater;
    char *stored, *inflated;
};

static bool has_filter(hid_t creation, unsigned index, H5Z_filter_t filter)
{
    return H5Pget_filter2(creation, index, NULL, NULL, NULL, 0, NULL, NULL) == filter;
}

struct hdf5_chunks *hdf5_chunks_open(hid_t dataset, hid_t memory_type, size_t size)
{
    SCOPED_HID creation = H5Dget_create_plist(dataset);
    SCOPED_HID type = H5Dget_type(dataset);
    const int filters = H5Pget_nfilters(creation);
    const bool shuffled = filters == 2 && has_filter(creation, 0, H5Z_FILTER_SHUFFLE);
    const bool deflated = filters == 1 + shuffled && has_filter(creation, shuffled, H5Z_FILTER_DEFLATE);
    if (!deflated || H5Tequal(type, memory_type) <= 0)
        return NULL;
    struct hdf5_chunks *chunks = malloc(sizeof *chunks);
    if (!chunks)
        return NULL;
    const size_t room = size + size / 64 + 64; /* noise grows a little under gzip */
    *chunks = (struct hdf5_chunks){dataset, size, room, H5Tget_size(type), shuffled, .stored = malloc(room)};
    chunks->inflater = libdeflate_alloc_decompressor();
    chunks->inflated = malloc(size);
    if (chunks->stored && chunks->inflater && chunks->inflated)
        return chunks;
    hdf5_chunks_close(chunks);
    return NULL;
}

void hdf5_chunks_close(struct hdf5_chunks *chunks)
{
    if (!chunks)
        return;
    libdeflate_free_decompressor(chunks->inflater);
    free(chunks->stored);
    free(chunks->inflated);
    free(chunks);
}

static inline void unshuffle_sized(char *restrict to, const char *restrict from, size_t count, size_t size)
{
    for (size_t sample = 0; sample < count; sample++)
        for (size_t byte = 0; byte < size; byte++)
            to[sample * size + byte] = from[byte * count + sample];
}

/* Shuffling puts the first bytes of all samples first, and so on. A constant size lets this use vectors. */
static void unshuffle(char *to, const char *from, size_t count, size_t size)
{
    if (size == 2)
        unshuffle_sized(to, from, count, 2);
    else if (size == 4)
        unshuffle_sized(to, from, count, 4);
    else if (size == 8)
        unshuffle_sized(to, from, count, 8);
    else
        unshuffle_sized(to, from, count, size);
}

const char *hdf5_chunks_read(struct hdf5_chunks *chunks, const hsize_t *corner)
{
    hsize_t size = 0;
    uint32_t skipped_filters = 0;
    if (H5Dget_chunk_storage_size(chunks->dataset, corner, &size) < 0 || size == 0 || size > chunks->room ||
        H5Dread_chunk(chunks->dataset, H5P_DEFAULT, corner, &skipped_filters, chunks->stored) < 0)
        return NULL;
    if (skipped_filters ||
        libdeflate_zlib_decompress(chunks->inflater, chunks->stored, size, chunks->inflated, chunks->size,
                                   NULL) != LIBDEFLATE_SUCCESS)
        return NULL;
    if (!chunks->shuffled)
        return chunks->inflated;
    unshuffle(chunks->stored, chunks->inflated, chunks->size / chunks->sample_size, chunks->sample_size);
    return chunks->stored;
}
