/*
 * A getter that meets a bad value notes the cause and returns a harmless one. Nothing reaches the
 * sink after that, so each line's code can read straight through.
 */
#include "record/recording_decoder.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/text.h"

/* A century, and 128 TiB. Within them no time overflows, nor a sum over all slots. */
#define MICROSECONDS_MAX (INT64_C(36525) * 86400 * 1000000)
#define KIB_MAX (INT64_C(1) << 37)

static void reject(struct mr_decoder *decoder, const char *key, const char *expected)
{
    if (!decoder->invalid)
        mr_error_set(&decoder->cause, -EBADMSG, "\"%s\" must be %s", key, expected);
    decoder->invalid = true;
}

static int emit(struct mr_decoder *decoder, struct mr_event event)
{
    event.time = decoder->now;
    return decoder->invalid ? -EBADMSG : decoder->sink.take(decoder->sink.context, &event);
}

static int64_t integer_of(struct mr_decoder *decoder, const cJSON *item, const char *key,
                          int64_t min, int64_t max)
{
    char expected[80];
    int64_t value = 0;

    if (mr_json_get_integer(item, min, max, &value))
        return value;
    (void)snprintf(expected, sizeof(expected), "a whole number from %" PRId64 " to %" PRId64, min,
                   max);
    reject(decoder, key, expected);
    return min;
}

static int64_t get_integer(struct mr_decoder *decoder, const cJSON *line, const char *key,
                           int64_t max)
{
    return integer_of(decoder, cJSON_GetObjectItem(line, key), key, 0, max);
}

static int get_status(struct mr_decoder *decoder, const cJSON *line, const char *key, int otherwise)
{
    const cJSON *item = cJSON_GetObjectItem(line, key);

    return item && !cJSON_IsNull(item) ? (int)integer_of(decoder, item, key, 0, 255) : otherwise;
}

static const char *get_text(struct mr_decoder *decoder, const cJSON *line, const char *key)
{
    const char *text = cJSON_GetStringValue(cJSON_GetObjectItem(line, key));

    if (!text)
        reject(decoder, key, "a string");
    return text ? text : "";
}

static int get_choice(struct mr_decoder *decoder, const cJSON *line, const char *key,
                      const char *const names[], int count)
{
    const char *name = get_text(decoder, line, key);

    for (int i = 0; i < count; i++)
        if (mr_text_same_name(name, names[i]))
            return i;
    reject(decoder, key, "one of the names in memrecorder-recording(5)");
    return 0;
}

/* A size that is given as KiB more than `before`, or null. */
static uint64_t size_of(struct mr_decoder *decoder, const cJSON *item, const char *key,
                        uint64_t before)
{
    int64_t base = mr_recorded_base(before);

    if (cJSON_IsNull(item))
        return MR_ABSENT;
    return (uint64_t)(base + integer_of(decoder, item, key, -base, KIB_MAX - base)) * MR_KIB;
}

/* NULL, with the line rejected, unless the slot is in use. */
static struct mr_recorded_slot *slot_of(struct mr_decoder *decoder, const cJSON *item,
                                        uint32_t *number)
{
    *number = (uint32_t)integer_of(decoder, item, "slot", 0, MR_SLOTS_MAX - 1);

    struct mr_recorded_slot *slot = mr_recorded_slots_find(&decoder->slots, *number);
    if (!slot)
        reject(decoder, "slot", "that of a process which has joined and not left");
    return slot;
}

/* The words stay the line's. `*command` is NULL if it is not known. */
static int get_command(struct mr_decoder *decoder, const cJSON *line, char ***command)
{
    const cJSON *words = cJSON_GetObjectItem(line, "command");
    const cJSON *word = NULL;
    size_t count = 0;

    if (!cJSON_IsArray(words)) {
        if (!cJSON_IsNull(words))
            reject(decoder, "command", "a list of strings, or null");
        return 0;
    }
    *command = (char **)calloc((size_t)cJSON_GetArraySize(words) + 1, sizeof(char *));
    if (!*command)
        return -ENOMEM;
    cJSON_ArrayForEach(word, words) {
        if (!cJSON_IsString(word))
            reject(decoder, "command", "a list of strings, or null");
        (*command)[count++] = word->valuestring;
    }
    return 0;
}

