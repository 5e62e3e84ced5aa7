#include "sample/walk.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/units.h"
#include "proc/maps/smaps.h"

/* Passes that an exec may cut short, as when a chain of wrapper scripts starts a program. */
#define ATTEMPTS_MAX 8

/* During an exec /proc can also say "not permitted" or "no such process" for a moment. */
#define REFUSED_ATTEMPTS_MAX 4

/* A runtime of an unknown version lacks its table each time, so this is low. */
#define OUTDATED_ATTEMPTS_MAX 3

/* A partial walk does not see new VmFlags, so only this many may follow each other. */
#define PARTIAL_WALKS_MAX 100

/* A program that runs can put resident pages to another use, with no fault and no new status. */
#define RUNNING_AGE_MAX MR_SECOND

/* A fault in a file also maps the cached pages around it, up to this much. */
#define FAULT_AROUND_BYTES (64 * MR_KIB)

/* A thread reports its pages when it exits, so only those that remain can still be behind. */
static int64_t remaining_error(const struct mr_rss_correction *correction, uint64_t walked,
                               uint64_t counted, unsigned threads)
{
    const int64_t kib = (int64_t)(walked / MR_KIB) - (int64_t)(counted / MR_KIB);

    return kib * MR_MIN(threads, correction->threads) / MR_MAX(correction->threads, 1) *
           (int64_t)MR_KIB;
}

/*
 * Returns what a kernel total showed when the walk found `walked`. That lies between its values
 * before and after the walk, unless memory came and went in between, which `swing` limits. Within
 * those bounds, the total is taken to be as wrong as it was at the last walk.
 */
static uint64_t counted_during(uint64_t walked, int64_t last_error, uint64_t before, uint64_t after,
                               uint64_t swing)
{
    const uint64_t low = MR_MIN(before, after), high = MR_MAX(before, after);
    const uint64_t expected = (uint64_t)MR_MAX((int64_t)walked - last_error, 0);
    const uint64_t counted = MR_MIN(MR_MAX(expected, low - MR_MIN(swing, low)), high + swing);

    /*
     * munmap hides a mapping from the walk first, and only then takes its pages off the total.
     * Otherwise a sum of up to three totals can be too high only by the CPUs' batches.
     */
    if (counted > expected && counted > walked &&
        (after < before || counted - walked > 3 * mr_kernel_cpu_batches()))
        return MR_MAX(expected, walked);
    return counted;
}

void mr_rss_correction_update(struct mr_rss_correction *correction,
                              const struct mr_walk_window *window, uint64_t rss, uint64_t anonymous)
{
    const struct mr_status *before = &window->before, *after = &window->after;
    const struct mr_rss_correction last = *correction;
    const int64_t error = remaining_error(&last, last.walked, last.counted, after->threads);
    const int64_t anonymous_error =
        remaining_error(&last, last.walked_anonymous, last.counted_anonymous, after->threads);
    const uint64_t faults = window->faults_after - window->faults_before;
    const uint64_t swing = faults * FAULT_AROUND_BYTES;

    *correction = (struct mr_rss_correction){.walked = rss, .threads = after->threads};
    if (anonymous == MR_ABSENT || after->rss_anon == MR_ABSENT) {
        correction->counted = counted_during(rss, error, before->rss, after->rss, swing);
        return;
    }
    /* Most of the error is anonymous, and there a fault explains only one page of it. */
    correction->walked_anonymous = anonymous;
    correction->counted_anonymous =
        counted_during(anonymous, anonymous_error, before->rss_anon, after->rss_anon,
                       faults * (uint64_t)sysconf(_SC_PAGESIZE));
    correction->counted =
        correction->counted_anonymous + counted_during(rss - anonymous, error - anonymous_error,
                                                       before->rss - before->rss_anon,
                                                       after->rss - after->rss_anon, swing);
}

uint64_t mr_rss_correct(const struct mr_rss_correction *correction, const struct mr_status *status)
{
    if (correction->walked <= correction->counted)
        return status->rss - MR_MIN(correction->counted - correction->walked, status->rss);

    /*
     * A rise of the total may be a thread's report of pages that it already had. So the result
     * never goes above the walk's unless the total does: that could invent a peak.
     */
    const uint64_t missing = (uint64_t)remaining_error(correction, correction->walked,
                                                       correction->counted, status->threads);

    return MR_MAX(status->rss, MR_MIN(status->rss + missing, correction->walked));
}

