#include "run/watch_warnings.h"

#include <errno.h>
#include <string.h>

#include "base/units.h"

void mr_watch_warn_of_light(struct mr_stream *stream, struct mr_tree *tree,
                            const struct mr_pace *pace)
{
    if (tree->failure)
        mr_stream_warn(stream, "incomplete_tree",
                       "some descendants could not be followed, and are not counted: %s%s",
                       strerror(-tree->failure),
                       tree->failure == -EMFILE ? "; raise the hard limit (ulimit -Hn)" : "");
    tree->failure = 0;
    if (pace->stretched)
        mr_stream_warn(stream, "cpu_budget",
                       "with %zu processes, the CPU budget slowed light samples to one every %s; "
                       "raise --cpu-budget to see shorter changes",
                       tree->members.count, mr_units_duration(pace->light_period).text);
}

void mr_watch_warn_of_budget(struct mr_stream *stream, const struct mr_pace *pace)
{
    const struct mr_sampling *sampling = &pace->sampling;

    if (pace->share) {
        mr_stream_warn(stream, "cpu_budget",
                       "its share of the CPU budget, %.2g%%, allowed fewer page walks than one "
                       "every %s; raise cpu_budget or interval",
                       *pace->share * 100, mr_units_duration(sampling->interval).text);
        return;
    }
    mr_stream_warn(stream, "cpu_budget",
                   "the CPU budget of %g%% allowed fewer page walks than one every %s; "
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
