/* A job on the wire: its request, its acceptance, and what follows its status. */
#pragma once

#include "client/lib/transport/exchange.h"

extern const struct rp_exchange_type rp_job_exchange;