bool mr_status_is_unchanged(const struct mr_status *a, const struct mr_status *b)
{
    return a->rss == b->rss && a->rss_anon == b->rss_anon && a->rss_file == b->rss_file &&
           a->size == b->size && a->threads == b->threads &&
           memcmp(a->metrics, b->metrics, sizeof(a->metrics)) == 0;
}

uint64_t mr_count_faults(const struct mr_process *process)
{
    struct mr_stat stat;

    return mr_stat_read(process, &stat) == 0 ? stat.minor_faults + stat.major_faults : MR_ABSENT;
}

static int read_totals(struct mr_walk *walk, const struct mr_process *process, bool needs_mappings)
{
    const int rolled_up = mr_rollup_read(process, &walk->totals);

    if (rolled_up < 0 && rolled_up != -ENOENT)
        return rolled_up;
    mr_space_clear(&walk->space);
    if (rolled_up == 0 && !needs_mappings)
        return 0;

    const int result = mr_smaps_read(process, &walk->space);
    if (result >= 0 && rolled_up < 0)
        mr_totals_of_space(&walk->totals, &walk->space);
    return result;
}

static int read_categories(struct mr_walk *walk, struct mr_walker *walker,
                           const struct mr_process *process, const struct mr_walk_request *request)
{
    /* A joined range has holes and spans mappings, so pages cannot be selected from it. */
    const struct mr_classify_options options = {
        .thorough = request->thorough,
        .exhaustive = request->exhaustive,
        .join_heap = !request->thorough && !request->shared,
        .generations = request->generations,
        .rules = request->rules,
        .javacore = request->javacore,
    };
    struct mr_live_classifier *classifier = &walker->classifier;
    uint64_t *anon_swap = &walk->totals.metrics[MR_ANON_SWAP];
    struct mr_totals rollup;

    /* Only VmFlags tell a thread's stack from a block that has taken its place. */
    if (request->complete || walk->status.threads != walker->threads ||
        classifier->rescan.streak >= PARTIAL_WALKS_MAX)
        mr_rescan_forget(&classifier->rescan);
    classifier->may_rescan = request->detail == MR_DETAIL_AUTO && !request->forget;

    int result = mr_live_classify(classifier, process, &options, &walk->space, &walk->layout);
    if (result < 0)
        return result;
    walk->partial = classifier->rescan.streak > 0;
    walk->ageing = classifier->rescan.staleness.ageing;
    classifier->rescan.chunks = walk->layout.chunks;
    if (walk->partial && walk->layout.may_be_outdated)
        mr_rescan_reject(&classifier->rescan);
    mr_totals_of_space(&walk->totals, &walk->space);

    /* The rollup can stall the target, so it is read only for what smaps does not give. */
    if (request->detail != MR_DETAIL_FULL && *anon_swap != MR_ABSENT)
        return 0;

    /* The rollup is of a later moment, so the other totals stay the sums of the categories. */
    result = mr_rollup_read(process, &rollup);
    if (result >= 0 && rollup.metrics[MR_ANON_SWAP] != MR_ABSENT)
        *anon_swap = rollup.metrics[MR_ANON_SWAP];
    return result == -ENOENT ? 0 : result;
}

static bool may_try_again(const struct mr_walk *walk, int result, int attempts)
{
    if (result == 0)
        return walk->classified && walk->layout.may_be_outdated && attempts < OUTDATED_ATTEMPTS_MAX;
    if (result == -EAGAIN)
        return attempts < ATTEMPTS_MAX;
    return (result == -EACCES || result == -ESRCH) && attempts < REFUSED_ATTEMPTS_MAX;
}

static void measure_correction(struct mr_walker *walker, const struct mr_walk *walk,
                               const struct mr_process *process)
{
    struct mr_walk_window window = {.before = walk->status, .faults_before = walk->faults};

    if (mr_kernel_totals_are_exact() || mr_status_read(process, &window.after) < 0)
        return;
    window.faults_after = mr_count_faults(process);
    if (window.faults_before != MR_ABSENT && window.faults_after != MR_ABSENT)
        mr_rss_correction_update(&walker->correction, &window, walk->totals.metrics[MR_RSS],
                                 walk->totals.anonymous);
}

