#include "client/cli/formats/table/blocks.h"

#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/io/threads.h"
#include "common/util.h"

#define BLOCK_BYTES (64 * RP_KIB)

enum { MOST_THREADS = 16, BLOCKS_PER_THREAD = 16, CACHE_LINE = 64 };

/* Its rows are those after the first at or past its start, up to the first at or past its end. The parser
 * counts that earlier row as its row 1 and its line 1, and does not read it. */
struct block {
    alignas(CACHE_LINE) struct table_parser parser;
    const char *end;
    bool is_read;
};

/* The blocks that are read at one time. They keep their memory for the next. */
struct batch {
    struct block blocks[MOST_THREADS * BLOCKS_PER_THREAD];
    size_t count;
    atomic_size_t taken;
};

static void begin_block(struct block *block, const struct table_parser *parser, const char *start,
                        size_t block_count)
{
    struct table_parser copy = *parser;
    copy.table.values = block->parser.table.values;
    copy.table.rows = 1;
    copy.count = 0;
    copy.room = block->parser.room;
    copy.most = parser->most / block_count;
    copy.row = (struct text_line){.next = start, .columns = parser->row.columns};
    block->parser = copy;
}

/* Blocks end where lines do. False at the end of the text. */
static bool cut_blocks(struct batch *batch, const struct table_parser *parser, size_t most)
{
    const char *at = parser->row.start;
    for (batch->count = 0; batch->count < most && *at; batch->count++) {
        struct block *block = &batch->blocks[batch->count];
        begin_block(block, parser, at, most);
        at += strnlen(at, BLOCK_BYTES);
        block->end = at += strcspn(at, "\r\n");
    }
    return batch->count > 0;
}

static void *read_blocks(void *context)
{
    struct batch *batch = context;
    for (size_t each; (each = batch->taken++) < batch->count;) {
        struct block *block = &batch->blocks[each];
        struct table_parser *parser = &block->parser;
        const bool has_row = line_advance_to_content(&parser->row);
        parser->row.number = 1;
        block->is_read = has_row && rows_read_to(parser, block->end, &(struct rp_error){0});
    }
    return NULL;
}

static bool has_same_findings(const struct table_parser *one, const struct table_parser *other)
{
    return !memcmp(&one->found, &other->found, sizeof one->found) &&
           one->table.is_complex == other->table.is_complex;
}

/* `before` is the parser as it was copied. */
static bool take_block(struct table_parser *parser, const struct table_parser *before,
                       const struct block *block, struct rp_error *error)
{
    const struct table_parser *copy = &block->parser;
    struct text_line row = copy->row;
    row.number += parser->row.number - 1;
    row.last = parser->row.last;
    if (!block->is_read || !copy->count || (row.last && row.number > row.last) ||
        !has_same_findings(copy, before) || !has_same_findings(parser, before))
        return rows_read_to(parser, block->end, error);
    parser->row = row;
    parser->table.rows += copy->table.rows - 1;
    return rows_append(parser, copy->table.values, copy->count, error);
}

static bool read_batches(struct table_parser *parser, struct batch *batch, struct rp_error *error)
{
    const size_t threads = rp_min(rp_core_count(), MOST_THREADS);
    while (cut_blocks(batch, parser, threads * BLOCKS_PER_THREAD)) {
        batch->taken = 0;
        run_on_threads(rp_min(threads, batch->count), read_blocks, batch);
        const struct table_parser before = *parser;
        for (const struct block *block = batch->blocks; block < batch->blocks + batch->count; block++) {
            if (!take_block(parser, &before, block, error))
                return false;
            if (parser->row.start < block->end)
                return true;
        }
    }
    return true;
}

/* The first block shows most of what there is to find, so no other is read beside it. */
bool blocks_read(struct table_parser *parser, struct rp_error *error)
{
    const char *end = parser->row.start + strnlen(parser->row.start, BLOCK_BYTES);
    if (!rows_read_to(parser, end, error))
        return false;
    if (parser->row.start < end)
        return true;
    struct batch batch = {0};
    const bool is_read = read_batches(parser, &batch, error);
    for (size_t each = 0; each < RP_COUNT(batch.blocks); each++)
        free(batch.blocks[each].parser.table.values);
    return is_read;
}
