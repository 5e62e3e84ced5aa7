/* The lines that name origins and carry their accounts. */
#include <errno.h>

#include "base/array.h"
#include "base/names.h"
#include "recording/decoder_parts.h"

/* [FUNCTION, LIBRARY, FILE, LINE], of which the last two may be left out. */
static int get_new_frame(struct mr_decoder *decoder, const cJSON *row, struct mr_frame *frame)
{
    struct mr_decoded_allocations *told = &decoder->allocations;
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

    const struct mr_kept_frame *kept = mr_origins_keep_frame(&told->store, &given);
    if (!kept || !MR_RESERVE(&told->frames, told->frames.count + 1))
        return -ENOMEM;
    told->frames.items[told->frames.count++] = &kept->frame;
    *frame = kept->frame;
    return 0;
}

static int get_frame(struct mr_decoder *decoder, const cJSON *item, struct mr_frame *frame)
{
    const struct mr_decoded_allocations *told = &decoder->allocations;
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
    uint64_t figures[MR_RECORDED_FIGURES] = {0};
    int64_t origin = 0;

    if (!mr_json_get_integer(item, 0, (int64_t)decoder->allocations.origin_count - 1, &origin))
        mr_decoder_reject(decoder, "accounts", "lists that begin with an earlier origin's id");
    for (size_t i = 0; i < MR_RECORDED_FIGURES && item && item->next; i++) {
        item = item->next;
        figures[i] = get_figure(decoder, item, "accounts");
    }
    return (struct mr_account){(uint32_t)origin, figures[0], figures[1], figures[2],
                               figures[3],       figures[4], figures[5], figures[6]};
}

/* A later version's mode has the libraries' accounts, as every mode has. */
static enum mr_track_mode get_mode(struct mr_decoder *decoder, const cJSON *line)
{
    const int mode = mr_names_find(mr_decoder_text(decoder, line, "mode"), mr_track_mode_names,
                                   MR_TRACK_MODE_COUNT);

    return mode == MR_TRACK_DETAIL ? MR_TRACK_DETAIL : MR_TRACK_SUMMARY;
}

int mr_decoder_take_allocations(struct mr_decoder *decoder, const cJSON *line)
{
    struct mr_decoded_allocations *told = &decoder->allocations;
    struct mr_allocations *state = &told->state;
    const cJSON *accounts = cJSON_GetObjectItem(line, "accounts"), *row = NULL;

    if (state->mode == MR_TRACK_OFF || cJSON_GetObjectItem(line, "mode"))
        state->mode = get_mode(decoder, line);
    get_state(decoder, line, "sample_bytes", &state->sample_bytes);
    get_state(decoder, line, "tracker_bytes", &state->tracker_bytes);
    get_state(decoder, line, "overflow", &state->overflow);
    get_state(decoder, line, "revision", &state->revision);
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
