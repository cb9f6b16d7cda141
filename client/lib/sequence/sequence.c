#include "client/lib/sequence/sequence.h"

#include <string.h>

bool rp_sequence_fail(struct rp_sequence *sequence, const struct rp_error *error)
{
    if (sequence->error.code == RP_OK)
        sequence->error = *error;
    return false;
}

static rowpipe_array export_array(void *data, enum rp_type type, const struct rp_shape *shape, bool fortran)
{
    rowpipe_array array = {data, (rowpipe_type)type, shape->rank, .fortran = fortran};
    memcpy(array.shape, shape->extents, shape->rank * sizeof *array.shape);
    return array;
}

rowpipe_array rp_operand_array(const struct rp_client_operand *operand)
{
    return export_array(operand->array.data, operand->type, &operand->shape, operand->array.fortran);
}

static bool read_input(void *context, uint64_t first_row, uint64_t rows, void *piece, rowpipe_error *error)
{
    const rowpipe_stream *stream = &((struct rp_sequel *)context)->sequence->whole->stream;
    return stream->read(stream->context, first_row, rows, piece, error);
}

static bool read_operand(void *context, size_t operand, uint64_t first_row, uint64_t rows, void *piece,
                         rowpipe_error *error)
{
    const struct rp_sequel *sequel = context;
    const rowpipe_stream *stream = &sequel->sequence->whole->stream;
    return stream->read_operand(stream->context, sequel->numbers[operand], first_row, rows, piece, error);
}

void rp_sequel_init(struct rp_sequel *sequel, struct rp_sequence *sequence, const char *chain)
{
    const rowpipe_job *whole = sequence->whole;
    const struct rp_axis_choice axis = rp_choice_of(whole->numbering.axes);
    *sequel = (struct rp_sequel){
        .arguments = {whole->kind, chain, &sequel->input, (int)axis.across, &sequel->options, &sequel->stream,
                      .deadline_ns = whole->deadline_ns},
        .input = export_array(whole->input.data, whole->type, &whole->numbering.shape, whole->input.fortran),
        .origin = export_array(NULL, whole->origin.type, &whole->origin.shape, false),
        .options = whole->options,
        .stream = whole->stream,
        .rows = {whole->first_row, whole->end_row - whole->first_row},
        .sequence = sequence,
    };
    if (sequel->rows.count < whole->numbering.rows)
        sequel->arguments.rows = &sequel->rows;

    rowpipe_job_options *options = &sequel->options;
    options->size = sizeof *options;
    options->operands = sequel->operands;
    options->operand_count = 0;
    if (whole->origin.shape.rank) {
        options->origin = &sequel->origin;
    } else {
        options->planes = axis.planes;
        options->down_axis = (int)axis.down;
    }

    rowpipe_stream *stream = &sequel->stream;
    stream->size = sizeof *stream;
    stream->context = sequel;
    stream->begin = NULL;
    stream->read = read_input;
    stream->read_operand = stream->read_operand ? read_operand : NULL;
}

void rp_sequel_add_operand(struct rp_sequel *sequel, size_t number)
{
    const struct rp_client_operand *operand = &sequel->sequence->whole->operands[number];
    sequel->numbers[sequel->options.operand_count] = number;
    sequel->operands[sequel->options.operand_count++] =
        (rowpipe_operand){operand->name, rp_operand_array(operand)};
}
