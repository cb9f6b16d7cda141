/* Finds a row that is worth looking at. */
#pragma once

#include "client/lib/inspection/row_source.h"

/* The row with the strongest signal, of all rows or, in a large array, of some that are spread over it. The
 * choice does not depend on the order in which the array lies. */
bool rp_choose_row(const struct rp_row_source *source, struct rp_row_index *index, struct rp_error *error);
