#include "client/lib/job/feed.h"

#include "client/lib/job/read_ahead.h"
#include "client/lib/job/ring.h"
#include "client/lib/transport/convert.h"

/* Up to here a job sends its frame ahead of the acceptance. Past it a round trip hardly counts, and a frame
 * sent in vain would. */
#define SMALL_JOB_BYTES (512 * RP_KIB)

/* So many chunks of a job that gathers may await the daemon. By default it has room for twice that. */
#define UNTAKEN_CHUNKS 4

/* In place of an operand's index. */
#define THE_INPUT SIZE_MAX

/* The rows of a data frame, halo included. Those before `fresh` were in the last frame too, and those from
 * `again` on will be in the next. */
struct frame_window {
    uint64_t first, fresh, again, end;
};

static struct rp_client_array *array_of(rowpipe_job *job, size_t source)
{
    return source == THE_INPUT ? &job->input : &job->operands[source].array;
}

/* Of the frame that brings these rows, if none was read before. */
static struct frame_window window_of(const rowpipe_job *job, uint64_t first, uint64_t count)
{
    const rowpipe_result *plan = &job->result->exported;
    const uint64_t end = first + count;
    struct frame_window window = {
        .first = first - rp_min(plan->halo_before, first),
        .end = end + rp_min(plan->halo_after, job->numbering.rows - end),
    };
    window.fresh = window.first;
    window.again = end < job->end_row ? end - rp_min(plan->halo_before, end) : window.end;
    return window;
}

static struct frame_window next_window(const rowpipe_job *job, uint64_t count)
{
    struct frame_window window = window_of(job, job->attempt.rows_sent, count);
    window.fresh = rp_max(job->attempt.rows_read, window.first);
    return window;
}

static uint64_t frame_rows(const rowpipe_job *job, uint64_t first)
{
    return rp_min(job->result->exported.chunk_rows, job->end_row - first);
}

/* ---- Rows that cannot be sent from where they lie ---- */

static bool call_back(const rowpipe_stream *stream, size_t source, uint64_t first, uint64_t rows, void *piece,
                      struct rp_error *error)
{
    rowpipe_error failure = {0};
    if (source == THE_INPUT ? stream->read(stream->context, first, rows, piece, &failure)
                            : stream->read_operand(stream->context, source, first, rows, piece, &failure))
        return true;
    rp_import_error(&failure, source == THE_INPUT ? "read" : "read_operand", error);
    return false;
}

static bool ask_callback(rowpipe_job *job, size_t source, uint64_t first, uint64_t rows, void *piece)
{
    return call_back(&job->stream, source, first, rows, piece, &job->failure) || rp_job_abandon(job);
}

/* A piece is a stretch of the frame only if rows are contiguous, or if it is the whole frame. */
static bool read_piece(rowpipe_job *job, size_t source, const struct rp_row_view *frame, uint64_t first,
                       uint64_t rows)
{
    const struct rp_client_array *array = array_of(job, source);
    job->spent = !job->stream.repeatable;
    if (frame->span.inner == 1 || rows == frame->span.count)
        return ask_callback(job, source, first, rows,
                            frame->base + rp_bytes_of_rows(array, first - frame->span.first));

    if (!rp_job_reserve(job, &job->piece, rp_bytes_of_rows(array, rows)) ||
        !ask_callback(job, source, first, rows, job->piece.data))
        return false;
    const struct rp_row_view piece = rp_packed_view(job, array, job->piece.data, first, rows);
    rp_copy_rows(frame, &piece, first, rows);
    return true;
}

void rp_feed_copy(const rowpipe_job *job, const struct rp_client_array *array, const struct rp_row_view *to,
                  uint64_t first, uint64_t count)
{
    if (array->scattered) {
        const struct rp_scattered whole = rp_array_scattered(job, array);
        rp_gather_items(to->base, &to->span, array->data, &whole, first, count);
    } else {
        const struct rp_row_view whole = rp_array_view(job, array, first, count);
        rp_copy_rows(to, &whole, first, count);
    }
}

/* Fills the frame from row `first` to its end. */
static bool fetch(rowpipe_job *job, size_t source, const struct rp_row_view *frame, uint64_t first)
{
    const struct rp_client_array *array = array_of(job, source);
    const struct rp_row_view *low = &array->held[0], *high = &array->held[1];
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
    if (array->data)
        rp_feed_copy(job, array, frame, first, end - first);
    for (uint64_t rows; !array->data && first < end; first += rows) {
        rows = rp_min(end - first, job->result->exported.chunk_rows);
        if (!read_piece(job, source, frame, first, rows))
            return false;
    }
    return true;
}

/* Packs the window's rows in the ring, or else in the array's scratch. Each row is fetched once, and saved
 * here for as long as frames hold it: by then a pipe has moved on, and a job in place may have overwritten
 * it. */
static bool stage(rowpipe_job *job, size_t source, const struct frame_window *window,
                  struct rp_row_view *frame)
{
    struct rp_client_array *array = array_of(job, source);
    if (!job->ring &&
        !rp_job_reserve(job, &array->frame, rp_bytes_of_rows(array, window->end - window->first)))
        return false;
    uint8_t *room = job->ring ? rp_ring_address(job, array, job->attempt.rows_sent) : array->frame.data;
    *frame = rp_packed_view(job, array, room, window->first, window->end - window->first);

