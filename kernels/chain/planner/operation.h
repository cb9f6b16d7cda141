/* What a row of operations.def holds, and how a step's words become its arguments. */
#pragma once

#include "common/notes.h"
#include "kernels/chain/draft.h"
#include "kernels/chain/planner/cost.h"

enum rp_parameter_kind {
    RP_TEXT = 1, /* the rule parses it */
    RP_REAL,
    RP_POSITIVE, /* a whole number, at least 1 */
    RP_CHOICE,
    RP_REST, /* all the step's words, as text */
};

struct rp_parameter {
    enum rp_parameter_kind kind;
    const char *key; /* NULL for a positional argument */
    /* What the usage shows. For RP_REAL that is the default; for RP_CHOICE the words, the default first. */
    const char *value;
    /* A positional argument is required and an option is not, unless this says otherwise. */
    enum { RP_AS_USUAL, RP_OPTIONAL, RP_REQUIRED } presence;
};

enum rp_takes { RP_TAKES_EITHER, RP_TAKES_REAL, RP_TAKES_COMPLEX, RP_TAKES_NAMED };

enum rp_scope {
    RP_ALONG_ROWS, /* it takes a row, or each row of a plane */
    RP_CUTS_WINDOWS,
    /* These need planes. */
    RP_BOTH_WAYS, /* its rule plans a step across, and then one down */
    RP_SWAPS_AXES,
    RP_WHOLE_PLANES,
};

/* An operation's place in the GPU's fused kernel. fusion.c says in which order they may come. */
enum rp_fused_part {
    RP_NOT_FUSED,
    RP_FUSED_CENTER,
    RP_FUSED_WINDOW,
    RP_FUSED_TRANSFORM,
    RP_FUSED_SLICE,
    RP_FUSED_SPECTRUM,
    RP_FUSED_MAGNITUDE,
    RP_FUSED_PHASE,
    RP_FUSED_UNWRAP,
    RP_FUSED_LINFIT,
    RP_FUSED_PHASEFIT,
    RP_FUSED_PICK,
};

struct rp_operation {
    const char *name;
    enum rp_kernel kernel;
    const struct rp_parameter *parameters; /* any number, and then one of no kind; or NULL */
    enum rp_takes takes;
    enum rp_scope scope;
    bool takes_pairs;  /* an argument may be DOWN,ACROSS, and then it works both ways */
    bool is_separable; /* it is linear and alike for all rows, so it commutes with such steps down a plane */
    const char *if_complex; /* advice for complex rows where it takes real ones; NULL for the usual */
    bool by_element;        /* it treats each column alone, so it may follow named columns or a reduction */
    bool across_rows;       /* it combines rows; its rule sets the step's halo, or the plan's total */
    bool may_lie_flat;      /* see rp_step, where its arguments may yet rule that out */
    bool removes_mean;      /* before all else, so the load may take off an offset: see rp_load */
    bool needs_unshifted_bins; /* so it gets a note after fftshift */
    bool inverts_coordinates;  /* as a transform does, so it gets a note where they fall */
    bool gives_positions;      /* so it gets a note where single precision cannot tell them apart */
    bool gathers;              /* see gather.h; it takes whole planes */
    bool takes_sinograms;      /* in its chain, an array of two axes has planes of one row */
    bool takes_frames;         /* it works along rows, but an array of three or more axes has planes */
    enum rp_fused_part fuses_as;
    struct rp_cost cost;
    rp_rule *rule; /* NULL where there is nothing to check or change */
    /* Optional, for a step that gathers. Fills gather.setup_bytes of zeros for the job's store, before any
     * plane is added, and may refuse the job as a rule does. It gets the values of the step's `operand` and
     * `weights` in C order, or NULL for one that is no shared array. It runs on a worker thread. */
    bool (*set_up)(const struct rp_step *step, const double *operand, const double *weights, void *setup,
                   struct rp_error *error);
    /* For a step whose store keeps a small sample of the planes, in gather.sample_bytes. Once all are added,
     * this notes what looks like a mistake in them. It may overwrite its copy, and runs on a
     * worker thread. */
    void (*review)(const void *setup, void *sample, struct rp_notes *notes);
    const char *summary, *help;
};

extern const struct rp_operation rp_operations[];
extern const size_t rp_operation_count;

/* The presets, which may be NULL, only help to guess at a name that is not there. */
const struct rp_operation *rp_operation_find(const char *name, const struct rp_presets *presets,
                                             struct rp_error *error);

/* "real rows" */
const char *rp_takes_text(const struct rp_operation *operation);

struct rp_usage {
    char text[400];
};

/* "rfft [n=N]". The text lasts to the end of the full expression. */
struct rp_usage rp_operation_usage(const struct rp_operation *operation);

/* An operation with the arguments of one step. */
struct rp_call {
    const struct rp_operation *operation;
    struct rp_call *down; /* if the step works both ways, its arguments down the plane; otherwise NULL */
    size_t argument_count;
    struct rp_argument arguments[];
};

/* Matches the words after a step's name, or NULL, with the operation's parameters. The call holds a copy of
 * them. */
struct rp_call *rp_operation_bind(const struct rp_operation *operation, const char *words,
                                  struct rp_error *error);
/* Reads their texts again, for a rule that has found its options within an RP_REST. */
bool rp_parse_arguments(const struct rp_operation *operation, struct rp_argument *arguments,
                        struct rp_error *error);
void rp_call_free(struct rp_call *call);

static inline bool rp_call_needs_planes(const struct rp_call *call)
{
    const struct rp_operation *operation = call->operation;
    return call->down || operation->scope >= RP_BOTH_WAYS || operation->takes_sinograms ||
           operation->takes_frames;
}
