/* A target's pattern, then command lines to try it on. The answers must be plain regexec()'s. */
#include "base/input/pattern.h"

#include "support/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    MR_CLEANUP(mr_freep) char *copy = fuzz_text(data, size);
    struct mr_pattern pattern;
    struct mr_error error = {0};
    char *lines = copy;
    const char *text = strsep(&lines, "\n");
    regex_t regex;

    if (!fuzz_accepted(mr_pattern_check(text, &error), &error))
        return 0;
    mr_pattern_init(&pattern, text);
    assert(regcomp(&regex, text, REG_EXTENDED | REG_NOSUB) == 0);
    for (const char *line; (line = strsep(&lines, "\n"));)
        assert(mr_pattern_matches(&pattern, line) == (regexec(&regex, line, 0, NULL, 0) == 0));
    regfree(&regex);
    mr_pattern_release(&pattern);
    return 0;
}
