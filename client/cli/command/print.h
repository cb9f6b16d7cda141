/* What the command says, to people and as JSON. File names, chains and the daemon's words are all text from
 * elsewhere, so none of it reaches a terminal raw. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "client/lib/rowpipe.h"
#include "common/notes.h"

/* Prints one line, with control characters and bytes that are not UTF-8 as \xNN. */
void print_line(FILE *stream, const char *format, ...) RP_PRINTF(2);

/* Where standard error is a terminal, shows a short line of the command's own words there, over the last. */
void print_progress(const char *format, ...) RP_PRINTF(1);
void print_progress_end(void);

/* As print_line, for a paragraph, which is indented and broken between words. */
void print_paragraph(FILE *stream, int indent, const char *text);

/* For printing. That sign means nothing, and differs between devices. */
double without_nan_sign(double number);

/* On standard error. */
void print_notes(const struct rp_notes *notes);

/* Prints the value and releases it. NULL, as from a json_pack that failed, is an error. */
bool print_json(FILE *stream, json_t *value, struct rp_error *error);

/* Any bytes make a valid string, and any double a valid value: null, where it is not finite. */
json_t *json_text(const char *text);
json_t *json_texts(const char *const *texts, size_t count);
json_t *json_notes(const struct rp_notes *notes); /* an object with "notes" */
json_t *json_number(double number);

/* An object with "shape" and "dtype", for the caller to add to. */
json_t *json_describe(const rowpipe_array *array);

/* An object with "axes", "down_start" and "down_step", which is empty unless the axes are those of planes. */
json_t *json_planes(rowpipe_axes axes, double down_start, double down_step);

/* Moves the keys of `more` to the end of `object`. Returns that, or NULL if either is NULL. */
json_t *json_merge(json_t *object, json_t *more);
