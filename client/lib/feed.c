#include "client/lib/feed.h"

#include "client/lib/connection.h"
#include "client/lib/ring.h"

/* Up to here a job sends its frame ahead of the acceptance. Past it a round trip hardly counts, and a frame
 * sent in vain would. */
#define SMALL_JOB_BYTES (512 * RP_KIB)

/* In place of an operand's index. */
#define THE_INPUT SIZE_MAX

/* The rows of a data frame, halo included. Those before `fresh` were in the last frame too, and those from
 * `again` on will be in the next. */
struct window {
    uint64_t first, fresh, again, end;
};

static struct rp_port *port_of(rowpipe_job *job, size_t source)
{
    return source == THE_INPUT ? &job->input : &job->operands[source].port;
}

/* ---- Rows that cannot be sent from where they lie ---- */

static bool ask_callback(rowpipe_job *job, size_t source, uint64_t first, uint64_t rows, void *piece)
{
    const rowpipe_stream *stream = &job->stream;
    rowpipe_error error = {0};
    if (source == THE_INPUT)
        return stream->read(stream->context, first, rows, piece, &error) ||
               rp_job_abandon_for_callback(job, "read", &error);
    return stream->read_operand(stream->context, source, first, rows, piece, &error) ||
           rp_job_abandon_for_callback(job, "read_operand", &error);
}

/* A piece is a stretch of the frame only if rows are contiguous, or if it is the whole frame. */
static bool read_piece(rowpipe_job *job, size_t source, const struct rp_view *frame, uint64_t first,
                       uint64_t rows)
{
    const struct rp_port *port = port_of(job, source);
    job->spent = !job->stream.repeatable;
    if (frame->span.inner == 1 || rows == frame->span.count)
        return ask_callback(job, source, first, rows,
                            frame->base + rp_port_bytes(port, first - frame->span.first));

    if (!rp_job_reserve(job, &job->piece, rp_port_bytes(port, rows)) ||
        !ask_callback(job, source, first, rows, job->piece.data))
        return false;
    const struct rp_view piece = rp_packed_view(job, port, job->piece.data, first, rows);
    rp_copy_rows(frame, &piece, first, rows);
    return true;
}

void rp_feed_copy(const rowpipe_job *job, const struct rp_port *port, const struct rp_view *to,
                  uint64_t first, uint64_t count)
{
    const struct rp_view array = rp_array_view(job, port, first, count);
    if (port->turned)
        rp_gather_rows(to, port->data, &job->numbering, first, count);
    else
        rp_copy_rows(to, &array, first, count);
}

/* Fills the frame from row `first` to its end. */
static bool fetch(rowpipe_job *job, size_t source, const struct rp_view *frame, uint64_t first)
{
    const struct rp_port *port = port_of(job, source);
    const struct rp_view *low = &port->held[0], *high = &port->held[1];
    uint64_t end = frame->span.first + frame->span.count;
    if (low->base && first < low->span.first + low->span.count) {
        const uint64_t rows = rp_min(end, low->span.first + low->span.count) - first;
        rp_copy_rows(frame, low, first, rows);
        first += rows;
    }
    if (high->base && end > high->span.first) {
        const uint64_t from = rp_max(first, high->span.first);
        rp_copy_rows(frame, high, from, end - from);
        end = from;
    }
    if (port->data)
        rp_feed_copy(job, port, frame, first, end - first);
    for (uint64_t rows; !port->data && first < end; first += rows) {
        rows = rp_min(end - first, job->result->exported.chunk_rows);
        if (!read_piece(job, source, frame, first, rows))
            return false;
    }
    return true;
}

/* Packs the window's rows in the ring, or else in the port's scratch. Each row is fetched once, and saved
 * here for as long as frames hold it: by then a pipe has moved on, and a job in place may have overwritten
 * it. */
