/* peak2. A team of threads searches a piece of a plane. A small plane is one piece, and a large one takes a
 * second launch, which chooses among its pieces. */
#include "kernels/cuda/primitives/launch.cuh"
#include "kernels/cuda/primitives/vertex.cuh"

namespace
{

/* Of a piece. A plane of a million samples then gives a large GPU a block for each multiprocessor. */
constexpr unsigned MOST_SAMPLES = 32 * BLOCK;

template <class Real> struct Candidate {
    Real value;
    int index; /* in its plane */
};

/* As NumPy's argmax: a NaN is the highest, and the first of equals wins. */
template <class Real> __device__ Candidate<Real> higher(Candidate<Real> a, Candidate<Real> b)
{
    return isnan(a.value) || a.value > b.value || (a.value == b.value && a.index < b.index) ? a : b;
}

template <class Real, class At> __device__ Candidate<Real> highest(Team<> team, int count, At at)
{
    Candidate<Real> own = {-INFINITY, INT32_MAX};
    each_column(team, count, [&](int j) { own = higher(own, at(j)); });
    const Real most = team.reduce(own.value, Larger());
    return {most, team.reduce(own.value == most ? own.index : INT32_MAX, Earlier())};
}

template <class Real> struct Search {
    const Real *planes;
    int height, width, pieces;
    Coordinates down, across;
    bool refines;
    Candidate<Real> *candidates; /* one for each piece */
    Real *results;

    __device__ const Real *plane_at(uint64_t plane) const
    {
        return planes + plane * unsigned(height * width);
    }

    __device__ void report(uint64_t plane, Candidate<Real> peak) const
    {
        Real *result = results + plane * RP_PEAK2_COLUMNS;
        if (isnan(peak.value)) {
            result[RP_PEAK2_Y] = result[RP_PEAK2_X] = result[RP_PEAK2_VALUE] = peak.value;
            return;
        }
        const int i = peak.index / width, j = peak.index % width;
        const Real *top = plane_at(plane) + peak.index;
        const auto refined = [&](int at, int count, int stride) {
            return refines && at > 0 && at + 1 < count ? vertex_of(top[-stride], *top, top[stride])
                                                       : Vertex<Real>{};
        };
        const Vertex<Real> y = refined(i, height, width), x = refined(j, width, 1);
        result[RP_PEAK2_Y] = Real(down[i] + y.shift * down.step);
        result[RP_PEAK2_X] = Real(across[j] + x.shift * across.step);
        result[RP_PEAK2_VALUE] = peak.value + y.rise + x.rise;
    }
};

/* The last block's spare teams repeat the last piece, and store nothing. */
template <class Real>
__global__ __launch_bounds__(BLOCK) void search_pieces(Search<Real> search, uint64_t count, int team_size)
{
    const Team<> team(team_size);
    const uint64_t number = (uint64_t(blockIdx.x) * BLOCK + threadIdx.x) / team_size;
    const uint64_t piece = least(number, count - 1), plane = piece / unsigned(search.pieces);
    const int first = int(piece - plane * search.pieces) * MOST_SAMPLES;
    const Real *samples = search.plane_at(plane) + first;
    const Candidate<Real> peak =
        highest<Real>(team, min(search.height * search.width - first, int(MOST_SAMPLES)), [&](int j) {
            return Candidate<Real>{__ldg(samples + j), first + j};
        });
    if (number != piece || team.lane)
        return;
    if (search.pieces == 1)
        search.report(plane, peak);
    else
        search.candidates[piece] = peak;
}

/* A block for each plane. */
template <class Real> __global__ __launch_bounds__(BLOCK) void choose_piece(Search<Real> search)
{
    const Candidate<Real> *candidates = search.candidates + uint64_t(blockIdx.x) * search.pieces;
    const Candidate<Real> peak =
        highest<Real>(Team<>(BLOCK), search.pieces, [&](int j) { return candidates[j]; });
    if (threadIdx.x == 0)
        search.report(blockIdx.x, peak);
}

uint64_t pieces_of(const rp_step &step)
{
    return rp_divide_up(rp_form_samples(&step.in), MOST_SAMPLES);
}

template <class Real> bool find_peaks(const rp_step &step, rp_cuda_rows *rows, rp_error *error)
{
    const Search<Real> search = {static_cast<const Real *>(rows->data),
                                 int(step.in.height),
                                 int(step.in.length),
                                 int(pieces_of(step)),
                                 {step.in.down_start, step.in.down_step},
                                 {step.in.start, step.in.step},
                                 step.refines,
                                 static_cast<Candidate<Real> *>(rows->work),
                                 static_cast<Real *>(rows->spare)};
    const uint64_t count = rows->count * search.pieces;
    const uint64_t team = rp_min(rp_cuda_team_size(rp_form_samples(&step.in) * sizeof(Real)), BLOCK);
    search_pieces<<<rp_divide_up(count * team, BLOCK), BLOCK, 0, rows->stream>>>(search, count, int(team));
    if (search.pieces > 1)
        choose_piece<<<rows->count, BLOCK, 0, rows->stream>>>(search);
    rp_cuda_swap(rows);
    return rp_cuda_launched(error);
}

} // namespace

uint64_t rp_cuda_peak2_work(const rp_cuda_step *ready, uint64_t count, bool)
{
    const uint64_t pieces = pieces_of(*ready->step);
    return pieces > 1 ? count * pieces * sizeof(Candidate<double>) : 0;
}

bool rp_cuda_peak2(const rp_cuda_step *ready, rp_cuda_rows *rows, rp_error *error)
{
    return BY_PRECISION(rows, find_peaks, *ready->step, rows, error);
}
