#include "kernels/chain/preset_list.h"

#include <stdlib.h>
#include <strings.h>

const struct rp_preset *rp_preset_find(const struct rp_presets *presets, const char *name)
{
    for (size_t i = 0; presets && i < presets->count; i++)
        if (!strcasecmp(name, presets->each[i].name))
            return &presets->each[i];
    return NULL;
}

void rp_presets_clear(struct rp_presets *presets)
{
    while (presets->count)
        free(presets->each[--presets->count].chain);
}
