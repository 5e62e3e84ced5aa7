/*
 * Samples are frequent and hold only numbers and fixed names, so the put_ functions print them
 * straight into the buffer. Other lines may hold any text, so the describe_ functions use cJSON.
 */
#include "recording/writer.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/containers.h"
#include "base/io.h"
#include "base/json.h"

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

    /* What the file has said so far. A line has only what differs from it. */
    struct mr_recorded_slots slots;
    struct mr_heavy heavy;
    struct mr_recorded_places places;
    struct mr_allocations tracker; /* without accounts */
    struct mr_origins *origins;
    struct {
        uint32_t *items; /* each kept frame's number in the file, plus 1; or 0 */
        size_t count, capacity;
    } frame_numbers;
    uint32_t frame_count;
};

/* Puts a size as KiB more than `before`, or null. */
static void put_size(struct mr_buffer *out, const char *prefix, uint64_t bytes, uint64_t before)
{
    if (bytes == MR_ABSENT)
        mr_buffer_printf(out, "%snull", prefix);
    else
        mr_buffer_printf(out, "%s%" PRId64, prefix,
                         mr_recorded_base(bytes) - mr_recorded_base(before));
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

static void put_readings(struct mr_recording_writer *writer, const struct mr_light *light)
{
    for (size_t i = 0; i < light->count; i++) {
        const struct mr_reading *reading = &light->changed[i];
        struct mr_recorded_slot *slot = mr_recorded_slots_find(&writer->slots, reading->slot);
        if (!slot)
            continue;

        mr_buffer_printf(&writer->out, ",%" PRIu32, reading->slot);
        put_size(&writer->out, ",", reading->rss, slot->rss);
        if (i + 1 < light->count || reading->swap != slot->swap)
            put_size(&writer->out, ",", reading->swap, slot->swap);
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

/* Most memory is private and not in swap, and then its RSS says it all. */
static void put_usage(struct mr_buffer *out, const struct mr_usage *usage)
{
    const bool is_plain = usage->pss == usage->rss && usage->swap == 0;

    if (usage->rss == MR_ABSENT) {
        mr_buffer_puts(out, "null");
        return;
    }
    put_size(out, is_plain ? "" : "[", usage->rss, 0);
    if (is_plain)
        return;
    put_size(out, ",", usage->pss, 0);
    if (usage->swap != 0)
        put_size(out, ",", usage->swap, 0);
    mr_buffer_puts(out, "]");
}

static void put_categories(struct mr_buffer *out, const struct mr_heavy *heavy,
                           struct mr_heavy *written)
{
    if (!heavy->classified) {
        if (written->classified)
            mr_buffer_puts(out, ",\"categories\":null");
        memset(written->categories, 0, sizeof(written->categories));
        return;
    }
    if (written->classified &&
        memcmp(heavy->categories, written->categories, sizeof(heavy->categories)) == 0)
        return;

    const char *separator = "";
    mr_buffer_puts(out, ",\"categories\":{");
    for (int i = 0; i < MR_CATEGORY_COUNT; i++) {
        const struct mr_usage *usage = &heavy->categories[i];
        if (memcmp(usage, &written->categories[i], sizeof(*usage)) == 0)
            continue;

        mr_buffer_printf(out, "%s\"%s\":", separator, mr_categories[i].name);
        put_usage(out, usage);
        written->categories[i] = *usage;
        separator = ",";
    }
    mr_buffer_puts(out, "}");
}

/* A counter's name needs no escaping. */
static void put_counters(struct mr_buffer *out, const struct mr_counter_list *counters,
                         struct mr_counter_list *written)
{
    size_t known = written->count;
    bool any = false;

    MR_FOR_EACH(counter, counters)
        mr_counter_find_or_add(written, counter);
    for (size_t i = 0; i < written->count; i++) {
        struct mr_counter *before = &written->items[i];
        const struct mr_counter *counter = mr_counter_find(counters, before->name);
        uint64_t bytes = counter ? counter->bytes : MR_ABSENT;
        if (i < known && bytes == before->bytes)
            continue;

        mr_buffer_printf(out, "%s\"%s\":", any ? "," : ",\"counters\":{", before->name);
        put_size(out, i < known ? "" : "[", bytes, 0);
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
        put_size(out, ",", process->pss, 0);
    }
    if (processes->count > 0)
        mr_buffer_puts(out, "]");
}

static void put_if_changed(struct mr_buffer *out, const char *key, uint64_t bytes,
                           uint64_t *written)
{
    if (bytes == *written)
        return;
    mr_buffer_printf(out, ",\"%s\"", key);
    put_size(out, ":", bytes, 0);
    *written = bytes;
}

static void put_heavy(struct mr_buffer *out, const struct mr_heavy *heavy, struct mr_heavy *written)
{
    if (heavy->extra)
        mr_buffer_puts(out, ",\"extra\":true");
    if (heavy->estimated)
        mr_buffer_puts(out, ",\"estimated\":true");
    for (int i = 0; i < MR_METRIC_COUNT; i++)
        put_if_changed(out, mr_metrics[i].name, heavy->metrics[i], &written->metrics[i]);
    put_if_changed(out, "unreadable", heavy->unreadable, &written->unreadable);
    put_if_changed(out, "unwalked", heavy->unwalked, &written->unwalked);
    if (heavy->runtime != written->runtime) {
        if (heavy->runtime == MR_RUNTIME_UNSEEN)
            mr_buffer_puts(out, ",\"runtime\":null");
        else
            mr_buffer_printf(out, ",\"runtime\":\"%s\"", mr_runtime_name(heavy->runtime));
    }
    put_categories(out, heavy, written);
    if (!heavy->estimated)
        put_counters(out, &heavy->counters, &written->counters);
    put_processes(out, &heavy->processes);
    mr_buffer_puts(out, "}\n");
    written->runtime = heavy->runtime;
    written->classified = heavy->classified;
}

static bool is_same_place(const struct mr_shift_region *a, const struct mr_shift_region *b)
{
    return a->start == b->start && a->end == b->end && a->pid == b->pid &&
           a->category == b->category && strcmp(a->label, b->label) == 0;
}

static int describe_place(cJSON *row, const struct mr_shift_region *place,
                          struct mr_recorded_places *written)
{
    for (size_t number = 0; number < written->count; number++) {
        if (is_same_place(&written->items[number], place)) {
            mr_json_integer(row, NULL, (int64_t)number);
            return 0;
        }
    }
    mr_json_integer(row, NULL, place->pid);
    mr_json_address(row, NULL, place->start);
    mr_json_address(row, NULL, place->end);
    mr_json_string(row, NULL, mr_categories[place->category].name);
    mr_json_string(row, NULL, place->label);
    return mr_recorded_places_add(written, place);
}

static int describe_shifts(cJSON *line, const struct mr_shifts *shifts,
                           struct mr_recorded_places *written)
{
    cJSON *list = mr_json_array(line, "ranges");

    for (size_t i = 0; i < shifts->count; i++) {
        cJSON *row = mr_json_array(list, NULL);

        mr_json_integer(row, NULL, shifts->items[i].bytes / (int64_t)MR_KIB);
        if (describe_place(row, &shifts->items[i].place, written) < 0)
            return -ENOMEM;
    }
    return 0;
}

static int describe_frame(struct mr_recording_writer *writer, cJSON *stack,
                          const struct mr_kept_frame *kept)
{
    if (!MR_EXTEND(&writer->frame_numbers, (size_t)kept->number + 1))
        return -ENOMEM;

    uint32_t *number = &writer->frame_numbers.items[kept->number];
    if (*number > 0) {
        mr_json_integer(stack, NULL, *number - 1);
        return 0;
    }
    *number = ++writer->frame_count;

    cJSON *row = mr_json_array(stack, NULL);
    mr_json_string(row, NULL, kept->frame.function);
    mr_json_string(row, NULL, kept->frame.library);
    if (kept->frame.file[0] || kept->frame.line > 0) {
        mr_json_string(row, NULL, kept->frame.file);
        mr_json_integer(row, NULL, kept->frame.line);
    }
    return 0;
}

static int describe_origin(struct mr_recording_writer *writer, cJSON *line,
                           const struct mr_origin *origin)
{
    const struct mr_kept_origin *kept = mr_origins_keep(&writer->origins, origin);
    if (!kept)
        return -ENOMEM;
    mr_json_integer(line, "id", origin->id);
    if (kept->depth == 0) {
        mr_json_string(line, "library", kept->library);
        return 0;
    }
    if (kept->blamed > 0)
        mr_json_integer(line, "blamed", (int64_t)kept->blamed);

    cJSON *stack = mr_json_array(line, "stack");
    for (size_t i = 0; i < kept->depth; i++)
        if (describe_frame(writer, stack, kept->stack[i]) < 0)
            return -ENOMEM;
    return 0;
}

static void put_state(struct mr_buffer *out, const char *key, uint64_t value, uint64_t *before)
{
    if (value != *before)
        mr_buffer_printf(out, ",\"%s\":%" PRIu64, key, MR_MIN(value, MR_ACCOUNT_MAX));
    *before = value;
}

static void put_account(struct mr_buffer *out, const struct mr_account *account)
{
    const uint64_t figures[MR_RECORDED_FIGURES] = {
        account->live, account->blocks,      account->allocated,  account->mapped,
        account->left, account->left_blocks, account->left_mapped};
    size_t count = MR_RECORDED_FIGURES;

    while (count > 0 && figures[count - 1] == 0)
        count--;
    mr_buffer_printf(out, "[%" PRIu32, account->origin);
    for (size_t i = 0; i < count; i++)
        mr_buffer_printf(out, ",%" PRIu64, MR_MIN(figures[i], MR_ACCOUNT_MAX));
    mr_buffer_puts(out, "]");
}

static void put_allocations(struct mr_recording_writer *writer,
                            const struct mr_allocations *allocations)
{
    struct mr_buffer *out = &writer->out;
    struct mr_allocations *state = &writer->tracker;
    bool any = false;

    if (allocations->mode != state->mode)
        mr_buffer_printf(out, ",\"mode\":\"%s\"", mr_track_mode_names[allocations->mode]);
    state->mode = allocations->mode;
    put_state(out, "sample_bytes", allocations->sample_bytes, &state->sample_bytes);
    put_state(out, "tracker_bytes", allocations->tracker_bytes, &state->tracker_bytes);
    put_state(out, "overflow", allocations->overflow, &state->overflow);
    put_state(out, "revision", allocations->revision, &state->revision);
    for (size_t i = 0; i < allocations->count; i++) {
        if (allocations->changed[i].origin >= mr_origins_count(writer->origins))
            continue;
        mr_buffer_puts(out, any ? "," : ",\"accounts\":[");
        put_account(out, &allocations->changed[i]);
        any = true;
    }
    mr_buffer_puts(out, any ? "]}\n" : "}\n");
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

static void describe_fields(cJSON *line, const struct mr_line_field *fields, const void *record)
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
            mr_json_string(line, field->key, member);
            break;
        case MR_LINE_OUTCOME:
            mr_json_string(line, field->key, mr_outcome_names[*(const enum mr_outcome *)member]);
            break;
        case MR_LINE_CATEGORY_SIZES:
            describe_category_sizes(line, field->key, member);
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
    describe_fields(line, mr_header_fields, start);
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
        return describe_shifts(line, event->shifts, &writer->places);
    case MR_EVENT_ORIGIN:
        return describe_origin(writer, line, event->origin);
    case MR_EVENT_WARNING:
        describe_fields(line, type->fields, event->warning);
        return 0;
    case MR_EVENT_ROUND:
        round = *event->round;
        if (round.owner.owned == 0)
            round.owner = (struct mr_owner_reach){MR_ABSENT, MR_ABSENT};
        describe_fields(line, type->fields, &round);
        return 0;
    default:
        describe_fields(line, type->fields, event);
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
        return take_light(writer, &event->light);

    end_batch(writer);
    if (event->kind == MR_EVENT_HEAVY) {
        open_line(writer, event->heavy->reused ? MR_LINE_REUSED : type);
        put_heavy(&writer->out, event->heavy, &writer->heavy);
    } else if (event->kind == MR_EVENT_ALLOCATIONS) {
        open_line(writer, type);
        put_allocations(writer, event->allocations);
    } else if (is_valid(writer, event)) {
        result = put_json_line(writer, event);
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
    mr_counter_list_free(&(*writer)->heavy.counters);
    mr_origins_releasep(&(*writer)->origins);
    free((*writer)->frame_numbers.items);
    free((*writer)->places.items);
    free((*writer)->slots.items);
    free(*writer);
    *writer = NULL;
}
