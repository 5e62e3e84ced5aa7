#include "recording/decoder.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/containers.h"
#include "base/input/names.h"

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

static void read_integer(struct mr_decoder *decoder, const cJSON *item,
                         const struct mr_line_field *field, void *member)
{
    uint64_t value = field->missing;

    if (!field->optional || (item && !cJSON_IsNull(item)))
        value =
            (uint64_t)(mr_decoder_integer(decoder, item, field->key, 0, field->max) * field->unit);
    if (field->size == sizeof(uint32_t))
        *(uint32_t *)member = (uint32_t)value;
    else
        *(uint64_t *)member = value;
}

/* `find` gives the index of a name. One that a later version added counts under `other`. */
static void read_named_sizes(struct mr_decoder *decoder, const cJSON *object, const char *key,
                             uint64_t *bytes, int (*find)(const char *name), int other)
{
    const cJSON *item = NULL;

    if (object && !cJSON_IsObject(object)) {
        mr_decoder_reject(decoder, key, "an object with a size for each name");
        return;
    }
    cJSON_ArrayForEach(item, object) {
        const int index = find(item->string);
        uint64_t *sum = &bytes[index < 0 ? other : index];
        int64_t room = MR_RECORDING_KIB_MAX - mr_recorded_base(*sum);

        *sum += (uint64_t)mr_decoder_integer(decoder, item, key, 0, room) * MR_KIB;
    }
}

static enum mr_outcome get_outcome(struct mr_decoder *decoder, const cJSON *line, const char *key)
{
    const int outcome =
        mr_names_find(mr_decoder_text(decoder, line, key), mr_outcome_names, MR_OUTCOME_COUNT);

    if (outcome < 0)
        mr_decoder_reject(decoder, key, "ok, command_failed, over_budget or error");
    return outcome < 0 ? MR_OUTCOME_ERROR : (enum mr_outcome)outcome;
}

void mr_decoder_read_fields(struct mr_decoder *decoder, const cJSON *line,
                            const struct mr_line_field *fields, void *record)
{
    for (const struct mr_line_field *field = fields; field && field->key; field++) {
        const cJSON *item = cJSON_GetObjectItem(line, field->key);
        void *member = (char *)record + field->offset;

        switch (field->type) {
        case MR_LINE_INTEGER:
            read_integer(decoder, item, field, member);
            break;
        case MR_LINE_NUMBER:
            *(double *)member = cJSON_GetNumberValue(item);
            if (!isfinite(*(double *)member))
                mr_decoder_reject(decoder, field->key, "a number");
            break;
        case MR_LINE_FLAG:
            *(bool *)member = cJSON_IsTrue(item);
            if (item && !cJSON_IsBool(item))
                mr_decoder_reject(decoder, field->key, "true or false");
            break;
        case MR_LINE_STRING:
            *(const char **)member = mr_decoder_text(decoder, line, field->key);
            break;
        case MR_LINE_CHARS:
            if (!field->optional || (item && !cJSON_IsNull(item)))
                (void)snprintf(member, field->size, "%s",
                               mr_decoder_text(decoder, line, field->key));
            break;
        case MR_LINE_OUTCOME:
            *(enum mr_outcome *)member = get_outcome(decoder, line, field->key);
            break;
        case MR_LINE_CATEGORY_SIZES:
            read_named_sizes(decoder, item, field->key, member, mr_category_find, MR_UNKNOWN);
            break;
        case MR_LINE_SKIP_SIZES:
            read_named_sizes(decoder, item, field->key, member, mr_skip_find, MR_SKIP_NOT_YET);
            break;
        }
    }
}

/* Rejects the line and returns NULL unless the slot is in use. */
static struct mr_recorded_slot *slot_in_use(struct mr_decoder *decoder, uint32_t number)
{
    struct mr_recorded_slot *slot = mr_recorded_slots_find(&decoder->slots, number);

    if (!slot)
        mr_decoder_reject(decoder, "slot", "that of a process which has joined and not left");
    return slot;
}

/* Sets `*command` to an array that points into `line`, unless the command is null. 0 or -ENOMEM. */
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
    mark->from =
        get_integer(decoder, line, "from_us", MR_RECORDING_MICROSECONDS_MAX) * MR_MICROSECOND;
    if (snprintf(mark->run, sizeof(mark->run), "%s", mr_decoder_text(decoder, line, "run")) >=
        MR_RUN_ID_BYTES)
        mr_decoder_reject(decoder, "run", "a string of up to 32 bytes");
    return decoder->invalid ? -EBADMSG : 0;
}

/* No figure depends on the detail, so a later version's name is no reason to refuse the file. */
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
    mr_decoder_read_fields(decoder, line, mr_header_fields, &start);

    decoder->heavy = mr_heavy_absent();
    return mr_decoder_emit(decoder, (struct mr_event){.kind = MR_EVENT_START, .start = &start});
}

/* Reads SLOT, RSS, SWAP, SLOT, RSS, SWAP..., of which the last SWAP may be left out. */
static int read_changes(struct mr_decoder *decoder, const cJSON *item)
{
    while (item && !decoder->invalid) {
        const cJSON *rss = item->next;
        const cJSON *swap = rss ? rss->next : NULL;
        uint32_t number = (uint32_t)mr_decoder_integer(decoder, item, "slot", 0, MR_SLOTS_MAX - 1);
        struct mr_recorded_slot *slot = slot_in_use(decoder, number);
        if (!slot)
            break;

        slot->rss = mr_decoder_size(decoder, rss, "rss", slot->rss);
        if (swap)
            slot->swap = mr_decoder_size(decoder, swap, "swap", slot->swap);

        if (MR_APPEND(&decoder->readings, (struct mr_reading){number, slot->rss, slot->swap}) < 0)
            return -ENOMEM;
        item = swap ? swap->next : NULL;
    }
    return 0;
}

