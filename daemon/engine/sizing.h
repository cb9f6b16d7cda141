/* How many of a plan's rows make a chunk. */
#pragma once

#include "daemon/engine/engine.h"

/* Refuses a plan whose single row is too large. What follows may be asked only of one that passed. */
bool rp_check_row_fits(const struct rp_engine *engine, const struct rp_plan *plan, struct rp_error *error);

/* Where devices share a job of so many rows, whose chunks would otherwise have `usual`. */
uint64_t rp_rows_to_share(const struct rp_plan *plan, uint64_t rows, uint64_t usual);

/* Without its halo, and unless a job asks for fewer. */
uint64_t rp_chunk_rows(const struct rp_engine *engine, const struct rp_plan *plan);

/* How many of a job's chunks may be in hand at once. */
uint64_t rp_chunk_window(const struct rp_engine *engine);

/* For a job that the device runs directly, whose chunks are bounded only so that others keep their turn. */
uint64_t rp_direct_chunk_rows(const struct rp_plan *plan);
