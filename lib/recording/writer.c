/*
 * Samples are frequent and hold only numbers and fixed names, so the put_ functions print them
 * straight into the buffer. Other lines may hold any text, so the describe_ functions use cJSON.
 */
#include "recording/writer.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/clock.h"

/* A large tree's light samples go out sooner, so that the buffer stays small. */
#define BATCH_BYTES (16 * MR_KIB)

static void end_batch(struct mr_recording_writer *writer)
{
    if (writer->in_batch)
        mr_buffer_puts(&writer->out, "]}\n");
    writer->in_batch = false;
}

static int flush(struct mr_recording_writer *writer)
{
    end_batch(writer);
    if (writer->out.failed)
        return -ENOMEM;

    int result = writer->outlet.write(writer->outlet.context, mr_buffer_text(&writer->out),
                                      writer->out.length);
    mr_buffer_clear(&writer->out);
    writer->written_at = writer->now;
    return result;
}

static void open_line(struct mr_recording_writer *writer, const char *type)
{
    mr_buffer_printf(&writer->out, "{\"type\":\"%s\",\"us\":%" PRId64, type,
                     writer->now / MR_MICROSECOND);
}

static void put_readings(struct mr_recording_writer *writer, const struct mr_light *light)
{
    for (size_t i = 0; i < light->count; i++) {
        const struct mr_reading *reading = &light->changed[i];
        struct mr_recorded_slot *slot = mr_recorded_slots_find(&writer->slots, reading->slot);
        if (!slot)
            continue;

        mr_buffer_printf(&writer->out, ",%" PRIu32, reading->slot);
        mr_writer_put_size(&writer->out, ",", reading->rss, slot->rss);
        if (i + 1 < light->count || reading->swap != slot->swap)
            mr_writer_put_size(&writer->out, ",", reading->swap, slot->swap);
        slot->rss = reading->rss;
        slot->swap = reading->swap;
    }
}

static int write_light(struct mr_recording_writer *writer, const struct mr_light *light)
{
    int64_t period = writer->now - writer->sampled_at;
    int64_t step = 0;

    if (writer->in_batch) {
        step = writer->now / MR_MICROSECOND - writer->sampled_at / MR_MICROSECOND;
        mr_buffer_puts(&writer->out, ",");
    } else {
        open_line(writer, "light");
        mr_buffer_puts(&writer->out, ",\"samples\":[");
    }
    writer->in_batch = true;
    writer->sampled_at = writer->now;

    if (light->count == 0) {
        mr_buffer_printf(&writer->out, "%" PRId64, step);
    } else {
        mr_buffer_printf(&writer->out, "[%" PRId64, step);
        put_readings(writer, light);
        mr_buffer_puts(&writer->out, "]");
    }

    /*
     * The writer has no timer, so it writes now if waiting for the next sample would take too long.
     */
    bool due = writer->now + period - writer->written_at >= writer->longest_hold;
    return due || writer->out.length >= BATCH_BYTES ? flush(writer) : 0;
}

static void describe_command(cJSON *line, char *const *command)
{
    cJSON *words = command ? mr_json_array(line, "command") : mr_json_null(line, "command");
    size_t bytes = 0;

    for (; command && *command; command++) {
        bytes += strlen(*command) + 1;
        if (bytes > MR_RECORDING_COMMAND_MAX) {
            mr_json_string(words, NULL, "...");
            break;
        }
        mr_json_string(words, NULL, *command);
    }
}

static void describe_skip_sizes(cJSON *line, const char *key, const uint64_t bytes[MR_SKIP_COUNT])
{
    cJSON *object = mr_json_object(line, key);

    for (int i = 0; i < MR_SKIP_COUNT; i++)
        if (bytes[i] > 0)
            mr_json_integer(object, mr_skips[i].name, mr_recorded_base(bytes[i]));
}

static void describe_category_sizes(cJSON *line, const char *key,
                                    const uint64_t bytes[MR_CATEGORY_COUNT])
{
    cJSON *object = NULL;

    for (int i = 0; i < MR_CATEGORY_COUNT; i++) {
        if (mr_recorded_base(bytes[i]) == 0)
            continue;
        if (!object)
            object = mr_json_object(line, key);
        mr_json_integer(object, mr_categories[i].name, mr_recorded_base(bytes[i]));
    }
}

static void describe_integer(cJSON *line, const struct mr_line_field *field, const void *member)
{
    const uint64_t value =
        field->size == sizeof(uint32_t) ? *(const uint32_t *)member : *(const uint64_t *)member;

    if (!field->optional || value != field->missing)
        mr_json_integer(line, field->key, (int64_t)value / field->unit);
}

void mr_writer_describe_fields(cJSON *line, const struct mr_line_field *fields, const void *record)
{
    for (const struct mr_line_field *field = fields; field && field->key; field++) {
        const void *member = (const char *)record + field->offset;

        switch (field->type) {
        case MR_LINE_INTEGER:
            describe_integer(line, field, member);
            break;
        case MR_LINE_NUMBER:
            mr_json_number(line, field->key, *(const double *)member);
            break;
        case MR_LINE_FLAG:
            if (*(const bool *)member)
                mr_json_bool(line, field->key, true);
            break;
        case MR_LINE_STRING:
            mr_json_string(line, field->key, *(const char *const *)member ?: "");
            break;
        case MR_LINE_CHARS:
            if (!field->optional || *(const char *)member)
                mr_json_string(line, field->key, member);
            break;
        case MR_LINE_OUTCOME:
            mr_json_string(line, field->key, mr_outcome_names[*(const enum mr_outcome *)member]);
            break;
        case MR_LINE_CATEGORY_SIZES:
            describe_category_sizes(line, field->key, member);
            break;
        case MR_LINE_SKIP_SIZES:
            describe_skip_sizes(line, field->key, member);
            break;
        }
    }
}

