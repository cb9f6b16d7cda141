#pragma once

#include <sched.h>
#include <stddef.h>
#include <stdint.h>
#include <time.h>

#define RP_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define RP_CONTAINER(pointer, type, member) ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

#define RP_KIB (UINT64_C(1) << 10)
#define RP_MIB (UINT64_C(1) << 20)
#define RP_GIB (UINT64_C(1) << 30)

#define RP_NS_PER_MS UINT64_C(1000000)

static inline uint64_t rp_min(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t rp_max(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static inline uint64_t rp_divide_up(uint64_t value, uint64_t unit)
{
    return value / unit + (value % unit != 0);
}

static inline uint64_t rp_round_up(uint64_t value, uint64_t unit)
{
    return rp_divide_up(value, unit) * unit;
}

static inline uint64_t rp_now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

/* Those that this process may run on. */
static inline unsigned rp_core_count(void)
{
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) == 0 ? (unsigned)CPU_COUNT(&cores) : 1;
}
