#include "client/cli/summary/median.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { BUFFER_BYTES = 256 * 1024, DIGIT_BITS = 11, DIGITS = 1 << DIGIT_BITS };

/* Values are kept as keys: unsigned integers that sort as the values do. */
union keys {
    uint32_t narrow[BUFFER_BYTES / sizeof(uint32_t)];
    uint64_t wide[BUFFER_BYTES / sizeof(uint64_t)];
};

struct median {
    unsigned key_bits;
    struct file spool;
    uint64_t spooled_bytes; /* in whole buffers */
    size_t buffered;
    union keys buffer;
};

/* A negative number's bits all flip, and any other's sign bit alone. */
static inline uint64_t key_of(uint64_t bits, unsigned key_bits)
{
    const uint64_t sign = UINT64_C(1) << (key_bits - 1);
    return bits ^ (sign | -(bits >> (key_bits - 1)));
}

union single {
    float value;
    uint32_t bits;
};

union dual {
    double value;
    uint64_t bits;
};

static double value_of(uint64_t key, unsigned key_bits)
{
    const uint64_t sign = UINT64_C(1) << (key_bits - 1), bits = key & sign ? key ^ sign : ~key;
    return key_bits == 32 ? (union single){.bits = (uint32_t)bits}.value : (union dual){.bits = bits}.value;
}

static size_t capacity(const struct median *median)
{
    return BUFFER_BYTES / (median->key_bits / 8);
}

struct median *median_new(bool single)
{
    struct median *median = malloc(sizeof *median);
    if (median) {
        median->key_bits = single ? 32 : 64;
        median->spool.descriptor = -1;
        median_clear(median);
    }
    return median;
}

void median_free(struct median *median)
{
    if (median)
        file_close(&median->spool);
    free(median);
}

void median_clear(struct median *median)
{
    median->spooled_bytes = median->buffered = 0;
}

static bool spill(struct median *median, struct rp_error *error)
{
    if (median->spool.descriptor < 0 && !file_open_spool(&median->spool, 0, error))
        return false;
    if (!file_write_at(&median->spool, median->spooled_bytes, &median->buffer, BUFFER_BYTES, error))
        return false;
    median->spooled_bytes += BUFFER_BYTES;
    median->buffered = 0;
    return true;
}

bool median_add(struct median *median, const double *values, size_t count, struct rp_error *error)
{
    for (size_t taken; count > 0; values += taken, count -= taken) {
        if (median->buffered == capacity(median) && !spill(median, error))
            return false;
        const size_t at = median->buffered;
        taken = rp_min(count, capacity(median) - at);
        if (median->key_bits == 32)
            for (size_t each = 0; each < taken; each++)
                median->buffer.narrow[at + each] =
                    (uint32_t)key_of((union single){(float)values[each]}.bits, 32);
        else
            for (size_t each = 0; each < taken; each++)
                median->buffer.wide[at + each] = key_of((union dual){values[each]}.bits, 64);
        median->buffered += taken;
    }
    return true;
}

/* One pass: the keys from `low` to `low + span` are counted by their digit at `shift`. */
struct pass {
    uint64_t low, span;
    unsigned shift;
    uint64_t counts[DIGITS];
    uint64_t least_beyond; /* of the keys above the span, counted from its end */
};

static void count_keys(struct pass *pass, const union keys *keys, size_t count, unsigned key_bits)
{
    const uint64_t low = pass->low, span = pass->span;
    const unsigned shift = pass->shift;
    uint64_t least_beyond = pass->least_beyond;
    for (size_t each = 0; each < count; each++) {
        const uint64_t offset = (key_bits == 32 ? keys->narrow[each] : keys->wide[each]) - low;
        if (offset <= span)
            pass->counts[offset >> shift]++;
        else /* a key below the span wraps round, to further than any above it */
            least_beyond = rp_min(least_beyond, offset - span);
    }
    pass->least_beyond = least_beyond;
}

static bool run_pass(const struct median *median, struct pass *pass, struct progress_counter *counter,
                     struct rp_error *error)
{
    memset(pass->counts, 0, sizeof pass->counts);
    pass->least_beyond = UINT64_MAX;
    count_keys(pass, &median->buffer, median->buffered, median->key_bits);
    union keys keys;
    for (uint64_t offset = 0; offset < median->spooled_bytes; offset += sizeof keys) {
        if (!file_read_at(&median->spool, offset, &keys, sizeof keys, error))
            return false;
        count_keys(pass, &keys, capacity(median), median->key_bits);
        counter_add(counter, sizeof keys);
    }
    return true;
}

/* The digit of the key that has `rank` keys of the span before it, or DIGITS if the span has too few. */
static uint64_t digit_at(const struct pass *pass, uint64_t *rank)
{
    uint64_t digit = 0;
    while (digit < DIGITS && *rank >= pass->counts[digit])
        *rank -= pass->counts[digit++];
    return digit;
}

bool median_find(struct median *median, struct progress_counter *counter, double *value,
                 struct rp_error *error)
{
    const unsigned bits = median->key_bits;
    const uint64_t count = median->spooled_bytes / (bits / 8) + median->buffered;
    *value = NAN;
    if (count == 0)
        return true;

    struct pass pass = {.span = UINT64_MAX >> (64 - bits), .shift = bits};
    uint64_t rank = (count - 1) / 2;
    for (;;) {
        pass.shift -= (unsigned)rp_min(pass.shift, DIGIT_BITS);
        if (!run_pass(median, &pass, counter, error))
            return false;
        if (pass.shift == 0)
            break;
        pass.low += digit_at(&pass, &rank) << pass.shift;
        pass.span = (UINT64_C(1) << pass.shift) - 1;
    }

    uint64_t upper_rank = rank + (count % 2 == 0);
    const uint64_t digit = digit_at(&pass, &upper_rank);
    const double lower = value_of(pass.low + digit_at(&pass, &rank), bits);
    const double upper = value_of(pass.low + (digit < DIGITS ? digit : pass.span + pass.least_beyond), bits);
    *value = isinf(lower + upper) ? lower / 2 + upper / 2 : (lower + upper) / 2;
    return true;
}

uint64_t median_work(const struct median *median)
{
    return median->spooled_bytes * rp_divide_up(median->key_bits, DIGIT_BITS);
}
