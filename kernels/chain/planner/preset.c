#include "kernels/chain/planner/preset.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/text.h"
#include "kernels/chain/planner/split.h"

/* Each preset could double the last. All of them must also fit in one reply. */
#define MOST_CHAIN_BYTES 4096

/* Checks all that does not depend on an array, and writes the steps out as one chain. */
static bool flatten(const struct rp_split *split, const struct rp_presets *presets, char *chain,
                    struct rp_error *error)
{
    for (const struct rp_written *step = split->steps; step < split->steps + split->count; step++) {
        if (strlen(chain) + strlen(" | ") + strlen(step->text) >= MOST_CHAIN_BYTES)
            return rp_fail(error, RP_INVALID, "a preset may have at most %d bytes, written out",
                           MOST_CHAIN_BYTES);
        struct rp_call *call = rp_written_parse(step, presets, error);
        if (!call)
            return false;
        rp_call_free(call);
        rp_append(chain, MOST_CHAIN_BYTES, "%s%s", *chain ? " | " : "", step->text);
    }
    return true;
}

bool rp_presets_add(struct rp_presets *presets, const char *name, const char *chain, struct rp_error *error)
{
    const struct rp_preset *known = rp_preset_find(presets, name);
    const size_t index = known ? (size_t)(known - presets->each) : presets->count;
    if (index == RP_MAX_PRESETS)
        return rp_fail(error, RP_INVALID, "there may be at most %d presets", RP_PRESET_LIMIT);

    char flat[MOST_CHAIN_BYTES] = "";
    struct rp_split *split =
        rp_check_name(name, "a preset", error) ? rp_split(chain, presets, MOST_CHAIN_BYTES, error) : NULL;
    const bool good = split && flatten(split, presets, flat, error);
    free(split);
    if (!good)
        return false;
    char *copy = strdup(flat);
    if (!copy)
        return rp_out_of_memory(error);

    struct rp_preset *preset = &presets->each[index];
    if (known)
        free(preset->chain);
    else
        presets->count++;
    snprintf(preset->name, sizeof preset->name, "%s", name);
    preset->chain = copy;
    return true;
}
