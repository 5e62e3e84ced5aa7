#include "record/recording_allocations.h"

#include <errno.h>
#include <inttypes.h>

#include "base/array.h"
#include "record/recording_decoder_parts.h"

#define FIGURES 7 /* of an account, after its origin */

static int describe_frame(struct mr_recorded_allocations *told, cJSON *stack,
                          const struct mr_kept_frame *kept)
{
    if (!MR_RESERVE(&told->numbers, (size_t)kept->number + 1))
        return -ENOMEM;
    while (told->numbers.count <= kept->number)
        told->numbers.items[told->numbers.count++] = 0;

    uint32_t *number = &told->numbers.items[kept->number];
    if (*number > 0) {
        mr_json_integer(stack, NULL, *number - 1);
        return 0;
    }
    *number = ++told->frames_out;

    cJSON *row = mr_json_array(stack, NULL);
    mr_json_string(row, NULL, kept->frame.function);
    mr_json_string(row, NULL, kept->frame.library);
    if (kept->frame.file[0] || kept->frame.line > 0) {
        mr_json_string(row, NULL, kept->frame.file);
        mr_json_integer(row, NULL, kept->frame.line);
    }
    return 0;
}

int mr_recording_describe_origin(struct mr_recorded_allocations *told, cJSON *line,
                                 const struct mr_origin *origin)
{
    if (!mr_origins_expect(told->origins, origin->id))
        return 1;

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
    const uint64_t figures[FIGURES] = {account->live,       account->blocks, account->allocated,
                                       account->mapped,     account->left,   account->left_blocks,
                                       account->left_mapped};
    size_t count = FIGURES;

    while (count > 0 && figures[count - 1] == 0)
        count--;
    mr_buffer_printf(out, "[%" PRIu32, account->origin);
    for (size_t i = 0; i < count; i++)
        mr_buffer_printf(out, ",%" PRIu64, MR_MIN(figures[i], MR_ACCOUNT_MAX));
    mr_buffer_puts(out, "]");
}

void mr_recording_put_allocations(struct mr_recorded_allocations *told, struct mr_buffer *out,
                                  const struct mr_allocations *allocations)
{
    struct mr_allocations *state = &told->state;
    bool any = false;

    if (allocations->mode != state->mode)
        mr_buffer_printf(out, ",\"mode\":\"%s\"", mr_track_mode_names[allocations->mode]);
    state->mode = allocations->mode;
    put_state(out, "sample_bytes", allocations->sample_bytes, &state->sample_bytes);
    put_state(out, "tracker_bytes", allocations->tracker_bytes, &state->tracker_bytes);
    put_state(out, "overflow", allocations->overflow, &state->overflow);
    for (size_t i = 0; i < allocations->count; i++) {
        if (allocations->changed[i].origin >= mr_origins_count(told->origins))
            continue;
        mr_buffer_puts(out, any ? "," : ",\"accounts\":[");
        put_account(out, &allocations->changed[i]);
        any = true;
    }
    mr_buffer_puts(out, any ? "]}\n" : "}\n");
}

/* [FUNCTION, LIBRARY, FILE, LINE], of which the last two may be left out. */
static int get_new_frame(struct mr_decoder *decoder, const cJSON *row, struct mr_frame *frame)
{
    struct mr_recorded_allocations *told = &decoder->allocations;
    const cJSON *file = cJSON_GetArrayItem(row, 2), *line = cJSON_GetArrayItem(row, 3);
    const struct mr_frame given = {
        .function = cJSON_GetStringValue(cJSON_GetArrayItem(row, 0)),
        .library = cJSON_GetStringValue(cJSON_GetArrayItem(row, 1)),
        .file = file ? cJSON_GetStringValue(file) : "",
        .line = line ? (uint32_t)mr_decoder_integer(decoder, line, "line", 0, UINT32_MAX) : 0,
    };

    if (!given.function || !given.library || !given.file) {
        mr_decoder_reject(decoder, "stack", "made of [FUNCTION, LIBRARY, FILE, LINE] or numbers");
        return -EBADMSG;
    }

    const struct mr_kept_frame *kept = mr_origins_keep_frame(&told->origins, &given);
    if (!kept || !MR_RESERVE(&told->frames, told->frames.count + 1))
        return -ENOMEM;
    told->frames.items[told->frames.count++] = &kept->frame;
    *frame = kept->frame;
    return 0;
}

static int get_frame(struct mr_decoder *decoder, const cJSON *item, struct mr_frame *frame)
{
    const struct mr_recorded_allocations *told = &decoder->allocations;
    int64_t number = 0;

    if (cJSON_IsArray(item))
        return get_new_frame(decoder, item, frame);
    if (!mr_json_get_integer(item, 0, (int64_t)told->frames.count - 1, &number)) {
        mr_decoder_reject(decoder, "stack", "made of new frames and the numbers of earlier ones");
        return -EBADMSG;
    }
    *frame = *told->frames.items[number];
    return 0;
}

