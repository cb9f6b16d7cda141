/* Makes a planned job's readers and writers ready for the pieces that it will move. */
#pragma once

#include "client/cli/run/job_state.h"

struct rp_layout job_input_layout(const struct file_job *job);

/* Whether it must, even to show what becomes of one row. */
bool plan_reads_all_rows(const rowpipe_result *plan);

struct output job_output_of(const struct file_job *job, const rowpipe_result *result);

/* `columns` is the layout of the pieces that a summary would get. */
bool job_open_outputs(struct file_job *job, const struct output *output, const struct pieces *pieces,
                      const struct rp_layout *columns, struct rp_error *error);

bool job_open_outputs_as_planned(struct file_job *job, struct rp_error *error);

/* One from the input's own file is no concern of the other inputs. */
bool job_fail_for_operand(const struct file_job *job, size_t index);

bool job_prepare_inputs(struct file_job *job, struct rp_error *error);
