/* The lines that name origins and carry their accounts. */
#include <errno.h>
#include <inttypes.h>

#include "base/array.h"
#include "recording/writer_parts.h"

static int describe_frame(struct mr_written_allocations *told, cJSON *stack,
                          const struct mr_kept_frame *kept)
{
    if (!MR_EXTEND(&told->numbers, (size_t)kept->number + 1))
        return -ENOMEM;

    uint32_t *number = &told->numbers.items[kept->number];
    if (*number > 0) {
        mr_json_integer(stack, NULL, *number - 1);
        return 0;
    }
    *number = ++told->frame_count;

    cJSON *row = mr_json_array(stack, NULL);
    mr_json_string(row, NULL, kept->frame.function);
    mr_json_string(row, NULL, kept->frame.library);
    if (kept->frame.file[0] || kept->frame.line > 0) {
        mr_json_string(row, NULL, kept->frame.file);
        mr_json_integer(row, NULL, kept->frame.line);
    }
    return 0;
}

int mr_writer_describe_origin(cJSON *line, const struct mr_origin *origin,
                              struct mr_written_allocations *told)
{
    const struct mr_kept_origin *kept = mr_origins_keep(&told->origins, origin);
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
        if (describe_frame(told, stack, kept->stack[i]) < 0)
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

void mr_writer_put_allocations(struct mr_buffer *out, const struct mr_allocations *allocations,
                               struct mr_written_allocations *told)
{
    struct mr_allocations *state = &told->state;
    bool any = false;

    if (allocations->mode != state->mode)
        mr_buffer_printf(out, ",\"mode\":\"%s\"", mr_track_mode_names[allocations->mode]);
    state->mode = allocations->mode;
    put_state(out, "sample_bytes", allocations->sample_bytes, &state->sample_bytes);
    put_state(out, "tracker_bytes", allocations->tracker_bytes, &state->tracker_bytes);
    put_state(out, "overflow", allocations->overflow, &state->overflow);
    put_state(out, "revision", allocations->revision, &state->revision);
    for (size_t i = 0; i < allocations->count; i++) {
        if (allocations->changed[i].origin >= mr_origins_count(told->origins))
            continue;
        mr_buffer_puts(out, any ? "," : ",\"accounts\":[");
        put_account(out, &allocations->changed[i]);
        any = true;
    }
    mr_buffer_puts(out, any ? "]}\n" : "}\n");
}

void mr_written_allocations_free(struct mr_written_allocations *told)
{
    mr_origins_releasep(&told->origins);
    free(told->numbers.items);
}
