#include "daemon/net/replies.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/text.h"
#include "daemon/engine/job/notes.h"
#include "daemon/net/look_message.h"
#include "kernels/chain/planner/fusion.h"
#include "kernels/chain/planner/operation.h"
#include "kernels/chain/planner/recording.h"

/* protobuf-c only reads a message that it packs, but its strings are not const. */
#define TEXT(string) ((char *)(string))

#define SEND(outbox, exchange, KIND, kind, body, chunk) \
    do {                                                \
        Rowpipe__Reply reply = ROWPIPE__REPLY__INIT;    \
        reply.id = (exchange);                          \
        reply.kind_case = ROWPIPE__REPLY__KIND_##KIND;  \
        reply.kind = (body);                            \
        rp_outbox_add(outbox, &reply, chunk);           \
    } while (0)

void rp_reply_welcome(struct rp_outbox *outbox, uint64_t id, const struct rp_engine *engine, unsigned version)
{
    Rowpipe__Welcome welcome = ROWPIPE__WELCOME__INIT;
    welcome.version = version;
    welcome.max_jobs = (uint32_t)engine->limits.jobs;
    welcome.max_message_bytes = (uint32_t)engine->limits.message;
    welcome.max_regions = (uint32_t)engine->limits.regions;
    welcome.chunk_bytes = engine->chunk_bytes;
    SEND(outbox, id, WELCOME, welcome, &welcome, NULL);
}

struct form_message {
    Rowpipe__Form form;
    Rowpipe__Array array;
    struct rp_shape shape;
};

static Rowpipe__Form *describe_form(struct form_message *out, const struct rp_job *job,
                                    const struct rp_form *form)
{
    *out = (struct form_message){ROWPIPE__FORM__INIT, ROWPIPE__ARRAY__INIT, rp_job_shape(job, form)};
    out->array.type = (Rowpipe__Type)rp_form_type(rp_job_plan(job), form);
    out->array.n_shape = out->shape.rank;
    out->array.shape = out->shape.extents;
    out->form.array = &out->array;
    out->form.start = form->start;
    out->form.step = form->step;
    out->form.length = rp_form_samples(form);
    out->form.stacked = form->stacked;
    if (rp_job_form(job, form).height) {
        out->form.height = form->height;
        out->form.down_start = form->down_start;
        out->form.down_step = form->down_step;
    }
    out->form.n_columns = form->named ? form->length : 0;
    out->form.columns = (char **)form->names;
    return &out->form;
}

struct step_message {
    Rowpipe__Step step;
    struct form_message form;
};

/* Whole, since a client may send it back as a chain. */
static char *escaped_copy(const char *text)
{
    const size_t size = (strlen(text) + 1) * sizeof "\\xNN";
    char *copy = malloc(size);
    if (copy)
        rp_escape(copy, size, text);
    return copy;
}

static void send_explained(struct rp_outbox *outbox, const struct rp_job *job,
                           Rowpipe__Acceptance *acceptance, unsigned version)
{
    const struct rp_plan *plan = rp_job_plan(job), *last = rp_job_last_plan(job), *part = plan;
    const size_t count = last->earlier_steps + last->step_count - plan->earlier_steps;
    struct rp_fusion fusion;
    struct step_message *steps = calloc(count, sizeof *steps);
    acceptance->steps = calloc(count, sizeof(Rowpipe__Step *));
    for (size_t i = 0; steps && acceptance->steps && i < count; i++) {
        rowpipe__step__init(&steps[i].step);
        if (!(steps[i].step.text = escaped_copy(plan->steps[i].text)))
            break;
        steps[i].step.form = describe_form(&steps[i].form, job, &plan->steps[i].out);
        if (&plan->steps[i] == part->steps + part->step_count)
            part = part->rest;
        steps[i].step.fused = rp_fusion_of(part, &fusion);
        steps[i].step.is_total = version >= 2 && (plan->steps[i].out.totalled || plan->steps[i].out.stacked);
        acceptance->steps[acceptance->n_steps++] = &steps[i].step;
    }
    if (acceptance->n_steps == count)
        SEND(outbox, job->id, ACCEPTANCE, acceptance, acceptance, NULL);
    else
        outbox->broken = true;
    for (size_t i = 0; i < acceptance->n_steps; i++)
        free(acceptance->steps[i]->text);
    free(acceptance->steps);
    free(steps);
}

struct note_messages {
    char lines[RP_MAX_NOTES][RP_NOTE_BYTES], *listed[RP_MAX_NOTES];
};

/* Returns their count. */
static size_t list_notes(struct note_messages *out, const struct rp_notes *notes)
{
    for (size_t i = 0; i < notes->count; i++)
        rp_escape(out->listed[i] = out->lines[i], sizeof out->lines[i], notes->lines[i]);
    return notes->count;
}

static void add_notes(Rowpipe__Acceptance *acceptance, struct note_messages *out, const struct rp_job *job)
{
    struct rp_notes notes = {0};
    rp_job_notes(job, &notes);
    acceptance->notes = out->listed;
    acceptance->n_notes = list_notes(out, &notes);
}

