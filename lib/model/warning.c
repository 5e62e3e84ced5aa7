#include "model/warning.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/containers.h"
#include "base/text.h"
#include "base/units.h"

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

/*
 * Less than this gets no warning: in a shell, the usual small unknown part is most of the memory.
 */
#define UNKNOWN_BYTES_MIN (4 * MR_MIB)

/* Returns true for a warning that explains why memory is unknown, and so has its own remedy. */
static bool names_a_cause(const struct mr_warning *warning)
{
    static const char *const causes[] = {
        "32_bit_target",      "allocator_incomplete", "allocator_not_read", "file_unreachable",
        "hotspot_unreadable", "memory_unreadable",    "not_permitted",      "openj9_incomplete",
        "openj9_unreadable",  "too_sparse",           "unwalked",           "walk_failed",
    };

    for (size_t i = 0; i < MR_COUNT_OF(causes); i++)
        if (strcmp(warning->code, causes[i]) == 0)
            return true;
    return mr_text_ends_with(warning->code, "_unrecognised");
}

static const char *what_to_try(const struct mr_warnings *warnings, bool from_saved_file)
{
    if (from_saved_file)
        return "A saved file has only the names and sizes of mappings. Take a snapshot of the live "
               "process with --pid, or list the mappings with --ranges and name them with --rules";
    MR_FOR_EACH(warning, warnings)
        if (names_a_cause(warning))
            return "Another warning says what was not examined, and what to try";
    return "No runtime or allocator was found to own it. 'snapshot --ranges' lists "
           "the mappings, --track adds the library that made each, and --rules can name them";
}

void mr_unknown_warn(struct mr_warnings *warnings, uint64_t unknown, uint64_t whole,
                     const char *whole_name, bool from_saved_file)
{
    if (unknown >= UNKNOWN_BYTES_MIN && unknown <= whole && unknown >= whole / 2)
        mr_warnings_add(warnings, MR_LARGE_UNKNOWN, "%d%% of the %s is unknown (%s). %s.",
                        (int)(100 * (double)unknown / (double)whole), whole_name,
                        mr_units_size(unknown).text, what_to_try(warnings, from_saved_file));
}

void mr_unknown_split_warnings(const struct mr_warnings *all, struct mr_warnings *first,
                               struct mr_warnings *rest)
{
    const struct mr_warning *large = mr_warnings_find(all, MR_LARGE_UNKNOWN);

    if (large)
        mr_warnings_add(first, large->code, "%s", large->message);
    MR_FOR_EACH(warning, all)
        if (warning != large)
            mr_warnings_add(large && names_a_cause(warning) ? first : rest, warning->code, "%s",
                            warning->message);
}
