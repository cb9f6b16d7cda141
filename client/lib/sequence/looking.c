#include "client/lib/sequence/looking.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "client/lib/job/findings.h"
#include "client/lib/transport/convert.h"

/* Of a job's progress, for one that reads the input. */
#define SHARE_OF_A_LOOK 0.15

/* The settled job is an ordinary one, so any further look is a sequence within it. */
struct looking {
    struct rp_sequence sequence;
    struct rp_sequel sequel;
    rowpipe_job *job;              /* the look, and then the settled job */
    struct rp_client_result *look; /* once that has ended */
    struct rp_scratch streamed;    /* its data, if it was a stream */
    size_t streamed_bytes;
    char *settled_chain;
    char number[32];
};

static struct looking *looking_of(void *context)
{
    return RP_CONTAINER(context, struct looking, sequel);
}

static const Rowpipe__Acceptance *acceptance_of(const struct looking *looking)
{
    return looking->sequence.whole->result->acceptance->acceptance;
}

static void tell_progress(void *context, double done)
{
    const struct looking *looking = context;
    const rowpipe_job_options *options = &looking->sequence.whole->options;
    const double share = *acceptance_of(looking)->look->operand ? 0 : SHARE_OF_A_LOOK;
    options->progress(options->progress_context, looking->look ? share + (1 - share) * done : share * done);
}

static bool start(struct looking *looking, struct rp_error *error)
{
    looking->sequel.options.progress = looking->sequel.options.progress ? tell_progress : NULL;
    looking->sequel.options.progress_context = looking;
    struct rp_starter *starter = looking->sequence.starter;
    return (looking->job =
                starter->start(starter, &looking->sequel.arguments, looking->sequence.whole->kept, error));
}

/* ---- The look ---- */

static bool make_room(void *context, const rowpipe_result *result, rowpipe_error *error)
{
    struct looking *looking = looking_of(context);
    struct rp_error failure;
    looking->streamed_bytes = result->row_length * rp_type_size((enum rp_type)result->array.type);
    if (looking->streamed_bytes != rowpipe_array_bytes(&result->array))
        (void)rp_bad_reply(&failure, "a first look with several results");
    else if (rp_scratch_reserve(&looking->streamed, looking->streamed_bytes, &failure))
        return true;
    return rp_export_error(&failure, error);
}

static bool keep_piece(void *context, uint64_t first_row, uint64_t rows, const void *piece,
                       rowpipe_error *error)
{
    struct looking *looking = looking_of(context);
    memcpy(looking->streamed.data, piece, looking->streamed_bytes);
    return true;
}

static bool look_at_operand(struct looking *looking, const Rowpipe__Look *look, struct rp_error *error)
{
    const rowpipe_job *whole = looking->sequence.whole;
    struct rp_sequel *sequel = &looking->sequel;
    size_t number = 0;
    while (number < whole->operand_count && strcmp(whole->operands[number].name, look->operand) != 0)
        number++;
    if (number == whole->operand_count)
        return rp_bad_reply(error, "a first look at an operand that the job lacks");
    sequel->input = rp_operand_array(&whole->operands[number]);
    sequel->arguments.kind = RP_JOB_IN_MEMORY;
    sequel->arguments.axis = look->axis;
    sequel->options.planes = look->planes;
    sequel->options.down_axis = look->down_axis;
    sequel->options.origin = NULL;
    sequel->options.chunk_rows = 0;
    return true;
}

static bool start_look(struct looking *looking, struct rp_error *error)
{
    const rowpipe_job *whole = looking->sequence.whole;
    const Rowpipe__Acceptance *acceptance = acceptance_of(looking);
    const Rowpipe__Look *look = acceptance->look;
    struct rp_sequel *sequel = &looking->sequel;
    rp_sequel_init(sequel, &looking->sequence, look->chain);
    for (size_t i = 0; i < whole->operand_count; i++)
        if (acceptance->roles[i]->in_look)
            rp_sequel_add_operand(sequel, i);
    const rowpipe_type type = whole->result->exported.array.type;
    sequel->options.precision =
        type == ROWPIPE_F64 || type == ROWPIPE_C128 ? ROWPIPE_PRECISION_F64 : ROWPIPE_PRECISION_F32;
    sequel->arguments.rows = NULL;
    sequel->options.result = NULL;
    sequel->options.result_size = sequel->options.digest = 0;
    sequel->options.partial = false;
    sequel->stream.begin = make_room;
    sequel->stream.write = keep_piece;
    sequel->stream.repeatable = true;
    return (!*look->operand || look_at_operand(looking, look, error)) && start(looking, error);
}

/* ---- What it found ---- */

static double value_at(const rowpipe_array *array, size_t index)
{
    return array->type == ROWPIPE_F32 ? ((const float *)array->data)[index]
                                      : ((const double *)array->data)[index];
}

