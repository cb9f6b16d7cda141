#include "client/lib/job/attempt.h"

#include "client/lib/job/arrays.h"
#include "client/lib/job/collect.h"
#include "client/lib/job/deadline.h"
#include "client/lib/job/feed.h"
#include "client/lib/job/findings.h"
#include "client/lib/job/ring.h"
#include "client/lib/transport/convert.h"
#include "common/text.h"

#define LARGEST_SAMPLE 16

static rowpipe_job *job_of(struct rp_exchange *exchange)
{
    return RP_CONTAINER(exchange, rowpipe_job, exchange);
}

/* ---- The request ---- */

static bool is_settled(const struct rp_client_array *array)
{
    return !rp_array_region(array) || rp_region_is_settled(array->region);
}

/* It checks everything with no early return, so that all that the daemon lacks is sent at once. */
static bool is_ready(struct rp_exchange *exchange)
{
    rowpipe_job *job = job_of(exchange);
    if (!rp_channel_is_local(&job->session->channel))
        rp_job_arrays_leave_regions(job); /* it has failed over from the daemon that shared them */
    bool ready = !job->ring || rp_region_is_settled(job->ring);
    ready &= is_settled(&job->input);
    ready &= is_settled(&job->output);
    for (size_t i = 0; i < job->operand_count; i++)
        ready &= is_settled(&job->operands[i].array);
    return rp_kept_operands_is_settled(&job->session->kept, job->kept) && ready;
}

static bool lies_in(const struct rp_client_array *array, uint64_t region_number)
{
    return array->region && array->region->number == region_number;
}

static bool uses_region(struct rp_exchange *exchange, uint64_t number)
{
    const rowpipe_job *job = job_of(exchange);
    for (size_t i = 0; i < job->operand_count; i++)
        if (lies_in(&job->operands[i].array, number))
            return true;
    return lies_in(&job->input, number) || lies_in(&job->output, number);
}

static bool check_shared(const struct rp_client_array *array, struct rp_error *error)
{
    if (array->scattered && rp_array_is_on_gpu(array))
        return rp_fail(error, RP_INVALID,
                       "an array on a GPU cannot be gathered into the order that this job needs; put all its "
                       "arrays in C order, with a plane's axes next to each other");
    return !rp_array_region(array) || rp_region_check_shared(array->region, error);
}

static bool check_daemon_has_all(rowpipe_job *job, struct rp_error *error)
{
    if (job->session->channel.wire_version < 2 && (job->numbering.axes.count == 2 || job->origin.axis.planes))
        return rp_fail(error, RP_INVALID, "the daemon is too old for a job on planes; upgrade it");
    for (size_t i = 0; i < job->operand_count; i++)
        if (!check_shared(&job->operands[i].array, error))
            return false;
    return check_shared(&job->input, error) && check_shared(&job->output, error) &&
           rp_kept_operands_check(&job->session->kept, job->kept, error);
}

static Rowpipe__Place *place_of(const struct rp_client_array *array, Rowpipe__Place *place)
{
    if (!rp_array_region(array))
        return NULL;
    rowpipe__place__init(place);
    place->region = array->region->number;
    place->offset = (uint64_t)(array->data - array->region->base);
    place->size = array->size;
    return place;
}

/* Room for the messages that describe a job's operands. */
struct operand_messages {
    Rowpipe__Operand *list[RP_MAX_OPERANDS], operands[RP_MAX_OPERANDS];
    Rowpipe__Array arrays[RP_MAX_OPERANDS];
    Rowpipe__Place places[RP_MAX_OPERANDS];
};

static Rowpipe__Operand **list_operands(rowpipe_job *job, struct operand_messages *room)
{
    for (size_t i = 0; i < job->operand_count; i++) {
        struct rp_client_operand *operand = &job->operands[i];
        Rowpipe__Operand *message = room->list[i] = &room->operands[i];
        rowpipe__operand__init(message);
        room->arrays[i] = rp_array_message(operand->type, &operand->shape);
        message->name = operand->name;
        message->array = &room->arrays[i];
        message->fortran = operand->array.fortran;
        message->place = place_of(&operand->array, &room->places[i]);
    }
    return room->list;
}

/* The daemon may have refused the ring, or been replaced by one too old for it. The rows then use the socket.
 */
static Rowpipe__Place *place_of_ring(rowpipe_job *job, Rowpipe__Place *place)
{
    struct rp_error ignored;
    if (job->ring && (!rp_region_check_shared(job->ring, &ignored) || !rp_ring_may_help(job)))
        job->ring = NULL;
    if (!job->ring)
        return NULL;
    rowpipe__place__init(place);
    place->region = job->ring->number;
    place->size = job->ring->size;
    return place;
}

