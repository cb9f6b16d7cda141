#include "common/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void rp_error_set(struct rp_error *error, enum rp_code code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    error->code = code;
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
}

void rp_error_prefix(struct rp_error *error, const char *format, ...)
{
    char context[sizeof error->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(context, sizeof context, format, arguments);
    va_end(arguments);

    const struct rp_error cause = *error;
    rp_error_set(error, cause.code, "%s%s", context, cause.message);
}
