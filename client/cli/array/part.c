/* A part is a strided view of the whole's samples, and keeps their order, C or Fortran.
 *
 * Runs that are long, or far apart, are read one by one. Others are read together with the gaps between them,
 * and gathered. Two kinds of part are spooled first: one that runs backwards through a whole that comes only
 * in order, and one whose gaps must be decoded too, which could keep the daemon waiting for too long. */
#include "client/cli/array/part.h"

#include <stdlib.h>
#include <string.h>

#include "client/cli/array/api_types.h"
#include "client/cli/array/flat.h"
#include "client/cli/array/runs.h"

enum { BUFFER_BYTES = 128 * 1024 };

/* The slowest axis is first. There is at least one. */
struct view {
    unsigned rank;
    uint64_t origin; /* the offset of the first sample */
    uint64_t counts[RP_MAX_DIMENSIONS];
    int64_t pitches[RP_MAX_DIMENSIONS]; /* in bytes */
};

struct part_decoder {
    struct decoder decoder;
    struct decoder *whole;
    unsigned sample_size;
    uint64_t bytes, whole_bytes;
    uint64_t position; /* in a whole that is read from end to end */
    struct view view;

    bool needs_spool;
    struct file spool;
    struct view in_spool;
    struct progress_counter *counter;
};

/* ---- Views ---- */

/* Axes that step on from one another become one, so that runs are as long as they can be. */
static struct view view_of(const struct array_part *part, bool fortran, unsigned sample_size)
{
    const unsigned rank = part->whole.rank;
    struct view view = {0};
    for (unsigned each = 0; each < rank; each++) {
        const unsigned axis = fortran ? rank - 1 - each : each;
        const struct progression taken = part->taken[axis];
        const uint64_t stride =
            sample_size * product_over(part->whole.extents, fortran ? 0 : axis + 1, fortran ? axis : rank);
        const int64_t pitch = taken.step * (int64_t)stride;
        view.origin += taken.first * stride;
        if (taken.count == 1)
            continue;
        if (!view.rank || view.pitches[view.rank - 1] != pitch * (int64_t)taken.count)
            view.counts[view.rank++] = 1;
        view.counts[view.rank - 1] *= taken.count;
        view.pitches[view.rank - 1] = pitch;
    }
    return view.rank ? view : (struct view){1, view.origin, {1}, {sample_size}};
}

static struct array_part ascending(struct array_part part)
{
    for (unsigned axis = 0; axis < part.whole.rank; axis++)
        part.taken[axis] = progression_ascending(part.taken[axis]);
    return part;
}

/* The part, taken from an array that holds just its own samples, in ascending order. */
static struct array_part within_itself(struct array_part part)
{
    for (unsigned axis = 0; axis < part.whole.rank; axis++) {
        const uint64_t count = part.whole.extents[axis] = part.taken[axis].count;
        part.taken[axis] = part.taken[axis].step < 0 ? (struct progression){count - 1, count, -1}
                                                     : (struct progression){0, count, 1};
    }
    return part;
}

static bool runs_backwards(const struct array_part *part)
{
    for (unsigned axis = 0; axis < part->whole.rank; axis++)
        if (part->taken[axis].step < 0)
            return true;
    return false;
}

/* The samples of a view that one read brings. */
struct batch {
    struct view view; /* its origin counts from the start of the read */
    uint64_t offset, span, samples;
    bool dense; /* the read is just those samples, in order */
};

/* As many of the `wanted` samples from `first` on as make a box, and are worth reading at once. */
static struct batch batch_at(const struct view *view, uint64_t first, uint64_t wanted, unsigned sample_size)
{
    struct batch batch = {{.rank = view->rank}, view->origin, sample_size, .samples = 1, .dense = true};
    bool grows = true;
    for (unsigned axis = view->rank; axis-- > 0; first /= view->counts[axis]) {
        const uint64_t place = first % view->counts[axis];
        const int64_t pitch = view->pitches[axis];
        const uint64_t distance = (uint64_t)llabs(pitch);
        uint64_t count = grows ? rp_min(view->counts[axis] - place, wanted / batch.samples) : 1;
        if (!batch.dense || pitch != (int64_t)batch.span) {
            const bool gathers = batch.span < BUFFER_BYTES && distance <= batch.span + LONGEST_GAP;
            count = gathers ? rp_min(count, (BUFFER_BYTES - batch.span) / distance + 1) : 1;
            batch.dense &= count == 1;
        }
        grows &= count == view->counts[axis];
        batch.view.counts[axis] = count;
        batch.view.pitches[axis] = pitch;
        batch.view.origin += pitch < 0 ? (count - 1) * distance : 0;
        batch.offset += place * (uint64_t)pitch;
        batch.span += (count - 1) * distance;
        batch.samples *= count;
    }
    batch.offset -= batch.view.origin;
    return batch;
}

static void gather(char *to, const char *from, const struct view *view, unsigned sample_size)
{
    const unsigned last = view->rank - 1;
    uint64_t index[RP_MAX_DIMENSIONS] = {0};
    do {
        int64_t offset = (int64_t)view->origin;
        for (unsigned axis = 0; axis < last; axis++)
            offset += (int64_t)index[axis] * view->pitches[axis];
        copy_strided(to, sample_size, from + offset, view->pitches[last], view->counts[last], sample_size);
        to += view->counts[last] * sample_size;
    } while (next_index(index, view->counts, 0, last));
}

