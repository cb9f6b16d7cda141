/* Conversion of operands and totals, which are small enough for the engine to do on the host. */
#pragma once

#include "common/array.h"

/* Turns a (rows, columns) matrix in Fortran order into one in C order, in single or double precision. With
 * one row, that converts a plain run of samples. */
void rp_convert(void *to, bool is_double, const void *from, enum rp_type type, uint64_t rows,
                uint64_t columns);
