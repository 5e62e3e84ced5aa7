#include "watch/watch_warnings.h"

#include <errno.h>
#include <string.h>

#include "base/array.h"
#include "base/units.h"

/* A thread reports its page faults in batches of this many before Linux 6.2. */
#define PAGES_A_THREAD 64

/* Without walks nothing corrects the counters. */
static void warn_of_counters(struct mr_stream *stream, const struct mr_tree *tree)
{
    const uint64_t batch = PAGES_A_THREAD * (uint64_t)sysconf(_SC_PAGESIZE);
    uint64_t error = 0, rss = 0;

    MR_FOR_EACH(member, &tree->members) {
        error += (*member)->counters.threads * batch;
        rss += (*member)->counters.rss;
    }
    if (error > MR_MAX(MR_MIB, rss / 50))
        mr_stream_warn(
            stream, "approximate_counters",
            "this kernel's counters are approximate, and with so many threads rss may be "
            "too low by %s; any other --detail corrects it from page walks",
            mr_units_size(error).text);
}

void mr_watch_warn_of_light(struct mr_stream *stream, struct mr_tree *tree,
                            const struct mr_pace *pace)
{
    if (tree->failure)
        mr_stream_warn(stream, "incomplete_tree",
                       "some descendants could not be followed, and are not counted: %s%s",
                       strerror(-tree->failure),
                       tree->failure == -EMFILE ? "; raise the hard limit (ulimit -Hn)" : "");
    tree->failure = 0;
    if (tree->not_held > 0)
        mr_stream_warn(
            stream, "descriptor_limit",
            "the limit on open files is too low to hold %zu processes. All are measured, "
            "at a higher cost, but the later ones are not tracked, trimmed or paged out; "
            "raise the hard limit (ulimit -Hn)",
            tree->members.count);
    if (pace->sampling.detail == MR_DETAIL_LIGHT && !mr_counters_are_exact())
        warn_of_counters(stream, tree);
    if (pace->stretched)
        mr_stream_warn(stream, "cpu_budget",
                       "with %zu processes, the CPU budget slowed light samples to one every %s; "
                       "raise --cpu-budget to see shorter changes",
                       tree->members.count, mr_units_duration(pace->light_period).text);
}

void mr_watch_warn_of_gap(struct mr_stream *stream, int64_t duration)
{
    mr_stream_warn(stream, "recorder_stalled",
                   "the recorder took no sample for %s after the first %s: it was stopped, or the "
                   "machine was overloaded. That time is a gap, as is any later time like it",
                   mr_units_duration(duration).text, mr_units_duration(stream->time).text);
}

void mr_watch_warn_of_budget(struct mr_stream *stream, const struct mr_pace *pace)
{
    const struct mr_sampling *sampling = &pace->sampling;

    if (pace->share) {
        mr_stream_warn(stream, "cpu_budget",
                       "its share of the CPU budget, %.2g%%, left some intervals of %s "
                       "without a page walk; raise cpu_budget or interval",
                       *pace->share * 100, mr_units_duration(sampling->interval).text);
        return;
    }
    mr_stream_warn(stream, "cpu_budget",
                   "the CPU budget of %g%% left some intervals of %s without a page walk; "
                   "raise --cpu-budget or --interval, or use --detail full",
                   sampling->cpu_budget * 100, mr_units_duration(sampling->interval).text);
}

void mr_watch_warn_of_time(struct mr_stream *stream, const struct mr_sampling *sampling,
                           int64_t count)
{
    uint32_t missed = (uint32_t)MR_MIN(count, INT32_MAX);

    mr_stream_send(stream, (struct mr_event){.kind = MR_EVENT_MISSED, .missed = missed});
    mr_stream_warn(stream, "missed_samples",
                   "some heavy samples were missed, as a page walk or a busy machine held us up "
                   "for longer than %s; use a longer --interval",
                   mr_units_duration(sampling->interval).text);
}
