#include "recording/decoder.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/names.h"
#include "recording/decoder_parts.h"

/* A century. Within it no time overflows. */
#define MICROSECONDS_MAX (INT64_C(36525) * 86400 * 1000000)

void mr_decoder_reject(struct mr_decoder *decoder, const char *key, const char *expected)
{
    if (!decoder->invalid)
        mr_error_set(&decoder->cause, -EBADMSG, "\"%s\" must be %s", key, expected);
    decoder->invalid = true;
}

int mr_decoder_emit(struct mr_decoder *decoder, struct mr_event event)
{
    event.time = decoder->now;
    return decoder->invalid ? -EBADMSG : decoder->sink.take(decoder->sink.context, &event);
}

int64_t mr_decoder_integer(struct mr_decoder *decoder, const cJSON *item, const char *key,
                           int64_t min, int64_t max)
{
    char expected[80];
    int64_t value = 0;

    if (mr_json_get_integer(item, min, max, &value))
        return value;
    (void)snprintf(expected, sizeof(expected), "a whole number from %" PRId64 " to %" PRId64, min,
                   max);
    mr_decoder_reject(decoder, key, expected);
    return min;
}

static int64_t get_integer(struct mr_decoder *decoder, const cJSON *line, const char *key,
                           int64_t max)
{
    return mr_decoder_integer(decoder, cJSON_GetObjectItem(line, key), key, 0, max);
}

static int get_status(struct mr_decoder *decoder, const cJSON *line, const char *key, int otherwise)
{
    const cJSON *item = cJSON_GetObjectItem(line, key);

    return item && !cJSON_IsNull(item) ? (int)mr_decoder_integer(decoder, item, key, 0, 255)
                                       : otherwise;
}

const char *mr_decoder_text(struct mr_decoder *decoder, const cJSON *line, const char *key)
{
    const char *text = cJSON_GetStringValue(cJSON_GetObjectItem(line, key));

    if (!text)
        mr_decoder_reject(decoder, key, "a string");
    return text ? text : "";
}

uint64_t mr_decoder_size(struct mr_decoder *decoder, const cJSON *item, const char *key,
                         uint64_t before)
{
    int64_t base = mr_recorded_base(before);

    if (cJSON_IsNull(item))
        return MR_ABSENT;
    return (uint64_t)(base +
                      mr_decoder_integer(decoder, item, key, -base, MR_RECORDING_KIB_MAX - base)) *
           MR_KIB;
}

/* NULL, with the line rejected, unless the slot is in use. */
static struct mr_recorded_slot *slot_of(struct mr_decoder *decoder, const cJSON *item,
                                        uint32_t *number)
{
    *number = (uint32_t)mr_decoder_integer(decoder, item, "slot", 0, MR_SLOTS_MAX - 1);

    struct mr_recorded_slot *slot = mr_recorded_slots_find(&decoder->slots, *number);
    if (!slot)
        mr_decoder_reject(decoder, "slot", "that of a process which has joined and not left");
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
            mr_decoder_reject(decoder, "command", "a list of strings, or null");
        return 0;
    }
    *command = (char **)calloc((size_t)cJSON_GetArraySize(words) + 1, sizeof(char *));
    if (!*command)
        return -ENOMEM;
    cJSON_ArrayForEach(word, words) {
        if (!cJSON_IsString(word))
            mr_decoder_reject(decoder, "command", "a list of strings, or null");
        (*command)[count++] = word->valuestring;
    }
    return 0;
}

int mr_decoder_get_mark(struct mr_decoder *decoder, const cJSON *line, struct mr_segment_mark *mark)
{
    const cJSON *number = cJSON_GetObjectItem(line, "segment");

    *mark = (struct mr_segment_mark){0};
    if (!number)
        return 0;
    mark->number = (uint32_t)mr_decoder_integer(decoder, number, "segment", 1, UINT32_MAX);
    mark->from = get_integer(decoder, line, "from_us", MICROSECONDS_MAX) * MR_MICROSECOND;
    if (snprintf(mark->run, sizeof(mark->run), "%s", mr_decoder_text(decoder, line, "run")) >=
        MR_RUN_ID_BYTES)
        mr_decoder_reject(decoder, "run", "a string of up to 32 bytes");
    return decoder->invalid ? -EBADMSG : 0;
}