int mr_decoder_take_header(struct mr_decoder *decoder, const cJSON *line)
{
    MR_CLEANUP(mr_freep) char **command = NULL;
    const cJSON *launched = cJSON_GetObjectItem(line, "launched");
    struct mr_start start = {.launched = cJSON_IsTrue(launched)};

    start.pid = (pid_t)get_integer(decoder, line, "pid", INT32_MAX);
    if (get_command(decoder, line, &command) < 0)
        return -ENOMEM;
    start.command = command;
    if (!cJSON_IsBool(launched))
        reject(decoder, "launched", "true or false");
    start.detail =
        (enum mr_detail)get_choice(decoder, line, "detail", mr_detail_names, MR_DETAIL_COUNT);
    start.interval = get_integer(decoder, line, "interval_us", MICROSECONDS_MAX) * MR_MICROSECOND;
    start.unix_seconds = get_integer(decoder, line, "unix_seconds", INT64_C(1) << 40);
    start.page_size = (uint64_t)get_integer(decoder, line, "page_bytes", INT32_MAX);
    (void)snprintf(start.kernel, sizeof(start.kernel), "%s", get_text(decoder, line, "kernel"));

    mr_recorded_heavy_init(&decoder->heavy);
    return emit(decoder, (struct mr_event){.kind = MR_EVENT_START, .start = &start});
}

static int take_join(struct mr_decoder *decoder, const cJSON *line)
{
    struct mr_event event = {.kind = MR_EVENT_JOIN};

    event.join.slot = (uint32_t)get_integer(decoder, line, "slot", MR_SLOTS_MAX - 1);
    event.join.pid = (pid_t)get_integer(decoder, line, "pid", INT32_MAX);
    event.join.name = get_text(decoder, line, "name");

    int result = mr_recorded_slots_join(&decoder->slots, event.join.slot);
    return result < 0 ? result : emit(decoder, event);
}

static int take_leave(struct mr_decoder *decoder, const cJSON *line)
{
    struct mr_event event = {.kind = MR_EVENT_LEAVE};
    struct mr_recorded_slot *slot =
        slot_of(decoder, cJSON_GetObjectItem(line, "slot"), &event.leave);

    if (slot)
        slot->in_use = false;
    return emit(decoder, event);
}

/* SLOT, RSS, SWAP, SLOT, RSS, SWAP... of which the very last may be left out. */
static int read_changes(struct mr_decoder *decoder, const cJSON *item)
{
    while (item && !decoder->invalid) {
        const cJSON *rss = item->next;
        const cJSON *swap = rss ? rss->next : NULL;
        uint32_t number = 0;
        struct mr_recorded_slot *slot = slot_of(decoder, item, &number);
        if (!slot)
            break;

        slot->rss = size_of(decoder, rss, "rss", slot->rss);
        if (swap)
            slot->swap = size_of(decoder, swap, "swap", slot->swap);

        struct mr_reading *reading = MR_PUSH(&decoder->readings);
        if (!reading)
            return -ENOMEM;
        *reading = (struct mr_reading){number, slot->rss, slot->swap};
        item = swap ? swap->next : NULL;
    }
    return 0;
}

static int take_light_sample(struct mr_decoder *decoder, const cJSON *sample)
{
    bool has_changes = cJSON_IsArray(sample) && sample->child;
    const cJSON *step = has_changes ? sample->child : sample;
    int64_t longest = MICROSECONDS_MAX - decoder->now / MR_MICROSECOND;

    decoder->now += integer_of(decoder, step, "step", 0, longest) * MR_MICROSECOND;
    decoder->readings.count = 0;
    if (has_changes && read_changes(decoder, step->next) < 0)
        return -ENOMEM;

    struct mr_light light = {decoder->readings.items, decoder->readings.count};
    return emit(decoder, (struct mr_event){.kind = MR_EVENT_LIGHT, .light = light});
}

static int take_light(struct mr_decoder *decoder, const cJSON *line)
{
    const cJSON *samples = cJSON_GetObjectItem(line, "samples");
    const cJSON *sample = NULL;

    if (!cJSON_IsArray(samples)) {
        reject(decoder, "samples", "a list");
        return -EBADMSG;
    }
    cJSON_ArrayForEach(sample, samples) {
        int result = take_light_sample(decoder, sample);
        if (result < 0)
            return result;
    }
    return 0;
}

static int take_peak(struct mr_decoder *decoder, const cJSON *line)
{
    struct mr_event event = {.kind = MR_EVENT_PEAK};

    slot_of(decoder, cJSON_GetObjectItem(line, "slot"), &event.peak.slot);
    event.peak.rss = (uint64_t)get_integer(decoder, line, "rss", KIB_MAX) * MR_KIB;
    return emit(decoder, event);
}

static void read_usage(struct mr_decoder *decoder, const cJSON *item, enum mr_category category)
{
    struct mr_usage *usage = &decoder->heavy.categories[category];
    const char *name = mr_categories[category].name;

    if (!cJSON_IsArray(item) || cJSON_GetArraySize(item) < 3) {
        reject(decoder, name, "a list of its RSS, PSS and swap");
        return;
    }
    usage->rss = (uint64_t)integer_of(decoder, item->child, name, 0, KIB_MAX) * MR_KIB;
    usage->pss = size_of(decoder, cJSON_GetArrayItem(item, 1), name, 0);
    usage->swap = size_of(decoder, cJSON_GetArrayItem(item, 2), name, 0);
}

