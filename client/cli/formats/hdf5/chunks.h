/* A quicker way through the usual compressed chunks, those with gzip and perhaps shuffle. libdeflate
 * unpacks them in about half the time of the library's zlib. */
#pragma once

#include <hdf5.h>

struct hdf5_chunks;

/* For chunks of `size` bytes. NULL if the dataset is not of that kind, or its samples need converting. */
struct hdf5_chunks *hdf5_chunks_open(hid_t dataset, hid_t memory_type, size_t size);
void hdf5_chunks_close(struct hdf5_chunks *chunks);

/* The whole chunk, until the next call. NULL leaves it to the library: it is unwritten, odd or damaged. */
const char *hdf5_chunks_read(struct hdf5_chunks *chunks, const hsize_t *corner);