static bool stage(rowpipe_job *job, size_t source, const struct window *window, struct rp_view *frame)
{
    struct rp_port *port = port_of(job, source);
    if (!job->ring && !rp_job_reserve(job, &port->frame, rp_port_bytes(port, window->end - window->first)))
        return false;
    uint8_t *room = job->ring ? rp_ring_address(job, port, job->attempt.rows_sent) : port->frame.data;
    *frame = rp_packed_view(job, port, room, window->first, window->end - window->first);

    struct rp_view saved =
        rp_packed_view(job, port, port->overlap.data, window->first, window->fresh - window->first);
    rp_copy_rows(frame, &saved, saved.span.first, saved.span.count);
    if (!fetch(job, source, frame, window->fresh))
        return false;
    if (window->again == window->end)
        return true;

    if (!rp_job_reserve(job, &port->overlap, rp_port_bytes(port, window->end - window->again)))
        return false;
    saved = rp_packed_view(job, port, port->overlap.data, window->again, window->end - window->again);
    rp_copy_rows(&saved, frame, saved.span.first, saved.span.count);
    return true;
}

static bool needs_staging(rowpipe_job *job, size_t source)
{
    const struct rp_port *port = port_of(job, source);
    if (port->held[0].base || port->held[1].base || (job->kind == RP_JOB_STREAM && !port->data))
        return true;
    /* A frame sent ahead has all the rows, and so no halo. */
    return port->turned ||
           (source == THE_INPUT && job->in_place && job->result && job->result->exported.halo_before);
}

/* ---- Frames ---- */

static bool walk_rows(rowpipe_job *job, size_t source, const struct window *window, struct rp_walk *walk)
{
    struct rp_view view =
        rp_array_view(job, port_of(job, source), window->first, window->end - window->first);
    const struct rp_view *held = port_of(job, source)->held;
    if (held->base && held->span.first == view.span.first && held->span.count == view.span.count)
        view = *held;
    else if (needs_staging(job, source) && !stage(job, source, window, &view))
        return false;
    rp_walk_init(walk, view.base, &view.span, view.sample_bytes);
    return true;
}

/* A data frame's payload, or where that lies in the ring. */
struct payload {
    struct rp_walk parts[RP_OUTBOX_MAX_PARTS];
    uint64_t offsets[RP_OUTBOX_MAX_PARTS + 1]; /* the last is the result's */
    size_t part_count, offset_count;
};

static bool add_rows(rowpipe_job *job, size_t source, const struct window *window, struct payload *payload)
{
    if (!job->ring)
        return walk_rows(job, source, window, &payload->parts[payload->part_count++]);
    payload->offsets[payload->offset_count++] =
        rp_ring_offset(job, port_of(job, source), job->attempt.rows_sent);
    struct rp_view frame;
    return stage(job, source, window, &frame);
}

static void send_rows(rowpipe_job *job, uint64_t count, const struct window *window)
{
    struct payload payload;
    payload.part_count = payload.offset_count = 0;
    if (!rp_port_region(&job->input) && !add_rows(job, THE_INPUT, window, &payload))
        return;
    for (size_t i = 0; i < job->operand_count; i++)
        if (rp_operand_is_in_data_frames(job, i) && !add_rows(job, i, window, &payload))
            return;
    if (job->ring)
        payload.offsets[payload.offset_count++] = rp_ring_offset(job, &job->output, job->attempt.rows_sent);

    Rowpipe__Rows rows = ROWPIPE__ROWS__INIT;
    rows.first = job->attempt.rows_sent;
    rows.count = count;
    rows.n_offsets = payload.offset_count;
    rows.offsets = payload.offsets;
    Rowpipe__Request request = ROWPIPE__REQUEST__INIT;
    request.id = job->exchange.id;
    request.kind_case = ROWPIPE__REQUEST__KIND_DATA;
    request.data = &rows;
    rp_outbox_add(&job->exchange.connection->outbox, &request, payload.parts, payload.part_count);
    job->attempt.rows_sent += count;
    job->attempt.rows_read = window->end;
}

/* Of the frame that brings this many rows next. */
static struct window next_window(const rowpipe_job *job, uint64_t count)
{
    const rowpipe_result *plan = &job->result->exported;
    const uint64_t first = job->attempt.rows_sent, end = first + count;
    struct window window = {
        .first = first - rp_min(plan->halo_before, first),
        .end = end + rp_min(plan->halo_after, job->numbering.rows - end),
    };
    window.fresh = rp_max(job->attempt.rows_read, window.first);
    window.again = end < job->end_row ? end - rp_min(plan->halo_before, end) : window.end;
    return window;
}

static void send_chunk(rowpipe_job *job)
{
    const uint64_t count = rp_min(job->result->exported.chunk_rows, job->end_row - job->attempt.rows_sent);
    const struct window window = next_window(job, count);
    send_rows(job, count, &window);
}

