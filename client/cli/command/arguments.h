/* A command, and its command line: the flags and words together. */
#pragma once

#include "client/cli/command/flags.h"

struct command {
    const char *name, *usage, *summary;
    const char *help; /* follows the flags, and ends with an example */
    unsigned least_words, most_words;
    const struct poptOption *flags;
    bool takes_live_input;
    bool (*run)(const struct arguments *arguments, struct rp_error *error);
};

/* argv[0] is the command's name. Free the arguments even if this fails. */
bool arguments_parse(struct arguments *arguments, const struct command *command, int argc, const char **argv,
                     struct rp_error *error);
void arguments_free(struct arguments *arguments);

void arguments_print_help(const struct arguments *arguments, const struct command *command);

/* The array that --shape and --dtype describe. The first must have been given. */
bool arguments_array(const struct arguments *arguments, rowpipe_array *array, struct rp_error *error);

/* Fails unless the flags for raw input make sense together. */
bool arguments_check_raw(const struct arguments *arguments, struct rp_error *error);

/* After that check: an input, which is raw if --shape and --dtype were given. */
struct input_spec arguments_input(const struct arguments *arguments, const char *path);
