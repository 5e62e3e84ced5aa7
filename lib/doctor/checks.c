#include "doctor/checks.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/utsname.h>

#include "base/units.h"
#include "disclaim/conditions.h"
#include "proc/breakpoints.h"
#include "proc/command.h"
#include "proc/pages/pagemap.h"
#include "proc/privilege.h"
#include "proc/process.h"
#include "track/counts.h"
#include "track/library.h"

#define BE_ROOT "Run with sudo, or with CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH."
#define PAGE_MONITOR "It takes a kernel with CONFIG_PROC_PAGE_MONITOR."

const char *const mr_health_names[MR_HEALTH_COUNT] = {"ok", "limited", "missing"};

struct subject {
    const struct mr_process *process;
    bool is_test_child;   /* an idle child of ours, on which the host is checked */
    uint64_t swap_backed; /* resident bytes; 0 for the test child */
    struct mr_conditions conditions;
    const struct mr_swap_survey *swap;
};

/* What one check says. All but the finding are zero if all is well. */
struct outcome {
    enum mr_health health;
    const char *code;
    const char *finding, *remedy;
    char figures[520]; /* follow the finding */
};

static struct outcome ok(const char *finding)
{
    return (struct outcome){.finding = finding};
}

static struct outcome limited(const char *code, const char *finding, const char *remedy)
{
    return (struct outcome){MR_HEALTH_LIMITED, code, finding, remedy, ""};
}

static struct outcome missing(const char *code, const char *finding, const char *remedy)
{
    return (struct outcome){MR_HEALTH_MISSING, code, finding, remedy, ""};
}

static struct outcome blocked(const struct mr_obstacle *obstacle)
{
    return missing(mr_skips[obstacle->skip].name, obstacle->cause, obstacle->remedy);
}

/* The kernel checks access at the open. A read could stall the target. */
static int try_file(const struct subject *subject, const char *name)
{
    MR_CLEANUP(mr_closep) int fd = mr_process_open_file(subject->process, name, O_RDONLY);

    return MR_MIN(fd, 0);
}

static struct outcome check_smaps(const struct subject *subject)
{
    int result = try_file(subject, "smaps");

    if (result == 0)
        return ok("PSS, USS and categories can be measured.");
    if (result == -EACCES)
        return missing("not_permitted",
                       "Its mappings may not be read: only RSS and swap are known.", BE_ROOT);
    return missing("no_smaps", "There is no smaps: only RSS and swap are known.", PAGE_MONITOR);
}

static struct outcome check_rollup(const struct subject *subject)
{
    int result = try_file(subject, "smaps_rollup");

    if (result == 0)
        return ok("anon_swap is exact, also after a fork.");
    if (result == -EACCES)
        return missing("not_permitted", "Its totals may not be read.", BE_ROOT);
    return limited("no_rollup", "There is no smaps_rollup: after a fork, anon_swap may be unknown.",
                   PAGE_MONITOR);
}

static struct outcome check_pagemap(const struct subject *subject)
{
    MR_CLEANUP(mr_pagemap_close) struct mr_pagemap pagemap = MR_PAGEMAP_NONE;
    int result = mr_pagemap_open(&pagemap, subject->process);

    if (result < 0)
        return missing(result == -EACCES ? "not_permitted" : "no_pagemap",
                       "Without it, merged mappings are split by size and nothing is paged out.",
                       result == -EACCES ? BE_ROOT : PAGE_MONITOR);
    if (!pagemap.can_scan)
        return limited("no_pagemap_scan",
                       "Pages are counted one by one: right, but slow over large reservations.",
                       "Linux 6.7 has PAGEMAP_SCAN.");
    return ok("Merged mappings are split by page, with PAGEMAP_SCAN.");
}

static struct outcome check_counters(const struct subject *subject)
{
    (void)subject;
    if (mr_kernel_totals_are_exact())
        return ok("Light samples are exact, and so are the walks that rely on them.");
    return limited("approximate_counters",
                   "Light samples are off by some pages for each thread or CPU until a heavy one "
                   "corrects them, and a partial walk may miss a small loss of pages.",
                   "Linux 6.16 has exact counters.");
}

static struct outcome check_memory(const struct subject *subject)
{
    const int scope = mr_privilege_yama_scope();
    /* Launching does not open the memory of a process that is closed for another reason. */
    const char *remedy =
        scope == 1 && try_file(subject, "smaps") < 0 ? BE_ROOT : mr_privilege_memory_remedy();

    if (try_file(subject, "mem") < 0)
        return limited("memory_unreadable",
                       "Memory may not be read, so categories rest on names and shapes.", remedy);
    /* Yama's default lets us read our own test child, but no other process. */
    if (subject->is_test_child && scope == 1 && !mr_privilege_held(CAP_SYS_PTRACE))
        return limited("memory_unreadable",
                       "Under Yama, a running process is classified by names and shapes.", remedy);
    return ok("Memory may be read, so known runtimes and allocators are classified from their "
              "own tables.");
}

