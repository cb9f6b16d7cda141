/* Presets: named chains from the configuration. One may stand for a step, and hides an operation of
 * its name. */
#pragma once

#include "common/array.h"

/* The limit counts the built-in `line` and `spectrum`. Later built-in ones have room of their own, so that a
 * configuration which was within the limit stays so. */
#define RP_PRESET_LIMIT 128
#define RP_UNCOUNTED_PRESETS 2
#define RP_MAX_PRESETS (RP_PRESET_LIMIT + RP_UNCOUNTED_PRESETS)

struct rp_preset {
    char name[RP_MAX_NAME + 1];
    char *chain; /* of operations alone */
};

struct rp_presets {
    struct rp_preset each[RP_MAX_PRESETS];
    size_t count;
    uint64_t edition; /* tells a plan made with these from one made with those that they replaced */
};

void rp_presets_clear(struct rp_presets *presets);

/* NULL if there is none, or no presets at all. */
const struct rp_preset *rp_preset_find(const struct rp_presets *presets, const char *name);
