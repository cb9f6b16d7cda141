/* Answers: texts, JSON, and refusals. */
#pragma once

#include <jansson.h>
#include <microhttpd.h>

#include "common/error.h"

struct rp_refusal {
    struct rp_error error;
    unsigned status;   /* 0 for the one that fits the error's code */
    const char *allow; /* with 405 */
};

/* Takes the response, which is NULL if memory ran out. */
enum MHD_Result rp_answer(struct MHD_Connection *connection, unsigned status, const char *content_type,
                          struct MHD_Response *response);
enum MHD_Result rp_answer_text(struct MHD_Connection *connection, unsigned status, const char *content_type,
                               const char *text);

/* Takes the value. */
enum MHD_Result rp_answer_json(struct MHD_Connection *connection, json_t *value);
enum MHD_Result rp_refuse(struct MHD_Connection *connection, const struct rp_refusal *refusal);

/* libmicrohttpd answers only before a body or after it. This writes to the socket in mid-body, so that the
 * client can stop sending, and shuts down the daemon's side. */
void rp_refuse_in_mid_body(int socket, const struct rp_refusal *refusal);

/* A JSON string, escaped as the wire's texts are. */
json_t *rp_json_text(const char *text);