static void describe_batching(Rowpipe__Acceptance *acceptance, Rowpipe__Recording *out,
                              const struct rp_plan *plan)
{
    struct rp_recording recording;
    acceptance->reads_row_number = rp_plan_reads_row_number(plan);
    if (plan->gathers || !rp_recording_of(plan, &recording))
        return;
    rowpipe__recording__init(acceptance->recording = out);
    out->window = recording.window;
    out->hop = recording.hop;
    out->window_step = (uint32_t)recording.window_step;
    out->later_step = (uint32_t)recording.later_step;
    out->averages = recording.averages;
    out->reads_position = recording.reads_position;
}

void rp_reply_acceptance(struct rp_outbox *outbox, const struct rp_job *job, unsigned version)
{
    const struct rp_plan *plan = rp_job_plan(job);
    struct form_message result;
    Rowpipe__Acceptance acceptance = ROWPIPE__ACCEPTANCE__INIT;
    acceptance.result = describe_form(&result, job, &rp_job_last_plan(job)->result);
    acceptance.chunk_rows = job->chunk_rows;
    acceptance.halo_before = plan->halo.before;
    acceptance.halo_after = plan->halo.after;
    acceptance.row_order_matters = job->row_order_matters;
    acceptance.total = (Rowpipe__Total)plan->total;
    acceptance.planes = job->axes.count == 2;
    acceptance.gathers = rp_job_gathers(job);
    acceptance.slice_step = rp_job_slice_step(job);
    acceptance.fitting_slices = job->fitting_slices;
    acceptance.slab_devices = job->slab_devices;
    acceptance.digest = rp_plan_digest(plan);
    struct note_messages notes;
    Rowpipe__Recording recording;
    if (version >= 2) {
        add_notes(&acceptance, &notes, job);
        describe_batching(&acceptance, &recording, plan);
    }
    Rowpipe__Array total_row = ROWPIPE__ARRAY__INIT;
    uint64_t total_length = rp_form_samples(&plan->result);
    total_row.type = (Rowpipe__Type)rp_chunk_result_type(plan);
    total_row.n_shape = 1;
    total_row.shape = &total_length;
    acceptance.total_row = version >= 2 && job->rest ? &total_row : NULL;

    Rowpipe__Role roles[RP_MAX_OPERANDS], *listed[RP_MAX_OPERANDS];
    acceptance.roles = listed;
    acceptance.n_roles = job->own_operand_count;
    for (size_t i = 0; i < job->own_operand_count; i++) {
        const struct rp_plan_operand *operand = &plan->operands[job->operands[i].index];
        rowpipe__role__init(listed[i] = &roles[i]);
        roles[i].shared = operand->columns != 0;
        roles[i].streamed_length = operand->streamed_length;
    }
    struct rp_look_message look;
    if (version >= 2)
        rp_describe_look(&acceptance, &look, job);
    if (job->explain)
        send_explained(outbox, job, &acceptance, version);
    else
        SEND(outbox, job->id, ACCEPTANCE, acceptance, &acceptance, NULL);
}

void rp_reply_result(struct rp_outbox *outbox, const struct rp_job *job, struct rp_job_chunk *chunk)
{
    Rowpipe__Rows rows = ROWPIPE__ROWS__INIT;
    const bool is_lone_item = rp_job_gathers(job) && rp_job_last_plan(job)->result.totalled;
    rows.first = is_lone_item ? 0 : chunk->first_row;
    rows.count = is_lone_item ? 1 : chunk->rows;
    SEND(outbox, job->id, RESULT, result, &rows, chunk->result_bytes ? chunk : NULL);
}

void rp_reply_progress(struct rp_outbox *outbox, const struct rp_job *job)
{
    Rowpipe__Progress progress = ROWPIPE__PROGRESS__INIT;
    progress.done = fmin(job->gathering.cost_done / job->gathering.cost, 1);
    progress.rows_taken = job->part ? job->parts[0]->plan->gathers->gather.planes : job->gathering.added;
    SEND(outbox, job->id, PROGRESS, progress, &progress, NULL);
}

static void send_status(struct rp_outbox *outbox, uint64_t id, const struct rp_error *error,
                        Rowpipe__Status status)
{
    char message[sizeof error->message];
    rp_escape(message, sizeof message, error ? error->message : "");
    status.code = (Rowpipe__Code)(error ? error->code : RP_OK);
    status.message = message;
    SEND(outbox, id, STATUS, status, &status, NULL);
}

void rp_reply_status(struct rp_outbox *outbox, uint64_t id, const struct rp_error *error)
{
    Rowpipe__Status status = ROWPIPE__STATUS__INIT;
    status.retry = error && rp_code_is_retryable(error->code);
    send_status(outbox, id, error, status);
}

