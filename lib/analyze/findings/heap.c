/* The rules for a managed runtime: a heap far above its live set, and buffers outside the heap. */
#include <inttypes.h>
#include <string.h>

#include "analyze/findings/rules.h"

/* Collectors keep room of about the live set's size as a matter of course. */
#define IDLE_RATIO_MIN 2.5

/* A limit leaves at least this above the live heap, and as much again as that. */
#define JAVA_HEADROOM (64 * MR_MIB)
#define V8_HEADROOM (48 * MR_MIB)
#define LIMIT_STEP (8 * MR_MIB)

#define GO_DEFAULT_PERCENT 100
#define V8_SEMISPACE_OPTION_SINCE 10 /* Node 16 refuses it in NODE_OPTIONS */

/* In a tree, these count a page that forked processes share in each. */
struct heap {
    uint64_t resident;
    uint64_t live;
    uint64_t most_live; /* in the whole run; no limit may be below it */
};

static uint64_t mebibytes(uint64_t bytes)
{
    return bytes / MR_MIB;
}

static uint64_t limit_for(uint64_t live, uint64_t headroom)
{
    return (live + MR_MAX(live, headroom) + LIMIT_STEP - 1) / LIMIT_STEP * LIMIT_STEP;
}

static void mark_as_limit(struct mr_variable *variable, uint64_t limit, uint64_t live)
{
    variable->heap_limit = limit;
    variable->heap_live = live;
}

static void advise_limit(struct mr_finding *finding, uint64_t limit, uint64_t live)
{
    MR_SAY(finding->advice,
           "A limit of %" PRIu64 " MiB leaves %s above the most that was seen live. It holds for "
           "this load only.",
           mebibytes(limit), MR_SIZE(limit - live));
}

/* Java */

static const struct collector {
    const char *name;
    double young_share;  /* of the limit. A busy program keeps all of it resident. */
    const char *shrinks; /* the options by which it gives unused heap back */
    uint32_t shrinks_since;
} collectors[] = {
    {"G1", 0.6, "-XX:G1PeriodicGCInterval=30000 -XX:MinHeapFreeRatio=10 -XX:MaxHeapFreeRatio=30",
     12},
    {"Serial", 1.0 / 3, "-XX:-ShrinkHeapInSteps -XX:MinHeapFreeRatio=10 -XX:MaxHeapFreeRatio=30",
     9},
    {"ZGC", 1, "-XX:ZCollectionInterval=30 -XX:ZUncommitDelay=30", 13},
    {"Shenandoah", 1, "-XX:ShenandoahGCHeuristics=compact", 0},
};

static const struct collector any_of_hotspot = {
    "", 1.0 / 3, "-XX:MinHeapFreeRatio=10 -XX:MaxHeapFreeRatio=30", 0};
static const struct collector any_of_openj9 = {"", 0.25,
                                               "-XX:+IdleTuningGcOnIdle -Xminf0.1 -Xmaxf0.3", 0};

static struct collector collector_of(const struct mr_observation *seen)
{
    struct collector found =
        seen->target->runtime == MR_RUNTIME_OPENJ9 ? any_of_openj9 : any_of_hotspot;

    for (size_t i = 0; i < MR_COUNT_OF(collectors); i++)
        if (strcmp(collectors[i].name, seen->traits.collector) == 0)
            found = collectors[i];
    if (seen->traits.version < found.shrinks_since)
        found.shrinks = any_of_hotspot.shrinks;
    return found;
}

/* The command line overrides JAVA_TOOL_OPTIONS, and _JAVA_OPTIONS overrides the command line. */
static const char *java_variable(const struct mr_observation *seen)
{
    const bool is_known = seen->traits.collector[0];

    return is_known && !seen->traits.heap_size_given ? "JAVA_TOOL_OPTIONS" : "_JAVA_OPTIONS";
}

/* The collector's tables shrink with the heap. */
static uint64_t saving_of_limit(const struct mr_observation *seen, const struct heap *heap,
                                uint64_t limit)
{
    const double share = seen->traits.touches_whole_heap ? 1 : collector_of(seen).young_share;
    const uint64_t expected = MR_MIN(limit, heap->live + (uint64_t)(share * (double)limit));
    const double tables = (double)mr_seen_resident(seen, MR_GC_DATA) / (double)heap->resident;

    return (uint64_t)((double)mr_bytes_less(heap->resident, expected) * (1 + MR_MIN(tables, 0.05)));
}

