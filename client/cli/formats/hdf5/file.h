/* HDF5's reader and writer, which also serve MATLAB v7.3, since that is HDF5 inside. */
#pragma once

#include <hdf5.h>

#include "client/cli/array/decoder.h"
#include "client/cli/array/format.h"

/* ---- The library ---- */

static inline void hdf5_close(const hid_t *handle)
{
    if (*handle > 0)
        H5Idec_ref(*handle);
}

/* A handle of any kind that is closed at the end of its block. */
#define SCOPED_HID __attribute__((cleanup(hdf5_close))) const hid_t

/* Properties for opening the file. This comes before any other call to the library, and gives it its filters.
 */
hid_t hdf5_access(const struct file *file);

/* The library reads past the end of a chunk that unpacks short, and does not tell a filter the right size. So
 * this does, before each read. 0 allows any size. */
void hdf5_expect_chunks(size_t bytes);

struct hdf5_cause {
    char text[200];
};

/* Why the last call failed, in the library's words. Any other call, even a close, erases that. */
struct hdf5_cause hdf5_cause(void);

/* `place` is the dataset or group that the last call failed on. */
bool hdf5_damaged(const char *file_name, const char *place, struct rp_error *error);

/* A sample as it lies in memory. A complex one has parts of these names. */
hid_t hdf5_type(enum rp_type type, const char *real, const char *imaginary);

/* ---- Reading ---- */

enum hdf5_dialect {
    HDF5_PLAIN,
    HDF5_MATLAB, /* axes are reversed, groups are structs, and attributes tell the class */
};

bool hdf5_list(struct reader *reader, enum hdf5_dialect dialect, struct rp_error *error);
bool hdf5_find(struct reader *reader, const char *name, enum hdf5_dialect dialect, struct rp_error *error);
bool hdf5_begin_reading(struct reader *reader, const struct array_entry *entry, enum hdf5_dialect dialect,
                        struct rp_error *error);

/* ---- Writing ---- */

/* A MATLAB file has one for each column, the coordinates and the chain. */
enum { HDF5_MOST_DATASETS = RP_MAX_COLUMNS + 2 };

/* The library cannot write to a pipe, nor close a file whose disk has filled. So it lays out only the
 * headers, in memory, with contiguous datasets at the end. The samples are then written like any others. */
struct hdf5_draft {
    struct file memory;
    hid_t file, datasets[HDF5_MOST_DATASETS];
    unsigned count;
    uint64_t bytes; /* of samples in all */
    bool failed;    /* the calls below leave their failures to hdf5_draft_end */
};

/* `bytes` is the size of all samples to come, and `user_block` that of a gap at the start of the file. */
bool hdf5_draft_begin(struct hdf5_draft *draft, const struct file *output, uint64_t bytes, size_t user_block,
                      struct rp_error *error);
void hdf5_draft_dataset(struct hdf5_draft *draft, const char *name, hid_t type, const struct rp_shape *shape);

/* Belongs to the latest dataset. A count of 0 makes a scalar. */
void hdf5_draft_attribute(struct hdf5_draft *draft, const char *name, hid_t type, hsize_t count,
                          const void *values);

/* Returns the file up to its first sample, for the caller to free. The datasets follow it in order. */
void *hdf5_draft_end(struct hdf5_draft *draft, size_t *size, struct rp_error *error);

bool hdf5_begin_writing(struct writer *writer, struct rp_error *error);
