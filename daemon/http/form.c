#include "daemon/http/form.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "common/text.h"
#include "common/util.h"

#define FORM_TYPE "multipart/form-data"
#define DISPOSITION "\r\nContent-Disposition:"
#define INPUT_NAME "input"
#define MAX_HEADER_BYTES 4096

/* Finds `; key=value` or `; key="value"` on a header's line. False too if the value does not fit. */
static bool find_parameter(const char *line, const char *key, char *value, size_t size)
{
    for (const char *at = line; *(at += strcspn(at, ";\r")) == ';';) {
        at += 1 + strspn(at + 1, " \t");
        const size_t key_length = strcspn(at, "=;\r");
        const bool wanted = key_length == strlen(key) && !strncasecmp(at, key, key_length);
        if (*(at += key_length) != '=')
            continue;
        const bool quoted = *++at == '"';
        const size_t length = strcspn(at += quoted, quoted ? "\"\r" : "; \t\r");
        if (wanted)
            return length && (size_t)snprintf(value, size, "%.*s", (int)length, at) < size;
        at += length;
    }
    return false;
}

bool rp_form_delimiter(const char *content_type, struct rp_delimiter *delimiter, struct rp_error *error)
{
    *delimiter = (struct rp_delimiter){0};
    if (!content_type || strncasecmp(content_type, FORM_TYPE, strlen(FORM_TYPE)) != 0)
        return true;
    char *boundary = stpcpy(delimiter->text, "\r\n--");
    return find_parameter(content_type, "boundary", boundary, RP_LONGEST_BOUNDARY + 1) ||
           rp_fail(error, RP_INVALID, "a form's Content-Type needs a boundary of 1 to %d characters",
                   RP_LONGEST_BOUNDARY);
}

/* Finds where a part belongs, by the name in its headers. */
static struct rp_part *place_part(struct rp_form_parts *parts, const char *headers, struct rp_error *error)
{
    char name[RP_MAX_NAME + 1];
    const char *line = strcasestr(headers, DISPOSITION);
    if (!line || !find_parameter(line + strlen(DISPOSITION), "name", name, sizeof name)) {
        rp_error_set(error, RP_INVALID, "each part of the form needs a name of 1 to %d characters",
                     RP_MAX_NAME);
    } else if (!strcmp(name, INPUT_NAME)) {
        if (!parts->input.samples)
            return &parts->input;
        rp_error_set(error, RP_INVALID, "the form has two parts named \"" INPUT_NAME "\"");
    } else if (parts->operand_count == RP_MAX_OPERANDS) {
        rp_error_set(error, RP_LIMIT, "a job may have at most %d operands", RP_MAX_OPERANDS);
    } else {
        struct rp_part *operand = &parts->operands[parts->operand_count++];
        memcpy(operand->name, name, strlen(name) + 1);
        return operand;
    }
    return NULL;
}

/* It begins with what is left of its boundary's line. */
static bool take_part(struct rp_form_parts *parts, const uint8_t *begin, const uint8_t *end,
                      struct rp_error *error)
{
    char headers[MAX_HEADER_BYTES];
    const uint8_t *gap = memmem(begin, rp_min((size_t)(end - begin), sizeof headers), "\r\n\r\n", 4);
    if (!gap)
        return rp_fail(error, RP_INVALID, "a part of the form has no blank line in its first %d bytes",
                       MAX_HEADER_BYTES);
    *(char *)mempcpy(headers, begin, (size_t)(gap - begin)) = '\0';

    const uint8_t *content = gap + 4;
    const size_t size = (size_t)(end - content);
    struct rp_part *part = place_part(parts, headers, error);
    if (!part || !rp_part_begin(part, content, size, &(bool){false}, error) ||
        !rp_part_check_size(part, size, error))
        return false;
    part->samples = content + part->header_bytes;
    return true;
}

/* The byte after the text's next occurrence, or NULL. */
static const uint8_t *past(const uint8_t *at, const uint8_t *end, const char *text)
{
    const uint8_t *found = memmem(at, (size_t)(end - at), text, strlen(text));
    return found ? found + strlen(text) : NULL;
}

bool rp_form_split(const uint8_t *body, size_t size, const struct rp_delimiter *delimiter,
                   struct rp_form_parts *parts, struct rp_error *error)
{
    if (!size)
        return rp_fail(error, RP_INVALID, "the form is empty");
    const uint8_t *end = body + size;
    const uint8_t *at = past(body, end, delimiter->text + 2); /* the first needs no line break before it */
    while (at && !(end - at >= 2 && !memcmp(at, "--", 2))) {
        const uint8_t *next = past(at, end, delimiter->text);
        if (next && !take_part(parts, at, next - strlen(delimiter->text), error))
            return false;
        at = next;
    }
    if (!at)
        return rp_fail(error, RP_INVALID, "the form is cut off before its last boundary");
    return parts->input.samples ||
           rp_fail(error, RP_INVALID,
                   "the form has no part named \"" INPUT_NAME "\", which holds the array to run on");
}
