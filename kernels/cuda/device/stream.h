/* A CUDA stream, its slots, and the thread that waits for their chunks. It takes each chunk through upload,
 * compute and download in turn, so these overlap between streams. While one slot's chunk runs, the other's is
 * queued behind it, and the GPU never waits for the host. */
#pragma once

#include "kernels/cuda/device/context.h"

#define RP_CUDA_SLOTS 2

/* Small chunks have more, so that enough can gather for a batch. Only RP_CUDA_SLOTS are launched at once. */
#define RP_CUDA_SMALL_SLOTS 12

/* Whenever a block ends, the GPU starts one from the stream of the lightest tier. */
struct rp_cuda_stream *rp_cuda_stream_open(struct rp_cuda_device *device, unsigned track, enum rp_tier tier,
                                           uint64_t workspace_bytes, struct rp_error *error);
void rp_cuda_stream_close(struct rp_cuda_stream *stream);

/* For work that needs neither a slot nor the workspace. */
cudaStream_t rp_cuda_stream_handle(const struct rp_cuda_stream *stream);

/* Slots that are claimed, and whose chunk has not ended. */
unsigned rp_cuda_stream_load(const struct rp_cuda_stream *stream);

/* The stream must have a free slot. Claiming is apart from submitting, since it alone needs to be serial. */
void rp_cuda_stream_claim(struct rp_cuda_stream *stream);
void rp_cuda_stream_submit(struct rp_cuda_stream *stream, struct rp_chunk *chunk);
