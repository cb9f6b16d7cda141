/* The kernels' sources, as embed.py writes them out. */
#pragma once

extern const int rp_cuda_source_count;
extern const char *const rp_cuda_source_names[], *const rp_cuda_sources[];
