#include "client/lib/live/combination.h"

#include <stdlib.h>
#include <string.h>

#include "common/text.h"
#include "common/value.h"

/* Gathered results of less than this are sure to fit in a job. */
#define UNCHECKED_BYTES (16 * RP_MIB)

static bool is_double(rowpipe_type type)
{
    return rp_type_info((enum rp_type)type)->needs_double;
}

/* A complex sample counts twice. */
static uint64_t value_count(const rowpipe_array *array)
{
    return rowpipe_array_bytes(array) / (is_double(array->type) ? sizeof(double) : sizeof(float));
}

/* ---- The later steps ---- */

static rowpipe_result *run_after_windows(const struct rp_batching *batching, enum rp_job_kind kind,
                                         uint64_t units, void *data, struct rp_error *error)
{
    const rowpipe_step *last = batching->plan->steps[batching->later_step - 1];
    rowpipe_array input = rp_with_length(batching->result, units, data);
    if (batching->combining == RP_AVERAGED) {
        input.shape[0] = batching->result.shape[0];
        input.type = ROWPIPE_F64;
    }
    rowpipe_job_options options = batching->options;
    options.precision = is_double(last->array.type) ? ROWPIPE_PRECISION_F64 : ROWPIPE_PRECISION_F32;
    options.planes = last->axes.count == 2;
    options.down_axis = (int)last->axes.down;
    options.digest = 0;
    char *chain = rp_batching_later_chain(batching, error);
    const struct rp_job_arguments arguments = {kind, chain, &input, (int)last->axes.across, &options};
    rowpipe_result *result = chain ? rp_batching_run(batching, &arguments, error) : NULL;
    free(chain);
    if (!result && error->code == RP_LIMIT)
        rp_error_prefix(error, "\"%.60s\" needs all the recording's windows at once: ",
                        batching->plan->steps[batching->later_step]->text);
    return result;
}

static rowpipe_result *run_after_total(const struct rp_batching *batching, void *total,
                                       struct rp_error *error)
{
    const rowpipe_array input = rp_with_length(batching->result, batching->result.shape[0], total);
    rowpipe_job_options options = batching->options;
    options.origin = &batching->input;
    options.origin_axis = batching->axis;
    return rp_batching_run(
        batching, &(struct rp_job_arguments){RP_JOB_IN_MEMORY, batching->chain, &input, 0, &options}, error);
}

static bool has_later_steps(const struct rp_batching *batching)
{
    return rp_is_recording(batching) ? batching->later_step < batching->plan->step_count
                                     : batching->plan->total_row.rank;
}

bool rp_combination_check(const struct rp_batching *batching, uint64_t units, struct rp_error *error)
{
    if (!rp_is_recording(batching) || !has_later_steps(batching))
        return true;
    rowpipe_result *plan = run_after_windows(batching, RP_JOB_EXPLAIN, units, NULL, error);
    const bool fits = plan != NULL;
    rowpipe_result_free(plan);
    return fits;
}

/* ---- Batch by batch ---- */

static bool gather(struct rp_combination *combination, const struct rp_batching *batching,
                   const rowpipe_array *results, uint64_t units, struct rp_error *error)
{
    const uint64_t unit_bytes = rowpipe_array_bytes(&batching->result);
    const uint64_t needed = (combination->units + units) * unit_bytes;
    if (needed > combination->room) {
        /* An endless input must meet the daemon's limit before it takes all the memory. */
        if (needed > UNCHECKED_BYTES && !rp_combination_check(batching, combination->units + units, error) &&
            error->code != RP_INVALID)
            return false;
        void *grown = realloc(combination->data, 2 * needed);
        if (!grown)
            return rp_fail(error, RP_FAILED, "out of memory for %s of results", rp_bytes_text(needed).text);
        combination->data = grown;
        combination->room = 2 * needed;
    }
    memcpy((char *)combination->data + combination->units * unit_bytes, results->data, units * unit_bytes);
    return true;
}

static bool begin_sums(struct rp_combination *combination, const struct rp_batching *batching,
                       struct rp_error *error)
{
    if (!combination->data)
        combination->data = calloc(value_count(&batching->result), sizeof(double));
    return combination->data || rp_out_of_memory(error);
}

bool rp_combination_add(struct rp_combination *combination, const struct rp_batching *batching,
                        const rowpipe_array *results, uint64_t units, struct rp_error *error)
{
    if (!(batching->combining == RP_GATHERED ? gather(combination, batching, results, units, error)
                                             : begin_sums(combination, batching, error)))
        return false;
    combination->units += units;
    if (batching->combining == RP_GATHERED)
        return true;
    const double weight = batching->combining == RP_AVERAGED ? (double)units : 1;
    const enum rp_type part = is_double(results->type) ? RP_F64 : RP_F32;
    double *sums = combination->data;
    for (uint64_t i = 0, count = value_count(results); i < count; i++)
        sums[i] += weight * rp_value_at(results->data, part, i);
    return true;
}

/* ---- The end ---- */

static void divide(double *sums, uint64_t count, uint64_t divisor)
{
    for (uint64_t i = 0; i < count; i++)
        sums[i] /= (double)divisor;
}

static void narrow_in_place(void *data, uint64_t count)
{
    for (uint64_t i = 0; i < count; i++) {
        const float value = (float)((const double *)data)[i];
        memcpy((char *)data + i * sizeof value, &value, sizeof value);
    }
}

void *rp_combination_finish(struct rp_combination *combination, const struct rp_batching *batching,
                            struct rp_error *error)
{
    const rowpipe_result *plan = batching->plan;
    const uint64_t count = value_count(&batching->result);
    if (rp_adds_batches(batching) && !begin_sums(combination, batching, error))
        return NULL;
    if (batching->combining == RP_AVERAGED)
        divide(combination->data, count, combination->units);
    else if (batching->combining == RP_SUMMED && plan->total == ROWPIPE_TOTAL_MEAN)
        divide(combination->data, count, combination->units * batching->item_rows);

    if (!has_later_steps(batching)) {
        if (!is_double(plan->array.type))
            narrow_in_place(combination->data, count);
        return combination->data;
    }
    const rowpipe_result *finished = combination->finished =
        rp_is_recording(batching)
            ? run_after_windows(batching, RP_JOB_IN_MEMORY, combination->units, combination->data, error)
            : run_after_total(batching, combination->data, error);
    if (finished && rowpipe_array_bytes(&finished->array) != rowpipe_array_bytes(&plan->array)) {
        rp_error_set(error, RP_PROTOCOL, "the chain's last steps gave another result than was planned");
        return NULL;
    }
    return finished ? finished->array.data : NULL;
}

void rp_combination_destroy(struct rp_combination *combination)
{
    rowpipe_result_free(combination->finished);
    free(combination->data);
}
