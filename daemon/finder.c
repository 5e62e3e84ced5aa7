#include "finder.h"

#include <errno.h>
#include <string.h>

#include "base/array.h"
#include "base/index.h"
#include "census.h"
#include "cgroup.h"
#include "pattern.h"

/*
 * Any process that has run may have changed its command line. One scan reads that of each that is
 * young, as wrappers exec and servers retitle early, and of so many others, the longest unread
 * first.
 */
#define YOUNG_SCANS 3
#define REREADS_MAX 32
#define ANCESTORS_MAX 256

struct quarry {
    struct daemon_match match;
    bool children;
    struct daemon_pattern pattern;
    struct daemon_claim claim;
    bool is_claim_good;
    struct daemon_pids candidates;
    char *problem;
    uint32_t problem_first, problem_last; /* the scans that have met it */
};

struct daemon_finder {
    struct daemon_census census;
    struct daemon_inquirer inquirer;
    struct {
        struct daemon_resident **items;
        size_t count, capacity;
    } waiting; /* for a reread */
    struct quarry *quarries;
    struct daemon_found *found;
    size_t count;
    bool has_names;
    int failure; /* of this scan: it bears on all that go by name */
    pid_t stalled;
};

/* Only the first of a scan counts. */
static void complain(const struct daemon_finder *finder, struct quarry *quarry, const char *message)
{
    const uint32_t scan = finder->census.scan;

    if (quarry->problem_last == scan)
        return;
    if (!quarry->problem || quarry->problem_last + 1 != scan ||
        strcmp(quarry->problem, message) != 0) {
        free(quarry->problem);
        quarry->problem = strdup(message);
        quarry->problem_first = scan;
    }
    quarry->problem_last = scan;
}

static int match_line(struct daemon_finder *finder, struct daemon_resident *resident,
                      const struct mr_buffer *line)
{
    const uint64_t hash = mr_index_hash(mr_buffer_text(line), line->length);

    if (hash == resident->line_hash)
        return 0;
    resident->line_hash = 0;
    resident->matches.count = 0;
    for (size_t i = 0; i < finder->count; i++) {
        struct quarry *quarry = &finder->quarries[i];
        if (quarry->match.kind != DAEMON_BY_NAME)
            continue;

        const int result = daemon_pattern_matches(&quarry->pattern, mr_buffer_text(line));
        if (result == 0)
            continue;
        uint16_t *added = result > 0 ? MR_PUSH(&resident->matches) : NULL;
        if (!added)
            return -ENOMEM;
        *added = (uint16_t)i;
    }
    resident->line_hash = hash;
    return 0;
}

static void take_command(struct daemon_finder *finder, const struct daemon_inquiry *inquiry)
{
    struct daemon_resident *resident = daemon_census_find(&finder->census, inquiry->pid);
    int result = inquiry->result;

    if (!resident)
        return;
    if (result > 0)
        result = match_line(finder, resident, &inquiry->text);
    if (result == -ESRCH || result == -EINVAL || result == -EACCES) {
        resident->matches.count = 0;
        resident->line_hash = 0;
    } else if (result < 0) {
        finder->failure = result;
        return;
    }
    resident->is_kernel = result == -EINVAL;
    resident->image = inquiry->image;
    resident->last_read = inquiry->scan;
    resident->is_unread = inquiry->scan != finder->census.scan; /* a late answer may be outdated */
}

static void take_answer(void *context, const struct daemon_inquiry *inquiry)
{
    struct daemon_finder *finder = context;
    struct quarry *quarry = &finder->quarries[inquiry->target];

    if (!inquiry->path) {
        take_command(finder, inquiry);
        return;
    }
    quarry->claim = inquiry->claim;
    quarry->is_claim_good = inquiry->result == 0;
    if (inquiry->result < 0)
        complain(finder, quarry, mr_buffer_text(&inquiry->text));
}

static void ask_command(struct daemon_finder *finder, const struct daemon_resident *resident)
{
    const struct daemon_inquiry inquiry = {
        .run = daemon_inquire_command,
        .pid = resident->pid,
        .scan = finder->census.scan,
        .image = resident->image,
    };
    const int result = daemon_inquirer_ask(&finder->inquirer, &inquiry);

    if (result == -EBUSY)
        finder->stalled = resident->pid;
    else if (result < 0)
        finder->failure = result;
}

static bool was_read(const struct daemon_resident *resident)
{
    return resident->last_read >= resident->first_seen;
}

