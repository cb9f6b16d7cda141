#include "daemon/engine/scheduling/device_set.h"

#include <string.h>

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
