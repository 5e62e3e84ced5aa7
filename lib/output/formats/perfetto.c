/*
 * A recording as a trace in Chrome's JSON format, which Perfetto opens.
 *
 * Each key in the `args` of a counter event becomes a track called "NAME KEY", which holds its
 * value until the next. So only changes are written, and what was not measured is left out.
 */
#include "output/format.h"

#include <errno.h>
#include <inttypes.h>

#include "analyze/curve/processes.h"
#include "base/clock.h"
#include "base/containers.h"
#include "base/units.h"
#include "output/formats/json.h"

struct trace {
    struct mr_buffer *out;
    const char *separator;
    pid_t root; /* the figures of the whole tree are filed under it */
    struct mr_tree_sum tree;

    /* These are the values that were last written. */
    uint64_t metrics[MR_METRIC_COUNT], categories[MR_CATEGORY_COUNT];
    struct mr_counter_list counters;
};

/* Types are "C" for a counter, "X" a slice, "i" an instant and "M" a name. */
static cJSON *new_event(const char *type, const char *name, pid_t pid, int64_t time)
{
    cJSON *event = cJSON_CreateObject();

    mr_json_string(event, "ph", type);
    mr_json_string(event, "name", name);
    mr_json_integer(event, "pid", pid);
    mr_json_integer(event, "tid", pid);
    mr_json_integer(event, "ts", time / MR_MICROSECOND);
    return event;
}

/* Appends the event to the trace, and frees it. */
static void write_event(struct trace *trace, cJSON *event)
{
    mr_buffer_puts(trace->out, trace->separator);
    trace->separator = ",";
    trace->out->failed |= mr_json_print(trace->out, event, false) < 0;
    cJSON_Delete(event);
}

/* Nearly all events are counters, so these bypass cJSON for speed. No name needs escaping. */
static void put_counter(struct trace *trace, const char *family, const char *name, pid_t pid,
                        int64_t time, uint64_t bytes)
{
    if (bytes == MR_ABSENT)
        return;
    mr_buffer_printf(trace->out,
                     "%s{\"ph\":\"C\",\"name\":\"%s\",\"pid\":%d,\"tid\":%d,\"ts\":%" PRId64
                     ",\"args\":{\"%s\":%" PRIu64 "}}\n",
                     trace->separator, family, pid, pid, time / MR_MICROSECOND, name, bytes);
    trace->separator = ",";
}

static void put_if_changed(struct trace *trace, const char *family, const char *name, int64_t time,
                           uint64_t *last, uint64_t bytes)
{
    if (bytes != *last)
        put_counter(trace, family, name, trace->root, time, bytes);
    *last = bytes;
}

static void put_metric(struct trace *trace, int64_t time, enum mr_metric metric, uint64_t bytes)
{
    put_if_changed(trace, "total", mr_metrics[metric].name, time, &trace->metrics[metric], bytes);
}

static void put_light(struct trace *trace, const struct mr_event *event)
{
    if (trace->tree.counted == 0)
        return;
    put_metric(trace, event->time, MR_RSS, mr_running_sum_bytes(trace->tree.rss));
    put_metric(trace, event->time, MR_SWAP, mr_running_sum_bytes(trace->tree.swap));
    for (size_t i = 0; i < event->light.count; i++) {
        const struct mr_reading *reading = &event->light.changed[i];

        put_counter(trace, "process", "rss", trace->tree.items[reading->slot].pid, event->time,
                    reading->rss);
    }
}

static void put_heavy(struct trace *trace, int64_t time, const struct mr_heavy *sample)
{
    for (enum mr_metric i = 0; i < MR_METRIC_COUNT; i++)
        if (!mr_metrics[i].in_light_samples)
            put_metric(trace, time, i, sample->metrics[i]);
    for (size_t i = 0; sample->classified && i < MR_CATEGORY_COUNT; i++)
        put_if_changed(trace, "category", mr_categories[i].name, time, &trace->categories[i],
                       sample->categories[i].rss);
    MR_FOR_EACH(counter, &sample->counters)
        mr_counter_find_or_add(&trace->counters, counter);
    MR_FOR_EACH(last, &trace->counters) {
        const struct mr_counter *counter = mr_counter_find(&sample->counters, last->name);

        put_if_changed(trace, "counter", last->name, time, &last->bytes,
                       counter ? counter->bytes : MR_ABSENT);
    }
}

