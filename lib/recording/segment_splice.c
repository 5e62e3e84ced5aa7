#include "recording/segment_splice.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/units.h"

static int send_on(void *context, const struct mr_event *event)
{
    struct mr_splice *splice = context;
    struct mr_event shifted = *event;

    splice->now = MR_MAX(splice->now, event->time);
    shifted.time = splice->now - splice->origin;
    return splice->sink.take(splice->sink.context, &shifted);
}

static int send_warning(struct mr_splice *splice, const struct mr_warning *warning)
{
    return send_on(splice, &(struct mr_event){.kind = MR_EVENT_WARNING, .warning = warning});
}

static int take_start(struct mr_splice *splice, const struct mr_start *original)
{
    struct mr_warning warning = {.code = "segments_missing"};
    struct mr_start start = *original;

    if (splice->started)
        return 0;
    splice->started = true;
    splice->origin = splice->now = splice->restating ? splice->mark.from : 0;
    start.unix_seconds += splice->origin / MR_SECOND;

    const int result = send_on(splice, &(struct mr_event){.kind = MR_EVENT_START, .start = &start});
    if (result < 0 || !splice->restating)
        return result;
    (void)snprintf(warning.message, sizeof(warning.message),
                   "The segments of the run's first %s were deleted or not given. Figures and "
                   "times begin after that.",
                   mr_units_duration(splice->origin).text);
    return send_warning(splice, &warning);
}

static int open_gap(struct mr_splice *splice)
{
    struct mr_warning warning = {.code = "segments_gap"};

    (void)snprintf(warning.message, sizeof(warning.message),
                   "Nothing is recorded for %s after the first %s: a segment is missing, or the "
                   "disk was full or too slow. Sizes are absent in that gap and in any later one.",
                   mr_units_duration(MR_MAX(splice->mark.from - splice->now, 0)).text,
                   mr_units_duration(splice->now - splice->origin).text);

    const int result = send_warning(splice, &warning);
    return result < 0 ? result
                      : mr_recap_tell_absence(&splice->told, splice->now,
                                              (struct mr_sink){send_on, splice});
}

/* This waits for the first new event: a segment that was cut off sooner may restate only a part. */
static int catch_up(struct mr_splice *splice)
{
    const struct mr_sink sink = {send_on, splice};
    const int64_t from = splice->mark.from;
    const bool adjoins = from == splice->now;
    int result = adjoins ? 0 : open_gap(splice);

    if (result == 0)
        result = mr_recap_tell_names(&splice->restated, &splice->told, from, sink);
    if (result == 0 && !(adjoins && splice->flowing))
        result = mr_recap_tell_samples(&splice->restated, from, sink);
    mr_recap_free(&splice->told);
    splice->told = splice->restated;
    splice->restated = (struct mr_recap){0};
    splice->restating = false;
    return result;
}

static int take(void *context, const struct mr_event *event)
{
    struct mr_splice *splice = context;

    if (event->kind == MR_EVENT_START)
        return take_start(splice, event->start);
    if (splice->restating && event->time <= splice->mark.from)
        return mr_recap_take(&splice->restated, event);

    int result = splice->restating ? catch_up(splice) : 0;
    if (result == 0)
        result = mr_recap_take(&splice->told, event);
    splice->flowing = true;
    splice->ended = event->kind == MR_EVENT_END;
    return result < 0 ? result : send_on(splice, event);
}

struct mr_sink mr_splice_enter(struct mr_splice *splice, const struct mr_segment_mark *mark)
{
    splice->mark = *mark;
    splice->restating = mark->number > 1;
    mr_recap_free(&splice->restated);
    return mark->number > 0 ? (struct mr_sink){take, splice} : splice->sink;
}

void mr_splice_free(struct mr_splice *splice)
{
    mr_recap_free(&splice->told);
    mr_recap_free(&splice->restated);
}