static void read_categories(struct mr_decoder *decoder, const cJSON *categories)
{
    const cJSON *item = NULL;

    decoder->heavy.classified = cJSON_IsObject(categories);
    if (!decoder->heavy.classified) {
        if (!cJSON_IsNull(categories))
            reject(decoder, "categories", "an object, or null");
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
        reject(decoder, key, "given with the name of a category");
    return category < 0 ? MR_UNKNOWN : (enum mr_category)category;
}

/* NAME: [SIZE, CATEGORY] the first time, and NAME: SIZE after that. */
static void read_gauge(struct mr_decoder *decoder, const cJSON *item)
{
    struct mr_gauge named = {0};
    size_t length = strlen(item->string);

    if (length == 0 || length >= sizeof(named.name) ||
        strspn(item->string, MR_GAUGE_NAME_CHARACTERS) != length) {
        reject(decoder, "counters", "named with 1 to 79 of a-z, 0-9, '_' and '.'");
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
        gauge->bytes = size_of(decoder, item, named.name, 0);
}

static void read_gauges(struct mr_decoder *decoder, const cJSON *gauges)
{
    const cJSON *item = NULL;

    if (gauges && !cJSON_IsObject(gauges)) {
        reject(decoder, "counters", "an object");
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
            heavy->metrics[i] = size_of(decoder, item, mr_metrics[i].name, 0);
    }
    if (runtime) {
        int found =
            cJSON_IsNull(runtime) ? -ENOENT : mr_runtime_find(get_text(decoder, line, "runtime"));

        heavy->runtime = found < 0 ? MR_RUNTIME_UNSEEN : (enum mr_runtime)found;
    }
    if (categories)
        read_categories(decoder, categories);
    read_gauges(decoder, cJSON_GetObjectItem(line, "counters"));
    return emit(decoder, (struct mr_event){.kind = MR_EVENT_HEAVY, .heavy = heavy});
}

static int take_heavy(struct mr_decoder *decoder, const cJSON *line)
{
    return take_walk(decoder, line, false);
}

static int take_reused(struct mr_decoder *decoder, const cJSON *line)
{
    return take_walk(decoder, line, true);
}

static int take_missed(struct mr_decoder *decoder, const cJSON *line)
{
    uint32_t count = (uint32_t)get_integer(decoder, line, "count", UINT32_MAX);

    return emit(decoder, (struct mr_event){.kind = MR_EVENT_MISSED, .missed = count});
}

static int take_warning(struct mr_decoder *decoder, const cJSON *line)
{
    struct mr_warning warning;

    (void)snprintf(warning.code, sizeof(warning.code), "%s", get_text(decoder, line, "code"));
    (void)snprintf(warning.message, sizeof(warning.message), "%s",
                   get_text(decoder, line, "message"));
    return emit(decoder, (struct mr_event){.kind = MR_EVENT_WARNING, .warning = &warning});
}

static int take_end(struct mr_decoder *decoder, const cJSON *line)
{
    struct mr_event event = {.kind = MR_EVENT_END};

    event.end.outcome =
        (enum mr_outcome)get_choice(decoder, line, "outcome", mr_outcome_names, MR_OUTCOME_COUNT);
    event.end.exit_code = get_status(decoder, line, "exit_code", -1);
    event.end.signal = get_status(decoder, line, "signal", 0);
    event.end.cpu = get_integer(decoder, line, "cpu_us", MICROSECONDS_MAX) * MR_MICROSECOND;
    decoder->ended = true;
    return emit(decoder, event);
}

static const struct {
    const char *name;
    int (*take)(struct mr_decoder *decoder, const cJSON *line);
} line_types[] = {
    {"light", take_light},   {"heavy", take_heavy},     {"reused", take_reused},
    {"join", take_join},     {"leave", take_leave},     {"peak", take_peak},
    {"missed", take_missed}, {"warning", take_warning}, {"end", take_end},
};

int mr_decoder_take(struct mr_decoder *decoder, const cJSON *line)
{
    const char *type = get_text(decoder, line, "type");

    for (size_t i = 0; i < MR_COUNT_OF(line_types); i++) {
        if (!mr_text_same_name(type, line_types[i].name))
            continue;

        int64_t time = get_integer(decoder, line, "us", MICROSECONDS_MAX) * MR_MICROSECOND;
        if (time < decoder->now)
            reject(decoder, "us", "no earlier than the event before it");
        decoder->now = time;

        int result = line_types[i].take(decoder, line);
        if (result < 0)
            return result;
    }
    return decoder->invalid ? -EBADMSG : 0;
}

void mr_decoder_free(struct mr_decoder *decoder)
{
    mr_gauges_free(&decoder->heavy.gauges);
    free(decoder->slots.items);
    free(decoder->readings.items);
}
