/* Errors: a function that fails returns false or NULL, and fills the caller's rp_error. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* The values are those of Code in rowpipe.proto. */
enum rp_code {
    RP_OK = 1,
    RP_INVALID,     /* a bad chain, shape, argument or file */
    RP_LIMIT,       /* past a stated limit */
    RP_BUSY,        /* no room now; worth another try */
    RP_UNAVAILABLE, /* no daemon, or one that is going away; worth another try */
    RP_CANCELLED,
    RP_PROTOCOL, /* the peer broke the wire's rules */
    RP_FAILED,   /* the device or the system failed */
    RP_EXPIRED,  /* the job's deadline passed */
    RP_DENIED,   /* a missing or wrong token, or a peer that is not who it should be */
    RP_CODE_END,
};

struct rp_error {
    enum rp_code code;
    char message[512];
};

#define RP_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

void rp_error_set(struct rp_error *error, enum rp_code code, const char *format, ...) RP_PRINTF(3);

/* Puts context, such as a file's name, in front of the message. */
void rp_error_prefix(struct rp_error *error, const char *format, ...) RP_PRINTF(2);

/* Both are false, so that `return rp_fail(...)` reads well and the analyser can follow it. */
#define rp_fail(error, code, ...) (rp_error_set(error, code, __VA_ARGS__), rp_failed())
#define rp_out_of_memory(error) rp_fail(error, RP_FAILED, "out of memory")

#define rp_system_failure(error) rp_fail(error, RP_FAILED, "%s", strerror(errno))

static inline bool rp_failed(void)
{
    return false;
}

static inline bool rp_code_is_retryable(enum rp_code code)
{
    return code == RP_BUSY || code == RP_UNAVAILABLE;
}
