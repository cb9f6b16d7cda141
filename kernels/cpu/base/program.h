/* What the thread pool and the variants share. A variant is the tile code built for one instruction set and
 * one precision. */
#pragma once

#include "common/budget.h"
#include "common/util.h"
#include "kernels/chain/pass.h"
#include "kernels/device.h"

#define RP_CPU_ALIGNMENT 64
#define RP_CPU_STRIP_BYTES (512 * RP_KIB)
/* The most scratch that a thread keeps. Rows too long to fill a vector's lanes within it take fewer, and
 * those too long for one lane borrow theirs from the budget. */
#define RP_CPU_SCRATCH_BYTES (32 * RP_MIB)

/* A step with whatever its operation worked out ahead. The tables suit every variant of the precision. */
struct rp_stage {
    const struct rp_step *step;
    const void *tables;
};

struct rp_cpu_program {
    struct rp_program base;
    const struct rp_pass *pass;      /* that it runs, or NULL if it runs a whole plan */
    const struct rp_variant *widest; /* of those that may run it */
    uint64_t room;                   /* the most real values that a row holds on its way down the chain */
    uint64_t slack;      /* room, included in that, for steps that drop columns by skipping them */
    uint64_t prefetched; /* vectors of the next tile's input that steps ask for within their loops */
    /* Every step treats all of a row's samples alike, so it does not matter which lane holds which. Row-major
     * rows then need no transposing. */
    bool may_lie_flat;

    char *tables; /* NULL while the program is being measured */
    uint64_t table_bytes;
    void *setup; /* scratch for making the tables, which goes once they are made */
    uint64_t setup_bytes;
    struct rp_reservation loan; /* the larger of that and a long row's scratch */
    struct rp_stage stages[];   /* one for each step */
};

/* Some of the work of a kernel on whole planes: see planes.h. */
struct rp_plane_part {
    const struct rp_stage *stage;
    unsigned phase;
    uint64_t index;
    /* One plane in C order, and its result. They are aligned only to a sample, and never overlap. */
    const void *in;
    void *out;
    void *work; /* the kernel's work_bytes, which the plane's parts share. It is aligned, and not cleared */
    uint64_t planes_before, planes_after; /* for a step across planes: so many lie end to end around `in` */
    const struct rp_chunk *chunk;
    uint64_t item; /* among those that the chunk holds */

    /* Only for a step that gathers. It adds with no `out`, emits with no `in`, and folds with neither. */
    void *store;       /* its store_bytes, aligned. They begin with the step's sample, if it keeps one */
    const void *setup; /* see rp_store */
    uint64_t number;   /* of the plane that is added, the item that is emitted, or the batch that is folded */
    uint64_t unit;     /* of the fold */
};

/* What a kernel has if its step gathers: see kernels/chain/gather.h. It adds a plane by its `parts` and
 * `run_part`. A unit of a fold and an emitted item each have one phase of parts. The `work` of an add
 * or a fold is its thread's own. */
struct rp_cpu_gathering {
    uint64_t (*store_bytes)(const struct rp_step *step);
    uint64_t (*add_work_bytes)(const struct rp_step *step); /* as fold_work_bytes, in place of work_bytes */
    uint64_t (*fold_parts)(const struct rp_step *step);
    uint64_t (*fold_work_bytes)(const struct rp_step *step); /* optional; at most RP_CPU_SCRATCH_BYTES */
    void (*fold)(const struct rp_plane_part *part);
    uint64_t (*emit_parts)(const struct rp_step *step);
    void (*emit)(const struct rp_plane_part *part);
};

struct rp_fft_grid;

struct rp_variant {
    unsigned lanes;
    unsigned vector_bytes;
    /* Fills the program's stages. */
    void (*prepare)(struct rp_cpu_program *program);
    /* What the steps across rows keep from tile to tile, in a run of so many rows. */
    uint64_t (*carried_bytes)(const struct rp_plan *plan, uint64_t rows);
    /* Runs `rows` of the chunk's own rows. The scratch is aligned, and holds a strip, two tile buffers, and
     * what is carried. */
    void (*run)(const struct rp_chunk *chunk, uint64_t first, uint64_t rows, void *scratch);
    /* Those of the step's kernel on whole planes. */
    uint64_t (*plane_work_bytes)(const struct rp_step *step);
    uint64_t (*plane_parts)(const struct rp_step *step, unsigned phase);
    void (*run_part)(const struct rp_plane_part *part);
    unsigned (*needed_phase)(const struct rp_step *step, const void *work, unsigned phase);
    const struct rp_cpu_gathering *(*gathering)(const struct rp_step *step);
    /* See convolve.h. */
    void (*apply_taps)(const void *taps, size_t tap_count, const void *in, size_t pitch, void *out,
                       size_t values);
    /* These lend its lanes to a narrower variant: for a long transform, and for a long row's windows or
     * pieces. They are NULL in the variant that has one lane. */
    void (*run_grid)(const struct rp_fft_grid *grid, void *row, void *spare);
    void (*welch_of_row)(const struct rp_stage *stage, void *row, size_t pitch, void *spare);
    size_t (*filter_in_pieces)(const struct rp_stage *stage, void *states, void *first, ptrdiff_t pitch,
                               size_t length);
};

/* Works out a program's room and the size of its tables, and makes none. It can be freed, but not yet run. */
struct rp_cpu_program *rp_cpu_program_measure(const struct rp_plan *plan, const struct rp_variant *widest,
                                              struct rp_error *error);
/* Makes the tables, once the budget has room for them and for a thread to borrow so much scratch. */
bool rp_cpu_program_fill(struct rp_cpu_program *program, uint64_t scratch_bytes, struct rp_budget *budget,
                         struct rp_error *error);
void rp_cpu_program_free(struct rp_cpu_program *program, struct rp_budget *budget);

/* Zeroed memory that lasts as long as the program. While that is being measured, this only counts the bytes
 * and gives NULL. So a step must ask for the same tables, and raise the room alike, whichever it gets. */
void *rp_cpu_program_keep(struct rp_cpu_program *program, size_t bytes);

/* What a thread must borrow to have so much scratch. */
static inline uint64_t rp_cpu_scratch_loan(uint64_t bytes)
{
    return bytes > RP_CPU_SCRATCH_BYTES ? bytes : 0;
}

bool rp_chunk_is_in_place(const struct rp_chunk *chunk);

static inline const struct rp_cpu_program *rp_cpu_program_of(const struct rp_chunk *chunk)
{
    return RP_CONTAINER(chunk->program, const struct rp_cpu_program, base);
}
