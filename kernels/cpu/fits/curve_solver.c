/* Fits the rows of a vector by method.h. They share each sweep, and each lane has a search of its own. */
#include "kernels/cpu/fits/curve_sweep.h"

#include "kernels/chain/fits/result.h"
#include "kernels/chain/fits/search.h"
#include "kernels/chain/fits/starts.h"

#define MULTIPLICATION_NS 0.5

struct curve_solver {
    const struct rp_curve_rows *rows;
    struct rp_fit_problem problems[RP_LANES];
    struct rp_fit_search searches[RP_LANES];
    double factors[FIT_AT(FIT_ROOM, 0)];
    vec origin;                    /* what has been taken off x */
    vec columns[2 * FIT_ROOM + 2]; /* for a curve, only its parameters and `converged` */
};

static void hide_unweighted(const struct rp_curve_rows *rows)
{
    const struct rp_wide_series weights = rows->inputs[RP_FIT_WEIGHTS];
    for (size_t j = 0; j < rows->step->in.length; j++) {
        vec *weight = &weights.values[j * weights.pitch];
        *weight = larger(*weight, splat(0));
        rows->samples[j] = choose(*weight > 0, rows->samples[j], splat(0));
    }
}

static vec take_off_origin(const struct rp_curve_rows *rows, const fit_row *row)
{
    const vec origin = rp_fit_origin(row, (int)rows->step->fit->model);
    for (int j = 0; j < row->length; j++)
        rows->inputs[RP_FIT_X].values[j] -= origin;
    return origin;
}

static vec given_start(const struct rp_curve_rows *rows, int i)
{
    const struct rp_fit_start *start = &rows->step->fit->starts[i];
    return start->source == RP_START_OPERAND ? *rows->inputs[start->input].values : splat(start->number);
}

static struct rp_fit_extent hint_for(const struct rp_curve_rows *rows, int i)
{
    const struct rp_fit *fit = rows->step->fit;
    return fit->starts[i].source ? (struct rp_fit_extent){given_start(rows, i), given_start(rows, i)}
                                 : (struct rp_fit_extent){splat(fit->low[i]), splat(fit->high[i])};
}

/* The commonest models have loops of their own, with no tests in them. */
static struct rp_fit_starts guess_curves(const struct rp_curve_rows *rows, const fit_row *row,
                                         const struct rp_fit_survey *survey)
{
    const struct rp_fit *fit = rows->step->fit;
    const struct rp_fit_hints hints = {fit->high[RP_FIT_AMPLITUDE] > 0, fit->low[RP_FIT_AMPLITUDE] < 0,
                                       hint_for(rows, 1), hint_for(rows, 2)};
    switch (fit->model) {
    case RP_FIT_GAUSS:
        return rp_fit_guess_starts(row, survey, RP_FIT_GAUSS, fit->is_poisson, &hints);
    case RP_FIT_SPOT:
        return rp_fit_guess_starts(row, survey, RP_FIT_SPOT, fit->is_poisson, &hints);
    default:
        return rp_fit_guess_starts(row, survey, (int)fit->model, fit->is_poisson, &hints);
    }
}

static bool advance_lane(struct curve_solver *solver, size_t lane, const struct rp_curve_sums *all)
{
    const int count = solver->problems[lane].count;
    struct rp_fit_sums sums;
    sums.cost = LANE(all->cost, lane);
    sums.squares = LANE(all->squares, lane);
    for (int i = 0; i < count; i++)
        sums.pull[i] = LANE(all->pull[i], lane);
    for (int i = 0; i < FIT_AT(count, 0); i++)
        sums.curvature[i] = LANE(all->curvature[i], lane);
    rp_checkpoint(MULTIPLICATION_NS * (100 + count * count * count));
    return rp_fit_advance(&solver->problems[lane], &solver->searches[lane], &sums);
}

static void conclude_lane(struct curve_solver *solver, size_t lane)
{
    struct rp_fit_problem *problem = &solver->problems[lane];
    struct rp_fit_search *search = &solver->searches[lane];
    const int count = problem->count;
    double errors[FIT_ROOM];
    const bool has_converged = rp_fit_conclude(problem, search, errors);
    problem->cost_to_beat = search->sums.cost;
    if (!has_converged)
        return;
    const double rms = solver->rows->step->fit->gives_curve
                           ? 0
                           : rp_fit_report(problem, search, LANE(solver->origin, lane), errors);
    vec *column = solver->columns;
    for (int i = 0; i < count; i++)
        lanes_of(column++)[lane] = search->trial[i];
    for (int i = 0; i < count; i++)
        lanes_of(column++)[lane] = errors[i];
    lanes_of(column++)[lane] = rms;
    lanes_of(column)[lane] = 1;
}

