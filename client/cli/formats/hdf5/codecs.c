#include "client/cli/formats/hdf5/codecs.h"

#include <blosc.h>
#include <errno.h>
#include <libdeflate.h>
#include <limits.h>
#include <lz4.h>
#include <lzf.h>
#include <stdlib.h>
#include <string.h>
#include <zstd.h>

#include "common/util.h"

struct unpacking {
    const unsigned *values;
    const uint8_t *in;
    size_t left, most;
    struct hdf5_chunk out;
};

static bool make_room(struct unpacking *self, uint64_t size)
{
    free(self->out.data);
    self->out = (struct hdf5_chunk){size && size <= self->most ? malloc(size) : NULL, size};
    return self->out.data;
}

/* NULL if there are too few. */
static const uint8_t *take_bytes(struct unpacking *self, size_t size)
{
    if (size > self->left)
        return NULL;
    self->left -= size;
    return (self->in += size) - size;
}

/* Big-endian, and 0 if it is cut off. */
static uint64_t take_number(struct unpacking *self, size_t size)
{
    const uint8_t *bytes = take_bytes(self, size);
    uint64_t number = 0;
    for (size_t each = 0; bytes && each < size; each++)
        number = number << 8 | bytes[each];
    return number;
}

static bool take_copy(struct unpacking *self, uint8_t *out, size_t size)
{
    const uint8_t *bytes = take_bytes(self, size);
    return bytes && memcpy(out, bytes, size);
}

static bool take_lz4(struct unpacking *self, size_t packed, uint8_t *out, size_t size)
{
    const uint8_t *bytes = take_bytes(self, packed);
    return bytes && packed <= INT_MAX && size <= INT_MAX &&
           LZ4_decompress_safe((const char *)bytes, (char *)out, (int)packed, (int)size) == (int)size;
}

static bool take_zstd(struct unpacking *self, size_t packed, uint8_t *out, size_t size)
{
    const uint8_t *bytes = take_bytes(self, packed);
    return bytes && ZSTD_decompress(out, size, bytes, packed) == size;
}

static bool unpack_deflate(struct unpacking *self)
{
    struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
    const bool good = inflater && make_room(self, self->most) &&
                      libdeflate_zlib_decompress(inflater, self->in, self->left, self->out.data, self->most,
                                                 &self->out.size) == LIBDEFLATE_SUCCESS;
    libdeflate_free_decompressor(inflater);
    return good;
}

/* With a constant size, the compiler uses vectors. */
static inline void unshuffle_bytes(const uint8_t *restrict in, uint8_t *restrict out, size_t count,
                                   size_t size)
{
    for (size_t sample = 0; sample < count; sample++)
        for (size_t byte = 0; byte < size; byte++)
            out[sample * size + byte] = in[byte * count + sample];
}

static bool unpack_shuffle(struct unpacking *self)
{
    const size_t size = self->values[0];
    if (!size || !make_room(self, self->left))
        return false;
    const size_t count = self->left / size;
    const uint8_t *in = take_bytes(self, count * size);
    if (size == 2)
        unshuffle_bytes(in, self->out.data, count, 2);
    else if (size == 4)
        unshuffle_bytes(in, self->out.data, count, 4);
    else
        unshuffle_bytes(in, self->out.data, count, size);
    return take_copy(self, self->out.data + count * size, self->left);
}

/* The chunk does not tell its size. The parameters do, unless the file is old or another filter came first.
 */
static bool unpack_lzf(struct unpacking *self)
{
    for (size_t room = rp_min(rp_max(self->values[2], self->left), self->most); make_room(self, room);
         room = rp_min(2 * room, self->most)) {
        self->out.size = lzf_decompress(self->in, (unsigned)self->left, self->out.data, (unsigned)room);
        if (self->out.size || errno != E2BIG || room == self->most)
            return self->out.size;
    }
    return false;
}

static bool unpack_blosc(struct unpacking *self)
{
    size_t size;
    return blosc_cbuffer_validate(self->in, self->left, &size) == 0 && make_room(self, size) &&
           blosc_decompress_ctx(self->in, self->out.data, size, 1) == (int)size;
}

static bool unpack_zstd(struct unpacking *self)
{
    return make_room(self, ZSTD_getFrameContentSize(self->in, self->left)) &&
           take_zstd(self, self->left, self->out.data, self->out.size);
}

/* The sizes of the whole and of a block, then each block after its packed size. */
static bool unpack_lz4(struct unpacking *self)
{
    const uint64_t total = take_number(self, 8), block = take_number(self, 4);
    bool good = block && make_room(self, total);
    for (size_t at = 0; good && at < total; at += block) {
        const size_t size = rp_min(block, total - at), packed = take_number(self, 4);
        good = packed == size ? take_copy(self, self->out.data + at, size)
                              : take_lz4(self, packed, self->out.data + at, size);
    }
    return good;
}

