/* Every step of the tile kernel. */
#pragma once

#include "kernels/cuda/tile/steps/absorb.cuh"
#include "kernels/cuda/tile/steps/baseline.cuh"
#include "kernels/cuda/tile/steps/burst.cuh"
#include "kernels/cuda/tile/steps/columns.cuh"
#include "kernels/cuda/tile/steps/convolve.cuh"
#include "kernels/cuda/tile/steps/elementwise.cuh"
#include "kernels/cuda/tile/steps/fft.cuh"
#include "kernels/cuda/tile/steps/filter.cuh"
#include "kernels/cuda/tile/steps/line_fit.cuh"
#include "kernels/cuda/tile/steps/map.cuh"
#include "kernels/cuda/tile/steps/median.cuh"
#include "kernels/cuda/tile/steps/partial_sums.cuh"
#include "kernels/cuda/tile/steps/reduce.cuh"
#include "kernels/cuda/tile/steps/resample.cuh"
#include "kernels/cuda/tile/steps/unwrap.cuh"
