/* The rules for a cgroup: a kill, a limit that is near, and memory that is in no process. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "analyze/findings/rules.h"
#include "base/clock.h"

/* A steady growth is followed no further into the future than this many times the run. */
#define FORECAST_RUNS_MAX 100

/* These are the shares of all that is charged which make a finding. */
#define PAGE_CACHE_SHARE 3
#define KERNEL_SHARE 5

void mr_advise_on_tmpfs(struct mr_finding *finding)
{
    MR_SAY(finding->advice, "Delete them sooner, keep them on a disk, or give the mount a size. In "
                            "the container, this shows which mount is full.");
    MR_SAY(finding->remedy, "df -h -t tmpfs");
}

static void advise_on_kernel(struct mr_finding *finding)
{
    MR_SAY(finding->advice, "Slab grows with open and looked-up files, page tables with mappings, "
                            "and sockets with data that is not read. In the container, this "
                            "shows which.");
    MR_SAY(finding->remedy,
           "grep -E '^(slab|pagetables|kernel_stack|sock)' /sys/fs/cgroup/memory.stat");
}

/* Returns the MiB that a part of this size may have: what the rest leaves, less a tenth of all. */
static uint64_t bound_for(const struct mr_observation *seen, const struct mr_last_minute *minute,
                          uint64_t bytes)
{
    const uint64_t room = minute->killed ? 0 : mr_cgroup_room(&seen->charges);
    const uint64_t all =
        MR_MIN(seen->charges.bytes[MR_CGROUP_LIMIT], mr_breakdown_total(&minute->after) + room);

    return MR_MAX(mr_bytes_less(MR_MIN(bytes + room, all), all / 10) / MR_MIB, 1);
}

static void advise_on_heap(const struct mr_observation *seen, struct mr_finding *finding,
                           uint64_t mib)
{
    const enum mr_runtime runtime = seen->target->runtime;

    MR_SAY(finding->advice, "The heap was allowed more than the limit leaves for it. With this "
                            "bound the runtime collects in time, or fails with its own error.");
    if (mr_seen_is_java(seen)) {
        MR_SAY(finding->remedy, "java -Xmx%" PRIu64 "m", mib);
    } else if (runtime == MR_RUNTIME_V8) {
        MR_SAY(finding->remedy, "NODE_OPTIONS=--max-old-space-size=%" PRIu64, mib / 4 * 3);
    } else if (runtime == MR_RUNTIME_GO) {
        MR_SAY(finding->remedy, "GOMEMLIMIT=%" PRIu64 "MiB", mib);
    } else {
        MR_SAY(finding->remedy, "DOTNET_GCHeapHardLimit=0x%" PRIx64, mib * MR_MIB);
    }
}

static void advise_on_buffers(const struct mr_observation *seen, struct mr_finding *finding,
                              uint64_t mib)
{
    MR_SAY(finding->advice, "No heap limit covers them.");
    if (mr_seen_is_java(seen)) {
        MR_SAY(finding->advice, "At this bound the JVM frees the unused ones, or fails with its "
                                "own error.");
        MR_SAY(finding->remedy, "JAVA_TOOL_OPTIONS=-XX:MaxDirectMemorySize=%" PRIu64 "m", mib);
    } else {
        MR_SAY(finding->advice, "With this option, SIGUSR2 writes a heap snapshot.");
        MR_SAY(finding->remedy, "NODE_OPTIONS=--heapsnapshot-signal=SIGUSR2");
    }
}

static void advise_on_largest(const struct mr_observation *seen, struct mr_finding *finding)
{
    const uint64_t *rows = seen->breakdown->rows;
    int largest = MR_ROW_UNSEEN;

    for (int row = 0; row < MR_ROW_COUNT; row++)
        if (!mr_breakdown_row_is_of_disk(row) &&
            mr_bytes_or_zero(rows[row]) > mr_bytes_or_zero(rows[largest]))
            largest = row;
    MR_SAY(finding->advice, "Raise the limit, or shrink the largest part: %s, with %s. %s",
           mr_breakdown_row_name(largest), MR_SIZE(mr_bytes_or_zero(rows[largest])),
           seen->report ? "A snapshot has more detail." : "A recording shows whether it grows.");
    MR_SAY(finding->remedy,
           seen->report ? "memrecorder snapshot --pid %s --children"
                        : "memrecorder --pid %s --duration 10m",
           mr_seen_pid(seen).text);
}

