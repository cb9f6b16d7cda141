/* Writes (samples) or (channels, samples) as floating-point WAV, unscaled. */
#pragma once

#include "client/cli/array/format.h"

bool wav_begin_writing(struct writer *writer, struct rp_error *error);
bool wav_check_endless(const struct writer *writer, struct rp_error *error);