static int compare_last_read(const void *a, const void *b)
{
    const uint32_t first = (*(struct daemon_resident *const *)a)->last_read;
    const uint32_t second = (*(struct daemon_resident *const *)b)->last_read;

    return (first > second) - (first < second);
}

static void ask_commands(struct daemon_finder *finder)
{
    const struct daemon_census *census = &finder->census;

    finder->waiting.count = 0;
    MR_FOR_EACH(resident, census) {
        if (!resident->is_unread || (resident->is_kernel && was_read(resident)))
            continue;
        if (!was_read(resident) || census->scan - resident->first_seen <= YOUNG_SCANS ||
            !MR_RESERVE(&finder->waiting, finder->waiting.count + 1))
            ask_command(finder, resident);
        else
            finder->waiting.items[finder->waiting.count++] = resident;
    }
    if (finder->waiting.count > REREADS_MAX)
        qsort(finder->waiting.items, finder->waiting.count, sizeof(struct daemon_resident *),
              compare_last_read);
    for (size_t i = 0; i < MR_MIN(finder->waiting.count, REREADS_MAX); i++)
        ask_command(finder, finder->waiting.items[i]);
}

static void ask_pidfile(struct daemon_finder *finder, struct quarry *quarry)
{
    const struct daemon_resident *claimed = daemon_census_find(&finder->census, quarry->claim.pid);
    const struct daemon_inquiry inquiry = {
        .run = daemon_inquire_pidfile,
        .scan = finder->census.scan,
        .is_same_process = claimed && claimed->first_seen <= quarry->claim.scan,
        .path = quarry->match.text,
        .target = (size_t)(quarry - finder->quarries),
        .any_owner = quarry->match.user != DAEMON_ANY_USER,
        .claim = quarry->claim,
    };
    const int result = daemon_inquirer_ask(&finder->inquirer, &inquiry);
    struct mr_error error;

    if (result == -EBUSY)
        mr_error_set(&error, result, "the file system of %s does not answer", inquiry.path);
    else if (result < 0)
        mr_error_set_errno(&error, result, "cannot read the pidfile %s", inquiry.path);
    if (result < 0)
        complain(finder, quarry, error.message);
}

static void propose(struct daemon_finder *finder, struct quarry *quarry, pid_t pid)
{
    pid_t *added = MR_PUSH(&quarry->candidates);

    if (added)
        *added = pid;
    else
        complain(finder, quarry, "out of memory");
}

/* The pattern may be on the command line of a shell that wrote the config and started us. */
static bool is_above_us(const struct daemon_census *census, const struct daemon_resident *resident,
                        struct daemon_resident *self)
{
    struct daemon_resident *at = self;

    for (int depth = 0; at && at != resident && depth < ANCESTORS_MAX; depth++)
        at = daemon_census_parent(census, at);
    return at == resident;
}

static void propose_by_name(struct daemon_finder *finder)
{
    const struct daemon_census *census = &finder->census;
    struct daemon_resident *self = daemon_census_find(census, getpid());

    MR_FOR_EACH(resident, census) {
        if (resident->matches.count == 0 || !was_read(resident) ||
            is_above_us(census, resident, self))
            continue;
        MR_FOR_EACH(target, &resident->matches)
            propose(finder, &finder->quarries[*target], resident->pid);
    }
}

static int compare_pids(const void *a, const void *b)
{
    return *(const pid_t *)a - *(const pid_t *)b;
}

static bool is_fit(const struct daemon_census *census, const struct quarry *quarry,
                   struct daemon_resident *resident)
{
    return daemon_census_runs_as(census, resident, quarry->match.user) && resident->pid != getpid();
}

static bool has_fit_ancestor(const struct daemon_census *census, const struct quarry *quarry,
                             struct daemon_resident *at)
{
    const struct daemon_pids *pids = &quarry->candidates;

    for (int depth = 0; depth < ANCESTORS_MAX && (at = daemon_census_parent(census, at)); depth++) {
        if (bsearch(&at->pid, pids->items, pids->count, sizeof(pid_t), compare_pids) &&
            is_fit(census, quarry, at))
            return true;
    }
    return false;
}

/* A candidate that is newer than the census waits for the next scan. */
static void pick_roots(struct daemon_finder *finder, struct quarry *quarry,
                       struct daemon_found *found)
{
    const struct daemon_census *census = &finder->census;
    const struct daemon_pids *pids = &quarry->candidates;

