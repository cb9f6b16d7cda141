#include "kernels/cpu/isa.h"

#include <string.h>

extern const struct rp_variant rp_variant_avx512_f32, rp_variant_avx512_f64;
extern const struct rp_variant rp_variant_avx2_f32, rp_variant_avx2_f64;
extern const struct rp_variant rp_variant_baseline_f32, rp_variant_baseline_f64;
extern const struct rp_variant rp_variant_scalar_f32, rp_variant_scalar_f64;

static bool always(void)
{
    return true;
}

#if defined RP_BUILT_AVX2 || defined RP_BUILT_AVX512
static bool has_avx2(void)
{
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}
#endif

#ifdef RP_BUILT_AVX512
static bool has_avx512(void)
{
    return has_avx2() && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
           __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
}
#endif

/* The best comes first. */
static const struct rp_isa isas[] = {
#ifdef RP_BUILT_AVX512
    {"avx512", has_avx512, {&rp_variant_avx512_f32, &rp_variant_avx512_f64}},
#else
    {.name = "avx512"},
#endif
#ifdef RP_BUILT_AVX2
    {"avx2", has_avx2, {&rp_variant_avx2_f32, &rp_variant_avx2_f64}},
#else
    {.name = "avx2"},
#endif
#ifdef RP_BUILT_BASELINE
    {"baseline", always, {&rp_variant_baseline_f32, &rp_variant_baseline_f64}},
#else
    {.name = "baseline"},
#endif
    {"scalar", always, {&rp_variant_scalar_f32, &rp_variant_scalar_f64}},
};

const struct rp_isa *rp_isa_scalar(void)
{
    return &isas[RP_COUNT(isas) - 1];
}

const struct rp_isa *rp_isa_narrower(const struct rp_isa *isa)
{
    while (++isa < isas + RP_COUNT(isas))
        if (isa->is_present && isa->is_present())
            return isa;
    return NULL;
}

const struct rp_isa *rp_isa_find(const char *name, struct rp_error *error)
{
    const bool automatic = !name || !strcmp(name, "auto");
    for (const struct rp_isa *isa = isas; isa < isas + RP_COUNT(isas); isa++) {
        if (!automatic && strcmp(name, isa->name) != 0)
            continue;
        if (isa->is_present && isa->is_present())
            return isa;
        if (!automatic) {
            rp_error_set(error, RP_INVALID, "this %s lacks the instruction set %s",
                         isa->is_present ? "processor" : "build", name);
            return NULL;
        }
    }
    rp_error_set(error, RP_INVALID,
                 "no instruction set \"%s\"; the choices are auto, avx512, avx2, baseline and scalar", name);
    return NULL;
}
