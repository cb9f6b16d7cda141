/* The arrays in a file that may hold several, and the choice of one by FILE#NAME. */
#pragma once

#include "client/lib/rowpipe.h"
#include "common/error.h"

struct entry {
    char *name;             /* as a user writes it after the # */
    rowpipe_array array;    /* with no data; with no type if it is unreadable */
    const char *unreadable; /* NULL, or what it is instead of a numeric array: "a cell array" */
    bool is_aside;          /* it only describes another array, so it is chosen by name alone */
};

struct contents {
    struct entry *entries;
    size_t count;
};

/* Copies the name. `unreadable` is a constant, and `array` is NULL with it. Fails past a stated count. */
bool contents_add(struct contents *contents, const char *name, const rowpipe_array *array,
                  const char *unreadable, struct rp_error *error);
void contents_free(struct contents *contents);

/* The entry of that name, whose leading slash is optional, or with no name the only numeric array. Otherwise
 * it fails with a message that lists the choice. */
const struct entry *contents_choose(const struct contents *contents, const char *file_name, const char *name,
                                    struct rp_error *error);
