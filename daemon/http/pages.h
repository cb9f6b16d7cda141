/* What a GET is answered with. */
#pragma once

#include "daemon/http/answer.h"
#include "daemon/http/context.h"

typedef enum MHD_Result rp_page(struct rp_http *http, struct MHD_Connection *connection);

rp_page rp_send_health, rp_send_readiness, rp_send_metrics, rp_send_catalogue;