static bool read_shared(rowpipe_job *job, size_t index)
{
    struct rp_job_operand *operand = &job->operands[index];
    struct rp_port *port = &operand->port;
    if (port->data || !port->size)
        return true;
    if (!rp_job_reserve(job, &operand->whole, port->size) ||
        !ask_callback(job, index, 0, ROWPIPE_WHOLE, operand->whole.data))
        return false;
    port->data = operand->whole.data;
    return true;
}

static void send_operand(rowpipe_job *job, size_t index)
{
    struct rp_job_operand *operand = &job->operands[index];
    const struct rp_port *port = &operand->port;
    if (!read_shared(job, index))
        return;

    Rowpipe__Name name = ROWPIPE__NAME__INIT;
    name.name = operand->name;
    Rowpipe__Request request = ROWPIPE__REQUEST__INIT;
    request.id = job->exchange.id;
    request.kind_case = ROWPIPE__REQUEST__KIND_OPERAND;
    request.operand = &name;
    struct rp_walk payload;
    rp_walk_init_bytes(&payload, port->data, port->size);
    rp_outbox_add(&job->exchange.connection->outbox, &request, &payload, 1);
    job->attempt.next_operand = index + 1;
}

/* ---- A stream that is spread ---- */

bool rp_feed_read_shared(rowpipe_job *job)
{
    for (size_t i = 0; i < job->operand_count; i++)
        if (job->result->roles[i].shared && !read_shared(job, i))
            return false;
    return true;
}

bool rp_feed_stage(rowpipe_job *job, uint64_t rows, uint64_t *first, uint64_t *end)
{
    const struct window window = next_window(job, rows);
    struct rp_view frame;
    if (!stage(job, THE_INPUT, &window, &frame))
        return false;
    for (size_t i = 0; i < job->operand_count; i++)
        if (job->result->roles[i].streamed_length && !job->operands[i].port.data &&
            !stage(job, i, &window, &frame))
            return false;
    job->attempt.rows_sent += rows;
    job->attempt.rows_read = *end = window.end;
    *first = window.first;
    return true;
}

/* ---- What is due ---- */

/* The operand_count if none is. */
static size_t operand_due(const rowpipe_job *job)
{
    size_t index = job->attempt.next_operand;
    while (index < job->operand_count &&
           (!job->result->roles[index].shared || rp_port_region(&job->operands[index].port)))
        index++;
    return index;
}

static void send_part_ahead(rowpipe_job *job)
{
    if (operand_due(job) == job->operand_count)
        send_chunk(job);
}

static void send_whole_ahead(rowpipe_job *job)
{
    const uint64_t rows = job->numbering.rows;
    if (job->kind != RP_JOB_IN_MEMORY || !rows || rp_port_region(&job->input) ||
        job->input.size > rp_min(SMALL_JOB_BYTES, job->exchange.connection->chunk_bytes) ||
        (job->options.chunk_rows && rows > job->options.chunk_rows))
        return;
    /* Only the acceptance can say which frames an operand belongs in. */
    for (size_t i = 0; i < job->operand_count; i++)
        if (!rp_port_region(&job->operands[i].port))
            return;
    send_rows(job, rows, &(struct window){.again = rows, .end = rows});
}

void rp_feed_ahead(rowpipe_job *job)
{
    if (job->waits_for_acceptance || job->scouts)
        return;
    if (job->is_part)
        send_part_ahead(job);
    else
        send_whole_ahead(job);
    job->attempt.rows_ahead = job->attempt.rows_sent - job->first_row;
}

bool rp_feed_has_data_frames(const rowpipe_job *job)
{
    bool has = !rp_port_region(&job->input);
    for (size_t i = 0; i < job->operand_count; i++)
        has |= rp_operand_is_in_data_frames(job, i);
    return has;
}

void rp_feed_continue(rowpipe_job *job)
{
    if (!rp_job_only_plans(job) && job->attempt.rows_sent < job->end_row &&
        (!job->ring || rp_ring_has_room(job)) &&
        (rp_feed_has_data_frames(job) || operand_due(job) < job->operand_count))
        rp_exchange_want_turn(&job->exchange);
}

void rp_feed_next(rowpipe_job *job)
{
    const size_t operand = operand_due(job);
    if (operand < job->operand_count)
        send_operand(job, operand);
    else
        send_chunk(job);
    rp_feed_continue(job);
}
