#include "proto/frame.h"

#include <endian.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/util.h"

struct prefix {
    char magic[4];
    uint32_t message_bytes;
    uint64_t payload_bytes;
};

_Static_assert(sizeof(struct prefix) == RP_FRAME_PREFIX_BYTES, "the prefix has no padding");
_Static_assert(BYTE_ORDER == LITTLE_ENDIAN, "prefixes and payloads travel as they lie in memory");

static const char magic[4] = {'R', 'P', 'I', 'P'};

/* Enough for a small job and its data to arrive in one read. */
#define READ_AHEAD (32 * RP_KIB)

size_t rp_frame_head_size(const ProtobufCMessage *message)
{
    return sizeof(struct prefix) + protobuf_c_message_get_packed_size(message);
}

size_t rp_frame_pack_head(const ProtobufCMessage *message, uint64_t payload_bytes, uint8_t *head)
{
    struct prefix prefix = {.payload_bytes = payload_bytes};
    memcpy(prefix.magic, magic, sizeof magic);
    prefix.message_bytes = (uint32_t)protobuf_c_message_pack(message, head + sizeof prefix);
    memcpy(head, &prefix, sizeof prefix);
    return sizeof prefix + prefix.message_bytes;
}

bool rp_decoder_init(struct rp_decoder *decoder, const ProtobufCMessageDescriptor *descriptor,
                     size_t max_message_bytes, struct rp_error *error)
{
    *decoder = (struct rp_decoder){
        .descriptor = descriptor,
        .max_message_bytes = max_message_bytes,
        .capacity = sizeof(struct prefix) + max_message_bytes + READ_AHEAD,
    };
    decoder->buffer = malloc(decoder->capacity);
    return decoder->buffer || rp_out_of_memory(error);
}

static void free_message(struct rp_decoder *decoder)
{
    if (decoder->message)
        protobuf_c_message_free_unpacked(decoder->message, NULL);
    decoder->message = NULL;
}

void rp_decoder_destroy(struct rp_decoder *decoder)
{
    free_message(decoder);
    free(decoder->buffer);
    decoder->buffer = NULL;
}

/* protobuf-c keeps unknown fields and enum values in silence, so look through the whole message for them. */
static bool check_known(const ProtobufCMessage *message, struct rp_error *error)
{
    const ProtobufCMessageDescriptor *type = message->descriptor;
    if (message->n_unknown_fields)
        return rp_fail(error, RP_PROTOCOL, "%s has no field %" PRIu32 " in this release", type->short_name,
                       message->unknown_fields[0].tag);

    for (unsigned each = 0; each < type->n_fields; each++) {
        const ProtobufCFieldDescriptor *field = &type->fields[each];
        if (field->type != PROTOBUF_C_TYPE_MESSAGE && field->type != PROTOBUF_C_TYPE_ENUM)
            continue;
        const void *values = (const char *)message + field->offset;
        const void *quantifier = (const char *)message + field->quantifier_offset;
        size_t count = 1;
        if (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF) {
            count = *(const uint32_t *)quantifier == field->id;
        } else if (field->label == PROTOBUF_C_LABEL_REPEATED) {
            count = *(const size_t *)quantifier;
            values = *(const void *const *)values;
        }
        for (size_t i = 0; i < count && field->type == PROTOBUF_C_TYPE_MESSAGE; i++) {
            const ProtobufCMessage *inner = ((const ProtobufCMessage *const *)values)[i];
            if (inner && !check_known(inner, error))
                return false;
        }
        for (size_t i = 0; i < count && field->type == PROTOBUF_C_TYPE_ENUM; i++) {
            const int value = ((const int *)values)[i];
            if (!protobuf_c_enum_descriptor_get_value(field->descriptor, value))
                return rp_fail(error, RP_PROTOCOL, "%s.%s has no value %d in this release", type->short_name,
                               field->name, value);
        }
    }
    return true;
}

