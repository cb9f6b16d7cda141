#include <string.h>

#include "common/util.h"
#include "proto/frame.h"
#include "tests/unit/unit.h"

enum { PAYLOAD = 100000, MAX_MESSAGE = 1024 };

/* A stream in memory, and a decoder that gets it at most `bite` bytes at a time. */
struct stream {
    uint8_t bytes[3 * PAYLOAD];
    size_t size, fed, bite;
    struct rp_decoder decoder;
    struct rp_error error;
};

static int open_stream(void **state)
{
    struct stream *stream = *state = test_calloc(1, sizeof *stream);
    stream->bite = SIZE_MAX;
    return !rp_decoder_init(&stream->decoder, &rowpipe__request__descriptor, MAX_MESSAGE, &stream->error);
}

static int close_stream(void **state)
{
    struct stream *stream = *state;
    rp_decoder_destroy(&stream->decoder);
    test_free(stream);
    return 0;
}

static uint8_t payload_byte(size_t at)
{
    return (uint8_t)(at % 251);
}

static void put_frame(struct stream *stream, uint64_t id, size_t payload_bytes)
{
    Rowpipe__Request request = ROWPIPE__REQUEST__INIT;
    request.id = id;
    rp_frame_pack_head(&request.base, payload_bytes, stream->bytes + stream->size);
    stream->size += rp_frame_head_size(&request.base);
    for (size_t at = 0; at < payload_bytes; at++)
        stream->bytes[stream->size++] = payload_byte(at);
}

static void put_message(struct stream *stream, const char *message, uint8_t size)
{
    const uint8_t prefix[RP_FRAME_PREFIX_BYTES] = {'R', 'P', 'I', 'P', size};
    memcpy(stream->bytes, prefix, sizeof prefix);
    memcpy(stream->bytes + sizeof prefix, message, size);
    stream->size = sizeof prefix + size;
}

static enum rp_decoded next(struct stream *stream)
{
    for (;;) {
        const enum rp_decoded decoded = rp_decoder_next(&stream->decoder, &stream->error);
        if (decoded != RP_DECODED_NOTHING || stream->fed == stream->size)
            return decoded;
        size_t size;
        void *space = rp_decoder_space(&stream->decoder, &size);
        assert_true(size > 0);
        size = rp_min(rp_min(size, stream->bite), stream->size - stream->fed);
        memcpy(space, stream->bytes + stream->fed, size);
        rp_decoder_filled(&stream->decoder, size);
        stream->fed += size;
    }
}

static void expect_frame(struct stream *stream, uint64_t id, uint64_t payload_bytes)
{
    assert_int_equal(next(stream), RP_DECODED_MESSAGE);
    assert_int_equal(((Rowpipe__Request *)stream->decoder.message)->id, id);
    assert_int_equal(stream->decoder.payload_bytes, payload_bytes);
}

static void expect_payload(struct stream *stream, size_t from, size_t size)
{
    uint8_t *payload = test_malloc(size);
    rp_decoder_route(&stream->decoder, payload, size);
    assert_int_equal(next(stream), RP_DECODED_PAYLOAD);
    for (size_t at = 0; at < size; at++)
        assert_int_equal(payload[at], payload_byte(from + at));
    test_free(payload);
}

static void expect_error(struct stream *stream, enum rp_code code, const char *message)
{
    assert_int_equal(next(stream), RP_DECODED_ERROR);
    assert_int_equal(stream->error.code, code);
    assert_string_equal(stream->error.message, message);
}

static void frames_survive_any_cutting(void **state)
{
    struct stream *stream = *state;
    put_frame(stream, 1, PAYLOAD);
    put_frame(stream, 2, 0);
    put_frame(stream, 3, PAYLOAD);
    put_frame(stream, 4, 10);
    const size_t bites[] = {1, 3, 17, 4096, SIZE_MAX};
    for (size_t i = 0; i < RP_COUNT(bites); i++) {
        stream->fed = 0;
        stream->bite = bites[i];
        expect_frame(stream, 1, PAYLOAD);
        expect_payload(stream, 0, 7);
        expect_payload(stream, 7, PAYLOAD - 7);
        expect_frame(stream, 2, 0);
        expect_frame(stream, 3, PAYLOAD);
        expect_payload(stream, 0, 100); /* and the rest is discarded */
        assert_false(rp_decoder_between_frames(&stream->decoder));
        expect_frame(stream, 4, 10);
        expect_payload(stream, 0, 10);
        assert_int_equal(next(stream), RP_DECODED_NOTHING);
        assert_true(rp_decoder_between_frames(&stream->decoder));
    }
}

static void a_withdrawn_destination_is_left_alone(void **state)
{
    struct stream *stream = *state;
    put_frame(stream, 1, PAYLOAD);
    stream->size -= 10;
    expect_frame(stream, 1, PAYLOAD);
    uint8_t *payload = test_calloc(1, PAYLOAD);
    rp_decoder_route(&stream->decoder, payload, PAYLOAD);
    assert_int_equal(next(stream), RP_DECODED_NOTHING);

    rp_decoder_discard(&stream->decoder);
    stream->size += 10;
    put_frame(stream, 2, 0);
    expect_frame(stream, 2, 0);
    assert_int_equal(payload[PAYLOAD - 1], 0);
    test_free(payload);
}

static void garbage_is_refused_at_its_first_byte(void **state)
{
    struct stream *stream = *state;
    stream->bytes[stream->size++] = 'G';
    expect_error(stream, RP_PROTOCOL, "this is not rowpipe's wire: a frame must begin with \"RPIP\"");
}

static void a_long_message_is_refused_before_it_comes(void **state)
{
    struct stream *stream = *state;
    put_message(stream, "", 0);
    stream->bytes[5] = 8;
    expect_error(stream, RP_LIMIT, "a frame's message has 2048 bytes; limits.message is 1024");
}

static void a_broken_message_is_refused(void **state)
{
    put_message(*state, "\x1a\x7f", 2);
    expect_error(*state, RP_PROTOCOL, "a frame's message is not a valid Request");
}

static void a_nested_unknown_field_is_refused(void **state)
{
    put_message(*state, "\x1a\x05\x12\x03\xa0\x06\x01", 7); /* job { input { 100: 1 } } */
    expect_error(*state, RP_PROTOCOL, "Array has no field 100 in this release");
}

static void an_unknown_enum_value_is_refused(void **state)
{
    put_message(*state, "\x1a\x04\x12\x02\x08\x63", 6); /* job { input { type: 99 } } */
    expect_error(*state, RP_PROTOCOL, "Array.type has no value 99 in this release");
}

#define STREAM_TEST(name) cmocka_unit_test_setup_teardown(name, open_stream, close_stream)

int main(void)
{
    const struct CMUnitTest tests[] = {
        STREAM_TEST(frames_survive_any_cutting),
        STREAM_TEST(a_withdrawn_destination_is_left_alone),
        STREAM_TEST(garbage_is_refused_at_its_first_byte),
        STREAM_TEST(a_long_message_is_refused_before_it_comes),
        STREAM_TEST(a_broken_message_is_refused),
        STREAM_TEST(a_nested_unknown_field_is_refused),
        STREAM_TEST(an_unknown_enum_value_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
