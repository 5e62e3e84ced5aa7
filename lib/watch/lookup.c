#include "watch/lookup.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/containers.h"
#include "base/input/pattern.h"
#include "base/units.h"
#include "base/worker.h"
#include "proc/command.h"
#include "proc/scanner.h"

/* These limits keep the list of matches within an mr_error. */
#define MATCHES_SHOWN 10
#define COMMAND_BYTES_SHOWN 64

/* A search ends once it has given up on this many processes. */
#define STUCK_MAX 8

/* One read of a command line. Its worker owns it. */
struct reading {
    struct mr_process process;
    struct mr_target target;
    struct mr_buffer line;
    int result;
};

static void peek_command(void *context)
{
    struct reading *reading = context;

    reading->result = mr_command_peek(&reading->process, &reading->target);
}

/* libproc2's copy has '?' for all that is not ASCII, and is empty once the main thread exits. */
static void read_line(void *context)
{
    struct reading *reading = context;

    reading->result = mr_command_read_line(&reading->process, &reading->line);
}

static void free_reading(void *context)
{
    struct reading *reading = context;

    mr_process_close(&reading->process);
    mr_target_free(&reading->target);
    mr_buffer_free(&reading->line);
    free(reading);
}

/* On success the result is the context of `*worker`, which the caller frees in any case. */
static int read_on_worker(struct mr_worker **worker, void (*read)(void *reading),
                          const struct mr_process *process)
{
    struct reading *reading = calloc(1, sizeof(*reading));
    int result = mr_worker_new(worker, (struct mr_job){read, free_reading, reading});

    if (result == 0)
        result = mr_process_copy(&reading->process, process);
    if (result < 0)
        return result;
    return mr_worker_run(*worker) ? reading->result : -ETIMEDOUT;
}

int mr_lookup_command(const struct mr_process *process, struct mr_target *target)
{
    MR_CLEANUP(mr_worker_freep) struct mr_worker *worker = NULL;
    const int result = read_on_worker(&worker, peek_command, process);

    if (result < 0)
        return result;
    const struct reading *reading = mr_worker_context(worker);
    return mr_target_set_command(target, reading->target.command);
}

/* One search under the root of a process. Its worker owns it. */
struct cgroup_search {
    pid_t pid;
    struct mr_cgroup cgroup;
    int fd; /* of the cgroup's folder, or -1 */
};

static void search_root(void *context)
{
    struct cgroup_search *search = context;

    if (mr_cgroup_of_process(&search->cgroup, search->pid, true) == 0)
        search->fd = open(search->cgroup.folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

/* The descriptor stays open. It outlasts the process, and so can tell of its kill. */
static int find_under_root(pid_t pid, struct mr_cgroup *cgroup)
{
    MR_CLEANUP(mr_worker_freep) struct mr_worker *worker = NULL;
    struct cgroup_search *search = malloc(sizeof(*search));

    if (mr_worker_new(&worker, (struct mr_job){search_root, free, search}) < 0)
        return -ENOMEM;
    *search = (struct cgroup_search){.pid = pid, .fd = -1};
    if (!mr_worker_run(worker) || search->fd < 0)
        return -ENOENT;
    *cgroup = search->cgroup;
    snprintf(cgroup->folder, sizeof(cgroup->folder), "/proc/self/fd/%d", search->fd);
    return 0;
}

int mr_lookup_limited_cgroup(pid_t pid, bool may_wait, struct mr_cgroup *cgroup)
{
    int result = mr_cgroup_of_process(cgroup, pid, false);

    if (result == -ENOENT && may_wait && strlen(cgroup->name.path) > 1)
        result = find_under_root(pid, cgroup);
    return result == 0 && mr_cgroup_limit(cgroup) != MR_ABSENT ? 0 : -ENOENT;
}

struct search {
    struct mr_pattern pattern;
    struct mr_list list;
    struct mr_buffer shown;
    size_t matches, stuck;
    pid_t last_match, last_stuck;
};

static void free_search(struct search *search)
{
    mr_pattern_release(&search->pattern);
    free(search->list.items);
    mr_buffer_free(&search->shown);
}

static void add_match(struct search *search, pid_t pid, const char *line)
{
    const size_t length = MR_MIN(strcspn(line, "\n"), COMMAND_BYTES_SHOWN);

    search->last_match = pid;
    if (++search->matches <= MATCHES_SHOWN)
        mr_buffer_printf(&search->shown, "\n  %7d  %.*s%s", pid, (int)length, line,
                         line[length] ? "..." : "");
}

/* This fails only if the search cannot go on. */
static int match_process(struct search *search, pid_t pid)
{
    MR_CLEANUP(mr_process_close) struct mr_process process = MR_PROCESS_NONE;
    MR_CLEANUP(mr_worker_freep) struct mr_worker *worker = NULL;

    /* Our own command line holds the pattern, and so may that of each shell above us. */
    if (mr_list_is_us_or_above(&search->list, pid) || mr_process_open(&process, pid, NULL) < 0)
        return 0;

    int result = read_on_worker(&worker, read_line, &process);
    if (result == -ETIMEDOUT) {
        search->last_stuck = pid;
        return ++search->stuck < STUCK_MAX ? 0 : result;
    }
    if (result < 0)
        return result == -ESRCH ? 0 : result;

    struct reading *reading = mr_worker_context(worker);
    const char *line = mr_buffer_text(&reading->line);

    result = mr_pattern_matches(&search->pattern, line);
    if (result > 0)
        add_match(search, pid, line);
    return MR_MIN(result, 0);
}

static int describe_failure(struct search *search, int result, struct mr_error *error)
{
    const char *pattern = search->pattern.text;

    if (result == -ETIMEDOUT || (search->matches == 0 && search->stuck > 0))
        return mr_error_set(error, -ETIMEDOUT,
                            "cannot tell which process matches '%.80s': process %d is stuck, and "
                            "does not give its command line. Use --pid",
                            pattern, search->last_stuck);
    if (result < 0)
        return mr_error_set_errno(error, result, "cannot list the processes in /proc");
    if (search->matches == 0)
        return mr_error_set(error, -ESRCH, "no process has a command line that matches '%s'",
                            pattern);
    if (search->matches > MATCHES_SHOWN)
        mr_buffer_printf(&search->shown, "\n  and %zu more", search->matches - MATCHES_SHOWN);
    return mr_error_set(
        error, -ENOTUNIQ,
        "%zu processes match '%.80s'; narrow the pattern, or pick one with --pid:%s",
        search->matches, pattern, mr_buffer_text(&search->shown));
}

int mr_lookup_name(const char *pattern, pid_t *pid, struct mr_error *error)
{
    MR_CLEANUP(free_search) struct search search = {0};
    int result = mr_pattern_check(pattern, error);

    if (result < 0)
        return result;
    mr_pattern_init(&search.pattern, pattern);
    result = mr_list_all(&search.list);
    for (size_t i = 0; result == 0 && i < search.list.count; i++)
        result = match_process(&search, search.list.items[i].pid);
    if (result < 0 || search.matches != 1)
        return describe_failure(&search, result, error);
    *pid = search.last_match;
    return 0;
}
