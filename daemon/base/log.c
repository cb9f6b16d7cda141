#include "daemon/base/log.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "common/text.h"
#include "common/util.h"
#include "daemon/base/line_writer.h"

#define MAX_QUEUED_BYTES RP_MIB

static enum rp_level lowest_level = RP_INFO;
static bool writes_json;
static struct rp_line_writer
    *writer; /* NULL for a file, which is written directly so that a crash loses no line */
static _Atomic uint64_t unreported_drops;

bool rp_log_open(struct rp_error *error)
{
    return !rp_has_reader(STDERR_FILENO) ||
           (writer = rp_line_writer_start(STDERR_FILENO, MAX_QUEUED_BYTES)) ||
           rp_fail(error, RP_FAILED, "cannot start the log's thread");
}

void rp_log_configure(enum rp_level lowest, bool as_json)
{
    lowest_level = lowest;
    writes_json = as_json;
}

static void append_line(char *lines, size_t size, enum rp_level level, const char *text)
{
    static const char *const names[] = {"debug", "info", "warning", "error"};
    struct timespec now;
    struct tm utc;
    char stamp[32];
    clock_gettime(CLOCK_REALTIME, &now);
    strftime(stamp, sizeof stamp, "%FT%T", gmtime_r(&now.tv_sec, &utc));
    rp_append(stamp, sizeof stamp, ".%03ldZ", now.tv_nsec / 1000000);
    if (!writes_json) {
        rp_append(lines, size, "%s %s %s\n", stamp, names[level], text);
        return;
    }
    char object[3072];
    json_t *event = json_pack("{s:s, s:s, s:s}", "time", stamp, "level", names[level], "message", text);
    const size_t length = json_dumpb(event, object, sizeof object, JSON_COMPACT);
    json_decref(event);
    rp_append(lines, size, "%.*s\n", (int)length, object);
}

/* The first line after some were dropped is preceded by a warning that counts them. With no text, only the
 * warning is written. */
static void emit(enum rp_level level, const char *text)
{
    char lines[4096] = "", warning[96];
    const uint64_t drops = atomic_exchange(&unreported_drops, 0);
    if (drops) {
        snprintf(warning, sizeof warning, "dropped %" PRIu64 " lines, since the log was not being read",
                 drops);
        append_line(lines, sizeof lines, RP_WARNING, warning);
    }
    if (text)
        append_line(lines, sizeof lines, level, text);
    if (!writer)
        fputs(lines, stderr);
    else if (!rp_line_writer_put(writer, lines, strlen(lines)))
        unreported_drops += drops + (text != NULL);
}

void rp_log(enum rp_level level, const char *format, ...)
{
    if (level < lowest_level)
        return;
    char text[1024], escaped[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    rp_escape(escaped, sizeof escaped, text);
    emit(level, escaped);
}

void rp_log_flush(void)
{
    if (writer && rp_line_writer_flush(writer) && unreported_drops) {
        emit(RP_WARNING, NULL);
        rp_line_writer_flush(writer);
    }
}

uint64_t rp_log_dropped(void)
{
    return writer ? rp_line_writer_dropped(writer) : 0;
}
