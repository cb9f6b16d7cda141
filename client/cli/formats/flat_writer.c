#include "client/cli/formats/flat.h"

#include <stdlib.h>

#include "client/cli/formats/store.h"

struct flat_writer {
    uint64_t header_size;
    struct store store; /* in the sink or the spool; with no file while pieces go straight down a stream */
    struct file spool;
};

static bool write_piece(struct writer *writer, uint64_t first_row, uint64_t rows, const void *piece,
                        struct rp_error *error)
{
    const struct store *store = &((const struct flat_writer *)writer->state)->store;
    if (store->file)
        return store_write(store, first_row, rows, piece, error);
    return file_write(&writer->sink.file, piece, rows * store->layout.length * store->sample_size, error);
}

static bool finish(struct writer *writer, struct rp_error *error)
{
    const struct flat_writer *flat = writer->state;
    const struct store *store = &flat->store;
    const struct file *output = &writer->sink.file;
    if (store->file != &flat->spool)
        return true;
    if (!store->turned)
        return file_copy(&flat->spool, output, error);
    if (writer->sink.kind != SINK_STREAM) {
        const struct store target = {output, flat->header_size, store->sample_size, store->layout, false};
        return store_turn(store, &target, error);
    }

    struct file spool;
    const struct store target = {&spool, 0, store->sample_size, store->layout, false};
    const bool sent = file_open_spool(&spool, store_bytes(store), error) &&
                      store_turn(store, &target, error) && file_copy(&spool, output, error);
    file_close(&spool);
    return sent;
}

static void release(void *state)
{
    struct flat_writer *flat = state;
    file_close(&flat->spool);
    free(flat);
}

bool flat_begin_writing(struct writer *writer, const void *header, size_t header_size, enum rp_type type,
                        const struct pieces *pieces, struct rp_error *error)
{
    struct flat_writer *flat = malloc(sizeof *flat);
    if (!flat)
        return rp_out_of_memory(error);
    *flat = (struct flat_writer){
        .header_size = header_size,
        .store = {.sample_size = rp_type_size(type), .layout = pieces->layout},
        .spool.descriptor = -1,
    };
    writer->state = flat;
    writer->write = write_piece;
    writer->finish = finish;
    writer->release = release;

    if (!sink_check_room(&writer->sink, header_size + store_bytes(&flat->store), error))
        return false;
    const bool stream = writer->sink.kind == SINK_STREAM;
    flat->store.turned = pieces_need_turning(pieces, flat->store.sample_size);
    if (flat->store.turned || (stream && !pieces_are_in_order(pieces))) {
        flat->store.file = &flat->spool;
        if (!file_open_spool(&flat->spool, store_bytes(&flat->store), error))
            return false;
    } else if (!stream) {
        flat->store.file = &writer->sink.file;
        flat->store.start = header_size;
    }
    writer->repeatable = flat->store.file != NULL;
    return file_write(&writer->sink.file, header, header_size, error);
}
