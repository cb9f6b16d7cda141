/* The tile kernel's instructions, as both the host and the kernel know them. */
#pragma once

#include "kernels/chain/plan.h"

/* An instruction's code is its step's kernel, or one of these parts of a transform, of burst or
 * of convolve. */
enum {
    RP_CUDA_PAD = RP_KERNEL_END, /* cuts or pads a row to the transform's length */
    RP_CUDA_JOIN,                /* turns a real row's bins into points to transform */
    RP_CUDA_PASS,                /* the butterflies of one radix, in a forward complex transform */
    RP_CUDA_SPLIT,               /* turns transformed points into a real row's bins */
    RP_CUDA_ONE_SIDE,            /* turns a row's bins into points whose transform is its analytic signal */
    RP_CUDA_CLEAR_DC,
    RP_CUDA_BURST_KEEP,
    RP_CUDA_BURST_BAND,
    RP_CUDA_BURST_GATE,
    RP_CUDA_BURST_FIT,
    RP_CUDA_MAP_NAMED, /* a map that makes one value of several named columns */
    RP_CUDA_WIDE_MEDFILT,
    RP_CUDA_CONVOLVE_TAPS,
    RP_CUDA_CONVOLVE_PRODUCT,
    RP_CUDA_CONVOLVE_CUT,
    RP_CUDA_CODE_END,
};

/* What an instruction must see at once. */
enum rp_cuda_scope {
    RP_CUDA_BY_ELEMENT = 1 << 0, /* one sample, in a register */
    RP_CUDA_BY_COLUMN = 1 << 1,  /* any of a row's samples, though each of its results stands alone */
    RP_CUDA_BY_ROW = 1 << 2,     /* a whole row, which its team's threads work on together */
    RP_CUDA_IN_TILE = 1 << 3,    /* the same, and only in shared memory */
    RP_CUDA_LOADS = 1 << 4,      /* neighbouring rows, so it begins a segment */
    RP_CUDA_STORES = 1 << 5,     /* all the rows, so it ends one */
    RP_CUDA_IN_PARTS = 1 << 6,   /* it has transforms, and becomes several instructions */
    RP_CUDA_ALONE = 1 << 7,      /* a whole chunk, in launches of its own */
    RP_CUDA_RECURRENCE = 1 << 8, /* a piece of a row, and the state that earlier pieces leave */
    RP_CUDA_REDUCTION = 1 << 9,  /* any share of a row's columns, and sums or extremes of them all */
    RP_CUDA_GATHERS = 1 << 10,   /* all the job's planes: see gathering.h */
};

/* In one segment. They travel in the kernel's arguments, which may take 4 KiB. */
#define RP_CUDA_MOST_INSTRUCTIONS 24

/* The room that burst keeps for each row beside its samples, in real values. */
#define RP_CUDA_KEPT_VALUES 8

/* Up to this size, a window is quicker to scan in a tile than to send through medfilt.cu. */
#define RP_CUDA_WIDEST_SCANNED 127

/* In double, a larger radix is only for a prime: the registers would not hold it. */
#define RP_CUDA_LARGEST_RADIX 16
#define RP_CUDA_HAS_RADIX(radix, is_double) ((radix) <= 8 || (radix) == 11 || (radix) == 13 || !(is_double))
