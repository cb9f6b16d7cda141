#include "kernels/chain/planner/split.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WHITE_SPACE " \t\n\v\f\r"

/* The chain is read twice: to measure it, and then into a block of the right size. */
struct chain_reading {
    struct rp_split *split; /* NULL the first time */
    char *text;
    size_t count, text_bytes;
};

/* Trims the text, and makes each run of white space one space. Returns the end of the copy. */
static char *copy_tidy(char *copy, const char *text, size_t length)
{
    char *to = copy;
    for (size_t at = 0; at < length; at++) {
        if (!isspace((unsigned char)text[at]))
            *to++ = text[at];
        else if (to > copy && at + 1 < length && !isspace((unsigned char)text[at + 1]))
            *to++ = ' ';
    }
    *to++ = '\0';
    return to;
}

static void add_step(struct chain_reading *reading, const char *text, size_t length, size_t number,
                     const char *preset)
{
    struct rp_split *split = reading->split;
    if (split) {
        split->steps[split->count++] = (struct rp_written){reading->text, number, preset};
        reading->text = copy_tidy(reading->text, text, length);
    }
    reading->count++;
    reading->text_bytes += length + 1;
}

/* The preset that a step's first word names, and where that word ends. */
static const struct rp_preset *preset_at(const char *step, const struct rp_presets *presets, const char **end)
{
    step += strspn(step, WHITE_SPACE);
    *end = step + strcspn(step, WHITE_SPACE "|");
    char name[RP_MAX_NAME + 1] = "";
    if (*end - step <= RP_MAX_NAME)
        memcpy(name, step, (size_t)(*end - step));
    return rp_preset_find(presets, name);
}

static void add_preset(struct chain_reading *reading, const struct rp_preset *preset, size_t number)
{
    for (const char *step = preset->chain, *end;; step = end + 1) {
        end = strchrnul(step, '|');
        add_step(reading, step, (size_t)(end - step), number, preset->name);
        if (!*end)
            return;
    }
}

static bool read_chain(struct chain_reading *reading, const char *step, const struct rp_presets *presets,
                       struct rp_error *error)
{
    for (size_t number = 1;; number++) {
        const char *end = strchrnul(step, '|'), *name_end;
        const struct rp_preset *preset = preset_at(step, presets, &name_end);
        if (!preset)
            add_step(reading, step, (size_t)(end - step), number, NULL);
        else if (name_end + strspn(name_end, WHITE_SPACE) == end)
            add_preset(reading, preset, number);
        else
            return rp_fail(error, RP_INVALID,
                           "step %zu (%s) is a preset, which takes no arguments; it stands for: %s", number,
                           preset->name, preset->chain);
        if (!*end)
            return true;
        step = end + 1;
    }
}

struct rp_split *rp_split(const char *chain, const struct rp_presets *presets, size_t max_steps,
                          struct rp_error *error)
{
    struct chain_reading measured = {0};
    if (!read_chain(&measured, chain, presets, error))
        return NULL;
    if (max_steps && measured.count > max_steps) {
        rp_error_set(error, RP_LIMIT, "the chain has %zu steps; limits.steps is %zu", measured.count,
                     max_steps);
        return NULL;
    }
    struct rp_split *split =
        calloc(1, sizeof *split + measured.count * sizeof *split->steps + measured.text_bytes);
    if (split)
        read_chain(&(struct chain_reading){split, .text = (char *)(split->steps + measured.count)}, chain,
                   presets, error);
    else
        (void)rp_out_of_memory(error);
    return split;
}

struct rp_step_label rp_written_label(const struct rp_written *step)
{
    struct rp_step_label label;
    snprintf(label.text, sizeof label.text, "step %zu (%.80s%s%.64s)", step->number, step->text,
             step->preset ? ", in the preset " : "", step->preset ? step->preset : "");
    return label;
}

void rp_written_blame(const struct rp_written *step, struct rp_error *error)
{
    rp_error_prefix(error, "%s ", rp_written_label(step).text);
}

struct rp_call *rp_written_parse(const struct rp_written *step, const struct rp_presets *presets,
                                 struct rp_error *error)
{
    if (!*step->text) {
        rp_error_set(error, RP_INVALID, "step %zu is empty; a chain looks like \"dc | rfft | abs\"",
                     step->number);
        return NULL;
    }
    const char *space = strchrnul(step->text, ' ');
    char name[RP_MAX_NAME + 1];
    snprintf(name, sizeof name, "%.*s", (int)(space - step->text), step->text);
    const struct rp_operation *operation = rp_operation_find(name, presets, error);
    if (!operation) {
        rp_error_prefix(error, "step %zu: ", step->number);
        return NULL;
    }
    struct rp_call *call = rp_operation_bind(operation, *space ? space + 1 : NULL, error);
    if (!call)
        rp_written_blame(step, error);
    return call;
}
