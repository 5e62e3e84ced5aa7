/* The lines that a page walk leaves. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "recording/decoder_parts.h"

/* [RSS, PSS, SWAP]. A swap of 0 may be left out, and then a PSS that equals the RSS too. */
static struct mr_usage get_usage(struct mr_decoder *decoder, const cJSON *item)
{
    const bool is_list = cJSON_IsArray(item) && item->child && item->child->next;
    const cJSON *rss = is_list ? item->child : item;
    const cJSON *pss = is_list ? rss->next : item;
    const cJSON *swap = is_list ? pss->next : NULL;
    struct mr_usage usage = {0};

    if (cJSON_IsNull(item))
        return MR_USAGE_ABSENT;
    if (!is_list && !cJSON_IsNumber(item))
        mr_decoder_reject(decoder, item->string, "its RSS, or a list of its RSS, PSS and swap");
    usage.rss =
        (uint64_t)mr_decoder_integer(decoder, rss, item->string, 0, MR_RECORDING_KIB_MAX) * MR_KIB;
    usage.pss = mr_decoder_size(decoder, pss, item->string, 0);
    if (swap)
        usage.swap = mr_decoder_size(decoder, swap, item->string, 0);
    return usage;
}

/* NULL if there is no room for another. */
static struct mr_usage *usage_of(struct mr_decoder *decoder, const char *name)
{
    struct mr_later_categories *later = &decoder->later;
    const int category = mr_category_find(name);

    if (category >= 0)
        return &decoder->heavy.categories[category];
    MR_FOR_EACH(known, later) {
        if (strncmp(known->name, name, sizeof(known->name) - 1) == 0)
            return &known->usage;
    }
    if (later->count == MR_LATER_CATEGORIES_MAX)
        return NULL;

    struct mr_later_category *added = &later->items[later->count++];
    (void)snprintf(added->name, sizeof(added->name), "%s", name);
    return &added->usage;
}

static void read_categories(struct mr_decoder *decoder, const cJSON *categories)
{
    const cJSON *item = NULL;

    decoder->heavy.classified = cJSON_IsObject(categories);
    if (!decoder->heavy.classified) {
        if (!cJSON_IsNull(categories))
            mr_decoder_reject(decoder, "categories", "an object, or null");
        memset(decoder->heavy.categories, 0, sizeof(decoder->heavy.categories));
        decoder->later.count = 0;
        return;
    }
    cJSON_ArrayForEach(item, categories) {
        struct mr_usage *usage = usage_of(decoder, item->string);

        if (usage)
            *usage = get_usage(decoder, item);
    }
    if (decoder->heavy.categories[MR_UNKNOWN].rss == MR_ABSENT)
        mr_decoder_reject(decoder, "unknown", "a size");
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

/* SLOT, PSS, SLOT, PSS... 0 or -ENOMEM. */
static int read_processes(struct mr_decoder *decoder, const cJSON *list)
{
    decoder->heavy.processes.count = 0;
    if (list && !cJSON_IsArray(list))
        mr_decoder_reject(decoder, "processes", "a list");
    for (const cJSON *slot = list ? list->child : NULL; slot && !decoder->invalid;) {
        struct mr_process_pss *process = MR_PUSH(&decoder->heavy.processes);

        if (!process)
            return -ENOMEM;
        process->slot = (uint32_t)mr_decoder_integer(decoder, slot, "slot", 0, MR_SLOTS_MAX - 1);
        process->pss = mr_decoder_size(decoder, slot->next, "pss", 0);
        slot = slot->next ? slot->next->next : NULL;
    }
    return 0;
}

static void read_part_of_rss(struct mr_decoder *decoder, const cJSON *line, const char *key,
                             uint64_t *bytes)
{
    const cJSON *item = cJSON_GetObjectItem(line, key);

    if (item)
        *bytes = (uint64_t)mr_decoder_integer(decoder, item, key, 0, MR_RECORDING_KIB_MAX) * MR_KIB;
}

static int take_walk(struct mr_decoder *decoder, const cJSON *line, bool reused)
{
    struct mr_heavy *heavy = &decoder->heavy;
    const cJSON *runtime = cJSON_GetObjectItem(line, "runtime");
    const cJSON *categories = cJSON_GetObjectItem(line, "categories");

    heavy->reused = reused;
    heavy->extra = cJSON_IsTrue(cJSON_GetObjectItem(line, "extra"));
    heavy->estimated = cJSON_IsTrue(cJSON_GetObjectItem(line, "estimated"));
    read_part_of_rss(decoder, line, "unreadable", &heavy->unreadable);
    read_part_of_rss(decoder, line, "unwalked", &heavy->unwalked);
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
    if (read_processes(decoder, cJSON_GetObjectItem(line, "processes")) < 0)
        return -ENOMEM;

    struct mr_heavy sample = *heavy;
    if (sample.estimated)
        mr_heavy_drop_lists(&sample);
    MR_FOR_EACH(later, &decoder->later)
        if (later->usage.rss != MR_ABSENT)
            mr_usage_add(&sample.categories[MR_UNKNOWN], &later->usage);
    return mr_decoder_emit(decoder, (struct mr_event){.kind = MR_EVENT_HEAVY, .heavy = &sample});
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

/* After the change: PID, START, END, CATEGORY, LABEL; or the NUMBER of a place. 0 or -ENOMEM. */
static int get_place(struct mr_decoder *decoder, const cJSON *row, struct mr_place *place)
{
    struct mr_recorded_places *told = &decoder->places;
    const cJSON *first = cJSON_GetArrayItem(row, 1);
    const char *label = cJSON_GetStringValue(cJSON_GetArrayItem(row, 5));
    int64_t number = 0;

    if (mr_json_get_integer(first, 0, (int64_t)told->count - 1, &number) && !first->next) {
        *place = told->items[number];
        return 0;
    }
    if (!label) {
        mr_decoder_reject(decoder, "ranges",
                          "lists of a change and then the number of an earlier range, or a pid, "
                          "two addresses, a category and a label");
        return 0;
    }
    place->pid = (pid_t)mr_decoder_integer(decoder, first, "pid", 0, INT32_MAX);
    place->start = address_of(decoder, cJSON_GetArrayItem(row, 2));
    place->end = address_of(decoder, cJSON_GetArrayItem(row, 3));
    place->category = category_of(decoder, cJSON_GetArrayItem(row, 4), "ranges");
    (void)snprintf(place->label, sizeof(place->label), "%s", label);
    return mr_recorded_places_add(told, place);
}

int mr_decoder_take_shifts(struct mr_decoder *decoder, const cJSON *line)
{
    const cJSON *rows = cJSON_GetObjectItem(line, "ranges");
    const cJSON *row = NULL;
    struct mr_shifts shifts = {0};

    if (!cJSON_IsArray(rows))
        mr_decoder_reject(decoder, "ranges", "a list");
    cJSON_ArrayForEach(row, rows) {
        struct mr_shift shift = {0};

        if (get_place(decoder, row, &shift.place) < 0)
            return -ENOMEM;
        shift.bytes = mr_decoder_integer(decoder, row->child, "change", -MR_RECORDING_KIB_MAX,
                                         MR_RECORDING_KIB_MAX) *
                      (int64_t)MR_KIB;
        if (shifts.count < MR_SHIFTS_MAX)
            shifts.items[shifts.count++] = shift;
    }
    return mr_decoder_emit(decoder, (struct mr_event){.kind = MR_EVENT_SHIFTS, .shifts = &shifts});
}
