#include "daemon/engine/scheduling/device_set.h"

#include <string.h>

#include "common/util.h"
#include "kernels/chain/pass.h"

const char *rp_name_devices(const struct rp_devices *devices, rp_device_set set,
                            struct rp_device_names *names)
{
    char *end = names->text;
    *end = '\0';
    for (unsigned number = 0; number < devices->count; number++) {
        const char *name = devices->each[number]->name;
        if ((!set || rp_set_has(set, number)) && !strstr(names->text, name))
            end = stpcpy(stpcpy(end, end > names->text ? " + " : ""), name);
    }
    return names->text;
}

struct rp_device *rp_pinning_device(const struct rp_devices *devices)
{
    for (unsigned number = 0; number < devices->count; number++)
        if (devices->each[number]->ops->pin)
            return devices->each[number];
    return NULL;
}

/* How many rows an item gives a device to work on side by side, where it spends the most time. */
static uint64_t rows_in_item(const struct rp_plan *plan)
{
    const struct rp_pass *costliest = plan->passes;
    for (size_t i = 1; i < plan->pass_count; i++)
        costliest = plan->passes[i].cost > costliest->cost ? &plan->passes[i] : costliest;
    if (!costliest)
        return 1;
    if (costliest->kind == RP_PASS_EMIT)
        return costliest->to.length;
    return costliest->kind == RP_PASS_LINES ? costliest->from.count : costliest->from.length;
}

uint64_t rp_fewest_rows(const struct rp_devices *devices, const struct rp_plan *plan)
{
    const uint64_t samples =
        rp_max(plan->widest_bytes / (plan->is_double ? sizeof(double) : sizeof(float)), 1);
    uint64_t rows = 1;
    for (unsigned number = 0; number < devices->count; number++) {
        const struct rp_device *device = devices->each[number];
        rows = rp_max(rows, rp_max(rp_divide_up(device->fewest_rows, rows_in_item(plan)),
                                   rp_divide_up(device->fewest_samples, samples)));
    }
    return rows;
}