/* No figure rests on it, so a later version's is no reason to refuse the file. */
static enum mr_detail get_detail(struct mr_decoder *decoder, const cJSON *line)
{
    const int detail =
        mr_names_find(mr_decoder_text(decoder, line, "detail"), mr_detail_names, MR_DETAIL_COUNT);

    return detail < 0 ? MR_DETAIL_AUTO : (enum mr_detail)detail;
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
        mr_decoder_reject(decoder, "launched", "true or false");
    start.detail = get_detail(decoder, line);
    start.interval = get_integer(decoder, line, "interval_us", MICROSECONDS_MAX) * MR_MICROSECOND;
    start.unix_seconds = get_integer(decoder, line, "unix_seconds", INT64_C(1) << 40);
    start.page_size = (uint64_t)get_integer(decoder, line, "page_bytes", INT32_MAX);
    (void)snprintf(start.kernel, sizeof(start.kernel), "%s",
                   mr_decoder_text(decoder, line, "kernel"));

    decoder->heavy = mr_heavy_absent();
    return mr_decoder_emit(decoder, (struct mr_event){.kind = MR_EVENT_START, .start = &start});
}

static int take_join(struct mr_decoder *decoder, const cJSON *line)
{
    struct mr_event event = {.kind = MR_EVENT_JOIN};

    event.join.slot = (uint32_t)get_integer(decoder, line, "slot", MR_SLOTS_MAX - 1);
    event.join.pid = (pid_t)get_integer(decoder, line, "pid", INT32_MAX);
    event.join.name = mr_decoder_text(decoder, line, "name");

    int result = mr_recorded_slots_join(&decoder->slots, event.join.slot);
    return result < 0 ? result : mr_decoder_emit(decoder, event);
}

static int take_leave(struct mr_decoder *decoder, const cJSON *line)
{
    struct mr_event event = {.kind = MR_EVENT_LEAVE};
    struct mr_recorded_slot *slot =
        slot_of(decoder, cJSON_GetObjectItem(line, "slot"), &event.leave);

    if (slot)
        slot->in_use = false;
    return mr_decoder_emit(decoder, event);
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

        slot->rss = mr_decoder_size(decoder, rss, "rss", slot->rss);
        if (swap)
            slot->swap = mr_decoder_size(decoder, swap, "swap", slot->swap);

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

    decoder->now += mr_decoder_integer(decoder, step, "step", 0, longest) * MR_MICROSECOND;
    decoder->readings.count = 0;
    if (has_changes && read_changes(decoder, step->next) < 0)
        return -ENOMEM;

    struct mr_light light = {decoder->readings.items, decoder->readings.count};
    return mr_decoder_emit(decoder, (struct mr_event){.kind = MR_EVENT_LIGHT, .light = light});
}

