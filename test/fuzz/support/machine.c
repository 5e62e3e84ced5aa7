/*
 * Replaces the calls that a parser makes to the system. The linker's --wrap sends them here, so
 * that an input names no real file or user, and costs no waiting.
 */
#include <errno.h>
#include <pwd.h>
#include <regex.h>
#include <time.h>

#include "base/text.h"
#include "classify/rules.h"
#include "fuzz.h"
#include "track/shared.h"
#include "track/symbols/internal.h"

/* glibc's regcomp() takes time and memory that multiply with each repetition. */
#define REPETITIONS_MAX 4

bool fuzz_reads_rules;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names */
__typeof__(regcomp) __wrap_regcomp, __real_regcomp;
__typeof__(getpwnam_r) __wrap_getpwnam_r;
__typeof__(mr_symbols_add) __wrap_mr_symbols_add;
__typeof__(mr_symbols_demangle) __wrap_mr_symbols_demangle;
__typeof__(nanosleep) __wrap_nanosleep;
__typeof__(mr_rules_load) __wrap_mr_rules_load, __real_mr_rules_load;

int __wrap_regcomp(regex_t *regex, const char *pattern, int flags)
{
    size_t repetitions = 0;

    /* The daemon puts this before a pattern that has passed. */
    for (const char *at = pattern + (mr_text_starts_with(pattern, "^.*(") ? 3 : 0); *at; at++) {
        repetitions += strchr("*+?{", *at) != NULL;
        if (strchr("{,", *at) && strtoul(at + 1, NULL, 10) > 3)
            return REG_ESIZE;
    }
    return repetitions > REPETITIONS_MAX ? REG_ESIZE : __real_regcomp(regex, pattern, flags);
}

int __wrap_getpwnam_r(const char *name, struct passwd *entry, char *strings, size_t size,
                      struct passwd **found)
{
    (void)strings, (void)size;
    *entry = (struct passwd){.pw_uid = 1000};
    *found = strcmp(name, "api") == 0 ? entry : NULL;
    return 0;
}

int __wrap_nanosleep(const struct timespec *time, struct timespec *left)
{
    (void)time, (void)left;
    return 0;
}

int __wrap_mr_rules_load(struct mr_rules *rules, const char *path, struct mr_error *error)
{
    if (fuzz_reads_rules)
        return __real_mr_rules_load(rules, path, error);
    if (!mr_text_ends_with(path, ".rules"))
        return mr_error_set_errno(error, -ENOENT, "cannot open %s", path);

    struct mr_rule *rule = MR_PUSH(rules);
    assert(rule);
    *rule = (struct mr_rule){.label = "rule", .size_max = strlen(path)};
    return 0;
}

int __wrap_mr_symbols_add(struct mr_symbols *symbols, const struct mr_process *process,
                          const struct mr_symbols_file *name)
{
    (void)symbols, (void)process;
    assert(strlen(name->path) < MR_TRACK_MAX_PATH && name->build_id_size <= MR_TRACK_MAX_BUILD_ID);
    return -E2BIG;
}

/* As the sandbox would, which is not started. */
const char *__wrap_mr_symbols_demangle(struct mr_symbols *symbols, const char *symbol)
{
    static char name[MR_DEMANGLED_BYTES];

    (void)symbols;
    mr_demangle(symbol, name);
    return name;
}
/* NOLINTEND(bugprone-reserved-identifier) */
