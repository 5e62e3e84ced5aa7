/* The lines that a page walk leaves. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/array.h"
#include "recording/writer_parts.h"

/* Most memory is private and not in swap, and then its RSS says it all. */
static void put_usage(struct mr_buffer *out, const struct mr_usage *usage)
{
    const bool is_plain = usage->pss == usage->rss && usage->swap == 0;

    if (usage->rss == MR_ABSENT) {
        mr_buffer_puts(out, "null");
        return;
    }
    mr_writer_put_size(out, is_plain ? "" : "[", usage->rss, 0);
    if (is_plain)
        return;
    mr_writer_put_size(out, ",", usage->pss, 0);
    if (usage->swap != 0)
        mr_writer_put_size(out, ",", usage->swap, 0);
    mr_buffer_puts(out, "]");
}

static void put_categories(struct mr_buffer *out, const struct mr_heavy *heavy,
                           struct mr_heavy *told)
{
    if (!heavy->classified) {
        if (told->classified)
            mr_buffer_puts(out, ",\"categories\":null");
        memset(told->categories, 0, sizeof(told->categories));
        return;
    }
    if (told->classified &&
        memcmp(heavy->categories, told->categories, sizeof(heavy->categories)) == 0)
        return;

    const char *separator = "";
    mr_buffer_puts(out, ",\"categories\":{");
    for (int i = 0; i < MR_CATEGORY_COUNT; i++) {
        const struct mr_usage *usage = &heavy->categories[i];
        if (memcmp(usage, &told->categories[i], sizeof(*usage)) == 0)
            continue;

        mr_buffer_printf(out, "%s\"%s\":", separator, mr_categories[i].name);
        put_usage(out, usage);
        told->categories[i] = *usage;
        separator = ",";
    }
    mr_buffer_puts(out, "}");
}

/* A name needs no escaping. */
static void put_gauges(struct mr_buffer *out, const struct mr_gauges *gauges,
                       struct mr_gauges *told)
{
    size_t known = told->count;
    bool any = false;

    MR_FOR_EACH(gauge, gauges)
        mr_gauges_enter(told, gauge);
    for (size_t i = 0; i < told->count; i++) {
        struct mr_gauge *before = &told->items[i];
        const struct mr_gauge *gauge = mr_gauges_find(gauges, before->name);
        uint64_t bytes = gauge ? gauge->bytes : MR_ABSENT;
        if (i < known && bytes == before->bytes)
            continue;

        mr_buffer_printf(out, "%s\"%s\":", any ? "," : ",\"counters\":{", before->name);
        mr_writer_put_size(out, i < known ? "" : "[", bytes, 0);
        if (i >= known)
            mr_buffer_printf(out, ",\"%s\"]", mr_categories[before->category].name);
        before->bytes = bytes;
        any = true;
    }
    if (any)
        mr_buffer_puts(out, "}");
}

static void put_processes(struct mr_buffer *out, const struct mr_process_pss_list *processes)
{
    MR_FOR_EACH(process, processes) {
        mr_buffer_printf(out, "%s%" PRIu32, process == processes->items ? ",\"processes\":[" : ",",
                         process->slot);
        mr_writer_put_size(out, ",", process->pss, 0);
    }
    if (processes->count > 0)
        mr_buffer_puts(out, "]");
}

static void put_if_changed(struct mr_buffer *out, const char *key, uint64_t bytes, uint64_t *told)
{
    if (bytes == *told)
        return;
    mr_buffer_printf(out, ",\"%s\"", key);
    mr_writer_put_size(out, ":", bytes, 0);
    *told = bytes;
}

void mr_writer_put_heavy(struct mr_buffer *out, const struct mr_heavy *heavy, struct mr_heavy *told)
{
    if (heavy->extra)
        mr_buffer_puts(out, ",\"extra\":true");
    if (heavy->estimated)
        mr_buffer_puts(out, ",\"estimated\":true");
    for (int i = 0; i < MR_METRIC_COUNT; i++)
        put_if_changed(out, mr_metrics[i].name, heavy->metrics[i], &told->metrics[i]);
    put_if_changed(out, "unreadable", heavy->unreadable, &told->unreadable);
    put_if_changed(out, "unwalked", heavy->unwalked, &told->unwalked);
    if (heavy->runtime != told->runtime) {
        if (heavy->runtime == MR_RUNTIME_UNSEEN)
            mr_buffer_puts(out, ",\"runtime\":null");
        else
            mr_buffer_printf(out, ",\"runtime\":\"%s\"", mr_runtime_name(heavy->runtime));
    }
    put_categories(out, heavy, told);
    if (!heavy->estimated)
        put_gauges(out, &heavy->gauges, &told->gauges);
    put_processes(out, &heavy->processes);
    mr_buffer_puts(out, "}\n");
    told->runtime = heavy->runtime;
    told->classified = heavy->classified;
}

static bool is_same_place(const struct mr_place *a, const struct mr_place *b)
{
    return a->start == b->start && a->end == b->end && a->pid == b->pid &&
           a->category == b->category && strcmp(a->label, b->label) == 0;
}

static int describe_place(cJSON *row, const struct mr_place *place, struct mr_recorded_places *told)
{
    for (size_t number = 0; number < told->count; number++) {
        if (is_same_place(&told->items[number], place)) {
            mr_json_integer(row, NULL, (int64_t)number);
            return 0;
        }
    }
    mr_json_integer(row, NULL, place->pid);
    mr_json_address(row, NULL, place->start);
    mr_json_address(row, NULL, place->end);
    mr_json_string(row, NULL, mr_categories[place->category].name);
    mr_json_string(row, NULL, place->label);
    return mr_recorded_places_add(told, place);
}

int mr_writer_describe_shifts(cJSON *line, const struct mr_shifts *shifts,
                              struct mr_recorded_places *told)
{
    cJSON *list = mr_json_array(line, "ranges");

    for (size_t i = 0; i < shifts->count; i++) {
        cJSON *row = mr_json_array(list, NULL);

        mr_json_integer(row, NULL, shifts->items[i].bytes / (int64_t)MR_KIB);
        if (describe_place(row, &shifts->items[i].place, told) < 0)
            return -ENOMEM;
    }
    return 0;
}