static int run_walk(struct mr_walk *walk, struct mr_walker *walker,
                    const struct mr_process *process, const struct mr_walk_request *request)
{
    int result, attempts = 0;

    walk->classified = request->detail != MR_DETAIL_ROLLUP;
    walk->has_generations = request->generations;
    walk->partial = false;
    walk->ageing = (struct mr_ageing){0};
    walk->number = ++walker->walks; /* a walk that fails has also replaced the staleness check */
    do {
        walk->cpu_time = mr_process_cpu_time(process);
        walk->faults = mr_count_faults(process);
        result = mr_status_read(process, &walk->status);
        if (result == 0)
            result = walk->classified ? read_categories(walk, walker, process, request)
                                      : read_totals(walk, process, request->needs_mappings);
    } while (may_try_again(walk, result, ++attempts));
    if (result < 0)
        return mr_status_read(process, &walk->status) == -ESRCH ? -ESRCH : result;

    mr_metrics_fill(walk->totals.metrics, walk->status.metrics);
    measure_correction(walker, walk, process);
    walker->threads = walk->status.threads;
    walk->correction = walker->correction;
    walk->time = mr_clock_now();
    return 0;
}

static bool can_reuse(const struct mr_walker *walker, const struct mr_process *process,
                      const struct mr_walk_request *request)
{
    const struct mr_walk *kept = walker->kept;
    struct mr_page_events events = {0};
    struct mr_status status;

    if (!kept || kept->number <= request->newer_than || request->complete ||
        request->detail != MR_DETAIL_AUTO || (request->generations && !kept->has_generations))
        return false;
    if (mr_clock_now() - kept->time > RUNNING_AGE_MAX &&
        mr_process_cpu_time(process) != kept->cpu_time)
        return false;
    return kept->faults != MR_ABSENT && mr_count_faults(process) == kept->faults &&
           mr_status_read(process, &status) == 0 &&
           mr_status_is_unchanged(&status, &kept->status) &&
           mr_staleness_check(&walker->classifier.rescan.staleness, process, &events) !=
               MR_WALK_STALE;
}

static struct mr_walk *retain_walk(struct mr_walk *walk)
{
    walk->references++;
    return walk;
}

static int walk_again(struct mr_walker *walker, const struct mr_process *process,
                      const struct mr_walk_request *request, struct mr_walk **walk)
{
    mr_walk_releasep(&walker->kept);
    if (*walk && (*walk)->references > 1)
        mr_walk_releasep(walk);
    if (!*walk) {
        *walk = calloc(1, sizeof(**walk));
        if (!*walk)
            return -ENOMEM;
        retain_walk(*walk);
    }

    const int64_t cpu = mr_clock_thread_cpu();
    const int result = run_walk(*walk, walker, process, request);

    walker->cost = mr_clock_thread_cpu() - cpu;
    if (result == 0 && request->shared && (*walk)->classified)
        walker->kept = retain_walk(*walk);
    if (request->forget)
        mr_live_classifier_free(&walker->classifier);
    return result;
}

int mr_walk(struct mr_walker *walker, const struct mr_process *process,
            const struct mr_walk_request *request, struct mr_walk **walk)
{
    int result = 0;

    pthread_mutex_lock(&walker->lock);
    if (can_reuse(walker, process, request)) {
        mr_walk_releasep(walk);
        *walk = retain_walk(walker->kept);
    } else {
        result = walk_again(walker, process, request, walk);
    }
    pthread_mutex_unlock(&walker->lock);
    return result;
}

void mr_walk_releasep(struct mr_walk **walk)
{
    struct mr_walk *released = *walk;

    *walk = NULL;
    if (!released || --released->references > 0)
        return;
    mr_layout_free(&released->layout);
    mr_space_free(&released->space);
    free(released);
}

enum mr_freshness mr_walker_check(struct mr_walker *walker, const struct mr_process *process,
                                  uint64_t number, struct mr_page_events *events)
{
    enum mr_freshness freshness = MR_WALK_STALE;

    pthread_mutex_lock(&walker->lock);
    if (number == walker->walks)
        freshness = mr_staleness_check(&walker->classifier.rescan.staleness, process, events);
    pthread_mutex_unlock(&walker->lock);
    return freshness;
}

int64_t mr_walker_cost(struct mr_walker *walker)
{
    pthread_mutex_lock(&walker->lock);
    const int64_t cost = walker->cost;
    pthread_mutex_unlock(&walker->lock);
    return cost;
}

void mr_walker_free(struct mr_walker *walker)
{
    mr_walk_releasep(&walker->kept);
    mr_live_classifier_free(&walker->classifier);
}
