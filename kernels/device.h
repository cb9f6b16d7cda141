/* All that the engine knows of a device. Every function may be called from any thread, several at once. */
#pragma once

#include "common/allocation.h"
#include "common/span.h"
#include "kernels/chain/plan.h"

/* A plan made ready on one device: its tables, its transforms. A device extends it by embedding it. */
struct rp_program {
    const struct rp_plan *plan;
    uint64_t bytes; /* memory that it keeps, by which the engine bounds its cache */
};

/* What one job's step has gathered so far: see kernels/chain/gather.h. A device extends it by
 * embedding it. */
struct rp_store {
    const struct rp_step *step;
    const void *setup; /* what its operation's set_up made, in the host's memory; or NULL */
};

/* Rows in memory. `data` is aligned to a sample, and nothing outside the span's rows may be touched. */
struct rp_view {
    void *data;
    struct rp_span span;
    bool pinned;   /* it lies within one range that rp_device_ops.pin took */
    bool resident; /* it lies in the device's own memory, which rp_device_ops.attach gave, not the host's */
};

/* When each stage began, and the last one ended. */
enum rp_stamp { RP_STAMP_UPLOAD, RP_STAMP_COMPUTE, RP_STAMP_DOWNLOAD, RP_STAMP_END, RP_STAMP_COUNT };

/* Chunks are sorted into tiers, and a device may have room for each apart. It then keeps a chunk from waiting
 * behind those of a later tier. The first tier goes by bytes, and the others by estimated cost. */
enum rp_tier { RP_TIER_SMALL, RP_TIER_LIGHT, RP_TIER_MEDIUM, RP_TIER_HEAVY, RP_TIER_HEAVIEST, RP_TIER_COUNT };

/* The most that a chunk of each tier costs. The line job's is light, and one cut short for its cost is
 * medium. */
#define RP_LIGHT_NS 4e6
#define RP_MEDIUM_NS 64e6
#define RP_HEAVY_NS 512e6

/* One of the plan's operands, as a chunk gets it. */
struct rp_chunk_operand {
    /* If it is shared: its values in the working precision, real or complex as its type is. This is what the
     * device's `upload` returned, or with no `upload` the values themselves. If it is also_in_double, its
     * values follow again as doubles. */
    const void *shared;
    struct rp_view
        streamed; /* if it is streamed: all the rows of `before`, `input` and `after`, in its own type */
};

/* Where those doubles begin, after `count` floats. */
static inline uint64_t rp_doubles_offset(uint64_t count)
{
    return (count + count % 2) * sizeof(float);
}

static inline const double *rp_shared_doubles(const void *shared, uint64_t count)
{
    return (const double *)((const char *)shared + rp_doubles_offset(count));
}

struct rp_chunk {
    const struct rp_program *program;
    uint64_t first, count; /* its own rows, at least one */
    /* One after another, these hold its own rows and as much of the plan's halo as the array has. So a
     * stencil may treat their ends as the array's: where that is wrong, it spoils only the halo. `input` has
     * them all, unless the result overwrites it; then `before` and `after` are copies of the halo, row after
     * row. */
    struct rp_view before, input, after;
    /* Its own rows, or under `total` one row, as rp_chunk_result_type. It is disjoint from all that is read,
     * or else each row's result lies exactly on that row's input. */
    struct rp_view result;
    /* If the plan gathers, the chunk adds its planes to `store` and has no result. If it emits, the chunk
     * takes its items from `source` and has no input. Either way `first` counts from the step's first. */
    struct rp_store *store;
    const struct rp_store *source;
    /* It runs none of its plan's passes, and has no views. It folds the store's `batch`, and `first` and
     * `count` are units of that. */
    bool folds;
    uint64_t batch;
    const struct rp_chunk_operand *operands; /* one for each of the plan's */
    const void *client;                      /* only to tell one client's chunks from another's */
    enum rp_tier tier;                       /* whose depth it counts towards */
    bool cancelled;                          /* see rp_chunk_cancel */
    uint64_t progress_ns;                    /* see rp_chunk_note_progress */
    /* Called once, on a thread of the device, when it can no longer touch either view. The chunk has stopped
     * counting towards the device's depth, and the device holds no lock: `done` may submit the next. */
    void (*done)(struct rp_chunk *chunk);