/* A VM refuses to start with a larger -Xms, and a larger -Xmn would leave no old generation. */
static bool offer_java_limit(const struct mr_observation *seen, const struct heap *heap,
                             struct mr_finding *finding, uint64_t limit, uint64_t live)
{
    const uint64_t saves = saving_of_limit(seen, heap, limit), size = mebibytes(limit);
    const bool is_known = seen->traits.collector[0];
    char more[64] = "";

    if (!mr_seen_is_notable(seen, saves))
        return false;
    if (!is_known || seen->traits.initial_heap_mib > size)
        MR_SAY(more, "-Xms%" PRIu64 "m", is_known ? size : size / 8);
    if (seen->traits.young_size_given)
        MR_SAY(more, "-Xmn%" PRIu64 "m", size / 3);
    mark_as_limit(mr_offer(finding, saves, java_variable(seen), "-Xmx%" PRIu64 "m%s%s", size,
                           more[0] ? " " : "", more),
                  limit, live);
    return true;
}

static void offer_java_shrinking(const struct mr_observation *seen, struct mr_finding *finding)
{
    const bool has_floor = seen->traits.initial_heap_mib > 0;

    mr_offer(finding, MR_ABSENT, java_variable(seen), "%s%s", has_floor ? "-Xms16m " : "",
             collector_of(seen).shrinks);
}

static bool advise_java(const struct mr_observation *seen, const struct heap *heap,
                        struct mr_finding *finding)
{
    const uint64_t safe = limit_for(heap->most_live, JAVA_HEADROOM);
    const uint64_t tight = limit_for(heap->live, JAVA_HEADROOM);

    if (offer_java_limit(seen, heap, finding, safe, heap->most_live)) {
        advise_limit(finding, safe, heap->most_live);
        offer_java_limit(seen, heap, finding, safe + safe / 2, heap->most_live);
    } else if (mr_seen_is_notable(seen, saving_of_limit(seen, heap, tight))) {
        MR_SAY(finding->advice,
               "Up to %s was in use after a collection, so a lower limit may not be safe. These "
               "options make the collector give back what it no longer needs.",
               MR_SIZE(heap->most_live));
    } else {
        return false;
    }
    offer_java_shrinking(seen, finding);

    /* The most that was seen may have been old garbage. Only a run can show that. */
    if (tight < safe - safe / 4)
        offer_java_limit(seen, heap, finding, tight, heap->live);
    return true;
}

/* V8 */

static bool advise_v8(const struct mr_observation *seen, const struct heap *heap,
                      struct mr_finding *finding)
{
    const uint64_t young = MR_MIN(mr_bytes_or_zero(mr_seen_counter(seen, MR_YOUNG_COUNTER)),
                                  heap->resident - heap->live);
    const uint64_t limit = limit_for(heap->most_live, V8_HEADROOM);

    /* The young generation is two semispaces. V8 collects halfway from the live heap to its limit.
     */
    const uint64_t semispace = MR_MAX(mebibytes(young) / 16, 1);
    const uint64_t of_young = mr_bytes_less(young, 2 * semispace * MR_MIB);
    const uint64_t of_old = mr_bytes_less(heap->resident - young, (heap->live + limit) / 2);
    const bool shrinks_young =
        seen->traits.version >= V8_SEMISPACE_OPTION_SINCE && mr_seen_is_notable(seen, of_young);
    const bool shrinks_old = mr_seen_is_notable(seen, of_old);

    if (shrinks_young) {
        MR_SAY(finding->message, "%s of it is the young generation.", MR_SIZE(young));
        MR_SAY(finding->advice, "A smaller young generation is collected more often.");
    }
    if (shrinks_old)
        advise_limit(finding, limit, heap->most_live);
    if (shrinks_young && shrinks_old)
        mark_as_limit(mr_offer(finding, of_young + of_old, "NODE_OPTIONS",
                               "--max-semi-space-size=%" PRIu64 " --max-old-space-size=%" PRIu64,
                               semispace, mebibytes(limit)),
                      limit, heap->most_live);
    if (shrinks_old)
        mark_as_limit(mr_offer(finding, of_old, "NODE_OPTIONS", "--max-old-space-size=%" PRIu64,
                               mebibytes(limit)),
                      limit, heap->most_live);
    for (uint64_t size = semispace; shrinks_young && size <= 2 * semispace; size *= 2)
        mr_offer(finding, mr_bytes_less(young, 2 * size * MR_MIB), "NODE_OPTIONS",
                 "--max-semi-space-size=%" PRIu64, size);
    return shrinks_young || shrinks_old;
}

