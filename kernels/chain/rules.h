/* The rules that operations.def names. */
#pragma once

#include "common/notes.h"
#include "kernels/chain/draft.h"

/* rules/columns.c */
rp_rule rp_rule_coords, rp_rule_slice, rp_rule_band, rp_rule_keep, rp_rule_fftshift, rp_rule_ifftshift,
    rp_rule_flip, rp_rule_pick;
/* A:B, as Python slices so many things. `text` is left at what follows a second colon, or NULL. */
bool rp_parse_ends(char **text, uint64_t length, uint64_t *first, uint64_t *end);

/* rules/rows.c */
rp_rule rp_rule_dc, rp_rule_window, rp_rule_rfft, rp_rule_fft, rp_rule_ifft, rp_rule_irfft;
rp_rule rp_rule_detrend, rp_rule_welch, rp_rule_hilbert, rp_rule_bin, rp_rule_resample;
rp_rule rp_rule_linfit, rp_rule_phasefit, rp_rule_peak, rp_rule_reduce, rp_rule_dot, rp_rule_matmul;
bool rp_check_window_fits(const struct rp_step *step, uint64_t size, struct rp_error *error);
/* The option `order`, of a polynomial. It is 1 if it was left out. */
bool rp_read_order(const struct rp_draft *draft, int most, int *order, struct rp_error *error);
/* `choices` completes "needs KEY to be ...". */
bool rp_use_real_array(struct rp_draft *draft, const char *word, const char *key, const char *choices,
                       struct rp_use *use, struct rp_error *error);

/* rules/filters.c */
rp_rule rp_rule_filter, rp_rule_convolve, rp_rule_smooth, rp_rule_medfilt;
bool rp_check_centred_window(const struct rp_step *step, uint64_t size, struct rp_error *error);

/* rules/burst.c */
rp_rule rp_rule_burst;

/* rules/planes.c */
rp_rule rp_rule_frames, rp_rule_transpose, rp_rule_peak2, rp_rule_unwrap2, rp_rule_level;

/* rules/fbp.c */
rp_rule rp_rule_fbp, rp_rule_fdk;
struct rp_scan;
/* Fills what the options say of the views: all but the filter and the volume, with the middle column for the
 * centre. The angles become the step's operand. Only a cone's operation needs the options sod and sdd. */
bool rp_read_detector(struct rp_draft *draft, bool is_cone, struct rp_scan *scan, struct rp_error *error);
bool rp_set_up_scan(const struct rp_step *step, const double *angles, const double *weights, void *geometry,
                    struct rp_error *error);

/* rules/center.c */
rp_rule rp_rule_center;
bool rp_set_up_centering(const struct rp_step *step, const double *angles, const double *weights,
                         void *geometry, struct rp_error *error);
/* For the rule of a step whose `center` is auto. */
bool rp_need_center(const struct rp_draft *draft, struct rp_error *error);
void rp_review_scan(const void *geometry, void *sample, struct rp_notes *notes);

/* rules/views.c */
rp_rule rp_rule_absorb, rp_rule_rings;

/* rules/render.c */
rp_rule rp_rule_render;
bool rp_set_up_cameras(const struct rp_step *step, const double *operand, const double *weights, void *setup,
                       struct rp_error *error);

/* rules/fit.c */
rp_rule rp_rule_fit;

/* rules/map.c */
rp_rule rp_rule_map;

/* rules/elements.c */
rp_rule rp_rule_to_real, rp_rule_to_complex, rp_rule_real, rp_rule_conj, rp_rule_arithmetic, rp_rule_lut,
    rp_rule_escape;
rp_rule rp_rule_stencil, rp_rule_total;