/* Room for the messages that describe a job's origin. */
struct origin_messages {
    Rowpipe__Origin origin;
    Rowpipe__Array array;
};

static Rowpipe__Origin *describe_origin(struct rp_client_origin *origin, struct origin_messages *room)
{
    if (!origin->shape.rank)
        return NULL;
    *room = (struct origin_messages){ROWPIPE__ORIGIN__INIT, rp_array_message(origin->type, &origin->shape)};
    room->origin.input = &room->array;
    room->origin.axis = (int32_t)origin->axis.across;
    room->origin.planes = origin->axis.planes;
    room->origin.down_axis = origin->axis.planes ? (int32_t)origin->axis.down : 0;
    return &room->origin;
}

static void send_job(rowpipe_job *job)
{
    struct rp_error error;
    uint32_t left_ms;
    if (!check_daemon_has_all(job, &error) || !rp_deadline_left(job, &left_ms, &error)) {
        rp_exchange_end(&job->exchange, &error);
        return;
    }

    Rowpipe__Array input = rp_array_message(job->type, &job->numbering.shape);
    const struct rp_axis_choice axis = rp_choice_of(job->numbering.axes);
    Rowpipe__Place input_place, result_place, ring;
    struct operand_messages operands;
    struct origin_messages origin;
    Rowpipe__Rows rows = ROWPIPE__ROWS__INIT;
    rows.first = job->first_row;
    rows.count = job->end_row - job->first_row;
    Rowpipe__Rows slab = ROWPIPE__ROWS__INIT;
    slab.first = job->slab_first;
    slab.count = job->slab_count;
    Rowpipe__Job message = ROWPIPE__JOB__INIT;
    message.chain = job->chain;
    message.input = &input;
    message.axis = job->has_default_axis ? -1 : (int32_t)axis.across;
    message.planes = axis.planes;
    message.down_axis = (int32_t)axis.down;
    message.fortran = job->numbering.fortran;
    message.precision = (Rowpipe__Precision)job->options.precision;
    message.input_place = place_of(&job->input, &input_place);
    message.result_place = place_of(&job->output, &result_place);
    message.ring = place_of_ring(job, &ring);
    message.digest = job->session->channel.wire_version >= 2 ? job->options.digest : 0;
    message.chunk_rows = job->options.chunk_rows;
    message.deadline_ms = left_ms;
    message.explain = rp_job_only_plans(job);
    message.may_batch = job->kind == RP_JOB_EXPLAIN && job->session->channel.wire_version >= 2;
    message.may_pause = job->stream.may_pause && !message.explain && job->session->channel.wire_version >= 2;
    if (job->sequencer && job->session->channel.wire_version >= 2)
        message.looks = job->reads_once ? ROWPIPE__LOOKS__LOOKS_AT_OPERANDS : ROWPIPE__LOOKS__LOOKS_ALL;
    message.rows = job->is_part || rows.count < job->numbering.rows ? &rows : NULL;
    message.partial = job->options.partial || (job->is_part && job->result->exported.total);
    message.slab = slab.count ? &slab : NULL;
    message.origin = describe_origin(&job->origin, &origin);
    message.n_operands = job->operand_count;
    message.operands = list_operands(job, &operands);

    Rowpipe__Request request = ROWPIPE__REQUEST__INIT;
    request.kind_case = ROWPIPE__REQUEST__KIND_JOB;
    request.job = &message;
    if (rp_exchange_open(&job->exchange, &request, NULL))
        rp_feed_ahead(job);
}

static void send_cancel(rowpipe_job *job)
{
    Rowpipe__Empty empty = ROWPIPE__EMPTY__INIT;
    Rowpipe__Request request = ROWPIPE__REQUEST__INIT;
    request.id = job->exchange.id;
    request.kind_case = ROWPIPE__REQUEST__KIND_CANCEL;
    request.cancel = &empty;
    rp_outbox_add(&job->session->channel.outbox, &request, NULL, 0);
    job->attempt.cancel_sent = true;
}

static void take_turn(struct rp_exchange *exchange)
{
    rowpipe_job *job = job_of(exchange);
    if (!exchange->opened)
        send_job(job);
    else if (!job->cancelled && !job->failed)
        rp_feed_next(job);
    else if (!job->attempt.cancel_sent)
        send_cancel(job);
}

/* ---- The acceptance ---- */

/* The daemon takes a frame that was sent ahead, with all the rows, for all the planes. */
static bool settle_axes(rowpipe_job *job, const Rowpipe__Acceptance *acceptance, struct rp_error *error)
{
    const struct rp_numbering *numbering = &job->numbering;
    if (acceptance->planes == (numbering->axes.count == 2))
        return true;
    if (!acceptance->planes || !job->has_default_axis || numbering->shape.rank < 2 || job->result)
        return rp_bad_reply(error, "an acceptance of other axes than the job's");
    rp_job_arrays_set_axes(job, rp_last_two_axes(numbering->shape.rank));
    if (job->attempt.rows_ahead)
        job->attempt.rows_ahead = job->attempt.rows_sent = job->attempt.rows_read = numbering->rows;
    return true;
}

