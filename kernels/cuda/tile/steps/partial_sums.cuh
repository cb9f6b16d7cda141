/* bin and cumsum. A complex row is two real ones, interleaved. */
#pragma once

#include "kernels/cuda/tile/step.cuh"

/* A large bin is added up in blocks, and those in double. */
BY_COLUMN(RP_KERNEL_BIN)
{
    constexpr int BLOCK_COLUMNS = 64;
    const int size = step.bin_size, parts = step.is_complex ? 2 : 1;
    row.each_rolled(step.out_length, [&](int j) {
#pragma unroll 1
        for (int part = 0; part < parts; part++) {
            const Row<Real> in = {static_cast<Real *>(row.data) + j * size * parts + part, size, parts};
            double sum = 0;
#pragma unroll 1
            for (int start = 0; start < size; start += BLOCK_COLUMNS) {
                Real block = 0;
                for (int i = start; i < min(start + BLOCK_COLUMNS, size); i++)
                    block += in[i];
                sum += block;
            }
            row.template out<Real>()[j * parts + part] = Real(sum * (1.0 / size));
        }
    });
}

/* As in unwrap, a thread takes a run of neighbouring columns, so the team adds up only once for each run. */
RECURRENCE(RP_KERNEL_CUMSUM)
{
    constexpr int LONGEST_RUN = 33;
    const int length = row.ends_row(step) ? step.length : row.end, parts = step.is_complex ? 2 : 1;
    const int threads = row.team.size(), run = min(((length - row.begin - 1) / threads + 1) | 1, LONGEST_RUN);
#pragma unroll 1
    for (int part = 0; part < parts; part++) {
        const Row<Real> in = {static_cast<Real *>(row.data) + part, length, parts};
        const Row<Real> out = {static_cast<Real *>(row.spare) + part, length, parts};
        double carry = 0;
        for (int piece = 0; piece < row.earlier_pieces.length; piece++)
            carry += row.earlier_pieces[piece].parts[part][0];
        double last = carry;
#pragma unroll 1
        for (int start = row.begin; start < length; start += run * threads) {
            const int begin = start + row.team.lane * run, end = min(begin + run, length);
            double own = 0;
            for (int j = begin; j < end; j++)
                own += in[j];
            double sum = row.team.previous(row.team.running_sum(own, carry), last);
            for (int j = begin; j < end && !row.survey; j++)
                out[j] = Real(sum += in[j]);
        }
        if (row.survey && row.team.lane == 0)
            row.survey->parts[part][0] = carry;
    }
}
