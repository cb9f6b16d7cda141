/* Every step of the tile kernel. */
#pragma once

#include "kernels/cuda/steps/absorb.cuh"
#include "kernels/cuda/steps/burst.cuh"
#include "kernels/cuda/steps/center.cuh"
#include "kernels/cuda/steps/columns.cuh"
#include "kernels/cuda/steps/convolve.cuh"
#include "kernels/cuda/steps/elementwise.cuh"
#include "kernels/cuda/steps/fft.cuh"
#include "kernels/cuda/steps/filter.cuh"
#include "kernels/cuda/steps/fit.cuh"
#include "kernels/cuda/steps/map.cuh"
#include "kernels/cuda/steps/median.cuh"
#include "kernels/cuda/steps/partial_sums.cuh"
#include "kernels/cuda/steps/reduce.cuh"
#include "kernels/cuda/steps/resample.cuh"
#include "kernels/cuda/steps/unwrap.cuh"
