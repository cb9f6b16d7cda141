#include "client/cli/array/flat.h"

#include <stdlib.h>

#include "client/cli/array/api_types.h"
#include "client/cli/array/store.h"

struct flat_writer {
    uint64_t header_size;
    struct store store; /* in the sink or the spool; with no file while pieces go straight down a stream */
    struct file spool;
    flat_encoder *encode;
};

static bool write_piece(struct writer *writer, uint64_t first_row, uint64_t rows, const void *piece,
                        struct rp_error *error)
{
    const struct store *store = &((const struct flat_writer *)writer->state)->store;
    if (store->file)
        return store_write(store, first_row, rows, piece, error);
    return file_write(&writer->sink.file, piece, rows * store->layout.length * store->sample_size, error);
}

static bool write_out(struct writer *writer, struct file *samples, struct rp_error *error)
{
    const struct flat_writer *flat = writer->state;
    samples->counter = counter_start(writer->output.counter, "writing", store_bytes(&flat->store));
    return flat->encode ? flat->encode(writer, samples, error)
                        : file_copy(samples, &writer->sink.file, error);
}

static bool finish(struct writer *writer, struct rp_error *error)
{
    struct flat_writer *flat = writer->state;
    const struct store *store = &flat->store;
    if (store->file != &flat->spool)
        return true;
    if (!store->transposed)
        return write_out(writer, &flat->spool, error);
    flat->spool.counter = counter_start(writer->output.counter, "transposing", store_bytes(store));
    if (!flat->encode && writer->sink.kind != SINK_STREAM) {
        const struct store target = {&writer->sink.file, flat->header_size, store->sample_size, store->layout,
                                     .apart = store->apart};
        return store_transpose(store, &target, error);
    }

    struct file spool;
    const struct store target = {&spool, 0, store->sample_size, store->layout, .apart = store->apart};
    const bool sent = file_open_spool(&spool, store_bytes(store), error) &&
                      store_transpose(store, &target, error) && write_out(writer, &spool, error);
    file_close(&spool);
    return sent;
}

static void release(void *state)
{
    struct flat_writer *flat = state;
    file_close(&flat->spool);
    free(flat);
}

static bool begin(struct writer *writer, size_t header_size, flat_encoder *encode, struct rp_error *error)
{
    const struct pieces *pieces = &writer->pieces;
    struct flat_writer *flat = malloc(sizeof *flat);
    if (!flat)
        return rp_out_of_memory(error);
    *flat = (struct flat_writer){
        .header_size = header_size,
        .store = {.sample_size = rp_type_size(type_of(&writer->output.result->array)),
                  .layout = pieces->layout,
                  .apart = pieces->apart},
        .spool.descriptor = -1,
        .encode = encode,
    };
    writer->state = flat;
    writer->write = write_piece;
    writer->finish = finish;
    writer->release = release;

    if (!encode && !sink_check_room(&writer->sink, header_size + store_bytes(&flat->store), error))
        return false;
    const bool stream = writer->sink.kind == SINK_STREAM;
    flat->store.transposed = pieces_need_transposing(pieces, flat->store.sample_size);
    if (encode || flat->store.transposed || (stream && !pieces_are_in_order(pieces))) {
        flat->store.file = &flat->spool;
        if (!file_open_spool(&flat->spool, store_bytes(&flat->store), error))
            return false;
    } else if (!stream) {
        flat->store.file = &writer->sink.file;
        flat->store.start = header_size;
    }
    writer->repeatable = flat->store.file != NULL;
    return true;
}

bool flat_begin_writing(struct writer *writer, const void *header, size_t header_size, struct rp_error *error)
{
    return begin(writer, header_size, NULL, error) &&
           file_write(&writer->sink.file, header, header_size, error);
}

bool flat_begin_encoding(struct writer *writer, flat_encoder *encode, struct rp_error *error)
{
    return begin(writer, 0, encode, error);
}
