#include "daemon/log.h"

#include <jansson.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>

#include "common/text.h"

static enum rp_level lowest_level = RP_INFO;
static bool writes_json;

void rp_log_configure(enum rp_level lowest, bool as_json)
{
    lowest_level = lowest;
    writes_json = as_json;
}

static void write_json(const char *stamp, const char *level, const char *text)
{
    char line[4096];
    json_t *event = json_pack("{s:s, s:s, s:s}", "time", stamp, "level", level, "message", text);
    const size_t size = json_dumpb(event, line, sizeof line, JSON_COMPACT);
    json_decref(event);
    fprintf(stderr, "%.*s\n", (int)size, line);
}

void rp_log(enum rp_level level, const char *format, ...)
{
    static const char *const names[] = {"debug", "info", "warning", "error"};
    if (level < lowest_level)
        return;

    char text[1024], escaped[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    rp_escape(escaped, sizeof escaped, text);

    struct timespec now;
    struct tm utc;
    char stamp[32];
    clock_gettime(CLOCK_REALTIME, &now);
    strftime(stamp, sizeof stamp, "%FT%T", gmtime_r(&now.tv_sec, &utc));
    rp_append(stamp, sizeof stamp, ".%03ldZ", now.tv_nsec / 1000000);
    if (writes_json)
        write_json(stamp, names[level], escaped);
    else
        fprintf(stderr, "%s %s %s\n", stamp, names[level], escaped);
}
