#include "client/cli/formats/wav/writer.h"

#include <sndfile.h>

#include "client/cli/array/api_types.h"
#include "client/cli/array/flat.h"
#include "client/cli/array/reorder.h"
#include "common/util.h"
#include "common/value.h"

enum {
    MOST_CHANNELS = 1024,      /* as in libsndfile */
    HEADER_ROOM = 16 * RP_KIB, /* more than a header takes */
    BATCH = 8192,              /* of samples */
};

static uint64_t channels_of(const rowpipe_array *array)
{
    return array->rank == 2 ? array->shape[0] : 1;
}

static uint64_t most_bytes(const struct writer *writer)
{
    return HEADER_ROOM +
           samples_in(&writer->output.result->array) * rp_type_size((enum rp_type)writer->stored_type);
}

/* A step of 1 is what coordinates have when nothing has set them. */
static bool find_rate(const struct writer *writer, int *rate, struct rp_error *error)
{
    const rowpipe_result *result = writer->output.result;
    const char *name = writer->sink.output.name;
    if ((*rate = writer->output.storage.sample_rate))
        return true;
    if (!result->axes.count || result->axes.across + 1 != result->array.rank || result->column_count ||
        result->step == 1)
        return rp_fail(error, RP_INVALID,
                       "cannot write %s without a sample rate; give --sample-rate HZ, or --coords to take it "
                       "from a WAV input whose rows are its channels",
                       name);
    const double exact = 1 / result->step, whole = round(exact);
    if (!(whole >= 1 && whole <= MOST_SAMPLE_RATE && fabs(exact - whole) <= 1e-6 * whole))
        return rp_fail(
            error, RP_INVALID,
            "cannot write %s: its coordinates make a sample rate of %.9g, and WAV holds only whole "
            "numbers up to %d; give --sample-rate HZ",
            name, exact, MOST_SAMPLE_RATE);
    *rate = (int)whole;
    return true;
}

static bool fail_writing(const struct writer *writer, const char *cause, struct rp_error *error)
{
    return rp_fail(error, RP_FAILED, "cannot write %s: %s", writer->sink.output.name, cause);
}

static bool write_samples(struct writer *writer, const struct file *samples, SNDFILE *sound,
                          struct rp_error *error)
{
    const rowpipe_array *array = &writer->output.result->array;
    const enum rp_type type = type_of(array);
    const uint64_t total = samples_in(array), batch = BATCH - BATCH % channels_of(array);
    const size_t sample_size = rp_type_size(type);
    double given[BATCH], values[BATCH], peak = 0;
    for (uint64_t done = 0; done < total; done += batch) {
        const size_t count = rp_min(batch, total - done);
        if (!file_read_at(samples, done * sample_size, given, count * sample_size, error))
            return false;
        for (size_t each = 0; each < count; each++) {
            values[each] = rp_value_at(given, type, each);
            peak = fabs(values[each]) > peak ? fabs(values[each]) : peak;
        }
        if (sf_write_double(sound, values, (sf_count_t)count) != (sf_count_t)count)
            return fail_writing(writer, sf_strerror(sound), error);
    }
    if (peak > 1)
        snprintf(writer->remark, sizeof writer->remark,
                 "its values are unscaled and reach %g, but players clip at 1", peak);
    return true;
}

static bool write_file(struct writer *writer, const struct file *samples, const struct file *to,
                       struct rp_error *error)
{
    SF_INFO info = {
        .channels = (int)channels_of(&writer->output.result->array),
        .format = (most_bytes(writer) > UINT32_MAX ? SF_FORMAT_RF64 : SF_FORMAT_WAV) |
                  (writer->stored_type == ROWPIPE_F64 ? SF_FORMAT_DOUBLE : SF_FORMAT_FLOAT),
    };
    if (!find_rate(writer, &info.samplerate, error))
        return false;
    SNDFILE *sound = sf_open_fd(to->descriptor, SFM_WRITE, &info, SF_FALSE);
    if (!sound)
        return fail_writing(writer, sf_strerror(NULL), error);
    sf_command(sound, SFC_SET_ADD_PEAK_CHUNK, NULL, SF_FALSE); /* it would hold the time of day */
    const bool written = write_samples(writer, samples, sound, error);
    const int cause = sf_close(sound);
    return written && (!cause || fail_writing(writer, sf_error_number(cause), error));
}

/* libsndfile goes back to put the length in the header. */
static bool encode(struct writer *writer, const struct file *samples, struct rp_error *error)
{
    return encode_in_order(writer, samples, true, most_bytes(writer), write_file, error);
}

static bool fail_shape(const struct writer *writer, const char *result, struct rp_error *error)
{
    return rp_fail(error, RP_INVALID,
                   "cannot write %s: the result is %s, but WAV holds (samples) or (channels, samples), "
                   "with 1 to %d channels; use .npy",
                   writer->sink.output.name, result, MOST_CHANNELS);
}

/* All but what a result of unknown length cannot tell yet. */
static bool check_result(const struct writer *writer, struct rp_error *error)
{
    const rowpipe_array *array = &writer->output.result->array;
    if (!writer_check_real(writer, error))
        return false;
    if (array->rank == 0 || array->rank > 2 || channels_of(array) > MOST_CHANNELS)
        return fail_shape(writer, array_text(array).text, error);
    return find_rate(writer, &(int){0}, error);
}

bool wav_check_endless(const struct writer *writer, struct rp_error *error)
{
    const struct output *output = &writer->output;
    if (output->result->array.rank > 1 && output->grows && output->growing_axis == 0)
        return fail_shape(writer, "endless along the first of its axes", error);
    return check_result(writer, error);
}

bool wav_begin_writing(struct writer *writer, struct rp_error *error)
{
    const rowpipe_array *array = &writer->output.result->array;
    if (channels_of(array) == 0)
        return fail_shape(writer, array_text(array).text, error);
    writer->stored_type = rp_type_info(type_of(array))->needs_double ? ROWPIPE_F64 : ROWPIPE_F32;
    return check_result(writer, error) && sink_check_room(&writer->sink, most_bytes(writer), error) &&
           flat_begin_encoding(writer, encode, error);
}