static struct outcome check_other_users(const struct subject *subject)
{
    (void)subject;
    if (mr_privilege_held(CAP_SYS_PTRACE) &&
        (mr_privilege_held(CAP_DAC_READ_SEARCH) || mr_privilege_held(CAP_DAC_OVERRIDE)))
        return ok("Any user's process can be classified.");
    return limited("own_processes_only", "Only your own processes can be classified in full.",
                   BE_ROOT);
}

static struct outcome check_page_out(const struct subject *subject)
{
    const struct mr_obstacle *obstacle = mr_obstacle_to_advice(subject->conditions.access);

    if (obstacle)
        return blocked(obstacle);
    if (!mr_privilege_held(CAP_FOWNER) && !mr_privilege_held(CAP_DAC_OVERRIDE))
        return limited(
            mr_skips[MR_SKIP_NOT_OWNER].name,
            "process_madvise works, but not on files that you neither own nor may write.",
            "Run with sudo, or with CAP_FOWNER.");
    return ok("process_madvise works, so disclaim can page out.");
}

static struct outcome check_swap(const struct subject *subject)
{
    const struct mr_swap *swap = &subject->conditions.swap;
    const struct mr_obstacle *obstacle = mr_obstacle_to_swapping(swap, MR_SWAP_USEFUL_ROOM);
    struct outcome outcome = ok("Anonymous pages can be paged out.");
    MR_CLEANUP(mr_buffer_free) struct mr_buffer text = {0};

    if (obstacle && subject->swap->areas.count == 0)
        return blocked(obstacle);
    if (mr_swap_room(swap) == MR_ABSENT)
        return limited("swap_unknown", "/proc/meminfo does not say whether there is swap.",
                       "Mount /proc without subset=pid.");

    const struct mr_obstacle *shortage = mr_obstacle_to_swapping(swap, subject->swap_backed);

    if (obstacle)
        outcome = blocked(obstacle);
    else if (shortage)
        outcome = limited(mr_skips[shortage->skip].name, shortage->cause, shortage->remedy);
    else if (swap->crowded && !subject->swap->yield.store)
        outcome = limited(MR_WARNING_SWAP_CACHE, mr_obstacle_of_crowded_swap.cause,
                          mr_obstacle_of_crowded_swap.remedy);
    mr_swap_survey_put_areas(&text, subject->swap);
    mr_buffer_printf(&text, " Room: %s.", mr_units_size(mr_swap_room(swap)).text);
    if (!obstacle && mr_swap_areas_next(&subject->swap->areas)) {
        mr_buffer_puts(&text, " ");
        mr_swap_survey_put_yield(&text, subject->swap);
    }
    snprintf(outcome.figures, sizeof outcome.figures, " %s", mr_buffer_text(&text));
    return outcome;
}

/* It has no finding where there is no swap to time. */
static struct outcome check_swap_speed(const struct subject *subject)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer text = {0};
    struct outcome outcome = ok("");

    if (!mr_swap_areas_next(&subject->swap->areas))
        return ok(NULL);
    if (subject->swap->too_slow)
        outcome = limited(mr_skips[MR_SKIP_SLOW_DEVICE].name, "",
                          "Turn on zram, or swap on an SSD, with a higher priority.");
    else if (!mr_swap_survey_has_speed(subject->swap))
        outcome = limited("swap_not_timed", "",
                          "Run memrecorder in a cgroup whose memory.swap.max has room.");
    mr_swap_survey_put_speed(&text, subject->swap);
    snprintf(outcome.figures, sizeof outcome.figures, "%s", mr_buffer_text(&text));
    return outcome;
}

static struct outcome check_tracked(const struct mr_process *process)
{
    MR_CLEANUP(mr_counts_close) struct mr_counts_handle file = MR_COUNTS_HANDLE_NONE;
    struct mr_track_header header;

    if (mr_counts_open(&file, process, O_RDONLY) < 0)
        return ok(NULL);
    if (mr_counts_read_header(&file, &header) < 0)
        return missing("track_version", "Its tracker's tables are damaged, or of another version.",
                       "Restart it with this build's " MR_TRACK_LIBRARY ".");
    if (header.flags & MR_TRACK_OWN_MALLOC)
        return limited("track_own_malloc", "It has a malloc ahead of the tracker's.",
                       "Link its allocator as a shared library, and preload the tracker first.");
    return ok(header.mode == MR_TRACK_DETAIL ? "Its mallocs are counted, with call stacks."
                                             : "Its mallocs are counted by library.");
}

