#include "daemon/http/pages.h"

#include <stdlib.h>

#include "daemon/http/metrics.h"
#include "kernels/chain/planner/operation.h"

#define TEXT_TYPE "text/plain; charset=utf-8"

enum MHD_Result rp_send_health(struct rp_http *http, struct MHD_Connection *connection)
{
    return rp_answer_text(connection, MHD_HTTP_OK, TEXT_TYPE, "alive\n");
}

/* NULL if it is ready. */
static const char *why_not_ready(struct rp_http *http)
{
    struct rp_probe *probe = http->probe;
    if (!probe)
        return "starting\n";
    const bool works = probe->engine->state == RP_SERVING && rp_probe_devices(probe);
    const enum rp_engine_state state = probe->engine->state;
    if (state != RP_SERVING)
        return state == RP_DRAINING ? "stopping\n" : "restarting after a fault\n";
    return works ? NULL : "the device does not answer\n";
}

enum MHD_Result rp_send_readiness(struct rp_http *http, struct MHD_Connection *connection)
{
    const char *why = why_not_ready(http);
    return rp_answer_text(connection, why ? MHD_HTTP_SERVICE_UNAVAILABLE : MHD_HTTP_OK, TEXT_TYPE,
                          why ? why : "ready\n");
}

enum MHD_Result rp_send_metrics(struct rp_http *http, struct MHD_Connection *connection)
{
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    if (!out)
        return MHD_NO;
    rp_write_metrics(out, http->engine, http->restarts, http->in_flight, http->spools.used);
    const enum MHD_Result sent =
        fclose(out) == 0
            ? rp_answer_text(connection, MHD_HTTP_OK, "text/plain; version=0.0.4; charset=utf-8", text)
            : MHD_NO;
    free(text);
    return sent;
}

static json_t *describe(const struct rp_operation *operation)
{
    return json_pack("{s:s, s:s, s:s, s:s, s:s}", "name", operation->name, "usage",
                     rp_operation_usage(operation).text, "takes", rp_takes_text(operation), "summary",
                     operation->summary, "help", operation->help ? operation->help : "");
}

/* NULL if memory has run out. */
static json_t *catalogue_of(struct rp_engine *engine)
{
    json_t *operations = json_array(), *presets = json_array();
    int failures = 0;
    for (size_t i = 0; i < rp_operation_count; i++)
        failures |= json_array_append_new(operations, describe(&rp_operations[i]));

    pthread_rwlock_rdlock(&engine->presets_lock);
    for (size_t i = 0; i < engine->presets->count; i++) {
        const struct rp_preset *preset = &engine->presets->each[i];
        failures |= json_array_append_new(
            presets, json_pack("{s:s, s:o}", "name", preset->name, "chain", rp_json_text(preset->chain)));
    }
    pthread_rwlock_unlock(&engine->presets_lock);

    json_t *catalogue = json_pack("{s:o, s:o}", "operations", operations, "presets", presets);
    if (!failures)
        return catalogue;
    json_decref(catalogue);
    return NULL;
}

enum MHD_Result rp_send_catalogue(struct rp_http *http, struct MHD_Connection *connection)
{
    return rp_answer_json(connection, catalogue_of(http->engine));
}