static int decode_light_sample(struct mr_decoder *decoder, const cJSON *sample)
{
    bool has_changes = cJSON_IsArray(sample) && sample->child;
    const cJSON *step = has_changes ? sample->child : sample;
    int64_t longest = MR_RECORDING_MICROSECONDS_MAX - decoder->now / MR_MICROSECOND;

    decoder->now += mr_decoder_integer(decoder, step, "step", 0, longest) * MR_MICROSECOND;
    decoder->readings.count = 0;
    if (has_changes && read_changes(decoder, step->next) < 0)
        return -ENOMEM;

    struct mr_light light = {decoder->readings.items, decoder->readings.count};
    return mr_decoder_emit(decoder, (struct mr_event){.kind = MR_EVENT_LIGHT, .light = light});
}

static int decode_light(struct mr_decoder *decoder, const cJSON *line)
{
    const cJSON *samples = cJSON_GetObjectItem(line, "samples");
    const cJSON *sample = NULL;

    if (!cJSON_IsArray(samples)) {
        mr_decoder_reject(decoder, "samples", "a list");
        return -EBADMSG;
    }
    cJSON_ArrayForEach(sample, samples) {
        int result = decode_light_sample(decoder, sample);
        if (result < 0)
            return result;
    }
    return decoder->invalid ? -EBADMSG : 0;
}

/* Decodes a line whose fields are all in mr_line_types. */
static int decode_plain(struct mr_decoder *decoder, const cJSON *line, enum mr_event_kind kind)
{
    struct mr_event event = {.kind = kind};
    struct mr_warning warning = {0};
    struct mr_round round = {0};
    struct mr_cgroup_sample cgroup = {0};
    void *record = &event;

    if (kind == MR_EVENT_WARNING)
        event.warning = record = &warning;
    if (kind == MR_EVENT_ROUND)
        event.round = record = &round;
    if (kind == MR_EVENT_CGROUP)
        event.cgroup = record = &cgroup;
    mr_decoder_read_fields(decoder, line, mr_line_types[kind].fields, record);
    if (round.owner.owned == MR_ABSENT || round.owner.reached == MR_ABSENT)
        round.owner = (struct mr_owner_reach){0};
    round.owner.reached = MR_MIN(round.owner.reached, round.owner.owned);
    if (kind == MR_EVENT_JOIN && mr_recorded_slots_join(&decoder->slots, event.join.slot) < 0)
        return -ENOMEM;
    if (kind == MR_EVENT_LEAVE && slot_in_use(decoder, event.leave))
        decoder->slots.items[event.leave].in_use = false;
    if (kind == MR_EVENT_PEAK)
        slot_in_use(decoder, event.peak.slot);
    if (kind == MR_EVENT_PHASE && event.phase[0] == '\0')
        mr_decoder_reject(decoder, "name", "a string that is not empty");
    decoder->ended = kind == MR_EVENT_END;
    return mr_decoder_emit(decoder, event);
}

static int find_kind(const char *type)
{
    for (int kind = MR_EVENT_START + 1; kind <= MR_EVENT_END; kind++)
        if (mr_text_same_name(type, mr_line_types[kind].name))
            return kind;
    return -ENOENT;
}

int mr_decoder_take(struct mr_decoder *decoder, const cJSON *line)
{
    const char *type = mr_decoder_text(decoder, line, "type");
    const bool reused = mr_text_same_name(type, MR_LINE_REUSED);
    const int kind = reused ? MR_EVENT_HEAVY : find_kind(type);

    /* A later version may add types. */
    if (kind < 0)
        return decoder->invalid ? -EBADMSG : 0;

    const int64_t time =
        get_integer(decoder, line, "us", MR_RECORDING_MICROSECONDS_MAX) * MR_MICROSECOND;

    if (time < decoder->now)
        mr_decoder_reject(decoder, "us", "no earlier than the event before it");
    decoder->now = time;
    switch (kind) {
    case MR_EVENT_LIGHT:
        return decode_light(decoder, line);
    case MR_EVENT_HEAVY:
        return mr_decoder_take_heavy(decoder, line, reused);
    case MR_EVENT_SHIFTS:
        return mr_decoder_take_shifts(decoder, line);
    case MR_EVENT_ORIGIN:
        return mr_decoder_take_origin(decoder, line);
    case MR_EVENT_ALLOCATIONS:
        return mr_decoder_take_allocations(decoder, line);
    default:
        return decode_plain(decoder, line, (enum mr_event_kind)kind);
    }
}

void mr_decoder_free(struct mr_decoder *decoder)
{
    mr_counter_list_free(&decoder->heavy.counters);
    free(decoder->heavy.processes.items);
    mr_origins_releasep(&decoder->allocations.store);
    free((void *)decoder->allocations.frames.items);
    free(decoder->allocations.accounts.items);
    free(decoder->regions.items);
    free(decoder->slots.items);
    free(decoder->readings.items);
}
