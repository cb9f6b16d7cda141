#include "daemon/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <time.h>

#include "common/text.h"

static enum rp_level lowest_level = RP_INFO;

void rp_log_set_level(enum rp_level lowest)
{
    lowest_level = lowest;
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
    fprintf(stderr, "%s.%03ldZ %s %s\n", stamp, now.tv_nsec / 1000000, names[level], escaped);
}