/* ---- Reading ---- */

static bool passes_over_gaps(const struct decoder *decoder)
{
    return decoder->any_order || decoder->skips;
}

static bool discard_up_to(struct part_decoder *self, uint64_t offset, struct rp_error *error)
{
    _Alignas(16) char buffer[BUFFER_BYTES];
    for (size_t size; self->position < offset; self->position += size) {
        size = rp_min(sizeof buffer, offset - self->position);
        if (!self->whole->read(self->whole, self->position, buffer, size, error))
            return false;
    }
    return true;
}

static bool read_span(struct part_decoder *self, uint64_t offset, void *data, size_t size,
                      struct rp_error *error)
{
    if (!self->whole)
        return file_read_at(&self->spool, offset, data, size, error);
    if (!passes_over_gaps(self->whole)) {
        if (!discard_up_to(self, offset, error))
            return false;
        self->position += size;
    }
    return self->whole->read(self->whole, offset, data, size, error);
}

static bool read_part(struct decoder *decoder, uint64_t offset, void *data, size_t size,
                      struct rp_error *error)
{
    struct part_decoder *self = RP_CONTAINER(decoder, struct part_decoder, decoder);
    const unsigned sample_size = self->sample_size;
    _Alignas(16) char buffer[BUFFER_BYTES];
    for (size_t done = 0; done < size;) {
        const struct batch batch =
            batch_at(&self->view, (offset + done) / sample_size, (size - done) / sample_size, sample_size);
        char *to = (char *)data + done;
        if (!read_span(self, batch.offset, batch.dense ? to : buffer, batch.span, error))
            return false;
        if (!batch.dense)
            gather(to, buffer, &batch.view, sample_size);
        done += batch.samples * sample_size;
    }
    return true;
}

static bool check_other_files(struct decoder *decoder, struct rp_error *error)
{
    struct decoder *whole = RP_CONTAINER(decoder, struct part_decoder, decoder)->whole;
    return !whole || !whole->check_other_files || whole->check_other_files(whole, error);
}

static bool move_to_spool(struct part_decoder *self, struct rp_error *error)
{
    if (!file_open_spool(&self->spool, self->bytes, error))
        return false;
    self->spool.counter = counter_start(self->counter, "spooling", self->bytes);
    _Alignas(16) char buffer[BUFFER_BYTES];
    for (uint64_t done = 0; done < self->bytes; done += sizeof buffer) {
        const size_t size = rp_min(sizeof buffer, self->bytes - done);
        if (!read_part(&self->decoder, done, buffer, size, error) ||
            !file_write(&self->spool, buffer, size, error))
            return false;
    }
    /* A checksum comes only after the last sample of the whole. */
    if ((!passes_over_gaps(self->whole) && !discard_up_to(self, self->whole_bytes, error)) ||
        !check_other_files(&self->decoder, error))
        return false;
    self->whole->release(self->whole);
    self->whole = NULL;
    self->spool.counter = NULL;
    self->view = self->in_spool;
    return true;
}

static bool prepare(struct decoder *decoder, struct rp_error *error)
{
    struct part_decoder *self = RP_CONTAINER(decoder, struct part_decoder, decoder);
    return (!self->whole->prepare || self->whole->prepare(self->whole, error)) &&
           (!self->needs_spool || move_to_spool(self, error));
}

static void release(struct decoder *decoder)
{
    struct part_decoder *self = RP_CONTAINER(decoder, struct part_decoder, decoder);
    if (self->whole)
        self->whole->release(self->whole);
    file_close(&self->spool);
    free(self);
}

bool part_begin_reading(struct reader *reader, struct rp_error *error)
{
    struct part_decoder *self = malloc(sizeof *self);
    if (!self)
        return rp_out_of_memory(error);
    struct decoder *whole = flat_take_decoder(reader);
    const bool fortran = reader->array.fortran;
    reader->array = array_of(type_of(&reader->array), &reader->part.shape);
    reader->array.fortran = fortran;

    const struct array_part part = whole->selects ? within_itself(reader->part) : reader->part;
    const struct array_part forwards = ascending(part), spooled = within_itself(part);
    const unsigned sample_size = rp_type_size(type_of(&reader->array));
    const uint64_t bytes = rowpipe_array_bytes(&reader->array);
    const uint64_t whole_bytes = sample_size * product_over(part.whole.extents, 0, part.whole.rank);
    const bool needs_spool =
        (!whole->any_order && runs_backwards(&part)) || (!passes_over_gaps(whole) && bytes < whole_bytes);
    *self = (struct part_decoder){
        .decoder = {.read = read_part,
                    .release = release,
                    .prepare = prepare,
                    .check_other_files = check_other_files,
                    .any_order = needs_spool || whole->any_order,
                    .concurrent = needs_spool || whole->concurrent,
                    .swapped = whole->swapped},
        .whole = whole,
        .sample_size = sample_size,
        .bytes = bytes,
        .whole_bytes = whole_bytes,
        .view = view_of(needs_spool ? &forwards : &part, fortran, sample_size),
        .needs_spool = needs_spool,
        .spool.descriptor = -1,
        .in_spool = view_of(&spooled, fortran, sample_size),
        .counter = reader->counter,
    };
    return flat_begin_decoding(reader, &self->decoder, error);
}