    /* The device fills these before `done`. RP_LIMIT and RP_BUSY say that it had no room for the chunk and
     * has written nothing, so that another device may run it. */
    struct rp_error error;           /* RP_OK, or why the result is worthless */
    uint64_t stamps[RP_STAMP_COUNT]; /* on rp_now_ns's clock; a stage that the device lacks takes no time */
    unsigned track;                  /* the stream or thread that took it, for the trace */
    uint64_t used_ns; /* its share of the device's time, or 0 if that is the span of its stamps */
};

/* Asks the device to end the chunk soon, with RP_CANCELLED and any part of its result written. A device may
 * run a brief chunk to its end instead. These are builtins because C++ has no _Atomic. */
static inline void rp_chunk_cancel(struct rp_chunk *chunk)
{
    __atomic_store_n(&chunk->cancelled, true, __ATOMIC_RELAXED);
}

static inline bool rp_chunk_is_cancelled(const struct rp_chunk *chunk)
{
    return __atomic_load_n(&chunk->cancelled, __ATOMIC_RELAXED);
}

/* A device calls this all the while that a chunk runs or waits its turn, if that may be long, so that the
 * watchdog can tell it from one that has hung. */
static inline void rp_chunk_note_progress(struct rp_chunk *chunk, uint64_t now_ns)
{
    __atomic_store_n(&chunk->progress_ns, now_ns, __ATOMIC_RELAXED);
}

static inline uint64_t rp_chunk_last_progress(const struct rp_chunk *chunk)
{
    return __atomic_load_n(&chunk->progress_ns, __ATOMIC_RELAXED);
}

#define RP_DEVICE_NAME_BYTES 128

struct rp_device {
    const struct rp_device_ops *ops;
    char name[RP_DEVICE_NAME_BYTES]; /* "cuda:0 (NVIDIA H100 80GB HBM3)", "cpu (2 threads, avx2)" */
    /* How many chunks of each tier it takes at once. Where that is 0, they count towards the nearest lighter
     * tier, and small ones as light. */
    unsigned depths[RP_TIER_COUNT];
    /* A chunk with fewer rows, or fewer samples at its widest step, leaves some of the device idle. */
    uint64_t fewest_rows, fewest_samples;
    /* Behind a bus, fewer chunks are quicker: it has room for one that reads this much, and holds twice that.
     * 0 where longer chunks gain nothing. */
    uint64_t long_chunk_bytes;
    uint64_t progress_ns; /* see rp_device_note_progress */
};

/* The same for all its chunks, on a device that cannot tell which of them wait for the one that runs. */
static inline void rp_device_note_progress(struct rp_device *device, uint64_t now_ns)
{
    __atomic_store_n(&device->progress_ns, now_ns, __ATOMIC_RELAXED);
}

static inline uint64_t rp_device_last_progress(const struct rp_device *device)
{
    return __atomic_load_n(&device->progress_ns, __ATOMIC_RELAXED);
}

struct rp_device_ops {
    /* May be slow, so it runs away from the event loops. No chunk will have more than `chunk_rows` rows of
     * its own, unless it runs directly or is long. The plan outlives the program, and the program its chunks.
     * It fails with RP_BUSY if releasing other programs may make room, as `upload` does. */
    struct rp_program *(*prepare)(struct rp_device *device, const struct rp_plan *plan, uint64_t chunk_rows,
                                  struct rp_error *error);
    /* True if `prepare` would take only microseconds, and so may run on one after all. May be NULL. */
    bool (*prepares_at_once)(const struct rp_device *device, const struct rp_plan *plan);
    void (*release)(struct rp_device *device, struct rp_program *program);

