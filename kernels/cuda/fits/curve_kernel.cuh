/* A team of threads takes a row through the whole of a fit: the guess, the iterations and the errors.
 *
 * The teams of a warp take each sweep together until the last has finished, so that no shuffle is divergent.
 * A launch makes a limited number of sweeps. Rows that need more pause, and a later launch resumes them. */
#pragma once

#include "kernels/cuda/fits/curve_method.cuh"

/* All that a row keeps from one sweep to the next. */
template <int ROOM> struct Progress {
    typename Method<ROOM>::rp_fit_search search;
    double freedom, weight, energy, cost_to_beat; /* of its rp_fit_problem */
    double origin;                                /* of its FitRow */
    double second[RP_FIT_MOST_GUESSED];           /* a built-in model's other guess */
    double result[ROOM];                          /* the best parameters so far, if the curve is wanted */
    bool is_searching, has_second, is_rival, has_result;
};

template <int ROOM> class RowFit : Method<ROOM>
{
    using Shared = Method<ROOM>;
    static constexpr bool IS_FEW = ROOM <= FEW_PARAMETERS;

    const FitLaunch &launch;
    const FitLayout layout;
    Progress<ROOM> &progress;
    Sums<ROOM> &sums;
    double *const factors;
    const int piece;
    const uint64_t number; /* among the launch's rows. Teams past the last only keep their warp whole */
    FitRow row;

    ON_GPU bool has_row() const
    {
        return number < launch.rows;
    }

    ON_GPU bool writes() const
    {
        return has_row() && row.team.lane == 0;
    }

    /* Each thread changes its own copy of the progress, or one thread changes the shared one. */
    template <class Change> ON_GPU void update(Change change)
    {
        if (!IS_FEW)
            __syncwarp();
        if (IS_FEW || row.team.lane == 0)
            change();
        if (!IS_FEW)
            __syncwarp();
    }

    ON_GPU typename Shared::rp_fit_problem problem() const
    {
        /* Many parameters' loops are too long to unroll, so their count is no constant. */
        const int count = IS_FEW ? layout.count : launch.layout.count;
        return {layout.model,     count,
                launch.limit,     bool(layout.is_poisson),
                launch.linear,    launch.tolerance,
                launch.low,       launch.high,
                progress.freedom, progress.weight,
                progress.energy,  progress.cost_to_beat,
                factors};
    }

    ON_GPU void put(int column, double value) const
    {
        const uint64_t at = row.index * (layout.gives_curve ? layout.length : 2 * layout.count + 2) + column;
        if (layout.is_double)
            static_cast<double *>(launch.out)[at] = value;
        else
            static_cast<float *>(launch.out)[at] = float(value);
    }

    ON_GPU typename Shared::rp_fit_extent hint(int i) const
    {
        const double start = launch.starts[i].at(row.index, 0, 0);
        if (launch.starts[i].source == RP_ABSENT)
            return {launch.low[i], launch.high[i]};
        return {start, start};
    }

    ON_GPU void begin_search(const double *guess)
    {
        const auto posed = problem();
        FIT_FOR (i, posed.count) {
            const FitInput &start = launch.starts[i];
            const bool is_guessed =
                layout.model != RP_FIT_FORMULA && i < RP_FIT_MOST_GUESSED && start.source == RP_ABSENT;
            progress.search.trial[i] = is_guessed ? guess[i] : start.at(row.index, 0, 0);
        }
        Shared::rp_fit_begin(&posed, &progress.search);
    }

    ON_GPU void start()
    {
        if (layout.has_origin)
            row.origin = Shared::rp_fit_origin(&row, layout.model);
        const auto survey =
            Shared::rp_fit_survey_row(&row, layout.model, layout.is_poisson, launch.free_count);
        typename Shared::rp_fit_starts starts = {};
        if (IS_FEW && layout.model != RP_FIT_FORMULA) {
            const typename Shared::rp_fit_hints hints = {launch.high[RP_FIT_AMPLITUDE] > 0,
                                                         launch.low[RP_FIT_AMPLITUDE] < 0, hint(1), hint(2)};
            starts = Shared::rp_fit_guess_starts(&row, &survey, layout.model, layout.is_poisson, &hints);
        }
        update([&]() INLINED {
            progress.freedom = survey.freedom;
            progress.weight = survey.weight;
            progress.energy = survey.energy;
            progress.cost_to_beat = FIT_HUGE;
            progress.has_result = false;
            progress.origin = row.origin;
            progress.is_searching = has_row() && survey.freedom > 0;
            progress.has_second = starts.second.explained > 0;
            progress.is_rival = starts.is_rival;
            FIT_FOR (i, RP_FIT_MOST_GUESSED)
                progress.second[i] = starts.second.values[i];
            begin_search(starts.first.values);
        });
        if (writes() && !layout.gives_curve) {
            FIT_FOR (i, 2 * layout.count + 2)
                put(i, i <= 2 * layout.count ? NAN : 0);
        }
    }

    /* Keeps the search's result if it is the best so far, and begins the second if that is worth trying. */
    ON_GPU void end_search()
    {
        const auto posed = problem();
        auto &search = progress.search;
        double errors[ROOM];
        if (Shared::rp_fit_conclude(&posed, &search, errors)) {
            progress.has_result = true;
            if (layout.gives_curve) {
                FIT_FOR (i, posed.count)
                    progress.result[i] = search.trial[i];
            } else if (writes()) {
                const double rms = Shared::rp_fit_report(&posed, &search, row.origin, errors);
                FIT_FOR (i, posed.count) {
                    put(i, search.trial[i]);
                    put(posed.count + i, errors[i]);
                }
                put(2 * posed.count, rms);
                put(2 * posed.count + 1, 1);
            }
        }
        progress.cost_to_beat = search.sums.cost;
        progress.is_searching = progress.has_second && (progress.is_rival || !progress.has_result);
        progress.has_second = false;
        if (progress.is_searching)
            begin_search(progress.second);
    }

    ON_GPU bool is_on_pieces() const
    {
        return layout.pieces > 1 && (launch.task == SWEEP_PIECES || launch.task == DRAW_PIECES);
    }

    /* The pieces of a row are interleaved. */
    ON_GPU SweepShare share_before(int end) const
    {
        return {piece * layout.team + row.team.lane, layout.pieces * layout.team, end};
    }

    ON_GPU double *sums_of_pieces() const
    {
        return launch.shares + number * layout.pieces * Sums<ROOM>::END;
    }

    ON_GPU void iterate()
    {
        bool has_ended = false;
        for (int left = launch.sweeps; left && __any_sync(WHOLE_WARP, progress.is_searching); left--) {
            const SweepShare share = share_before(progress.is_searching && !has_ended ? row.length : 0);
            if (layout.pieces > 1 && launch.task == RESUME_FITS)
                sums.add_pieces(row, sums_of_pieces());
            else
                sums.sweep(row, share, progress.search.trial);
            if (is_on_pieces())
                return sums.store(row, sums_of_pieces() + piece * Sums<ROOM>::END);
            update([&]() INLINED {
                const auto posed = problem();
                if (progress.is_searching && !has_ended)
                    has_ended = !Shared::rp_fit_advance(&posed, &progress.search, &sums);
            });
            /* A warp's searches conclude together, which costs no more than one does. */
            const bool is_waiting = IS_FEW ? has_ended || !progress.is_searching : true;
            if (left == 1 || __all_sync(WHOLE_WARP, is_waiting))
                update([&]() INLINED {
                    if (has_ended)
                        end_search();
                    has_ended = false;
                });
        }
    }

    ON_GPU void draw() const
    {
        const SweepShare share = share_before(has_row() ? row.length : 0);
        const bool has_result = progress.has_result;
        Program program(row, progress.result);
#pragma unroll 1
        for (int j = share.first; j < share.end; j += share.stride)
            put(j, has_result ? program.evaluate(row, j) : NAN);
    }

    ON_GPU void copy(Progress<ROOM> &to, const Progress<ROOM> &from) const
    {
        if constexpr (IS_FEW) {
            to = from;
        } else {
            for (int i = row.team.lane; i < int(sizeof to / sizeof(uint64_t)); i += WARP)
                reinterpret_cast<uint64_t *>(&to)[i] = reinterpret_cast<const uint64_t *>(&from)[i];
            __syncwarp();
        }
    }

  public:
    ON_GPU RowFit(const FitLaunch &launch, Progress<ROOM> &progress, Sums<ROOM> &sums, double *factors)
        : launch(launch), layout(layout_of(launch)), progress(progress), sums(sums), factors(factors),
          piece(is_on_pieces() ? blockIdx.x % layout.pieces : 0),
          number(is_on_pieces() ? blockIdx.x / layout.pieces
                                : blockIdx.x * (layout.threads / layout.team) + threadIdx.x / layout.team),
          row(launch, layout, launch.first + least(number, launch.rows - 1))
    {
    }

    ON_GPU void run()
    {
        Progress<ROOM> *paused = static_cast<Progress<ROOM> *>(launch.paused);
        if (!layout.may_pause || launch.task == START_FITS)
            start();
        else if (has_row())
            copy(progress, paused[number]);
        else
            progress.is_searching = false;

        row.origin = progress.origin;
        iterate();
        const bool draws = layout.pieces > 1 ? launch.task == DRAW_PIECES : !progress.is_searching;
        if (layout.gives_curve && draws)
            draw();
        if (!layout.may_pause || is_on_pieces())
            return;
        row.team.sync(); /* for all have now read it */
        if (IS_FEW ? writes() : has_row())
            copy(paused[number], progress);
        if (writes() && progress.is_searching)
            *launch.flag = 1;
    }
};