static struct outcome check_tracker(const struct subject *subject)
{
    struct outcome outcome = check_tracked(subject->process);
    char path[PATH_MAX];

    if (outcome.finding)
        return outcome;
    const int result = mr_library_find(path, NULL);
    if (result == -ENOTSUP)
        return missing("no_tracker", "This build has no tracker, so --track does not work.",
                       "The tracker needs glibc, on x86-64 or arm64.");
    if (result < 0)
        return missing("no_tracker", "--track cannot find " MR_TRACK_LIBRARY ".",
                       "Run 'make install', or set " MR_LIBRARY_VARIABLE " to its path.");
    outcome =
        ok(subject->is_test_child ? "--track preloads" : "Not tracked. To be, it must preload");
    snprintf(outcome.figures, sizeof outcome.figures, " %.500s", path);
    return outcome;
}

static struct outcome check_breakpoints(const struct subject *subject)
{
    const int64_t result = mr_breakpoints_measure(0);

    (void)subject;
    if (result >= 0)
        return ok("leaks --stacks can set hardware breakpoints.");
    return missing("no_breakpoints", "leaks --stacks cannot set hardware breakpoints.",
                   mr_breakpoints_remedy((int)result));
}

static const struct check_type {
    const char *name;
    struct outcome (*check)(const struct subject *subject);
    bool host_only;
} check_types[] = {
    {"smaps", check_smaps, false},
    {"smaps_rollup", check_rollup, false},
    {"pagemap", check_pagemap, false},
    {"counters", check_counters, false},
    {"memory", check_memory, false},
    {"other_users", check_other_users, true},
    {"page_out", check_page_out, false},
    {"swap", check_swap, false},
    {"swap_speed", check_swap_speed, false},
    {"tracker", check_tracker, false},
    {"breakpoints", check_breakpoints, true},
};

_Static_assert(MR_COUNT_OF(check_types) < MR_CHECKS_MAX, "the checks must fit, with pidfd's");

static void add_check(struct mr_checks *checks, const char *name, struct outcome outcome)
{
    if (!outcome.finding)
        return;

    struct mr_check *check = &checks->items[checks->count++];

    *check = (struct mr_check){.name = name, .health = outcome.health, .remedy = outcome.remedy};
    snprintf(check->finding, sizeof check->finding, "%s%s", outcome.finding, outcome.figures);
    if (outcome.code)
        mr_warnings_add(&checks->warnings, outcome.code, "%s %s", check->finding, check->remedy);
}

static uint64_t swap_backed_bytes(const struct mr_process *process)
{
    struct mr_status status;

    if (mr_status_read(process, &status) < 0 || status.rss_anon == MR_ABSENT)
        return 0;
    return status.rss_anon + status.rss_shmem;
}

int mr_checks_run(struct mr_checks *checks, pid_t pid, struct mr_error *error)
{
    MR_CLEANUP(mr_idle_child_stop) struct mr_idle_child test_child = {0};
    MR_CLEANUP(mr_process_close) struct mr_process process = MR_PROCESS_NONE;
    struct subject subject = {
        .process = &process, .is_test_child = pid == 0, .swap = &checks->swap};
    struct utsname system;
    int result;

    if (uname(&system) == 0)
        snprintf(checks->kernel, sizeof checks->kernel, "%s", system.release);
    checks->target = (struct mr_target){.pid = pid, .exit_code = -1};
    mr_swap_survey_take(&checks->swap);
    result = subject.is_test_child ? mr_idle_child_start(&test_child) : 0;
    if (result < 0)
        return mr_error_set_errno(error, result, "cannot start a process to try things on");

    result = mr_process_open(&process, subject.is_test_child ? test_child.pid : pid, error);
    if (result == -ENOSYS) {
        add_check(checks, "pidfd",
                  missing("no_pidfd", "There is no pidfd_open, so only saved files can be read.",
                          "It takes Linux 5.3 or later."));
        return 0;
    }
    if (result < 0)
        return result;
    add_check(checks, "pidfd", ok("RSS can be recorded, and a reused pid cannot mislead."));

    if (!subject.is_test_child) {
        (void)mr_command_peek(&process, &checks->target); /* it may stay unknown */
        subject.swap_backed = swap_backed_bytes(&process);
    }
    mr_conditions_read(&subject.conditions, &process);
    for (size_t i = 0; i < MR_COUNT_OF(check_types); i++)
        if (subject.is_test_child || !check_types[i].host_only)
            add_check(checks, check_types[i].name, check_types[i].check(&subject));
    if (mr_process_is_gone(&process))
        return mr_error_set(error, -ESRCH, "process %d exited during the checkup", process.pid);
    return 0;
}

void mr_checks_free(struct mr_checks *checks)
{
    mr_target_free(&checks->target);
    mr_warnings_free(&checks->warnings);
}
