#include "model/warning.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/array.h"

const struct mr_warning *mr_warnings_find(const struct mr_warnings *warnings, const char *code)
{
    MR_FOR_EACH(known, warnings) {
        if (strncmp(known->code, code, sizeof(known->code) - 1) == 0)
            return known;
    }
    return NULL;
}

const struct mr_warning *mr_warnings_add(struct mr_warnings *warnings, const char *code,
                                         const char *format, ...)
{
    va_list args;

    if (mr_warnings_find(warnings, code))
        return NULL;

    struct mr_warning *warning = warnings->count < MR_WARNINGS_MAX ? MR_PUSH(warnings) : NULL;
    if (!warning)
        return NULL;
    snprintf(warning->code, sizeof(warning->code), "%s", code);
    va_start(args, format);
    vsnprintf(warning->message, sizeof(warning->message), format, args);
    va_end(args);
    return warning;
}

void mr_warnings_merge(struct mr_warnings *warnings, const struct mr_warnings *more)
{
    MR_FOR_EACH(warning, more)
        mr_warnings_add(warnings, warning->code, "%s", warning->message);
}

void mr_warnings_free(struct mr_warnings *warnings)
{
    free(warnings->items);
    *warnings = (struct mr_warnings){0};
}