static bool write_number_in(struct looking *looking, const Rowpipe__Look *look, struct rp_error *error)
{
    const rowpipe_result *found = &looking->look->exported;
    const char *name = strstr(look->then, look->name);
    if (!name || name == look->then || found->row_length != 1 + look->finding->n_notes ||
        (found->array.type != ROWPIPE_F32 && found->array.type != ROWPIPE_F64))
        return rp_bad_reply(error, "a first look that gives no number");
    const double value = value_at(&found->array, 0);
    if (!isfinite(value))
        return rp_fail(error, RP_INVALID, "the input does not show its %s; give that as %s=NUMBER",
                       look->finding->name, look->finding->name);

    snprintf(looking->number, sizeof looking->number, "%.7g", value);
    char *comma = strchr(looking->number, ','); /* the caller may have set a locale */
    if (comma)
        *comma = '.';
    if (asprintf(&looking->settled_chain, "%.*s%s%s", (int)(name - 1 - look->then), look->then,
                 looking->number, name + strlen(look->name)) >= 0)
        return true;
    looking->settled_chain = NULL;
    return rp_out_of_memory(error);
}

static bool report_finding(const struct looking *looking, struct rp_client_result *result,
                           struct rp_error *error)
{
    const Rowpipe__Finding *finding = acceptance_of(looking)->look->finding;
    const rowpipe_array *values = &looking->look->exported.array;
    if (!finding)
        return true;
    struct rp_notes notes = {0};
    for (size_t i = 0; i < finding->n_notes; i++)
        if (*finding->notes[i] && value_at(values, 1 + i) != 0)
            rp_note(&notes, "%s", finding->notes[i]);
    char text[RP_NOTE_BYTES];
    snprintf(text, sizeof text, "%s %s", finding->text, looking->number);
    return rp_result_add_finding(result, &(rowpipe_finding){finding->name, value_at(values, 0), text}, &notes,
                                 error);
}

/* ---- The settled job ---- */

static bool begin_as_whole(void *context, const rowpipe_result *settled, rowpipe_error *error)
{
    const rowpipe_job *whole = looking_of(context)->sequence.whole;
    rowpipe_result result = *settled;
    rp_result_describe_as(&result, &whole->result->exported);
    return !whole->stream.begin || whole->stream.begin(whole->stream.context, &result, error);
}

static bool write_as_whole(void *context, uint64_t first_row, uint64_t rows, const void *piece,
                           rowpipe_error *error)
{
    const rowpipe_stream *stream = &looking_of(context)->sequence.whole->stream;
    return stream->write(stream->context, first_row, rows, piece, error);
}

static bool start_settled(struct looking *looking, struct rp_error *error)
{
    const Rowpipe__Acceptance *acceptance = acceptance_of(looking);
    const Rowpipe__Look *look = acceptance->look;
    struct rp_sequel *sequel = &looking->sequel;
    rowpipe_array *found = &looking->look->exported.array;
    found->data = found->data ? found->data : looking->streamed.data;
    if (look->finding && !write_number_in(looking, look, error))
        return false;

    rp_sequel_init(sequel, &looking->sequence, look->finding ? looking->settled_chain : look->then);
    for (size_t i = 0; i < acceptance->n_roles; i++)
        if (acceptance->roles[i]->after_look)
            rp_sequel_add_operand(sequel, i);
    if (!look->finding)
        sequel->operands[sequel->options.operand_count++] = (rowpipe_operand){look->name, *found};
    sequel->options.digest = 0; /* the whole job has checked it, and this chain names no preset */
    sequel->stream.begin = begin_as_whole;
    sequel->stream.write = write_as_whole;
    return start(looking, error);
}

static bool finish(struct looking *looking, struct rp_client_result *result, struct rp_error *error)
{
    rowpipe_job *whole = looking->sequence.whole;
    const bool reported = report_finding(looking, result, error);
    rp_timings_add(&result->exported.timings, &looking->look->exported.timings);
    rp_result_replace(&whole->result, result);
    return reported;
}

static bool take_ended(struct looking *looking, struct rp_error *error)
{
    rowpipe_job *job = looking->job;
    struct rp_client_result *result = NULL;
    *error = job->exchange.error;
    if (error->code == RP_OK && (looking->look || looking->sequence.error.code == RP_OK)) {
        result = job->result;
        job->result = NULL;
    }
    rp_job_destroy(job);
    looking->job = NULL;
    if (!result)
        return false;
    if (!looking->look) {
        looking->look = result;
        return start_settled(looking, error);
    }
    looking->sequence.error.code = RP_OK; /* a cancel came too late */
    return finish(looking, result, error);
}

static bool advance(struct rp_sequence *sequence)
{
    struct looking *looking = RP_CONTAINER(sequence, struct looking, sequence);
    rowpipe_job *job = looking->job;
    if (job && job->exchange.phase != RP_IDLE) {
        const bool cancels = sequence->error.code == RP_CANCELLED && !job->cancelled;
        if (cancels)
            rp_job_cancel(job);
        return cancels;
    }
    struct rp_error error;
    if (job ? !take_ended(looking, &error) : sequence->error.code == RP_OK && !start_look(looking, &error))
        rp_sequence_fail(sequence, &error);
    sequence->is_over = !looking->job;
    return true;
}

static void destroy(struct rp_sequence *sequence)
{
    struct looking *looking = RP_CONTAINER(sequence, struct looking, sequence);
    if (looking->look)
        rowpipe_result_free(&looking->look->exported);
    free(looking->streamed.data);
    free(looking->settled_chain);
    free(looking);
}

struct rp_sequence *rp_looking_create(void)
{
    static const struct rp_sequence_type type = {advance, destroy};
    struct looking *looking = calloc(1, sizeof *looking);
    if (!looking)
        return NULL;
    looking->sequence.type = &type;
    return &looking->sequence;
}
