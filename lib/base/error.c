#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

int mr_error_set(struct mr_error *error, int code, const char *format, ...)
{
    va_list args;

    if (!error)
        return code;
    va_start(args, format);
    vsnprintf(error->message, sizeof(error->message), format, args);
    va_end(args);
    return code;
}

int mr_error_set_errno(struct mr_error *error, int code, const char *format, ...)
{
    char what[sizeof(error->message) - 128];
    va_list args;

    va_start(args, format);
    vsnprintf(what, sizeof(what), format, args);
    va_end(args);
    return mr_error_set(error, code, "%s: %s", what, strerror(-code));
}
