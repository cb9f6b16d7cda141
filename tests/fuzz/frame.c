/* However a stream is cut, and its payloads routed or discarded, the decoder finds what a plain walk over the
 * whole stream finds. The first four bytes seed those choices, and the rest are the stream. */
#include "proto/frame.h"
#include "common/util.h"
#include "tests/fuzz/fuzz.h"

enum { LONG_STREAM = 100000 /* several times what the decoder reads ahead */ };

struct run {
    unsigned dice;
    uint8_t *stream;
    size_t size, fed, longest_cut;
    struct rp_decoder decoder;
    struct rp_error error;
};

static size_t below(struct run *run, size_t bound)
{
    return (size_t)rand_r(&run->dice) % bound;
}

/* False at the stream's end. */
static bool feed(struct run *run)
{
    size_t room;
    void *space = rp_decoder_space(&run->decoder, &room);
    REQUIRE(room > 0);
    const size_t size = rp_min(rp_min(room, run->size - run->fed), 1 + below(run, run->longest_cut));
    memcpy(space, run->stream + run->fed, size);
    rp_decoder_filled(&run->decoder, size);
    run->fed += size;
    return size > 0;
}

static enum rp_decoded next(struct run *run)
{
    enum rp_decoded decoded;
    while ((decoded = rp_decoder_next(&run->decoder, &run->error)) == RP_DECODED_NOTHING && feed(run))
        continue;
    return decoded;
}

/* Scatters some of the payload that begins at `at`. Each piece is freed as soon as the decoder must be done
 * with it. */
static void take_payload(struct run *run, size_t at, uint64_t left)
{
    for (bool going = true; going && below(run, 4);) {
        const size_t asked = below(run, 2 * rp_min(left, run->size) + 2), size = rp_min(asked, left);
        uint8_t *piece = malloc(rp_max(size, 1));
        REQUIRE(piece);
        rp_decoder_route(&run->decoder, piece, asked);
        if (below(run, 4)) {
            going = size <= run->size - at;
            REQUIRE(next(run) == (going ? RP_DECODED_PAYLOAD : RP_DECODED_NOTHING));
            REQUIRE(!memcmp(piece, run->stream + at, rp_min(size, run->size - at)));
        } else {
            going = false;
            if (below(run, 2) && rp_decoder_next(&run->decoder, &run->error) == RP_DECODED_NOTHING)
                feed(run);
        }
        if (!going)
            rp_decoder_discard(&run->decoder);
        free(piece);
        at += size;
        left -= size;
    }
}

static void require_same(const ProtobufCMessage *found, const ProtobufCMessage *expected)
{
    const size_t size = rp_frame_head_size(expected);
    uint8_t *heads = malloc(2 * size);
    REQUIRE(heads && !found->n_unknown_fields && rp_frame_head_size(found) == size);
    REQUIRE(rp_frame_pack_head(found, 0, heads) == size);
    REQUIRE(rp_frame_pack_head(expected, 0, heads + size) == size);
    REQUIRE(!memcmp(heads, heads + size, size));
    free(heads);
}

/* Checks the frame at `at`, and moves past it. False if the stream ends or is broken there. */
static bool check_frame(struct run *run, size_t *at)
{
    const struct rp_decoder *decoder = &run->decoder;
    const uint8_t *head = run->stream + *at;
    const size_t left = run->size - *at;
    uint32_t message_bytes = 0;
    uint64_t payload_bytes = 0;
    if (left >= RP_FRAME_PREFIX_BYTES) {
        memcpy(&message_bytes, head + 4, sizeof message_bytes);
        memcpy(&payload_bytes, head + 8, sizeof payload_bytes);
    }
    const size_t head_bytes = RP_FRAME_PREFIX_BYTES + (size_t)message_bytes;

    const enum rp_decoded decoded = next(run);
    if (decoded == RP_DECODED_ERROR)
        require_refusal(&run->error, RP_PROTOCOL);
    if (memcmp(head, "RPIP", rp_min(left, 4)) != 0 || message_bytes > decoder->max_message_bytes) {
        REQUIRE(decoded == RP_DECODED_ERROR);
        return false;
    }
    if (left < head_bytes) {
        REQUIRE(decoded == RP_DECODED_NOTHING && rp_decoder_between_frames(decoder) == (left == 0));
        return false;
    }

    ProtobufCMessage *expected =
        protobuf_c_message_unpack(decoder->descriptor, NULL, message_bytes, head + RP_FRAME_PREFIX_BYTES);
    if (decoded == RP_DECODED_MESSAGE) {
        REQUIRE(expected && decoder->payload_bytes == payload_bytes);
        take_payload(run, *at + head_bytes, payload_bytes);
        require_same(decoder->message, expected);
    } else {
        REQUIRE(decoded == RP_DECODED_ERROR && (!expected || strstr(run->error.message, "in this release")));
    }
    protobuf_c_message_free_unpacked(expected, NULL);
    if (decoded == RP_DECODED_ERROR)
        return false;
    if (payload_bytes > left - head_bytes) {
        REQUIRE(next(run) == RP_DECODED_NOTHING && !rp_decoder_between_frames(decoder));
        return false;
    }
    *at += head_bytes + payload_bytes;
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct run run = {0};
    if (size <= sizeof run.dice)
        return 0;
    memcpy(&run.dice, data, sizeof run.dice);
    data += sizeof run.dice;
    size -= sizeof run.dice;

    const bool is_reply = run.dice & 1, is_long = below(&run, 64) == 0;
    run.size = is_long ? rp_round_up(LONG_STREAM, size) : size;
    run.longest_cut = (size_t)1 << (is_long ? 10 + below(&run, 8) : below(&run, 12));
    run.stream = malloc(run.size);
    REQUIRE(run.stream);
    for (size_t at = 0; at < run.size; at += size)
        memcpy(run.stream + at, data, size);

    REQUIRE(rp_decoder_init(&run.decoder,
                            is_reply ? &rowpipe__reply__descriptor : &rowpipe__request__descriptor,
                            (size_t)256 << below(&run, 9), &run.error));
    for (size_t at = 0; check_frame(&run, &at);)
        continue;
    rp_decoder_destroy(&run.decoder);
    free(run.stream);
    return 0;
}