    struct rp_row_view saved =
        rp_packed_view(job, array, array->overlap.data, window->first, window->fresh - window->first);
    rp_copy_rows(frame, &saved, saved.span.first, saved.span.count);
    if (!fetch(job, source, frame, window->fresh))
        return false;
    if (window->again == window->end)
        return true;

    if (!rp_job_reserve(job, &array->overlap, rp_bytes_of_rows(array, window->end - window->again)))
        return false;
    saved = rp_packed_view(job, array, array->overlap.data, window->again, window->end - window->again);
    rp_copy_rows(&saved, frame, saved.span.first, saved.span.count);
    return true;
}

static bool needs_staging(rowpipe_job *job, size_t source)
{
    const struct rp_client_array *array = array_of(job, source);
    if (array->held[0].base || array->held[1].base || (job->kind == RP_JOB_STREAM && !array->data))
        return true;
    /* A frame sent ahead has all the rows, and so no halo. */
    return array->scattered ||
           (source == THE_INPUT && job->in_place && job->result && job->result->exported.halo_before);
}

/* ---- A ring that threads fill ---- */

static bool read_into_slot(const rowpipe_job *job, size_t source, uint64_t first_row, struct rp_error *error)
{
    const struct rp_client_array *array = source == THE_INPUT ? &job->input : &job->operands[source].array;
    const struct frame_window window = window_of(job, first_row, frame_rows(job, first_row));
    const uint64_t rows = window.end - window.first;
    const struct rp_row_view frame =
        rp_packed_view(job, array, rp_ring_address(job, array, first_row), window.first, rows);
    if (!array->data)
        return call_back(&job->stream, source, window.first, rows, frame.base, error);
    rp_feed_copy(job, array, &frame, window.first, rows);
    return true;
}

/* Each frame's halo is read afresh, so that no slot depends on another. */
static bool fill_slot(const void *context, uint64_t piece, struct rp_error *error)
{
    const rowpipe_job *job = context;
    const uint64_t first_row = piece * job->result->exported.chunk_rows;
    bool filled = read_into_slot(job, THE_INPUT, first_row, error);
    for (size_t i = 0; filled && i < job->operand_count; i++)
        filled = !rp_operand_is_in_data_frames(job, i) || read_into_slot(job, i, first_row, error);
    return filled;
}

/* The threads start only now, when the pieces' size is settled and the shared operands have been read. */
static bool await_slot(rowpipe_job *job)
{
    struct rp_attempt *attempt = &job->attempt;
    if (!attempt->read_ahead)
        attempt->read_ahead = rp_read_ahead_start(&(struct rp_read_ahead_options){
            .read = fill_slot,
            .context = job,
            .pieces = rp_divide_up(job->end_row, job->result->exported.chunk_rows),
            .slots = job->slots,
            .threads = rp_min(job->stream.read_threads, job->slots),
        });
    return (attempt->read_ahead ? rp_read_ahead_take(attempt->read_ahead, &job->failure)
                                : rp_out_of_memory(&job->failure)) ||
           rp_job_abandon(job);
}

void rp_feed_free_slot(rowpipe_job *job)
{
    if (job->attempt.read_ahead)
        rp_read_ahead_release(job->attempt.read_ahead);
    rp_feed_continue(job);
}

void rp_feed_end(rowpipe_job *job)
{
    rp_read_ahead_stop(job->attempt.read_ahead);
    job->attempt.read_ahead = NULL;
}

/* ---- Frames ---- */

static bool point_at_rows(rowpipe_job *job, size_t source, const struct frame_window *window,
                          struct rp_cursor *cursor)
{
    struct rp_row_view view =
        rp_array_view(job, array_of(job, source), window->first, window->end - window->first);
    const struct rp_row_view *held = array_of(job, source)->held;
    if (held->base && held->span.first == view.span.first && held->span.count == view.span.count)
        view = *held;
    else if (needs_staging(job, source) && !stage(job, source, window, &view))
        return false;
    rp_cursor_init(cursor, view.base, &view.span, view.sample_bytes);
    return true;
}

/* A data frame's payload, or where that lies in the ring. */
struct payload {
    struct rp_cursor parts[RP_OUTBOX_MAX_PARTS];
    uint64_t offsets[RP_OUTBOX_MAX_PARTS + 1]; /* the last is the result's */
    size_t part_count, offset_count;
};

static bool add_rows(rowpipe_job *job, size_t source, const struct frame_window *window,
                     struct payload *payload)
{
    if (!job->ring)
        return point_at_rows(job, source, window, &payload->parts[payload->part_count++]);
    payload->offsets[payload->offset_count++] =
        rp_ring_offset(job, array_of(job, source), job->attempt.rows_sent);
    struct rp_row_view frame;
    return job->attempt.read_ahead || stage(job, source, window, &frame);
}