static int get_stack(struct mr_decoder *decoder, const cJSON *line, struct mr_origin *origin,
                     struct mr_frame frames[MR_ORIGIN_DEPTH_MAX])
{
    const cJSON *stack = cJSON_GetObjectItem(line, "stack"), *item = NULL;
    const cJSON *blamed = cJSON_GetObjectItem(line, "blamed");

    if (!cJSON_IsArray(stack) || !stack->child || cJSON_GetArraySize(stack) > MR_ORIGIN_DEPTH_MAX) {
        _Static_assert(MR_ORIGIN_DEPTH_MAX == 64, "the message states it");
        mr_decoder_reject(decoder, "stack", "a list of 1 to 64 frames");
        return -EBADMSG;
    }
    cJSON_ArrayForEach(item, stack) {
        int result = get_frame(decoder, item, &frames[origin->depth++]);
        if (result < 0)
            return result;
    }
    if (blamed)
        origin->blamed =
            (size_t)mr_decoder_integer(decoder, blamed, "blamed", 0, (int64_t)origin->depth - 1);
    origin->library = frames[origin->blamed].library;
    return 0;
}

int mr_decoder_take_origin(struct mr_decoder *decoder, const cJSON *line)
{
    struct mr_frame frames[MR_ORIGIN_DEPTH_MAX] = {0};
    struct mr_origin origin = {.frames = frames};
    int result = 0;

    origin.id = (uint32_t)mr_decoder_integer(decoder, cJSON_GetObjectItem(line, "id"), "id", 0,
                                             MR_ORIGINS_MAX - 1);
    if (origin.id != decoder->allocations.origin_count++)
        mr_decoder_reject(decoder, "id", "the number of origins before it");
    if (cJSON_GetObjectItem(line, "stack"))
        result = get_stack(decoder, line, &origin, frames);
    else
        origin.library = mr_decoder_text(decoder, line, "library");
    if (result < 0)
        return result;
    return mr_decoder_emit(decoder, (struct mr_event){.kind = MR_EVENT_ORIGIN, .origin = &origin});
}

static uint64_t get_figure(struct mr_decoder *decoder, const cJSON *item, const char *key)
{
    return (uint64_t)mr_decoder_integer(decoder, item, key, 0, (int64_t)MR_ACCOUNT_MAX);
}

static void get_state(struct mr_decoder *decoder, const cJSON *line, const char *key,
                      uint64_t *value)
{
    const cJSON *item = cJSON_GetObjectItem(line, key);

    if (item)
        *value = get_figure(decoder, item, key);
}

static struct mr_account get_account(struct mr_decoder *decoder, const cJSON *row)
{
    const cJSON *item = cJSON_IsArray(row) ? row->child : NULL;
    uint64_t figures[FIGURES] = {0};
    int64_t origin = 0;

    if (!mr_json_get_integer(item, 0, (int64_t)decoder->allocations.origin_count - 1, &origin))
        mr_decoder_reject(decoder, "accounts", "lists that begin with an earlier origin's id");
    for (size_t i = 0; i < FIGURES && item && item->next; i++) {
        item = item->next;
        figures[i] = get_figure(decoder, item, "accounts");
    }
    return (struct mr_account){(uint32_t)origin, figures[0], figures[1], figures[2],
                               figures[3],       figures[4], figures[5], figures[6]};
}

int mr_decoder_take_allocations(struct mr_decoder *decoder, const cJSON *line)
{
    struct mr_recorded_allocations *told = &decoder->allocations;
    struct mr_allocations *state = &told->state;
    const cJSON *accounts = cJSON_GetObjectItem(line, "accounts"), *row = NULL;

    if (state->mode == MR_TRACK_OFF || cJSON_GetObjectItem(line, "mode"))
        state->mode = (enum mr_track_mode)(
            MR_TRACK_SUMMARY + mr_decoder_choice(decoder, line, "mode",
                                                 mr_track_mode_names + MR_TRACK_SUMMARY,
                                                 MR_TRACK_MODE_COUNT - MR_TRACK_SUMMARY));
    get_state(decoder, line, "sample_bytes", &state->sample_bytes);
    get_state(decoder, line, "tracker_bytes", &state->tracker_bytes);
    get_state(decoder, line, "overflow", &state->overflow);
    if (accounts && !cJSON_IsArray(accounts))
        mr_decoder_reject(decoder, "accounts", "a list");

    told->accounts.count = 0;
    cJSON_ArrayForEach(row, accounts) {
        struct mr_account *account = MR_PUSH(&told->accounts);
        if (!account)
            return -ENOMEM;
        *account = get_account(decoder, row);
    }

    struct mr_allocations allocations = *state;
    allocations.changed = told->accounts.items;
    allocations.count = told->accounts.count;
    return mr_decoder_emit(
        decoder, (struct mr_event){.kind = MR_EVENT_ALLOCATIONS, .allocations = &allocations});
}

void mr_recorded_allocations_free(struct mr_recorded_allocations *told)
{
    mr_origins_releasep(&told->origins);
    free((void *)told->frames.items);
    free(told->accounts.items);
    free(told->numbers.items);
}
