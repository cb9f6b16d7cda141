/* One request: its route, its body and its answer. These are libmicrohttpd's callbacks, in the order in which
 * it makes them. Their context is the rp_http. */
#pragma once

#include <microhttpd.h>

/* Keeps the query as it was sent: the library's own decoding would lose its plus signs. */
void *rp_request_open(void *context, const char *target, struct MHD_Connection *connection);

/* Called with the headers, with each piece of the body, and at its end. */
enum MHD_Result rp_request_advance(void *context, struct MHD_Connection *connection, const char *path,
                                   const char *method, const char *version, const char *piece,
                                   size_t *piece_bytes, void **state);

void rp_request_close(void *context, struct MHD_Connection *connection, void **state,
                      enum MHD_RequestTerminationCode why);
