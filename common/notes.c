#include "common/notes.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void rp_notes_add(struct rp_notes *notes, const char *line)
{
    for (size_t each = 0; each < notes->count; each++)
        if (!strcmp(notes->lines[each], line))
            return;
    if (notes->count < RP_MAX_NOTES)
        snprintf(notes->lines[notes->count++], RP_NOTE_BYTES, "%s", line);
}

void rp_notes_merge(struct rp_notes *notes, const struct rp_notes *more)
{
    for (size_t each = 0; each < more->count; each++)
        rp_notes_add(notes, more->lines[each]);
}

void rp_note(struct rp_notes *notes, const char *format, ...)
{
    char line[RP_NOTE_BYTES] = "note: ";
    const size_t used = strlen(line);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line + used, sizeof line - used, format, arguments);
    va_end(arguments);
    rp_notes_add(notes, line);
}
