#pragma once

#include <stddef.h>

/* Calls `work` on up to so many threads, of which the caller's is one, and waits for all of them. */
void run_on_threads(size_t count, void *(*work)(void *context), void *context);
