/* What the libFuzzer targets share. `./dev fuzz` builds and runs them. */
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/error.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static inline void require(bool holds, const char *condition, const char *file, int line)
{
    if (holds)
        return;
    fprintf(stderr, "%s:%d: this does not hold: %s\n", file, line, condition);
    abort();
}

#define REQUIRE(condition) require(condition, #condition, __FILE__, __LINE__)

/* Bad input is the sender's fault, and is told why. */
static inline void require_refusal(const struct rp_error *error, enum rp_code usual)
{
    REQUIRE(error->code == usual || error->code == RP_LIMIT);
    REQUIRE(error->message[0] && memchr(error->message, '\0', sizeof error->message));
}

/* In a block of just its size, so that the sanitizer sees a read past its end. */
static inline char *text_of(const void *data, size_t size)
{
    char *text = strndup(data, size);
    REQUIRE(text);
    return text;
}
