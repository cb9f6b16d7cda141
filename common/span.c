#include "common/span.h"

unsigned rp_span_blocks(const struct rp_span *span, struct rp_block blocks[RP_SPAN_MAX_BLOCKS])
{
    unsigned count = 0;
    for (uint64_t row = 0; row < span->count;) {
        const struct rp_row_place place = rp_span_locate(span, row);
        uint64_t rows = span->count - row;
        if (span->packed || place.neighbours == span->inner) {
            rows -= span->packed ? 0 : rows % span->inner;
            blocks[count++] = (struct rp_block){place.offset, 1, rows * span->length, rows * span->length};
        } else {
            rows = place.neighbours;
            blocks[count++] = (struct rp_block){place.offset, span->length, rows, place.stride};
        }
        row += rows;
    }
    return count;
}