static void describe_header(cJSON *line, const struct mr_start *start,
                            const struct mr_segment_mark *mark)
{
    mr_json_string(line, "schema", MR_RECORDING_SCHEMA);
    mr_json_string(line, "recorder_version", MR_VERSION);
    mr_json_integer(line, "pid", start->pid);
    describe_command(line, start->command);
    mr_json_bool(line, "launched", start->launched);
    mr_json_string(line, "detail", mr_detail_names[start->detail]);
    mr_writer_describe_fields(line, mr_header_fields, start);
    if (mark->number == 0)
        return;
    mr_json_string(line, "run", mark->run);
    mr_json_integer(line, "segment", mark->number);
    mr_json_integer(line, "from_us", mark->from / MR_MICROSECOND);
}

static int describe_event(struct mr_recording_writer *writer, cJSON *line,
                          const struct mr_event *event)
{
    const struct mr_line_type *type = &mr_line_types[event->kind];
    struct mr_round round;

    mr_json_string(line, "type", type->name);
    mr_json_integer(line, "us", writer->now / MR_MICROSECOND);
    switch (event->kind) {
    case MR_EVENT_SHIFTS:
        return mr_writer_describe_shifts(line, event->shifts, &writer->regions);
    case MR_EVENT_ORIGIN:
        return mr_writer_describe_origin(writer, line, event->origin);
    case MR_EVENT_WARNING:
        mr_writer_describe_fields(line, type->fields, event->warning);
        return 0;
    case MR_EVENT_CGROUP:
        mr_writer_describe_fields(line, type->fields, event->cgroup);
        return 0;
    case MR_EVENT_ROUND:
        round = *event->round;
        if (round.owner.owned == 0)
            round.owner = (struct mr_owner_reach){MR_ABSENT, MR_ABSENT};
        mr_writer_describe_fields(line, type->fields, &round);
        return 0;
    default:
        mr_writer_describe_fields(line, type->fields, event);
        return 0;
    }
}

/* A reader would refuse a line about a slot that is not in use, or an origin out of order. */
static bool is_valid(const struct mr_recording_writer *writer, const struct mr_event *event)
{
    if (event->kind == MR_EVENT_LEAVE)
        return mr_recorded_slots_find(&writer->slots, event->leave) != NULL;
    if (event->kind == MR_EVENT_PEAK)
        return mr_recorded_slots_find(&writer->slots, event->peak.slot) != NULL;
    return event->kind != MR_EVENT_ORIGIN || mr_origins_expect(writer->origins, event->origin->id);
}

static int put_json_line(struct mr_recording_writer *writer, const struct mr_event *event)
{
    MR_CLEANUP(mr_json_freep) cJSON *line = cJSON_CreateObject();

    if (event->kind == MR_EVENT_JOIN &&
        mr_recorded_slots_join(&writer->slots, event->join.slot) < 0)
        return -ENOMEM;
    if (event->kind == MR_EVENT_LEAVE)
        writer->slots.items[event->leave].in_use = false;
    if (event->kind == MR_EVENT_START) {
        writer->heavy = mr_heavy_absent();
        writer->longest_hold = MR_MIN(event->start->interval, MR_SECOND);
        describe_header(line, event->start, &writer->mark);
    } else if (describe_event(writer, line, event) < 0) {
        return -ENOMEM;
    }
    return mr_json_print(&writer->out, line, false);
}

static int write_event(struct mr_recording_writer *writer, const struct mr_event *event)
{
    const char *type = mr_line_types[event->kind].name;
    int result = 0;

    writer->now = MR_MAX(writer->now, event->time);
    if (event->kind == MR_EVENT_LIGHT)
        return write_light(writer, &event->light);

    end_batch(writer);
    if (event->kind == MR_EVENT_HEAVY) {
        open_line(writer, event->heavy->reused ? MR_LINE_REUSED : type);
        mr_writer_put_heavy(&writer->out, event->heavy, &writer->heavy);
    } else if (event->kind == MR_EVENT_ALLOCATIONS) {
        open_line(writer, type);
        mr_writer_put_allocations(writer, event->allocations);
    } else if (is_valid(writer, event)) {
        result = put_json_line(writer, event);
    }

    /* Shifts go out with their heavy sample, and origins with their accounts. */
    bool waits = event->kind == MR_EVENT_SHIFTS ||
                 (event->kind == MR_EVENT_ORIGIN && writer->out.length < BATCH_BYTES);
    return result < 0 || waits ? result : flush(writer);
}

static int handle_event(void *context, const struct mr_event *event)
{
    struct mr_recording_writer *writer = context;

    if (writer->error == 0)
        writer->error = write_event(writer, event);
    return writer->error;
}

struct mr_sink mr_recording_writer_sink(struct mr_recording_writer *writer)
{
    return (struct mr_sink){handle_event, writer};
}

void mr_recording_writer_free(struct mr_recording_writer *writer)
{
    if (writer->error == 0 && writer->in_batch)
        (void)flush(writer);
    mr_buffer_free(&writer->out);
    mr_counter_list_free(&writer->heavy.counters);
    mr_origins_releasep(&writer->origins);
    free(writer->frame_numbers.items);
    free(writer->regions.items);
    free(writer->slots.items);
    *writer = (struct mr_recording_writer){0};
}
