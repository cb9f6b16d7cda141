/* escape, in launches so short that other chunks pass between them, and a display's watchdog does
 * not mind. */
#include "kernels/cuda/base/checkpoint.h"
#include "kernels/cuda/primitives/launch.cuh"

namespace
{

/* Steps in one launch: of one sample, which come one after another, and of all samples together. */
constexpr uint64_t MOST_STEPS_EACH = 1 << 18, MOST_STEPS = 1 << 30;

/* What a sample carries from one launch to the next. Once it has escaped, it stays where it is. */
template <class Real> struct Orbit {
    Complex<Real> z;
    uint64_t steps;

    __device__ void advance(Complex<Real> c, unsigned most)
    {
        unsigned taken = 0;
        for (; taken < most && power_of(z) <= 4; taken++)
            z = z * z + c;
        steps += taken;
    }
};

uint64_t steps_a_launch(uint64_t samples)
{
    return rp_min(rp_divide_up(MOST_STEPS, samples), MOST_STEPS_EACH);
}

template <class Real> bool escape(const rp_step *step, rp_cuda_rows *rows, rp_error *error)
{
    const Operand start = {{true, step->in.is_complex, false, int(step->in.length), 1}, rows->data, {}};
    const Complex<Real> c = {Real(step->operand.re), Real(step->operand.im)};
    const Matrix<Orbit<Real>> saved(rows->work, step->in.length);
    const Matrix<Real> out(rows->spare, step->in.length);
    const uint64_t limit = step->escape.limit, most = steps_a_launch(rows->count * step->in.length);
    rp_cuda_swap(rows);

    for (uint64_t done = 0; done < limit; done += most) {
        const unsigned steps = unsigned(rp_min(most, limit - done));
        const bool launched =
            fill(out, rows->count, rows->stream, error, [=] __device__(uint64_t row, int j) {
                Orbit<Real> orbit = done ? saved[row][j] : Orbit<Real>{start.at<Complex<Real>>(row, j), 0};
                orbit.advance(c, steps);
                if (done + steps < limit)
                    saved[row][j] = orbit;
                return Real(orbit.steps);
            });
        if (!launched || !rp_cuda_checkpoint(rows, error))
            return false;
    }
    return true;
}

} // namespace

uint64_t rp_cuda_escape_work(const rp_cuda_step *ready, uint64_t count, bool is_double)
{
    const uint64_t samples = count * ready->step->in.length;
    if (ready->step->escape.limit <= steps_a_launch(samples))
        return 0;
    return samples * (is_double ? sizeof(Orbit<double>) : sizeof(Orbit<float>));
}

bool rp_cuda_escape(const rp_cuda_step *ready, rp_cuda_rows *rows, rp_error *error)
{
    return BY_PRECISION(rows, escape, ready->step, rows, error);
}
