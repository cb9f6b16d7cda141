/* The order of a folder's frames, from their names. */
#pragma once

#include "common/error.h"
#include "common/notes.h"

/* Sorts the names. Where that order, or the choice of files, may not be what was meant, it adds a note. */
bool frame_names_sort(char **names, size_t count, const char *folder, struct rp_notes *notes,
                      struct rp_error *error);
