/* Writes the lines of heavy samples and of the tracker, which give only what has changed. */
#include "recording/writer.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/containers.h"

void mr_writer_put_size(struct mr_buffer *out, const char *prefix, uint64_t bytes, uint64_t before)
{
    if (bytes == MR_ABSENT)
        mr_buffer_printf(out, "%snull", prefix);
    else
        mr_buffer_printf(out, "%s%" PRId64, prefix,
                         mr_recorded_base(bytes) - mr_recorded_base(before));
}

/* Most memory is private and not in swap, so its usage is written as its RSS alone. */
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
        const enum mr_basis basis = bytes == MR_ABSENT ? before->basis : counter->basis;
        const bool in_full = i >= known || basis != before->basis;

        if (!in_full && bytes == before->bytes)
            continue;

        mr_buffer_printf(out, "%s\"%s\":", any ? "," : ",\"counters\":{", before->name);
        mr_writer_put_size(out, in_full ? "[" : "", bytes, 0);
        if (in_full)
            mr_buffer_printf(out, ",\"%s%s%s\"]", mr_categories[before->category].name,
                             basis == MR_BASIS_NONE ? "" : "\",\"", mr_basis_names[basis]);
        before->basis = basis;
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

static void put_size_if_changed(struct mr_buffer *out, const char *key, uint64_t bytes,
                                uint64_t *written)
{
    if (bytes == *written)
        return;
    mr_buffer_printf(out, ",\"%s\"", key);
    mr_writer_put_size(out, ":", bytes, 0);
    *written = bytes;
}

static void put_traits(struct mr_buffer *out, const struct mr_traits *traits)
{
    MR_CLEANUP(mr_json_freep) cJSON *object = cJSON_CreateObject();

    mr_writer_describe_fields(object, mr_trait_fields, traits);

    MR_CLEANUP(mr_freep) char *text = cJSON_PrintUnformatted(object);

    mr_buffer_printf(out, ",\"traits\":%s", text ?: "");
    out->failed |= !text;
}

void mr_writer_put_heavy(struct mr_buffer *out, const struct mr_heavy *heavy,
                         struct mr_heavy *written)
{
    if (heavy->extra)
        mr_buffer_puts(out, ",\"extra\":true");
    if (heavy->estimated)
        mr_buffer_puts(out, ",\"estimated\":true");
    for (int i = 0; i < MR_METRIC_COUNT; i++)
        put_size_if_changed(out, mr_metrics[i].name, heavy->metrics[i], &written->metrics[i]);
    put_size_if_changed(out, "unreadable", heavy->unreadable, &written->unreadable);
    put_size_if_changed(out, "unwalked", heavy->unwalked, &written->unwalked);
    for (int i = 0; i < MR_CATEGORY_COUNT; i++)
        if (mr_copied_keys[i])
            put_size_if_changed(out, mr_copied_keys[i], heavy->copied[i], &written->copied[i]);
    if (heavy->runtime != written->runtime) {
        if (heavy->runtime == MR_RUNTIME_UNSEEN)
            mr_buffer_puts(out, ",\"runtime\":null");
        else
            mr_buffer_printf(out, ",\"runtime\":\"%s\"", mr_runtime_name(heavy->runtime));
    }
    if (memcmp(&heavy->traits, &written->traits, sizeof(heavy->traits)) != 0)
        put_traits(out, &heavy->traits);
    put_categories(out, heavy, written);
    if (!heavy->estimated)
        put_counters(out, &heavy->counters, &written->counters);
    put_processes(out, &heavy->processes);
    mr_buffer_puts(out, "}\n");
    written->runtime = heavy->runtime;
    written->traits = heavy->traits;
    written->classified = heavy->classified;
}

static bool is_same_region(const struct mr_shift_region *a, const struct mr_shift_region *b)
{
    return a->start == b->start && a->end == b->end && a->pid == b->pid &&
           a->category == b->category && strcmp(a->label, b->label) == 0;
}

static int describe_region(cJSON *row, const struct mr_shift_region *region,
                           struct mr_recorded_regions *written)
{
    for (size_t number = 0; number < written->count; number++) {
        if (is_same_region(&written->items[number], region)) {
            mr_json_integer(row, NULL, (int64_t)number);
            return 0;
        }
    }
    mr_json_integer(row, NULL, region->pid);
    mr_json_address(row, NULL, region->start);
    mr_json_address(row, NULL, region->end);
    mr_json_string(row, NULL, mr_categories[region->category].name);
    mr_json_string(row, NULL, region->label);
    return mr_recorded_regions_add(written, region);
}

int mr_writer_describe_shifts(cJSON *line, const struct mr_shifts *shifts,
                              struct mr_recorded_regions *written)
{
    cJSON *list = mr_json_array(line, "ranges");

    for (size_t i = 0; i < shifts->count; i++) {
        cJSON *row = mr_json_array(list, NULL);

        mr_json_integer(row, NULL, shifts->items[i].bytes / (int64_t)MR_KIB);
        if (describe_region(row, &shifts->items[i].region, written) < 0)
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

int mr_writer_describe_origin(struct mr_recording_writer *writer, cJSON *line,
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

static void put_figure_if_changed(struct mr_buffer *out, const char *key, uint64_t value,
                                  uint64_t *before)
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

void mr_writer_put_allocations(struct mr_recording_writer *writer,
                               const struct mr_allocations *allocations)
{
    struct mr_buffer *out = &writer->out;
    struct mr_allocations *state = &writer->tracker;
    bool any = false;

    if (allocations->mode != state->mode)
        mr_buffer_printf(out, ",\"mode\":\"%s\"", mr_track_mode_names[allocations->mode]);
    state->mode = allocations->mode;
    put_figure_if_changed(out, "sample_bytes", allocations->sample_bytes, &state->sample_bytes);
    put_figure_if_changed(out, "tracker_bytes", allocations->tracker_bytes, &state->tracker_bytes);
    put_figure_if_changed(out, "overflow", allocations->overflow, &state->overflow);
    put_figure_if_changed(out, "revision", allocations->revision, &state->revision);
    for (size_t i = 0; i < allocations->count; i++) {
        if (allocations->changed[i].origin >= mr_origins_count(writer->origins))
            continue;
        mr_buffer_puts(out, any ? "," : ",\"accounts\":[");
        put_account(out, &allocations->changed[i]);
        any = true;
    }
    mr_buffer_puts(out, any ? "]}\n" : "}\n");
}
