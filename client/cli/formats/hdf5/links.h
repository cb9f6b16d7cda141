/* Opens HDF5 files, and follows paths through their links. The library would follow them too, but it does not
 * tell which file it could not open, or why. */
#pragma once

#include "client/cli/formats/hdf5/file.h"

/* The other files that links have led to. */
struct hdf5_links {
    struct rp_notes *notes;
    bool watches; /* samples will be read, so each file is fingerprinted */
    struct hdf5_linked_file *files;
    size_t count;
};

/* Fails if one of them has changed. */
bool hdf5_links_check(const struct hdf5_links *links, struct rp_error *error);
void hdf5_links_free(struct hdf5_links *links);

/* The reader's source, or a negative number. One that is being written under SWMR gets a note, and may
 * change.
 */
hid_t hdf5_open(struct reader *reader, struct rp_error *error);

/* What a path leads to. */
struct hdf5_target {
    enum {
        HDF5_FOUND,
        HDF5_ABSENT,  /* the path itself names nothing */
        HDF5_BROKEN,  /* a link on the way cannot be followed */
        HDF5_NEWER,   /* than the library */
        HDF5_DAMAGED, /* `what` is then only the library's cause */
    } state;
    hid_t object;     /* negative unless it is found */
    const char *rest; /* of the path, if that goes on past a dataset; else "" */
    bool left_file;
    bool is_missing; /* it is broken because the other file is not there, or has no such name */
    unsigned links;  /* that were followed */
    char what[400];  /* it is instead: "a link to nothing" */
};

static inline void hdf5_close_target(const struct hdf5_target *target)
{
    hdf5_close(&target->object);
}

#define SCOPED_TARGET __attribute__((cleanup(hdf5_close_target))) const struct hdf5_target

struct hdf5_target hdf5_follow(struct hdf5_links *links, hid_t group, const char *path);

/* A source of the virtual dataset. `what` then names the source, and says what is wrong with it. */
struct hdf5_target hdf5_follow_source(struct hdf5_links *links, hid_t dataset, const char *file,
                                      const char *path);
