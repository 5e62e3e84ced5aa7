/* The tracker's reading of its environment. Each line of the input is a variable. */
#include "track/preload/environment.c" /* NOLINT(bugprone-suspicious-include) */
#include "support/fuzz.h"

#define VARIABLES_MAX 16

struct mr_tracker mr_tracker;

static size_t count_libraries(const char *entry)
{
    size_t count = 0;

    for (const char *at = entry + strlen(PRELOAD); *(at += strspn(at, SEPARATORS)); count++)
        at += strcspn(at, SEPARATORS);
    return count;
}

static void check_removal(char *const variables[])
{
    const struct mr_preload_entry tracker = mr_environment_find_tracker(variables);

    if (!tracker.entry)
        return;

    MR_CLEANUP(mr_freep) char *copy = malloc(strlen(*tracker.entry) + 1);
    const bool has_others = mr_environment_remove_tracker(tracker, copy);

    assert(count_libraries(copy) == count_libraries(*tracker.entry) - 1);
    assert(has_others == (count_libraries(copy) > 0));
}

static void check_settings(char **variables)
{
    char **const own = environ;

    environ = variables;
    mr_environment_read_settings();
    environ = own;
    assert((mr_tracker.mode == MR_TRACK_DETAIL) == (mr_tracker.sample_bytes > 0));
    assert(mr_tracker.sample_bytes <= SAMPLE_BYTES_MAX);
    assert(memchr(mr_tracker.socket, '\0', sizeof(mr_tracker.socket)));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    MR_CLEANUP(mr_freep) char *text = fuzz_text(data, size);
    char *variables[VARIABLES_MAX + 1] = {0}, *rest = text;

    for (size_t i = 0; rest && i < VARIABLES_MAX; i++)
        variables[i] = strsep(&rest, "\n");
    mr_tracker = (struct mr_tracker){.library.name = MR_TRACK_LIBRARY};
    check_settings(variables);
    check_removal(variables);
    return 0;
}
