#include "output/csv.h"

#include <errno.h>
#include <inttypes.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/units.h"

struct member {
    bool counted;
    uint64_t rss, swap;
};

struct csv {
    struct mr_buffer *out;
    struct {
        struct member *items;
        size_t count, capacity;
    } slots;
    size_t counted;
    uint64_t rss, swap; /* over the slots */
};

static void put_header(struct mr_buffer *out)
{
    mr_buffer_puts(out, "seconds,sample");
    for (size_t i = 0; i < MR_METRIC_COUNT; i++)
        mr_buffer_printf(out, ",%s_bytes", mr_metrics[i].name);
    for (size_t i = 0; i < MR_CATEGORY_COUNT; i++)
        mr_buffer_printf(out, ",%s_rss_bytes", mr_categories[i].name);
    mr_buffer_puts(out, "\n");
}

static void put_cell(struct mr_buffer *out, uint64_t bytes)
{
    if (bytes == MR_ABSENT)
        mr_buffer_puts(out, ",");
    else
        mr_buffer_printf(out, ",%" PRIu64, bytes);
}

static void put_row(struct mr_buffer *out, int64_t time, const char *kind,
                    const struct mr_heavy *sample)
{
    mr_buffer_printf(out, "%" PRId64 ".%06" PRId64 ",%s", time / MR_SECOND,
                     time % MR_SECOND / MR_MICROSECOND, kind);
    for (size_t i = 0; i < MR_METRIC_COUNT; i++)
        put_cell(out, sample->metrics[i]);
    for (size_t i = 0; i < MR_CATEGORY_COUNT; i++)
        put_cell(out, sample->classified ? sample->categories[i].rss : MR_ABSENT);
    mr_buffer_puts(out, "\n");
}

static int set_member(struct csv *csv, uint32_t slot, struct member now)
{
    if (!MR_RESERVE(&csv->slots, (size_t)slot + 1))
        return -ENOMEM;
    while (csv->slots.count <= slot)
        csv->slots.items[csv->slots.count++] = (struct member){0};

    struct member *before = &csv->slots.items[slot];

    csv->counted = csv->counted - before->counted + now.counted;
    csv->rss = csv->rss - before->rss + now.rss;
    csv->swap = csv->swap - before->swap + now.swap;
    *before = now;
    return 0;
}

static int take_light(struct csv *csv, const struct mr_event *event)
{
    struct mr_heavy row = {0};

    for (size_t i = 0; i < event->light.count; i++) {
        const struct mr_reading *reading = &event->light.changed[i];

        if (set_member(csv, reading->slot, (struct member){true, reading->rss, reading->swap}) < 0)
            return -ENOMEM;
    }
    if (csv->counted == 0)
        return 0;
    for (size_t i = 0; i < MR_METRIC_COUNT; i++)
        row.metrics[i] = MR_ABSENT;
    row.metrics[MR_RSS] = csv->rss;
    row.metrics[MR_SWAP] = csv->swap;
    put_row(csv->out, event->time, "light", &row);
    return 0;
}

static int take(void *state, const struct mr_event *event)
{
    struct csv *csv = state;
    int result = 0;

    if (event->kind == MR_EVENT_START)
        put_header(csv->out);
    else if (event->kind == MR_EVENT_LEAVE)
        result = set_member(csv, event->leave, (struct member){0});
    else if (event->kind == MR_EVENT_LIGHT)
        result = take_light(csv, event);
    else if (event->kind == MR_EVENT_HEAVY)
        put_row(csv->out, event->time, event->heavy->reused ? "reused" : "heavy", event->heavy);
    return csv->out->failed ? -ENOMEM : result;
}

static void *create(struct mr_buffer *out)
{
    struct csv *csv = calloc(1, sizeof(*csv));

    if (csv)
        csv->out = out;
    return csv;
}

static void destroy(void *state)
{
    struct csv *csv = state;

    free(csv->slots.items);
    free(csv);
}

const struct mr_stream_format mr_csv_format = {.create = create, .take = take, .destroy = destroy};
