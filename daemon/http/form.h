/* A multipart form (RFC 7578), as `curl -F` sends: the part named "input", and operands by their names. */
#pragma once

#include "daemon/http/part.h"

#define RP_LONGEST_BOUNDARY 70

struct rp_form_parts {
    struct rp_part input, operands[RP_MAX_OPERANDS];
    size_t operand_count;
};

/* What ends each part: a line break, two hyphens and the boundary. It is empty if the body is no form. */
struct rp_delimiter {
    char text[4 + RP_LONGEST_BOUNDARY + 1];
};

/* The content type may be NULL. */
bool rp_form_delimiter(const char *content_type, struct rp_delimiter *delimiter, struct rp_error *error);

/* The parts point into the body. */
bool rp_form_split(const uint8_t *body, size_t size, const struct rp_delimiter *delimiter,
                   struct rp_form_parts *parts, struct rp_error *error);