static bool is_row(const struct mr_last_minute *minute, int row)
{
    return strcmp(minute->grew, mr_breakdown_row_name(row)) == 0;
}

static void advise_on_growth(const struct mr_observation *seen, struct mr_finding *finding,
                             const struct mr_last_minute *minute)
{
    const bool has_heap_limit = seen->target->runtime >= MR_RUNTIME_GO;

    if (is_row(minute, MR_HEAP) && has_heap_limit) {
        advise_on_heap(seen, finding, bound_for(seen, minute, minute->after.rows[MR_HEAP]));
    } else if (strcmp(minute->grew, MR_BUFFERS_COUNTER) == 0) {
        advise_on_buffers(
            seen, finding,
            bound_for(seen, minute,
                      MR_MAX(minute->grew_by, mr_seen_peak(seen, MR_BUFFERS_COUNTER))));
    } else if (is_row(minute, MR_ROW_OF(MR_PART_UNMAPPED_SHMEM))) {
        mr_advise_on_tmpfs(finding);
    } else if (is_row(minute, MR_ROW_OF(MR_PART_KERNEL)) ||
               is_row(minute, MR_ROW_OF(MR_PART_SOCKETS))) {
        advise_on_kernel(finding);
    } else if (is_row(minute, MR_MALLOC_ARENAS) || is_row(minute, MR_MALLOC_LARGE) ||
               is_row(minute, MR_UNKNOWN)) {
        MR_SAY(finding->advice, "Tracking names the library and the line that allocate it.");
        mr_offer_rerun(seen, finding, "memrecorder --track=detail --");
    } else {
        advise_on_largest(seen, finding);
    }
}

static void say_what_grew(const struct mr_observation *seen, struct mr_finding *finding,
                          const struct mr_last_minute *minute)
{
    const char *what = minute->grew;
    const struct mr_units_text time = mr_units_duration(minute->to - minute->from);

    if (strcmp(what, MR_BUFFERS_COUNTER) == 0)
        what = mr_seen_is_java(seen) ? "direct buffers" : "Buffers and ArrayBuffers";
    else if (is_row(minute, MR_ROW_OF(MR_PART_UNMAPPED_SHMEM)))
        what = "files in tmpfs (unmapped_shmem)";
    else if (is_row(minute, MR_ROW_UNSEEN))
        what = "memory that no page walk saw (not_seen)";
    if (what[0])
        MR_SAY(finding->message, "What grew most in the last %s: %s, by %s.", time.text, what,
               MR_SIZE(minute->grew_by));
    else if (minute->killed && minute->to > minute->from)
        MR_SAY(finding->message, "Nothing had grown much in the last %s.", time.text);
}

/* In the cgroup around a target, the kill of some other process is not the target's affair. */
bool mr_rule_oom_kill(const struct mr_observation *seen, struct mr_finding *finding)
{
    const struct mr_last_minute *minute = seen->report ? &seen->report->cgroup.last_minute : NULL;

    if (!seen->cgroup || !minute || !minute->killed || !(seen->cgroup->is_target || minute->victim))
        return false;

    const uint64_t limit = seen->charges.bytes[MR_CGROUP_LIMIT];

    finding->bytes = mr_breakdown_total(&minute->after);
    if (minute->victim)
        MR_SAY(finding->message, "The kernel's OOM killer ended process %d (%s)",
               (int)minute->victim, minute->victim_name);
    else
        MR_SAY(finding->message, "The kernel's OOM killer ended a process");
    MR_SAY(finding->message, "after %s. The last sample before that had %s charged,",
           mr_units_duration(minute->to).text, MR_SIZE(finding->bytes));
    if (limit == MR_ABSENT)
        MR_SAY(finding->message, "and no limit: the machine, or a cgroup above, ran out.");
    else
        MR_SAY(finding->message, "of a limit of %s.", MR_SIZE(limit));
    say_what_grew(seen, finding, minute);
    advise_on_growth(seen, finding, minute);
    return true;
}