template <int ROOM> ON_GPU void fit_rows(const FitLaunch &launch)
{
    if constexpr (ROOM <= FEW_PARAMETERS) {
        Progress<ROOM> progress = {};
        Sums<ROOM> sums;
        double factors[FIT_AT(ROOM, 0)];
        RowFit<ROOM>(launch, progress, sums, factors).run();
    } else {
        __shared__ Progress<ROOM> progress;
        __shared__ Sums<ROOM> sums;
        __shared__ double factors[FIT_AT(ROOM, 0)];
        RowFit<ROOM>(launch, progress, sums, factors).run();
    }
}

#ifdef RP_LAYOUT

/* The bounds cap a small model's registers at 168, which gives each of a multiprocessor's schedulers three
 * warps. */
constexpr int RESIDENT_BLOCKS = COMPILED.layout.count <= 4 ? 12 * WARP / COMPILED.layout.threads : 1;

extern "C" __global__
__launch_bounds__(COMPILED.layout.threads,
                  RESIDENT_BLOCKS) void compiled_kernel(const __grid_constant__ FitLaunch launch)
{
    fit_rows<COMPILED.layout.count>(launch);
}

#else

template <int ROOM>
__global__ __launch_bounds__(LARGEST_FIT_BLOCK, 1) void fit_kernel(const __grid_constant__ FitLaunch launch)
{
    fit_rows<ROOM>(launch);
}

#endif
