#include "daemon/http/part.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "common/util.h"

struct part_title {
    char text[RP_MAX_NAME + 16];
};

static struct part_title title_of(const struct rp_part *part)
{
    struct part_title title;
    snprintf(title.text, sizeof title.text, *part->name ? "the operand \"%s\"" : "the input%s", part->name);
    return title;
}

struct memory_reader {
    const uint8_t *data;
    size_t size, at;
    bool ran_out;
};

static bool read_memory(void *from, void *data, size_t size, size_t *got, struct rp_error *error)
{
    struct memory_reader *cursor = from;
    *got = rp_min(size, cursor->size - cursor->at);
    memcpy(data, cursor->data + cursor->at, *got);
    cursor->at += *got;
    cursor->ran_out = *got < size;
    return true;
}

bool rp_part_begin(struct rp_part *part, const uint8_t *data, size_t size, bool *wants_more,
                   struct rp_error *error)
{
    *wants_more = false;
    if (!size || memcmp(data, RP_NPY_MAGIC, rp_min(size, RP_NPY_MAGIC_SIZE)) != 0)
        return rp_fail(error, RP_INVALID,
                       "%s is %s; send a .npy file, as curl's --data-binary @FILE or -F NAME=@FILE does",
                       title_of(part).text, size ? "in some other format" : "empty");
    struct memory_reader cursor = {data, size};
    const bool read = rp_npy_read(read_memory, &cursor, title_of(part).text, &part->header, error);
    *wants_more = cursor.ran_out;
    part->header_bytes = cursor.at;
    return read && rp_shape_bytes(&part->header.shape, part->header.type, &part->sample_bytes, error);
}

bool rp_part_check_size(const struct rp_part *part, uint64_t size, struct rp_error *error)
{
    const uint64_t brought = size - part->header_bytes;
    return brought == part->sample_bytes ||
           rp_fail(error, RP_INVALID,
                   "%s is %s: %s %s takes %" PRIu64 " bytes, but %" PRIu64 " follow its header",
                   title_of(part).text, brought < part->sample_bytes ? "cut off" : "too long",
                   rp_type_info(part->header.type)->name, rp_shape_text(&part->header.shape).text,
                   part->sample_bytes, brought);
}

void rp_part_swap(const struct rp_part *part, void *samples, uint64_t bytes)
{
    if (part->header.big_endian)
        rp_swap_bytes(samples, bytes, part->header.type);
}

void rp_part_gather(const struct rp_part *part, struct rp_axes axes, bool fortran, const struct rp_span *span,
                    uint8_t *to)
{
    const unsigned size = rp_type_size(part->header.type);
    if (fortran != part->header.fortran || rp_axes_lie_apart(axes)) {
        const struct rp_scattered array = {part->header.shape, axes, size, part->header.fortran, fortran};
        struct rp_span packed = *span;
        packed.packed = true;
        rp_gather_items(to, &packed, part->samples, &array, span->first, span->count);
        return;
    }
    struct rp_block blocks[RP_SPAN_MAX_BLOCKS];
    const unsigned count = rp_span_blocks(span, blocks);
    for (const struct rp_block *block = blocks; block < blocks + count; block++)
        for (uint64_t run = 0, at = block->offset; run < block->runs; run++, at += block->pitch)
            to = mempcpy(to, part->samples + at * size, block->run_length * size);
}