static bool begin_stream(rowpipe_job *job)
{
    if (job->numbering.axes.count == 2 && !job->options.planes) {
        rp_error_set(
            &job->failure, RP_INVALID,
            "this chain needs planes, so a stream's pieces would hold planes, not rows; set planes and "
            "down_axis in its options");
        return rp_job_abandon(job);
    }
    if (job->attempt.misordered) {
        rp_error_set(
            &job->failure, RP_INVALID,
            "the order of rows matters to this chain, and a stream of the shape %s cannot be gathered "
            "from Fortran order; stream it in C order, or run it from memory",
            rp_shape_text(&job->numbering.shape).text);
        return rp_job_abandon(job);
    }
    rowpipe_error error = {0};
    return !job->stream.begin || job->stream.begin(job->stream.context, &job->result->exported, &error) ||
           rp_job_abandon_for_callback(job, "begin", &error);
}

/* A daemon of the wire's first version was not told the digest, and so has not checked it. */
static bool check_digest(rowpipe_job *job)
{
    return !job->options.digest || job->options.digest == job->result->exported.digest ||
           rp_fail(&job->failure, RP_INVALID,
                   "the chain's steps are not those of the job's digest: a preset has changed");
}

static bool take_first_acceptance(rowpipe_job *job)
{
    Rowpipe__Reply *reply = rp_channel_keep_reply(&job->session->channel);
    job->result = rp_result_create(reply, &job->numbering, job->input.fortran, &job->failure);
    if (job->result && job->options.partial && job->result->exported.total)
        rp_result_widen(job->result);
    if (!job->result || !check_digest(job))
        return rp_job_abandon(job);
    if (job->kind != RP_JOB_EXPLAIN && rp_job_needs_look(job))
        return job->plans_first = true; /* the settled job finds room for the result, and begins a stream */
    if (!rp_job_arrays_attach_result(job, &job->failure))
        return rp_job_abandon(job);
    job->plans_first |= rp_job_needs_slabs(job);
    if (job->plans_first) {
        job->result->exported.steps = NULL;
        job->result->exported.step_count = 0;
    }
    return job->kind != RP_JOB_STREAM || begin_stream(job);
}

static bool receive_acceptance(rowpipe_job *job, const Rowpipe__Acceptance *acceptance,
                               struct rp_error *error)
{
    struct rp_attempt *attempt = &job->attempt;
    const struct rp_numbering *numbering = &job->numbering;
    if (attempt->chunk_rows)
        return rp_bad_reply(error, "a second acceptance");
    if (!settle_axes(job, acceptance, error) || !rp_acceptance_check(acceptance, numbering, error) ||
        !rp_job_arrays_check_roles(job, acceptance, error))
        return false;
    if (acceptance->look && (!job->sequencer || (job->reads_once && acceptance->look->input_looks)))
        return rp_bad_reply(error, "a first look that cannot be taken");
    if (job->result && !rp_result_matches(job->result, acceptance))
        return job->is_part ? rp_fail(error, RP_PROTOCOL,
                                      "the daemons disagree on what the chain means, or a preset was "
                                      "reloaded in mid-job; compare their releases and presets")
                            : rp_bad_reply(error, "another plan than before; a preset may have changed");
    attempt->chunk_rows = acceptance->chunk_rows;
    attempt->sent_too_many = attempt->rows_ahead > attempt->chunk_rows;
    attempt->misordered = acceptance->row_order_matters && numbering->fortran && numbering->rows &&
                          rp_item_orders_differ(&numbering->shape, numbering->axes);

    if (job->result) {
        /* A stream's pieces never outgrow what it was told at first. */
        job->result->exported.chunk_rows = rp_min(job->result->exported.chunk_rows, attempt->chunk_rows);
    } else if (!take_first_acceptance(job)) {
        return true;
    }
    if (!attempt->misordered)
        rp_feed_continue(job);
    return true;
}

static bool receive(struct rp_exchange *exchange, const Rowpipe__Reply *reply, struct rp_error *error)
{
    if (reply->kind_case == ROWPIPE__REPLY__KIND_ACCEPTANCE)
        return receive_acceptance(job_of(exchange), reply->acceptance, error);
    if (reply->kind_case == ROWPIPE__REPLY__KIND_RESULT)
        return rp_collect_rows(job_of(exchange), reply->result, error);
    if (reply->kind_case == ROWPIPE__REPLY__KIND_PROGRESS)
        return rp_collect_progress(job_of(exchange), reply->progress, error);
    return rp_bad_reply(error, "a reply of the wrong kind");
}

