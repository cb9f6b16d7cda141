/* What the built-in models' guesses share. They are written in the manner of samples.h.
 *
 * Each model is an offset and a multiple of a shape, which linear least squares gives for any one shape. So a
 * guess tries a few shapes, and keeps the one that explains most of the row. */
#pragma once

#include "kernels/chain/fits/samples.h"

struct rp_fit_guess {
    vec values[RP_FIT_MOST_GUESSED];
    vec explained; /* the fall in the sum of squares, from that about the mean */
};

/* What the settings say of where to look. */
struct rp_fit_hints {
    bool may_rise, may_fall; /* the amplitude's bounds allow that sign */
    /* Of the two parameters after the amplitude: their bounds, or their start if they have one. */
    struct rp_fit_extent first, second;
};

/* The highest value so far, and where it is. */
struct rp_fit_summit {
    vec height, x, y;
};

FIT_INLINE vec rp_fit_within(vec value, struct rp_fit_extent extent)
{
    return smaller(larger(value, extent.least), extent.most);
}

FIT_INLINE mask rp_fit_is_within(vec value, struct rp_fit_extent extent)
{
    return (value >= extent.least) & (value <= extent.most);
}

/* Of x, or of y, over the samples that count. */
FIT_INLINE struct rp_fit_extent rp_fit_extent_of(const fit_row *row, bool is_down)
{
    struct rp_fit_extent own = rp_fit_no_extent();
    FIT_EACH (row, j)
        rp_fit_extend(&own, fit_weight(row, j) > 0, is_down ? fit_y(row, j) : fit_x(row, j));
    return rp_fit_team_extent(row, own);
}

FIT_INLINE struct rp_fit_summit rp_fit_choose_summit(mask where, struct rp_fit_summit then,
                                                     struct rp_fit_summit otherwise)
{
    const struct rp_fit_summit chosen = {choose(where, then.height, otherwise.height),
                                         choose(where, then.x, otherwise.x),
                                         choose(where, then.y, otherwise.y)};
    return chosen;
}

FIT_INLINE void rp_fit_climb(struct rp_fit_summit *summit, mask may, vec height, vec x, vec y)
{
    const struct rp_fit_summit here = {height, x, y};
    *summit = rp_fit_choose_summit(may & (height > summit->height), here, *summit);
}

FIT_INLINE struct rp_fit_guess rp_fit_no_guess(void)
{
    struct rp_fit_guess none;
    FIT_FOR (i, RP_FIT_MOST_GUESSED)
        none.values[i] = splat(1);
    none.explained = splat(-1);
    return none;
}

FIT_INLINE struct rp_fit_guess rp_fit_choose_guess(mask where, struct rp_fit_guess then,
                                                   struct rp_fit_guess otherwise)
{
    FIT_FOR (i, RP_FIT_MOST_GUESSED)
        then.values[i] = choose(where, then.values[i], otherwise.values[i]);
    then.explained = choose(where, then.explained, otherwise.explained);
    return then;
}