void rp_reply_awaits_room(struct rp_outbox *outbox, uint64_t id, const struct rp_error *error)
{
    Rowpipe__Status status = ROWPIPE__STATUS__INIT;
    status.retry = status.awaits_room = true;
    send_status(outbox, id, error, status);
}

void rp_reply_job_status(struct rp_outbox *outbox, const struct rp_job *job)
{
    Rowpipe__Timings timings = ROWPIPE__TIMINGS__INIT;
    timings.total_ns = job->timings.total_ns;
    timings.queue_ns = job->timings.stage_ns[RP_QUEUE];
    timings.upload_ns = job->timings.stage_ns[RP_UPLOAD];
    timings.compute_ns = job->timings.stage_ns[RP_COMPUTE];
    timings.download_ns = job->timings.stage_ns[RP_DOWNLOAD];
    timings.chunks = job->timings.chunks;
    Rowpipe__Status status = ROWPIPE__STATUS__INIT;
    status.retry = rp_code_is_retryable(job->error.code) && !job->spent;
    status.spent = job->spent;
    status.timings = &timings;
    struct note_messages notes;
    status.notes = notes.listed;
    status.n_notes = job->gathering.notes ? list_notes(&notes, job->gathering.notes) : 0;
    struct rp_device_names names;
    status.device = TEXT(rp_name_devices(job->client->engine->devices, job->timings.devices, &names));
    struct rp_error error = job->error;
    if (job->spent && error.code != RP_OK)
        rp_append(error.message, sizeof error.message, "; the job ran in place, so its data is spent");
    send_status(outbox, job->id, &error, status);
}

void rp_reply_report(struct rp_outbox *outbox, uint64_t id, struct rp_engine *engine)
{
    struct rp_counters *counters = &engine->counters;
    char *devices[RP_MAX_DEVICES];
    for (unsigned number = 0; number < engine->devices->count; number++)
        devices[number] = engine->devices->each[number]->name;
    Rowpipe__Report report = ROWPIPE__REPORT__INIT;
    report.release = TEXT(RP_RELEASE);
    report.pid = (uint64_t)getpid();
    report.uptime_s = (double)(rp_now_ns() - engine->started_ns) / 1e9;
    report.n_devices = engine->devices->count;
    report.devices = devices;
    report.connections = counters->clients;
    report.jobs_running = counters->jobs_running;
    report.jobs_done = counters->jobs_by_code[RP_OK];
    for (enum rp_code code = RP_INVALID; code < RP_CODE_END; code++)
        report.jobs_failed += counters->jobs_by_code[code];
    report.pool_bytes = engine->pool.size;
    report.pool_used_bytes = rp_pool_used(&engine->pool);
    report.region_bytes = counters->region_bytes;
    report.pinned_region_bytes = counters->pinned_region_bytes;
    report.operand_bytes = counters->operand_bytes;
    SEND(outbox, id, REPORT, report, &report, NULL);
}

struct operation_message {
    Rowpipe__Operation operation;
    struct rp_usage usage;
};

static Rowpipe__Operation *describe_operation(struct operation_message *out,
                                              const struct rp_operation *operation)
{
    *out = (struct operation_message){ROWPIPE__OPERATION__INIT, rp_operation_usage(operation)};
    out->operation.name = TEXT(operation->name);
    out->operation.usage = out->usage.text;
    out->operation.takes = TEXT(rp_takes_text(operation));
    out->operation.summary = TEXT(operation->summary);
    out->operation.help = TEXT(operation->help);
    return &out->operation;
}

static void send_catalogue(struct rp_outbox *outbox, uint64_t id, const struct rp_presets *presets)
{
    Rowpipe__Catalogue catalogue = ROWPIPE__CATALOGUE__INIT;
    Rowpipe__Preset described[RP_MAX_PRESETS], *listed[RP_MAX_PRESETS];
    catalogue.presets = listed;
    catalogue.n_presets = presets->count;
    for (size_t i = 0; i < presets->count; i++) {
        rowpipe__preset__init(listed[i] = &described[i]);
        described[i].name = TEXT(presets->each[i].name);
        described[i].chain = presets->each[i].chain;
    }

    struct operation_message *operations = calloc(rp_operation_count, sizeof *operations);
    catalogue.operations = calloc(rp_operation_count, sizeof(Rowpipe__Operation *));
    if (operations && catalogue.operations) {
        for (size_t i = 0; i < rp_operation_count; i++)
            catalogue.operations[catalogue.n_operations++] =
                describe_operation(&operations[i], &rp_operations[i]);
        SEND(outbox, id, CATALOGUE, catalogue, &catalogue, NULL);
    } else {
        outbox->broken = true;
    }
    free(catalogue.operations);
    free(operations);
}

void rp_reply_catalogue(struct rp_outbox *outbox, uint64_t id, struct rp_engine *engine)
{
    pthread_rwlock_rdlock(&engine->presets_lock);
    send_catalogue(outbox, id, engine->presets);
    pthread_rwlock_unlock(&engine->presets_lock);
}
