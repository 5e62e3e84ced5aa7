#include "model/unknown.h"

#include <string.h>

#include "base/array.h"
#include "base/units.h"

/* Every program has a little, and a shell has little else. */
#define UNKNOWN_BYTES_MIN (4 * MR_MIB)

/* The warnings that name a cause of unknown memory. Each has its own remedy. */
static bool has_known_cause(const struct mr_warnings *warnings)
{
    static const char *const causes[] = {
        "32_bit_target",      "allocator_incomplete", "allocator_not_read", "file_unreachable",
        "hotspot_unreadable", "memory_unreadable",    "not_permitted",      "openj9_unreadable",
        "unwalked",           "walk_failed",
    };

    MR_FOR_EACH(warning, warnings) {
        for (size_t i = 0; i < MR_COUNT_OF(causes); i++)
            if (strcmp(warning->code, causes[i]) == 0)
                return true;
        if (strstr(warning->message, "counts as unknown")) /* a category that is null */
            return true;
    }
    return false;
}

static const char *what_to_try(const struct mr_warnings *warnings, bool from_saved_file)
{
    if (from_saved_file)
        return "A saved file has only the names and sizes of mappings. Take a snapshot of the live "
               "process with --pid, or list the mappings with --ranges and name them with --rules";
    if (has_known_cause(warnings))
        return "Start with the other warnings, which say what could not be examined";
    return "No runtime or allocator that memrecorder reads claims it. `snapshot --ranges` lists "
           "it, with the library that mapped it if the program runs under --track; --rules names "
           "it";
}

void mr_unknown_warn(struct mr_warnings *warnings, uint64_t unknown, uint64_t whole,
                     const char *whole_name, bool from_saved_file)
{
    if (unknown >= UNKNOWN_BYTES_MIN && unknown <= whole && unknown >= whole / 2)
        mr_warnings_add(warnings, MR_LARGE_UNKNOWN, "%.0f%% of the %s (%s) is unknown. %s.",
                        100 * (double)unknown / (double)whole, whole_name,
                        mr_units_size(unknown).text, what_to_try(warnings, from_saved_file));
}

void mr_unknown_split_warnings(const struct mr_warnings *all, struct mr_warnings *first,
                               struct mr_warnings *rest)
{
    MR_FOR_EACH(warning, all)
        mr_warnings_add(strcmp(warning->code, MR_LARGE_UNKNOWN) == 0 ? first : rest, warning->code,
                        "%s", warning->message);
}