/* Go */

/* Go lets the heap grow by GOGC percent of the live heap and the stacks, and keeps a tenth more. */
static uint64_t saving_of_percent(const struct mr_observation *seen, const struct heap *heap,
                                  uint64_t percent)
{
    const uint64_t roots = heap->live + mr_seen_resident(seen, MR_THREAD_STACKS);
    const uint64_t goal = heap->live + roots * percent / 100;

    return mr_bytes_less(heap->resident, goal + goal / 10);
}

static bool advise_go(const struct mr_observation *seen, const struct heap *heap,
                      struct mr_finding *finding)
{
    /* This limit covers all that the runtime has, and the runtime exceeds it rather than fail. */
    const uint64_t rest = mr_bytes_or_zero(mr_seen_counter(seen, "go.runtime")) +
                          mr_bytes_or_zero(mr_seen_counter(seen, "go.stacks"));
    const uint64_t limit = limit_for(heap->most_live + rest, MR_FINDING_BYTES_MIN);

    if (!mr_seen_is_notable(seen, saving_of_percent(seen, heap, GO_DEFAULT_PERCENT)))
        return false;
    if (seen->traits.gc_percent > GO_DEFAULT_PERCENT) {
        MR_SAY(finding->advice, "GOGC is above its default, at which Go collects once the heap has "
                                "doubled. A lower one costs CPU time.");
        mr_offer(finding, saving_of_percent(seen, heap, GO_DEFAULT_PERCENT), "GOGC", "%d",
                 GO_DEFAULT_PERCENT);
        if (seen->traits.gc_percent > 3 * GO_DEFAULT_PERCENT)
            mr_offer(finding, saving_of_percent(seen, heap, 2 * GO_DEFAULT_PERCENT), "GOGC", "%d",
                     2 * GO_DEFAULT_PERCENT);
    } else if (mr_seen_is_notable(seen, mr_bytes_less(heap->resident + rest, limit))) {
        MR_SAY(finding->advice, "Under a memory limit, Go returns free spans at once.");
        advise_limit(finding, limit, heap->most_live + rest);
        mark_as_limit(mr_offer(finding, heap->resident + rest - limit, "GOMEMLIMIT",
                               "%" PRIu64 "MiB", mebibytes(limit)),
                      limit, heap->most_live + rest);
    } else {
        MR_SAY(finding->advice, "Go returns free spans over some minutes. After a peak, this call "
                                "in the program returns them at once.");
        MR_SAY(finding->remedy, "debug.FreeOSMemory()");
        finding->saves = heap->resident - heap->live;
    }
    return true;
}

/*
 * Returns the most that may be live, and says how that is known. Where a collection came before the
 * heap had grown to its present size, that growth may all be live.
 */
static uint64_t find_live(const struct mr_observation *seen, char *text, size_t size)
{
    const uint64_t after = mr_seen_counter(seen, MR_AFTER_COLLECTION_COUNTER);
    const uint64_t live = after != MR_ABSENT ? after : mr_seen_counter(seen, "heap_live");
    const uint64_t used = mr_seen_counter(seen, "heap_used");
    const uint64_t examined = mr_seen_counter(seen, MR_BEFORE_COLLECTION_COUNTER);
    const uint64_t growth = used == MR_ABSENT ? 0 : mr_bytes_less(used, examined);

    if (live != MR_ABSENT && live + growth <= used) {
        mr_say(text, size, "%s was in use after a collection.", MR_SIZE(live));
        return live + growth;
    }
    mr_say(text, size, "%s is in use.", MR_SIZE(used));
    return used;
}

