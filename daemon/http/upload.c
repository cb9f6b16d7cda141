#include "daemon/http/upload.h"

#include <inttypes.h>

#include "common/text.h"

static bool is_form(const struct rp_upload *upload)
{
    return *upload->delimiter.text;
}

/* It allows for a header, so that an array of just the limit's size passes. */
static bool check_length(const struct rp_upload *upload, uint64_t length, struct rp_error *error)
{
    const uint64_t most = upload->http->config->http_body;
    return length <= most + RP_NPY_LONGEST_WRITTEN ||
           rp_fail(error, RP_LIMIT, "the body has %" PRIu64 " bytes%s; http.body is %s", length,
                   upload->length == RP_LENGTH_UNKNOWN ? " or more" : "", rp_bytes_text(most).text);
}

bool rp_upload_begin(struct rp_upload *upload, struct rp_http *http, int socket, char *query,
                     const char *content_type, uint64_t length, struct rp_error *error)
{
    *upload = (struct rp_upload){http, socket, length, .spool = {&http->spools, &upload->result.file},
                                 .result.file = {&http->spools, &upload->spool}};
    if (!rp_query_parse(query, &upload->query, error) ||
        !rp_form_delimiter(content_type, &upload->delimiter, error))
        return false;
    return length == RP_LENGTH_UNKNOWN ||
           (check_length(upload, length, error) &&
            (!is_form(upload) || rp_spool_reserve(&upload->spool, length, error)));
}

static bool open_job(struct rp_upload *upload, struct rp_error *error)
{
    upload->runner =
        rp_runner_make(upload->http, upload->socket, &upload->query, &upload->parts, &upload->result);
    return upload->runner ? rp_runner_open(upload->runner, &upload->streams, error) : rp_out_of_memory(error);
}

static bool take_samples(struct rp_upload *upload, const uint8_t *data, size_t size, struct rp_error *error)
{
    const struct rp_part *input = &upload->parts.input;
    if (upload->received > input->header_bytes + input->sample_bytes)
        return rp_part_check_size(input, upload->received, error);
    return upload->streams ? !size || rp_runner_feed(upload->runner, data, size, error)
                           : rp_spool_append(&upload->spool, data, size, error);
}

static bool take_head(struct rp_upload *upload, const uint8_t *data, size_t size, struct rp_error *error)
{
    struct rp_part *input = &upload->parts.input;
    struct rp_spool *head = &upload->spool;
    const size_t earlier = head->size;
    bool wants_more;
    /* Nearly always, the first piece has all of the header. */
    if (earlier && !rp_spool_append(head, data, rp_min(size, RP_NPY_LONGEST_READ - earlier), error))
        return false;
    if (!rp_part_begin(input, earlier ? head->data : data, earlier ? head->size : size, &wants_more, error))
        return wants_more && (earlier || rp_spool_append(head, data, size, error));
    rp_spool_clear(head);

    const bool sound = upload->length == RP_LENGTH_UNKNOWN
                           ? check_length(upload, input->header_bytes + input->sample_bytes, error)
                           : rp_part_check_size(input, upload->length, error);
    const size_t used = input->header_bytes - earlier;
    return sound && open_job(upload, error) &&
           (upload->streams || rp_spool_reserve(&upload->spool, input->sample_bytes, error)) &&
           take_samples(upload, data + used, size - used, error);
}

bool rp_upload_take(struct rp_upload *upload, const uint8_t *data, size_t size, struct rp_error *error)
{
    upload->received += size;
    if (!check_length(upload, upload->received, error))
        return false;
    if (is_form(upload))
        return rp_spool_append(&upload->spool, data, size, error);
    return upload->runner ? take_samples(upload, data, size, error) : take_head(upload, data, size, error);
}

static bool end_body(struct rp_upload *upload, struct rp_error *error)
{
    struct rp_part *input = &upload->parts.input;
    if (is_form(upload))
        return rp_form_split(upload->spool.data, upload->spool.size, &upload->delimiter, &upload->parts,
                             error) &&
               open_job(upload, error);
    if (!upload->runner) /* the header never came whole, so this fails and says why */
        return rp_part_begin(input, upload->spool.data, upload->spool.size, &(bool){false}, error);
    if (!upload->streams)
        input->samples = upload->spool.data;
    return rp_part_check_size(input, upload->received, error);
}

bool rp_upload_finish(struct rp_upload *upload, struct rp_error *error)
{
    if (!end_body(upload, error) || !rp_runner_finish(upload->runner, error))
        return false;
    /* A client that is slow to read keeps only its result. */
    rp_runner_close(upload->runner);
    upload->runner = NULL;
    rp_spool_clear(&upload->spool);
    return true;
}

void rp_upload_destroy(struct rp_upload *upload)
{
    if (!upload->http)
        return;
    if (upload->runner)
        rp_runner_close(upload->runner);
    upload->runner = NULL;
    rp_spool_clear(&upload->spool);
    rp_spool_clear(&upload->result.file);
}