/* `guess` is NULL for a formula. */
static void search_lanes(struct curve_solver *solver, unsigned lanes, const struct rp_fit_guess *guess)
{
    const struct rp_fit *fit = solver->rows->step->fit;
    vec trial[FIT_ROOM];
    for (int i = 0; i < fit->count; i++)
        trial[i] = guess && !fit->starts[i].source ? guess->values[i] : given_start(solver->rows, i);
    for (size_t lane = 0; lane < LANES; lane++) {
        for (int i = 0; i < fit->count; i++)
            solver->searches[lane].trial[i] = LANE(trial[i], lane);
        rp_fit_begin(&solver->problems[lane], &solver->searches[lane]);
    }
    while (lanes) {
        for (size_t lane = 0; lane < LANES; lane++) {
            /* The C library is slow on what is not finite, so a lane with no search follows one that has. */
            const size_t followed = lanes >> lane & 1 ? lane : (size_t)__builtin_ctz(lanes);
            for (int i = 0; i < fit->count; i++)
                lanes_of(&trial[i])[lane] = solver->searches[followed].trial[i];
        }
        struct rp_curve_sums sums;
        rp_sweep_curves(solver->rows, trial, &sums);
        for (size_t lane = 0; lane < LANES; lane++) {
            if (lanes >> lane & 1 && !advance_lane(solver, lane, &sums)) {
                conclude_lane(solver, lane);
                lanes &= ~(1U << lane);
            }
        }
    }
}

static vec converged_column(const struct curve_solver *solver)
{
    return solver->columns[rp_fit_columns(solver->rows->step->fit) - 1];
}

static void search_from_starts(struct curve_solver *solver, unsigned lanes, struct rp_fit_starts starts)
{
    search_lanes(solver, lanes, &starts.first);
    for (size_t lane = 0; lane < LANES; lane++) {
        const bool has_failed = LANE(converged_column(solver), lane) == 0;
        if (!(LANE(starts.second.explained, lane) > 0 && (has_failed || LANE(starts.is_rival, lane))))
            lanes &= ~(1U << lane);
    }
    if (lanes)
        search_lanes(solver, lanes, &starts.second);
}

static void write_curves(const struct curve_solver *solver)
{
    const struct rp_curve_rows *rows = solver->rows;
    const mask has_converged = converged_column(solver) > 0;
    rp_draw_curves(rows, solver->columns);
    for (size_t j = 0; j < rows->step->in.length; j++)
        rows->result[j] = choose(has_converged, rows->result[j], splat(NAN));
}

void rp_fit_curves(const struct rp_curve_rows *rows)
{
    const struct rp_fit *fit = rows->step->fit;
    const fit_row row = {(int)rows->step->in.length,    (int)fit->width,        rows->samples,
                         rows->inputs[RP_FIT_X].values, rows->inputs[RP_FIT_Y], rows->inputs[RP_FIT_WEIGHTS]};
    if (fit->inputs[RP_FIT_WEIGHTS].use.source)
        hide_unweighted(rows);
    struct curve_solver solver;
    solver.rows = rows;
    solver.origin = fit->has_origin ? take_off_origin(rows, &row) : splat(0);
    const struct rp_fit_survey survey =
        rp_fit_survey_row(&row, (int)fit->model, fit->is_poisson, fit->free_count);

    const int columns = rp_fit_columns(fit);
    for (int i = 0; i < columns; i++)
        solver.columns[i] = splat(i < columns - 1 ? NAN : 0);
    unsigned lanes = 0;
    for (size_t lane = 0; lane < LANES; lane++) {
        solver.problems[lane] = (struct rp_fit_problem){
            .model = (int)fit->model,
            .count = fit->count,
            .limit = fit->limit,
            .is_poisson = fit->is_poisson,
            .linear = fit->linear,
            .tolerance = fit->tolerance,
            .low = fit->low,
            .high = fit->high,
            .freedom = LANE(survey.freedom, lane),
            .weight = LANE(survey.weight, lane),
            .energy = LANE(survey.energy, lane),
            .cost_to_beat = FIT_HUGE,
            .factors = solver.factors,
        };
        lanes |= (unsigned)(solver.problems[lane].freedom > 0) << lane & rows->lanes;
    }

    if (fit->model == RP_FIT_FORMULA)
        search_lanes(&solver, lanes, NULL);
    else if (lanes)
        search_from_starts(&solver, lanes, guess_curves(rows, &row, &survey));
    if (fit->gives_curve)
        write_curves(&solver);
    else
        memcpy(rows->result, solver.columns, (size_t)columns * sizeof(vec));
}