/* ZGC maps its heap up to three times. What Go has lazily freed is for another rule. */
static uint64_t resident_heap(const struct mr_observation *seen)
{
    const struct mr_usage *usage = &seen->categories[MR_HEAP];
    const uint64_t real = mr_seen_counter(seen, "heap_real");

    if (real != MR_ABSENT)
        return real;
    if (strcmp(seen->traits.collector, "ZGC") == 0)
        return mr_bytes_or_zero(usage->pss);
    if (seen->target->runtime == MR_RUNTIME_GO)
        return mr_bytes_less(mr_bytes_or_zero(usage->rss),
                             mr_bytes_or_zero(seen->metrics[MR_LAZY_FREE]));
    return mr_bytes_or_zero(usage->rss);
}

bool mr_rule_idle_heap(const struct mr_observation *seen, struct mr_finding *finding)
{
    struct heap heap = {.resident = resident_heap(seen)};

    MR_SAY(finding->message, "The heap has %s resident, and", MR_SIZE(heap.resident));
    heap.live = find_live(seen, finding->message, sizeof(finding->message));
    heap.most_live = MR_MAX(heap.live, mr_seen_peak(seen, "heap_live"));
    finding->bytes = mr_bytes_less(heap.resident, heap.live);

    /* V8's young generation grows under load whatever the live set is, and shrinks by itself later.
     */
    const bool is_busy_v8 = seen->target->runtime == MR_RUNTIME_V8 && seen->report &&
                            mr_phases_find(&seen->report->phases, MR_PHASE_LOAD);

    if (((double)heap.resident < IDLE_RATIO_MIN * (double)heap.live && !is_busy_v8) ||
        !mr_seen_is_notable(seen, finding->bytes))
        return false;
    if (mr_seen_is_java(seen))
        return advise_java(seen, &heap, finding);
    if (seen->target->runtime == MR_RUNTIME_V8)
        return advise_v8(seen, &heap, finding);
    return seen->target->runtime == MR_RUNTIME_GO && advise_go(seen, &heap, finding);
}

bool mr_rule_off_heap_buffers(const struct mr_observation *seen, struct mr_finding *finding)
{
    const uint64_t buffers = mr_seen_counter(seen, MR_BUFFERS_COUNTER);

    /* A buffer that was never written is not resident. */
    finding->bytes = MR_MIN(mr_bytes_or_zero(buffers), mr_seen_resident(seen, MR_MALLOC_ARENAS) +
                                                           mr_seen_resident(seen, MR_MALLOC_LARGE) +
                                                           mr_seen_resident(seen, MR_UNKNOWN));
    if (!mr_seen_is_notable(seen, finding->bytes / 2))
        return false;
    MR_SAY(
        finding->message,
        "%s hold %s outside the heap, by the runtime's own count. No heap limit covers them, and "
        "only a collection frees one that is no longer used.",
        mr_seen_is_java(seen) ? "Direct buffers" : "Buffers and ArrayBuffers", MR_SIZE(buffers));
    if (mr_seen_is_java(seen)) {
        /* Only a run can show whether the lower limit is enough. */
        const uint64_t most = MR_MAX(buffers, mr_seen_peak(seen, MR_BUFFERS_COUNTER));
        const uint64_t room = seen->cgroup ? mr_cgroup_room(&seen->charges) : MR_ABSENT;
        const uint64_t limits[] = {most + MR_MIN(most / 4, room / 2), buffers / 4};

        MR_SAY(finding->advice,
               "At a limit the JVM collects the unused ones, and fails if more is in use. This one "
               "is %s above what was seen. The property stops threads from keeping large "
               "temporary buffers.",
               room / 2 < most / 4 ? "half of the cgroup's room" : "a quarter");
        for (size_t i = 0; i < MR_COUNT_OF(limits); i++)
            mr_offer(finding, MR_ABSENT, "JAVA_TOOL_OPTIONS",
                     "-XX:MaxDirectMemorySize=%" PRIu64 "m -Djdk.nio.maxCachedBufferSize=262144",
                     mebibytes(limits[i]));
    } else {
        MR_SAY(finding->advice,
               "With this option, SIGUSR2 writes a heap snapshot, which shows what "
               "holds each JSArrayBufferData.");
        MR_SAY(finding->remedy, "NODE_OPTIONS=--heapsnapshot-signal=SIGUSR2");
    }
    return true;
}
