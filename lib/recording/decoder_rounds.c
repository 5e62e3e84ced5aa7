/* The lines that rounds of periodic disclaim and trims leave. */
#include "recording/decoder_parts.h"

/* A double holds every whole number up to this. */
#define FAULTS_MAX (INT64_C(1) << 53)

static bool get_flag(struct mr_decoder *decoder, const cJSON *line, const char *key)
{
    const cJSON *item = cJSON_GetObjectItem(line, key);

    if (item && !cJSON_IsBool(item))
        mr_decoder_reject(decoder, key, "true or false");
    return cJSON_IsTrue(item);
}

static uint64_t get_size(struct mr_decoder *decoder, const cJSON *line, const char *key)
{
    const cJSON *item = cJSON_GetObjectItem(line, key);

    return item ? mr_decoder_size(decoder, item, key, 0) : MR_ABSENT;
}

static uint64_t get_faults(struct mr_decoder *decoder, const cJSON *line)
{
    const cJSON *item = cJSON_GetObjectItem(line, "major_faults");

    if (!item || cJSON_IsNull(item))
        return MR_ABSENT;
    return (uint64_t)mr_decoder_integer(decoder, item, "major_faults", 0, FAULTS_MAX);
}

/* A later version's categories count as unknown, so that the totals stay right. */
static void get_categories(struct mr_decoder *decoder, const cJSON *line, const char *key,
                           uint64_t bytes[MR_CATEGORY_COUNT])
{
    const cJSON *object = cJSON_GetObjectItem(line, key);
    const cJSON *item = NULL;

    if (object && !cJSON_IsObject(object)) {
        mr_decoder_reject(decoder, key, "an object with a size for each category");
        return;
    }
    cJSON_ArrayForEach(item, object) {
        int category = mr_category_find(item->string);
        uint64_t *sum = &bytes[category < 0 ? MR_UNKNOWN : category];
        int64_t room = MR_RECORDING_KIB_MAX - mr_recorded_base(*sum);

        *sum += (uint64_t)mr_decoder_integer(decoder, item, key, 0, room) * MR_KIB;
    }
}

static struct mr_owner_reach get_reach(struct mr_decoder *decoder, const cJSON *line)
{
    const uint64_t owned = get_size(decoder, line, "owned");
    const uint64_t reached = get_size(decoder, line, "reached");

    if (owned == MR_ABSENT || reached == MR_ABSENT)
        return (struct mr_owner_reach){0};
    return (struct mr_owner_reach){owned, MR_MIN(reached, owned)};
}

int mr_decoder_take_round(struct mr_decoder *decoder, const cJSON *line)
{
    struct mr_round round = {0};

    round.gentle = get_flag(decoder, line, "gentle");
    round.held = get_flag(decoder, line, "held");
    round.last = get_flag(decoder, line, "last");
    get_categories(decoder, line, "paged_out", round.paged_out);
    get_categories(decoder, line, "refaulted", round.refaulted);
    round.major_faults = get_faults(decoder, line);
    round.out = get_size(decoder, line, "out");
    round.in_page_cache = get_size(decoder, line, "in_page_cache");
    round.in_swap_cache = get_size(decoder, line, "in_swap_cache");
    round.in_zram = get_size(decoder, line, "in_zram");
    round.in_swap = get_size(decoder, line, "in_swap");
    round.owner = get_reach(decoder, line);
    return mr_decoder_emit(decoder, (struct mr_event){.kind = MR_EVENT_ROUND, .round = &round});
}

int mr_decoder_take_trim(struct mr_decoder *decoder, const cJSON *line)
{
    struct mr_trim trim = {.released = get_size(decoder, line, "released")};

    return mr_decoder_emit(decoder, (struct mr_event){.kind = MR_EVENT_TRIM, .trim = trim});
}