    if (pids->count > 1)
        qsort(pids->items, pids->count, sizeof(pid_t), compare_pids);
    MR_FOR_EACH(pid, pids) {
        struct daemon_resident *resident = daemon_census_find(census, *pid);

        if (!resident || (pid > pids->items && pid[-1] == *pid) ||
            (quarry->children && pids->count > 1 && has_fit_ancestor(census, quarry, resident)) ||
            !is_fit(census, quarry, resident))
            continue;
        if (MR_RESERVE(found, found->count + 1))
            found->items[found->count++] = *pid;
        else
            complain(finder, quarry, "out of memory");
    }
}

static void settle(struct daemon_finder *finder, struct quarry *quarry, struct daemon_found *found)
{
    struct mr_error error;

    if (quarry->match.kind == DAEMON_BY_PIDFILE && quarry->is_claim_good && quarry->claim.pid)
        propose(finder, quarry, quarry->claim.pid);
    if (quarry->match.kind == DAEMON_BY_CGROUP &&
        daemon_cgroup_list(quarry->match.text, &quarry->candidates, &error) < 0)
        complain(finder, quarry, error.message);
    pick_roots(finder, quarry, found);

    if (quarry->match.kind != DAEMON_BY_NAME)
        return;
    daemon_pattern_rest(&quarry->pattern);
    if (finder->failure) {
        mr_error_set_errno(&error, finder->failure, "cannot read every command line");
        complain(finder, quarry, error.message);
    } else if (finder->stalled && found->count == 0) {
        mr_error_set(
            &error, -EBUSY,
            "nothing matches, but process %d is stuck, and its command line cannot be read",
            finder->stalled);
        complain(finder, quarry, error.message);
    }
}

static void search(struct daemon_finder *finder)
{
    daemon_inquirer_collect(&finder->inquirer);
    if (finder->has_names)
        ask_commands(finder);
    for (size_t i = 0; i < finder->count; i++) {
        if (finder->quarries[i].match.kind == DAEMON_BY_PIDFILE)
            ask_pidfile(finder, &finder->quarries[i]);
    }
    const int result = daemon_inquirer_finish(&finder->inquirer);
    if (result < 0)
        finder->failure = result;

    propose_by_name(finder);
    for (size_t i = 0; i < finder->count; i++)
        settle(finder, &finder->quarries[i], &finder->found[i]);
}

const struct daemon_found *daemon_finder_scan(struct daemon_finder *finder)
{
    const int result = finder->count ? daemon_census_take(&finder->census) : 0;
    struct mr_error error;

    finder->failure = 0;
    finder->stalled = 0;
    for (size_t i = 0; i < finder->count; i++) {
        finder->found[i].count = 0;
        finder->quarries[i].candidates.count = 0;
        finder->quarries[i].is_claim_good = false;
    }
    if (result < 0)
        mr_error_set_errno(&error, result, "cannot list the processes in /proc");
    else
        search(finder);

    for (size_t i = 0; i < finder->count; i++) {
        struct quarry *quarry = &finder->quarries[i];

        if (result < 0)
            complain(finder, quarry, error.message);
        finder->found[i].failing = quarry->problem_last == finder->census.scan;
        finder->found[i].problem =
            quarry->problem_first == finder->census.scan ? quarry->problem : NULL;
    }
    return finder->found;
}

int daemon_finder_new(struct daemon_finder **finder, const struct daemon_config *config)
{
    const size_t count = config->targets.count;
    struct daemon_finder *made = calloc(1, sizeof(*made));

    if (!made)
        return -ENOMEM;
    made->inquirer = (struct daemon_inquirer){.answer = take_answer, .context = made};
    made->quarries = calloc(count + 1, sizeof(*made->quarries));
    made->found = calloc(count + 1, sizeof(*made->found));
    if (!made->quarries || !made->found) {
        daemon_finder_freep(&made);
        return -ENOMEM;
    }
    MR_FOR_EACH(target, &config->targets) {
        struct quarry *quarry = &made->quarries[made->count++];

        quarry->match = target->match;
        quarry->children = target->sampling.children;
        if (target->match.kind == DAEMON_BY_NAME) {
            daemon_pattern_init(&quarry->pattern, target->match.text);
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
        free(freed->quarries[i].candidates.items);
        free(freed->quarries[i].problem);
        free(freed->found[i].items);
    }
    daemon_inquirer_free(&freed->inquirer);
    daemon_census_free(&freed->census);
    free(freed->waiting.items);
    free(freed->quarries);
    free(freed->found);
    free(freed);
}
