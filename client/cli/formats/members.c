#include "client/cli/formats/members.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/util.h"

enum { MOST_LISTED = 20000 };

static char closing(char opening)
{
    return opening == '{' ? '}' : ')';
}

/* As in MATLAB, the last number counts through all the axes that are left. */
static uint64_t extent_at(const struct rp_shape *shape, unsigned axis, bool is_last)
{
    uint64_t extent = axis < shape->rank ? shape->extents[axis] : 1;
    while (is_last && ++axis < shape->rank)
        if (__builtin_mul_overflow(extent, shape->extents[axis], &extent))
            return UINT64_MAX;
    return extent;
}

bool member_take(const char *name, const char **rest, char opening, const struct rp_shape *shape,
                 uint64_t *index, struct rp_error *error)
{
    const char *at = *rest;
    uint64_t stride = 1;
    *index = 0;
    if (*at != opening)
        return false;
    for (unsigned axis = 0; *at != closing(opening); axis++) {
        at += 1 + strspn(at + 1, " ");
        if (!isdigit((unsigned char)*at))
            return false;
        char *end;
        const uint64_t number = strtoull(at, &end, 10);
        at = end + strspn(end, " ");
        if (*at != ',' && *at != closing(opening))
            return false;
        const uint64_t extent = extent_at(shape, axis, *at != ',');
        if (number < 1 || number > extent)
            return rp_fail(error, RP_INVALID,
                           "subscript %" PRIu64 " of #%.*s is out of range: it counts from 1 to %" PRIu64,
                           number, (int)rp_min((size_t)(*rest - name), 100), name, extent);
        *index += (number - 1) * stride;
        stride *= extent;
    }
    *rest = at + 1;
    return true;
}

char *member_name(const char *parent, char opening, const struct rp_shape *shape, uint64_t index,
                  const char *field)
{
    unsigned long_axes = 0;
    for (unsigned axis = 0; axis < shape->rank; axis++)
        long_axes += shape->extents[axis] > 1;
    char *name = NULL;
    size_t size;
    FILE *stream = open_memstream(&name, &size);
    if (!stream)
        return NULL;
    fprintf(stream, "%s%c", parent, opening);
    for (unsigned axis = 0; long_axes > 1 && axis + 1 < shape->rank; index /= shape->extents[axis++])
        fprintf(stream, "%" PRIu64 ",", index % shape->extents[axis] + 1);
    fprintf(stream, "%" PRIu64 "%c%s%s", index + 1, closing(opening), field ? "." : "", field ? field : "");
    fclose(stream);
    return name;
}

bool member_fits(struct reader *reader, size_t visited)
{
    if (visited < MOST_LISTED)
        return true;
    rp_note(&reader->notes,
            "%s: only the first %d members of cells, structs and records are listed, but any can be named",
            reader->source.file.name, MOST_LISTED);
    return false;
}
