/* Where each input's outputs go. In the path of an -o, {} stands for the input's name, and a folder stands
 * for FOLDER/{}.npy. */
#pragma once

#include "client/cli/command/arguments.h"

struct destinations {
    size_t count;
    char **paths;               /* for each input in turn, one for each -o */
    bool derived[MOST_OUTPUTS]; /* from the input's name */
};

/* Refuses derived paths that collide with each other, an input or an operand. Free them even if this fails.
 */
bool destinations_plan(struct destinations *destinations, const struct arguments *arguments,
                       const char *const *inputs, size_t input_count, struct rp_error *error);
void destinations_free(struct destinations *destinations);

/* Makes the folders that lead to a file. */
bool make_folders_for(const char *path, struct rp_error *error);
