/* What the stages of rowpipe load share. */
#pragma once

#include "client/cli/command/daemon.h"
#include "client/cli/command/operands.h"
#include "client/cli/load/traffic.h"

struct load {
    const struct arguments *arguments;
    struct daemon daemon;
    bool shared_memory;
    rowpipe_array input;
    struct operands operands;
    size_t input_size, result_size;
    rowpipe_result *planned; /* with the names of all the daemon's devices */
    bool several_devices;
    struct traffic_plan traffic;
    struct outcome outcome;
};