/* ---- Bitshuffle ---- */

enum { BITSHUFFLE_ALONE = 0, BITSHUFFLE_LZ4 = 2, BITSHUFFLE_ZSTD = 3 };

/* Transposes 8 x 8 bits, by swapping the corners of squares of 2, 4 and 8. */
static uint64_t transpose_bits(uint64_t bits)
{
    static const uint64_t corners[] = {0x00AA00AA00AA00AA, 0x0000CCCC0000CCCC, 0x00000000F0F0F0F0};
    for (unsigned level = 0; level < 3; level++) {
        const unsigned distance = 7u << level;
        const uint64_t differing = (bits ^ bits >> distance) & corners[level];
        bits ^= differing ^ differing << distance;
    }
    return bits;
}

/* `in` has a row for each bit of a sample, and a row has that bit of every sample. */
static void unshuffle_bits(const uint8_t *in, uint8_t *out, size_t bytes, size_t sample_size)
{
    const size_t row = bytes / sample_size / 8;
    for (size_t byte = 0; byte < sample_size; byte++, in += 8 * row) {
        for (size_t eight = 0; eight < row; eight++) {
            uint64_t bits = 0;
            for (unsigned bit = 0; bit < 8; bit++)
                bits |= (uint64_t)in[bit * row + eight] << 8 * bit;
            bits = transpose_bits(bits);
            for (unsigned sample = 0; sample < 8; sample++)
                out[(8 * eight + sample) * sample_size + byte] = (uint8_t)(bits >> 8 * sample);
        }
    }
}

static bool take_shuffled_block(struct unpacking *self, unsigned method, uint8_t *out, size_t size)
{
    if (method == BITSHUFFLE_ALONE)
        return take_copy(self, out, size);
    const size_t packed = take_number(self, 4);
    return method == BITSHUFFLE_LZ4 ? take_lz4(self, packed, out, size)
                                    : method == BITSHUFFLE_ZSTD && take_zstd(self, packed, out, size);
}

/* Blocks hold a multiple of 8 samples, and the last few samples are stored as they are. Compressed blocks are
 * framed as for LZ4. */
static bool unpack_bitshuffle(struct unpacking *self)
{
    enum { USUAL_BLOCK_BYTES = 8192, LEAST_USUAL_SAMPLES = 128 };
    const size_t sample_size = self->values[2], eight = 8 * sample_size;
    const unsigned method = self->values[4];
    const uint64_t total = method ? take_number(self, 8) : self->left;
    uint64_t block = method ? take_number(self, 4) : self->values[3] * sample_size;
    if (!sample_size || block % eight || total % sample_size || !make_room(self, total))
        return false;
    if (!block)
        block = rp_max(USUAL_BLOCK_BYTES / eight * eight, LEAST_USUAL_SAMPLES * sample_size);

    const size_t shuffled = total - total % eight;
    uint8_t *rows = malloc(rp_min(block, total));
    bool good = rows;
    for (size_t at = 0, size; good && at < shuffled; at += size) {
        size = rp_min(block, shuffled - at);
        if ((good = take_shuffled_block(self, method, rows, size)))
            unshuffle_bits(rows, self->out.data + at, size, sample_size);
    }
    free(rows);
    return good && take_copy(self, self->out.data + shuffled, total - shuffled);
}

typedef bool unpacker(struct unpacking *self);

static unpacker *unpacker_of(int filter)
{
    static const struct {
        int filter;
        unpacker *unpack;
    } codecs[] = {
        {HDF5_DEFLATE, unpack_deflate}, {HDF5_SHUFFLE, unpack_shuffle}, {HDF5_LZF, unpack_lzf},
        {HDF5_BLOSC, unpack_blosc},     {HDF5_LZ4, unpack_lz4},         {HDF5_BITSHUFFLE, unpack_bitshuffle},
        {HDF5_ZSTD, unpack_zstd},
    };
    for (size_t each = 0; each < RP_COUNT(codecs); each++)
        if (codecs[each].filter == filter)
            return codecs[each].unpack;
    return NULL;
}

bool hdf5_can_unpack(int filter)
{
    return unpacker_of(filter);
}

bool hdf5_unpack(const struct hdf5_filter *filter, struct hdf5_chunk *chunk, size_t most)
{
    struct unpacking self = {filter->values, chunk->data, chunk->size, rp_min(most, UINT32_MAX)};
    unpacker *const unpack = unpacker_of(filter->number);
    if (!unpack || chunk->size == 0 || chunk->size > UINT32_MAX || !unpack(&self)) {
        free(self.out.data);
        return false;
    }
    free(chunk->data);
    *chunk = self.out;
    return true;
}
