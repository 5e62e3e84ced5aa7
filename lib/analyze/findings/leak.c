/* The rule for a leak: steady growth of what is in use, and not of the room around it. */
#include <string.h>

#include "analyze/findings/rules.h"
#include "base/clock.h"

#define BYTES_MIN (4 * MR_MIB)

enum next_step {
    PROFILE_HEAP,
    COUNT_BLOCKS,
    TRACK,
    LIST_RANGES,
};

/* What may leak, the most telling first. A category has no `counter`. */
static const struct suspect {
    const char *counter;
    enum mr_category category;
    enum next_step next_step;
    const char *unless_measured; /* the counter that knows better */
} suspects[] = {
    {MR_BUFFERS_COUNTER, .next_step = PROFILE_HEAP},
    {"heap_live", .next_step = PROFILE_HEAP},
    {"heap_used", .next_step = PROFILE_HEAP},
    {"metaspace_used", .next_step = PROFILE_HEAP},
    {MR_PYMALLOC_IN_USE_COUNTER, .next_step = PROFILE_HEAP},
    {"malloc_in_use", .next_step = COUNT_BLOCKS},
    {"", MR_HEAP, PROFILE_HEAP, "heap_live"},
    {"", MR_MALLOC_ARENAS, COUNT_BLOCKS, "malloc_in_use"},
    {"", MR_MALLOC_LARGE, COUNT_BLOCKS, "malloc_in_use"},
    {"", MR_THREAD_STACKS, LIST_RANGES, NULL},
    {"", MR_SHARED_MEMORY, LIST_RANGES, NULL},
    {"", MR_UNKNOWN, TRACK, NULL},
};

static bool is_credible(const struct mr_observation *seen, const struct suspect *suspect,
                        const struct mr_growing *growing)
{
    const struct mr_stats *live = &seen->report->footprint.counters[MR_HEAP_LIVE];

    /* Garbage raises heap_used until the next collection, and a leak also what that leaves. */
    if (strcmp(suspect->counter, "heap_used") == 0)
        return live->measured && live->growth >= growing->rate / 2;
    if (suspect->category == MR_MALLOC_ARENAS &&
        mr_warnings_find(&seen->report->warnings, "malloc_free_growth"))
        return false;
    return !suspect->unless_measured ||
           mr_seen_counter(seen, suspect->unless_measured) == MR_ABSENT;
}

static const struct mr_growing *growth_of(const struct mr_observation *seen,
                                          const struct suspect *suspect)
{
    MR_FOR_EACH(growing, &seen->report->growing)
        if (strcmp(growing->counter, suspect->counter) == 0 &&
            (growing->counter[0] || growing->category == suspect->category))
            return is_credible(seen, suspect, growing) ? growing : NULL;
    return NULL;
}

static void advise_heap_profile(const struct mr_observation *seen, struct mr_finding *finding)
{
    MR_SAY(finding->advice, "The runtime can say which objects these are, and what holds them.");
    if (mr_seen_is_java(seen))
        MR_SAY(finding->remedy, "jcmd %s GC.class_histogram", mr_seen_pid(seen).text);
    else if (seen->target->runtime == MR_RUNTIME_V8)
        MR_SAY(finding->remedy, "NODE_OPTIONS=--heapsnapshot-signal=SIGUSR2");
    else if (seen->target->runtime == MR_RUNTIME_GO)
        MR_SAY(finding->remedy, "pprof.Lookup(\"heap\").WriteTo(os.Stderr, 1)");
    else if (seen->target->runtime == MR_RUNTIME_DOTNET)
        MR_SAY(finding->remedy, "dotnet-gcdump report --process-id %s", mr_seen_pid(seen).text);
    else if (seen->target->runtime == MR_RUNTIME_RUBY)
        MR_SAY(finding->remedy, "require 'objspace'; ObjectSpace.dump_all(output: :stdout)");
    else
        MR_SAY(finding->remedy, "PYTHONTRACEMALLOC=10");
}

/* The allocator is not known where the memory could not be read, or in an old recording. */
static void advise_on_allocations(const struct mr_observation *seen, struct mr_finding *finding,
                                  bool is_in_malloc)
{
    const bool can_count = is_in_malloc && (mr_seen_uses(seen, "glibc") || mr_seen_uses(seen, ""));

    if (can_count && !seen->report->start.launched) {
        MR_SAY(finding->advice, "A census names the blocks and the line, with no restart.");
        MR_SAY(finding->remedy, "memrecorder leaks --pid %s --stacks", mr_seen_pid(seen).text);
        return;
    }
    MR_SAY(finding->advice, "Tracking names the library and the line that allocate it.");
    mr_offer_rerun(seen, finding, "memrecorder --track=detail --");
    if (can_count)
        MR_SAY(finding->remedy, "# or, as it runs: memrecorder leaks --pid PID --stacks");
}

static void advise(const struct mr_observation *seen, struct mr_finding *finding,
                   enum next_step next_step)
{
    if (next_step == PROFILE_HEAP) {
        advise_heap_profile(seen, finding);
    } else if (next_step != LIST_RANGES) {
        advise_on_allocations(seen, finding, next_step == COUNT_BLOCKS);
    } else {
        MR_SAY(finding->advice, "A snapshot names the threads and the files.");
        MR_SAY(finding->remedy, "memrecorder snapshot --pid %s --ranges", mr_seen_pid(seen).text);
    }
}

bool mr_rule_leak(const struct mr_observation *seen, struct mr_finding *finding)
{
    const struct mr_warning *warning =
        seen->report ? mr_warnings_find(&seen->report->warnings, "steady_growth") : NULL;
    const struct mr_growing *fastest = NULL;
    enum next_step next_step = TRACK;

    /* A later suspect contains the earlier ones, so it must grow much faster to be named instead.
     */
    for (size_t i = 0; warning && i < MR_COUNT_OF(suspects); i++) {
        const struct mr_growing *growing = growth_of(seen, &suspects[i]);

        if (growing && (!fastest || growing->rate > 2 * fastest->rate)) {
            fastest = growing;
            next_step = suspects[i].next_step;
        }
    }
    if (!fastest)
        return false;

    const double gain = fastest->rate * mr_clock_seconds(seen->report->duration - fastest->since);

    finding->bytes = (uint64_t)MR_MIN(gain, (double)(UINT64_C(1) << 60));
    if (finding->bytes < BYTES_MIN)
        return false;
    MR_SAY(finding->message, "%s A cache that is still filling looks the same.", warning->message);
    advise(seen, finding, next_step);
    return true;
}
