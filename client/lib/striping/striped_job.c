#include "client/lib/striping/striped_job.h"

#include <stdlib.h>

struct rp_striped_job *rp_striped_job_create(rowpipe_job *job, struct rp_partition partition)
{
    struct rp_striped_job *striped = malloc(sizeof *striped);
    if (!striped)
        return NULL;
    const uint64_t range_count = rp_divide_up(job->end_row, partition.range_rows),
                   sums_bytes = rp_range_sums_bytes(job);
    *striped = (struct rp_striped_job){
        .job = job,
        .range_rows = partition.range_rows,
        .range_count = range_count,
        .ring_size = partition.ring_size,
        .chunk_bytes = job->session->channel.chunk_bytes,
        .is_ordered = job->kind == RP_JOB_STREAM || job->result->exported.total,
        .sums = calloc(1, sums_bytes + 1),
        .began_ns = rp_now_ns(),
    };
    rp_list_init(&striped->link);
    rp_list_init(&striped->turn);
    rp_list_init(&striped->waiting);
    striped->ranges = calloc(striped->ring_size, sizeof *striped->ranges);
    if (striped->ranges && striped->sums)
        return striped;
    rp_striped_job_destroy(striped);
    return NULL;
}

void rp_striped_job_add_timings(struct rp_striped_job *striped, const rowpipe_timings *timings)
{
    rp_timings_add(&striped->timings, timings);
    striped->ended_ns = rp_now_ns();
}

void rp_striped_job_destroy(struct rp_striped_job *striped)
{
    for (uint64_t i = 0; striped->ranges && i < striped->ring_size; i++)
        rp_range_destroy(&striped->ranges[i], striped->job);
    free(striped->ranges);
    free(striped->sums);
    free(striped->devices);
    free(striped);
}
