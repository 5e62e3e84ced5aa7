/* Decodes the lines of heavy samples and of the tracker, which give only what has changed. */
#include "recording/decoder.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/containers.h"
#include "base/input/names.h"

/*
 * Reads [RSS, PSS, SWAP]. A swap of 0 may be left out, and then so may a PSS that equals the RSS.
 */
static struct mr_usage get_usage(struct mr_decoder *decoder, const cJSON *item)
{
    const bool is_list = cJSON_IsArray(item) && item->child && item->child->next;
    const cJSON *rss = is_list ? item->child : item;
    const cJSON *pss = is_list ? rss->next : item;
    const cJSON *swap = is_list ? pss->next : NULL;
    struct mr_usage usage = {0};

    if (cJSON_IsNull(item))
        return MR_USAGE_ABSENT;
    if (!is_list && !cJSON_IsNumber(item))
        mr_decoder_reject(decoder, item->string, "its RSS, or a list of its RSS, PSS and swap");
    usage.rss =
        (uint64_t)mr_decoder_integer(decoder, rss, item->string, 0, MR_RECORDING_KIB_MAX) * MR_KIB;
    usage.pss = mr_decoder_size(decoder, pss, item->string, 0);
    if (swap)
        usage.swap = mr_decoder_size(decoder, swap, item->string, 0);
    return usage;
}

/* Returns the usage of a category, or NULL if there is no room for another unknown name. */
static struct mr_usage *find_or_add_usage(struct mr_decoder *decoder, const char *name)
{
    struct mr_later_categories *later = &decoder->later;
    const int category = mr_category_find(name);

    if (category >= 0)
        return &decoder->heavy.categories[category];
    MR_FOR_EACH(known, later) {
        if (strncmp(known->name, name, sizeof(known->name) - 1) == 0)
            return &known->usage;
    }
    if (later->count == MR_LATER_CATEGORIES_MAX)
        return NULL;

    struct mr_later_category *added = &later->items[later->count++];
    (void)snprintf(added->name, sizeof(added->name), "%s", name);
    return &added->usage;
}

static void read_categories(struct mr_decoder *decoder, const cJSON *categories)
{
    const cJSON *item = NULL;

    decoder->heavy.classified = cJSON_IsObject(categories);
    if (!decoder->heavy.classified) {
        if (!cJSON_IsNull(categories))
            mr_decoder_reject(decoder, "categories", "an object, or null");
        memset(decoder->heavy.categories, 0, sizeof(decoder->heavy.categories));
        decoder->later.count = 0;
        return;
    }
    cJSON_ArrayForEach(item, categories) {
        struct mr_usage *usage = find_or_add_usage(decoder, item->string);

        if (usage)
            *usage = get_usage(decoder, item);
    }
    if (decoder->heavy.categories[MR_UNKNOWN].rss == MR_ABSENT)
        mr_decoder_reject(decoder, "unknown", "a size");
}

/* A category that a later version has added counts as unknown. */
static enum mr_category get_category(struct mr_decoder *decoder, const cJSON *item, const char *key)
{
    int category = cJSON_IsString(item) ? mr_category_find(item->valuestring) : -ENOENT;

    if (!cJSON_IsString(item))
        mr_decoder_reject(decoder, key, "given with the name of a category");
    return category < 0 ? MR_UNKNOWN : (enum mr_category)category;
}

/*
 * A counter is NAME: [SIZE, CATEGORY] the first time, and NAME: SIZE after that. Whenever its basis
 * changes, it is NAME: [SIZE, CATEGORY, BASIS].
 */
static void read_counter(struct mr_decoder *decoder, const cJSON *item)
{
    struct mr_counter named = {0};
    size_t length = strlen(item->string);

    if (length == 0 || length >= sizeof(named.name) ||
        strspn(item->string, MR_COUNTER_NAME_CHARACTERS) != length) {
        mr_decoder_reject(decoder, "counters", "named with 1 to 79 of a-z, 0-9, '_' and '.'");
        return;
    }
    memcpy(named.name, item->string, length);

    struct mr_counter *counter = mr_counter_find(&decoder->heavy.counters, named.name);
    if (cJSON_IsArray(item) || !counter) {
        named.category = get_category(decoder, cJSON_GetArrayItem(item, 1), named.name);
        counter = mr_counter_find_or_add(&decoder->heavy.counters, &named);
        if (counter)
            counter->basis = mr_basis_find(cJSON_GetStringValue(cJSON_GetArrayItem(item, 2)));
        item = item->child;
    }
    if (counter)
        counter->bytes = mr_decoder_size(decoder, item, named.name, 0);
}

static void read_counters(struct mr_decoder *decoder, const cJSON *counters)
{
    const cJSON *item = NULL;

    if (counters && !cJSON_IsObject(counters)) {
        mr_decoder_reject(decoder, "counters", "an object");
        return;
    }
    cJSON_ArrayForEach(item, counters)
        read_counter(decoder, item);
}