    /* For a plan that gathers: the bytes that its store would take, and the most that stores could take
     * beside its program and its rest's, on an idle device. Both are quick. */
    uint64_t (*store_bytes)(const struct rp_device *device, const struct rp_plan *plan);
    uint64_t (*store_room)(struct rp_device *device, const struct rp_plan *plan);
    /* Make the store of such a program, within the device's budget, and free it. Both may be slow. The
     * program and `setup` outlive it. It fails with RP_BUSY if others have the room. */
    struct rp_store *(*open_store)(struct rp_device *device, const struct rp_program *program,
                                   const void *setup, struct rp_error *error);
    void (*close_store)(struct rp_device *device, struct rp_store *store);
    /* Copies the step's gather.sample_bytes to the host, while no plane is being added. May be slow. */
    bool (*read_sample)(struct rp_device *device, const struct rp_store *store, void *to,
                        struct rp_error *error);

    /* Make whole pages quick to reach, for every device of this kind. May be slow. Memory that is not pinned
     * still works. Both are NULL on a device that has no use for it. */
    bool (*pin)(struct rp_device *device, void *data, size_t size, struct rp_error *error);
    void (*unpin)(struct rp_device *device, void *data);

    /* Copy a shared operand to the device, for any number of chunks, and free it. May be slow. Both are NULL
     * on a device that reads host memory. */
    void *(*upload)(struct rp_device *device, const void *values, uint64_t bytes, struct rp_error *error);
    void (*discard)(struct rp_device *device, void *uploaded);

    /* Open another process's allocation, with the size that the driver gives it, and close it. Opened twice,
     * it has one address. `copy` goes either way between such memory and the host's. All three may be slow,
     * and are NULL on a device with no memory of its own. */
    void *(*attach)(struct rp_device *device, const struct rp_allocation *allocation, uint64_t *size,
                    struct rp_error *error);
    void (*detach)(struct rp_device *device, void *data);
    bool (*copy)(struct rp_device *device, void *to, const void *from, uint64_t bytes,
                 struct rp_error *error);

    /* Whether a chunk whose input and result are resident goes straight from one to the other, and so needs
     * next to no room however large it is. `in_rows`: its input's rows lie end to end. NULL if none does. */
    bool (*runs_directly)(const struct rp_device *device, const struct rp_plan *plan, bool in_rows);

    /* Returns at once, and never calls `done` itself. A failure arrives through the chunk. */
    void (*submit)(struct rp_device *device, struct rp_chunk *chunk);

    /* Runs a chunk on the caller's thread, if that takes less than waking another would, and does not call
     * `done`. False if it must be submitted. NULL where it always must. */
    bool (*run_at_once)(struct rp_device *device, struct rp_chunk *chunk);

    /* Asked after a failure: true if nothing will work again in this process. NULL where that
     * cannot happen. */
    bool (*is_broken)(struct rp_device *device);

    /* No chunk, program, store, pin, upload or attachment is left by then. */
    void (*close)(struct rp_device *device);
};

struct rp_cpu_options {
    unsigned threads; /* 0: one for each core that the process may use */
    const char *isa;  /* "auto", or the one to use: "avx512", "avx2", "baseline" or "scalar" */
    uint64_t memory;  /* the most for programs' tables and long rows' scratch; 0 for no limit */
};

struct rp_device *rp_cpu_open(const struct rp_cpu_options *options, struct rp_error *error);

/* When a chain gets a kernel of its own: never, in the background once it has had much work, or before it
 * runs. */
enum rp_compile { RP_COMPILE_NEVER, RP_COMPILE_BUSY, RP_COMPILE_FIRST };

struct rp_cuda_options {
    unsigned index;
    unsigned streams;
    uint64_t chunk_bytes; /* the usual most of a chunk's input, and of its result; one long row may be more */
    uint64_t memory;      /* the most GPU memory to allocate; 0 for half of what it has */
    uint64_t shared_memory; /* the most for one block, if the GPU has so much */
    bool fused;             /* false gives every plan to the tile kernel */
    enum rp_compile compile;
    /* Optional. `error` is NULL for a kernel that is now in use. */
    void (*on_compiled)(uint64_t took_ns, const struct rp_error *error);
};

/* The CUDA module's one export, found with dlsym. The device that it returns is warm. */
typedef struct rp_device *rp_cuda_open_function(const struct rp_cuda_options *options,
                                                struct rp_error *error);
#define RP_CUDA_MODULE "rowpipe-cuda.so"
#define RP_CUDA_ENTRY "rp_cuda_open"
