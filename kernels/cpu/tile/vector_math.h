/* The C library's functions, on every lane: vector_sin, and so on. */
#pragma once

#include "kernels/cpu/tile/vector.h"

#if RP_LANES > 1 && defined(__x86_64__)
/* glibc's libmvec, by the names that the vector ABI gives its functions. */
#if VECTOR_BYTES == 64
#define ABI_PREFIX "_ZGVeN" BY_PRECISION("16", "8")
#elif VECTOR_BYTES == 32
#define ABI_PREFIX "_ZGVdN" BY_PRECISION("8", "4")
#else
#define ABI_PREFIX "_ZGVbN" BY_PRECISION("4", "2")
#endif
#define UNARY(name) vec vector_##name(vec) __asm__(ABI_PREFIX "v_" #name BY_PRECISION("f", ""));
#define BINARY(name) vec vector_##name(vec, vec) __asm__(ABI_PREFIX "vv_" #name BY_PRECISION("f", ""));
#else
#define UNARY(name)                                                               \
    static inline vec vector_##name(vec a)                                        \
    {                                                                             \
        for (size_t lane = 0; lane < LANES; lane++)                               \
            lanes_of(&a)[lane] = BY_PRECISION(name##f, name)(lanes_of(&a)[lane]); \
        return a;                                                                 \
    }
#define BINARY(name)                                                                                  \
    static inline vec vector_##name(vec a, vec b)                                                     \
    {                                                                                                 \
        for (size_t lane = 0; lane < LANES; lane++)                                                   \
            lanes_of(&a)[lane] = BY_PRECISION(name##f, name)(lanes_of(&a)[lane], lanes_of(&b)[lane]); \
        return a;                                                                                     \
    }
#endif

UNARY(sin)
UNARY(cos)
UNARY(tan)
UNARY(atan)
UNARY(tanh)
UNARY(erf)
UNARY(exp)
UNARY(expm1)
UNARY(log)
UNARY(log10)
BINARY(pow)
BINARY(atan2)

#undef UNARY
#undef BINARY
