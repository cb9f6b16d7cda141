/* The arrays in a file that may hold several, and the choice of one by FILE#NAME. */
#pragma once

#include "client/lib/rowpipe.h"
#include "common/error.h"
#include "common/notes.h"

struct array_entry {
    char *name;          /* as a user writes it after the # */
    rowpipe_array array; /* with no data; with no type if it is unreadable */
    char *unreadable;    /* NULL, or what it is instead of a numeric array: "a cell array" */
    bool is_auxiliary;   /* it is text, or only describes another array, so it is never the file's data */
    bool failed_to_open; /* it may well be a numeric array, so no other is taken in its place */
    bool is_indirect;    /* it is in another file, or is a member of another entry */
    bool is_default;     /* the format says that it is the file's data */
};

struct contents {
    struct array_entry *entries;
    size_t count;
};

/* Copies the texts. `array` is NULL if it is `unreadable`. Returns the entry, which the next one may move, or
 * NULL past a stated count. */
struct array_entry *contents_add(struct contents *contents, const char *name, const rowpipe_array *array,
                                 const char *unreadable, struct rp_error *error);
void contents_free(struct contents *contents);

/* Whether any entry answers to the name, as below. */
bool contents_has(const struct contents *contents, const char *name);

/* The 2 of "table2", given that prefix, or 0 for any other name. */
uint64_t number_in_name(const char *name, const char *prefix);

/* The entry of that name, whose leading slash is optional, or else the only one whose path ends in it. With
 * no name it is the default, or else the only numeric array that is not indirect, or else the only indirect
 * one. That gets a note if the data may be in another entry instead. Otherwise it fails with a message that
 * lists the choice. */
const struct array_entry *contents_choose(const struct contents *contents, const char *file_name,
                                          const char *name, struct rp_notes *notes, struct rp_error *error);
