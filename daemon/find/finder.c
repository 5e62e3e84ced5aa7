#include "daemon/find/finder.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/containers.h"
#include "base/input/pattern.h"
#include "daemon/find/scan.h"

/*
 * Any process that has run may have changed its command line. Wrappers exec and servers retitle
 * early, so each scan rereads all young processes. It rereads REREADS_MAX of the others, starting
 * with those that were read longest ago.
 */
#define YOUNG_SCANS 3
#define REREADS_MAX 32
#define ANCESTORS_MAX 256

struct matcher {
    struct daemon_match match;
    bool children;
    struct mr_pattern pattern;
    struct daemon_pidfile pidfile;
    bool is_pidfile_good;
    struct mr_pids candidates;
    struct mr_cgroup *cgroup; /* for a match by cgroup, once that has had a process */
    char *problem;
    uint32_t problem_first, problem_last; /* the first and the last scan that had it */
};

struct daemon_finder {
    struct daemon_process_table table;
    struct daemon_query_runner runner;
    struct {
        struct daemon_process **items;
        size_t count, capacity;
    } waiting; /* for a reread */
    struct matcher *matchers;
    struct daemon_found *found;
    size_t count;
    bool has_names;
    int list_failure;
    int failure; /* of this scan; it affects every target that has a pattern */
    pid_t stalled;
};

/* Only the first problem of a scan is kept. */
MR_PRINTF(3, 4)
static void set_problem(const struct daemon_finder *finder, struct matcher *matcher,
                        const char *format, ...)
{
    const uint32_t scan = finder->table.scan;
    char message[1024];
    va_list values;

    if (matcher->problem_last == scan)
        return;
    va_start(values, format);
    (void)vsnprintf(message, sizeof(message), format, values);
    va_end(values);
    if (!matcher->problem || matcher->problem_last + 1 != scan ||
        strcmp(matcher->problem, message) != 0) {
        free(matcher->problem);
        matcher->problem = strdup(message);
        matcher->problem_first = scan;
    }
    matcher->problem_last = scan;
}

static int match_line(struct daemon_finder *finder, struct daemon_process *process,
                      const struct mr_buffer *line)
{
    const uint64_t hash = mr_index_hash(mr_buffer_text(line), line->length);

    if (hash == process->line_hash)
        return 0;
    process->line_hash = 0;
    process->matches.count = 0;
    for (size_t i = 0; i < finder->count; i++) {
        struct matcher *matcher = &finder->matchers[i];
        if (matcher->match.kind != DAEMON_BY_NAME)
            continue;

        const int result = mr_pattern_matches(&matcher->pattern, mr_buffer_text(line));
        if (result == 0)
            continue;
        uint16_t *added = result > 0 ? MR_PUSH(&process->matches) : NULL;
        if (!added)
            return -ENOMEM;
        *added = (uint16_t)i;
    }
    process->line_hash = hash;
    return 0;
}

static void store_command_line(struct daemon_finder *finder, const struct daemon_query *query)
{
    struct daemon_process *process = daemon_process_table_find(&finder->table, query->pid);
    int result = query->result;

    if (!process)
        return;
    if (result > 0)
        result = match_line(finder, process, &query->text);
    if (result == -ESRCH || result == -EINVAL || result == -EACCES) {
        process->matches.count = 0;
        process->line_hash = 0;
    } else if (result < 0) {
        finder->failure = result;
        return;
    }
    process->is_kernel = result == -EINVAL;
    process->image = query->image;
    process->last_read = query->scan;
    process->is_unread = query->scan != finder->table.scan; /* a late answer may be outdated */
}

static void store_answer(void *context, const struct daemon_query *query)
{
    struct daemon_finder *finder = context;
    struct matcher *matcher = &finder->matchers[query->target];

    if (!query->path) {
        store_command_line(finder, query);
        return;
    }
    matcher->pidfile = query->pidfile;
    matcher->is_pidfile_good = query->result == 0;
    if (query->result < 0)
        set_problem(finder, matcher, "%s", mr_buffer_text(&query->text));
}

static void query_command_line(struct daemon_finder *finder, const struct daemon_process *process)
{
    const struct daemon_query query = {
        .run = daemon_query_command,
        .pid = process->pid,
        .scan = finder->table.scan,
        .image = process->image,
    };
    const int result = daemon_query_runner_submit(&finder->runner, &query);

    if (result == -EBUSY)
        finder->stalled = process->pid;
    else if (result < 0)
        finder->failure = result;
}

static bool was_read(const struct daemon_process *process)
{
    return process->last_read >= process->first_seen;
}

static int compare_last_read(const void *a, const void *b)
{
    const uint32_t first = (*(struct daemon_process *const *)a)->last_read;
    const uint32_t second = (*(struct daemon_process *const *)b)->last_read;

    return (first > second) - (first < second);
}