static int take_light(struct mr_decoder *decoder, const cJSON *line)
{
    const cJSON *samples = cJSON_GetObjectItem(line, "samples");
    const cJSON *sample = NULL;

    if (!cJSON_IsArray(samples)) {
        mr_decoder_reject(decoder, "samples", "a list");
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
    event.peak.rss = (uint64_t)get_integer(decoder, line, "rss", MR_RECORDING_KIB_MAX) * MR_KIB;
    return mr_decoder_emit(decoder, event);
}

static int take_missed(struct mr_decoder *decoder, const cJSON *line)
{
    uint32_t count = (uint32_t)get_integer(decoder, line, "count", UINT32_MAX);

    return mr_decoder_emit(decoder, (struct mr_event){.kind = MR_EVENT_MISSED, .missed = count});
}

static int take_warning(struct mr_decoder *decoder, const cJSON *line)
{
    struct mr_warning warning;

    (void)snprintf(warning.code, sizeof(warning.code), "%s",
                   mr_decoder_text(decoder, line, "code"));
    (void)snprintf(warning.message, sizeof(warning.message), "%s",
                   mr_decoder_text(decoder, line, "message"));
    return mr_decoder_emit(decoder,
                           (struct mr_event){.kind = MR_EVENT_WARNING, .warning = &warning});
}

static int take_phase(struct mr_decoder *decoder, const cJSON *line)
{
    const char *name = mr_decoder_text(decoder, line, "name");

    if (name[0] == '\0')
        mr_decoder_reject(decoder, "name", "a string that is not empty");
    return mr_decoder_emit(decoder, (struct mr_event){.kind = MR_EVENT_PHASE, .phase = name});
}

static int take_ready(struct mr_decoder *decoder, const cJSON *line)
{
    (void)line;
    return mr_decoder_emit(decoder, (struct mr_event){.kind = MR_EVENT_READY});
}

static int take_score(struct mr_decoder *decoder, const cJSON *line)
{
    double score = cJSON_GetNumberValue(cJSON_GetObjectItem(line, "value"));

    if (!isfinite(score))
        mr_decoder_reject(decoder, "value", "a number");
    return mr_decoder_emit(decoder, (struct mr_event){.kind = MR_EVENT_SCORE, .score = score});
}

static int take_end(struct mr_decoder *decoder, const cJSON *line)
{
    struct mr_event event = {.kind = MR_EVENT_END};
    const int outcome = mr_names_find(mr_decoder_text(decoder, line, "outcome"), mr_outcome_names,
                                      MR_OUTCOME_COUNT);

    if (outcome < 0)
        mr_decoder_reject(decoder, "outcome", "ok, command_failed, over_budget or error");
    else
        event.end.outcome = (enum mr_outcome)outcome;
    event.end.exit_code = get_status(decoder, line, "exit_code", -1);
    event.end.signal = get_status(decoder, line, "signal", 0);
    event.end.cpu = get_integer(decoder, line, "cpu_us", MICROSECONDS_MAX) * MR_MICROSECOND;
    decoder->ended = true;
    return mr_decoder_emit(decoder, event);
}

static const struct {
    const char *name;
    int (*take)(struct mr_decoder *decoder, const cJSON *line);
} line_types[] = {
    {"light", take_light},
    {"heavy", mr_decoder_take_heavy},
    {"reused", mr_decoder_take_reused},
    {"join", take_join},
    {"leave", take_leave},
    {"peak", take_peak},
    {"missed", take_missed},
    {"warning", take_warning},
    {"phase", take_phase},
    {"ready", take_ready},
    {"score", take_score},
    {"end", take_end},
    {"shifts", mr_decoder_take_shifts},
    {"round", mr_decoder_take_round},
    {"trim", mr_decoder_take_trim},
    {"origin", mr_decoder_take_origin},
    {"allocations", mr_decoder_take_allocations},
};

int mr_decoder_take(struct mr_decoder *decoder, const cJSON *line)
{
    const char *type = mr_decoder_text(decoder, line, "type");

    for (size_t i = 0; i < MR_COUNT_OF(line_types); i++) {
        if (!mr_text_same_name(type, line_types[i].name))
            continue;

        int64_t time = get_integer(decoder, line, "us", MICROSECONDS_MAX) * MR_MICROSECOND;
        if (time < decoder->now)
            mr_decoder_reject(decoder, "us", "no earlier than the event before it");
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
    free(decoder->heavy.processes.items);
    mr_origins_releasep(&decoder->allocations.store);
    free((void *)decoder->allocations.frames.items);
    free(decoder->allocations.accounts.items);
    free(decoder->places.items);
    free(decoder->slots.items);
    free(decoder->readings.items);
}
