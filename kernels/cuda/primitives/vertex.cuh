/* How peak and peak2 refine a position. */
#pragma once

#include "kernels/cuda/primitives/arithmetic.cuh"

/* The top of a parabola: how many samples from the highest one it lies, and how far above it. */
template <class Real> struct Vertex {
    Real shift, rise;
};

/* Both are 0 where no parabola goes through the three. */
template <class Real> __device__ Vertex<Real> vertex_of(Real before, Real top, Real after)
{
    const Real ascent = top - before, descent = top - after;
    const Real shift = (ascent - descent) / (2 * (ascent + descent));
    return isfinite(shift) ? Vertex<Real>{shift, shift * (ascent - descent) / 4} : Vertex<Real>{};
}