/* Reads SLOT, PSS, SLOT, PSS... and returns 0 or -ENOMEM. */
static int read_processes(struct mr_decoder *decoder, const cJSON *list)
{
    decoder->heavy.processes.count = 0;
    if (list && !cJSON_IsArray(list))
        mr_decoder_reject(decoder, "processes", "a list");
    for (const cJSON *slot = list ? list->child : NULL; slot && !decoder->invalid;) {
        struct mr_process_pss *process = MR_PUSH(&decoder->heavy.processes);

        if (!process)
            return -ENOMEM;
        process->slot = (uint32_t)mr_decoder_integer(decoder, slot, "slot", 0, MR_SLOTS_MAX - 1);
        process->pss = mr_decoder_size(decoder, slot->next, "pss", 0);
        slot = slot->next ? slot->next->next : NULL;
    }
    return 0;
}

static void update_size_if_given(struct mr_decoder *decoder, const cJSON *line, const char *key,
                                 uint64_t *bytes)
{
    const cJSON *item = cJSON_GetObjectItem(line, key);

    if (item)
        *bytes = (uint64_t)mr_decoder_integer(decoder, item, key, 0, MR_RECORDING_KIB_MAX) * MR_KIB;
}

int mr_decoder_take_heavy(struct mr_decoder *decoder, const cJSON *line, bool reused)
{
    struct mr_heavy *heavy = &decoder->heavy;
    const cJSON *runtime = cJSON_GetObjectItem(line, "runtime");
    const cJSON *traits = cJSON_GetObjectItem(line, "traits");
    const cJSON *categories = cJSON_GetObjectItem(line, "categories");

    heavy->reused = reused;
    heavy->extra = cJSON_IsTrue(cJSON_GetObjectItem(line, "extra"));
    heavy->estimated = cJSON_IsTrue(cJSON_GetObjectItem(line, "estimated"));
    update_size_if_given(decoder, line, "unreadable", &heavy->unreadable);
    update_size_if_given(decoder, line, "unwalked", &heavy->unwalked);
    for (int i = 0; i < MR_CATEGORY_COUNT; i++)
        if (mr_copied_keys[i])
            update_size_if_given(decoder, line, mr_copied_keys[i], &heavy->copied[i]);
    for (int i = 0; i < MR_METRIC_COUNT; i++) {
        const cJSON *item = cJSON_GetObjectItem(line, mr_metrics[i].name);

        if (item)
            heavy->metrics[i] = mr_decoder_size(decoder, item, mr_metrics[i].name, 0);
    }
    if (runtime)
        heavy->runtime =
            mr_runtime_find(cJSON_IsNull(runtime) ? "" : mr_decoder_text(decoder, line, "runtime"));
    if (traits) {
        heavy->traits = (struct mr_traits){0};
        mr_decoder_read_fields(decoder, traits, mr_trait_fields, &heavy->traits);
    }
    if (categories)
        read_categories(decoder, categories);
    read_counters(decoder, cJSON_GetObjectItem(line, "counters"));
    if (read_processes(decoder, cJSON_GetObjectItem(line, "processes")) < 0)
        return -ENOMEM;

    struct mr_heavy sample = *heavy;
    if (sample.estimated)
        mr_heavy_drop_lists(&sample);
    MR_FOR_EACH(later, &decoder->later)
        if (later->usage.rss != MR_ABSENT)
            mr_usage_add(&sample.categories[MR_UNKNOWN], &later->usage);
    return mr_decoder_emit(decoder, (struct mr_event){.kind = MR_EVENT_HEAVY, .heavy = &sample});
}

static uint64_t get_address(struct mr_decoder *decoder, const cJSON *item)
{
    const char *text = cJSON_GetStringValue(item);
    char *end = NULL;
    uint64_t address = text && *text == '0' ? strtoull(text, &end, 16) : 0;

    if (!end || *end)
        mr_decoder_reject(decoder, "ranges", "given with hexadecimal addresses");
    return address;
}

/*
 * Reads the rest of a shift's row after its change: either PID, START, END, CATEGORY, LABEL, or the
 * number of an earlier region. Returns 0 or -ENOMEM.
 */