static void receive_payload(struct rp_exchange *exchange)
{
    rp_collect_payload(job_of(exchange));
}

/* ---- The end ---- */

/* Three things are done on a guess, to save a round trip: a frame is sent ahead, rows go in the order in
 * which they lie, and the result's place is taken to be aligned for its samples. If the refusal may be due to
 * one of them, take it back. */
static bool withdraw_guess(rowpipe_job *job, enum rp_code refusal)
{
    if (refusal == RP_PROTOCOL && job->attempt.sent_too_many) {
        job->waits_for_acceptance = true;
        return true;
    }
    if (refusal == RP_INVALID && job->attempt.misordered && job->kind == RP_JOB_IN_MEMORY) {
        rp_job_arrays_transpose(job);
        return true;
    }
    if (refusal == RP_INVALID && !job->attempt.chunk_rows && rp_array_region(&job->output) &&
        !rp_array_is_on_gpu(&job->output) && (uintptr_t)job->output.data % LARGEST_SAMPLE) {
        job->output.region = NULL;
        if (job->in_place)
            job->input.region = NULL;
        return true;
    }
    return false;
}

/* The plan is known, and now the rows go: through the ring or in parts if that pays, and otherwise on this
 * socket. */
static void proceed(rowpipe_job *job)
{
    if (job->attempt.misordered && !rp_job_needs_look(job) && !rp_job_needs_slabs(job))
        rp_job_arrays_transpose(job);
    job->plans_first = false;
    job->exchange.opened = false;
    rp_job_reset_attempt(job);
    if (job->cancelled)
        rp_error_set(&job->exchange.error, RP_CANCELLED, "the job was cancelled");
    else if (rp_job_needs_look(job) || rp_job_needs_slabs(job))
        job->sequencer->take(job->sequencer, job);
    else if (rp_ring_begin(job) || !job->splitter->take(job->splitter, job))
        rp_exchange_start(&job->exchange);
}

/* For a job whose connection was lost. Fails if the daemon may yet write to the job's memory. */
static bool reclaim_memory(rowpipe_job *job, struct rp_error *error)
{
    if (job->ring)
        return rp_region_move(job->ring, error);
    struct rp_client_region *region = rp_array_region(&job->output);
    if (!region || rp_job_only_plans(job) || rp_region_reclaim(region, job->output.size, error))
        return true;
    rp_error_prefix(error, "the daemon was lost, and may still write to the result's buffer: ");
    return false;
}

static void decide(rowpipe_job *job, const Rowpipe__Status *status)
{
    struct rp_exchange *exchange = &job->exchange;
    struct rp_error *error = &exchange->error;
    if (exchange->opened && !status && !reclaim_memory(job, error))
        return;
    if (job->failed) {
        *error = job->failure;
        return;
    }
    const bool has_plan = error->code == RP_OK || (error->code == RP_LIMIT && rp_job_needs_slabs(job));
    if (status && has_plan && job->plans_first && job->attempt.chunk_rows) {
        proceed(job);
        return;
    }
    if (status && error->code == RP_OK) {
        if (rp_collect_end(job, error) &&
            rp_result_add_notes(job->result, (const char *const *)status->notes, status->n_notes, error))
            rp_result_finish(job->result, status, error);
        return;
    }
    if (job->cancelled) {
        rp_error_set(error, RP_CANCELLED, "the job was cancelled");
        return;
    }
    if (job->give_up_ns && exchange->worth_retrying) {
        rp_deadline_explain(job, error);
        return;
    }
    if (job->spent)
        return;

    const bool guessed_wrong = status && withdraw_guess(job, error->code);
    rp_job_reset_attempt(job);
    if (guessed_wrong)
        rp_exchange_start(exchange);
    else
        rp_exchange_retry(exchange);
}

/* In a region the library cannot see the writes. Only the daemon's status tells that there were none. */
static bool may_have_overwritten_region(const rowpipe_job *job, const Rowpipe__Status *status)
{
    if (!job->in_place || !rp_array_region(&job->output) || !job->exchange.opened || job->plans_first)
        return false;
    return !status || status->code == ROWPIPE__CODE__CODE_OK || status->spent;
}

static void concluded(struct rp_exchange *exchange, const Rowpipe__Status *status)
{
    rowpipe_job *job = job_of(exchange);
    rp_feed_end(job);
    job->spent |= may_have_overwritten_region(job, status);
    decide(job, status);
    rp_job_note_spent(job);
}

const struct rp_exchange_type rp_job_exchange = {
    .is_ready = is_ready,
    .uses_region = uses_region,
    .send = take_turn,
    .receive = receive,
    .receive_payload = receive_payload,
    .concluded = concluded,
};