static void put_process_name(struct trace *trace, const struct mr_join *join)
{
    cJSON *event = new_event("M", "process_name", join->pid, 0);

    mr_json_string(mr_json_object(event, "args"), "name", join->name);
    write_event(trace, event);
}

/* Returns an instant event whose scope is the process, and not one thread. */
static cJSON *new_instant(const struct trace *trace, const char *name, int64_t time)
{
    cJSON *event = new_event("i", name, trace->root, time);

    mr_json_string(event, "s", "p");
    return event;
}

static void put_round(struct trace *trace, int64_t time, const struct mr_round *round)
{
    const struct mr_traffic traffic = mr_traffic_of(round);

    put_counter(trace, "disclaim", "really_free", trace->root, time, mr_round_really_free(round));
    put_counter(trace, "disclaim", "out", trace->root, time, round->out);
    if (round->last)
        return;

    cJSON *event = new_instant(trace, "disclaim", time);
    cJSON *args = mr_json_object(event, "args");

    mr_json_bool(args, "held", round->held);
    mr_json_bytes(args, "paged_out_bytes", traffic.paged_out);
    mr_json_bytes(args, "refaulted_bytes", traffic.refaulted);
    mr_json_bytes(args, "marked_cold_bytes", traffic.marked);
    mr_json_bytes(args, "major_faults", round->major_faults);
    write_event(trace, event);
}

static void put_trim(struct trace *trace, int64_t time, const struct mr_trim *trim)
{
    cJSON *event = new_instant(trace, "trim", time);

    mr_json_bytes(mr_json_object(event, "args"), "released_bytes", trim->released);
    write_event(trace, event);
}

static int add_event(void *state, const struct mr_event *event)
{
    struct trace *trace = state;

    if (mr_tree_sum_take(&trace->tree, event) < 0)
        return -ENOMEM;
    if (event->kind == MR_EVENT_START)
        trace->root = event->start->pid;
    else if (event->kind == MR_EVENT_JOIN)
        put_process_name(trace, &event->join);
    else if (event->kind == MR_EVENT_LEAVE)
        put_counter(trace, "process", "rss", trace->tree.items[event->leave].pid, event->time, 0);
    else if (event->kind == MR_EVENT_LIGHT)
        put_light(trace, event);
    else if (event->kind == MR_EVENT_HEAVY)
        put_heavy(trace, event->time, event->heavy);
    else if (event->kind == MR_EVENT_ROUND)
        put_round(trace, event->time, event->round);
    else if (event->kind == MR_EVENT_TRIM)
        put_trim(trace, event->time, &event->trim);
    return 0;
}

static void put_slice(struct trace *trace, const char *name, int64_t start, int64_t duration)
{
    cJSON *event = new_event("X", name, trace->root, start);

    mr_json_integer(event, "dur", duration / MR_MICROSECOND);
    write_event(trace, event);
}

static int finish(void *state, const struct mr_report *report)
{
    struct trace *trace = state;

    put_slice(trace, "run", 0, report->duration);
    MR_FOR_EACH(phase, &report->phases)
        put_slice(trace, phase->name, phase->start, phase->duration);
    if (report->first_response.seen)
        write_event(trace, new_instant(trace, "first response", report->first_response.time));
    MR_FOR_EACH(finding, &report->findings) {
        cJSON *event = new_instant(trace, "finding", report->duration);

        mr_output_finding_json(mr_json_object(event, "args"), finding);
        write_event(trace, event);
    }
    mr_buffer_puts(trace->out, "]}\n");
    return 0;
}

static void *create(struct mr_buffer *out)
{
    struct trace *trace = malloc(sizeof(*trace));

    if (!trace)
        return NULL;
    /* A value that starts at 0 gets no track as long as it stays 0. */
    *trace = (struct trace){.out = out, .separator = "{\"traceEvents\":[\n"};
    for (size_t i = 0; i < MR_METRIC_COUNT; i++)
        trace->metrics[i] = mr_metrics[i].hidden_if_zero ? 0 : MR_ABSENT;
    return trace;
}

static void destroy(void *state)
{
    struct trace *trace = state;

    mr_tree_sum_free(&trace->tree);
    mr_counter_list_free(&trace->counters);
    free(trace);
}

const struct mr_stream_format mr_perfetto_format = {
    .create = create, .take = add_event, .finish = finish, .destroy = destroy};
