#include "recording/writer.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/io.h"
#include "recording/writer_parts.h"

/* A large tree's light samples go out sooner, so that the buffer stays small. */
#define BATCH_BYTES (16 * MR_KIB)

struct mr_recording_writer {
    int fd;
    int error;
    struct mr_outlet outlet;
    struct mr_segment_mark mark;
    struct mr_buffer out; /* not written yet */
    bool in_batch;        /* `out` ends in an open line of light samples */
    int64_t now, written_at, sampled_at;
    int64_t longest_hold;
    struct mr_recorded_slots slots;
    struct mr_heavy heavy;
    struct mr_recorded_places places;
    struct mr_written_allocations allocations;
};

int mr_recording_writer_new_segment(struct mr_recording_writer **writer,
                                    const struct mr_segment_mark *mark, struct mr_outlet outlet)
{
    *writer = calloc(1, sizeof(**writer));
    if (!*writer)
        return -ENOMEM;
    (*writer)->outlet = outlet;
    (*writer)->mark = *mark;
    (*writer)->heavy = mr_heavy_absent();
    return 0;
}

static int write_to_fd(void *context, const char *bytes, size_t length)
{
    return mr_io_write_all(*(const int *)context, bytes, length);
}

int mr_recording_writer_new(struct mr_recording_writer **writer, int fd)
{
    if (mr_recording_writer_new_segment(writer, &(struct mr_segment_mark){0},
                                        (struct mr_outlet){0}) < 0)
        return -ENOMEM;
    (*writer)->fd = fd;
    (*writer)->outlet = (struct mr_outlet){write_to_fd, &(*writer)->fd};
    return 0;
}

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