static void query_command_lines(struct daemon_finder *finder)
{
    const struct daemon_process_table *table = &finder->table;

    finder->waiting.count = 0;
    MR_FOR_EACH(process, table) {
        if (!process->is_unread || (process->is_kernel && was_read(process)))
            continue;
        if (!was_read(process) || table->scan - process->first_seen <= YOUNG_SCANS ||
            !MR_RESERVE(&finder->waiting, finder->waiting.count + 1))
            query_command_line(finder, process);
        else
            finder->waiting.items[finder->waiting.count++] = process;
    }
    if (finder->waiting.count > REREADS_MAX)
        qsort(finder->waiting.items, finder->waiting.count, sizeof(struct daemon_process *),
              compare_last_read);
    for (size_t i = 0; i < MR_MIN(finder->waiting.count, REREADS_MAX); i++)
        query_command_line(finder, finder->waiting.items[i]);
}

static void query_pidfile(struct daemon_finder *finder, struct matcher *matcher)
{
    const struct daemon_process *named =
        daemon_process_table_find(&finder->table, matcher->pidfile.pid);
    const struct daemon_query query = {
        .run = daemon_query_pidfile,
        .scan = finder->table.scan,
        .is_same_process = named && named->first_seen <= matcher->pidfile.scan,
        .path = matcher->match.text,
        .target = (size_t)(matcher - finder->matchers),
        .any_owner = matcher->match.user != DAEMON_ANY_USER,
        .pidfile = matcher->pidfile,
    };
    const int result = daemon_query_runner_submit(&finder->runner, &query);

    if (result == -EBUSY)
        set_problem(finder, matcher, "the file system of %s does not answer", query.path);
    else if (result < 0)
        set_problem(finder, matcher, "cannot read the pidfile %s: %s", query.path,
                    strerror(-result));
}

static void add_candidate(struct daemon_finder *finder, struct matcher *matcher, pid_t pid)
{
    pid_t *added = MR_PUSH(&matcher->candidates);

    if (added)
        *added = pid;
    else
        set_problem(finder, matcher, "out of memory");
}

/* The pattern may be on the command line of a shell that wrote the config and started us. */
static bool is_self_or_ancestor(const struct daemon_process_table *table,
                                const struct daemon_process *process, struct daemon_process *self)
{
    struct daemon_process *at = self;

    for (int depth = 0; at && at != process && depth < ANCESTORS_MAX; depth++)
        at = daemon_process_table_parent(table, at);
    return at == process;
}

static void add_candidates_by_name(struct daemon_finder *finder)
{
    const struct daemon_process_table *table = &finder->table;
    struct daemon_process *self = daemon_process_table_find(table, getpid());

    MR_FOR_EACH(process, table) {
        if (process->matches.count == 0 || !was_read(process) ||
            is_self_or_ancestor(table, process, self))
            continue;
        MR_FOR_EACH(target, &process->matches)
            add_candidate(finder, &finder->matchers[*target], process->pid);
    }
}

static bool is_eligible(const struct daemon_process_table *table, const struct matcher *matcher,
                        struct daemon_process *process)
{
    return daemon_process_table_runs_as(table, process, matcher->match.user) &&
           process->pid != getpid();
}

static bool has_eligible_ancestor(const struct daemon_process_table *table,
                                  const struct matcher *matcher, struct daemon_process *at)
{
    const struct mr_pids *pids = &matcher->candidates;

    for (int depth = 0; depth < ANCESTORS_MAX && (at = daemon_process_table_parent(table, at));
         depth++) {
        if (mr_pids_has(pids, at->pid) && is_eligible(table, matcher, at))
            return true;
    }
    return false;
}

/* A candidate that is newer than the table waits for the next scan. */
static void pick_roots(struct daemon_finder *finder, struct matcher *matcher,
                       struct daemon_found *found)
{
    const struct daemon_process_table *table = &finder->table;
    const struct mr_pids *pids = &matcher->candidates;

    mr_pids_sort(&matcher->candidates);
    MR_FOR_EACH(pid, pids) {
        struct daemon_process *process = daemon_process_table_find(table, *pid);

        if (!process ||
            (matcher->children && pids->count > 1 &&
             has_eligible_ancestor(table, matcher, process)) ||
            !is_eligible(table, matcher, process))
            continue;
        if (MR_RESERVE(found, found->count + 1))
            found->items[found->count++] = *pid;
        else
            set_problem(finder, matcher, "out of memory");
    }
}

/* Returns NULL unless the group has the memory controller. */
static const struct mr_cgroup *find_cgroup(struct matcher *matcher)
{
    matcher->cgroup = matcher->cgroup ?: malloc(sizeof(*matcher->cgroup));
    if (!matcher->cgroup || mr_cgroup_find(matcher->cgroup, matcher->match.text, NULL) < 0)
        return NULL;
    matcher->cgroup->name.is_target = matcher->match.user == DAEMON_ANY_USER;
    return matcher->cgroup;
}