static int get_region(struct mr_decoder *decoder, const cJSON *row, struct mr_shift_region *region)
{
    struct mr_recorded_regions *known = &decoder->regions;
    const cJSON *first = cJSON_GetArrayItem(row, 1);
    const char *label = cJSON_GetStringValue(cJSON_GetArrayItem(row, 5));
    int64_t number = 0;

    if (mr_json_get_integer(first, 0, (int64_t)known->count - 1, &number) && !first->next) {
        *region = known->items[number];
        return 0;
    }
    if (!label) {
        mr_decoder_reject(decoder, "ranges",
                          "lists of a change and then the number of an earlier range, or a pid, "
                          "two addresses, a category and a label");
        return 0;
    }
    region->pid = (pid_t)mr_decoder_integer(decoder, first, "pid", 0, INT32_MAX);
    region->start = get_address(decoder, cJSON_GetArrayItem(row, 2));
    region->end = get_address(decoder, cJSON_GetArrayItem(row, 3));
    region->category = get_category(decoder, cJSON_GetArrayItem(row, 4), "ranges");
    (void)snprintf(region->label, sizeof(region->label), "%s", label);
    return mr_recorded_regions_add(known, region);
}

int mr_decoder_take_shifts(struct mr_decoder *decoder, const cJSON *line)
{
    const cJSON *rows = cJSON_GetObjectItem(line, "ranges");
    const cJSON *row = NULL;
    struct mr_shifts shifts = {0};

    if (!cJSON_IsArray(rows))
        mr_decoder_reject(decoder, "ranges", "a list");
    cJSON_ArrayForEach(row, rows) {
        struct mr_shift shift = {0};

        if (get_region(decoder, row, &shift.region) < 0)
            return -ENOMEM;
        shift.bytes = mr_decoder_integer(decoder, row->child, "change", -MR_RECORDING_KIB_MAX,
                                         MR_RECORDING_KIB_MAX) *
                      (int64_t)MR_KIB;
        if (shifts.count < MR_SHIFTS_MAX)
            shifts.items[shifts.count++] = shift;
    }
    return mr_decoder_emit(decoder, (struct mr_event){.kind = MR_EVENT_SHIFTS, .shifts = &shifts});
}

/* Reads [FUNCTION, LIBRARY, FILE, LINE], of which the last two may be left out. */
static int get_new_frame(struct mr_decoder *decoder, const cJSON *row, struct mr_frame *frame)
{
    struct mr_decoded_allocations *known = &decoder->allocations;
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

    const struct mr_kept_frame *kept = mr_origins_keep_frame(&known->store, &given);
    if (!kept || !MR_RESERVE(&known->frames, known->frames.count + 1))
        return -ENOMEM;
    known->frames.items[known->frames.count++] = &kept->frame;
    *frame = kept->frame;
    return 0;
}

static int get_frame(struct mr_decoder *decoder, const cJSON *item, struct mr_frame *frame)
{
    const struct mr_decoded_allocations *known = &decoder->allocations;
    int64_t number = 0;

    if (cJSON_IsArray(item))
        return get_new_frame(decoder, item, frame);
    if (!mr_json_get_integer(item, 0, (int64_t)known->frames.count - 1, &number)) {
        mr_decoder_reject(decoder, "stack", "made of new frames and the numbers of earlier ones");
        return -EBADMSG;
    }
    *frame = *known->frames.items[number];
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

static void update_if_given(struct mr_decoder *decoder, const cJSON *line, const char *key,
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

/* An unknown mode is read as a summary, since every mode has the libraries' accounts. */
static enum mr_track_mode get_mode(struct mr_decoder *decoder, const cJSON *line)
{
    const int mode = mr_names_find(mr_decoder_text(decoder, line, "mode"), mr_track_mode_names,
                                   MR_TRACK_MODE_COUNT);

    return mode == MR_TRACK_DETAIL ? MR_TRACK_DETAIL : MR_TRACK_SUMMARY;
}

int mr_decoder_take_allocations(struct mr_decoder *decoder, const cJSON *line)
{
    struct mr_decoded_allocations *known = &decoder->allocations;
    struct mr_allocations *state = &known->state;
    const cJSON *accounts = cJSON_GetObjectItem(line, "accounts"), *row = NULL;

    if (state->mode == MR_TRACK_OFF || cJSON_GetObjectItem(line, "mode"))
        state->mode = get_mode(decoder, line);
    update_if_given(decoder, line, "sample_bytes", &state->sample_bytes);
    update_if_given(decoder, line, "tracker_bytes", &state->tracker_bytes);
    update_if_given(decoder, line, "overflow", &state->overflow);
    update_if_given(decoder, line, "revision", &state->revision);
    if (accounts && !cJSON_IsArray(accounts))
        mr_decoder_reject(decoder, "accounts", "a list");

    known->accounts.count = 0;
    cJSON_ArrayForEach(row, accounts) {
        if (MR_APPEND(&known->accounts, get_account(decoder, row)) < 0)
            return -ENOMEM;
    }

    struct mr_allocations allocations = *state;
    allocations.changed = known->accounts.items;
    allocations.count = known->accounts.count;
    return mr_decoder_emit(
        decoder, (struct mr_event){.kind = MR_EVENT_ALLOCATIONS, .allocations = &allocations});
}
