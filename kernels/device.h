/* All that the engine knows of a device. Every function may be called from any thread, several at once. */
#pragma once

#include "common/span.h"
#include "kernels/chain/plan.h"

/* A plan made ready on one device: its tables, its transforms. A device extends it by embedding it. */
struct rp_program {
    const struct rp_plan *plan;
    uint64_t bytes; /* memory that it keeps, by which the engine bounds its cache */
};

/* Rows in host memory. `data` is aligned to a sample, and nothing outside the span's rows may be touched. */
struct rp_view {
    void *data;
    struct rp_span span;
    bool pinned; /* it lies within one range that rp_device_ops.pin took */
};

/* When each stage began, and the last one ended. */
enum rp_stamp { RP_STAMP_UPLOAD, RP_STAMP_COMPUTE, RP_STAMP_DOWNLOAD, RP_STAMP_END, RP_STAMP_COUNT };

struct rp_chunk {
    const struct rp_program *program;
    /* The same rows, at least one. The views are disjoint, or each row's result lies exactly on its input. */
    struct rp_view input, result;
    /* Called once, on a thread of the device, when it can no longer touch either view. The chunk has stopped
     * counting towards the device's depth, and the device holds no lock: `done` may submit the next. */
    void (*done)(struct rp_chunk *chunk);

    /* The device fills these before `done`. */
    struct rp_error error;           /* RP_OK, or why the result is worthless */
    uint64_t stamps[RP_STAMP_COUNT]; /* on rp_now_ns's clock; a stage that the device lacks takes no time */
    unsigned track;                  /* the stream or thread that took it, for the trace */
};

struct rp_device {
    const struct rp_device_ops *ops;
    char name[128]; /* "cuda:0 (NVIDIA H100 80GB HBM3)", "cpu (2 threads, avx2)" */
    unsigned depth; /* chunks that it takes at once */
};

struct rp_device_ops {
    /* May be slow, so it never runs on an event loop. No chunk will have more than `chunk_rows` rows. The
     * plan outlives the program, and the program its chunks. */
    struct rp_program *(*prepare)(struct rp_device *device, const struct rp_plan *plan, uint64_t chunk_rows,
                                  struct rp_error *error);
    void (*release)(struct rp_device *device, struct rp_program *program);

    /* Make whole pages quick to reach. May be slow. Memory that is not pinned still works. Both are NULL on a
     * device that has no use for it. */
    bool (*pin)(struct rp_device *device, void *data, size_t size, struct rp_error *error);
    void (*unpin)(struct rp_device *device, void *data);

    /* Returns at once, and never calls `done` itself. A failure arrives through the chunk. */
    void (*submit)(struct rp_device *device, struct rp_chunk *chunk);

    /* No chunk, program or pin is left by then. */
    void (*close)(struct rp_device *device);
};

struct rp_cpu_options {
    unsigned threads; /* 0: one for each core that the process may use */
    const char *isa;  /* "auto", or the one to use: "avx512", "avx2", "baseline" or "scalar" */
};

struct rp_device *rp_cpu_open(const struct rp_cpu_options *options, struct rp_error *error);

struct rp_cuda_options {
    unsigned index;
    unsigned streams;
    uint64_t chunk_bytes; /* the usual most of a chunk's input, and of its result; one long row may be more */
    uint64_t memory;      /* the most GPU memory to allocate */
    bool fused;           /* false sends every plan down the general path */
};

/* The CUDA module's one export, found with dlsym. The device that it returns is warm. */
typedef struct rp_device *rp_cuda_open_function(const struct rp_cuda_options *options,
                                                struct rp_error *error);
#define RP_CUDA_MODULE "rowpipe-cuda.so"
#define RP_CUDA_ENTRY "rp_cuda_open"