static void send_rows(rowpipe_job *job, uint64_t count, const struct frame_window *window)
{
    struct payload payload;
    payload.part_count = payload.offset_count = 0;
    if (!rp_array_region(&job->input) && !add_rows(job, THE_INPUT, window, &payload))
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
    rp_outbox_add(&job->session->channel.outbox, &request, payload.parts, payload.part_count);
    job->attempt.rows_sent += count;
    job->attempt.rows_read = window->end;
}

static void send_chunk(rowpipe_job *job)
{
    if (job->ring && job->stream.read_threads && !await_slot(job))
        return;
    const uint64_t count = frame_rows(job, job->attempt.rows_sent);
    const struct frame_window window = next_window(job, count);
    send_rows(job, count, &window);
}

static bool read_shared(rowpipe_job *job, size_t index)
{
    struct rp_client_operand *operand = &job->operands[index];
    struct rp_client_array *array = &operand->array;
    if (array->data || !array->size)
        return true;
    if (!job->stream.read_operand) {
        rp_error_set(&job->failure, RP_INVALID, "the operand \"%s\": its data is NULL", operand->name);
        return rp_job_abandon(job);
    }
    if (!rp_job_reserve(job, &operand->whole, array->size) ||
        !ask_callback(job, index, 0, ROWPIPE_WHOLE, operand->whole.data))
        return false;
    array->data = operand->whole.data;
    return true;
}

static void send_operand(rowpipe_job *job, size_t index)
{
    struct rp_client_operand *operand = &job->operands[index];
    const struct rp_client_array *array = &operand->array;
    if (!read_shared(job, index))
        return;

    Rowpipe__Name name = ROWPIPE__NAME__INIT;
    name.name = operand->name;
    Rowpipe__Request request = ROWPIPE__REQUEST__INIT;
    request.id = job->exchange.id;
    request.kind_case = ROWPIPE__REQUEST__KIND_OPERAND;
    request.operand = &name;
    struct rp_cursor payload;
    rp_cursor_init_bytes(&payload, array->data, array->size);
    rp_outbox_add(&job->session->channel.outbox, &request, &payload, 1);
    job->attempt.next_operand = index + 1;
}

/* ---- A stream that is run in parts ---- */

bool rp_feed_read_shared(rowpipe_job *job)
{
    for (size_t i = 0; i < job->operand_count; i++)
        if (job->result->roles[i].shared && !read_shared(job, i))
            return false;
    return true;
}

bool rp_feed_stage(rowpipe_job *job, uint64_t rows, uint64_t *first, uint64_t *end)
{
    const struct frame_window window = next_window(job, rows);
    struct rp_row_view frame;
    if (!stage(job, THE_INPUT, &window, &frame))
        return false;
    for (size_t i = 0; i < job->operand_count; i++)
        if (job->result->roles[i].streamed_length && !job->operands[i].array.data &&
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
           (!job->result->roles[index].shared || rp_array_region(&job->operands[index].array)))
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
    if (job->kind != RP_JOB_IN_MEMORY || !rows || job->end_row - job->first_row < rows ||
        rp_array_region(&job->input) ||
        job->input.size > rp_min(SMALL_JOB_BYTES, job->session->channel.chunk_bytes) ||
        (job->options.chunk_rows && rows > job->options.chunk_rows))
        return;
    /* Only the acceptance can say which frames an operand belongs in. */
    for (size_t i = 0; i < job->operand_count; i++)
        if (!rp_array_region(&job->operands[i].array))
            return;
    send_rows(job, rows, &(struct frame_window){.again = rows, .end = rows});
}

void rp_feed_ahead(rowpipe_job *job)
{
    if (job->waits_for_acceptance || job->plans_first)
        return;
    if (job->is_part)
        send_part_ahead(job);
    else
        send_whole_ahead(job);
    job->attempt.rows_ahead = job->attempt.rows_sent - job->first_row;
}

bool rp_feed_has_data_frames(const rowpipe_job *job)
{
    bool has = !rp_array_region(&job->input);
    for (size_t i = 0; i < job->operand_count; i++)
        has |= rp_operand_is_in_data_frames(job, i);
    return has;
}

/* A fold can take long, and no plane is taken meanwhile. More frames would fill the socket, and hold up a
 * cancel and the connection's other jobs. */
static bool may_send_more(const rowpipe_job *job)
{
    if (job->ring)
        return rp_ring_has_room(job);
    const uint64_t untaken = job->attempt.rows_sent - job->attempt.rows_received;
    return !job->result->exported.gathers || untaken <= job->result->exported.chunk_rows ||
           rp_bytes_of_rows(&job->input, untaken) < UNTAKEN_CHUNKS * job->session->channel.chunk_bytes;
}

void rp_feed_continue(rowpipe_job *job)
{
    if (rp_job_only_plans(job) || !may_send_more(job))
        return;
    /* Steps after a total read their operands even if there are no rows. */
    const bool has_rows = job->attempt.rows_sent < job->end_row;
    if (operand_due(job) < job->operand_count ? has_rows || rp_job_has_rest(job)
                                              : has_rows && rp_feed_has_data_frames(job))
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