static enum rp_decoded next_head(struct rp_decoder *decoder, struct rp_error *error)
{
    const uint8_t *head = decoder->buffer + decoder->begin;
    const size_t buffered = decoder->end - decoder->begin;
    struct prefix prefix;
    if (memcmp(head, magic, rp_min(buffered, sizeof magic)) != 0) {
        rp_error_set(error, RP_PROTOCOL, "this is not rowpipe's wire: a frame must begin with \"RPIP\"");
        return RP_DECODED_ERROR;
    }
    if (buffered < sizeof prefix)
        return RP_DECODED_NOTHING;
    memcpy(&prefix, head, sizeof prefix);
    if (prefix.message_bytes > decoder->max_message_bytes) {
        rp_error_set(error, RP_LIMIT, "a frame's message has %" PRIu32 " bytes; limits.message is %zu",
                     prefix.message_bytes, decoder->max_message_bytes);
        return RP_DECODED_ERROR;
    }
    if (buffered < sizeof prefix + prefix.message_bytes)
        return RP_DECODED_NOTHING;

    free_message(decoder);
    decoder->message =
        protobuf_c_message_unpack(decoder->descriptor, NULL, prefix.message_bytes, head + sizeof prefix);
    if (!decoder->message) {
        rp_error_set(error, RP_PROTOCOL, "a frame's message is not a valid %s",
                     decoder->descriptor->short_name);
        return RP_DECODED_ERROR;
    }
    decoder->begin += sizeof prefix + prefix.message_bytes;
    decoder->payload_bytes = decoder->unrouted = prefix.payload_bytes;
    return check_known(decoder->message, error) ? RP_DECODED_MESSAGE : RP_DECODED_ERROR;
}

/* Moves buffered payload to its destination. True once none is due. */
static bool drain_payload(struct rp_decoder *decoder)
{
    const size_t size = rp_min(decoder->routed, decoder->end - decoder->begin);
    if (decoder->destination) {
        memcpy(decoder->destination, decoder->buffer + decoder->begin, size);
        decoder->destination += size;
    }
    decoder->begin += size;
    decoder->routed -= size;
    return decoder->routed == 0;
}

enum rp_decoded rp_decoder_next(struct rp_decoder *decoder, struct rp_error *error)
{
    if (!decoder->routing)
        rp_decoder_discard(decoder);
    if (!drain_payload(decoder))
        return RP_DECODED_NOTHING;
    if (!decoder->routing)
        return next_head(decoder, error);
    decoder->routing = false;
    decoder->destination = NULL;
    return RP_DECODED_PAYLOAD;
}

void rp_decoder_route(struct rp_decoder *decoder, void *destination, uint64_t bytes)
{
    decoder->routed = rp_min(bytes, decoder->unrouted);
    decoder->unrouted -= decoder->routed;
    decoder->destination = destination;
    decoder->routing = true;
}

void rp_decoder_discard(struct rp_decoder *decoder)
{
    decoder->routed += decoder->unrouted;
    decoder->unrouted = 0;
    decoder->destination = NULL;
    decoder->routing = false;
}

void *rp_decoder_space(struct rp_decoder *decoder, size_t *size)
{
    if (decoder->destination) {
        *size = decoder->routed;
        return decoder->destination;
    }
    if (decoder->begin) {
        decoder->end -= decoder->begin;
        memmove(decoder->buffer, decoder->buffer + decoder->begin, decoder->end);
        decoder->begin = 0;
    }
    *size = READ_AHEAD;
    return decoder->buffer + decoder->end;
}

void rp_decoder_filled(struct rp_decoder *decoder, size_t size)
{
    if (decoder->destination) {
        decoder->destination += size;
        decoder->routed -= size;
    } else {
        decoder->end += size;
    }
}

bool rp_decoder_between_frames(const struct rp_decoder *decoder)
{
    return decoder->begin == decoder->end && !decoder->routed && !decoder->unrouted;
}
