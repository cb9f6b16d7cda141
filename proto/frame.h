/* The frame codec. It is fed bytes and knows no socket.
 *
 * A frame is a 16-byte prefix ("RPIP", the message's length in 4 bytes, the payload's in 8, little-endian),
 * a protobuf message, and a raw payload. */
#pragma once

#include <stdint.h>

#include "common/error.h"
#include "proto/rowpipe.pb-c.h"

#define RP_WIRE_VERSION 2 /* the newest; each side also speaks all those before it */
#define RP_FRAME_PREFIX_BYTES 16

/* The head is the prefix and the message. The sender writes the payload after it, from wherever it lies. Both
 * return the head's size. */
size_t rp_frame_head_size(const ProtobufCMessage *message);
size_t rp_frame_pack_head(const ProtobufCMessage *message, uint64_t payload_bytes, uint8_t *head);

/* Use: call rp_decoder_next until it needs bytes, read into rp_decoder_space, tell rp_decoder_filled, repeat.
 * A payload's bytes are read straight to their destination, but for those that came with the head. */
struct rp_decoder {
    /* The frame at hand. The message lasts until the next RP_DECODED_MESSAGE. */
    ProtobufCMessage *message;
    uint64_t payload_bytes;

    const ProtobufCMessageDescriptor *descriptor;
    size_t max_message_bytes;
    uint8_t *buffer;
    size_t capacity, begin, end;
    uint64_t unrouted;    /* payload that has no destination yet */
    uint64_t routed;      /* payload still due at `destination` */
    uint8_t *destination; /* NULL discards */
    bool routing;
};

enum rp_decoded {
    RP_DECODED_NOTHING, /* it needs more bytes */
    RP_DECODED_MESSAGE, /* a frame has begun; route its payload, or that is discarded */
    RP_DECODED_PAYLOAD, /* the bytes asked for by rp_decoder_route are all there */
    RP_DECODED_ERROR,   /* the stream is beyond repair */
};

bool rp_decoder_init(struct rp_decoder *decoder, const ProtobufCMessageDescriptor *descriptor,
                     size_t max_message_bytes, struct rp_error *error);
void rp_decoder_destroy(struct rp_decoder *decoder);

enum rp_decoded rp_decoder_next(struct rp_decoder *decoder, struct rp_error *error);

/* Sends the payload's next bytes to `destination`. To scatter a payload, call it again at each
 * RP_DECODED_PAYLOAD. Whatever is left unrouted at the next rp_decoder_next is discarded. */
void rp_decoder_route(struct rp_decoder *decoder, void *destination, uint64_t bytes);

/* Discards the rest of the payload, for when its destination is going away. */
void rp_decoder_discard(struct rp_decoder *decoder);

/* Where to read to after RP_DECODED_NOTHING. Never empty. */
void *rp_decoder_space(struct rp_decoder *decoder, size_t *size);
void rp_decoder_filled(struct rp_decoder *decoder, size_t size);

/* True where the stream could end without cutting a frame short. */
bool rp_decoder_between_frames(const struct rp_decoder *decoder);
