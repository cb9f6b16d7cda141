#include "client/lib/inspection/row_source.h"

#include <inttypes.h>

#include "client/lib/transport/convert.h"

bool rp_row_source_init(struct rp_row_source *source, const rowpipe_array *input, rowpipe_axes axes,
                        const rowpipe_stream *stream, struct rp_error *error)
{
    *source = (struct rp_row_source){.input = input, .numbering.axes = rp_import_axes(axes)};
    struct rp_numbering *numbering = &source->numbering;
    uint64_t bytes;
    if (!rp_import_options(stream, &source->stream, sizeof source->stream, "rowpipe_stream", error) ||
        !rp_import_array(input, &numbering->shape, &bytes, error))
        return false;
    /* From memory, rows can be gathered in C order, which suits every chain. */
    rp_numbering_set_order(numbering, input->fortran && !input->data);
    source->type = (enum rp_type)input->type;
    source->length = rp_item_samples(rp_item_of(&numbering->shape, numbering->axes));
    if (!numbering->rows)
        return rp_fail(error, RP_INVALID, "an array of the shape %s has no row to look at",
                       rp_shape_text(&numbering->shape).text);
    return input->data || !bytes || source->stream.read ||
           rp_fail(error, RP_INVALID, "the input's data is NULL, and there is no read callback");
}

bool rp_row_source_read(const struct rp_row_source *source, uint64_t first_row, uint64_t rows, void *piece,
                        struct rp_error *error)
{
    const rowpipe_array *input = source->input;
    if (!input->data) {
        rowpipe_error failure = {0};
        if (source->stream.read(source->stream.context, first_row, rows, piece, &failure))
            return true;
        rp_import_error(&failure, "read", error);
        return false;
    }
    const struct rp_row_view to = {
        piece, {source->length, source->numbering.inner, first_row, rows, true}, rp_type_size(source->type)};
    struct rp_row_view whole = to;
    whole.base = input->data;
    whole.span.packed = false;
    const struct rp_scattered scattered = {source->numbering.shape, source->numbering.axes, to.sample_bytes,
                                           input->fortran};
    if (input->fortran || rp_axes_lie_apart(scattered.axes))
        rp_gather_items(piece, &to.span, input->data, &scattered, first_row, rows);
    else
        rp_copy_rows(&to, &whole, first_row, rows);
    return true;
}

static unsigned other_axes(const struct rp_row_source *source)
{
    return source->numbering.shape.rank - source->numbering.axes.count;
}

static unsigned other_axis(const struct rp_row_source *source, unsigned place)
{
    for (unsigned axis = 0; axis <= place; axis++)
        place += rp_axes_include(source->numbering.axes, axis);
    return place;
}

static uint64_t extent_at(const struct rp_row_source *source, unsigned place)
{
    return source->numbering.shape.extents[other_axis(source, place)];
}

struct rp_row_index rp_row_index_of(const struct rp_row_source *source, uint64_t row, bool fortran)
{
    struct rp_row_index index = {0};
    for (unsigned fastest = 0; fastest < other_axes(source); fastest++) {
        const unsigned place = fortran ? fastest : other_axes(source) - 1 - fastest;
        index.along[place] = row % extent_at(source, place);
        row /= extent_at(source, place);
    }
    return index;
}

uint64_t rp_row_number_of(const struct rp_row_source *source, struct rp_row_index index, bool fortran)
{
    uint64_t row = 0;
    for (unsigned slowest = 0; slowest < other_axes(source); slowest++) {
        const unsigned place = fortran ? other_axes(source) - 1 - slowest : slowest;
        row = row * extent_at(source, place) + index.along[place];
    }
    return row;
}

bool rp_row_index_import(const struct rp_row_source *source, const int64_t *given, size_t count,
                         struct rp_row_index *index, struct rp_error *error)
{
    const struct rp_numbering *numbering = &source->numbering;
    const char *indices = other_axes(source) == 1 ? "index" : "indices";
    if (count != other_axes(source) && numbering->axes.count == 2)
        return rp_fail(error, RP_INVALID, "a plane on axes %u,%u of the shape %s has %u %s, not %zu",
                       numbering->axes.down, numbering->axes.across, rp_shape_text(&numbering->shape).text,
                       other_axes(source), indices, count);
    if (count != other_axes(source))
        return rp_fail(error, RP_INVALID, "a row along axis %u of the shape %s has %u %s, not %zu",
                       numbering->axes.across, rp_shape_text(&numbering->shape).text, other_axes(source),
                       indices, count);
    for (unsigned place = 0; place < count; place++) {
        const uint64_t extent = extent_at(source, place);
        index->along[place] = (uint64_t)given[place] + (given[place] < 0 ? extent : 0);
        if (index->along[place] >= extent)
            return rp_fail(error, RP_INVALID,
                           "there is no row at %" PRId64 " on axis %u, whose length is %" PRIu64,
                           given[place], other_axis(source, place), extent);
    }
    return true;
}