void mr_writer_put_size(struct mr_buffer *out, const char *prefix, uint64_t bytes, uint64_t before)
{
    if (bytes == MR_ABSENT)
        mr_buffer_printf(out, "%snull", prefix);
    else
        mr_buffer_printf(out, "%s%" PRId64, prefix,
                         mr_recorded_base(bytes) - mr_recorded_base(before));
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

static int take_light(struct mr_recording_writer *writer, const struct mr_light *light)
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

    /* There is no timer, so write now if the next sample would come too late for it. */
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

static void describe_start(cJSON *line, const struct mr_start *start)
{
    mr_json_string(line, "schema", MR_RECORDING_SCHEMA);
    mr_json_string(line, "recorder_version", MR_VERSION);
    mr_json_integer(line, "pid", start->pid);
    describe_command(line, start->command);
    mr_json_bool(line, "launched", start->launched);
    mr_json_string(line, "detail", mr_detail_names[start->detail]);
    mr_json_integer(line, "interval_us", start->interval / MR_MICROSECOND);
    mr_json_integer(line, "unix_seconds", start->unix_seconds);
    mr_json_bytes(line, "page_bytes", start->page_size);
    mr_json_string(line, "kernel", start->kernel);
}

static void describe_mark(cJSON *line, const struct mr_segment_mark *mark)
{
    if (mark->number == 0)
        return;
    mr_json_string(line, "run", mark->run);
    mr_json_integer(line, "segment", mark->number);
    mr_json_integer(line, "from_us", mark->from / MR_MICROSECOND);
}

static void describe_end(cJSON *line, const struct mr_end *end)
{
    mr_json_string(line, "outcome", mr_outcome_names[end->outcome]);
    if (end->exit_code >= 0)
        mr_json_integer(line, "exit_code", end->exit_code);
    if (end->signal > 0)
        mr_json_integer(line, "signal", end->signal);
    mr_json_integer(line, "cpu_us", end->cpu / MR_MICROSECOND);
}

static cJSON *stamp(const struct mr_recording_writer *writer, cJSON *line, const char *type)
{
    mr_json_string(line, "type", type);
    mr_json_integer(line, "us", writer->now / MR_MICROSECOND);
    return line;
}

/* The events that may hold any text. */
static int put_notice(struct mr_recording_writer *writer, const struct mr_event *event)
{
    MR_CLEANUP(mr_json_freep) cJSON *line = cJSON_CreateObject();
    struct mr_recorded_slot *slot = NULL;
    int result = 0;

    if (!line)
        return -ENOMEM;
    switch (event->kind) {
    case MR_EVENT_START:
        writer->longest_hold = MR_MIN(event->start->interval, MR_SECOND);
        describe_start(line, event->start);
        describe_mark(line, &writer->mark);
        break;
    case MR_EVENT_JOIN:
        if (mr_recorded_slots_join(&writer->slots, event->join.slot) < 0)
            return -ENOMEM;
        mr_json_integer(stamp(writer, line, "join"), "slot", event->join.slot);
        mr_json_integer(line, "pid", event->join.pid);
        mr_json_string(line, "name", event->join.name ? event->join.name : "");
        break;
    case MR_EVENT_LEAVE:
        slot = mr_recorded_slots_find(&writer->slots, event->leave);
        if (!slot)
            return 0;
        slot->in_use = false;
        mr_json_integer(stamp(writer, line, "leave"), "slot", event->leave);
        break;
    case MR_EVENT_PEAK:
        if (!mr_recorded_slots_find(&writer->slots, event->peak.slot))
            return 0;
        mr_json_integer(stamp(writer, line, "peak"), "slot", event->peak.slot);
        mr_json_integer(line, "rss", mr_recorded_base(event->peak.rss));
        break;
    case MR_EVENT_SHIFTS:
        result = mr_writer_describe_shifts(stamp(writer, line, "shifts"), event->shifts,
                                           &writer->places);
        break;
    case MR_EVENT_MISSED:
        mr_json_integer(stamp(writer, line, "missed"), "count", event->missed);
        break;
    case MR_EVENT_WARNING:
        mr_json_string(stamp(writer, line, "warning"), "code", event->warning->code);
        mr_json_string(line, "message", event->warning->message);
        break;
    case MR_EVENT_PHASE:
        mr_json_string(stamp(writer, line, "phase"), "name", event->phase);
        break;
    case MR_EVENT_READY:
        stamp(writer, line, "ready");
        break;
    case MR_EVENT_SCORE:
        mr_json_number(stamp(writer, line, "score"), "value", event->score);
        break;
    case MR_EVENT_ROUND:
        mr_writer_describe_round(stamp(writer, line, "round"), event->round);
        break;
    case MR_EVENT_TRIM:
        mr_writer_describe_trim(stamp(writer, line, "trim"), &event->trim);
        break;
    case MR_EVENT_ORIGIN:
        if (!mr_origins_expect(writer->allocations.origins, event->origin->id))
            return 0;
        result = mr_writer_describe_origin(stamp(writer, line, "origin"), event->origin,
                                           &writer->allocations);
        break;
    case MR_EVENT_END:
        describe_end(stamp(writer, line, "end"), &event->end);
        break;
    case MR_EVENT_LIGHT:
    case MR_EVENT_HEAVY:
    case MR_EVENT_ALLOCATIONS:
        return -EINVAL;
    }
    return result < 0 ? result : mr_json_print(&writer->out, line, false);
}

static int write_event(struct mr_recording_writer *writer, const struct mr_event *event)
{
    int result = 0;

    writer->now = MR_MAX(writer->now, event->time);
    if (event->kind == MR_EVENT_LIGHT)
        return take_light(writer, &event->light);

    end_batch(writer);
    if (event->kind == MR_EVENT_HEAVY) {
        open_line(writer, event->heavy->reused ? "reused" : "heavy");
        mr_writer_put_heavy(&writer->out, event->heavy, &writer->heavy);
    } else if (event->kind == MR_EVENT_ALLOCATIONS) {
        open_line(writer, "allocations");
        mr_writer_put_allocations(&writer->out, event->allocations, &writer->allocations);
    } else {
        result = put_notice(writer, event);
    }

    /* Shifts go out with their heavy sample, and origins with their accounts. */
    bool waits = event->kind == MR_EVENT_SHIFTS ||
                 (event->kind == MR_EVENT_ORIGIN && writer->out.length < BATCH_BYTES);
    return result < 0 || waits ? result : flush(writer);
}

static int take(void *context, const struct mr_event *event)
{
    struct mr_recording_writer *writer = context;

    if (writer->error == 0)
        writer->error = write_event(writer, event);
    return writer->error;
}

struct mr_sink mr_recording_writer_sink(struct mr_recording_writer *writer)
{
    return (struct mr_sink){take, writer};
}

void mr_recording_writer_freep(struct mr_recording_writer **writer)
{
    if (!*writer)
        return;
    if ((*writer)->error == 0 && (*writer)->in_batch)
        (void)flush(*writer);
    mr_buffer_free(&(*writer)->out);
    mr_gauges_free(&(*writer)->heavy.gauges);
    mr_written_allocations_free(&(*writer)->allocations);
    free((*writer)->places.items);
    free((*writer)->slots.items);
    free(*writer);
    *writer = NULL;
}
