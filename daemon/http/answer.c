#include "daemon/http/answer.h"

#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "common/text.h"

#define JSON_TYPE "application/json"
#define RETRY_AFTER_S "1"

static const struct {
    const char *name;
    unsigned status;
} codes[RP_CODE_END] = {
    [RP_INVALID] = {"invalid", MHD_HTTP_BAD_REQUEST},
    [RP_LIMIT] = {"limit", MHD_HTTP_CONTENT_TOO_LARGE},
    [RP_BUSY] = {"busy", MHD_HTTP_SERVICE_UNAVAILABLE},
    [RP_UNAVAILABLE] = {"unavailable", MHD_HTTP_SERVICE_UNAVAILABLE},
    [RP_CANCELLED] = {"cancelled", MHD_HTTP_BAD_REQUEST},
    [RP_PROTOCOL] = {"failed", MHD_HTTP_INTERNAL_SERVER_ERROR},
    [RP_FAILED] = {"failed", MHD_HTTP_INTERNAL_SERVER_ERROR},
    [RP_EXPIRED] = {"failed", MHD_HTTP_INTERNAL_SERVER_ERROR},
    [RP_DENIED] = {"denied", MHD_HTTP_UNAUTHORIZED},
};

struct header {
    const char *name, *value;
};

/* The header that a status calls for, if any. */
static struct header header_for(unsigned status, const char *allow)
{
    if (status == MHD_HTTP_SERVICE_UNAVAILABLE)
        return (struct header){MHD_HTTP_HEADER_RETRY_AFTER, RETRY_AFTER_S};
    if (status == MHD_HTTP_UNAUTHORIZED)
        return (struct header){MHD_HTTP_HEADER_WWW_AUTHENTICATE, "Bearer"};
    return (struct header){allow ? MHD_HTTP_HEADER_ALLOW : NULL, allow};
}

static enum MHD_Result queue(struct MHD_Connection *connection, unsigned status, const char *content_type,
                             const char *allow, struct MHD_Response *response)
{
    if (!response)
        return MHD_NO;
    const struct header header = header_for(status, allow);
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, content_type);
    MHD_add_response_header(response, MHD_HTTP_HEADER_CACHE_CONTROL, "no-store");
    if (header.name)
        MHD_add_response_header(response, header.name, header.value);
    const enum MHD_Result queued = MHD_queue_response(connection, status, response);
    MHD_destroy_response(response);
    return queued;
}

static struct MHD_Response *copy_of(const char *text)
{
    return text ? MHD_create_response_from_buffer(strlen(text), (void *)text, MHD_RESPMEM_MUST_COPY) : NULL;
}

enum MHD_Result rp_answer(struct MHD_Connection *connection, unsigned status, const char *content_type,
                          struct MHD_Response *response)
{
    return queue(connection, status, content_type, NULL, response);
}

enum MHD_Result rp_answer_text(struct MHD_Connection *connection, unsigned status, const char *content_type,
                               const char *text)
{
    return rp_answer(connection, status, content_type, copy_of(text));
}

/* Takes the value. It ends in a line break, for a terminal's sake. NULL if memory ran out. */
static char *dump(json_t *value)
{
    char *text = json_dumps(value, 0), *line = NULL;
    if (text && asprintf(&line, "%s\n", text) < 0)
        line = NULL;
    free(text);
    json_decref(value);
    return line;
}

enum MHD_Result rp_answer_json(struct MHD_Connection *connection, json_t *value)
{
    char *text = dump(value);
    const enum MHD_Result queued = rp_answer_text(connection, MHD_HTTP_OK, JSON_TYPE, text);
    free(text);
    return queued;
}

json_t *rp_json_text(const char *text)
{
    const size_t size = 4 * strlen(text) + 8;
    char *escaped = malloc(size);
    if (!escaped)
        return NULL;
    rp_escape(escaped, size, text);
    json_t *string = json_string(escaped);
    free(escaped);
    return string;
}

static unsigned status_of(const struct rp_refusal *refusal)
{
    return refusal->status ? refusal->status : codes[refusal->error.code].status;
}

static char *describe(const struct rp_error *error)
{
    return dump(json_pack("{s:s, s:o, s:b}", "code", codes[error->code].name, "message",
                          rp_json_text(error->message), "retry", rp_code_is_retryable(error->code)));
}

enum MHD_Result rp_refuse(struct MHD_Connection *connection, const struct rp_refusal *refusal)
{
    char *text = describe(&refusal->error);
    const enum MHD_Result queued =
        queue(connection, status_of(refusal), JSON_TYPE, refusal->allow, copy_of(text));
    free(text);
    return queued;
}

void rp_refuse_in_mid_body(int socket, const struct rp_refusal *refusal)
{
    const unsigned status = status_of(refusal);
    const struct header header = header_for(status, refusal->allow);
    char *body = describe(&refusal->error), text[4096] = "";
    if (body) {
        rp_append(text, sizeof text, "HTTP/1.1 %u %s\r\n", status, MHD_get_reason_phrase_for(status));
        if (header.name)
            rp_append(text, sizeof text, "%s: %s\r\n", header.name, header.value);
        rp_append(text, sizeof text,
                  "Connection: close\r\nCache-Control: no-store\r\nContent-Type: " JSON_TYPE
                  "\r\nContent-Length: %zu\r\n\r\n%s",
                  strlen(body), body);
        send(socket, text, strlen(text), MSG_NOSIGNAL);
    }
    shutdown(socket, SHUT_WR);
    free(body);
}
