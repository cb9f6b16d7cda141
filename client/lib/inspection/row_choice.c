#include "client/lib/inspection/row_choice.h"

#include <stdlib.h>

#include "common/util.h"
#include "common/value.h"

enum {
    MOST_SEARCHED = 1 << 25, /* samples; of a larger array, only some rows are read */
    PIECE_SAMPLES = 1 << 20, /* read at once, and read in all from a larger array */
    FEWEST_SAMPLED = 16,     /* rows */
    MOST_SAMPLED = 4096,
};

struct candidate {
    enum { FLAT, WITH_GAPS, WHOLE } quality; /* a gap is a NaN or an infinity, which spoils most steps */
    double strength;
    uint64_t number; /* in C order */
};

struct search {
    const struct rp_row_source *source;
    void *piece;
    double *values; /* of one row's real or imaginary part */
    struct candidate best;
};

/* Leaves each value less the mean, and 0 in the gaps. Returns whether there are any. */
static bool center(double *values, uint64_t length)
{
    double origin = 0, sum = 0; /* counting from a sample leaves a constant row exactly 0 */
    uint64_t finite = 0;
    for (uint64_t j = 0; j < length; j++) {
        if (!isfinite(values[j]))
            continue;
        origin = finite++ ? origin : values[j];
        sum += values[j] - origin;
    }
    const double mean = finite ? sum / (double)finite : 0;
    for (uint64_t j = 0; j < length; j++)
        values[j] = isfinite(values[j]) ? values[j] - origin - mean : 0;
    return finite < length;
}

/* Noise and lone spikes have a variance too, but no covariance with their neighbours. It takes two lags,
 * since a tone at a quarter of the rate has none at the first. */
static double strength_of(const double *centered, uint64_t length)
{
    double next = 0, next_but_one = 0;
    for (uint64_t j = 1; j < length; j++) {
        next += centered[j] * centered[j - 1];
        next_but_one += j > 1 ? centered[j] * centered[j - 2] : 0;
    }
    return hypot(next, next_but_one);
}

static struct candidate rate(const struct search *search, struct rp_row_place place)
{
    const struct rp_row_source *source = search->source;
    const unsigned parts = rp_type_is_complex(source->type) ? 2 : 1;
    bool has_gaps = false;
    double strength = 0;
    for (unsigned part = 0; part < parts; part++) {
        for (uint64_t j = 0; j < source->length; j++)
            search->values[j] =
                rp_value_at(search->piece, source->type, (place.offset + j * place.stride) * parts + part);
        has_gaps |= center(search->values, source->length);
        strength += strength_of(search->values, source->length);
    }
    return strength > 0 ? (struct candidate){has_gaps ? WITH_GAPS : WHOLE, strength}
                        : (struct candidate){FLAT};
}

static bool is_better(const struct candidate *a, const struct candidate *b)
{
    if (a->quality != b->quality)
        return a->quality > b->quality;
    return a->strength != b->strength ? a->strength > b->strength : a->number < b->number;
}

static bool search_piece(struct search *search, uint64_t first, uint64_t count, struct rp_error *error)
{
    const struct rp_row_source *source = search->source;
    if (!rp_row_source_read(source, first, count, search->piece, error))
        return false;
    const struct rp_span span = {source->length, source->numbering.inner, first, count, true};
    for (uint64_t row = 0; row < count; row++) {
        struct candidate candidate = rate(search, rp_span_locate(&span, row));
        candidate.number =
            rp_row_number_of(source, rp_row_index_of(source, first + row, source->numbering.fortran), false);
        if (is_better(&candidate, &search->best))
            search->best = candidate;
    }
    return true;
}

static bool search_all(struct search *search, uint64_t piece_rows, struct rp_error *error)
{
    const uint64_t rows = search->source->numbering.rows;
    for (uint64_t first = 0; first < rows; first += piece_rows)
        if (!search_piece(search, first, rp_min(piece_rows, rows - first), error))
            return false;
    return true;
}

/* One row from each of `count` equal ranges. Its place there goes round by the golden ratio, or the rows
 * could all fall in one column of an image. */
static bool search_some(struct search *search, uint64_t count, struct rp_error *error)
{
    const struct rp_row_source *source = search->source;
    const double golden = 0.6180339887498949, range = (double)source->numbering.rows / (double)count;
    for (uint64_t each = 0; each < count; each++) {
        const double place = (double)each + fmod((double)each * golden, 1);
        const struct rp_row_index index = rp_row_index_of(source, (uint64_t)(place * range), false);
        if (!search_piece(search, rp_row_number_of(source, index, source->numbering.fortran), 1, error))
            return false;
    }
    return true;
}

bool rp_choose_row(const struct rp_row_source *source, struct rp_row_index *index, struct rp_error *error)
{
    const uint64_t rows = source->numbering.rows, length = source->length;
    *index = (struct rp_row_index){0};
    if (rows == 1 || length == 1)
        return true;
    const uint64_t piece_rows = rp_min(rp_divide_up(PIECE_SAMPLES, length), rows);
    const uint64_t sampled = rp_min(rp_max(piece_rows, FEWEST_SAMPLED), MOST_SAMPLED);
    struct search search = {
        .source = source,
        .piece = malloc(piece_rows * length * rp_type_size(source->type)),
        .values = malloc(length * sizeof(double)),
    };
    bool searched = (search.piece && search.values) || rp_out_of_memory(error);
    if (searched && rows * length > MOST_SEARCHED && rows > sampled)
        searched = search_some(&search, sampled, error);
    if (searched && search.best.quality == FLAT)
        searched = search_all(&search, piece_rows, error);
    free(search.piece);
    free(search.values);
    *index = rp_row_index_of(source, search.best.number, false);
    return searched;
}
