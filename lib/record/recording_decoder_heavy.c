/* The lines that a page walk leaves. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "record/recording_decoder_parts.h"

static void read_usage(struct mr_decoder *decoder, const cJSON *item, enum mr_category category)
{
    struct mr_usage *usage = &decoder->heavy.categories[category];
    const char *name = mr_categories[category].name;

    if (!cJSON_IsArray(item) || cJSON_GetArraySize(item) < 3) {
        mr_decoder_reject(decoder, name, "a list of its RSS, PSS and swap");
        return;
    }
    usage->rss =
        (uint64_t)mr_decoder_integer(decoder, item->child, name, 0, MR_RECORDING_KIB_MAX) * MR_KIB;
    usage->pss = mr_decoder_size(decoder, cJSON_GetArrayItem(item, 1), name, 0);
    usage->swap = mr_decoder_size(decoder, cJSON_GetArrayItem(item, 2), name, 0);
}

static void read_categories(struct mr_decoder *decoder, const cJSON *categories)
{
    const cJSON *item = NULL;

    decoder->heavy.classified = cJSON_IsObject(categories);
    if (!decoder->heavy.classified) {
        if (!cJSON_IsNull(categories))
            mr_decoder_reject(decoder, "categories", "an object, or null");
        memset(decoder->heavy.categories, 0, sizeof(decoder->heavy.categories));
        return;
    }
    cJSON_ArrayForEach(item, categories) {
        int category = mr_category_find(item->string);

        if (category >= 0)
            read_usage(decoder, item, (enum mr_category)category);
    }
}

/* One of a later version's categories is unknown to this one. */
static enum mr_category category_of(struct mr_decoder *decoder, const cJSON *item, const char *key)
{
    int category = cJSON_IsString(item) ? mr_category_find(item->valuestring) : -ENOENT;

    if (!cJSON_IsString(item))
        mr_decoder_reject(decoder, key, "given with the name of a category");
    return category < 0 ? MR_UNKNOWN : (enum mr_category)category;
}

/* NAME: [SIZE, CATEGORY] the first time, and NAME: SIZE after that. */
static void read_gauge(struct mr_decoder *decoder, const cJSON *item)
{
    struct mr_gauge named = {0};
    size_t length = strlen(item->string);

    if (length == 0 || length >= sizeof(named.name) ||
        strspn(item->string, MR_GAUGE_NAME_CHARACTERS) != length) {
        mr_decoder_reject(decoder, "counters", "named with 1 to 79 of a-z, 0-9, '_' and '.'");
        return;
    }
    memcpy(named.name, item->string, length);

    struct mr_gauge *gauge = mr_gauges_find(&decoder->heavy.gauges, named.name);
    if (cJSON_IsArray(item) || !gauge) {
        named.category = category_of(decoder, cJSON_GetArrayItem(item, 1), named.name);
        gauge = mr_gauges_enter(&decoder->heavy.gauges, &named);
        item = item->child;
    }
    if (gauge)
        gauge->bytes = mr_decoder_size(decoder, item, named.name, 0);
}

static void read_gauges(struct mr_decoder *decoder, const cJSON *gauges)
{
    const cJSON *item = NULL;

    if (gauges && !cJSON_IsObject(gauges)) {
        mr_decoder_reject(decoder, "counters", "an object");
        return;
    }
    cJSON_ArrayForEach(item, gauges)
        read_gauge(decoder, item);
}

static int take_walk(struct mr_decoder *decoder, const cJSON *line, bool reused)
{
    struct mr_heavy *heavy = &decoder->heavy;
    const cJSON *runtime = cJSON_GetObjectItem(line, "runtime");
    const cJSON *categories = cJSON_GetObjectItem(line, "categories");

    heavy->reused = reused;
    for (int i = 0; i < MR_METRIC_COUNT; i++) {
        const cJSON *item = cJSON_GetObjectItem(line, mr_metrics[i].name);

        if (item)
            heavy->metrics[i] = mr_decoder_size(decoder, item, mr_metrics[i].name, 0);
    }
    if (runtime) {
        int found = cJSON_IsNull(runtime)
                        ? -ENOENT
                        : mr_runtime_find(mr_decoder_text(decoder, line, "runtime"));

        heavy->runtime = found < 0 ? MR_RUNTIME_UNSEEN : (enum mr_runtime)found;
    }
    if (categories)
        read_categories(decoder, categories);
    read_gauges(decoder, cJSON_GetObjectItem(line, "counters"));
    return mr_decoder_emit(decoder, (struct mr_event){.kind = MR_EVENT_HEAVY, .heavy = heavy});
}

int mr_decoder_take_heavy(struct mr_decoder *decoder, const cJSON *line)
{
    return take_walk(decoder, line, false);
}

int mr_decoder_take_reused(struct mr_decoder *decoder, const cJSON *line)
{
    return take_walk(decoder, line, true);
}

static uint64_t address_of(struct mr_decoder *decoder, const cJSON *item)
{
    const char *text = cJSON_GetStringValue(item);
    char *end = NULL;
    uint64_t address = text && *text == '0' ? strtoull(text, &end, 16) : 0;

    if (!end || *end)
        mr_decoder_reject(decoder, "ranges", "given with hexadecimal addresses");
    return address;
}

/* CHANGE, PID, START, END, CATEGORY, LABEL */
static void read_shift(struct mr_decoder *decoder, const cJSON *row, struct mr_shift *shift)
{
    const char *label = cJSON_GetStringValue(cJSON_GetArrayItem(row, 5));
    struct mr_place *place = &shift->place;

    if (!label) {
        mr_decoder_reject(decoder, "ranges",
                          "lists of a change, a pid, two addresses, a category and a label");
        return;
    }
    shift->bytes = mr_decoder_integer(decoder, row->child, "change", -MR_RECORDING_KIB_MAX,
                                      MR_RECORDING_KIB_MAX) *
                   (int64_t)MR_KIB;
    place->pid =
        (pid_t)mr_decoder_integer(decoder, cJSON_GetArrayItem(row, 1), "pid", 0, INT32_MAX);
    place->start = address_of(decoder, cJSON_GetArrayItem(row, 2));
    place->end = address_of(decoder, cJSON_GetArrayItem(row, 3));
    place->category = category_of(decoder, cJSON_GetArrayItem(row, 4), "ranges");
    (void)snprintf(place->label, sizeof(place->label), "%s", label);
}

int mr_decoder_take_shifts(struct mr_decoder *decoder, const cJSON *line)
{
    const cJSON *rows = cJSON_GetObjectItem(line, "ranges");
    const cJSON *row = NULL;
    struct mr_shifts shifts = {0};

    if (!cJSON_IsArray(rows))
        mr_decoder_reject(decoder, "ranges", "a list");
    cJSON_ArrayForEach(row, rows) {
        if (shifts.count < MR_SHIFTS_MAX)
            read_shift(decoder, row, &shifts.items[shifts.count++]);
    }
    return mr_decoder_emit(decoder, (struct mr_event){.kind = MR_EVENT_SHIFTS, .shifts = &shifts});
}