/* Returns the seconds until the steady growth of a run reaches the limit, or NaN. */
static double seconds_to_limit(const struct mr_observation *seen)
{
    const struct mr_report *report = seen->report;

    if (!report ||
        !(seen->cgroup->is_target || mr_warnings_find(&report->warnings, "steady_growth")))
        return NAN;

    const double seconds = (double)mr_cgroup_room(&seen->charges) / report->cgroup.growth;

    return seconds <= FORECAST_RUNS_MAX * mr_clock_seconds(report->duration) && seconds < 1e9
               ? seconds
               : NAN;
}

bool mr_rule_near_limit(const struct mr_observation *seen, struct mr_finding *finding)
{
    static const struct mr_last_minute none;
    const struct mr_last_minute *minute = seen->report ? &seen->report->cgroup.last_minute : &none;

    if (!seen->cgroup || minute->killed || mr_cgroup_room(&seen->charges) == MR_ABSENT)
        return false;

    const double seconds = seconds_to_limit(seen);

    if (isnan(seconds) && !mr_cgroup_is_near_limit(&seen->charges, MR_NEAR_LIMIT_PERCENT))
        return false;
    finding->bytes = mr_cgroup_unreclaimable(&seen->charges);
    MR_SAY(finding->message,
           "The cgroup has %s that the kernel cannot drop, which leaves %s below its limit of %s.",
           MR_SIZE(finding->bytes), MR_SIZE(mr_cgroup_room(&seen->charges)),
           MR_SIZE(seen->charges.bytes[MR_CGROUP_LIMIT]));
    if (seen->report && !isnan(seconds))
        MR_SAY(finding->message, "It grows steadily by %s/s, and so reaches the limit in %s.",
               MR_SIZE((uint64_t)seen->report->cgroup.growth),
               mr_units_duration(llround(seconds) * MR_SECOND).text);
    say_what_grew(seen, finding, minute);
    advise_on_growth(seen, finding, minute);
    return true;
}

/* This is left out after an OOM kill, whose finding it would seem to contradict. */
bool mr_rule_page_cache(const struct mr_observation *seen, struct mr_finding *finding)
{
    const uint64_t *bytes = seen->charges.bytes;

    finding->bytes = mr_seen_part(seen, MR_PART_PAGE_CACHE);
    if (!mr_seen_is_notable(seen, finding->bytes) ||
        finding->bytes < bytes[MR_CGROUP_CURRENT] / PAGE_CACHE_SHARE ||
        (seen->report && seen->report->cgroup.last_minute.killed))
        return false;
    MR_SAY(finding->message,
           "%s of the %s that is charged is cached files, which the kernel drops before it kills "
           "anything. Files that are read twice count in the working set, so it can look like a "
           "leak.",
           MR_SIZE(finding->bytes), MR_SIZE(bytes[MR_CGROUP_CURRENT]));
    MR_SAY(finding->advice,
           "Only %s cannot be dropped, and that is the figure to alert on. If the working set "
           "itself matters, make this call after reading a file.",
           MR_SIZE(mr_cgroup_unreclaimable(&seen->charges)));
    MR_SAY(finding->remedy, "posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);");
    return true;
}

bool mr_rule_kernel_memory(const struct mr_observation *seen, struct mr_finding *finding)
{
    const uint64_t kernel = mr_bytes_or_zero(mr_seen_part(seen, MR_PART_KERNEL));
    const uint64_t sockets = mr_bytes_or_zero(mr_seen_part(seen, MR_PART_SOCKETS));

    finding->bytes = kernel + sockets;
    if (!mr_seen_is_notable(seen, finding->bytes) ||
        finding->bytes < seen->charges.bytes[MR_CGROUP_CURRENT] / KERNEL_SHARE)
        return false;
    MR_SAY(finding->message,
           "The kernel holds %s for the cgroup's processes, and %s for their sockets. That is in "
           "no RSS, and counts toward the limit.",
           MR_SIZE(kernel), MR_SIZE(sockets));
    advise_on_kernel(finding);
    return true;
}