static void finish_target(struct daemon_finder *finder, struct matcher *matcher,
                          struct daemon_found *found)
{
    struct mr_error error;

    if (matcher->match.kind == DAEMON_BY_PIDFILE && matcher->is_pidfile_good &&
        matcher->pidfile.pid)
        add_candidate(finder, matcher, matcher->pidfile.pid);
    if (matcher->match.kind == DAEMON_BY_CGROUP &&
        mr_cgroup_list(matcher->match.text, &matcher->candidates, &error) < 0)
        set_problem(finder, matcher, "%s", error.message);
    pick_roots(finder, matcher, found);
    if (matcher->match.kind == DAEMON_BY_CGROUP && found->count > 0)
        found->cgroup = find_cgroup(matcher);

    if (matcher->match.kind != DAEMON_BY_NAME)
        return;
    mr_pattern_release(&matcher->pattern);
    if (finder->failure)
        set_problem(finder, matcher, "cannot read every command line: %s",
                    strerror(-finder->failure));
    else if (finder->stalled && found->count == 0)
        set_problem(finder, matcher,
                    "nothing matches, but process %d is stuck, and its command line cannot be read",
                    finder->stalled);
}

static void search(struct daemon_finder *finder)
{
    daemon_query_runner_collect(&finder->runner);
    if (finder->has_names)
        query_command_lines(finder);
    for (size_t i = 0; i < finder->count; i++) {
        if (finder->matchers[i].match.kind == DAEMON_BY_PIDFILE)
            query_pidfile(finder, &finder->matchers[i]);
    }
    const int result = daemon_query_runner_finish(&finder->runner);
    if (result < 0)
        finder->failure = result;

    add_candidates_by_name(finder);
    for (size_t i = 0; i < finder->count; i++)
        finish_target(finder, &finder->matchers[i], &finder->found[i]);
}

void daemon_finder_prepare(struct daemon_finder *finder, const struct mr_scanner *scanner)
{
    finder->list_failure = daemon_process_table_add_new(&finder->table, scanner);
}

const struct daemon_found *daemon_finder_scan(struct daemon_finder *finder)
{
    daemon_process_table_refresh(&finder->table);
    finder->failure = 0;
    finder->stalled = 0;
    for (size_t i = 0; i < finder->count; i++) {
        finder->found[i].count = 0;
        finder->matchers[i].candidates.count = 0;
        finder->matchers[i].is_pidfile_good = false;
    }
    if (!finder->list_failure)
        search(finder);

    for (size_t i = 0; i < finder->count; i++) {
        struct matcher *matcher = &finder->matchers[i];

        if (finder->list_failure)
            set_problem(finder, matcher, "cannot list the processes in /proc: %s",
                        strerror(-finder->list_failure));
        finder->found[i].failing = matcher->problem_last == finder->table.scan;
        finder->found[i].problem =
            matcher->problem_first == finder->table.scan ? matcher->problem : NULL;
    }
    return finder->found;
}

int daemon_finder_new(struct daemon_finder **finder, const struct daemon_config *config)
{
    const size_t count = config->targets.count;
    struct daemon_finder *made = calloc(1, sizeof(*made));

    if (!made)
        return -ENOMEM;
    made->runner = (struct daemon_query_runner){.answer = store_answer, .context = made};
    made->matchers = calloc(count + 1, sizeof(*made->matchers));
    made->found = calloc(count + 1, sizeof(*made->found));
    if (!made->matchers || !made->found) {
        daemon_finder_freep(&made);
        return -ENOMEM;
    }
    MR_FOR_EACH(target, &config->targets) {
        struct matcher *matcher = &made->matchers[made->count++];

        matcher->match = target->match;
        matcher->children = target->settings.sampling.children;
        if (target->match.kind == DAEMON_BY_NAME) {
            mr_pattern_init(&matcher->pattern, target->match.text);
            made->has_names = true;
        }
    }
    *finder = made;
    return 0;
}

void daemon_finder_freep(struct daemon_finder **finder)
{
    struct daemon_finder *freed = *finder;

    *finder = NULL;
    if (!freed)
        return;
    for (size_t i = 0; i < freed->count; i++) {
        free(freed->matchers[i].candidates.items);
        free(freed->matchers[i].problem);
        free(freed->matchers[i].cgroup);
        free(freed->found[i].items);
    }
    daemon_query_runner_free(&freed->runner);
    daemon_process_table_free(&freed->table);
    free(freed->waiting.items);
    free(freed->matchers);
    free(freed->found);
    free(freed);
}
