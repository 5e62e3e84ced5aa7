#include "model/allocations.h"

#include <search.h>
#include <string.h>

#include "base/containers.h"
#include "base/macros.h"
#include "base/text.h"

const char *const mr_track_mode_names[MR_TRACK_MODE_COUNT] = {
    [MR_TRACK_OFF] = "off",
    [MR_TRACK_SUMMARY] = "summary",
    [MR_TRACK_DETAIL] = "detail",
};

uint64_t mr_account_add(uint64_t a, uint64_t b)
{
    const uint64_t sum = MR_MIN(a, MR_ACCOUNT_MAX) + MR_MIN(b, MR_ACCOUNT_MAX);

    return MR_MIN(sum, MR_ACCOUNT_MAX);
}

void mr_account_merge(struct mr_account *sum, const struct mr_account *more)
{
    sum->live = mr_account_add(sum->live, more->live);
    sum->blocks = mr_account_add(sum->blocks, more->blocks);
    sum->allocated = mr_account_add(sum->allocated, more->allocated);
    sum->mapped = mr_account_add(sum->mapped, more->mapped);
    sum->left = mr_account_add(sum->left, more->left);
    sum->left_blocks = mr_account_add(sum->left_blocks, more->left_blocks);
    sum->left_mapped = mr_account_add(sum->left_mapped, more->left_mapped);
}

static bool ensure_store(struct mr_origins **origins)
{
    if (!*origins)
        *origins = mr_origins_share(calloc(1, sizeof(**origins)));
    return *origins != NULL;
}

static int compare_names(const struct mr_frame *a, const struct mr_frame *b)
{
    return strcmp(a->function, b->function) ?: strcmp(a->library, b->library);
}

static int compare_lines(const struct mr_frame *a, const struct mr_frame *b)
{
    return strcmp(a->file, b->file) ?: (a->line > b->line) - (a->line < b->line);
}

static int compare_frames(const void *a, const void *b)
{
    return compare_names(a, b) ?: compare_lines(a, b);
}

static bool is_continuation(char byte)
{
    return ((unsigned char)byte & 0xc0) == 0x80;
}

/*
 * Appends the name with its NUL, and returns its offset. A long name is cut between characters.
 * `keep_end` is for a path, whose end says the most.
 */
static size_t append_name(struct mr_buffer *out, const char *name, bool keep_end)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer valid = {0};
    const size_t offset = out->length;

    mr_text_repair(&valid, name);

    const char *start = mr_buffer_text(&valid), *end = start + valid.length;
    if (valid.length >= MR_ORIGIN_NAME_BYTES && keep_end)
        start = end - (MR_ORIGIN_NAME_BYTES - 1);
    else if (valid.length >= MR_ORIGIN_NAME_BYTES)
        end = start + (MR_ORIGIN_NAME_BYTES - 1);
    while (is_continuation(*start))
        start++;
    while (is_continuation(*end))
        end--;
    mr_buffer_append(out, start, (size_t)(end - start));
    mr_buffer_append(out, "", 1);
    out->failed |= valid.failed;
    return offset;
}

static struct mr_kept_frame *copy_frame(const struct mr_frame *frame, uint32_t number)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer names = {0};
    const size_t function = append_name(&names, frame->function, false);
    const size_t library = append_name(&names, frame->library, false);
    const size_t file = append_name(&names, frame->file, true);
    struct mr_kept_frame *copy = names.failed ? NULL : malloc(sizeof(*copy) + names.length);

    if (!copy)
        return NULL;
    memcpy(copy->names, mr_buffer_text(&names), names.length);
    copy->frame = (struct mr_frame){copy->names + function, copy->names + library,
                                    copy->names + file, frame->line};
    copy->number = number;
    return copy;
}

const struct mr_kept_frame *mr_origins_keep_frame(struct mr_origins **origins,
                                                  const struct mr_frame *frame)
{
    if (!ensure_store(origins))
        return NULL;

    struct mr_origins *store = *origins;
    void **node = (void **)tfind(frame, &store->frames, compare_frames);
    if (node)
        return *node;

    /* After its names are repaired and cut, the frame may equal one that is already stored. */
    struct mr_kept_frame *copy = copy_frame(frame, store->frame_count);
    node = copy ? (void **)tsearch(copy, &store->frames, compare_frames) : NULL;
    if (node && *node == copy)
        store->frame_count++;
    else
        free(copy);
    return node ? *node : NULL;
}

static bool fill_origin(struct mr_origins **origins, struct mr_kept_origin *kept,
                        const struct mr_origin *origin)
{
    for (size_t i = 0; i < kept->depth; i++) {
        kept->stack[i] = mr_origins_keep_frame(origins, &origin->frames[i]);
        if (!kept->stack[i])
            return false;
    }

    const struct mr_kept_frame *named =
        kept->depth > 0
            ? kept->stack[kept->blamed]
            : mr_origins_keep_frame(origins, &(struct mr_frame){"", origin->library, "", 0});
    if (named)
        kept->library = named->frame.library;
    return named != NULL;
}

const struct mr_kept_origin *mr_origins_keep(struct mr_origins **origins,
                                             const struct mr_origin *origin)
{
    const size_t depth = MR_MIN(origin->depth, MR_ORIGIN_DEPTH_MAX);

    if (!ensure_store(origins) || !MR_RESERVE(*origins, (*origins)->count + 1))
        return NULL;

    struct mr_kept_origin *kept = malloc(sizeof(*kept) + depth * sizeof(void *));
    if (!kept)
        return NULL;
    kept->depth = depth;
    kept->blamed = origin->blamed < depth ? origin->blamed : 0;
    if (!fill_origin(origins, kept, origin)) {
        free(kept);
        return NULL;
    }
    return (*origins)->items[(*origins)->count++] = kept;
}

size_t mr_origins_count(const struct mr_origins *origins)
{
    return origins ? origins->count : 0;
}

bool mr_origins_expect(const struct mr_origins *origins, uint32_t id)
{
    return id == mr_origins_count(origins) && id < MR_ORIGINS_MAX;
}

struct mr_origins *mr_origins_share(struct mr_origins *origins)
{
    if (origins)
        origins->users++;
    return origins;
}

void mr_origins_releasep(struct mr_origins **origins)
{
    struct mr_origins *store = *origins;

    *origins = NULL;
    if (!store || --store->users > 0)
        return;
    MR_FOR_EACH(origin, store)
        free((void *)*origin);
    free((void *)store->items);
    tdestroy(store->frames, free);
    free(store);
}

static int compare_stacks(const struct mr_kept_origin *a, const struct mr_kept_origin *b,
                          int (*compare)(const struct mr_frame *, const struct mr_frame *))
{
    int order = (a->depth > b->depth) - (a->depth < b->depth);

    for (size_t i = 0; order == 0 && i < a->depth; i++)
        if (a->stack[i] != b->stack[i])
            order = compare(&a->stack[i]->frame, &b->stack[i]->frame);
    return order;
}

int mr_origin_compare_names(const struct mr_kept_origin *a, const struct mr_kept_origin *b)
{
    return strcmp(a->library, b->library) ?: compare_stacks(a, b, compare_names);
}

int mr_origin_compare(const struct mr_kept_origin *a, const struct mr_kept_origin *b)
{
    return mr_origin_compare_names(a, b) ?: compare_stacks(a, b, compare_lines);
}
