/* Threads that help a live input's producer with each copy, since one thread copies at a fraction of a GPU's
 * speed. A copy must be whole before the producer goes on, as that may reuse its buffer. It can take less
 * time than waking a thread does, so the helpers spin from one to the next. The producer never waits for a
 * helper to wake, but copies whatever none has claimed. */
#pragma once

#include <stddef.h>

struct rp_copiers;

/* NULL if there is no memory. The threads start only when they are needed. */
struct rp_copiers *rp_copiers_create(void);

/* NULL is harmless. */
void rp_copiers_destroy(struct rp_copiers *copiers);

/* As memcpy, for one caller at a time. */
void rp_copiers_copy(struct rp_copiers *copiers, void *to, const void *from, size_t size);
