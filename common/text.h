/* Numbers and names as people type and read them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/error.h"

/* Each takes the whole text or fails. rp_parse_real takes finite numbers only. */
bool rp_parse_count(const char *text, uint64_t *value);
bool rp_parse_integer(const char *text, int64_t *value);
bool rp_parse_real(const char *text, double *value);

/* A count with an optional unit: B, KiB, MiB, GiB or TiB. */
bool rp_parse_bytes(const char *text, uint64_t *bytes);

/* Finds the word, in any letter case, among choices written as "one|two|three". */
bool rp_parse_choice(const char *word, const char *choices, unsigned *choice);

/* Checks the name of an operand or a preset, which is `what` the error calls it. */
bool rp_check_name(const char *name, const char *what, struct rp_error *error);

struct rp_bytes_text {
    char text[32];
};

/* "64 MiB", "1.5 GiB". The text lasts to the end of the full expression. */
struct rp_bytes_text rp_bytes_text(uint64_t bytes);

/* Adds to the string in `out`, as far as it fits. */
void rp_append(char *out, size_t size, const char *format, ...) RP_PRINTF(3);

/* Copies text with every byte outside printable ASCII as \xNN, so that a peer's text can neither forge a log
 * line nor make a protobuf string invalid. Truncates it to fit. */
void rp_escape(char *out, size_t size, const char *text);

/* Finds what a mistyped word was meant to be. Offer every candidate, then read `best`: NULL if none is
 * near. */
struct rp_guess {
    const char *word, *best;
    size_t distance;
};

void rp_guess_offer(struct rp_guess *guess, const char *candidate);
