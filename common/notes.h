/* Notes: what a user is told about a job that is valid, but probably a mistake. They never change a
 * result. */
#pragma once

#include "common/error.h"

enum { RP_MAX_NOTES = 8, RP_NOTE_BYTES = 384 };

/* Zero is empty. Each line begins with "note: ". */
struct rp_notes {
    size_t count;
    char lines[RP_MAX_NOTES][RP_NOTE_BYTES];
};

/* Adds a line, unless the same one is there already or there is no room. */
void rp_note(struct rp_notes *notes, const char *format, ...) RP_PRINTF(2);

/* The same for a whole line, as from the daemon, and for all the lines of other notes. */
void rp_notes_add(struct rp_notes *notes, const char *line);
void rp_notes_merge(struct rp_notes *notes, const struct rp_notes *more);
