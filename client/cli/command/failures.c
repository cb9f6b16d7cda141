#include "client/cli/command/failures.h"

#include <string.h>

#include "client/cli/command/print.h"

static bool is_users_fault(enum rp_code code)
{
    return code == RP_INVALID || code == RP_LIMIT;
}

void failures_flush(struct failures *failures)
{
    fflush(stdout);
    if (failures->repeats == 1)
        print_line(stderr, "rowpipe: the same for %s", failures->last_input);
    else if (failures->repeats)
        print_line(stderr, "rowpipe: the same for the next %zu inputs, up to %s", failures->repeats,
                   failures->last_input);
    failures->repeats = 0;
    failures->last.message[0] = '\0';
}

static void print_failure(const char *input, const char *message)
{
    const size_t length = strlen(input);
    const char *mention = strstr(message, input);
    const bool named = mention && (mention == message || mention[-1] == ' ') && strchr(" :", mention[length]);
    print_line(stderr, "rowpipe: %s%s%s", named ? "" : input, named ? "" : ": ", message);
}

void failures_add(struct failures *failures, const char *input, const struct rp_error *cause)
{
    if (failures->count++ == 0 || is_users_fault(failures->code))
        failures->code = cause->code;
    if (failures->inputs > 1 && !strcmp(cause->message, failures->last.message)) {
        failures->repeats++;
    } else if (failures->inputs > 1) {
        failures_flush(failures);
        print_failure(input, cause->message);
    }
    if (failures->inputs > 1 && failures->json)
        print_json(stdout,
                   json_pack("{so so}", "input", json_text(input), "error", json_text(cause->message)),
                   &(struct rp_error){0});
    failures->last = *cause;
    failures->last_input = input;
}

bool failures_end(struct failures *failures, struct rp_error *error)
{
    if (failures->count == 0)
        return true;
    if (failures->inputs == 1)
        return rp_fail(error, failures->code, "%s", failures->last.message);
    failures_flush(failures);
    return rp_fail(error, failures->code, "%zu of %zu inputs failed", failures->count, failures->inputs);
}
